"""Validate the file that predictions are written to."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from cdsc_bench.data.tabular.data_file import DataFile
from cdsc_bench.data.tabular.target_chunks import TargetChunk
from cdsc_bench.data.tabular.writers import check_writable
from cdsc_bench.errors import InputError
from cdsc_bench.system.file_io import reject_input_as_output


def check_output_file(
    output_path: Path, new_columns: Iterable[str], target: DataFile, chunk: TargetChunk
) -> None:
    """Check that the rows of `target`, followed by `new_columns`, can be written to `output_path`.

    Raises:
        InputError: The path is invalid or belongs to `target`, or its `chunk` has such a column.
    """
    check_writable(output_path)
    reject_input_as_output(output_path, target.list_files())
    for column in new_columns:
        if chunk.has_column(column):
            raise InputError(
                f"{target.description} has a column {column!r} already. Rename or remove it."
            )
