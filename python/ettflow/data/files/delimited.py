"""CSV and its kin. Arrow reads the stretches that have one full row a line, and `csv` the rest."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ettflow._core import folded
from ettflow.data.arrays import Ints
from ettflow.data.derived import stems
from ettflow.data.files import headers
from ettflow.data.files.headers import Header
from ettflow.data.files.layout import Layout
from ettflow.data.files.source import SKIP_ADVICE, Batch, Batches, Request, decoded, next_line, whole_lines
from ettflow.errors import DataError
from ettflow.support.wording import quoted

# Those that a name is least likely to hold come first.
_SEPARATORS = "\t;|,"
_QUOTED = re.compile('"[^"]*"')
_BYTE_ORDER_MARK = "\ufeff"  # each of several joined files may begin with one
_HEADERS_TRIED, _LINES_COMPARED = 8, 16
# A later header has a known name in nearly every column, so a few show it.
_COLUMNS_WATCHED, _MOST_LONE_NAMES = 3, 500


def read(stream: IO[bytes], request: Request) -> Batches:
    with decoded(stream, request.encoding) as text:
        head = list(islice(iter(lambda: next_line(text), ""), headers.ROWS_SEARCHED))
        if head and head[0].count("\0") > len(head[0]) // 4:
            raise DataError("it is not text, or its encoding must be given (--encoding)")
        separator, rows, ends, header = _top(head, request)
        is_whole = len(head) < headers.ROWS_SEARCHED
        if not is_whole and (not header.suffices(request) or header.row > len(rows) // 2):
            head += io.StringIO(next(whole_lines(text), "")).readlines()
            separator, rows, ends, header = _top(head, request)
        if not header.cells:
            raise DataError("it is empty")
        try:
            layout = Layout(rows, header, request, "line")
        except DataError as error:
            advice = ""
            if not header.found and next_line(text):
                advice = f". Only the first {len(head):,} lines were searched for the header"
            if not set("".join(header.cells)).isdisjoint(_SEPARATORS):
                advice += f". If the separator is not {separator!r}, give it (--separator)"
            raise DataError(f"{error}{advice}") from None
        grid = _Grid(layout, separator, request, line := ends[header.row])
        for lines_read in chain(["".join(head[line:])], whole_lines(text)):
            block = lines_read if layout.is_bare else grid.past_titles(lines_read, text)
            table, lines = grid.regular(block) or grid.irregular(block, text)
            yield Batch(table, lines, decimal=None if separator == ";" else ".")
        grid.finish()


def _separator(head: list[str], names: Sequence[str]) -> str:
    """The one on which most rows agree with the header, since a title or a value alone would mislead.

    The header is among the lines that mention most of the named columns.
    """
    lines = [line for line in head if line.strip()]
    words = [folded(word) for name in names for word in {name, *stems(name)}]
    mentions = [sum(map(folded(line).__contains__, words)) for line in lines]
    most = max(mentions, default=0)
    places = [at for at, count in enumerate(mentions) if count == most][:_HEADERS_TRIED]
    votes = dict.fromkeys(_SEPARATORS, 0)
    for at in places:
        end = min(places[-1], at + _HEADERS_TRIED) + _LINES_COMPARED
        header, *rows = _QUOTED.sub('"', "".join(lines[at:end])).split("\n")
        for separator in filter(header.__contains__, _SEPARATORS):
            net = sum(1 if _agrees(row, header, separator) else -1 for row in (header, *rows) if row)
            votes[separator] = max(votes[separator], net, bool(most))
    return max(votes, key=votes.__getitem__) if any(votes.values()) else ","  # a lone column has none


def _agrees(row: str, header: str, separator: str) -> bool:
    width = header.count(separator)
    # A title's comma has a space after it, and a number's has none.
    is_spaced_alike = separator != "," or (", " in row) == (", " in header)
    has_empty_end = row.rstrip('"').endswith(separator)
    return is_spaced_alike and row.count(separator) in (width, width + has_empty_end)


def _top(head: list[str], request: Request) -> tuple[str, list[list[str]], list[int], Header]:
    """The separator, the rows of these lines, the line on which each ends, and the likeliest header."""
    separator = request.separator or _separator(head, request.columns.names)
    reader = csv.reader(head, delimiter=separator, skipinitialspace=True)
    rows, ends = [], []
    with suppress(csv.Error):  # the rows so far may hold the header, and a fault below it is told later
        for row in reader:
            rows.append(row)
            ends.append(reader.line_num)
    return separator, rows, ends, Header.find(rows, request.columns.names)


def _has_blank(cells: pa.ChunkedArray) -> bool:
    return bool(pc.min(pc.binary_length(cells)).as_py() == 0 or pc.any(pc.ascii_is_space(cells)).as_py())


class _Grid:
    """Splits the blocks of text below a header, in turn, into the chosen columns and their line numbers."""

    def __init__(self, layout: Layout, separator: str, request: Request, line: int) -> None:
        self._layout, self._separator, self._request, self._line = layout, separator, request, line
        self._empty_row = re.compile(f'\n[ \t"{re.escape(separator)}]*\n')
        self._skipped = 0
        self._begin()

    def _begin(self) -> None:
        """At the top of each export."""
        self._width = len(self._layout.cells)
        self._least_width = max(self._layout.places_of(self._request.columns.names), default=0) + 1
        self._watched = list(self._layout.positions)[:_COLUMNS_WATCHED]
        self._misfit: DataError | None = None  # a fault only if rows follow it
        self._last_misfit: DataError | None = None  # a fault unless a header follows it
        self._extra: int | None = None  # how many empty cells every row has beyond the header's

    def finish(self) -> None:
        if self._last_misfit:
            raise self._last_misfit
        self._request.note_skipped(self._skipped)

    def past_titles(self, block: str, rest: IO[str]) -> str:
        """Reads on while a block ends in what may be a title, which only the header after it shows."""
        lines, last = [block], block[block.rfind("\n", 0, -1) + 1 :]
        with suppress(csv.Error):  # told of when the line is read
            while last and len(lines) < headers.ROWS_SEARCHED:
                if "".join(row := next(self._rows([last]))).strip() and not self._layout.is_title(row):
                    break
                lines.append(last := next_line(rest))
        return "".join(lines)

    def regular(self, block: str) -> tuple[pa.Table, Ints] | None:
        layout, last_line = self._layout, block[block.rfind("\n", 0, -1) + 1 :]
        if self._misfit or last_line.count('"') % 2 or ('"' in block and f'{self._separator} "' in block):
            return None
        if self._extra or self._request.skips(block):
            return None
        if layout.expects_units or (layout.has_annotations and (block[:1] == "#" or "\n#" in block)):
            return None
        names = [str(position) for position in range(self._width)]
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(content := block.encode()),
                pyarrow.csv.ReadOptions(column_names=names, block_size=len(content) + 1, use_threads=False),
                pyarrow.csv.ParseOptions(delimiter=self._separator, ignore_empty_lines=False),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.string()),
                    include_columns=[
                        names[position] for position in dict.fromkeys(layout.positions.values())
                    ],
                    check_utf8=False,
                ),
            )
        except pa.ArrowInvalid:
            return None
        if table.num_rows != block.count("\n") + (not block.endswith("\n")):
            return None
        table = pa.table({name: table[names[position]] for name, position in layout.positions.items()})
        # The search is slow, and only a column with a blank cell calls for it.
        if all(_has_blank(column) for column in table.columns[:1]) and self._empty_row.search(f"\n{block}"):
            return None
        if (repeats := self._repeated_headers(table, block)) is None:
            return None
        self._extra = 0
        first, self._line = self._line + 1, self._line + table.num_rows
        lines = np.arange(first, self._line + 1)
        if not repeats:
            return table, lines
        kept = np.delete(np.arange(table.num_rows), repeats)
        return table.take(kept), lines[kept]

    def _repeated_headers(self, table: pa.Table, block: str) -> list[int] | None:
        """The rows that are the header again. None if an export begins that needs more than dropping one."""
        layout, repeats = self._layout, []
        masks = [pc.is_in(table[name], layout.spelled) for name in self._watched]
        if not any(pc.any(mask).as_py() for mask in masks):
            return []
        lines, hits = block.split("\n"), np.sum(masks, axis=0)
        # One name alone in many rows is a value, such as the tag `state`.
        least = min(2, len(masks)) if np.count_nonzero(hits == 1) > _MOST_LONE_NAMES else 1
        for at in np.flatnonzero(hits >= least).tolist():
            try:
                row = next(self._rows([lines[at].lstrip(_BYTE_ORDER_MARK)]))
            except csv.Error:
                return None
            if layout.is_header(row):
                if row != layout.cells or not layout.is_bare:
                    return None
                repeats.append(at)
        return repeats

    def irregular(self, block: str, rest: IO[str]) -> tuple[pa.Table, Ints]:
        """Reads on into `rest` if the block ends inside a cell."""
        pending = io.StringIO(block).readlines()[::-1]
        record: list[str] = []

        def lines() -> Iterator[str]:
            while line := pending.pop() if pending else next_line(rest) if record else "":
                if not record and self._request.skip and self._request.skips(line):
                    self._line, self._skipped = self._line + 1, self._skipped + 1
                    continue
                record.append(line := line.lstrip(_BYTE_ORDER_MARK))
                yield line

        layout, tables = self._layout, []
        rows: list[list[str]] = []
        places: list[int] = []
        try:
            for row in self._rows(lines()):
                if len(record) > 1 or record[0].count('"') % 2:
                    list(self._rows(record, strict=True))
                if layout.is_header(row):
                    while rows and layout.is_title(rows[-1]):
                        del rows[-1], places[-1]
                    tables.append(self._table(rows))
                    rows = []
                    layout.begin(row, self._line + 1)
                    self._begin()
                elif self._is_row(row, record[0]):
                    rows.append(row + [""] * (self._width - len(row)))
                    places.append(self._line + 1)
                self._line += len(record)
                record.clear()
        except csv.Error as error:
            raise DataError(
                f"line {self._line + 1}: a quote is not closed in {quoted(record[0].strip())} ({error})"
            ) from None
        table = pa.concat_tables([*tables, self._table(rows)], promote_options="default")
        return table, np.array(places, np.int64)

    def _rows(self, lines: Iterable[str], strict: bool = False) -> Iterator[list[str]]:
        return csv.reader(lines, delimiter=self._separator, skipinitialspace=True, strict=strict)

    def _table(self, rows: list[list[str]]) -> pa.Table:
        positions = self._layout.positions.items()
        return pa.table({name: pa.array([row[at] for row in rows], pa.string()) for name, at in positions})

    def _is_row(self, cells: list[str], line: str) -> bool:
        """Whether these are an event's cells. Those after the last named column may be missing."""
        if not "".join(cells).strip() or (not self._layout.is_bare and self._layout.passes_over(cells)):
            return False
        # Only a separator at the end of every row is harmless. In one row it has shifted the cells.
        extra = max(len(cells) - self._width, 0)
        fits = self._extra in (None, extra) and not "".join(cells[self._width :]).strip()
        if fits and len(cells) >= self._least_width:
            if self._misfit:
                raise self._misfit
            self._extra = extra
            return True
        if line.startswith("#"):
            return False
        error = DataError(
            f"line {self._line + 1} has {len(cells)} cells, not {self._width + (self._extra or 0)}: "
            f"{quoted(line.strip())}. {SKIP_ADVICE}"
        )
        if len(cells) > 1 or sum(map(line.count, _SEPARATORS)) >= self._width - 1:  # not a note
            if not self._layout.opens_as_title(cells):
                raise error
            self._last_misfit = self._last_misfit or error
        self._misfit = self._misfit or error
        return False
