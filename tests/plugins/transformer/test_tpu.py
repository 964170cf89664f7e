"""The XLA backend. `make test-tpu` runs these tests in a separate environment."""

import numpy as np
import pytest
import torch

from cdsc_bench import Context, Documents, fetch_dataset
from cdsc_bench_plugins.backends.tpu import TPU
from cdsc_bench_plugins.methods.transformer import Transformer

from support.helpers import run_cli
from support.tiny_models import save_tiny_model

metrics = pytest.importorskip("torch_xla.debug.metrics", reason="run by `make test-tpu`")


def get_compilation_count():
    return (metrics.metric_data("CompileTime") or [0])[0]


@pytest.mark.parametrize("model_type", ["bert", "xlnet"])
def test_training_lowers_the_loss_in_a_bounded_number_of_compilations(model_type, tmp_path):
    source = fetch_dataset("demo").get_labelled_documents(np.arange(410))
    method = Transformer(
        save_tiny_model(model_type, tmp_path / "tiny"), steps=120, learning_rate=0.003
    )
    context, initial_compilation_count = Context(0, TPU.detect()), get_compilation_count()
    method.fit(source, Documents([]), context)
    texts = [text[:length] for text in source.texts[:50] for length in range(0, 200, 40)]
    assert method.predict_proba(Documents(texts)).shape == (250, 2)

    losses = [value for _, value, _ in context.records]
    assert losses[-1] < 0.8 * losses[0]
    assert 0 < get_compilation_count() - initial_compilation_count <= 10
    assert not [
        name for name in metrics.counter_names() if "aten::" in name and "scalar" not in name
    ]


def test_run_records_actual_xla_device(tmp_path):
    method = f"bert:model={save_tiny_model('bert', tmp_path / 'tiny')},steps=2"
    command = ["run", "--suite=demo", "--task=books:dvd", "--seeds=1", "--backend=tpu"]
    process = run_cli(*command, "--method", method, "--format=json", "--no-mlflow")
    assert '"device": "XLA CPU"' in process.stdout


def test_batch_loss_excludes_padding_rows_and_is_minimized(model, source):
    loss_values = []

    def compute_loss(left, right):
        assert len(left) == len(right) == 7
        loss_values.append((torch.cat([left, right])[:, 0] - 2).square().mean())
        return loss_values[-1]

    method = Transformer(model, steps=10, batch_size=7, learning_rate=0.01, frozen=0.5)
    method.fine_tune(source, Context(0, TPU.detect()), target=source, batch_loss=compute_loss)
    assert loss_values[-1].item() < 0.5 * loss_values[0].item()
