"""Write Parquet in chunks, with column types that fit the values of all chunks."""

from __future__ import annotations

import pickle
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet

from cdsc_bench.data.tabular.raw_table import Cells, is_blank
from cdsc_bench.data.tabular.workbooks import MAX_EXACT_FLOAT


class ColumnType:
    """Infers the Arrow type of a column from its chunks."""

    def __init__(self) -> None:
        self._integer_bounds: list[int] = []
        self._other_types: set[pa.DataType] = set()

    def update(self, values: Sequence[Any]) -> None:
        """Widen the type so that it fits `values`."""
        if integers := [value for value in values if type(value) is int] + self._integer_bounds:
            self._integer_bounds = [min(integers), max(integers)]
        other_values = [value for value in values if type(value) is not int]
        try:
            other_type = pa.array(other_values, from_pandas=True).type
        except (pa.ArrowInvalid, pa.ArrowTypeError):
            other_type = pa.string()
        self._other_types |= {other_type} - {pa.null()}

    def resolve(self) -> pa.DataType:
        """Return a type that holds every value exactly. If there is none, it is a string."""
        types = set(self._other_types)
        if self._integer_bounds:
            minimum, maximum = self._integer_bounds
            limit = MAX_EXACT_FLOAT if types else 2**63
            if -limit <= minimum and maximum < limit:
                types.add(pa.int64())
            else:
                return (
                    pa.uint64() if not types and minimum >= 0 and maximum < 2**64 else pa.string()
                )
        schemas = [pa.schema({"column": data_type}) for data_type in [pa.null(), *types]]
        try:
            return pa.unify_schemas(schemas, promote_options="permissive").types[0]
        except (pa.ArrowInvalid, pa.ArrowTypeError):
            return pa.string()


@contextmanager
def open_parquet_writer(
    header: list[str], output: BinaryIO
) -> Iterator[Callable[[Sequence[Cells]], None]]:
    """Yield a function that appends rows. They are spooled to disk until all types are known."""
    column_types = [ColumnType() for _ in header]
    chunk_count = 0
    with tempfile.TemporaryFile() as spool:

        def write_rows(rows: Sequence[Cells]) -> None:
            nonlocal chunk_count
            columns = [[row[index] for row in rows] for index in range(len(header))]
            for column_type, values in zip(column_types, columns, strict=True):
                column_type.update(values)
            pickle.dump(columns, spool)
            chunk_count += 1

        yield write_rows
        spool.seek(0)
        types = [column_type.resolve() for column_type in column_types]
        schema = pa.schema(zip(header, types, strict=True))
        with pyarrow.parquet.ParquetWriter(output, schema) as writer:
            for _ in range(chunk_count):
                writer.write_table(
                    pa.table(list(map(_to_array, pickle.load(spool), types)), schema=schema)
                )


def _to_array(values: list[Any], data_type: pa.DataType) -> pa.Array:
    if data_type == pa.string():
        values = [value if isinstance(value, str) else _to_string(value) for value in values]
    return pa.array(values, data_type, from_pandas=True)


def _to_string(value: Any) -> str | None:
    return None if is_blank(value) else str(value)
