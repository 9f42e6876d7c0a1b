"""Tables whose columns differ in name or type, as one."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ettflow.cells import Column, chunked, plain
from ettflow.errors import DataError
from ettflow.tables import column
from ettflow.text import as_text
from ettflow.values import to_array


def stack(tables: Sequence[pa.Table]) -> pa.Table:
    """The rows of each table in turn, with nulls where one lacks a column.

    >>> stack([pa.table({"id": [7]}), pa.table({"id": ["x9"], "on": [True]})]).to_pydict()
    {'id': ['7', 'x9'], 'on': [None, True]}
    """
    first, *others = tables
    if not others:
        return first
    schema = first.schema
    if all(table.schema == schema for table in others):
        return pa.concat_tables(tables)
    names = dict.fromkeys(name for table in tables for name in table.column_names)
    return pa.table({name: stack_columns([or_nulls(table, name) for table in tables]) for name in names})


def stack_columns(parts: Sequence[Column]) -> pa.ChunkedArray:
    """The values of each part in turn, in a type that holds them all, or else as text."""
    parts = [plain(part) for part in parts]
    filled = [part for part in parts if part.null_count < len(part)] or parts
    with suppress(pa.ArrowException):
        return _as_one(parts, common_type([part.type for part in filled]))
    with suppress(DataError):
        return _as_one([as_text(part, "") for part in parts], pa.large_string())
    return chunked(to_array([value for part in parts for value in part.to_pylist()]))


def common_type(kinds: Sequence[pa.DataType]) -> pa.DataType:
    """The type that Arrow widens them all to. If there is none, it raises Arrow's error."""
    if len(set(kinds)) == 1:
        return kinds[0]
    return pa.unify_schemas([pa.schema({"": kind}) for kind in kinds], promote_options="permissive").types[0]


def or_nulls(table: pa.Table, name: str) -> pa.ChunkedArray:
    """The column called `name`, or nulls if there is none."""
    return column(table, name) if name in table.schema.names else chunked(pa.nulls(len(table)))


def with_column(table: pa.Table, name: str, values: Column) -> pa.Table:
    """The table with a column replaced, or added at the end."""
    index = table.schema.get_field_index(name)
    return table.append_column(name, values) if index < 0 else table.set_column(index, name, values)


def in_time_order(table: pa.Table, times: NDArray[np.int64]) -> tuple[pa.Table, NDArray[np.int64]]:
    """The rows and their times, sorted. Equal times keep their order."""
    if len(times) < 2 or (times[1:] >= times[:-1]).all():
        return table, times
    order = times.argsort(kind="stable")
    return table.take(order), times[order]


def _as_one(parts: Sequence[pa.ChunkedArray], kind: pa.DataType) -> pa.ChunkedArray:
    chunks = [chunk for part in parts for chunk in part.chunks]
    return pa.chunked_array(
        [
            chunk.cast(kind) if chunk.null_count < len(chunk) else pa.nulls(len(chunk), kind)
            for chunk in chunks
        ],
        kind,
    )
