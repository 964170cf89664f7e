"""`zero-shot` against unbatched decoding with plain transformers."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers
from scipy.special import softmax

from cdsc_bench import Context, Documents, InputError
from cdsc_bench_plugins.backends.cpu import CPU
from cdsc_bench_plugins.components.instructions import Instruction
from cdsc_bench_plugins.methods.zero_shot import ZeroShot
from cdsc_bench_plugins.neural.transformer.answer_scorer import AnswerScorer

from support.golden import BERT, LLAMA
from support.sentence_models import save_sentence_model

CLASSES = ("bad", "great", "great battery", "great plot")
TEXTS = ["the plot is bad", "", "great"]


@pytest.fixture
def fit(source):
    def fit_method(model, classes=CLASSES, **parameters):
        method = ZeroShot(str(model), **parameters)
        no_source = replace(source.take([]), classes=classes)
        method.fit(no_source, Documents([]), Context(0, CPU("float32")))
        return method

    return fit_method


def save_model(model_type, directory):
    """Save a random model with the tokenizer of the fixture, which has a chat template."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(LLAMA)
    if model_type != "chat":
        tokenizer.chat_template = None
    tokenizer.save_pretrained(directory)
    torch.manual_seed(0)
    if model_type == "seq2seq":
        sizes = {"d_model": 16, "d_kv": 8, "d_ff": 16, "num_layers": 1, "num_heads": 2}
        config = transformers.T5Config(vocab_size=len(tokenizer), decoder_start_token_id=1, **sizes)
        model = transformers.AutoModelForSeq2SeqLM.from_config(config)
    else:
        config = transformers.AutoConfig.from_pretrained(LLAMA, initializer_range=0.3)
        model = transformers.AutoModelForCausalLM.from_config(config)
    model.save_pretrained(directory)
    return model.eval(), tokenizer


@pytest.mark.parametrize("model_type", ["chat", "plain", "seq2seq"])
@torch.no_grad()
def test_probabilities_are_those_of_constrained_decoding(model_type, fit, tmp_path):
    model, tokenizer = save_model(model_type, tmp_path / model_type)
    actual = fit(tmp_path / model_type, descriptions={"bad": "awful"}).predict_proba(
        Documents(TEXTS)
    )
    instruction = Instruction(ZeroShot.question, CLASSES, ("awful", None, None, None))

    def compute_next_probabilities(text, prefix, tokens):
        prompt, prefix = instruction.format_prompt(text), tokenizer.convert_tokens_to_ids(prefix)
        if model_type == "chat":
            messages = [{"role": "user", "content": prompt}]
            ids = tokenizer.apply_chat_template(messages, add_generation_prompt=True).input_ids
        else:
            ids = tokenizer(f"{prompt}\nAnswer:" if model_type == "plain" else prompt).input_ids
        if model_type == "seq2seq":
            output = model(torch.tensor([ids]), decoder_input_ids=torch.tensor([[1, *prefix]]))
        else:
            output = model(torch.tensor([ids + prefix]))
        return softmax(output.logits[0, -1, tokenizer.convert_tokens_to_ids(tokens)].numpy())

    for text, row in zip(TEXTS, actual, strict=True):
        bad_probability, great_probability = compute_next_probabilities(text, [], ["bad", "great"])
        final_tokens = [tokenizer.eos_token, "battery", "plot"]
        expected = [
            bad_probability,
            *great_probability * compute_next_probabilities(text, ["great"], final_tokens),
        ]
        np.testing.assert_allclose(row, expected, atol=1e-5)


def test_long_text_keeps_both_ends_and_each_text_is_classified_once(fit, monkeypatch):
    documents = Documents(["bad plot the the the great battery", "bad plot great battery"])
    truncated_row, short_row = fit(LLAMA, max_length=4).predict_proba(documents)
    np.testing.assert_allclose(truncated_row, short_row, atol=1e-6)
    monkeypatch.delattr(AnswerScorer, "predict_proba")
    np.testing.assert_array_equal(
        fit(LLAMA, max_length=4).predict_proba(documents)[0], truncated_row
    )


def test_sentence_model_selects_the_most_similar_description_or_name(fit, tmp_path):
    model = save_sentence_model(BERT, tmp_path / "model", {"pooling_mode": "mean"}, None)
    method = fit(model, ("a", "great_battery"), descriptions={"a": "bad plot"})
    probabilities = method.predict_proba(Documents(["great battery", "bad plot"]))
    assert probabilities.argmax(axis=1).tolist() == [1, 0]
    with pytest.raises(InputError, match="`question` has no effect"):
        fit(model, question="Is it good?")


@pytest.mark.parametrize(
    ("model", "parameters", "message"),
    [
        (BERT, {}, "is a plain bert encoder"),
        (LLAMA, {"descriptions": {"baad": "awful"}}, "has the key 'baad'"),
        (LLAMA, {"classes": ("foo", "bar")}, "does not distinguish the classes 'foo' and 'bar'"),
        (LLAMA, {"max_length": 10_000}, "exceed the model's limit"),
    ],
)
def test_invalid_input_is_rejected(model, parameters, message, fit):
    with pytest.raises(InputError, match=message):
        fit(model, **parameters).predict_proba(Documents(TEXTS))
