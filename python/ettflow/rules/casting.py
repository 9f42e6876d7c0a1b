"""Columns as they come, in the types that a stream declares."""

import pyarrow as pa
import pyarrow.compute as pc

from ettflow.cells import NO_VALUE, Column, is_text, plain, refuse
from ettflow.text import as_text

_NUMBER = r"(?i)^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf(inity)?|nan)$"
_TRUE, _FALSE = ("true", "1", "1.0"), ("false", "0", "0.0")
_NAMES = {pa.int32(): "an int", pa.int64(): "a long", pa.bool_(): "true or false"}


def cast(column: Column, kind: pa.DataType, name: str) -> pa.Array:
    """A column as one array of `kind`, with text as large strings. No value is changed to make it fit.

    NaN and infinity are null as whole numbers, and a timestamp is its milliseconds since 1970.

    >>> cast(pa.array(["20", " 21.0", ""]), pa.int32(), "celsius").to_pylist()
    [20, 21, None]
    >>> cast(pa.array([20.5]), pa.int32(), "celsius")
    Traceback (most recent call last):
    ettflow.cells.CellError: column 'celsius', row 0: 20.5 is not an int
    """
    if kind == pa.string():
        kind = pa.large_string()
    if column.type != kind:
        column = _converted(plain(column), kind, name)
    return one_array(column)


def one_array(column: Column) -> pa.Array:
    if isinstance(column, pa.Array):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def _converted(column: pa.ChunkedArray, kind: pa.DataType, name: str) -> Column:
    if column.null_count == len(column):
        return pa.nulls(len(column), kind)
    if kind == pa.large_string():
        return as_text(column, name).cast(kind)
    problem = f"is not {_NAMES.get(kind, 'a number')}"
    try:
        if kind == pa.bool_():
            return column if column.type == kind else _flags(column, name, problem)
        numbers = _numbers(column, kind, name, problem)
        if pa.types.is_floating(kind):
            return numbers.cast(kind, safe=False)
        return _whole(numbers, kind, column, name, problem)
    except pa.ArrowNotImplementedError:
        refuse(column.is_valid(), column, name, problem)
        raise


def _flags(column: pa.ChunkedArray, name: str, problem: str) -> pa.ChunkedArray:
    words = pc.utf8_lower(_trimmed(as_text(column, name)))
    known = pc.is_in(words, pa.array([*_TRUE, *_FALSE, None]))
    refuse(pc.invert(known), column, name, problem)
    return pc.if_else(words.is_valid(), pc.is_in(words, pa.array(_TRUE)), None)


def _numbers(column: pa.ChunkedArray, kind: pa.DataType, name: str, problem: str) -> pa.ChunkedArray:
    source = column.type
    if pa.types.is_timestamp(source) or pa.types.is_date(source):
        return column.cast(pa.timestamp("ms", getattr(source, "tz", None)), safe=False).cast(pa.int64())
    if pa.types.is_decimal(source) or pa.types.is_binary(source) or pa.types.is_large_binary(source):
        column = as_text(column, name)
    if not is_text(column.type):
        return column
    try:
        return column.cast(kind)
    except pa.ArrowInvalid:
        text = _trimmed(column)
    refuse(pc.invert(pc.match_substring_regex(text, _NUMBER)), column, name, problem)
    try:  # a long can have more digits than a double holds
        return pc.replace_substring_regex(text, r"^\+|\.0*$", "").cast(pa.int64())
    except pa.ArrowInvalid:
        return text.cast(pa.float64())


def _whole(
    numbers: pa.ChunkedArray, kind: pa.DataType, source: pa.ChunkedArray, name: str, problem: str
) -> pa.ChunkedArray:
    if pa.types.is_floating(numbers.type):
        numbers = numbers.cast(pa.float64())
        numbers = pc.if_else(pc.is_finite(numbers), numbers, None)
    try:
        return numbers.cast(kind)
    except pa.ArrowInvalid:
        wide = numbers.cast(pa.float64(), safe=False)
        bound = 2.0 ** (kind.bit_width - 1)
        outside = pc.or_(pc.less(wide, -bound), pc.greater_equal(wide, bound))
        refuse(pc.or_(outside, pc.not_equal(wide, pc.trunc(wide))), source, name, problem)
        return numbers.cast(kind, safe=False)


def _trimmed(text: pa.ChunkedArray) -> pa.ChunkedArray:
    text = pc.utf8_trim_whitespace(text)
    return pc.if_else(pc.is_in(text, pa.array(NO_VALUE)), None, text)
