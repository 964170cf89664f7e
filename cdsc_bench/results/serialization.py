"""Encode and decode entries and label indices as versioned JSON."""

from __future__ import annotations

import msgspec
from msgspec import Struct

from cdsc_bench.data.corpus import LabelIndex
from cdsc_bench.errors import CorruptFileError, InputError
from cdsc_bench.numerics import Array, np
from cdsc_bench.results.entry import BitPackedArray, Entry

ENTRY_FORMAT = 2
"""Format 2 adds optional keys to format 1, such as probabilities, so one type decodes both."""
LABEL_INDEX_FORMAT = 1


class _FileHeader(Struct):
    format: int


class _VersionedFile[T](_FileHeader):
    content: T


class _StoredLabelIndex(Struct, omit_defaults=True):
    digest: str
    classes: tuple[str, ...]
    domains: tuple[str, ...]
    label: BitPackedArray
    domain: BitPackedArray
    new_text: BitPackedArray
    """1 where a row's text differs from that of the row before it."""
    variants: dict[int, int] | None = None
    """`LabelIndex.text_group` by row index, for the rows where it is not the row's own text."""


def encode_entry(entry: Entry) -> bytes:
    """Return the content of the file that stores `entry`."""
    return _encode_file(ENTRY_FORMAT, entry)


def decode_entry(content: bytes) -> Entry:
    """Decode the `content` of an entry file.

    Raises:
        CorruptFileError: `content` is not a valid entry.
        InputError: `content` has a newer format version.
    """
    return _decode_file(content, _VersionedFile[Entry], ENTRY_FORMAT)


def encode_label_index(label_index: LabelIndex) -> bytes:
    """Return the content of the file that stores `label_index`."""
    stored_index = _StoredLabelIndex(
        label_index.digest,
        label_index.classes,
        label_index.domains,
        label=BitPackedArray.from_array(label_index.label),
        domain=BitPackedArray.from_array(label_index.domain),
        new_text=BitPackedArray.from_array(np.diff(label_index.text, prepend=0)),
    )
    if (group_ids := label_index.text_group) is not None:
        rows = np.flatnonzero(group_ids != label_index.text)
        stored_index.variants = dict(zip(rows.tolist(), group_ids[rows].tolist(), strict=True))
    return _encode_file(LABEL_INDEX_FORMAT, stored_index)


def decode_label_index(content: bytes) -> LabelIndex:
    """Decode the `content` of a label index file.

    Raises:
        CorruptFileError: `content` is not a valid label index.
        InputError: `content` has a newer format version.
    """
    stored_index = _decode_file(content, _VersionedFile[_StoredLabelIndex], LABEL_INDEX_FORMAT)
    labels, domain_ids = stored_index.label.unpack(), stored_index.domain.unpack()
    text_ids = stored_index.new_text.unpack().cumsum()
    if not len(labels) == len(domain_ids) == len(text_ids):
        raise _make_corruption_error(
            f"label, domain and new_text have {len(labels)}, {len(domain_ids)} "
            f"and {len(text_ids)} rows"
        )
    if (max_index := domain_ids.max(initial=0)) >= len(stored_index.domains):
        raise _make_corruption_error(f"domain index {max_index} is out of range")
    group_ids = (
        None if stored_index.variants is None else _expand_variants(stored_index.variants, text_ids)
    )
    return LabelIndex(
        stored_index.digest,
        stored_index.classes,
        stored_index.domains,
        labels,
        domain_ids,
        text_ids,
        group_ids,
    )


def _expand_variants(variants: dict[int, int], text_ids: Array) -> Array:
    group_ids = text_ids.copy()
    for row, group_id in variants.items():
        if not (0 <= row < len(text_ids) and 0 <= group_id < text_ids[row]):
            raise _make_corruption_error(f"variants maps row {row} to text {group_id}")
        group_ids[row] = group_id
    return group_ids


def _encode_file(version: int, content: object) -> bytes:
    return msgspec.json.encode(_VersionedFile(version, content)) + b"\n"


def _decode_file[T](content: bytes, file_type: type[_VersionedFile[T]], max_version: int) -> T:
    known_prefixes = tuple(b'{"format":%d,' % version for version in range(1, max_version + 1))
    try:
        # `_encode_file` writes the version first, so a prefix check avoids parsing twice.
        if not content.startswith(known_prefixes):
            version = msgspec.json.decode(content, type=_FileHeader).format
            if version > max_version:
                raise InputError(f"the file has format {version}, which needs a newer cdsc-bench")
        return msgspec.json.decode(content, type=file_type).content
    except ValueError as error:
        raise _make_corruption_error(str(error)) from None


def _make_corruption_error(cause: str) -> CorruptFileError:
    return CorruptFileError(f"the file is corrupt ({cause})")
