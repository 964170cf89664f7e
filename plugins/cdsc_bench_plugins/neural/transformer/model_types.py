"""Classify a model by its configuration, without loading its weights."""

from collections.abc import Mapping
from typing import Any

# Checked first, to avoid importing transformers. XLNet has a causal LM head, but is bidirectional.
COMMON_ENCODER_TYPES = {"bert", "distilbert", "modernbert", "roberta", "xlm-roberta", "xlnet"}


def is_decoder_only(config: Mapping[str, Any]) -> bool:
    """Return whether `config`, the content of a config.json, describes a decoder-only model."""
    if config.get("is_decoder"):
        return True
    model_type = config.get("model_type")
    if model_type is None or model_type in COMMON_ENCODER_TYPES:
        return False

    from transformers.models.auto import modeling_auto

    return (
        model_type in modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES
        and model_type not in modeling_auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES
    )
