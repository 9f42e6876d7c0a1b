"""Python's and pandas' values as Arrow columns, with nothing lost where their types are mixed."""

import json
from collections.abc import Mapping, Sequence
from datetime import date, datetime
from typing import Any

import numpy as np
import pyarrow as pa

from ettflow.cells import Column
from ettflow.errors import DataError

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


def from_records(records: Sequence[Mapping[Any, Any]]) -> pa.Table:
    """A list of dicts as a table, with a column for every field that any of them has."""
    names = dict.fromkeys(name for record in records for name in record)
    return pa.table({str(name): _from_objects([record.get(name) for record in records]) for name in names})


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
        elif len(kinds) <= 1 or all(map(_is_number, kinds)):
            return pa.array(values, from_pandas=True)
    except _NOT_CONVERTED:
        pass
    return to_text_array(values)


def to_text_array(values: list[Any]) -> pa.Array:
    """Values as `as_text` would spell them, with lists and dicts as JSON."""
    try:
        return pa.array([value if type(value) is str else _spelled(value) for value in values], pa.string())
    except UnicodeError as error:
        raise DataError(f"a value is not valid Unicode: {error}") from None


def _is_number(kind: type) -> bool:
    return kind is not bool and issubclass(kind, int | float | np.integer | np.floating)


def _spelled(value: object) -> str | None:
    """A value as `as_text` would spell a column of its type."""
    match value:
        case str():
            return value
        case _ if type(value).__name__ in _NULL_TYPES:
            return None
        case bool() | np.bool_():
            return "true" if value else "false"
        case float() | np.floating():
            return None if value != value else str(int(value) if value.is_integer() else value)
        case date():
            return value.isoformat()
        case bytes():
            return value.decode()
        case dict() | list():
            return json.dumps(value, default=str, ensure_ascii=False, skipkeys=True)
    return str(value)
