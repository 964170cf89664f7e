"""Resolve a model name to an immutable revision."""

import hashlib
import json
from functools import cache
from pathlib import Path
from typing import Any

from cdsc_bench import InputError, Pretrained

MAX_TIMEOUT_SECONDS = 86_400
LFS_POINTER_PREFIX = b"version https://git-lfs.github.com/spec/"


def resolve_revision(model: str, revision: str | None = None) -> Pretrained:
    """Identify the contents of a model.

    Args:
        model: A model name on the hub, or a local directory.
        revision: A branch, tag or commit of a hub model.

    Returns:
        The model with its commit hash or, for a directory, a digest of its files.

    Raises:
        InputError: The model or the revision is missing, incomplete or inaccessible.
    """
    directory = Path(model).expanduser()
    if not directory.is_dir():
        return Pretrained(model, _fetch_commit_hash(model, revision))
    if not (directory / "config.json").is_file():
        raise InputError(f"The model directory {model} has no config.json.")
    for path in _list_required_files(directory):
        reject_lfs_pointer(path)
    stats = {path: path.stat() for path in sorted(directory.iterdir()) if path.is_file()}
    files = [(path, stat.st_size, stat.st_mtime_ns) for path, stat in stats.items()]
    return Pretrained(model, _hash_files(*files))


def get_model_location(pretrained: Pretrained) -> tuple[str, str | None]:
    """Return the name and revision under which `from_pretrained` finds `pretrained`."""
    _cap_timeouts()
    directory = Path(pretrained.model).expanduser()
    return (str(directory), None) if directory.is_dir() else (pretrained.model, pretrained.revision)


def read_cached_config(pretrained: Pretrained) -> dict[str, Any]:
    """Return the config.json of `pretrained`, or `{}` if it is not readable on this machine."""
    path = Path(pretrained.model).expanduser() / "config.json"
    try:
        if not path.parent.is_dir():
            from huggingface_hub import hf_hub_download

            path = Path(
                hf_hub_download(
                    pretrained.model, path.name, revision=pretrained.revision, local_files_only=True
                )
            )
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError):
        return {}


def read_optional_json(pretrained: Pretrained, filename: str) -> Any:
    """Return the content of a JSON file of `pretrained`, or `None` if the file is unavailable.

    Offline, and behind some mirrors, a missing file can't be distinguished from an uncached one.

    Raises:
        InputError: The file is invalid.
    """
    name, revision = get_model_location(pretrained)
    try:
        path = _fetch_optional_file(name, filename, revision) if revision else Path(name, filename)
        return json.loads(path.read_bytes()) if path and path.is_file() else None
    except (OSError, ValueError) as error:
        reason = str(error).strip().partition("\n")[0]
        raise InputError(f"Can't read {filename} of the model {name}: {reason}") from None


def reject_lfs_pointer(path: Path) -> None:
    """Raise `InputError` if the file at `path` is a Git LFS pointer."""
    with path.open("rb") as stream:
        if stream.read(len(LFS_POINTER_PREFIX)) == LFS_POINTER_PREFIX:
            raise InputError(
                f"{path} is a Git LFS pointer, not the file itself. "
                f"Install Git LFS, and run `git lfs pull` in {path.parent}."
            )


def make_gated_model_error(model: str) -> InputError:
    """Return the error for a hub model that the user has not been granted access to."""
    return InputError(
        f"The model {model} is gated. Request access at https://huggingface.co/{model}, "
        "then log in with `hf auth login` or set HF_TOKEN."
    )


def _list_required_files(directory: Path) -> list[Path]:
    """Return the files that loading reads. A partial clone may omit the alternative formats."""

    def find_files(*patterns: str) -> list[Path]:
        return sorted(path for pattern in patterns for path in directory.glob(pattern))

    weight_files = find_files("model*.safetensors") or find_files("pytorch_model*.bin")
    tokenizer_files = find_files("tokenizer.json") or find_files("*.model", "vocab.*", "merges.txt")
    return [*find_files("*config.json"), *weight_files, *tokenizer_files]


def _cap_timeouts() -> None:
    """Limit the hub's timeouts, since its HTTP client overflows on a timeout of 25 days or more.

    Arguments can't do this: `HF_HUB_ETAG_TIMEOUT` overrides `etag_timeout`, and the download
    timeout has no argument.
    """
    # This import reads the HF_* variables, which a program may set after it has loaded the plugins.
    from huggingface_hub import constants

    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, MAX_TIMEOUT_SECONDS)
    constants.HF_HUB_DOWNLOAD_TIMEOUT = min(constants.HF_HUB_DOWNLOAD_TIMEOUT, MAX_TIMEOUT_SECONDS)


@cache
def _hash_files(*files: tuple[Path, int, int]) -> str:
    """Hash the files' names and contents. Size and modification time only key the cache."""
    checksum = hashlib.sha256()
    for file, *_ in files:
        with file.open("rb") as stream:
            checksum.update(file.name.encode() + hashlib.file_digest(stream, "sha256").digest())
    return f"sha256:{checksum.hexdigest()[:16]}"


@cache
def _fetch_optional_file(model: str, filename: str, commit: str) -> Path | None:
    from huggingface_hub import _CACHED_NO_EXIST, errors, hf_hub_download, try_to_load_from_cache

    if try_to_load_from_cache(model, filename, revision=commit) is _CACHED_NO_EXIST:
        return None
    try:
        return Path(hf_hub_download(model, filename, revision=commit))
    except errors.EntryNotFoundError:
        return None


def _fetch_commit_hash(model: str, revision: str | None) -> str:
    from huggingface_hub import errors, hf_hub_download

    _cap_timeouts()
    try:
        return Path(hf_hub_download(model, "config.json", revision=revision)).parent.name
    except errors.RevisionNotFoundError:
        raise InputError(f"The model {model} has no revision {revision!r}.") from None
    except errors.GatedRepoError:
        raise make_gated_model_error(model) from None
    except (errors.HfHubHTTPError, errors.HFValidationError):
        cause = "it is not a local directory, and the hub has no such model or denies access"
    except OSError:
        cause = "it is not cached, and the hub can't be reached or denies access"
    raise InputError(
        f"Can't fetch the model {model}: {cause}. Check the name and the network, "
        "or set model=DIRECTORY."
    )
