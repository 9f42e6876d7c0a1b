"""Every form that `data` may take, as Arrow tables."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any, Protocol, TypeAlias

import pyarrow as pa

from ettflow.cells import chunked, quoted, without_views
from ettflow.errors import DataError
from ettflow.times import TimeReader
from ettflow.values import from_records, to_array

_MOST_NAMES_LISTED = 60


class ArrowStream(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


Data: TypeAlias = ArrowStream | str | os.PathLike[str] | Mapping[str, Any] | Sequence[Any]
"""A table or frame, a dict of columns, a list of dicts, one or more paths, or a dict of named streams."""


@dataclass(frozen=True)
class Columns:
    """The columns that the user named, by which a file's header is found and its cells are read."""

    text: tuple[str, ...] = ()
    """Ids, which stay as they are written."""
    times: tuple[str, ...] = ()
    """The time that orders the rows, and perhaps the time at which each ends."""
    other: tuple[str, ...] = ()
    """Columns whose types are inferred."""
    reader: TimeReader = field(default_factory=TimeReader)
    all: bool = False
    """Whether the columns that are not named are read too."""
    key: tuple[str, ...] = ()
    """Those of `text` that form the key: a file may run newest-first within each."""
    optional: bool = False
    """Whether a file may lack any of them, as when a user's callable may be the one to make them."""

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*self.key, *self.text, *self.times, *self.other)))


class LazyTable(ABC):
    """Data, such as `files.Log`, that is read only once the wanted columns are known."""

    @abstractmethod
    def table(self, columns: Columns, *, partial: bool = False) -> pa.Table: ...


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


def column(table: pa.Table, name: str) -> pa.ChunkedArray:
    """The column called `name`. The table made of an empty list has any column, empty."""
    found = table.schema.get_all_field_indices(name)
    if len(found) == 1:
        return table.column(found[0])
    if found:
        raise DataError(f"{len(found)} columns are called {name!r}")
    if table.shape == (0, 0):
        return chunked(pa.nulls(0))
    raise DataError(no_such_column([name], table.column_names))


def selectable(table: pa.Table) -> pa.Table:
    """The table in types whose rows Arrow can take, filter and sort. One from Polars needs this first."""
    schema = pa.schema([field.with_type(without_views(field.type)) for field in table.schema])
    return table if schema == table.schema else table.cast(schema)


def no_such_column(missing: Sequence[str], present: Iterable[str]) -> str:
    if len(names := list(present)) > _MOST_NAMES_LISTED:  # the one that was meant must not be cut off
        names = list(
            dict.fromkeys([*(near for name in missing for near in get_close_matches(name, names)), *names])
        )
    return f"there is no column {' or '.join(map(repr, missing))}; the columns are {listed(names)}"


def listed(names: Iterable[str]) -> str:
    shown = [quoted(name) for name in names]
    more = len(shown) - _MOST_NAMES_LISTED
    return (", ".join(shown[:_MOST_NAMES_LISTED]) or "none") + (f" and {more} more" if more > 0 else "")


def _holds_streams(data: Mapping[str, Any], columns: Columns) -> bool:
    def is_table(value: Any) -> bool:
        if isinstance(value, list | tuple):
            return bool(value) and isinstance(value[0], Mapping | os.PathLike)
        return isinstance(value, Mapping | str | os.PathLike | LazyTable) or _is_frame(value)

    if any(_is_frame(value) for value in data.values()):
        return True
    if not data or any(name in data for name in columns.names):
        return False
    filled = [value for value in data.values() if not (isinstance(value, list | tuple) and not value)]
    return all(map(is_table, filled)) if filled else bool(columns.names)


def _is_frame(value: Any) -> bool:
    return hasattr(type(value), "columns") or hasattr(type(value), "schema")


def _table(data: Any, columns: Columns, partial: bool = False) -> pa.Table:
    """With `partial`, this is one stream of several, and need not have every column."""
    if isinstance(data, pa.Table):
        return data
    if isinstance(data, pa.RecordBatch):
        return pa.Table.from_batches([data])
    if isinstance(data, Mapping):
        return _from_columns(data.items())
    if isinstance(data, str | os.PathLike):
        data = [data]
    if isinstance(data, list | tuple) and data and all(isinstance(item, str | os.PathLike) for item in data):
        from ettflow.files import Log  # which builds on this module

        data = Log(*data)
    if isinstance(data, LazyTable):
        return data.table(columns, partial=partial)
    if isinstance(data, list | tuple):
        for row, item in enumerate(data):
            if not isinstance(item, dict | Mapping):
                raise DataError(f"row {row} is {quoted(item)}, not a dict of an event's fields")
        return from_records(data)
    if _is_frame(data) and hasattr(data, "iloc"):
        levels = [name for name in data.index.names if name is not None and name not in data.columns]
        return _from_columns([*data.items(), *((name, data.index.get_level_values(name)) for name in levels)])
    if hasattr(data, "__arrow_c_stream__") or hasattr(data, "__arrow_c_array__"):
        try:
            return pa.table(data)
        except (pa.ArrowException, TypeError) as error:
            raise DataError(f"this {type(data).__name__} cannot be read as a table: {error}") from error
    raise DataError(
        "data must be a table, a frame, a dict of columns, a list of dicts, a path or named streams, "
        f"not {type(data).__name__}"
    )


def _from_columns(named: Iterable[tuple[Any, Any]]) -> pa.Table:
    names, arrays = [], []
    for name, values in named:
        if isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable):
            raise DataError(f"column {name!r} is {quoted(values)}, not a list. Give one event as [{{...}}]")
        names.append(str(name))
        arrays.append(to_array(values))
        if len(arrays[-1]) != len(arrays[0]):
            raise DataError(
                f"column {name!r} has {len(arrays[-1])} values, but {names[0]!r} has {len(arrays[0])}"
            )
    return pa.Table.from_arrays(arrays, names)
