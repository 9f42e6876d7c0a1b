"""Python's and pandas' values as Arrow columns, with nothing lost where their types are mixed."""

import json
from collections.abc import Iterable, Mapping, Sequence
from datetime import date, datetime
from typing import Any

import numpy as np
import pyarrow as pa

from ettflow._core import folded
from ettflow.data.arrays import Column, as_names
from ettflow.errors import DataError
from ettflow.support.wording import quoted

_NULL_TYPES = {"NoneType", "NAType", "NaTType"}
_NOT_CONVERTED = (pa.ArrowException, OverflowError, TypeError, ValueError)


def to_array(values: Any) -> Column:
    """A list, array or series as a column. NaN, NA and NaT are null, and mixed types become text."""
    if isinstance(values, Column):
        return values
    if not hasattr(values, "dtype") and not hasattr(values, "__arrow_c_stream__"):
        return _from_objects(values if isinstance(values, list) else list(values))
    if not hasattr(values, "tolist"):  # neither NumPy's nor pandas'
        return pa.chunked_array(values)
    if values.dtype != object:
        try:
            return pa.array(values, from_pandas=True)
        except _NOT_CONVERTED:
            pass  # such as categories of mixed types
    return _from_objects(values.tolist())


def is_frame(value: object) -> bool:
    return hasattr(type(value), "columns") or hasattr(type(value), "schema")


def from_frame(frame: Any) -> pa.Table:
    if is_frame(frame) and hasattr(frame, "iloc"):
        levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
        return from_columns(
            [*frame.items(), *((name, frame.index.get_level_values(name)) for name in levels)]
        )
    if hasattr(frame, "__arrow_c_stream__") or hasattr(frame, "__arrow_c_array__"):
        try:
            if hasattr(frame, "__arrow_c_stream__"):  # `pa.table` would load pandas, just to rule it out
                return pa.RecordBatchReader.from_stream(frame).read_all()
            return pa.table(frame)
        except (pa.ArrowException, TypeError) as error:
            raise DataError(f"this {type(frame).__name__} cannot be read as a table: {error}") from error
    raise DataError(
        "data must be a table, a frame, a dict of columns, a list of dicts, a path or named streams, "
        f"not {type(frame).__name__}"
    )


def from_columns(named: Iterable[tuple[Any, Any]]) -> pa.Table:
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


def from_records(records: Sequence[Any], named: Sequence[str] = ()) -> pa.Table:
    """A list of dicts as a table, with a column for every field that any of them has.

    As in JSON lines, each record may spell a `named` field in its own way.
    """
    for row, record in enumerate(records):
        if not isinstance(record, dict | Mapping):
            raise DataError(f"row {row} is {quoted(record)}, not a dict of an event's fields")
    names = dict.fromkeys(name for record in records for name in record)
    columns = {str(name): [record.get(name) for record in records] for name in names}
    for name in named:
        alike = [other for other in columns if other not in named and folded(other) == folded(name)]
        if len(alike) + (name in columns) > 1:
            spellings = [name, *alike]
            columns[name] = [next((row[each] for each in spellings if each in row), None) for row in records]
    return pa.table({name: _from_objects(values) for name, values in columns.items()})


def _from_objects(values: list[Any]) -> Column:
    kinds = {kind for kind in set(map(type, values)) if kind.__name__ not in _NULL_TYPES}
    if len(kinds) > 1 and float in kinds and not any(type(v) is float and v == v for v in values):
        kinds.remove(float)  # NaN, standing for a gap
    try:
        if kinds and all(issubclass(kind, datetime) for kind in kinds):
            # Arrow would take the first value's zone, or lack of one, for all, and drop nanoseconds.
            zoned = {value.tzinfo is not None for value in values if type(value) in kinds}
            if len(zoned) == 1:
                unit = "us" if kinds == {datetime} else "ns"
                return pa.array(
                    values, pa.timestamp(unit, "UTC" if True in zoned else None), from_pandas=True
                )
        elif len(kinds) <= 1 or kinds <= {int, float}:
            return pa.array(values, from_pandas=True)
        elif all(map(_is_number, kinds)):
            return pa.array([_widened(value) for value in values], from_pandas=True)
    except _NOT_CONVERTED:
        pass
    try:
        return _as_text(values)
    except UnicodeError as error:
        raise DataError(f"a value is not valid Unicode: {error}") from None


def _is_number(kind: type) -> bool:
    return kind is not bool and issubclass(kind, int | float | np.integer | np.floating)


def _widened(value: Any) -> Any:
    """By its digits, so that 0.1 in single precision stays 0.1."""
    return float(str(value)) if isinstance(value, np.floating) else value


def _as_text(values: list[Any]) -> pa.Array:
    """The core spells the floats and the truth values, as it would a column of them."""
    texts = [value if type(value) is str else _spelled(value) for value in values]
    for kinds in (float | np.floating, bool | np.bool_):
        if places := [place for place, value in enumerate(values) if isinstance(value, kinds)]:
            names = as_names(pa.array([_widened(values[place]) for place in places]), "")
            for place, name in zip(places, names.to_pylist(), strict=True):
                texts[place] = name
    return pa.array(texts, pa.string())


def _spelled(value: object) -> str | None:
    match value:
        case str():
            return value
        case _ if type(value).__name__ in _NULL_TYPES:
            return None
        case date():
            return value.isoformat()
        case bytes():
            return value.decode()
        case dict() | list():
            return json.dumps(value, default=str, ensure_ascii=False, skipkeys=True, separators=(",", ":"))
    return str(value)
