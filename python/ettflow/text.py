"""Keys, symbols and labels of any type, as text."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from ettflow.cells import CellError, Column, chunked, is_text, plain
from ettflow.errors import DataError
from ettflow.tables import column as column_of


def as_text(column: Column, name: str) -> pa.ChunkedArray:
    """Any column as text. Strings, string views and dictionaries of them come back untouched.

    >>> as_text(pa.array([5, 5.0, 2.5, float("nan")]), "device").to_pylist()
    ['5', '5', '2.5', None]
    """
    column = chunked(column)
    kind = column.type
    if is_text(kind.value_type if pa.types.is_dictionary(kind) else kind):
        return column
    column = plain(column)
    kind = column.type
    if pa.types.is_floating(kind):
        return _floats(column)
    if pa.types.is_decimal(kind) and kind.scale > 0:
        spelled = pc.replace_substring_regex(column.cast(pa.string()), r"^0E.*", "0")
        return pc.replace_substring_regex(spelled, r"\.0*$|(\.\d*[1-9])0+$", r"\1")
    if kind == pa.uuid():
        return _uuids(column)
    try:
        return column.cast(pa.string())
    except pa.ArrowInvalid:
        row = next(row for row, cell in enumerate(column) if not _is_utf8(cell))
        raise CellError(name, row, column[row].as_py(), "is not text in UTF-8") from None
    except pa.ArrowNotImplementedError:
        if column.null_count == len(column):
            return chunked(pa.nulls(len(column), pa.string()))
        row = pc.index(column.is_valid(), True).as_py()
        raise CellError(name, row, column[row].as_py(), f"is a {kind}, not a single value") from None


def join_text(table: pa.Table, names: Sequence[str], separator: str = "|") -> pa.ChunkedArray:
    r"""Several columns as one, null if any is null. A backslash marks a separator inside a value.

    >>> join_text(pa.table({"site": ["a|b", "a"], "line": ["c", "b|c"]}), ["site", "line"]).to_pylist()
    ['a\\|b|c', 'a|b\\|c']
    """
    if not names:
        raise DataError("there are no columns to join")
    parts = [as_text(column_of(table, name), name) for name in names]
    if len(parts) == 1:
        return parts[0]
    parts = [plain(part).cast(pa.large_string()) for part in parts]
    for mark in dict.fromkeys(("\\", *separator[:1])):
        parts = [pc.replace_substring(part, mark, f"\\{mark}") for part in parts]
    return pc.binary_join_element_wise(*parts, pa.scalar(separator, pa.large_string()))


def _floats(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Whole numbers are spelled as integers, since one gap makes pandas hold a column of ids as floats."""
    wide = column.cast(pa.float64())
    whole = pc.and_(pc.equal(pc.trunc(wide), wide), pc.less(pc.abs(wide), 2.0**63))
    integers = pc.if_else(whole, wide, None).cast(pa.int64(), safe=False).cast(pa.string())
    if integers.null_count == column.null_count:
        return integers
    return pc.coalesce(integers, pc.if_else(pc.is_nan(wide), None, column.cast(pa.string())))


def _uuids(column: pa.ChunkedArray) -> pa.ChunkedArray:
    codes = column.combine_chunks().storage.dictionary_encode()
    names = [str(value) for value in pa.ExtensionArray.from_storage(pa.uuid(), codes.dictionary).to_pylist()]
    return chunked(pa.array(names, pa.string()).take(codes.indices))


def _is_utf8(cell: pa.Scalar) -> bool:
    try:
        cell.cast(pa.string())
    except pa.ArrowInvalid:
        return False
    return True
