"""Make a job run the code that it was planned with, and record the files that it depends on."""

from __future__ import annotations

import pickle
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import cloudpickle

from cdsc_bench.contracts.backend import Backend
from cdsc_bench.contracts.method import Method
from cdsc_bench.errors import InputError
from cdsc_bench.evaluation.entry_spec import EntrySpec
from cdsc_bench.identity.audit_hook import record_file_reads
from cdsc_bench.identity.checksums import InputFile, read_file_state
from cdsc_bench.identity.code_digest import CodeDigest
from cdsc_bench.identity.libraries import find_version_conflict
from cdsc_bench.identity.modules import find_module_file
from cdsc_bench.identity.source_code import parse_module

MAX_PATH_LENGTH = 1024

_matches_by_digest: dict[str, bool] = {}
_versions_by_digest: dict[str, dict[str, str]] = {}


def compute_code_digest(method_class: type[Method], backend_class: type[Backend]) -> CodeDigest:
    """Identify all the code that determines a method's predictions."""
    if method_class.uses_backend:
        return CodeDigest.from_classes(method_class, backend_class)
    return CodeDigest.from_classes(method_class)


def create_snapshot(spec: EntrySpec, code: CodeDigest) -> bytes | None:
    """Pickle `spec` with the functions and globals of the user's modules, as they are now.

    Returns:
        `None` if the method has no user code, or refers to an unpicklable object.
    """
    if not code.is_user_code:
        return None
    try:
        return pickle_with_user_code(spec, code)
    except Exception:  # An object's `__reduce__` may raise any exception type.
        return None


def pickle_with_user_code(value: object, code: CodeDigest) -> bytes:
    """Pickle `value`, with the classes and functions of the user's modules in `code` by value."""
    registered_names = cloudpickle.list_registry_pickle_by_value()
    module_names = (code.sources.keys() & sys.modules.keys()) - registered_names
    modules = [sys.modules[name] for name in module_names]
    try:
        for module in modules:
            cloudpickle.register_pickle_by_value(module)
        return bytes(cloudpickle.dumps(value))
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)


def restore_spec(
    spec: EntrySpec, backend: Backend, code: CodeDigest, snapshot: bytes | None
) -> EntrySpec:
    """In a worker, return `spec` with the code and the globals that it has in the driver.

    A worker imports the method's modules itself. If their digest then differs from `code`, it
    unpickles `snapshot` instead.

    Raises:
        InputError: The code differs, and the snapshot is missing or does not cover it.
    """
    if not code.is_user_code:
        return spec
    if code.digest not in _matches_by_digest:
        imported_code = compute_code_digest(spec.method_class, type(backend))
        _matches_by_digest[code.digest] = imported_code.digest == code.digest
    if _matches_by_digest[code.digest]:
        return spec
    imported_names = code.deferred_modules if snapshot else code.sources.keys() - {"__main__"}
    for name in imported_names:
        source = parse_module(name)
        if source and source.digest != code.sources[name]:
            raise InputError(
                f"{find_module_file(name)} changed after it was loaded. Reload it, and run again."
            )
    if snapshot:
        restored_spec: EntrySpec = pickle.loads(snapshot)
        return restored_spec
    if spec.method_class.__module__ == "__main__":  # It was pickled by value.
        return spec
    raise InputError(
        f"The globals of {spec.method_class.name} differ between this process and a worker, "
        "and cannot be pickled. Make the changed values parameters, or pass --debug."
    )


def check_library_versions(code: CodeDigest, expected: dict[str, str]) -> None:
    """Raise `InputError` if this process has library versions other than `expected`."""
    cache_key = f"{code.digest}{sorted(expected.items())}"
    if cache_key not in _versions_by_digest:
        _versions_by_digest[cache_key] = code.get_library_versions()
    if conflict := find_version_conflict(expected, _versions_by_digest[cache_key]):
        raise InputError(
            f"{conflict} between planning and this worker. Restart Python after an upgrade, and "
            "install the same versions on every node."
        )


@contextmanager
def track_input_files(spec: EntrySpec, code: CodeDigest) -> Iterator[list[InputFile]]:
    """Yield a list that holds, once the block ends, the files that the method depended on."""
    input_files: list[InputFile] = []
    if not code.is_user_code:
        yield input_files
        return
    source_files = (str(file) for name in code.sources if (file := find_module_file(name)))
    with record_file_reads(source_files) as states:
        for setting in spec.settings:
            states.update({str(path): read_file_state(path) for path in _find_named_paths(setting)})
        yield input_files
    input_files += (InputFile.from_state(*item, code.directory) for item in sorted(states.items()))


def _find_named_paths(method: Method) -> Iterator[Path]:
    """Yield the paths that a method declares or has as an attribute, and the files under them."""
    paths = list(map(Path, method.get_input_files()))
    pretrained = method.pretrained()
    for value in vars(method).values():
        for item in value if isinstance(value, list | tuple) else [value]:
            # A pretrained model is identified by its revision.
            if _is_existing_path(item) and not (pretrained and item == pretrained.model):
                paths.append(Path(item))
    for path in map(Path.expanduser, paths):
        yield path
        yield from path.rglob("*")


def _is_existing_path(value: object) -> bool:
    """Return whether `value` names a path, other than the working directory or an ancestor."""
    if not isinstance(value, str | Path) or len(str(value)) > MAX_PATH_LENGTH:
        return False
    try:
        path = Path(value).expanduser()
        return path.exists() and not Path.cwd().is_relative_to(path.resolve())
    except (OSError, RuntimeError):
        return False
