"""Spreadsheets, which are read whole."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import IO
from zipfile import BadZipFile

import fastexcel
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ettflow.data.arrays import Ints, Mask, as_names
from ettflow.data.files import headers, packing
from ettflow.data.files.headers import Header
from ettflow.data.files.layout import Layout
from ettflow.data.files.source import Batch, Batches, Request
from ettflow.errors import DataError
from ettflow.support.wording import listed

# How fastexcel spells a number that it has rounded to nine decimal places.
_ROUNDED = r"^-?(\d+\.\d{5,8}[1-9]|0|0\.000\d*[1-9])$"
_MOST_ROWS_SEARCHED = 20_000
_ROWS_UNDER_HEADER = 50


def read(stream: IO[bytes], request: Request) -> Batches:
    try:
        content = stream.read()
        if content.startswith(b"PK"):
            packing.check_workbook(stream)
        book = fastexcel.read_excel(content)
        sheet, header, cells = _find_sheet(book, request, headers.ROWS_SEARCHED)
        if not header.suffices(request):
            sheet, header, cells = _find_sheet(book, request, _MOST_ROWS_SEARCHED)
        numbers = cache(
            lambda: book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes="float").to_arrow()
        )
        column = cache(lambda at: _exact(cells, at, numbers))
        tables, places = [], []
        for positions, rows in _exports(cells, header, request):
            tables.append(pa.table({name: column(at).take(rows) for name, at in positions.items()}))
            places.append(rows + 1)
    except (fastexcel.FastExcelError, BadZipFile, RuntimeError) as error:  # the last: a password
        raise DataError(f"it is not a readable spreadsheet: {str(error).splitlines()[0]}") from None
    yield Batch(pa.concat_tables(tables, promote_options="default"), np.concatenate(places), "row")


def _exact(cells: pa.RecordBatch, at: int, numbers: Callable[[], pa.RecordBatch]) -> pa.Array:
    rounded = pc.match_substring_regex(column := cells.column(at), _ROUNDED)
    if not pc.any(rounded).as_py():
        return column
    return pc.if_else(rounded, as_names(numbers().column(at), cells.schema.names[at]), column)


def _exports(
    cells: pa.RecordBatch, header: Header, request: Request
) -> Iterator[tuple[dict[str, int], Ints]]:
    """The positions of the columns, and the rows of events, under each header in the sheet."""
    layout = Layout(_rows(cells[: header.row + _ROWS_UNDER_HEADER]), header, request, "row")
    keep = _anywhere(cells, lambda column: pc.not_equal(pc.utf8_trim_whitespace(column), ""))
    keep[: header.row + 1] = False
    filled = int(keep.sum())
    for text in request.skip:
        keep &= ~_anywhere(cells, partial(pc.match_substring, pattern=text))
    request.note_skipped(filled - int(keep.sum()))
    rows = np.flatnonzero(keep)
    suspects = np.flatnonzero(_anywhere(cells, lambda column: pc.is_in(column, layout.spelled))[rows])
    start = 0

    def row(at: int) -> list[str]:
        return _rows(cells.slice(rows[at], 1))[0]

    for end in [*suspects.tolist(), len(rows)]:
        if (is_last := end == len(rows)) or layout.is_header(row(end)):
            stop = end
            while start < stop and layout.expects_units and layout.passes_over(row(start)):
                start += 1
            while start < stop and not is_last and layout.is_title(row(stop - 1)):
                stop -= 1
            yield layout.positions, rows[start:stop]
            if not is_last:
                layout.begin(row(end), rows[end] + 1)
            start = end + 1


def _anywhere(cells: pa.RecordBatch, test: Callable[[pa.Array], pa.Array]) -> Mask:
    """Which rows have a cell that passes."""
    return np.asarray(np.any([test(column).fill_null(False) for column in cells.columns], axis=0))


def _rows(cells: pa.RecordBatch) -> list[list[str]]:
    return [[cell or "" for cell in row.values()] for row in cells.to_pylist()]


def _find_sheet(
    book: fastexcel.ExcelReader, request: Request, rows: int
) -> tuple[str, Header, pa.RecordBatch]:
    """The one sheet that has the named columns, or the nearest to it."""
    if request.sheet is not None and request.sheet not in book.sheet_names:
        raise DataError(f"there is no sheet {request.sheet!r}; the sheets are {listed(book.sheet_names)}")
    names = request.columns.names
    sheets = []
    for sheet in book.sheet_names if request.sheet is None else [request.sheet]:
        cells = book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes="string").to_arrow()
        sheets.append((sheet, Header.find(_rows(cells[:rows]), names), cells))
    fitting = [sheet for sheet, header, _ in sheets if header.cells and header.found == len(names)]
    if len(fitting) > 1:
        raise DataError(f"the sheets {listed(fitting)} all fit: choose one with sheet (--sheet)")
    best = max(sheets, key=lambda found: (found[1].found, found[2].num_rows))
    if not best[1].cells:
        raise DataError("it is empty")
    return best
