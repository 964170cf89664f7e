"""Warn that a fit will be very slow, before the model's weights are downloaded."""

from __future__ import annotations

import logging

import transformers

from cdsc_bench import Backend, Documents, Pretrained, duration, split_words
from cdsc_bench_plugins.backends.torch_backend import TorchBackend
from cdsc_bench_plugins.neural import model_revision
from cdsc_bench_plugins.neural.training import Schedule

WARNING_THRESHOLD_SECONDS = 3 * 3600
SUGGESTED_FIT_SECONDS = 15 * 60
SUGGESTED_MODEL = "distilbert/distilbert-base-uncased"
SUGGESTED_MODEL_PARAMETER_COUNT = 12 * 6 * 768**2
TOKENS_PER_WORD = 1.3
FLOPS_PER_PARAMETER_AND_TOKEN = 6


def warn_if_slow(
    pretrained: Pretrained,
    backend: Backend,
    source: Documents,
    schedule: Schedule,
    max_length: int,
    frozen: float,
) -> None:
    """Log a warning with a cheaper configuration, if training takes at least three hours.

    Args:
        pretrained: The model to fine-tune.
        backend: The backend, whose FLOP/s are measured.
        source: The training documents.
        schedule: The step count and batch size.
        max_length: The maximum number of tokens per document.
        frozen: The fraction of layers that is not trained.
    """
    name, revision = model_revision.get_model_location(pretrained)
    config_dict, _ = transformers.PreTrainedConfig.get_config_dict(name, revision=revision)
    is_known_model = config_dict.get("model_type") in transformers.CONFIG_MAPPING
    if not (is_known_model and isinstance(backend, TorchBackend)):
        return
    config = transformers.AutoConfig.for_model(**config_dict)
    parameter_count = 12 * (1 - frozen) * config.num_hidden_layers * config.hidden_size**2
    lengths = [
        min(TOKENS_PER_WORD * len(split_words(text, 1)) + 2, max_length) for text in source.texts
    ]
    tokens_per_step = schedule.batch_size * sum(lengths) / len(lengths)
    # The duration of a step, per trained parameter.
    unit_seconds = FLOPS_PER_PARAMETER_AND_TOKEN * tokens_per_step / backend.measure_flops()
    fit_seconds = schedule.steps * parameter_count * unit_seconds
    if fit_seconds > WARNING_THRESHOLD_SECONDS:
        suggested_step_seconds = SUGGESTED_MODEL_PARAMETER_COUNT * unit_seconds
        suggested_steps = max(int(SUGGESTED_FIT_SECONDS / suggested_step_seconds), 1)
        logging.getLogger("cdsc_bench").warning(
            f"Each fit of {name} will take {duration(fit_seconds)} or more on "
            f"{backend.device_name()}, with a fit per source and seed. For about "
            f"{duration(SUGGESTED_FIT_SECONDS)} per fit, use --seeds 1 "
            f"--method transformer:model={SUGGESTED_MODEL},steps={suggested_steps} "
            "and reduce prediction time with --target-size."
        )
