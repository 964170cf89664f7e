"""Cloze fine-tuning against the reference MLM, with and without cached layers."""

import sqlite3
from contextlib import closing

import numpy as np
import pytest
import torch
import transformers
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import scale
from test_encoder import BACKENDS

from cdsc_bench import Context, Documents, InputError, check, fetch_dataset
from cdsc_bench_plugins.backends.cpu import CPU
from cdsc_bench_plugins.methods.prompt import Prompt
from cdsc_bench_plugins.neural.transformer import frozen_layers

from support.helpers import run_in_process
from support.tiny_models import CONFIGS, save_tiny_model

MLM_MODEL_TYPES = [model_type for model_type in CONFIGS if model_type != "xlnet"]
CLASSES = ("negative", "positive")


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    directory = tmp_path_factory.mktemp("models")
    return {
        model_type: save_tiny_model(model_type, directory / model_type, initializer_range=0.3)
        for model_type in MLM_MODEL_TYPES
    }


@pytest.fixture(scope="module")
def texts():
    return [*fetch_dataset("demo").text_index.texts[:3], "", "great"]


def build_cloze(directory, backend=None, classes=CLASSES, **parameters):
    return Prompt(directory, **parameters).build_classifier(backend or CPU(), classes).eval()


def record_first_layer_calls(classifier):
    calls = []
    first_layer = classifier.encoder.model.base_model.encoder.layer[0].output
    first_layer.register_forward_hook(lambda *_: calls.append(1))
    return calls


# test_encoder.py covers frozen layers for every pair of model type and backend.
@pytest.mark.parametrize(
    ("model_type", "backend"),
    [(name, CPU()) for name in MLM_MODEL_TYPES] + [("bert", backend) for backend in BACKENDS[1:]],
    ids=str,
)
@pytest.mark.parametrize("template", ["It was {mask}. {text}", "{text} It was {mask}."])
def test_logits_and_upper_gradients_match_reference(model_type, template, backend, models, texts):
    classifier = build_cloze(models[model_type], backend, template=template)
    classifier.predict_proba(texts[1:3])  # Cache only some of the texts.
    actual = classifier(classifier.encoder.batcher.collate(classifier.tokenize(texts)))[
        : len(texts)
    ]

    model = transformers.AutoModelForMaskedLM.from_pretrained(models[model_type]).eval()
    tokenizer = classifier.encoder.tokenizer
    prompts = [template.format(mask="<mask>", text=text) for text in texts]
    inputs = tokenizer(prompts, padding=True, return_tensors="pt")
    mask_logits = model(**inputs).logits[inputs["input_ids"] == tokenizer.mask_token_id]
    expected_logits = mask_logits[:, tokenizer.convert_tokens_to_ids(["terrible", "great"])]
    torch.testing.assert_close(actual, expected_logits, atol=1e-4, rtol=1e-4)

    for logits in actual, expected_logits:
        logits.log_softmax(dim=1)[:, 0].mean().backward()
    named_parameters = classifier.encoder.model.named_parameters()
    actual_gradients = {
        name: weight.grad for name, weight in named_parameters if weight.grad is not None
    }
    assert any(".1." in name for name in actual_gradients)
    assert not any(".0." in name or "embeddings" in name for name in actual_gradients)
    expected = {name: model.get_parameter(name).grad for name in actual_gradients}
    torch.testing.assert_close(actual_gradients, expected, atol=1e-4, rtol=1e-3)


def test_cached_outputs_are_reused_and_recomputed_if_corrupt(models, texts, empty_data_directory):
    expected = build_cloze(models["bert"]).predict_proba(texts)
    classifier = build_cloze(models["bert"])
    calls = record_first_layer_calls(classifier)
    np.testing.assert_array_equal(classifier.predict_proba(texts), expected)
    assert not calls
    (file,) = empty_data_directory.rglob("*.sqlite")
    with closing(sqlite3.connect(file)) as database, database:
        assert database.execute("SELECT count(*) FROM items").fetchone() == (len(texts),)
        database.execute("UPDATE items SET item = zeroblob(300) WHERE rowid = 1")
    np.testing.assert_allclose(classifier.predict_proba(texts), expected, atol=1e-5)
    assert len(calls) == 1


def perturb_embedding(embeddings, tokenizer):
    embeddings.weight.data[tokenizer.convert_tokens_to_ids("was"), 1] += 3


def add_negating_hook(embeddings, _):
    embeddings.register_forward_hook(lambda _, __, output: -output)


@pytest.mark.parametrize("cached_first", [False, True])
@pytest.mark.parametrize(
    ("change", "after_freezing"),
    [(perturb_embedding, False), (perturb_embedding, True), (add_negating_hook, False)],
)
def test_modified_frozen_layers_do_not_share_cache(
    change, after_freezing, cached_first, models, texts
):
    def apply_change(classifier):
        change(classifier.encoder.model.get_input_embeddings(), classifier.encoder.tokenizer)
        return classifier

    class ModifiedPrompt(Prompt):
        def network(self, encoder, classes):
            return apply_change(super().network(encoder, classes))

    def predict_modified(**parameters):
        classifier = (Prompt if after_freezing else ModifiedPrompt)(
            models["bert"], **parameters
        ).build_classifier(CPU(), CLASSES)
        return (apply_change(classifier) if after_freezing else classifier).predict_proba(texts)

    def predict_unmodified(**parameters):
        return build_cloze(models["bert"], **parameters).predict_proba(texts)

    for predict in (
        (predict_unmodified, predict_modified)
        if cached_first
        else (predict_modified, predict_unmodified)
    ):
        np.testing.assert_allclose(predict(), predict(frozen=0), atol=1e-5)
    assert abs(predict_unmodified() - predict_modified()).max() > 1e-3


def test_unfrozen_layers_receive_gradients(models, texts):
    classifier = build_cloze(models["bert"])
    classifier.predict_proba(texts)
    classifier.requires_grad_(True)(
        classifier.encoder.batcher.collate(classifier.tokenize(texts))
    ).sum().backward()
    assert classifier.encoder.model.base_model.encoder.layer[0].output.dense.weight.grad.any()


def test_full_cache_stops_growing_and_preserves_outputs(
    models, texts, empty_data_directory, monkeypatch
):
    monkeypatch.setattr(frozen_layers, "MAX_CACHE_BYTES", 10_000)
    build_cloze(models["bert"]).predict_proba(texts[:2])
    (file,) = empty_data_directory.rglob("*.sqlite")
    content_when_full = file.read_bytes()
    actual = build_cloze(models["bert"]).predict_proba(texts)
    assert file.read_bytes() == content_when_full
    np.testing.assert_allclose(
        build_cloze(models["bert"], frozen=0).predict_proba(texts), actual, 0, 1e-5
    )


def test_truncation_keeps_both_ends_and_literal_mask_stays_text(models):
    classifier = build_cloze(models["bert"], max_length=12, template="The plot {mask}. {text}")
    truncated_sequence, masked_sequence = classifier.tokenize(
        ["I found the " + "superb " * 99 + "rather grainy .", "<mask>"]
    )
    tokenizer = classifier.encoder.tokenizer
    assert (
        tokenizer.decode(truncated_sequence[0])
        == "<cls> The plot <mask> . I found the rather grainy . <sep>"
    )
    assert list(masked_sequence[0]).count(tokenizer.mask_token_id) == 1


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"template": "It was {mask}."}, "once"),
        ({"template": "{mask} {text} {0}"}, "no other braces"),
        ({"words": "great"}, "a word for each of negative, positive"),
        ({"words": "zzz/qqq"}, "zzz/qqq must have distinct"),
        ({"max_length": 6}, "Increase `max_length`"),
        ({"frozen": 0, "unsure": 0.5}, "needs frozen layers"),
    ],
)
def test_invalid_prompt_is_rejected(parameters, message, models):
    with pytest.raises(InputError, match=message):
        build_cloze(models["bert"], **parameters)


@pytest.mark.parametrize("backend", BACKENDS, ids=repr)
@pytest.mark.parametrize("template", ["It was {mask}. {text}", "{text} It was {mask}."])
def test_cascade_ensembles_only_below_confidence_threshold(template, backend, models):
    source = fetch_dataset("demo").get_labelled_documents(np.arange(40))
    method = Prompt(models["bert"], steps=1, template=template, unsure=0.25)
    method.fit(source, Documents([]), Context(0, backend))

    model = transformers.AutoModel.from_pretrained(models["bert"]).requires_grad_(False)
    tokenizer, vectors = method.classifier.encoder.tokenizer, []
    for text in source.texts:
        ids = tokenizer(template.format(mask="<mask>", text=text), return_tensors="pt").input_ids
        states = model(ids, output_hidden_states=True).hidden_states[1]
        vectors.append(np.r_[states[ids == tokenizer.mask_token_id][0], states[0].mean(0)])
    vectors = scale(np.array(vectors, float))
    expected = LogisticRegression(alpha=1000).fit(vectors, source.labels).predict_proba(vectors)
    uncertain_rows = expected.max(axis=1).argsort()[:10]
    ensemble = np.sqrt(expected * method.classifier.predict_proba(source.texts))[uncertain_rows]
    expected[uncertain_rows] = ensemble / ensemble.sum(axis=1, keepdims=True)

    unbatched_probabilities = np.concatenate(
        [method.predict_proba(Documents([text])) for text in source.texts[:9]]
    )
    np.testing.assert_allclose(unbatched_probabilities, expected[:9], atol=1e-3)
    np.testing.assert_allclose(method.predict_proba(source), expected, atol=1e-3)


def test_cascade_uses_sample_weights_and_current_classifier(models):
    source = fetch_dataset("demo").get_labelled_documents(np.arange(40))
    method = Prompt(models["bert"], steps=1, unsure=0.25)
    method.fine_tune(source, Context(0, CPU()), weights=np.where(source.labels, 1.9, 0.1))
    initial_probabilities = method.predict_proba(source)
    assert np.median(initial_probabilities[:, 1]) > 0.9
    method.classifier = build_cloze(models["bert"], words="great/terrible")
    assert (abs(method.predict_proba(source) - initial_probabilities)[:, 0] > 1e-4).sum() == 10


def test_probe_is_skipped_after_unfreezing(models, source):
    method = Prompt(models["bert"], steps=1, unsure=0.25)
    method.fine_tune(source, Context(0, CPU()))
    expected = method.classifier.requires_grad_(True).predict_proba(source.texts)
    np.testing.assert_allclose(method.predict_proba(source), expected, atol=1e-5)


def test_adapting_subclass_has_prompt_baseline(models):
    class Adapting(Prompt):
        uses_target = True

    assert Adapting(models["bert"], steps=3).baseline == f"prompt:model={models['bert']},steps=3"


def test_mask_position_is_excluded_from_word_mask(models):
    classifier = build_cloze(models["bert"])
    batch = classifier.encoder.batcher.collate(classifier.tokenize(["great"]))
    assert classifier.encoder.tokenizer.mask_token_id not in batch.ids[batch.words]


@pytest.mark.slow
def test_prompt_learns_demo_and_passes_conformance_checks(tmp_path):
    directory = save_tiny_model("bert", tmp_path / "tiny", hidden_size=64)
    name = f"prompt:model={directory},steps=200,learning_rate=0.003"
    (row,) = run_in_process("demo", name, tasks="books:dvd", seeds=1).leaderboard.entries
    assert row.accuracy > 0.65
    assert check(f"prompt:model={directory},steps=3,batch_size=8,unsure=0.3", backend="cpu").passed
