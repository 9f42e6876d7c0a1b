"""Small things that every reader of a column needs."""

from typing import Any, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

from ettflow.errors import DataError

Column: TypeAlias = pa.Array | pa.ChunkedArray

NO_VALUE = ("", "-", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NaT", "null", "NULL", "None", "\\N")
"""How programs write that a number or a time is missing. As an id, each is only text."""

_LONGEST_QUOTE = 80


class CellError(DataError):
    """One value cannot be used. `row` counts from 0, as the `row` of a result does."""

    def __init__(self, column: str, row: int, value: object, problem: str) -> None:
        super().__init__(column, row, value, problem)
        self.column, self.row, self.value, self.problem = column, row, value, problem

    def __str__(self) -> str:
        return self.at(f"row {self.row}")

    def at(self, place: str) -> str:
        """The message, with the row's place in other words, such as its line in a file."""
        return f"column {self.column!r}, {place}: {quoted(self.value)} {self.problem}"


def quoted(value: object) -> str:
    """A value for a message: on one line, and cut if it is long."""
    shown = repr(value) if isinstance(value, str | bytes) else str(value)
    return shown if len(shown) <= _LONGEST_QUOTE else f"{shown[:_LONGEST_QUOTE]}..."


def refuse(bad: Any, column: Column, name: str, problem: str) -> None:
    """Raises for the first row of `column` at which the mask `bad` is true."""
    row = pc.index(bad if isinstance(bad, Column) else pa.array(bad), True).as_py()
    if row >= 0:
        try:
            value = column[row].as_py()
        except (OverflowError, ValueError):  # a time beyond what Python can hold
            value = column[row].value
        raise CellError(name, row, value, problem)


def chunked(column: Column) -> pa.ChunkedArray:
    return column if isinstance(column, pa.ChunkedArray) else pa.chunked_array([column])


def is_text(kind: pa.DataType) -> bool:
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_string_view(kind))


def without_views(kind: pa.DataType) -> pa.DataType:
    """The nearest type that Arrow can take and filter, which it cannot do to the views that Polars gives."""
    if pa.types.is_string_view(kind):
        return pa.large_string()
    if pa.types.is_binary_view(kind):
        return pa.large_binary()
    if pa.types.is_dictionary(kind):
        return pa.dictionary(kind.index_type, without_views(kind.value_type), kind.ordered)
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        item = without_views(kind.value_type)
        return kind if item == kind.value_type else pa.large_list(item)
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(without_views(field.type)) for field in kind])
    return kind


def plain(column: Column) -> pa.ChunkedArray:
    """The same values with no dictionary or view, as every compute function takes them."""
    column = chunked(column)
    if (kind := without_views(column.type)) != column.type:
        column = column.cast(kind)
    if pa.types.is_dictionary(kind):
        return column.cast(kind.value_type)
    return pc.run_end_decode(column) if pa.types.is_run_end_encoded(kind) else column
