"""Tables that are Python objects: data frames, Hugging Face datasets, and lists."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from cdsc_bench.contracts.dataset import Row
from cdsc_bench.data.tabular.limits import check_row_count
from cdsc_bench.data.tabular.raw_table import NumberedRows, TableSpec
from cdsc_bench.data.tabular.records import Record, convert_records
from cdsc_bench.errors import InputError

FRAME_SLICE_ROWS = 10_000
CLASS_LABEL_MISSING = -1
"""The value of a Hugging Face `ClassLabel` in a row that has no label."""


def is_table(data: object) -> bool:
    """Return whether `data` is a container whose items must not be taken for paths."""
    attributes = "dtype", "columns", "column_names"
    return isinstance(data, Mapping | bytes) or any(hasattr(data, name) for name in attributes)


class InMemoryTable:
    """A reference to a table. It is hashable and compares by identity, unlike a data frame."""

    def __init__(self, data: Any) -> None:
        self.data = data
        self.description = f"the {type(data).__name__}"

    def __repr__(self) -> str:
        return f"<{type(self.data).__name__}>"

    def read_rows(self, spec: TableSpec) -> NumberedRows:
        """Return the column names as row 0, followed by the rows.

        Raises:
            InputError: The object is not a supported table, or has too many rows.
        """
        import pandas as pd

        data = self.data
        if spec.chunk_rows is None and hasattr(data, "__len__"):
            check_row_count(self.description, len(data))
        if isinstance(data, pd.DataFrame):
            return _read_frame(data)
        if hasattr(data, "features") and hasattr(data, "column_names"):
            return self._read_dataset()
        if isinstance(data, list) or getattr(data, "ndim", None) == 1:
            return convert_records(self.description, "row", lambda: self._read_items(spec))
        if hasattr(data, "to_pandas") and hasattr(data, "columns"):
            return _read_frame(data.to_pandas())
        raise InputError(
            f"Can't read an object of type {type(data).__name__} as a table. Pass a path, a "
            "DataFrame, one split of a Hugging Face dataset, or a list of texts or of dictionaries."
        )

    def _read_dataset(self) -> NumberedRows:
        """Read a Hugging Face dataset, with each `ClassLabel` index replaced by its name."""
        dataset = self.data
        if hasattr(dataset, "with_format"):  # A format yields tensors, and may hide columns.
            dataset = dataset.with_format(None)
        if dataset.features is None:  # A streamed dataset may have no schema.
            yield from convert_records(self.description, "row", lambda: enumerate(dataset, 1))
            return
        class_names = {
            column: {CLASS_LABEL_MISSING: None, **dict(enumerate(feature.names))}
            for column, feature in dataset.features.items()
            if hasattr(feature, "names")
        }
        columns = list(dataset.column_names)
        yield 0, columns
        for row_number, record in enumerate(dataset, 1):
            decoded_cells = {
                column: names.get(record[column], record[column])
                for column, names in class_names.items()
            }
            yield row_number, [decoded_cells.get(column, record[column]) for column in columns]

    def _read_items(self, spec: TableSpec) -> Iterator[tuple[int, Record]]:
        """Yield each text, `(text, label, domain)` tuple or mapping of a sequence as a record."""
        import pandas as pd

        for row_number, item in enumerate(self.data, 1):
            if isinstance(item, Mapping):
                record = item
            elif isinstance(item, tuple) and len(item) <= len(Row._fields):
                names = getattr(item, "_fields", Row._fields)
                record = dict(zip(names, item, strict=False))
            else:
                record = {spec.text_column: item}
            yield row_number, {key: None if cell is pd.NA else cell for key, cell in record.items()}


def _read_frame(frame: Any) -> NumberedRows:
    if levels := [name for name in frame.index.names if name and name not in frame.columns]:
        frame = frame.reset_index(levels)
    yield 0, list(map(str, frame.columns))
    for start in range(0, len(frame), FRAME_SLICE_ROWS):
        # Converting each column separately keeps integers from being promoted to floats.
        columns = [
            column.astype(object).where(column.notna(), None).tolist()
            for _, column in frame.iloc[start : start + FRAME_SLICE_ROWS].items()
        ]
        yield from enumerate(map(list, zip(*columns, strict=True)), start + 1)
