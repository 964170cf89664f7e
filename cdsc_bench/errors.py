"""Exception types that are reported to the user without a traceback, and the package's logger."""

import difflib
import logging
import traceback
from collections.abc import Iterable
from pathlib import Path

logger = logging.getLogger("cdsc_bench")


class InputError(Exception):
    """An error that the user can correct. The message names the cause and the next step."""


class CorruptFileError(InputError):
    """A stored or downloaded file cannot be decoded, or does not match its checksum."""


class BackendUnavailableError(InputError):
    """A backend cannot run on this machine. `--backend auto` tries the next one."""


class UnusableDeviceError(BackendUnavailableError):
    """A backend's device is present but unusable. `--backend auto` also logs a warning."""


class TrainingError(InputError):
    """A fit cannot continue, for example after a non-finite loss or an out-of-memory error."""


class VerificationError(InputError):
    """An entry does not match its recomputed scores or predictions."""


class InvalidTaskError(InputError):
    """A task cannot be trained or scored under the protocol.

    Attributes:
        cause: A sentence that states what is wrong with the task.
        advice: A sentence that states how to correct it, or an empty string.
    """

    def __init__(self, cause: str, advice: str = "") -> None:
        super().__init__(cause, advice)
        self.cause = cause
        self.advice = advice

    def __str__(self) -> str:
        return f"{self.cause} {self.advice}".rstrip()


def make_unknown_name_error(category: str, name: str, known_names: Iterable[str]) -> InputError:
    """Build the error for an unknown name, with the closest known name as a suggestion.

    Args:
        category: What the name identifies, such as "method".
        name: The requested name.
        known_names: The valid names. All are listed if none is similar to `name`.

    Returns:
        The error, for the caller to raise.
    """
    names = {candidate.casefold(): candidate for candidate in sorted(known_names)}
    folded_name = name.casefold()
    if matches := difflib.get_close_matches(folded_name, names, cutoff=0.5):
        # difflib overpenalizes transposed letters, so prefer an anagram.
        anagrams = [match for match in matches if sorted(match) == sorted(folded_name)]
        hint = f"Did you mean {names[(anagrams or matches)[0]]!r}?"
    elif names:
        hint = f"Choose from: {', '.join(names.values())}."
    else:
        hint = "There are none."
    return InputError(f"Unknown {category} {name!r}. {hint}")


def format_exception(error: BaseException) -> str:
    """Format an exception with its traceback, omitting the frames of `cdsc_bench` and importlib.

    An `InputError` is formatted as its message alone.
    """
    if isinstance(error, InputError):
        return str(error)
    core_directory = Path(__file__).parent
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if core_directory not in Path(frame.filename).parents and "importlib" not in frame.filename
    ]
    return "".join([f"{type(error).__name__}: {error}\n", *traceback.format_list(frames)]).rstrip()
