"""Encode a fitted method as arrays and JSON if it supports that, and otherwise as code."""

from __future__ import annotations

import copy
import hashlib
import io
import sys
from contextlib import redirect_stdout

import msgspec

from cdsc_bench.contracts.documents import Documents
from cdsc_bench.contracts.method import Method
from cdsc_bench.contracts.model_state import NgramState
from cdsc_bench.errors import InputError, TrainingError, format_exception, logger
from cdsc_bench.execution.configured_entry import ConfiguredEntry
from cdsc_bench.execution.job_inputs import pickle_with_user_code
from cdsc_bench.models.loading import decode_state
from cdsc_bench.models.manifest import Payload
from cdsc_bench.models.ngram_predictor import NgramPredictor
from cdsc_bench.models.saved_model import Predictor
from cdsc_bench.numerics import Array, np
from cdsc_bench.registry.discovery import Registry
from cdsc_bench.registry.method_spec import entry_name, get_parameters

CHECKED_TEXT_COUNT = 8
TOLERANCE = 1e-3
HALF_PRECISION_TOLERANCE = 0.1
"""A batch's shape changes the rounding of a network, and bfloat16 has only 8 significant bits."""


class _NoStateError(Exception):
    """A method has no state that `load_model` could restore. The message is the reason."""


def encode_payload(
    method: Method,
    configured_entry: ConfiguredEntry,
    registry: Registry,
    target: Documents,
    probabilities: Array,
) -> tuple[Payload, bytes]:
    """Encode a fitted method, and check that the result predicts single texts as the method did.

    Args:
        method: The fitted method.
        configured_entry: Its backend and code.
        registry: The registry in which `load_model` would look up the method's class.
        target: The documents that `probabilities` belongs to.
        probabilities: The output of `method` for all of `target` in one batch.

    Returns:
        The description of the payload, and the content of its file.

    Raises:
        TrainingError: The method can't be saved, or its predictions depend on the batch.
    """

    def matches_probabilities(predictor: Predictor) -> bool:
        for text, expected in zip(target.texts[:CHECKED_TEXT_COUNT], probabilities, strict=False):
            with redirect_stdout(sys.stderr):
                actual = np.asarray(predictor.predict_proba(Documents([text])), float)
            if not np.allclose(actual, expected, rtol=0, atol=tolerance):
                return False
        return True

    is_half_precision = configured_entry.configuration.precision not in ("float32", "float64")
    tolerance = HALF_PRECISION_TOLERANCE if is_half_precision else TOLERANCE
    name = entry_name(method)
    try:
        if not matches_probabilities(method):
            raise InputError(
                "predict_proba gives a text different probabilities in different batches. "
                "Compute statistics of the target, and draw random numbers, in fit."
            )
        try:
            payload, content = _encode_state(method, registry)
            if matches_probabilities(
                _restore_predictor(method, configured_entry, payload, content)
            ):
                return payload, content
            reason = "its save_state does not reproduce its predict_proba"
        except _NoStateError as error:
            reason = str(error)
        except Exception as error:  # An inherited `save_state` may not suit a subclass.
            reason = f"saving and loading its state raised {error!r}"
        content = pickle_with_user_code(method, configured_entry.code)
    except Exception as error:
        raise TrainingError(f"Can't save {name}: {format_exception(error)}") from None
    logger.warning(
        f"{name} is saved as code, because {reason}. Loading the model needs --allow-code, and "
        "may fail with other versions of cdsc-bench or of its libraries."
    )
    return Payload("code", hashlib.sha256(content).hexdigest()), content


def _encode_state(method: Method, registry: Registry) -> tuple[Payload, bytes]:
    state = method.save_state()
    if state is None:
        raise _NoStateError("it has no save_state")
    is_ngram = isinstance(state, NgramState)
    registered_classes = registry.methods.registrations.get(method.name, {}).values()
    if not is_ngram and type(method) not in registered_classes:
        raise _NoStateError("no plugin registers its class")
    buffer = io.BytesIO()
    np.savez(buffer, allow_pickle=False, **state.arrays)
    content = buffer.getvalue()
    # The JSON round trip makes the values equal to those that `load_model` reads.
    values = msgspec.json.decode(msgspec.json.encode(dict(state.values)))
    checksum = hashlib.sha256(content).hexdigest()
    return Payload("ngram" if is_ngram else "state", checksum, state.version, values), content


def _restore_predictor(
    method: Method, configured_entry: ConfiguredEntry, payload: Payload, content: bytes
) -> Predictor:
    state = decode_state(payload, content)
    if payload.kind == "ngram":
        return NgramPredictor(state)
    restored_method = type(method)(**copy.deepcopy(get_parameters(method)))
    restored_method.load_state(state, configured_entry.backend)
    return restored_method
