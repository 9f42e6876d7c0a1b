"""CSV and its kin. Arrow reads the stretches that have one full row a line, and `csv` the rest."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from typing import IO

import clevercsv
import numpy as np
import pyarrow as pa
import pyarrow.csv

from ettflow._core import folded
from ettflow.data.arrays import Ints
from ettflow.data.files import headers
from ettflow.data.files.headers import Header
from ettflow.data.files.source import Batch, Batches, Request, decoded, next_line, whole_lines
from ettflow.errors import DataError
from ettflow.support.wording import quoted

_SEPARATORS = ",;\t|"
# The detector's time grows much faster than its sample.
_SAMPLE_LINES, _SAMPLE_CHARACTERS = 8, 2048


def read(stream: IO[bytes], request: Request) -> Batches:
    with decoded(stream, request.encoding) as text:
        head = list(islice(iter(lambda: next_line(text), ""), headers.ROWS_SEARCHED))
        if head and head[0].count("\0") > len(head[0]) // 4:
            raise DataError("it is not text, or its encoding must be given (--encoding)")
        separator = request.separator or _separator(head, request.columns.names)
        header, line = _find_header(head, separator, request)
        try:
            grid = _Grid(header, separator, request, line)
        except DataError as error:
            if set("".join(header.cells)).isdisjoint(_SEPARATORS):
                raise
            raise DataError(
                f"{error}. If the separator is not {separator!r}, give it (--separator)"
            ) from None
        for block in chain(["".join(head[line:])], whole_lines(text)):
            table, lines = grid.regular(block) or grid.irregular(block, text)
            keep = header.is_data(table, grid.positions)
            if not keep.all():
                table, lines = table.filter(keep), lines[keep]
            yield Batch(table, lines, decimal=None if separator == ";" else ".")


def _separator(head: list[str], names: Sequence[str]) -> str:
    """Detected from the line that mentions most of the named columns, since titles above it would mislead."""
    lines = [line for line in head if line.strip()]
    mentions = [sum(map(folded(line).__contains__, map(folded, names))) for line in lines]
    start = mentions.index(max(mentions)) if lines else 0
    sample = "".join(lines[start : start + _SAMPLE_LINES])[:_SAMPLE_CHARACTERS]
    dialect = clevercsv.Detector().detect(sample.replace("\0", ""), delimiters=_SEPARATORS)
    return (dialect and dialect.delimiter) or ","  # a lone column has none


def _find_header(head: list[str], separator: str, request: Request) -> tuple[Header, int]:
    """The row that holds the named columns, and the line on which it ends."""
    reader = csv.reader(head, delimiter=separator, skipinitialspace=True)
    rows, ends = [], []
    with suppress(csv.Error):  # the rows so far may hold the header, and a fault below it is told later
        for row in reader:
            rows.append(row)
            ends.append(reader.line_num)
    header = Header.find(rows, request.columns.names)
    if not header.cells:
        raise DataError("it is empty")
    return header, ends[header.row]


class _Grid:
    """Splits the blocks of text below a header, in turn, into the chosen columns and their line numbers."""

    def __init__(self, header: Header, separator: str, request: Request, line: int) -> None:
        self.positions = headers.select(header.cells, request)
        self._separator, self._width, self._line = separator, len(header.cells), line
        named = [at for name, at in self.positions.items() if name in request.columns.names]
        self._least_width = max(named, default=0) + 1
        self._empty_row = re.compile(f'\n[ \t"{re.escape(separator)}]*\n')
        self._footer: DataError | None = None
        self._extra: int | None = None  # how many empty cells every row has beyond the header's

    def regular(self, block: str) -> tuple[pa.Table, Ints] | None:
        last_line = block[block.rfind("\n", 0, -1) + 1 :]
        if self._footer or last_line.count('"') % 2 or ('"' in block and f'{self._separator} "' in block):
            return None
        if self._extra or self._empty_row.search(f"\n{block}"):
            return None
        names = [str(position) for position in range(self._width)]
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(content := block.encode()),
                pyarrow.csv.ReadOptions(column_names=names, block_size=len(content) + 1, use_threads=False),
                pyarrow.csv.ParseOptions(delimiter=self._separator, ignore_empty_lines=False),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.string()),
                    include_columns=[names[position] for position in dict.fromkeys(self.positions.values())],
                    check_utf8=False,
                ),
            )
        except pa.ArrowInvalid:
            return None
        if table.num_rows != block.count("\n") + (not block.endswith("\n")):
            return None
        self._extra = 0
        first, self._line = self._line + 1, self._line + table.num_rows
        chosen = {name: table[names[position]] for name, position in self.positions.items()}
        return pa.table(chosen), np.arange(first, self._line + 1)

    def irregular(self, block: str, rest: IO[str]) -> tuple[pa.Table, Ints]:
        """Reads on into `rest` if the block ends inside a cell."""
        pending = io.StringIO(block).readlines()[::-1]
        record: list[str] = []

        def lines() -> Iterator[str]:
            while line := pending.pop() if pending else next_line(rest) if record else "":
                record.append(line)
                yield line

        rows, places = [], []
        try:
            for row in csv.reader(lines(), delimiter=self._separator, skipinitialspace=True):
                if len(record) > 1 or record[0].count('"') % 2:
                    list(csv.reader(record, delimiter=self._separator, skipinitialspace=True, strict=True))
                if self._is_row(row, record[0]):
                    rows.append(row + [""] * (self._width - len(row)))
                    places.append(self._line + 1)
                self._line += len(record)
                record.clear()
        except csv.Error as error:
            raise DataError(
                f"line {self._line + 1}: a quote is not closed in {quoted(record[0].strip())} ({error})"
            ) from None
        cells = {
            name: pa.array([row[at] for row in rows], pa.string()) for name, at in self.positions.items()
        }
        return pa.table(cells), np.array(places, np.int64)

    def _is_row(self, cells: list[str], line: str) -> bool:
        """Whether these are an event's cells. Those after the last named column may be missing."""
        if not "".join(cells).strip():
            return False
        # Only a separator at the end of every row is harmless. In one row it has shifted the cells.
        extra = max(len(cells) - self._width, 0)
        fits = self._extra in (None, extra) and not "".join(cells[self._width :]).strip()
        if fits and len(cells) >= self._least_width:
            if self._footer:
                raise self._footer
            self._extra = extra
            return True
        if line.startswith("#"):
            return False
        error = DataError(
            f"line {self._line + 1} has {len(cells)} cells, not {self._width + (self._extra or 0)}: "
            f"{quoted(line.strip())}"
        )
        if len(cells) > 1 or sum(map(line.count, _SEPARATORS)) >= self._width - 1:
            raise error
        self._footer = self._footer or error  # a note such as "150 rows" is a fault only if rows follow it
        return False
