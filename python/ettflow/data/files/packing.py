"""Limits on what a small workbook may unpack to, checked before a reader spends memory on it."""

import re
import zipfile
from collections.abc import Iterator
from typing import IO

import numpy as np

from ettflow.data.files.compression import HARMLESS_BYTES, MOST_PACKING
from ettflow.errors import DataError

_MOST_WORKBOOK_BYTES = 2**31
_MOST_CELLS = 50_000_000

_FILLED_CELL = re.compile(rb"""[<:]c [^<>]*?\br=["']([A-Z]{1,7})(\d{1,10})["'][^<>]*(?<!/)>""")
_SHARED_CELL = re.compile(rb"""t=["']s["'][^<>]*>\s*<(?:\w+:)?v>(\d{1,9})""")
_SHARED_TEXT = re.compile(rb"<(?:\w+:)?si\b")
_WINDOW = 2**22


def check_workbook(file: IO[bytes]) -> None:
    """The xlsx reader holds a sheet as one full grid, and ends the process if memory for it is lacking."""
    with zipfile.ZipFile(file) as book:
        if "xl/workbook.xml" not in map(str.lower, book.namelist()):
            raise DataError("it is a zip archive but not xlsx: unpack it, or save it as xlsx or CSV")
        members = book.infolist()
        size = sum(member.file_size for member in members)
        limit = min(HARMLESS_BYTES + MOST_PACKING * file.seek(0, 2), _MOST_WORKBOOK_BYTES)
        cells, lengths = 0, np.zeros(1, np.int64)
        for member in sorted(members, key=lambda member: not _holds_texts(member)):
            if size > limit:
                break
            with book.open(member) as part:
                xml = part.read(member.file_size + 1)  # fails if the part is longer than it claims
            if _holds_texts(member):
                starts = [text.start() for text in _SHARED_TEXT.finditer(xml)]
                lengths = np.diff(starts or [0], append=len(xml))
                continue
            for used in _found(_SHARED_CELL, xml):  # a text is stored once, and copied into each of its cells
                size += int(lengths.take(list(map(int, used)), mode="clip").sum())
            rows, columns = _extent(xml)
            if (cells := cells + rows * columns) > _MOST_CELLS:
                raise DataError(
                    f"it has over {_MOST_CELLS:,} cells, as a sheet reaches row {rows:,} and column "
                    f"{columns:,}: delete any stray cells, or save the sheet as CSV"
                )
    if size > limit:
        raise DataError(f"it unpacks to over {limit:,} bytes: save the sheet as CSV")


def _holds_texts(member: zipfile.ZipInfo) -> bool:
    return member.filename.lower().endswith("sharedstrings.xml")


def _extent(xml: bytes) -> tuple[int, int]:
    """The last row and the last column in which a sheet has a value."""
    rows = columns = 0
    for cells in _found(_FILLED_CELL, xml):
        letters, numbers = map(set, zip(*cells, strict=True))
        rows, columns = max(rows, *map(int, numbers)), max(columns, *map(_column_number, letters))
    return rows, columns


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * int(26**place) for place, letter in enumerate(reversed(letters)))


def _found(pattern: re.Pattern[bytes], xml: bytes) -> Iterator[list[bytes]]:
    """The matches, some at a time. The windows overlap by more than a cell's tag."""
    return filter(None, (pattern.findall(xml, at, at + _WINDOW + 256) for at in range(0, len(xml), _WINDOW)))
