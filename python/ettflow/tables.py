"""Every form that `data` may take, as Arrow tables."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Protocol, TypeAlias

import pyarrow as pa

from ettflow.data import frames
from ettflow.data.arrays import without_runs
from ettflow.data.columns import Columns
from ettflow.data.derived import with_derived
from ettflow.data.files.log import Log
from ettflow.errors import DataError
from ettflow.support.wording import listed

__all__ = ["Columns", "Data", "to_streams", "to_table"]


class ArrowStream(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


Data: TypeAlias = ArrowStream | str | os.PathLike[str] | Mapping[str, Any] | Sequence[Any]
"""A table or frame, a dict of columns, a list of dicts, one or more paths, or a dict of named streams."""

_NONE_NAMED = Columns()


def to_streams(data: Data, columns: Columns = _NONE_NAMED) -> dict[str, pa.Table]:
    """The named streams in `data`. A lone table has the name ""."""
    if isinstance(data, Mapping) and _holds_streams(data, columns):
        return {str(name): _table(stream, columns, partial=len(data) > 1) for name, stream in data.items()}
    return {"": _table(data, columns)}


def to_table(data: Data, columns: Columns = _NONE_NAMED) -> pa.Table:
    """`data` as one table. One that is in memory keeps all its columns and the order of its rows.

    >>> to_table([{"device": 7}, {"device": "x9", "state": "on"}]).to_pydict()
    {'device': ['7', 'x9'], 'state': [None, 'on']}
    """
    streams = to_streams(data, columns)
    if len(streams) > 1:
        raise DataError(f"one table is needed here, not the streams {listed(streams)}")
    return next(iter(streams.values()))


def _holds_streams(data: Mapping[str, Any], columns: Columns) -> bool:
    def is_table(value: Any) -> bool:
        if isinstance(value, list | tuple):
            return bool(value) and isinstance(value[0], Mapping | os.PathLike)
        return isinstance(value, Mapping | str | os.PathLike | Log) or frames.is_frame(value)

    if any(frames.is_frame(value) for value in data.values()):
        return True
    if not data or any(name in data for name in columns.names):
        return False
    filled = [value for value in data.values() if not (isinstance(value, list | tuple) and not value)]
    return all(map(is_table, filled)) if filled else bool(columns.names)


def _table(data: Any, columns: Columns, partial: bool = False) -> pa.Table:
    """With `partial`, this is one stream of several, and need not have every column."""
    if isinstance(data, str | os.PathLike):
        data = [data]
    if isinstance(data, list | tuple) and data and all(isinstance(item, str | os.PathLike) for item in data):
        data = Log(*data)
    if isinstance(data, Log):
        return data.table(columns, partial=partial)
    return with_derived(without_runs(_in_memory(data, columns)), columns.names)


def _in_memory(data: Any, columns: Columns) -> pa.Table:
    if isinstance(data, pa.Table):
        return data
    if isinstance(data, pa.RecordBatch):
        return pa.Table.from_batches([data])
    if isinstance(data, Mapping):
        return frames.from_columns(data.items())
    if isinstance(data, list | tuple):
        return frames.from_records(data, columns.names)
    return frames.from_frame(data)
