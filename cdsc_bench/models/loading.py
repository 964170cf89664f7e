"""Load a saved model."""

from __future__ import annotations

import io
import pickle
from collections.abc import Iterable
from pathlib import Path

from cdsc_bench.contracts.method import Method
from cdsc_bench.contracts.model_state import ModelState
from cdsc_bench.errors import InputError, format_exception
from cdsc_bench.models.manifest import Manifest, Payload, read_manifest, read_payload
from cdsc_bench.models.ngram_predictor import NgramPredictor
from cdsc_bench.models.saved_model import Predictor, SavedModel
from cdsc_bench.numerics import np
from cdsc_bench.system.paths import StrPath


def load_model(
    directory: StrPath,
    *,
    allow_code: bool = False,
    backend: str = "auto",
    plugins: Iterable[StrPath] = (),
) -> SavedModel:
    """Load a model that `train` saved, in this or any earlier release.

    Args:
        directory: The model's directory.
        allow_code: Whether to load a model that holds pickled code, which runs on loading.
        backend: A backend's name, or `"auto"`, for a method that restores its own state.
        plugins: The paths of plugin files to load, if one of them defines the model's method.

    Returns:
        The model.

    Raises:
        InputError: `directory` holds no model, the model holds code and `allow_code` is false, or
            its method is not installed or fails to load.
        CorruptFileError: A file of the model is missing or corrupt.
    """
    directory = Path(directory).expanduser()
    manifest = read_manifest(directory)
    payload = manifest.payload
    if payload.kind == "code" and not allow_code:
        raise InputError(
            f"The model {directory} holds the code of {manifest.name}, which runs on loading. If "
            "you trust its author, pass --allow-code or allow_code=True, or set "
            "CDSC_BENCH_ALLOW_CODE=1 for MLflow."
        )
    content = read_payload(directory, payload)
    predictor: Predictor
    try:
        if payload.kind == "ngram":
            predictor = NgramPredictor(decode_state(payload, content))
        elif payload.kind == "state":
            predictor = _restore_method(manifest, decode_state(payload, content), backend, plugins)
        else:
            predictor = pickle.loads(content)
    except Exception as error:
        raise InputError(
            f"Can't load {manifest.name} from {directory}, which cdsc-bench {manifest.release} "
            f"saved: {format_exception(error)}"
        ) from None
    return SavedModel(manifest, predictor)


def decode_state(payload: Payload, content: bytes) -> ModelState:
    """Return the state that `payload` and the `content` of its file hold."""
    with np.load(io.BytesIO(content), allow_pickle=False) as arrays:
        return ModelState(dict(arrays), payload.values, payload.version)


def _restore_method(
    manifest: Manifest, state: ModelState, backend_name: str, plugins: Iterable[StrPath]
) -> Method:
    # An n-gram model needs none of these imports.
    from cdsc_bench.evaluation.entry_spec import EntrySpec
    from cdsc_bench.execution.backend_selection import select_backends
    from cdsc_bench.execution.executors.in_process import InProcessExecutor
    from cdsc_bench.registry.discovery import Registry
    from cdsc_bench.registry.method_spec import configure_method

    registry = Registry(plugins)
    if manifest.method not in registry.methods.get_names():
        raise InputError(
            f"no plugin registers the method {manifest.method!r}. Install the plugin's package, "
            "or pass its file with --plugin."
        )
    method_class = registry.methods[manifest.method]
    method = configure_method(method_class(**manifest.parameters), registry.methods)
    specs = [EntrySpec.from_method(method)]
    [backend] = select_backends(specs, backend_name, registry.backends, InProcessExecutor())
    method.load_state(state, backend)
    return method
