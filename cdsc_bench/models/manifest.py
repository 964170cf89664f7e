"""A saved model's `model.json`, and the payload file that it identifies by checksum."""

from __future__ import annotations

import hashlib
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from cdsc_bench.errors import CorruptFileError, InputError
from cdsc_bench.models.calibration import Calibration, TargetCalibration
from cdsc_bench.system.file_io import write_atomic

MODEL_FORMAT = 1
MANIFEST_NAME = "model.json"
PAYLOAD_PREFIX = "payload-"


class Payload(Struct, frozen=True):
    """How the fitted method is stored."""

    kind: Literal["ngram", "state", "code"]
    """An `NgramState`, another `ModelState`, or a pickle of the method."""
    sha256: Annotated[str, Meta(pattern="^[0-9a-f]{64}$")]
    version: int = 1
    values: dict[str, Any] = {}

    @property
    def file_name(self) -> str:
        return f"{PAYLOAD_PREFIX}{self.sha256[:16]}.{'pkl' if self.kind == 'code' else 'npz'}"


class Manifest(Struct, frozen=True, kw_only=True):
    """Everything in a saved model except its arrays or code."""

    model_format: int
    release: str
    """The version of cdsc-bench that saved the model."""
    name: str
    """The entry name of the fitted method."""
    method: str
    parameters: dict[str, Any]
    classes: tuple[str, ...]
    text_column: str
    calibration: Calibration
    estimated_accuracy: float
    estimated_accuracy_interval: tuple[float, float]
    payload: Payload
    target_calibration: TargetCalibration | None = None
    """Replaces `calibration` for the target's own texts. None for a source-only method."""


class _FormatHeader(Struct):
    model_format: int


def read_manifest(directory: Path) -> Manifest:
    """Read the manifest of the saved model in `directory`.

    Raises:
        InputError: `directory` holds no saved model, or one of a later format.
        CorruptFileError: The manifest is invalid.
    """
    path = directory / MANIFEST_NAME
    if not path.is_file():
        raise InputError(
            f"{directory} is not a saved model: it has no {MANIFEST_NAME}. "
            "Pass the --output directory of `cdsc-bench train`."
        )
    content = path.read_bytes()
    try:
        model_format = msgspec.json.decode(content, type=_FormatHeader).model_format
        if model_format > MODEL_FORMAT:
            raise InputError(
                f"{path} has model_format={model_format}, but this release reads up to "
                f"{MODEL_FORMAT}. Upgrade cdsc-bench."
            )
        return msgspec.json.decode(content, type=Manifest)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise CorruptFileError(f"Can't read {path}: {error}.") from None


def read_payload(directory: Path, payload: Payload) -> bytes:
    """Return the content of the file of `payload`.

    Raises:
        CorruptFileError: The file is missing, or does not match its checksum.
    """
    path = directory / payload.file_name
    if not path.is_file():
        raise CorruptFileError(f"{path} is missing. Copy the model's whole directory.")
    content = path.read_bytes()
    if hashlib.sha256(content).hexdigest() != payload.sha256:
        raise CorruptFileError(
            f"{path} does not match its checksum in {MANIFEST_NAME}. Copy the model again."
        )
    return content


def check_model_directory(directory: Path) -> None:
    """Raise `InputError` unless `directory` is absent, empty, or holds a saved model."""
    existing_path = next(path for path in [directory, *directory.parents] if path.exists())
    if not existing_path.is_dir():
        raise InputError(f"The output {directory} must be a directory, but {existing_path} is not.")
    # An interrupted save leaves only a payload or a hidden temporary file.
    if any(not path.name.startswith((".", PAYLOAD_PREFIX)) for path in directory.glob("*")):
        try:
            read_manifest(directory)
        except InputError:
            raise InputError(
                f"The output {directory} is neither empty nor a saved model that can be replaced. "
                "Choose another directory."
            ) from None


def write_manifest(directory: Path, manifest: Manifest, payload_content: bytes) -> None:
    """Write `manifest` and its payload. An earlier model stays loadable until they are complete."""
    manifest_path = directory / MANIFEST_NAME
    earlier_payload = read_manifest(directory).payload if manifest_path.exists() else None
    write_atomic(directory / manifest.payload.file_name, payload_content)
    write_atomic(manifest_path, msgspec.json.format(msgspec.json.encode(manifest)) + b"\n")
    if earlier_payload and earlier_payload.file_name != manifest.payload.file_name:
        (directory / earlier_payload.file_name).unlink(missing_ok=True)
