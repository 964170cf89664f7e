"""The optimized encoder matches the unmodified Hugging Face models."""

import copy
import json
import pickle
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers

from cdsc_bench import Documents, InputError, cache_contents, fetch_dataset
from cdsc_bench_plugins.backends import onednn
from cdsc_bench_plugins.backends.cpu import CPU
from cdsc_bench_plugins.backends.tpu import TPU
from cdsc_bench_plugins.methods.transformer import Transformer
from cdsc_bench_plugins.neural.features import EncoderOutputs
from cdsc_bench_plugins.neural.model_revision import resolve_revision
from cdsc_bench_plugins.neural.transformer import packed_attention
from cdsc_bench_plugins.neural.transformer.classifier import MLPClassifier
from cdsc_bench_plugins.neural.transformer.encoder import Encoder

from support.devices import GPU_BACKEND, SimulatedGPU
from support.tiny_models import CONFIGS, save_tiny_model


class SimulatedMPS(SimulatedGPU):
    has_attention_dropout = has_fast_path = False


class FixedShapeCPU(CPU):
    packed_attention, get_padded_shape = None, TPU.get_padded_shape


BACKENDS = [CPU(), SimulatedGPU(), FixedShapeCPU()]
FLOAT32_GPU = pytest.param(replace(GPU_BACKEND, precision="float32"), marks=pytest.mark.device)
for_each_backend = pytest.mark.parametrize(
    "backend", [CPU(), FLOAT32_GPU, FixedShapeCPU()], ids=lambda backend: type(backend).__name__
)


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    # With the default initializer, attention is too uniform to reveal an incorrect mask.
    directory = tmp_path_factory.mktemp("models")
    return {
        model_type: save_tiny_model(model_type, directory / model_type, initializer_range=0.3)
        for model_type in CONFIGS
    }


@pytest.fixture(autouse=True)
def seed_torch():
    torch.manual_seed(0)


@pytest.fixture(scope="module")
def texts():
    reviews = fetch_dataset("demo").text_index.texts
    return [reviews[0], "", " ".join(reviews[1:4]), "great", reviews[5]]


def load_reference(directory, texts, loader=transformers.AutoModel):
    """Return the unmodified model, and its tokenizer's padded encoding of `texts`."""
    model = loader.from_pretrained(directory, attn_implementation="eager").eval()
    tokenizer = transformers.AutoTokenizer.from_pretrained(directory)
    has_token_types = model.config.model_type == "xlnet"
    return model, tokenizer(
        texts, padding=True, return_tensors="pt", return_token_type_ids=has_token_types
    )


@for_each_backend
@pytest.mark.parametrize("model_type", CONFIGS)
def test_logits_and_gradients_match_reference(model_type, backend, models, texts):
    encoder = Encoder.from_pretrained(resolve_revision(models[model_type]), backend, 256)
    classifier = MLPClassifier(encoder, 3).eval()
    actual = classifier(encoder.batcher.collate(encoder.tokenize(texts)))[: len(texts)]
    model, inputs = load_reference(models[model_type], texts)
    states = model.to(backend.device)(**inputs.to(backend.device))[0]
    expected_logits = classifier.head(states[:, -1 if model_type == "xlnet" else 0])
    torch.testing.assert_close(actual, expected_logits, atol=1e-5, rtol=1e-4)

    for logits in actual, expected_logits:
        labels = torch.tensor([0, 1, 2, 0, 1], device=backend.device)
        torch.nn.functional.cross_entropy(logits, labels).backward()
    expected = {name: p.grad for name, p in model.named_parameters() if p.grad is not None}
    actual_gradients = {
        name: p.grad for name, p in encoder.model.named_parameters() if p.grad is not None
    }
    assert len(actual_gradients) > 10
    torch.testing.assert_close(actual_gradients, expected, atol=1e-5, rtol=1e-3)


@for_each_backend
@pytest.mark.parametrize("model_type", CONFIGS)
def test_probabilities_are_independent_of_batching(model_type, backend, models, texts):
    classifier = MLPClassifier(
        Encoder.from_pretrained(resolve_revision(models[model_type]), backend, 256), 2
    )
    unbatched_probabilities = np.concatenate([classifier.predict_proba([text]) for text in texts])
    np.testing.assert_allclose(classifier.predict_proba(texts), unbatched_probabilities, atol=1e-5)
    assert len(np.unique(unbatched_probabilities[:, 0].round(4))) == len(texts)


@pytest.mark.parametrize("settings", [{"clamp_len": 3}, {"output_attentions": True}])
def test_xlnet_matches_reference_on_long_text(settings, texts, tmp_path):
    directory = save_tiny_model("xlnet", tmp_path, initializer_range=0.3, **settings)
    texts = [" ".join(texts * 8), texts[0]]
    encoder = Encoder.from_pretrained(resolve_revision(directory), CPU(), 2048).eval()
    batch = encoder.batcher.collate(encoder.tokenize(texts))
    assert encoder.batcher.is_packed
    assert batch.lengths[0] > packed_attention.MAX_EAGER_LENGTH
    for text, actual in zip(texts, encoder.summary(batch), strict=True):
        model, inputs = load_reference(directory, [text])
        torch.testing.assert_close(actual, model(**inputs)[0][0, -1], atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    "model_type", [model_type for model_type in CONFIGS if model_type != "xlnet"]
)
def test_mlm_logits_match_reference(model_type, models, texts):
    encoder = Encoder.from_pretrained(
        resolve_revision(models[model_type]), CPU(), 256, mlm_head=True
    ).eval()
    batch = encoder.batcher.collate(encoder.tokenize(texts))
    model, inputs = load_reference(models[model_type], texts, transformers.AutoModelForMaskedLM)
    actual = encoder.word_logits(batch, batch.boundaries[:, 0] + 1)
    torch.testing.assert_close(actual, model(**inputs).logits[:, 1], atol=1e-4, rtol=1e-4)


@for_each_backend
@pytest.mark.parametrize(("layer", "pooling"), [(-1, "mean"), (1, "mean"), (1, "cls")])
def test_encoder_outputs_match_reference(
    layer, pooling, backend, models, texts, empty_data_directory
):
    actual = EncoderOutputs(resolve_revision(models["roberta"]), backend, layer, pooling)
    model, inputs = load_reference(models["roberta"], texts)
    states = model(**inputs, output_hidden_states=True).hidden_states[layer].detach()
    mask = inputs["attention_mask"][..., None]
    expected = states[:, 0] if pooling == "cls" else (states * mask).sum(1) / mask.sum(1)
    np.testing.assert_allclose(actual.transform(Documents(texts)), expected, atol=1e-4)


def test_encoder_outputs_are_cached_and_recomputed_if_corrupt(
    models, texts, empty_data_directory, monkeypatch
):
    encoded_texts, encode = [], EncoderOutputs._encode_texts
    monkeypatch.setattr(
        EncoderOutputs,
        "_encode_texts",
        lambda self, batch_texts: encoded_texts.extend(batch_texts) or encode(self, batch_texts),
    )

    def encode_outputs(requested_texts):
        return EncoderOutputs(resolve_revision(models["bert"]), CPU()).transform(
            Documents(requested_texts)
        )

    first_outputs = encode_outputs(texts[:3] * 2)
    np.testing.assert_array_equal(encode_outputs(texts)[:3], first_outputs[3:])
    assert encoded_texts == texts
    for file in next(iter(cache_contents())).glob("*.sqlite"):
        file.write_bytes(file.read_bytes()[:-20_000])
    np.testing.assert_allclose(encode_outputs(texts[:3]), first_outputs[:3], atol=1e-6)


def test_bfloat16_stays_close_to_float32(models, texts):
    for model_type in "bert", "xlnet":
        float32_encoder, bfloat16_encoder = (
            Encoder.from_pretrained(
                resolve_revision(models[model_type]), CPU(precision), 256
            ).eval()
            for precision in ("float32", "bfloat16")
        )
        error = np.subtract(
            *(
                encoder.map_batches(encoder.tokenize(texts), encoder.summary)
                for encoder in (float32_encoder, bfloat16_encoder)
            )
        )
        assert 0 < np.abs(error).mean() < 0.05


def test_bfloat16_inference_is_batch_independent_and_uses_current_weights(models, texts):
    classifier = MLPClassifier(
        Encoder.from_pretrained(resolve_revision(models["bert"]), CPU("bfloat16"), 256), 2
    ).eval()
    for _ in range(2):
        unbatched_probabilities = np.concatenate(
            [classifier.predict_proba([text]) for text in texts]
        )
        np.testing.assert_allclose(
            classifier.predict_proba(texts), unbatched_probabilities, atol=0.03
        )
        exact_logits = classifier(classifier.encoder.batcher.collate(classifier.tokenize(texts)))
        np.testing.assert_allclose(
            exact_logits.detach().softmax(dim=1), unbatched_probabilities, atol=0.03
        )
        classifier.encoder.model.encoder.layer[0].output.dense.weight.data *= -1


def test_unusable_model_raises_with_cause(models, tmp_path):
    with pytest.raises(InputError, match="Set max_length=510"):
        Encoder.from_pretrained(resolve_revision(models["roberta"]), CPU(), 512)
    load_reference(models["bert"], ["a"])[0].save_pretrained(tmp_path)
    with pytest.raises(InputError, match="tokenizer"):
        Encoder.from_pretrained(resolve_revision(str(tmp_path)), CPU(), 256)
    transformers.AutoTokenizer.from_pretrained(models["bert"]).save_pretrained(tmp_path)
    with pytest.raises(InputError, match="lacks weights"):
        Encoder.from_pretrained(resolve_revision(str(tmp_path)), CPU(), 256, mlm_head=True)


@pytest.mark.parametrize("settings", [{"bi_data": True}, {"attn_type": "uni"}])
def test_xlnet_pretraining_config_is_rejected(settings, tmp_path):
    with pytest.raises(InputError, match="configured for pretraining or generation"):
        Encoder.from_pretrained(
            resolve_revision(save_tiny_model("xlnet", tmp_path, **settings)), CPU(), 256
        )


@pytest.mark.parametrize("frozen", [0, 0.5])
@pytest.mark.parametrize("model_type", ["bert", "xlnet"])
def test_copied_classifier_is_independent_of_original(model_type, frozen, models, texts):
    student = Transformer(models[model_type], frozen=frozen).build_classifier(CPU(), ("a", "b"))
    initial_probabilities = student.predict_proba(texts)
    teachers = copy.deepcopy(student), pickle.loads(pickle.dumps(student))
    for weight in student.parameters():
        if weight.requires_grad:
            weight.data += 0.1 * torch.randn_like(weight)
    assert not np.allclose(student.predict_proba(texts), initial_probabilities, atol=1e-3)
    for teacher in teachers:
        np.testing.assert_allclose(teacher.predict_proba(texts), initial_probabilities, atol=1e-5)


def test_remote_code_is_not_run(models, tmp_path):
    assert not Encoder.from_pretrained(
        resolve_revision(models["bert"]), CPU(), 256
    ).model.use_kernels
    shutil.copytree(models["bert"], tmp_path / "custom")
    (tmp_path / "custom" / "custom.py").write_text(f"open('{tmp_path}/ran', 'w')")
    config = {
        "model_type": "custom",
        "auto_map": {"AutoConfig": "custom.Custom", "AutoModel": "custom.Custom"},
    }
    (tmp_path / "custom" / "config.json").write_text(json.dumps(config))
    with pytest.raises(InputError, match="custom code"):
        Encoder.from_pretrained(resolve_revision("custom"), CPU(), 256)
    assert not (tmp_path / "ran").exists()


def test_cpu_dropout_has_expected_rate_and_mean_and_is_seeded():
    def apply_seeded_dropout(seed):
        CPU().set_seed(seed)
        return CPU().apply_dropout(torch.ones(999, 1001), 0.1)

    assert (apply_seeded_dropout(0) == 0).float().mean() == pytest.approx(0.1, abs=0.001)
    assert apply_seeded_dropout(0).mean() == pytest.approx(1, abs=0.001)
    assert torch.equal(apply_seeded_dropout(0), apply_seeded_dropout(0))
    assert (apply_seeded_dropout(0) != apply_seeded_dropout(1)).float().mean() == pytest.approx(
        0.18, abs=0.002
    )


@pytest.mark.parametrize(("model_type", "position"), [("bert", 0), ("xlnet", -1)])
def test_dropout_placement_matches_reference(model_type, position, models, texts, monkeypatch):
    """With dropout replaced by a constant factor, the training-mode outputs must be equal."""

    def scale_instead_of_dropout(x, p, training=True, inplace=False):
        return x * (1 - p) if training else x

    monkeypatch.setattr(torch.nn.functional, "dropout", scale_instead_of_dropout)
    monkeypatch.setattr(CPU, "apply_dropout", staticmethod(scale_instead_of_dropout))
    encoder = Encoder.from_pretrained(resolve_revision(models[model_type]), CPU(), 256).train()
    model, inputs = load_reference(models[model_type], texts)
    actual = encoder.summary(encoder.batcher.collate(encoder.tokenize(texts)))
    torch.testing.assert_close(
        actual, model.train()(**inputs)[0][:, position], atol=1e-5, rtol=1e-4
    )
    assert not torch.allclose(actual, model.eval()(**inputs)[0][:, position], atol=1e-2)


@pytest.mark.parametrize("model_type", ["bert", "xlnet", "distilbert"])
def test_fused_attention_gets_no_dropout_on_mps(model_type, models, texts, monkeypatch):
    def reject_call(*_, **__):
        raise NotImplementedError("scaled_dot_product_attention for MPS does not support dropout.")

    encoder = Encoder.from_pretrained(resolve_revision(models[model_type]), SimulatedMPS(), 256)
    batch = encoder.batcher.collate(encoder.tokenize(texts))
    expected = encoder.eval().summary(batch)
    for module in packed_attention, torch.nn.functional:
        monkeypatch.setattr(module, "scaled_dot_product_attention", reject_call)
    monkeypatch.setattr(torch.nn.functional, "dropout", lambda inputs, *_, **__: inputs)
    monkeypatch.setattr(SimulatedMPS, "apply_dropout", lambda _, inputs, __: inputs)
    torch.testing.assert_close(encoder.train().summary(batch), expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(("tail", "side"), [(0, "right"), (1, "left")])
@pytest.mark.parametrize("model_type", ["bert", "xlnet"])  # The two special-token layouts.
def test_truncation_matches_tokenizer(model_type, tail, side, models, texts):
    encoder = Encoder.from_pretrained(resolve_revision(models[model_type]), CPU(), 9, tail=tail)
    tokenizer = transformers.AutoTokenizer.from_pretrained(models[model_type], truncation_side=side)
    expected = tokenizer(texts, truncation=True, max_length=9)["input_ids"]
    assert [ids.tolist() for ids, *_ in encoder.tokenize(texts)] == expected


@for_each_backend
@pytest.mark.parametrize("model_type", CONFIGS)
def test_freezing_preserves_logits_and_upper_gradients(model_type, backend, models, texts):
    def compute_logits_and_gradients(frozen):
        torch.manual_seed(0)
        classifier = (
            Transformer(models[model_type], frozen=frozen)
            .build_classifier(backend, ("a", "b"))
            .eval()
        )
        classifier.predict_proba(texts[1:3])  # Cache only some of the texts.
        logits = classifier(classifier.encoder.batcher.collate(classifier.tokenize(texts)))[
            : len(texts)
        ]
        logits[:, 0].sum().backward()
        return logits, {
            name: weight.grad
            for name, weight in classifier.named_parameters()
            if weight.grad is not None
        }

    (actual, upper_gradients), (unfrozen_logits, all_gradients) = map(
        compute_logits_and_gradients, (0.5, 0)
    )
    assert set(upper_gradients) == {
        name for name in all_gradients if not re.search(r"layers?\.0\.|embedding", name)
    }
    expected = unfrozen_logits, {name: all_gradients[name] for name in upper_gradients}
    torch.testing.assert_close((actual, upper_gradients), expected, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize(
    ("model_type", "settings"),
    [
        ("mpnet", {}),
        ("electra", {"embedding_size": 16}),
        ("deberta-v2", {"relative_attention": True, "pos_att_type": ["p2c", "c2p"]}),
    ],
)
def test_trainable_parameters_do_not_affect_cached_outputs(model_type, settings, texts, tmp_path):
    directory = save_tiny_model(
        model_type, tmp_path / model_type, initializer_range=0.3, **settings
    )
    classifier = Transformer(directory, frozen=0.5).build_classifier(CPU(), ("a", "b"))
    initial_probabilities = classifier.predict_proba(texts)
    for weight in classifier.parameters():
        if weight.requires_grad:
            weight.data += 0.1 * torch.randn_like(weight)
    cached_probabilities, classifier.frozen_layers = classifier.predict_proba(texts), None
    assert not np.allclose(cached_probabilities, initial_probabilities, atol=1e-3)
    np.testing.assert_allclose(cached_probabilities, classifier.predict_proba(texts), atol=1e-5)


@pytest.mark.parametrize("model_type", ["bert", "xlnet"])
def test_frozen_packed_model_keeps_reference_keys_types_and_outputs(model_type, models, texts):
    model = (
        Transformer(models[model_type], frozen=0.5)
        .build_classifier(CPU(), ("a", "b"))
        .encoder.model.eval()
    )
    reference, inputs = load_reference(models[model_type], texts[:1])
    reference.pooler = None
    assert list(model.state_dict()) == list(reference.state_dict())
    for name, module in reference.named_modules():
        assert isinstance(model.get_submodule(name), type(module))
    if model_type == "xlnet":
        torch.testing.assert_close(model(**inputs)[0], reference(**inputs)[0])


def test_filling_the_cache_skips_upper_layers(models, texts, empty_data_directory):
    classifier = Transformer(models["bert"], frozen=0.5).build_classifier(CPU(), ("a", "b"))
    layer_indices = []
    for index, layer in enumerate(classifier.encoder.model.encoder.layer):
        layer.output.register_forward_hook(lambda *_, index=index: layer_indices.append(index))
    classifier.predict_proba(texts)
    assert layer_indices == [0, 1]


@pytest.mark.skipif(not onednn.is_available(), reason="needs oneDNN")
@torch.no_grad()
def test_prepacked_linear_layer_matches_torch_and_is_restored():
    layer, inputs = torch.nn.Linear(16, 8), torch.randn(2, 5, 16)
    with onednn.prepack_linear_layers(layer, torch.float32, 10):
        torch.testing.assert_close(layer(inputs), inputs @ layer.weight.T + layer.bias)
    layer.weight.neg_()
    torch.testing.assert_close(layer(inputs), inputs @ layer.weight.T + layer.bias)


def test_freezing_requires_single_layer_stack(tmp_path):
    with pytest.raises(InputError, match="Set frozen=0"):
        Transformer(save_tiny_model("xlm", tmp_path), frozen=0.5).build_classifier(
            CPU(), ("a", "b")
        )
