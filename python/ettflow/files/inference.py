"""What the text in a file's cells stands for."""

import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from ettflow.cells import NO_VALUE, refuse

_SPACES = " \u00a0\u202f'"


@dataclass(frozen=True)
class _Kind:
    type: pa.DataType
    pattern: str
    decimal: str | None = None


def _decimals(mark: str, thousands: str) -> _Kind:
    whole = rf"(0|[1-9]\d{{0,17}}|[1-9]\d{{0,2}}([{thousands}{_SPACES}]\d{{3}})+)"
    return _Kind(pa.float64(), rf"[+-]?(({whole}([{mark}]\d*)?|[{mark}]\d+)(e[+-]?\d+)?|inf(inity)?)", mark)


# A leading zero or a 19th digit marks an id, which a number would spoil.
_INTEGER = _Kind(pa.int64(), r"[+-]?(0|[1-9]\d{0,17})")
_POINT, _COMMA = _decimals(".", ","), _decimals(",", ".")
_KINDS = (_INTEGER, _POINT, _COMMA, _Kind(pa.bool_(), "true|false"))


def tidy(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Text without unseen differences: outer and no-break spaces, accents stored apart. Empty is null."""
    if not pc.all(pc.string_is_ascii(cells), min_count=0).as_py():
        codes = cells.combine_chunks().dictionary_encode()
        distinct = [
            unicodedata.normalize("NFC", cell).replace("\xa0", " ") for cell in codes.dictionary.tolist()
        ]
        cells = pa.chunked_array(
            [pc.utf8_trim_whitespace(pa.array(distinct, pa.string())).take(codes.indices)]
        )
    else:
        cells = pc.ascii_trim_whitespace(cells)
    empty = pc.equal(pc.binary_length(cells), 0)
    return pc.if_else(empty, None, cells) if pc.any(empty).as_py() else cells


class Inference:
    """Finds the one type that fits a whole column: `survey` every piece, then `convert` each."""

    def __init__(self, name: str, decimal: str | None, *, named: bool) -> None:
        self._name, self._named = name, named
        self._kinds = [kind for kind in _KINDS if decimal is None or kind.decimal in (None, decimal)]
        self._has_values = self._has_text = self._has_commas = False

    def survey(self, cells: pa.ChunkedArray) -> None:
        if not self._kinds:
            return
        self._has_text |= cells.null_count < len(cells)
        values = pc.unique(_values(cells)).drop_null()
        if not len(values):
            return
        self._has_values = True
        self._has_commas |= pc.any(pc.match_substring(values, ",")).as_py()
        if self._kinds[0] is _INTEGER and _fits(_INTEGER, values):
            self._kinds = [kind for kind in self._kinds if kind.type != pa.bool_()]
        else:
            self._kinds = [kind for kind in self._kinds if _fits(kind, values[:1]) and _fits(kind, values)]

    @staticmethod
    def agree(columns: Iterable["Inference"], usual: str | None) -> None:
        """Settles 1.234 and 1,234 by the decimal mark that the file's other columns show."""
        columns = list(columns)
        shown = [column._kinds[0] for column in columns if column._kinds in ([_POINT], [_COMMA])]
        for column in columns:
            if column._kinds == [_POINT, _COMMA]:
                if len(set(shown)) == 1:
                    column._kinds = shown[:1]
                elif usual == "." and not column._has_commas:
                    column._kinds = [_POINT]

    def convert(self, cells: pa.ChunkedArray) -> pa.ChunkedArray:
        if not self._kinds or (self._has_text and not self._has_values):
            return cells
        if not self._has_values:
            return pa.chunked_array([pa.nulls(len(cells))])
        values, kind = _values(cells), self._kinds[0]
        if self._kinds == [_POINT, _COMMA]:
            unclear = pc.match_substring_regex(values, "[.,]")
            if self._named:
                problem = (
                    "may have a decimal mark or a thousands separator: give the mark as decimal (--decimal)"
                )
                refuse(unclear, cells, self._name, problem)
            else:
                return cells
        if kind is not _COMMA:
            with suppress(pa.ArrowInvalid):
                values[:64].cast(kind.type)  # a cast that fails is slow
                return values.cast(kind.type)
        noise = f"^[+]|[{_SPACES}{'.' if kind is _COMMA else ','}]"
        return pc.replace_substring(pc.replace_substring_regex(values, noise, ""), ",", ".").cast(kind.type)


def _values(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.if_else(pc.is_in(cells, pa.array(NO_VALUE)), None, cells)


def _fits(kind: _Kind, values: pa.Array) -> bool:
    return bool(pc.all(pc.match_substring_regex(values, f"^({kind.pattern})$", ignore_case=True)).as_py())
