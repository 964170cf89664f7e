"""Load a pretrained model and its tokenizer. No code from the model or from the hub is run."""

from __future__ import annotations

import json
import pickle
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import transformers
from huggingface_hub.errors import GatedRepoError
from safetensors import SafetensorError
from transformers.utils import WEIGHTS_INDEX_NAME, WEIGHTS_NAME
from transformers.utils.hub import cached_file

from cdsc_bench import InputError, Pretrained
from cdsc_bench_plugins.neural import model_revision
from cdsc_bench_plugins.neural.transformer.legacy_weights import read_legacy_weights
from cdsc_bench_plugins.neural.transformer.model_types import is_decoder_only

# By default transformers would fetch and run compiled kernels from the hub.
MODEL_OPTIONS = {"use_kernels": False, "dtype": torch.float32, "output_loading_info": True}


def load_model_and_tokenizer(pretrained: Pretrained, mlm_head: bool) -> tuple[Any, Any]:
    """Return the model in float32, and its tokenizer.

    Args:
        pretrained: The model and its revision.
        mlm_head: Whether to load the MLM head too.

    Raises:
        InputError: The model is inaccessible, incomplete, corrupt or of an unsupported type.
    """

    def select_loader(config: Any, name: str) -> Any:
        if config.is_encoder_decoder:
            raise InputError(f"{name} is an encoder-decoder model. Use an encoder.")
        if mlm_head and type(config) not in transformers.MODEL_FOR_MASKED_LM_MAPPING:
            raise InputError(
                f"This method needs a masked language model, such as BERT, but {name} is of "
                f"type {config.model_type}."
            )
        return transformers.AutoModelForMaskedLM if mlm_head else transformers.AutoModel

    return _load_pretrained(pretrained, select_loader)


def load_language_model(pretrained: Pretrained) -> tuple[Any, Any]:
    """Return a causal or sequence-to-sequence language model in float32, and its tokenizer.

    Args:
        pretrained: The model and its revision.

    Raises:
        InputError: The model is inaccessible, incomplete, corrupt or does not generate text.
    """

    def select_loader(config: Any, name: str) -> Any:
        if config.is_encoder_decoder:
            return transformers.AutoModelForSeq2SeqLM
        if not is_decoder_only(config.to_dict()):
            raise InputError(
                f"This method needs a model that generates text or embeds sentences, but {name} "
                f"is a plain {config.model_type} encoder."
            )
        return transformers.AutoModelForCausalLM

    return _load_pretrained(pretrained, select_loader)


def _load_pretrained(
    pretrained: Pretrained, select_loader: Callable[[Any, str], Any]
) -> tuple[Any, Any]:
    """Load with the auto class that `select_loader` returns for the model's config and name."""
    transformers.logging.set_verbosity_error()  # type: ignore[no-untyped-call]
    transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    name, revision = model_revision.get_model_location(pretrained)
    options: dict[str, Any] = {"revision": revision, "trust_remote_code": False}
    try:
        config = transformers.AutoConfig.from_pretrained(name, **options)
        loader = select_loader(config, name)
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, **options)
        try:
            model, loading_info = loader.from_pretrained(name, **options, **MODEL_OPTIONS)
        except pickle.UnpicklingError:
            model, loading_info = _load_legacy_model(
                loader, config, _find_bin_files(name, revision)
            )
    except (OSError, ValueError, RuntimeError, EOFError, SafetensorError) as error:
        if isinstance(error.__cause__, GatedRepoError):
            raise model_revision.make_gated_model_error(name) from None
        reason = str(error).strip().partition("\n")[0] or type(error).__name__
        raise InputError(f"Can't load {name}: {reason}") from None
    # transformers initialises missing weights at random, which would give a wrong result.
    missing_keys = sorted(key for key in loading_info["missing_keys"] if "pooler" not in key)
    if missing_keys:
        raise InputError(f"{name} lacks weights that this method needs, such as {missing_keys[0]}.")
    if len(tokenizer) <= len(tokenizer.all_special_ids):
        raise InputError(
            f"{name} has no tokenizer files. Save the tokenizer in the model directory."
        )
    if getattr(model.base_model, "pooler", None):
        model.base_model.pooler = None
    return model, tokenizer


def _find_bin_files(name: str, revision: str | None) -> list[Path]:
    """Return the path of the model's `.bin` file, or those of its shards."""

    def get_path(filename: str) -> Path:
        return Path(str(cached_file(name, filename, revision=revision)))

    try:
        return [get_path(WEIGHTS_NAME)]
    except OSError:
        shard_names = json.loads(get_path(WEIGHTS_INDEX_NAME).read_bytes())["weight_map"].values()
        return [get_path(shard_name) for shard_name in sorted(set(shard_names))]


def _load_legacy_model(loader: Any, config: Any, paths: list[Path]) -> Any:
    """Load from `.bin` files that the restricted unpickler of torch has rejected."""
    state_dict: dict[str, Any] = {}
    for path in paths:
        if zipfile.is_zipfile(path):
            raise InputError(
                f"Can't read the weights in {path}: it holds objects that are not tensor data "
                "and could run code."
            )
        state_dict |= read_legacy_weights(path)
    # An auto class needs a model name, which excludes `state_dict`.
    with torch.device("meta"):
        model_class = type(loader.from_config(config, trust_remote_code=False))
    return model_class.from_pretrained(None, config=config, state_dict=state_dict, **MODEL_OPTIONS)
