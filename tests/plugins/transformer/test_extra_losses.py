"""Adaptation losses, sample weights and input validation of the training loop."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from cdsc_bench import Context, InputError
from cdsc_bench_plugins.backends.cpu import CPU
from cdsc_bench_plugins.methods.transformer import Transformer
from cdsc_bench_plugins.neural.training import Schedule
from cdsc_bench_plugins.neural.transformer.training_step import TrainingStep

from support.devices import BACKEND


def compute_coral_loss(source, target):
    return (source.T.cov() - target.T.cov()).square().sum()


def flatten_gradients(classifier):
    trained_weights = [weight for weight in classifier.encoder.parameters() if weight.requires_grad]
    return torch.cat([weight.grad.flatten() for weight in trained_weights])


def compute_batch_loss_gradient(batch_loss, classifier, source):
    """Return the gradient of only `batch_loss`, between two groups of ten documents."""
    sequences = classifier.tokenize(source.texts)
    step = TrainingStep(classifier, batch_loss=batch_loss)
    step.compute_gradients(
        sequences[:10], source.labels[:10], np.zeros(10), sequences[10:20], lambda _: None
    )
    return flatten_gradients(classifier)


@pytest.mark.parametrize("frozen", [0, 0.5])
def test_batch_loss_gradient_is_independent_of_micro_batch_size(frozen, model, source):
    classifier = Transformer(model, frozen=frozen).build_classifier(CPU(), source.classes).eval()
    encoder = classifier.encoder
    text_groups = source.texts[:10], source.texts[10:20]
    compute_coral_loss(
        *(
            encoder.summary(encoder.batcher.collate(encoder.tokenize(texts)))
            for texts in text_groups
        )
    ).backward()
    expected = flatten_gradients(classifier)
    encoder.batcher.max_tokens = 1
    actual = compute_batch_loss_gradient(compute_coral_loss, classifier, source)
    assert (actual - expected).norm() < 0.01 * expected.norm()


@pytest.mark.device
def test_batch_loss_recomputation_reuses_dropout_masks(model, source, monkeypatch):
    classifier = Transformer(model).build_classifier(BACKEND, source.classes).train()
    classifier.encoder.batcher.max_tokens = 100
    torch.manual_seed(0)
    actual = compute_batch_loss_gradient(compute_coral_loss, classifier, source)
    monkeypatch.setattr(
        "cdsc_bench_plugins.neural.transformer.training_step.checkpoint",
        lambda function, *arguments, **_: function(*arguments),
    )
    torch.manual_seed(0)
    torch.testing.assert_close(
        actual, compute_batch_loss_gradient(compute_coral_loss, classifier, source)
    )


@pytest.mark.device
def test_batch_loss_is_minimized(model, source):
    loss_values = []

    def compute_loss(left, right):
        loss_values.append((torch.cat([left, right])[:, 0] - 2).square().mean())
        return loss_values[-1]

    method = Transformer(model, steps=10, learning_rate=0.01)
    method.fine_tune(source, Context(0, BACKEND), target=source, batch_loss=compute_loss)
    assert loss_values[-1] < 0.5 * loss_values[0]


def test_extra_loss_layer_is_trained_or_rejected(model, source):
    layer = torch.nn.LazyLinear(1)

    class WithDomainHead(Transformer):
        def network(self, encoder, classes):
            network = super().network(encoder, classes)
            network.domain_head = layer
            return network

    def fit_method(method):
        def compute_loss(_, target):
            method.classifier.late_attached_head = layer
            vectors = method.classifier.encoder.summary(target)
            return layer(vectors).mean() if method.classifier.progress else 0.0

        method.fine_tune(source, Context(0, CPU()), target=source, extra_loss=compute_loss)

    with pytest.raises(InputError, match="not being trained"):
        fit_method(Transformer(model, steps=2))
    initial_bias = layer.bias.item()
    fit_method(WithDomainHead(model, steps=2, learning_rate=0.01))
    assert layer.bias.item() == pytest.approx(initial_bias - 0.005, abs=1e-4)
    layer.requires_grad_(False)
    fit_method(Transformer(model, steps=2))


@pytest.mark.parametrize("loss_name", ["extra_loss", "batch_loss"])
@pytest.mark.parametrize(("loss", "message"), [(0.5, "no gradient"), (torch.ones(2), "a scalar")])
def test_non_scalar_or_detached_loss_is_rejected(loss, message, loss_name, model, source):
    options = {"target": source, loss_name: lambda *_: loss}
    with pytest.raises(InputError, match=message):
        Transformer(model, steps=1).fine_tune(source, Context(0, CPU()), **options)


def test_prediction_in_extra_loss_preserves_training_mode(model, source):
    method, modes = Transformer(model, steps=2), []

    def compute_loss(*_):
        method.predict_proba(source.take([0, 1]))
        modes.append(method.classifier.encoder.training)
        return 0.0

    method.fine_tune(source, Context(0, CPU()), target=source, extra_loss=compute_loss)
    assert (modes, method.classifier.encoder.training) == ([True, True], False)


@pytest.mark.parametrize(
    "weights", [np.ones(20), np.ones(22), np.ones((21, 1)), -np.ones(21), np.full(21, np.nan)]
)
def test_invalid_sample_weights_are_rejected(weights, model, source):
    with pytest.raises(InputError, match="21 finite numbers, none negative"):
        Transformer(model, steps=1).fine_tune(source, Context(0, CPU()), weights=weights)


def test_invalid_source_is_rejected(model, source):
    for invalid_source, message in (
        (source.take([]), "no documents"),
        (replace(source, texts=["a"]), "1 texts"),
    ):
        with pytest.raises(InputError, match=message):
            Transformer(model, epochs=1).fine_tune(invalid_source, Context(0, CPU()))


@pytest.mark.parametrize("steps", [0, 25.0])
def test_schedule_requires_positive_integer_steps(steps):
    with pytest.raises(InputError, match="`steps` must be a positive integer"):
        Schedule(steps, 8, 1e-5)
