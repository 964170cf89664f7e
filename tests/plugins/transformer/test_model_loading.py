"""Loading decoder-only models, legacy weights and incomplete or gated repositories."""

import http.server
import json
import os
import pickle
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from msgspec.structs import replace

from cdsc_bench import Context, Documents, InputError, fetch_dataset, leaderboard
from cdsc_bench.results import migrations
from cdsc_bench.results.workspace import Workspace
from cdsc_bench_plugins.backends.cpu import CPU
from cdsc_bench_plugins.methods.transformer import Transformer
from cdsc_bench_plugins.neural.features import EncoderOutputs
from cdsc_bench_plugins.neural.model_revision import resolve_revision
from cdsc_bench_plugins.neural.transformer.encoder import Encoder
from cdsc_bench_plugins.neural.transformer.legacy_weights import read_legacy_weights
from cdsc_bench_plugins.neural.word_models import embeddings

from support.helpers import run_in_process
from support.tiny_models import save_tiny_model

DECODERS = {
    "llama": {"template": "<cls> $A"},
    "gpt2": {"template": "$A"},
    "bert": {"is_decoder": True},
}
LFS_POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 440449768\n"


@pytest.fixture(scope="module", params=DECODERS)
def decoder(request, tmp_path_factory):
    directory = tmp_path_factory.mktemp(request.param)
    settings = DECODERS[request.param]
    return save_tiny_model(request.param, directory, initializer_range=0.3, **settings)


@pytest.fixture(scope="module")
def texts():
    reviews = fetch_dataset("demo").text_index.texts
    return [reviews[0], " ".join(reviews[1:3]), "great"]


def save_legacy(content, path):
    torch.save(content, path, _use_new_zipfile_serialization=False)


def copy_without_weights(model):
    return shutil.copytree(model, Path("copy"), ignore=shutil.ignore_patterns("*.safetensors"))


def test_decoder_is_pooled_at_last_token(decoder, texts):
    model = transformers.AutoModel.from_pretrained(decoder).eval()
    tokenizer = transformers.AutoTokenizer.from_pretrained(decoder)
    with torch.no_grad():
        expected = [model(torch.tensor([tokenizer.encode(text)]))[0][0, -1] for text in texts]
    features = EncoderOutputs(resolve_revision(decoder), CPU(), pooling="cls").transform(
        Documents([*texts, ""])
    )
    np.testing.assert_allclose(features[:-1], torch.stack(expected), atol=1e-4)
    assert np.isfinite(features[-1]).all()


@pytest.mark.parametrize("frozen", [0, 0.5])
def test_fine_tuning_a_decoder_fits_its_source(decoder, frozen, source):
    method = Transformer(decoder, steps=15, learning_rate=3e-3, frozen=frozen)
    method.fine_tune(source, Context(0, CPU()))
    assert np.mean(method.predict_proba(source).argmax(axis=1) == source.labels) > 0.8


def test_decoder_is_rejected_if_mlm_head_is_required(decoder):
    with pytest.raises(InputError, match="needs a masked language model"):
        Encoder.from_pretrained(resolve_revision(decoder), CPU(), 256, mlm_head=True)


@pytest.mark.parametrize(
    ("model_type", "settings", "is_stale"),
    [
        ("llama", DECODERS["llama"], True),
        ("bert", DECODERS["bert"], True),
        ("bert", {}, False),
        ("electra", {}, False),
    ],
)
def test_legacy_entry_is_stale_only_for_decoder(
    model_type, settings, is_stale, workspace, monkeypatch
):
    method = Transformer(save_tiny_model(model_type, Path("model"), **settings), steps=1)
    options = {"tasks": ["books:dvd"], "seeds": 1, "backend": "cpu", "target_size": 20}
    (entry,) = run_in_process("demo", [method], **options).entries
    assert not run_in_process("demo", [method], dry_run=True, **options).jobs

    (path,) = (workspace / "results" / "demo").glob("*.json")
    path.unlink()
    legacy_digest = next(iter(migrations._load_equivalent_digests()))
    configuration = replace(entry.configuration, code=legacy_digest)
    Workspace(workspace).save_fragment(replace(entry, configuration=configuration))

    (row,) = leaderboard("demo", target_size=20).entries
    assert row.stale is is_stale
    assert bool(run_in_process("demo", [method], dry_run=True, **options).jobs) is is_stale


@pytest.mark.parametrize(("model_type", "shard_count"), [("xlnet", 1), ("bert", 2)])
def test_legacy_weights_match_safetensors(model_type, shard_count, texts):
    original_path = save_tiny_model(model_type, Path("original"))
    has_head = model_type == "bert"
    loader = transformers.AutoModelForMaskedLM if has_head else transformers.AutoModelForCausalLM
    state_dict = loader.from_pretrained(original_path).state_dict()
    directory = copy_without_weights(original_path)
    if shard_count == 1:
        save_legacy(state_dict, directory / "pytorch_model.bin")
    else:
        weight_map = {
            key: f"pytorch_model-{index % shard_count}.bin" for index, key in enumerate(state_dict)
        }
        for filename in set(weight_map.values()):
            shard = {key: state_dict[key] for key in state_dict if weight_map[key] == filename}
            save_legacy(shard, directory / filename)
        index = {"metadata": {}, "weight_map": weight_map}
        (directory / "pytorch_model.bin.index.json").write_text(json.dumps(index))

    def compute_outputs(model):
        encoder = Encoder.from_pretrained(
            resolve_revision(str(model)), CPU(), 256, mlm_head=has_head
        )
        batch = encoder.batcher.collate(encoder.tokenize(texts))
        outputs = encoder.word_logits(batch, batch.boundaries[:, 0])
        return outputs, torch.rand(1)

    torch.manual_seed(0)
    expected = compute_outputs(original_path)
    torch.manual_seed(0)
    torch.testing.assert_close(compute_outputs(directory), expected)


def test_legacy_tensors_keep_their_dtype_and_layout():
    matrix = torch.arange(24.0).view(4, 6)
    expected = {
        "transposed": matrix.T,
        "slice": matrix[1:, ::2],
        "half": matrix.half(),
        "indices": torch.arange(3),
        "scalar": torch.tensor(True),
        "empty": torch.empty(0),
        "parameter": torch.nn.Parameter(matrix + 1),
    }
    save_legacy(expected, "weights.bin")
    torch.testing.assert_close(read_legacy_weights(Path("weights.bin")), expected, rtol=0, atol=0)
    Path("weights.bin").write_bytes(Path("weights.bin").read_bytes()[:-4])
    with pytest.raises(InputError, match="truncated"):
        read_legacy_weights(Path("weights.bin"))


class DirectoryCreator:
    def __reduce__(self):
        return os.mkdir, ("executed",)


@pytest.mark.parametrize(
    "save",
    [save_legacy, torch.save, lambda content, path: path.write_bytes(pickle.dumps(content, 2))],
    ids=["legacy", "zip", "plain pickle"],
)
def test_code_in_a_weights_file_is_not_run(save, model):
    directory = copy_without_weights(model)
    save({"weight": DirectoryCreator()}, directory / "pytorch_model.bin")
    with pytest.raises(InputError, match="could run code"):
        Encoder.from_pretrained(resolve_revision(str(directory)), CPU(), 256)
    assert not Path("executed").exists()


def test_corrupt_safetensors_are_rejected(model):
    directory = copy_without_weights(model)
    (directory / "model.safetensors").write_bytes(b"corrupt" * 9)
    with pytest.raises(InputError, match="Can't load copy"):
        Encoder.from_pretrained(resolve_revision(str(directory)), CPU(), 256)


@pytest.mark.parametrize("filename", ["model.safetensors", "pytorch_model.bin", "tokenizer.json"])
def test_git_lfs_pointer_is_reported(filename, model):
    path = copy_without_weights(model) / filename
    path.write_text(LFS_POINTER)
    for name in path.parent, path:  # A model directory, and a file of word vectors.
        with pytest.raises(InputError, match=f"{filename} is a Git LFS pointer.*git lfs pull"):
            embeddings.resolve_embeddings(str(name), None)


def test_unused_git_lfs_pointer_is_ignored(model):
    directory = shutil.copytree(model, Path("copy"))
    (directory / "pytorch_model.bin").write_text(LFS_POINTER)
    assert Encoder.from_pretrained(resolve_revision(str(directory)), CPU(), 256).width == 32


class GatedHub(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(401)
        self.send_header("X-Error-Code", "GatedRepo")
        self.send_header("Content-Length", "0")
        self.end_headers()

    do_HEAD = do_GET


def test_gated_model_error_suggests_login(tmp_path):
    code = "from cdsc_bench_plugins.neural.model_revision import *; resolve_revision('owner/gated')"
    with http.server.HTTPServer(("127.0.0.1", 0), GatedHub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        environment = os.environ | {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HOME": str(tmp_path),
            "HF_HUB_OFFLINE": "0",
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": "1",
            "no_proxy": "127.0.0.1",
        }
        process = subprocess.run(
            [sys.executable, "-c", code], env=environment, capture_output=True, text=True
        )
        server.shutdown()
    assert "InputError: The model owner/gated is gated" in process.stderr
    assert "hf auth login" in process.stderr
