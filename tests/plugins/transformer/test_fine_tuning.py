"""Fine-tuning: gradients, resumption, model resolution and backends."""

import subprocess
import sys
from http.server import BaseHTTPRequestHandler

import numpy as np
import pytest
import torch
import transformers

import cdsc_bench
from cdsc_bench import Context, Documents, InputError, TrainingError
from cdsc_bench_plugins.backends.cpu import CPU
from cdsc_bench_plugins.methods.masked_lm import MaskedLM
from cdsc_bench_plugins.methods.transformer import BERT, Transformer
from cdsc_bench_plugins.neural import training
from cdsc_bench_plugins.neural.model_revision import resolve_revision
from cdsc_bench_plugins.neural.transformer import checkpoint
from cdsc_bench_plugins.neural.transformer.classifier import MLPClassifier
from cdsc_bench_plugins.neural.transformer.encoder import Encoder
from cdsc_bench_plugins.neural.transformer.time_estimate import warn_if_slow

from support.devices import BACKEND, BACKEND_NAME
from support.helpers import run_cli, run_in_process
from support.servers import start_web_server
from support.tiny_models import save_tiny_model

RUN_OPTIONS = {"tasks": ["books:dvd"], "seeds": 1, "backend": BACKEND_NAME}


def get_losses(entry):
    return [value for name, value, _ in entry.fits[0].log if name == "loss"]


@pytest.mark.device
@pytest.mark.parametrize("method", ["bert", "xlnet"])
def test_tiny_model_learns_demo_and_entry_names_model(method, tmp_path):
    directory = save_tiny_model(method, tmp_path / "tiny")
    name = f"{method}:model={directory},steps=100,learning_rate=0.003"
    result = run_in_process("demo", [name], **RUN_OPTIONS)
    (row,) = result.leaderboard.entries
    assert row.accuracy > 0.7
    assert (row.name, row.pretrained, row.uses_target) == (name, directory, False)
    assert row.revision.startswith("sha256:")


def test_defaults_match_paper():
    assert (BERT.steps, BERT.batch_size, BERT.learning_rate, BERT.max_length) == (
        3000,
        32,
        2e-5,
        256,
    )


def test_fit_is_per_source_and_duplicate_texts_are_scored_once(
    model, source, monkeypatch, tmp_path
):
    assert len(run_in_process("demo", [Transformer(model)], seeds=1, dry_run=True).jobs) == 4
    scored_texts, score = [], MLPClassifier.predict_proba
    monkeypatch.setattr(
        MLPClassifier,
        "predict_proba",
        lambda self, batch_texts: scored_texts.extend(batch_texts) or score(self, batch_texts),
    )
    method = Transformer(model, steps=1)
    method.fit(source, Documents([]), Context(0, CPU(), tmp_path))
    for texts in ["good", "", "good"], [], ["bad", "good"]:
        assert method.predict_proba(Documents(texts)).shape == (len(texts), 2)
    assert scored_texts == ["good", "", "bad"]


def test_changed_weights_change_directory_revision(tmp_path):
    revisions = {
        resolve_revision(
            save_tiny_model("bert", tmp_path, initializer_range=initializer_std)
        ).revision
        for initializer_std in (0.02, 0.03)
    }
    assert len(revisions) == 2


def record_gradients(model, source, monkeypatch, batch_size, max_tokens=10_000, **options):
    """Return the classifier and each step's gradient, without dropout or parameter updates."""
    torch.manual_seed(0)
    encoder = Encoder.from_pretrained(resolve_revision(model), CPU(), 256)
    classifier, gradients = MLPClassifier(encoder, 2).eval(), []
    classifier.train = lambda mode=True: classifier

    def simulate_oom(module, inputs, output):
        if inputs[0].ids.numel() > max_tokens:
            raise torch.OutOfMemoryError("CUDA out of memory")

    classifier.register_forward_hook(simulate_oom)
    monkeypatch.setattr(training, "MAX_GRADIENT_NORM", 1e9)
    monkeypatch.setattr(
        CPU, "step_optimizer", lambda *_: gradients.append(flatten_gradients(classifier))
    )
    if "extra_loss" in options:
        options["extra_loss"] = lambda _, target: encoder.mean(target)[:, 0].mean()
    steps = -(-len(source) // batch_size)
    training.train(
        classifier, source, training.Schedule(steps, batch_size, 1), Context(0, CPU()), **options
    )
    return classifier, gradients


def flatten_gradients(classifier):
    return torch.cat([parameter.grad.flatten() for parameter in classifier.parameters()])


@pytest.mark.parametrize("max_tokens", [10_000, 150])
def test_gradient_matches_full_batch_after_oom_retry(max_tokens, model, source, monkeypatch):
    weights, target = np.linspace(0, 2, 21), Documents(source.texts[::-1])
    options = {"weights": weights, "target": target, "extra_loss": True}
    classifier, (gradient,) = record_gradients(
        model, source, monkeypatch, 21, max_tokens, **options
    )
    encoder = classifier.encoder
    assert encoder.batcher.max_tokens <= min(max_tokens, CPU.max_batch_tokens)

    classifier._forward_hooks.clear()
    batch = encoder.batcher.collate(encoder.tokenize(source.texts))
    document_losses = -classifier(batch).log_softmax(1)[np.arange(21), source.labels]
    ((document_losses * torch.tensor(weights)).mean() + encoder.mean(batch)[:, 0].mean()).backward()
    torch.testing.assert_close(gradient, flatten_gradients(classifier), atol=1e-5, rtol=1e-3)


def test_short_last_batch_is_averaged_over_its_size(model, source, monkeypatch):
    _, (full_batch,) = record_gradients(model, source, monkeypatch, 21)
    _, (first_gradients, last_gradients) = record_gradients(model, source, monkeypatch, 16)
    torch.testing.assert_close(
        (16 * first_gradients + 5 * last_gradients) / 21, full_batch, atol=1e-5, rtol=1e-3
    )


def test_oom_on_single_document_raises_training_error(model, source, monkeypatch):
    with pytest.raises(TrainingError, match="single document"):
        record_gradients(model, source, monkeypatch, 21, max_tokens=5)


def test_epochs_set_the_steps(model, source):
    context = Context(0, CPU())
    Transformer(model, epochs=2, batch_size=8).fit(source, Documents([]), context)
    assert context.records[-1][2] == 6


@pytest.mark.device
@pytest.mark.parametrize(
    ("backend_method", "call_limit", "remaining_steps", "frozen"),
    [("step_optimizer", 12, 8, 0), ("step_optimizer", 12, 8, 0.5), ("sync", 43, 0, 0)],
)
def test_interrupted_fit_resumes_to_identical_result(
    backend_method,
    call_limit,
    remaining_steps,
    frozen,
    model,
    tmp_path,
    monkeypatch,
    empty_data_directory,
):
    method = Transformer(model, steps=20, batch_size=4, learning_rate=0.003, frozen=frozen)
    monkeypatch.setattr(checkpoint, "SAVE_INTERVAL_SECONDS", 0)
    (uninterrupted_entry,) = run_in_process(
        "demo", [method], workspace="uninterrupted", **RUN_OPTIONS
    ).entries

    backend_class = type(BACKEND)
    call_results, original_method = [], getattr(backend_class, backend_method)

    def interrupt_after_limit(*arguments):
        if len(call_results) == call_limit:
            raise KeyboardInterrupt
        call_results.append(original_method(*arguments))

    with monkeypatch.context() as patch:
        patch.setattr(backend_class, backend_method, interrupt_after_limit)
        with pytest.raises(KeyboardInterrupt):
            run_in_process("demo", [method], **RUN_OPTIONS)
    assert list(empty_data_directory.glob("cache/checkpoints-*/training-*"))

    steps, scored_texts, step, score = (
        [],
        [],
        backend_class.step_optimizer,
        MLPClassifier.predict_proba,
    )
    monkeypatch.setattr(
        backend_class, "step_optimizer", lambda *arguments: steps.append(step(*arguments))
    )
    monkeypatch.setattr(
        MLPClassifier,
        "predict_proba",
        lambda self, batch_texts: scored_texts.extend(batch_texts) or score(self, batch_texts),
    )
    (resumed_entry,) = run_in_process("demo", [method], **RUN_OPTIONS).entries
    assert (len(steps), len(scored_texts) < 400) == (remaining_steps, backend_method == "sync")
    assert get_losses(resumed_entry) == get_losses(uninterrupted_entry)
    if remaining_steps:
        assert resumed_entry.cells() == uninterrupted_entry.cells()
    else:  # Resumed scoring batches the remaining texts differently, which changes the rounding.
        actual, expected = (
            entry.fits[0].results[0] for entry in (resumed_entry, uninterrupted_entry)
        )
        np.testing.assert_allclose(
            actual.unpack_probabilities(), expected.unpack_probabilities(), atol=0.005
        )
    assert not list(empty_data_directory.glob("cache/checkpoints-*"))


def test_non_finite_loss_raises_training_error(model, source):
    with pytest.raises(TrainingError, match=r"Lower `learning_rate=1e\+30`"):
        Transformer(model, steps=10, learning_rate=1e30).fit(source, None, Context(0, CPU()))


@pytest.mark.device
def test_masked_lm_reduces_loss_and_has_source_only_baseline(model):
    method = MaskedLM(model, steps=40, batch_size=8, learning_rate=0.003)
    (entry,) = run_in_process("demo", [method], **RUN_OPTIONS).entries
    assert get_losses(entry)[-1] < get_losses(entry)[0] - 0.5
    assert entry.configuration.baseline == entry.name.replace("masked-lm", "transformer", 1)


@pytest.mark.slow
def test_hub_encoder_records_commit_and_learns_in_worker():
    try:
        pretrained = resolve_revision("sentence-transformers/all-MiniLM-L6-v2")
    except InputError as error:
        pytest.skip(str(error))
    method, sizes = (
        f"frozen-encoder:model={pretrained.model}",
        {"source_size": 100, "target_size": 100},
    )
    result = cdsc_bench.run("demo", [method], mlflow=False, **sizes, **RUN_OPTIONS)
    (row,) = result.leaderboard.entries
    assert len(row.revision) == 40
    assert row.accuracy > 0.7


def test_unavailable_model_is_rejected_before_any_job(monkeypatch, workspace):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HOME", "hub")
    assert "can't be reached" in run_cli("run", "--suite=demo", "--method=bert", status=2).stderr
    for name, message in (
        ("transformer", "`model` is required"),
        ("bert:model=/no/such/x", "not a local directory"),
    ):
        with pytest.raises(InputError, match=message):
            run_in_process("demo", [name])
    assert not workspace.exists()


def test_missing_hub_model_is_reported_despite_huge_timeout(monkeypatch):
    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(404)
            self.send_header("X-Error-Code", "RepoNotFound")
            self.end_headers()

    monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
    monkeypatch.setenv("HF_HOME", "hub")
    monkeypatch.setenv("HF_HUB_ETAG_TIMEOUT", "1500000000")
    with start_web_server(Hub) as address:
        monkeypatch.setenv("HF_ENDPOINT", address.replace("127.0.0.1", "localhost"))
        errors = run_cli("run", "--suite=demo", "--method=bert:model=no/such", status=2).stderr
    assert "the hub has no such model" in " ".join(errors.split())


def test_hub_cache_can_be_set_after_plugin_loading(tmp_path, monkeypatch):
    commit = "a" * 40
    snapshot = tmp_path / "hub_cache" / "models--my--model" / "snapshots" / commit
    snapshot.mkdir(parents=True)
    (snapshot / "config.json").write_text("{}")
    program = f"""
import os, cdsc_bench
from cdsc_bench_plugins.neural.model_revision import resolve_revision
cdsc_bench.catalogue()
os.environ["HF_HUB_CACHE"] = {str(tmp_path / "hub_cache")!r}
print(resolve_revision("my/model", {commit!r}).revision)
"""
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == commit


def test_slow_fit_warning_suggests_cheaper_configuration(tmp_path, source, caplog):
    transformers.BertConfig(hidden_size=1024, num_hidden_layers=24).save_pretrained(tmp_path)
    warn_if_slow(
        resolve_revision(str(tmp_path)), CPU(), source, training.Schedule(1, 1, 2e-5), 256, frozen=0
    )
    assert not caplog.text
    warn_if_slow(
        resolve_revision(str(tmp_path)),
        CPU(),
        source,
        training.Schedule(3_000_000, 32, 2e-5),
        256,
        frozen=0,
    )
    assert "days or more" in caplog.text
    assert "--method transformer:model=distilbert" in caplog.text


def test_progress_log_reports_remaining_time(model, source, monkeypatch, caplog):
    monkeypatch.setattr("cdsc_bench.system.progress.INITIAL_DELAY_SECONDS", 0)
    monkeypatch.setattr("cdsc_bench.features.vector_cache.MIN_CHUNK_SIZE", 4)
    caplog.set_level("INFO", "cdsc_bench")
    method = Transformer(model, steps=3)
    method.fit(source, Documents([]), Context(0, CPU()))
    method.predict_proba(source)
    assert "Training steps: 2 of 3, about" in caplog.text
    assert "Scoring texts: 12 of 21, about" in caplog.text


@pytest.mark.parametrize("backend", ["gpu", "tpu"])
def test_unavailable_backend_is_rejected_for_host_only_method(backend, monkeypatch):
    if backend == "gpu" and torch.accelerator.is_available():
        pytest.skip("this machine has an accelerator")
    with pytest.raises(InputError, match=f"The backend {backend} is not available"):
        run_in_process("demo", ["ila"], backend=backend)


@pytest.mark.parametrize("name", ["transformer", "masked-lm", "frozen-encoder"])
@pytest.mark.slow
def test_encoder_methods_pass_conformance_checks(name, model):
    budget_parameters = "" if name == "frozen-encoder" else ",steps=3,batch_size=8"
    assert cdsc_bench.check(f"{name}:model={model}{budget_parameters}", backend="cpu").passed
