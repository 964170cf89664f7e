"""The contract of a dataset."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import ClassVar, NamedTuple


class Row(NamedTuple):
    """One document of a dataset."""

    text: str
    """The content of the document."""
    label: str | None
    """The class name, or None for an unlabelled text, which is used only for adaptation."""
    domain: str
    """The name of the document's domain."""


class Download(NamedTuple):
    """A file that a dataset downloads."""

    url: str
    """The address of the file."""
    sha256: str
    """The expected SHA-256 checksum, in hexadecimal."""
    path: str
    """The destination, relative to the dataset's directory."""
    archive: bool = False
    """Whether the file is a tar or zip archive to extract into the dataset's directory."""


class Dataset(ABC):
    """A source of labelled documents in several domains.

    `cdsc-bench list` shows the first line of a subclass's docstring.
    """

    name: ClassVar[str]
    """The name by which suites and `cdsc-bench data` refer to the dataset."""
    citation: ClassVar[str] = ""
    """The publication that introduced the dataset."""
    synthetic: ClassVar[bool] = False
    """Whether the texts are generated. Leaderboards state this."""
    downloads: ClassVar[Sequence[Download]] = ()
    """The files to download on first use."""
    layout: ClassVar[Sequence[str]] = ()
    """Glob patterns for the files that `read` needs. Empty if `read` needs no stored files."""
    size: ClassVar[int | None] = None
    """The expected number of labelled rows. A copy with a different number is rejected."""
    digest: ClassVar[str | None] = None
    """The digest of the standard copy. Only results on that copy appear with published results."""

    @abstractmethod
    def read(self, directory: Path) -> Iterable[Row]:
        """Parse the dataset's files.

        Args:
            directory: The directory that contains the files matching `layout`.

        Returns:
            The rows, in any order.
        """
