"""The fast path, determinism and recovery. They run on a GPU under `make test-gpu`."""

import multiprocessing
import os
import signal
from contextlib import contextmanager
from functools import partial

import numpy as np
import pytest
import torch
from test_encoder import load_reference

import cdsc_bench
from cdsc_bench import Context, LabelledDocuments, fetch_dataset
from cdsc_bench.registry.discovery import Registry
from cdsc_bench_plugins.methods.transformer import Transformer
from cdsc_bench_plugins.neural.batches import Batcher
from cdsc_bench_plugins.neural.training import Schedule, train
from cdsc_bench_plugins.neural.transformer import checkpoint, compiled_layers
from cdsc_bench_plugins.neural.transformer.captured_step import CapturedStep
from cdsc_bench_plugins.neural.transformer.packed_attention import PackedLayout
from cdsc_bench_plugins.neural.transformer.training_step import TrainingStep

from support.devices import BACKEND, BACKEND_NAME, GPU_BACKEND, IS_GPU, SimulatedGPU
from support.golden import LLAMA
from support.tiny_models import save_tiny_model

pytestmark = pytest.mark.device
needs_fast_path = pytest.mark.skipif(not GPU_BACKEND.has_fast_path, reason="needs the fast path")

PACKED_MODEL_TYPES = ["bert", "roberta", "modernbert", "xlnet"]
# Tracing a layer takes seconds, so a CPU does it for a single architecture.
COMPILED_MODEL_TYPES = PACKED_MODEL_TYPES if IS_GPU else ["bert"]
ENCODER_PARAMETERS = "model={model},steps=3,batch_size=8"
NEURAL_METHODS = {
    **dict.fromkeys(["transformer", "bert", "xlnet", "masked-lm", "prompt"], ENCODER_PARAMETERS),
    **dict.fromkeys(["frozen-encoder", "probe"], "model={model}"),
    "zero-shot": f"model={LLAMA}",
    **dict.fromkeys(["mlp", "dann", "damsda", "cmd"], "features=60,epochs=1"),
    **dict.fromkeys(
        ["cnn", "cnn-aux", "memory-network", "amn", "han", "hatn"], "model={model},epochs=1"
    ),
}


class SimulatedFlashAttention(SimulatedGPU):
    device, has_flash_attention = torch.device("meta"), True


@pytest.fixture(scope="module")
def long_source():
    """On CUDA, nondeterministic kernels give varying sums only for long documents."""
    corpus = fetch_dataset("demo").get_labelled_documents(np.arange(64 if IS_GPU else 12))
    max_repeats = 8 if IS_GPU else 1
    texts = [" ".join([text] * (1 + row % max_repeats)) for row, text in enumerate(corpus.texts)]
    return LabelledDocuments(texts, corpus.labels, corpus.domains, corpus.classes)


@pytest.fixture
def replay_sizes(monkeypatch):
    """The document count of each step that runs as a captured graph."""
    sizes, compute_gradients = [], CapturedStep.compute_gradients

    def record_size(step, sequences, *targets):
        loss = compute_gradients(step, sequences, *targets)
        sizes.append(len(sequences))
        return loss

    monkeypatch.setattr(CapturedStep, "compute_gradients", record_size)
    return sizes


def flatten_gradients(model):
    return torch.cat(
        [weight.grad.flatten().cpu() for weight in model.parameters() if weight.grad is not None]
    )


def compute_reference(directory, head, texts, labels, context):
    """Return the probabilities and the gradient of the unmodified model."""
    model, inputs = load_reference(directory, texts)
    model.pooler = None
    device = GPU_BACKEND.device
    with context:
        states = model.to(device)(**inputs.to(device))[0]
        logits = head(states[:, -1 if model.config.model_type == "xlnet" else 0]).float()
    loss = torch.nn.functional.cross_entropy(logits, torch.tensor(labels).long().to(device))
    loss.backward(inputs=list(model.parameters()))
    return logits.detach().softmax(dim=1).cpu(), flatten_gradients(model)


@needs_fast_path
@pytest.mark.parametrize(
    ("model_type", "is_compiled"),
    [(name, False) for name in PACKED_MODEL_TYPES]
    + [(name, True) for name in COMPILED_MODEL_TYPES],
)
def test_fast_path_matches_reference(
    model_type, is_compiled, source, replay_sizes, tmp_path, monkeypatch, caplog
):
    """Its error may be three times that of the unmodified model in the backend's precision."""
    if not IS_GPU:
        monkeypatch.setattr(torch, "compile", partial(torch.compile, backend="eager"))
    directory = save_tiny_model(model_type, tmp_path, initializer_range=0.2)
    classifier = Transformer(directory).build_classifier(GPU_BACKEND, source.classes).eval()
    classifier.completed_steps = compiled_layers.MIN_TRAINING_STEPS if is_compiled else 0
    step = TrainingStep(classifier, compile_layers=is_compiled)
    long_texts = [" ".join(source.texts[:4]), "", *source.texts[4:12]]
    # The last batch replays the graph of the first, with other document boundaries.
    for texts in ["great", "bad bad", source.texts[0]], long_texts, [source.texts[1], "", "a b c"]:
        labels = np.arange(len(texts)) % 2
        step.compute_gradients(classifier.tokenize(texts), labels, np.ones(len(texts)), [], float)
        gradient = flatten_gradients(classifier.encoder.model)
        outputs = torch.from_numpy(classifier.predict_proba(texts)), gradient
        exact_outputs, rounded_outputs = (
            compute_reference(directory, classifier.head, texts, labels, context)
            for context in (torch.enable_grad(), GPU_BACKEND.autocast())
        )
        for actual, exact, rounded in zip(outputs, exact_outputs, rounded_outputs, strict=True):
            tolerance = 3 * (rounded - exact).norm() + (2e-3 if IS_GPU else 1e-4) * exact.norm()
            assert (actual - exact).norm() < tolerance
    assert replay_sizes == [3, 10, 3]
    assert "torch.compile failed" not in caplog.text


@needs_fast_path
@pytest.mark.parametrize("model_type", ["bert", "xlnet"])
def test_replay_draws_the_dropout_masks_of_its_seed(model_type, source, tmp_path):
    directory = save_tiny_model(model_type, tmp_path, initializer_range=0.2)
    classifier = Transformer(directory).build_classifier(GPU_BACKEND, source.classes).train()
    step, sequences = TrainingStep(classifier), classifier.tokenize(source.texts)
    gradients = []
    for seed in 0, 1, 0:
        GPU_BACKEND.set_seed(seed)
        step.compute_gradients(sequences, source.labels, np.ones(len(source)), [], float)
        gradients.append(flatten_gradients(classifier))
    assert torch.equal(gradients[0], gradients[2])
    assert (gradients[0] - gradients[1]).norm() > 0.05 * gradients[0].norm()


@pytest.mark.parametrize(("dropout", "sliding_window"), [(0.0, 5), (0.1, None)])
def test_flash_attention_operator_accepts_its_arguments(dropout, sliding_window):
    """The operator is private to torch. Its meta kernels check the call without a GPU."""
    backend = SimulatedFlashAttention()
    batch = Batcher(backend, 0, is_packed=True).collate([np.zeros((3, 9))] * 2, round_shape=True)
    query = torch.empty(1, 2, 256, 16, dtype=torch.bfloat16, device="meta", requires_grad=True)
    output = PackedLayout(batch, backend).apply_flash_attention(
        query, query, query, scaling=0.25, dropout=dropout, sliding_window=sliding_window
    )
    output.sum().backward()
    assert (output.shape, query.grad.shape) == ((1, 256, 2, 16), query.shape)


def add_hook(classifier):
    classifier.head.register_forward_hook(lambda *arguments: arguments[-1] * classifier.progress)


def add_gradient_hook(classifier):
    classifier.head[-1].bias.register_hook(lambda gradient: gradient * classifier.progress)


def patch_method(classifier):
    classifier.compute_logits = lambda batch: classifier.head(classifier.encoder.mean(batch))


def add_custom_module(classifier):
    classifier.head.append(type("Custom", (torch.nn.Identity,), {})())


def add_stateful_module(classifier):
    classifier.head.append(torch.nn.BatchNorm1d(2).to(GPU_BACKEND.device))


@needs_fast_path
@pytest.mark.parametrize(
    "customize", [add_hook, add_gradient_hook, patch_method, add_custom_module, add_stateful_module]
)
def test_user_code_is_not_captured(customize, model, source, replay_sizes):
    classifier = Transformer(model).build_classifier(GPU_BACKEND, source.classes)
    train(classifier, source, Schedule(1, 4, 1e-3), Context(0, GPU_BACKEND))
    customize(classifier)
    train(classifier, source, Schedule(1, 5, 1e-3), Context(0, GPU_BACKEND))
    assert replay_sizes == [4]


@needs_fast_path
def test_failed_compilation_falls_back_to_uncompiled_layers(
    model, source, replay_sizes, monkeypatch, caplog
):
    def raise_error():
        raise RuntimeError("No C compiler")

    monkeypatch.setattr(compiled_layers, "_compile_layer_call", raise_error)
    monkeypatch.setattr(compiled_layers, "MIN_TRAINING_STEPS", 0)
    Transformer(model, steps=2, batch_size=4).fine_tune(source, Context(0, GPU_BACKEND))
    assert replay_sizes == [4, 4]
    assert "run uncompiled, which is slower: No C compiler" in caplog.text


@contextmanager
def limit_memory(monkeypatch):
    """Let half of a step's activations fit on CUDA. Elsewhere, let the capture fail."""
    if not IS_GPU:

        def raise_error(_):
            raise torch.OutOfMemoryError

        monkeypatch.setattr(SimulatedGPU, "create_graph_recorder", lambda _: raise_error)
        yield
        return
    activation_bytes = torch.cuda.max_memory_allocated() - torch.cuda.memory_allocated()
    torch.cuda.empty_cache()
    limit = torch.cuda.memory_reserved() + activation_bytes / 2
    torch.cuda.set_per_process_memory_fraction(limit / torch.cuda.mem_get_info()[1])
    try:
        yield
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)


@pytest.mark.skipif(BACKEND.device.type == "mps", reason="limits the memory of CUDA")
def test_step_recovers_from_out_of_memory(long_source, tmp_path, monkeypatch):
    directory = save_tiny_model("bert", tmp_path, intermediate_size=2**15 if IS_GPU else 64)
    classifier = Transformer(directory).build_classifier(GPU_BACKEND, long_source.classes).eval()
    batcher = classifier.encoder.batcher
    sequences, labels = classifier.tokenize(long_source.texts), long_source.labels
    with GPU_BACKEND.autocast():
        batch = batcher.collate(sequences)
        torch.nn.functional.cross_entropy(
            classifier(batch), batch.to_document_tensor(labels.astype(int))
        ).backward()
    expected = flatten_gradients(classifier)
    with limit_memory(monkeypatch):
        step = TrainingStep(classifier)
        step.compute_gradients(sequences, labels, np.ones(len(labels)), [], float)
    assert batcher.max_tokens < GPU_BACKEND.max_batch_tokens
    assert (flatten_gradients(classifier) - expected).norm() < 0.05 * expected.norm()


def fit_in_process(directory, source, output_directory, kill_step):
    """Save the predictions of a fit, or die on completing `kill_step`."""
    torch.set_num_threads(1)
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(output_directory / f"compiled-{kill_step}")
    checkpoint.SAVE_INTERVAL_SECONDS = 0
    if IS_GPU:
        compiled_layers.MIN_TRAINING_STEPS = 0
    saved_steps, save = [], checkpoint.Checkpoint.save

    def save_and_kill(self, completed_steps, is_final):
        save(self, completed_steps, is_final)
        saved_steps.append(completed_steps)
        if completed_steps == kill_step:
            os.kill(os.getpid(), signal.SIGKILL)

    checkpoint.Checkpoint.save = save_and_kill
    method = Transformer(directory, steps=8, batch_size=len(source) // 3, learning_rate=0.003)
    method.fine_tune(source, Context(0, GPU_BACKEND, output_directory / "checkpoints"))
    np.savez(output_directory / "result.npz", method.predict_proba(source), saved_steps)


@pytest.mark.filterwarnings("ignore:.*use of fork")
def test_killed_fit_resumes_to_identical_result(model, long_source, tmp_path):
    """Each process compiles for itself, and the resumed one starts on another batch shape."""
    context = multiprocessing.get_context("spawn" if IS_GPU else "fork")

    def start_fit(name, kill_step=None):
        arguments = model, long_source, tmp_path / name, kill_step
        process = context.Process(target=fit_in_process, args=arguments)
        process.start()
        return process

    uninterrupted, killed = start_fit("uninterrupted"), start_fit("resumed", kill_step=3)
    killed.join()
    resumed = start_fit("resumed")
    resumed.join()
    uninterrupted.join()
    assert (killed.exitcode, resumed.exitcode, uninterrupted.exitcode) == (-signal.SIGKILL, 0, 0)
    actual, saved_steps = np.load(tmp_path / "resumed" / "result.npz").values()
    expected, _ = np.load(tmp_path / "uninterrupted" / "result.npz").values()
    assert saved_steps.tolist() == [4, 5, 6, 7, 8]
    np.testing.assert_array_equal(actual, expected)


def test_every_neural_method_runs_and_records_the_device(model):
    methods = Registry().methods
    neural_names = {name for name in methods.get_names() if methods[name].uses_backend}
    assert neural_names == set(NEURAL_METHODS)
    result = cdsc_bench.run(
        "demo",
        [f"{name}:{parameters.format(model=model)}" for name, parameters in NEURAL_METHODS.items()],
        tasks=["books:dvd"],
        seeds=1,
        source_size=40,
        target_size=20,
        backend=BACKEND_NAME,
        mlflow=False,
        debug=not IS_GPU,
    )
    assert not result.failures
    devices = [row.device for row in result.leaderboard.entries]
    assert devices == [BACKEND.device_name()] * len(NEURAL_METHODS)


@pytest.mark.filterwarnings("error:.*deterministic")
@pytest.mark.parametrize(
    ("name", "model_type"),
    [(name, "bert") for name in NEURAL_METHODS if name not in ("bert", "xlnet")]
    + [("transformer", name) for name in ("modernbert", "xlnet", "distilbert")],
)
def test_seed_fixes_the_result(name, model_type, model, long_source, tmp_path, monkeypatch):
    directory = model if model_type == "bert" else save_tiny_model(model_type, tmp_path / "tiny")
    method_class = Registry().methods[name]
    parameters = {
        "model": str(LLAMA) if name == "zero-shot" else directory,
        "steps": 4,
        "epochs": None if issubclass(method_class, Transformer) else 2,
        "features": 60,
    }
    parameters = {key: value for key, value in parameters.items() if hasattr(method_class, key)}
    probabilities = []
    for index in range(2):
        monkeypatch.setenv("CDSC_BENCH_DATA", str(tmp_path / f"cache-{index}"))
        method = method_class(**parameters)
        method.fit(long_source, long_source, Context(0, GPU_BACKEND))
        probabilities.append(method.predict_proba(long_source))
    np.testing.assert_array_equal(*probabilities)


@pytest.mark.skipif(BACKEND.device.type == "mps", reason="MPS has no deterministic mode")
def test_loss_without_deterministic_kernel_warns_and_trains(model, source):
    def compute_loss(left, right):
        index = torch.tensor([0], device=left.device)
        return left.put(index, right[0, :1]).square().mean()

    context = Context(0, GPU_BACKEND)
    with pytest.warns(UserWarning, match="does not have a deterministic implementation"):
        Transformer(model, steps=2).fine_tune(
            source, context, target=source, batch_loss=compute_loss
        )
    assert [step for *_, step in context.records] == [2]
    assert not torch.are_deterministic_algorithms_enabled()
