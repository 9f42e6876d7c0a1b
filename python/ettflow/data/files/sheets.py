"""Spreadsheets, which are read whole."""

from typing import IO
from zipfile import BadZipFile

import fastexcel
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ettflow.data.arrays import as_names
from ettflow.data.files import headers, packing
from ettflow.data.files.headers import Header
from ettflow.data.files.source import Batch, Batches, Request
from ettflow.errors import DataError
from ettflow.support.wording import listed

# How fastexcel spells a number that it has rounded to nine decimal places.
_ROUNDED = r"^-?(\d+\.\d{5,8}[1-9]|0|0\.000\d*[1-9])$"


def read(stream: IO[bytes], request: Request) -> Batches:
    try:
        content = stream.read()
        if content.startswith(b"PK"):
            packing.check_workbook(stream)
        book = fastexcel.read_excel(content)
        sheet, header, cells = _find_sheet(book, request)
        positions = headers.select(header.cells, request)
        table = pa.table({name: cells.column(position) for name, position in positions.items()})
        rounded = {name: pc.match_substring_regex(table[name], _ROUNDED) for name in positions}
        if any(pc.any(mask).as_py() for mask in rounded.values()):
            numbers = book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes="float").to_arrow()
            exact = {name: as_names(numbers.column(position), name) for name, position in positions.items()}
            table = pa.table(
                {name: pc.if_else(rounded[name], exact[name], table[name]) for name in positions}
            )
    except (fastexcel.FastExcelError, BadZipFile, RuntimeError) as error:  # the last: a password
        raise DataError(f"it is not a readable spreadsheet: {str(error).splitlines()[0]}") from None
    rows = np.arange(1, table.num_rows + 1)
    filled = [pc.not_equal(pc.utf8_trim_whitespace(column), "").fill_null(False) for column in cells.columns]
    keep = header.is_data(table, positions) & (rows > header.row + 1) & np.any(filled, axis=0)
    yield Batch(table.filter(keep), rows[keep], "row")


def _find_sheet(book: fastexcel.ExcelReader, request: Request) -> tuple[str, Header, pa.RecordBatch]:
    """The one sheet that has the named columns, or the nearest to it."""
    if request.sheet is not None and request.sheet not in book.sheet_names:
        raise DataError(f"there is no sheet {request.sheet!r}; the sheets are {listed(book.sheet_names)}")
    names = request.columns.names
    sheets = []
    for sheet in book.sheet_names if request.sheet is None else [request.sheet]:
        cells = book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes="string").to_arrow()
        head = [[cell or "" for cell in row.values()] for row in cells[: headers.ROWS_SEARCHED].to_pylist()]
        sheets.append((sheet, Header.find(head, names), cells))
    fitting = [sheet for sheet, header, _ in sheets if header.cells and header.found == len(names)]
    if len(fitting) > 1:
        raise DataError(f"the sheets {listed(fitting)} all fit: choose one with sheet (--sheet)")
    best = max(sheets, key=lambda found: (found[1].found, found[2].num_rows))
    if not best[1].cells:
        raise DataError("it is empty")
    return best
