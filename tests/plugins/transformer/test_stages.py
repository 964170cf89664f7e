"""Fits with several training stages, as in self-training or ensembles."""

import copy
import random
from dataclasses import replace

import numpy as np
import pytest
import torch

from cdsc_bench import Context
from cdsc_bench_plugins.backends.cpu import CPU
from cdsc_bench_plugins.methods.transformer import Transformer
from cdsc_bench_plugins.neural.training import Schedule, train
from cdsc_bench_plugins.neural.transformer import checkpoint

from support.devices import BACKEND

STEPS = 4


@pytest.fixture(autouse=True)
def save_every_step(monkeypatch):
    monkeypatch.setattr(checkpoint, "SAVE_INTERVAL_SECONDS", 0)


def fit_flipped_labels(method, source, context):
    method.fine_tune(replace(source, labels=1 - source.labels), replace(context, records=[]))


def fit_other_settings(method, source, context):
    method.tail, method.max_length = 0.5, 16
    method.fine_tune(source, context)


def fit_with_changed_closure(method, source, context):
    """The two stages differ only in their index: their data, settings and log are equal."""
    for sign in -1, 1:

        def compute_loss(_, target, sign=sign):
            return sign * method.classifier(target)[:, 0].mean()

        stage_context = replace(context, records=[])
        method.fine_tune(source, stage_context, target=source, extra_loss=compute_loss)


def fit_extra_loss(method, source, context):
    def compute_loss(_, target):
        return method.classifier(target)[:, 0].mean()

    method.fine_tune(source, replace(context, records=[]), target=source, extra_loss=compute_loss)


def continue_training(method, source, context):
    train(method.classifier, source, Schedule(STEPS, 4, 0.003), context)


def train_new_head(method, source, context):
    method.classifier.head[-1].reset_parameters()
    continue_training(method, source, context)


def edit_copied_classifier(method, source, context):
    method.classifier = copy.deepcopy(method.classifier)
    with torch.no_grad():
        method.classifier.head[-1].bias[0] += 1


def add_zero_sum_bias(method, source, context):
    method.classifier.head[-1].bias.data += torch.tensor([0.25, -0.25], device=BACKEND.device)


def train_with_teacher_and_global_rngs(method, source, context):
    classifier = method.classifier
    classifier.teacher = copy.deepcopy(classifier.head).requires_grad_(False)

    def compute_loss(_, target):
        classifier.teacher[-1].bias.lerp_(classifier.head[-1].bias.detach(), 0.5)
        vectors = classifier.encoder.summary(target)
        difference = classifier.head(vectors) - classifier.teacher(vectors)
        return classifier.progress * np.random.rand() * random.random() * difference.mean()  # noqa: NPY002

    train(
        classifier,
        source,
        Schedule(STEPS, 4, 0.003),
        context,
        target=source,
        extra_loss=compute_loss,
    )


def run_two_stages(second_stage, model, source, directory):
    """Return the fitted method, and its probabilities after the first stage."""
    method = Transformer(model, steps=STEPS, batch_size=4, learning_rate=0.003)
    context = Context(0, BACKEND, directory)
    method.fine_tune(source, context)
    first_stage_probabilities = method.predict_proba(source)
    second_stage(method, source, context)
    return method, first_stage_probabilities


@pytest.mark.parametrize(
    "second_stage",
    [
        fit_flipped_labels,
        fit_other_settings,
        fit_extra_loss,
        fit_with_changed_closure,
        continue_training,
        edit_copied_classifier,
        add_zero_sum_bias,
    ],
)
def test_predictions_come_from_last_stage(second_stage, model, source, tmp_path):
    method, first_stage_probabilities = run_two_stages(
        second_stage, model, source, tmp_path / "job"
    )
    without_checkpoints, _ = run_two_stages(second_stage, model, source, None)
    expected = without_checkpoints.classifier.predict_proba(source.texts)
    assert abs(expected - first_stage_probabilities).max() > 1e-3
    np.testing.assert_allclose(method.predict_proba(source), expected, atol=1e-6)


@pytest.mark.device
@pytest.mark.parametrize("second_stage", [train_new_head, train_with_teacher_and_global_rngs])
@pytest.mark.parametrize("call_limit", [2, STEPS, STEPS + 2])
def test_each_stage_resumes_to_identical_state(
    call_limit, second_stage, model, source, tmp_path, monkeypatch
):
    uninterrupted_method, _ = run_two_stages(second_stage, model, source, None)
    call_results, step_optimizer = [], type(BACKEND).step_optimizer

    def interrupt_after_limit(*arguments):
        if len(call_results) == call_limit:
            call_results.append("killed")
            raise KeyboardInterrupt
        call_results.append(step_optimizer(*arguments))

    monkeypatch.setattr(type(BACKEND), "step_optimizer", interrupt_after_limit)
    with pytest.raises(KeyboardInterrupt):
        run_two_stages(second_stage, model, source, tmp_path / "job")
    resumed_method, _ = run_two_stages(second_stage, model, source, tmp_path / "job")
    assert call_results.count(None) == 2 * STEPS
    states = (method.classifier.state_dict() for method in (resumed_method, uninterrupted_method))
    torch.testing.assert_close(*states, atol=0, rtol=0)


def test_each_stage_starts_new_epoch(model, source, monkeypatch):
    classifier, tokenized_texts = Transformer(model).build_classifier(CPU(), source.classes), []
    tokenize = classifier.tokenize
    monkeypatch.setattr(
        classifier, "tokenize", lambda texts: tokenized_texts.extend(texts) or tokenize(texts)
    )
    context = Context(0, CPU())
    for steps in 1, 3:
        train(classifier, source, Schedule(steps, 7, 0.003), context)
    assert tokenized_texts[:7] != tokenized_texts[7:14]
    assert sorted(tokenized_texts[7:]) == sorted(source.texts)
    assert [step for *_, step in context.records] == [1, 4]


def test_ensemble_members_have_independent_samples_and_predictions(model, source, tmp_path):
    method, members, rows = Transformer(model, steps=2, learning_rate=0.003), [], []
    for _ in range(3):
        rows.append([*np.random.choice(21, 10), *random.choices(range(21), k=10)])  # noqa: NPY002
        method.fine_tune(source.take(rows[-1]), Context(0, CPU(), tmp_path))
        members.append(copy.copy(method))
    assert rows[1][:10] != rows[2][:10]
    assert rows[1][10:] != rows[2][10:]
    for member in members:
        expected = member.classifier.predict_proba(source.texts)
        np.testing.assert_allclose(member.predict_proba(source), expected, atol=1e-6)


def test_scoring_preserves_user_checkpoints(model, source, tmp_path):
    np.savez(tmp_path / "user.npz", labels=source.labels)
    run_two_stages(continue_training, model, source, tmp_path)
    np.testing.assert_array_equal(np.load(tmp_path / "user.npz")["labels"], source.labels)


def test_final_checkpoint_omits_optimizer_state(model, source, tmp_path):
    method, _ = run_two_stages(continue_training, model, source, tmp_path)
    weight_bytes = sum(weight.nbytes for weight in method.classifier.parameters())
    assert [file.stat().st_size < 1.5 * weight_bytes for file in tmp_path.glob("training-*")] == [
        True,
        True,
    ]
