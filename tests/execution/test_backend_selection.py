"""`--backend auto` selects an available backend that each method supports."""

import re
from pathlib import Path

import pytest
import torch

from cdsc_bench import InputError, scaffold
from cdsc_bench_plugins.backends import gpu

from support.helpers import run_in_process, write_method

NON_TORCH_BACKEND = """\
from cdsc_bench import Backend, hookimpl

class Plain(Backend):
    name = "plain"
    priority = 10

    def device_name(self):
        return "plain"

@hookimpl
def register_backends(register):
    register(Plain)
"""
ARCHITECTURES = ["sm_75", "sm_80", "sm_90a", "sm_100", "compute_120"]


def get_backends(methods, **options):
    jobs = run_in_process("demo", methods, tasks="books:dvd", seeds=1, dry_run=True, **options).jobs
    return {job.entry.name.partition(":")[0]: job.backend for job in jobs}


@pytest.fixture
def simulate_gpus(monkeypatch):
    def patch_gpus(*capabilities):
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        monkeypatch.setattr(gpu.sys, "platform", "linux")
        monkeypatch.setattr(gpu.shutil, "which", lambda name: name)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(capabilities))
        monkeypatch.setattr(torch.cuda, "get_device_capability", capabilities.__getitem__)
        monkeypatch.setattr(torch.cuda, "get_device_name", lambda index: "Simulated")
        monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ARCHITECTURES)

    return patch_gpus


def test_auto_skips_a_backend_only_for_the_methods_that_cannot_use_it(model):
    Path("plain.py").write_text(NON_TORCH_BACKEND)
    plugins = ["plain.py", write_method(Path("custom.py"))]
    methods = ["custom", "mlp", "dann:epochs=1|2@source", f"frozen-encoder:model={model}"]
    backends = get_backends(methods, plugins=plugins)
    plain_backend_methods = {name for name, backend in backends.items() if backend.name == "plain"}
    assert plain_backend_methods == {"custom"}
    assert {"mlp", "dann", "frozen-encoder"} <= set(backends)
    with pytest.raises(InputError, match=r"mlp can't run with --backend plain.*cpu, .*gpu, tpu"):
        get_backends(["mlp"], plugins=plugins, backend="plain")


def test_a_neural_method_runs_on_the_scaffolded_backend():
    plugins = scaffold("my-device", kind="backend").files
    options = {"tasks": "books:dvd", "seeds": 1, "backend": "my-device", "plugins": plugins}
    (row,) = run_in_process("demo", "mlp:epochs=1", **options).leaderboard.entries
    assert (row.backend, list(row.tasks)) == ("my-device", ["books->dvd"])


@pytest.mark.parametrize(
    ("capability", "expected"),
    [
        *((capability, "cpu") for capability in [(6, 0), (7, 0), (9, 1), (11, 0)]),
        *((capability, "gpu") for capability in [(7, 5), (8, 9), (9, 0), (10, 3), (13, 0)]),
    ],
)
def test_auto_selects_a_gpu_only_if_torch_has_kernels(capability, expected, simulate_gpus, caplog):
    simulate_gpus(capability)
    assert get_backends(["mlp", "dann"])["mlp"].name == expected
    warnings = re.findall(r"no kernels for GPU 0, Simulated \(sm_\d+\)", caplog.text)
    assert len(warnings) == (1 if expected == "cpu" else 0)


def test_a_named_gpu_without_kernels_is_rejected(simulate_gpus):
    simulate_gpus((7, 0))
    with pytest.raises(InputError, match=r"gpu is not available.*no kernels.*sm_70"):
        get_backends(["mlp"], backend="gpu")


def test_gpu_fast_needs_compute_capability_8(simulate_gpus):
    simulate_gpus((9, 0))
    assert get_backends(["mlp"], backend="gpu-fast")["mlp"].has_fast_path
    simulate_gpus((7, 5))
    with pytest.raises(InputError, match=r"capability 8\.0 or later. Use --backend gpu"):
        get_backends(["mlp"], backend="gpu-fast")


def test_only_the_gpus_with_kernels_get_jobs(simulate_gpus, monkeypatch, caplog):
    simulate_gpus((6, 1), (8, 0))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,5")
    assert gpu.GPU.detect() == gpu.GPU("bfloat16", ({"CUDA_VISIBLE_DEVICES": "5"},))
    assert "no kernels for GPU 0" in caplog.text


def test_a_driver_without_a_visible_gpu_is_reported_unless_hidden(
    simulate_gpus, monkeypatch, caplog
):
    simulate_gpus()
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert get_backends(["mlp"])["mlp"].name == "cpu"
    assert "Skipping" not in caplog.text
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    assert get_backends(["mlp"])["mlp"].name == "cpu"
    assert "finds no GPU" in caplog.text
