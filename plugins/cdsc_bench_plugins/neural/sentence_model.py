"""Read the pooling and the length of a model in the sentence-transformers format."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

from cdsc_bench import InputError, Pretrained
from cdsc_bench_plugins.neural.model_revision import read_optional_json

Pooling = Literal["mean", "cls"]

SUPPORTED_MODULES = (["Transformer", "Pooling"], ["Transformer", "Pooling", "Normalize"])
# `Encoder.summary` pools an encoder's first token, and a decoder's last.
POOLING_BY_MODE: dict[str, Pooling] = {
    "mean": "mean",
    "mean_tokens": "mean",
    "cls": "cls",
    "cls_token": "cls",
    "lasttoken": "cls",
}


@dataclass(frozen=True)
class SentenceModel:
    """How a sentence-embedding model was trained to embed a text."""

    pooling: Pooling
    is_normalized: bool
    """Whether embeddings are scaled to unit length."""
    is_uncased: bool
    """Whether texts are converted to lower case before tokenization."""
    max_length: int | None


def read_sentence_model(pretrained: Pretrained) -> SentenceModel | None:
    """Read a model's sentence-transformers configuration, without importing torch.

    Args:
        pretrained: The model and its revision.

    Returns:
        The configuration, or `None` if the model is not in that format.

    Raises:
        InputError: The configuration is unreadable, or has an unsupported module or pooling mode.
    """
    modules = read_optional_json(pretrained, "modules.json")
    if modules is None:
        return None
    module_types = [module["type"].rpartition(".")[2] for module in modules]
    if module_types not in SUPPORTED_MODULES:
        raise InputError(
            f"{pretrained.model} has the modules {', '.join(module_types)}. Only Transformer, "
            "Pooling and Normalize are supported."
        )
    pooling_config = _read_required_json(pretrained, f"{modules[1]['path']}/config.json")
    mode = _get_pooling_mode(pooling_config)
    if mode not in POOLING_BY_MODE:
        raise InputError(
            f"{pretrained.model} has the pooling mode {mode!r}. Only mean, cls and lasttoken are "
            "supported."
        )
    config = _read_required_json(pretrained, "sentence_bert_config.json")
    return SentenceModel(
        pooling=POOLING_BY_MODE[mode],
        is_normalized="Normalize" in module_types,
        is_uncased=config.get("do_lower_case", False),
        max_length=config.get("max_seq_length"),
    )


def _read_required_json(pretrained: Pretrained, filename: str) -> dict[str, Any]:
    content: dict[str, Any] | None = read_optional_json(pretrained, filename)
    if content is None:
        raise InputError(f"The model {pretrained.model} lacks {filename}, or it can't be fetched.")
    return content


def _get_pooling_mode(config: dict[str, Any]) -> str:
    """Return the mode, which older configurations store as a `pooling_mode_NAME` flag each."""
    prefix = "pooling_mode_"
    flags = [key.removeprefix(prefix) for key in config if key.startswith(prefix) and config[key]]
    return str(config.get("pooling_mode") or "+".join(flags))
