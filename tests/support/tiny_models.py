"""Tiny, randomly initialized models of each supported architecture."""

from functools import cache

import tokenizers
import torch
import transformers

from cdsc_bench import fetch_dataset

SPECIAL_TOKENS = {"cls": "<cls>", "pad": "<pad>", "sep": "<sep>", "unk": "<unk>", "mask": "<mask>"}
SIZES = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
TOKEN_IDS = {"cls_token_id": 0, "bos_token_id": 0, "sep_token_id": 2, "eos_token_id": 2}
CONFIGS = {
    "bert": {**SIZES, "intermediate_size": 64},
    "roberta": {**SIZES, "intermediate_size": 64},
    "modernbert": {**SIZES, **TOKEN_IDS, "intermediate_size": 64, "local_attention": 8},
    "distilbert": {"dim": 32, "n_layers": 2, "n_heads": 2, "hidden_dim": 64},
    "xlnet": {"d_model": 32, "n_layer": 2, "n_head": 2, "d_inner": 64},
}
PRE_TOKENIZER = tokenizers.pre_tokenizers.Whitespace()


@cache
def load_demo_words():
    text = " ".join(fetch_dataset("demo").text_index.texts)
    return sorted({word for word, _ in PRE_TOKENIZER.pre_tokenize_str(text)})


def save_tiny_model(model_type, directory, template="<cls> $A <sep>", **settings):
    """Save a model and a word-level tokenizer for the demo corpus, and return the directory."""
    words = [*SPECIAL_TOKENS.values(), *load_demo_words()]
    vocabulary = {word: index for index, word in enumerate(words)}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, "<unk>"))
    tokenizer.pre_tokenizer = PRE_TOKENIZER
    tokenizer.post_processor = tokenizers.processors.TemplateProcessing(
        "$A:0 <sep>:0 <cls>:2" if model_type == "xlnet" else template,
        special_tokens=[("<cls>", 0), ("<sep>", 2)],
    )
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer,
        padding_side="left" if model_type == "xlnet" else "right",
        **{f"{name}_token": token for name, token in SPECIAL_TOKENS.items()},
    ).save_pretrained(directory)

    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(
        model_type,
        vocab_size=len(words),
        pad_token_id=1,
        **CONFIGS.get(model_type, CONFIGS["bert"]) | settings,
    )
    has_mlm_head = type(config) in transformers.MODEL_FOR_MASKED_LM_MAPPING
    model_class = transformers.AutoModelForMaskedLM if has_mlm_head else transformers.AutoModel
    model_class.from_config(config).save_pretrained(directory)
    return str(directory)
