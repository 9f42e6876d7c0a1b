"""A small file that unpacks to something huge is refused before it is read."""

import gzip
import io
import zipfile

import openpyxl
import pytest

from ettflow import DataError
from ettflow.files import Log

SHEET, TEXTS = "xl/worksheets/sheet1.xml", "xl/sharedStrings.xml"


def workbook(path, rows="", **parts):
    """A sheet with the column `id` and one row, then the XML of more `rows`."""
    book = openpyxl.Workbook()
    book.active.append(["id"])
    book.active.append(["a"])
    book.save(plain := io.BytesIO())
    with zipfile.ZipFile(plain) as source, zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as target:
        parts = {name: source.read(name).decode() for name in source.namelist()} | parts
        parts[SHEET] = parts[SHEET].replace("</sheetData>", f"{rows}</sheetData>")
        for name, xml in parts.items():
            target.writestr(name, xml)
    return path


def test_a_gzip_of_endless_rows(tmp_path):
    (path := tmp_path / "log.gz").write_bytes(gzip.compress(b"a,b\n" * 2**18) * 10_000)
    with pytest.raises(DataError, match=r"log\.gz: it unpacks to over 200 times its size"):
        Log(path).table()


def test_a_small_file_may_pack_as_well_as_it_likes(tmp_path):
    (path := tmp_path / "log.gz").write_bytes(gzip.compress(b"a,b\n" + b"x,y\n" * 2**18))
    assert Log(path).table().num_rows == 2**18


def test_a_value_in_the_far_corner_of_a_sheet(tmp_path):
    path = workbook(tmp_path / "log.xlsx", '<row r="1048576"><c r="XFD1048576"><v>1</v></c></row>')
    with pytest.raises(DataError, match="reaches row 1,048,576 and column 16,384"):
        Log(path).table()


def test_a_far_cell_that_is_only_formatted_costs_nothing(tmp_path):
    path = workbook(tmp_path / "log.xlsx", '<row r="1048576"><c r="XFD1048576" s="0"/></row>')
    assert Log(path).table().to_pydict() == {"id": ["a"]}


def test_an_archive_that_is_no_workbook(tmp_path):
    with zipfile.ZipFile(tmp_path / "log.zip", "w") as archive:
        archive.writestr("log.csv", "a,b\n")
    with pytest.raises(DataError, match="zip archive but not xlsx"):
        Log(tmp_path / "log.zip").table()


def test_a_sheet_of_padding(tmp_path):
    with pytest.raises(DataError, match="unpacks to over"):
        Log(workbook(tmp_path / "log.xlsx", " " * 100_000_000)).table()


def test_a_long_text_in_many_cells(tmp_path):
    rows = "".join(f'<row r="{n}"><c r="A{n}" t="s"><v>0</v></c></row>' for n in range(3, 10_000))
    path = workbook(tmp_path / "log.xlsx", rows, **{TEXTS: f"<sst><si><t>{'x' * 30_000}</t></si></sst>"})
    with pytest.raises(DataError, match="unpacks to over"):
        Log(path).table()
