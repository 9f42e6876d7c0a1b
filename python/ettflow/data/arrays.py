"""Arrow's columns, in the forms that the core and the compute functions take."""

from functools import lru_cache
from typing import TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ettflow import _core

Column: TypeAlias = pa.Array | pa.ChunkedArray
Ints: TypeAlias = NDArray[np.int64]
Mask: TypeAlias = NDArray[np.bool_]

_MOST_STRING_BYTES = 2**31 - 1


def to_batch(table: pa.Table, needed: tuple[str, ...] | None = None) -> pa.RecordBatch:
    """A table for the core, with only the `needed` columns if it has them all. One piece is not copied."""
    if needed is not None and (places := _places(needed, tuple(table.schema.names))):
        table = table.select(places)
    if len(batches := table.to_batches()) == 1:
        return batches[0]
    return pa.RecordBatch.from_arrays([_whole(column) for column in table.columns], table.schema.names)


@lru_cache(64)  # a stream asks the same at each event
def _places(needed: tuple[str, ...], present: tuple[str, ...]) -> list[int]:
    """Those of the needed columns. None are given if any is missing, or if all columns are needed."""
    found = [_core.find_column(name, list(present)) for name in needed]
    places = sorted({place for places in found for place in places})
    return places if all(found) and len(places) < len(present) else []


def alone(column: Column, name: str) -> pa.RecordBatch:
    """One column for the core, which names it in an error."""
    return pa.RecordBatch.from_arrays([_whole(column)], [name])


def as_names(column: Column, name: str) -> pa.Array:
    """Values of any type as the keys or symbols that they stand for.

    >>> as_names(pa.array([5, -0.0, 2.5, float("nan")]), "device").to_pylist()
    ['5', '0', '2.5', None]
    """
    return _core.names(alone(column, name))


def _whole(column: Column) -> pa.Array:
    if isinstance(column, pa.Array):
        return column
    if column.num_chunks == 1:
        return column.chunk(0)
    if pa.types.is_dictionary(column.type):  # each piece has codes of its own
        column = plain(column)
    if column.type == pa.string() and column.nbytes > _MOST_STRING_BYTES:
        column = column.cast(pa.large_string())
    return column.combine_chunks()


def with_column(table: pa.Table, name: str, values: Column) -> pa.Table:
    """The table with a column replaced, or added at the end."""
    index = table.schema.get_field_index(name)
    return table.append_column(name, values) if index < 0 else table.set_column(index, name, values)


def selectable(table: pa.Table) -> pa.Table:
    """The table in types whose rows Arrow can take, filter and sort. One from Polars needs this first."""
    table = without_runs(table)
    schema = pa.schema([field.with_type(_without_views(field.type)) for field in table.schema])
    return table if schema == table.schema else table.cast(schema)


def without_runs(table: pa.Table) -> pa.Table:
    """The table with no run-end-encoded column, whose rows Arrow cannot take."""
    for place, kind in enumerate(table.schema.types):
        if isinstance(kind, pa.RunEndEncodedType):
            table = table.set_column(place, table.schema.names[place], plain(table.column(place)))
    return table


def chunked(column: Column) -> pa.ChunkedArray:
    return column if isinstance(column, pa.ChunkedArray) else pa.chunked_array([column])


def is_text(kind: pa.DataType) -> bool:
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_string_view(kind))


def _without_views(kind: pa.DataType) -> pa.DataType:
    """The nearest type that Arrow can take and filter, which it cannot do to the views that Polars gives."""
    if pa.types.is_string_view(kind):
        return pa.large_string()
    if pa.types.is_binary_view(kind):
        return pa.large_binary()
    if pa.types.is_dictionary(kind):
        return pa.dictionary(kind.index_type, _without_views(kind.value_type), kind.ordered)
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        item = _without_views(kind.value_type)
        return kind if item == kind.value_type else pa.large_list(item)
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_without_views(field.type)) for field in kind])
    return kind


def plain(column: Column) -> pa.ChunkedArray:
    """The same values with no dictionary, runs or view, as every compute function takes them."""
    column = chunked(column)
    if pa.types.is_run_end_encoded(column.type):
        pieces = [piece for chunk in column.chunks for piece in _expanded(chunk).chunks]
        return pa.chunked_array(pieces, plain(pa.nulls(0, column.type.value_type)).type)
    if (kind := _without_views(column.type)) != column.type:
        column = column.cast(kind)
    return column.cast(kind.value_type) if pa.types.is_dictionary(kind) else column


def _expanded(runs: pa.RunEndEncodedArray) -> pa.ChunkedArray:
    """Arrow's `run_end_decode` takes no views or dictionaries as values."""
    rows = np.arange(runs.offset, runs.offset + len(runs))
    return plain(runs.values).take(runs.run_ends.to_numpy().searchsorted(rows, "right"))
