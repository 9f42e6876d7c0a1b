"""A file saved another way gives the same rows as a clean one, or a message that names the cause."""

import bz2
import csv
import gzip
import io
import json
import lzma
import random
import unicodedata
from datetime import UTC, datetime

import openpyxl
import polars as pl
import pyarrow as pa
import pytest

from ettflow import DataError, OptionError
from ettflow.data.times import TimeReader
from ettflow.files import Log
from ettflow.tables import Columns, to_streams, to_table

NAMES = ["case_id", "activity", "timestamp", "dose"]
ROWS = [
    ["NA", "Prüfung", datetime(2019, 12, 5, 10, 30, 20), 9.5],
    ["007", "Naë Dümâ-Guçgîmé, 5€", datetime(2019, 12, 13, 22, 0, 0), None],
    ["1e5", "null", datetime(2019, 12, 14, 0, 5, 1), 1234.0],
]
EXPECTED = [dict(zip(NAMES, [*row[:2], row[2].replace(tzinfo=UTC), row[3]], strict=True)) for row in ROWS]
RECORDS = [dict(zip(NAMES, [*row[:2], row[2].isoformat(), row[3]], strict=True)) for row in ROWS]
COLUMNS = Columns(key=("case_id",), text=("activity",), times=("timestamp",), other=("dose",))


def delimited(separator=",", dates="%Y-%m-%d %H:%M:%S", doses=("9.5", "", "1234"), names=NAMES, end="\n"):
    rows = [[c, f'"{a}"', t.strftime(dates), d] for (c, a, t, _), d in zip(ROWS, doses, strict=True)]
    return "".join(separator.join(row) + end for row in [names, *rows])


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(content := io.BytesIO())
    return content.getvalue()


def written(write):
    write(content := io.BytesIO())
    return content.getvalue()


CLEAN = delimited()
HEADER, *LINES = CLEAN.splitlines(keepends=True)
JSON_LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)
FRAME = pl.DataFrame(ROWS, NAMES, orient="row").with_columns(pl.col("activity").cast(pl.Categorical))
FORMS = {
    "clean": CLEAN,
    "tabs": delimited("\t"),
    "bars": delimited("|"),
    "space after separator": delimited(", "),
    "decimal commas": delimited(";", doses=("9,5", "n/a", "1.234")),
    "thousands": delimited(doses=("9.5", "", '"1,234"')),
    "spaced thousands": delimited(";", doses=("9,5", "", "1\xa0234,0")),
    "crlf": delimited(end="\r\n"),
    "cr": delimited(end="\r"),
    "no last line end": CLEAN.rstrip(),
    "trailing separator": delimited(end=",\n"),
    "trailing separator on rows": HEADER + "".join(line.replace("\n", ",\n") for line in LINES),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": delimited("\t", end="\r\n").encode("utf-16"),
    "utf-16 big-endian": f"\ufeff{CLEAN}".encode("utf-16-be"),
    "utf-16 with no mark": CLEAN.encode("utf-16-le"),
    "utf-8, cut where a sample ends": HEADER
    + "\n" * (2**16 - len(HEADER) - len('NA,"Pr') - 1)
    + "".join(LINES),
    "windows-1252": CLEAN.encode("cp1252"),
    "windows-1252, far down": (HEADER + "\n" * 200_000 + "".join(LINES)).encode("cp1252"),
    "accents apart": unicodedata.normalize("NFD", CLEAN),
    "empty rows": "\n" + HEADER + ",,,\n" + " \n".join(LINES) + "\n,,,\n",
    "title": "Export of activity, by case_id\nactivity;all\n\n" + delimited(";"),
    "long title": "Made in May, by ward, for all\n" * 50 + delimited("\t"),
    "null in the title": "case_id activity timestamp dose \0\n" + CLEAN,
    "sep line": "sep=;\n" + delimited(";"),
    "footer": CLEAN + "\n3 rows\n",
    "joined exports": HEADER + LINES[0] + HEADER + "".join(LINES[1:]),
    "header case": delimited(names=["Case ID", " ACTIVITY", "TimeStamp ", '"Dose"']),
    "newest first": HEADER + "".join(reversed(LINES)),
    "croatian dates": delimited(dates="%d.%m.%Y. %H:%M:%S"),
    "american dates": delimited(dates="%m/%d/%Y %I:%M:%S %p"),
    "month names": delimited(dates="%d %b %Y %H:%M:%S"),
    "gzip": gzip.compress(CLEAN.encode("utf-16")),
    "bzip2": bz2.compress(CLEAN.encode(), 1),
    "xz": lzma.compress(JSON_LINES.encode()),
    "json lines": JSON_LINES,
    "json lines, untidy": JSON_LINES.replace("\n", "\r\n \r\n")
    .replace("case_id", "Case ID")
    .encode("utf-16"),
    "json lines, numbers as text": JSON_LINES.replace("9.5", '"9.5"'),
    "json array": json.dumps(RECORDS),
    "json indented": json.dumps(RECORDS, indent=2, ensure_ascii=False).encode("utf-8-sig"),
    "json objects in a row": "\n".join(json.dumps(record, indent=1) for record in RECORDS),
    "json wrapped": json.dumps({"count": 3, "events": RECORDS}),
    "json columns": json.dumps({name: [record[name] for record in RECORDS] for name in NAMES}),
    "json from pandas": json.dumps({name: {n: r[name] for n, r in enumerate(RECORDS)} for name in NAMES}),
    "parquet": written(FRAME.write_parquet),
    "parquet, gzipped": gzip.compress(written(FRAME.write_parquet)),
    "arrow": written(FRAME.write_ipc),
    "arrow stream": written(FRAME.write_ipc_stream),
    "xlsx": workbook(log=[NAMES, *ROWS]),
    "xlsx, untidy": workbook(
        notes=[["About this export"]],
        log=[["Title"], [], *([None, *row] for row in [[n.upper() for n in NAMES], ROWS[0], [], *ROWS[1:]])],
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_rows(save, form):
    path = save(FORMS[form])
    assert to_table(path, COLUMNS).to_pylist() == EXPECTED
    assert [row for part in Log(path).slices(COLUMNS) for row in part.table.to_pylist()] == EXPECTED


REFUSALS = {
    "": "log: it is empty",
    CLEAN.replace("activity", "step"): "no column 'activity'; the columns are 'case_id', 'step', 'timestamp'",
    "Title\n" + delimited(";", names="abcd"): "the columns are 'a', 'b', 'c', 'd'",
    JSON_LINES.replace("activity", "step"): "no column 'activity'; the columns are 'case_id', .*'step'",
    ",".join(
        [*map(str, range(300)), "case_id,activty,timestamp,dose"]
    ): "the columns are 'activty', 'case_id', '0'",
    CLEAN.replace("dose", "dose,activity"): "'activity' could be any",
    delimited(dates="%m/02/%Y"): r"line 2: '12/02/2019' is ambiguous: day and month.*--time-format",
    delimited(dates="43804.4"): r"line 2: '43804.4' may be a spreadsheet's day number",
    delimited(";", doses=("1.234", "", "5")): r"column 'dose', line 2: '1.234'.*--decimal",
    "Title\n\n"
    + CLEAN.replace("Prü", "two\nlines").replace("12-14", "12-41"): r"line 7: '2019-12-41 00:05:01'",
    JSON_LINES.replace("\n", "\n\n").replace("12-14", "12-41"): r"column 'timestamp', line 5",
    json.dumps(RECORDS).replace("12-14", "12-41"): r"column 'timestamp', record 3",
    workbook(log=[[], NAMES, ROWS[0], ["a", "b", "soon"]]): r"column 'timestamp', row 4: 'soon'",
    workbook(may=[NAMES, *ROWS], june=[NAMES, *ROWS]): "'may', 'june' all fit.*--sheet",
    CLEAN.replace('"', ""): "line 3 has 5 cells, not 4",
    HEADER + "A,cut\n": "line 2 has 2 cells",
    HEADER + "a note\n" + LINES[0]: "line 2 has 1 cells",
    CLEAN.replace("9.5", '"9.5'): "line 2: a quote is not closed",
    CLEAN.replace("1234", '"1234'): "line 4: a quote is not closed",
    bytes(500): "not text.*--encoding",
    delimited("~"): "no column.*'case_id~activity~timestamp~dose'",
    JSON_LINES[:-9]: "line 3 is not JSON",
    JSON_LINES + "[1]\n": r"line 4 is '\[1\]', not an object",
    json.dumps(RECORDS, indent=1)[:-2]: "line 19 is not JSON.*the end",
    '[{"a":' + "[" * 100_000: "nested too deeply",
    gzip.compress(CLEAN.encode())[:-12]: "cut short",
    written(FRAME.write_parquet)[:-20]: "cut short",
    workbook(log=[NAMES])[:-99]: "not a readable spreadsheet",
    '<?xml version="1.0"?><html/>': "not XES",
}


@pytest.mark.parametrize(("content", "message"), REFUSALS.items(), ids=REFUSALS.values())
def test_refusals_name_the_cause(save, content, message):
    with pytest.raises(DataError, match=message):
        to_table(save(content), COLUMNS)


@pytest.mark.parametrize("form", [form for form in FORMS if len(FORMS[form]) < 10_000])
def test_damage_gives_rows_or_a_data_error(save, form):
    content = FORMS[form].encode() if isinstance(FORMS[form], str) else FORMS[form]
    chance = random.Random(form)
    for _ in range(8):
        at = chance.randrange(len(content))
        rest = chance.choice([b"", content[at + 1 :]])
        try:
            table = to_table(save(content[:at] + chance.randbytes(1) + rest), COLUMNS)
        except DataError as error:
            assert "log: " in str(error)
        else:
            assert sorted(table.column_names) == sorted(NAMES)


def test_options_settle_what_is_ambiguous(save):
    assert Log(save(workbook(a=[NAMES], b=[NAMES, *ROWS])), sheet="b").table(COLUMNS).to_pylist() == EXPECTED
    assert Log(save("a\nčaj\n".encode("cp1250")), encoding="cp1250").table()["a"].to_pylist() == ["čaj"]
    assert Log(save(delimited("^")), separator="^").table(COLUMNS).to_pylist() == EXPECTED
    path = save("a;b\n1.234;43804.4375\n")
    assert [Log(path, decimal=mark).table()["a"][0].as_py() for mark in ".,"] == [1.234, 1234]
    times = to_table(path, Columns(times=("b",), reader=TimeReader(time_format="excel")))["b"]
    assert times.to_pylist() == [datetime(2019, 12, 5, 10, 30, tzinfo=UTC)]
    with pytest.raises(OptionError, match="encoding"):
        Log(path, encoding="klingon")


@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize("note", ["a|b|c|d|e", "a;b;c;d", "1,2,3,4", "it's", "C:\\logs\\", '{"a":1,"b":2}'])
def test_other_separators_in_cells_do_not_mislead(save, separator, note):
    text = io.StringIO("Report, May\n\n")
    text.seek(0, io.SEEK_END)
    csv.writer(text, delimiter=separator).writerows([["id", "note"], *([f"k{n}", note] for n in range(200))])
    assert to_table(save(text.getvalue()), Columns(text=("id", "note")))["note"].to_pylist() == [note] * 200


@pytest.mark.parametrize("separator", ";\t|")
@pytest.mark.parametrize("names", [(), ("id", "heat, C")])
def test_commas_in_names_and_numbers_do_not_mislead(save, separator, names):
    path = save("id|heat, C\nk1|20,5\nk2|21,5\n".replace("|", separator))
    assert to_table(path, Columns(text=names)).column_names == ["id", "heat, C"]


@pytest.mark.parametrize("names", [(), ("id", "heat")])
def test_a_comma_in_a_title_does_not_mislead(save, names):
    path = save("Heat, by id\n\nid;heat;room\nk1;20,5;a\nk2;21,5;b\n")
    assert to_table(path, Columns(text=names))["id"].to_pylist() == ["k1", "k2"]


@pytest.mark.parametrize("separator", ";\t|")
@pytest.mark.parametrize(
    "title", ["Heat, by id", "Heat, by id\nBy Ann, 3 May\nPlant", "Title||\nHeat, by id"]
)
@pytest.mark.parametrize("names", [(), ("id",)])
@pytest.mark.parametrize("end", ["\n", "|\n"])
def test_commas_in_titles_names_and_numbers_at_once_do_not_mislead(save, separator, title, names, end):
    path = save(f"{title}\nid|heat, C|room\n{f'k1|20,5|hall{end}' * 20}".replace("|", separator))
    assert to_table(path, Columns(text=names, all=True))["room"].to_pylist() == ["hall"] * 20


def test_a_list_in_every_row_does_not_mislead(save):
    assert to_table(save("id,tags\n" + "k1,a|b|c\n" * 40)).column_names == ["id", "tags"]


def test_a_lone_column_is_not_split_at_its_values(save):
    assert to_table(save("tags\na|b\nc|d\n"), Columns(text=("tags",)))["tags"].to_pylist() == ["a|b", "c|d"]


def test_other_columns_get_the_one_type_that_fits_them_whole(save):
    rows = "1,1,7,true,NA,,1\n" * 500 + "2,2.5,007,FALSE,NA,,12345678901234567890\n"
    table = to_table(save("whole,real,id,flag,country,nothing,long\n" + rows))
    assert list(table.to_pylist()[-1].values()) == [2, 2.5, "007", False, "NA", None, "12345678901234567890"]
    assert table["whole"].type == pa.int64()


def test_json_ids_of_any_type_and_nested_fields(save):
    ids = [0.5, 5.0, 2**60 + 1]
    path = save("".join(json.dumps({"id": id, "at": {"room": "a"}}) + "\n" for id in ids))
    assert to_table(path, Columns(text=("id",)))["id"].to_pylist() == ["0.5", "5", str(2**60 + 1)]
    assert to_table(path, Columns(text=("at.room",))).to_pydict() == {"at.room": ["a"] * 3}


def test_a_spreadsheet_keeps_the_digits_of_its_numbers(save):
    table = to_table(
        save(workbook(log=[["id", "x"], [7, 1.23456789e-7], ["0", 1e-12]])), Columns(("id",), all=True)
    )
    assert table.to_pydict() == {"id": ["7", "0"], "x": [1.23456789e-7, 1e-12]}


def test_a_row_with_only_other_cells_is_kept_to_be_counted_as_skipped(save):
    assert to_table(save("a,b\nx,1\n,2\n,\n"), Columns(text=("a",)))["a"].to_pylist() == ["x", None]


def test_a_stream_among_others_need_not_have_every_column(save):
    streams = to_streams({"all": save(CLEAN), "few": save("timestamp,case_id\n1,007\n", "few")}, COLUMNS)
    assert streams["all"].to_pylist() == EXPECTED
    assert streams["few"]["case_id"].to_pylist() == ["007"]


def test_optional_columns_are_text_where_present(save):
    columns = Columns(text=("id", "absent"), all=True, optional=True)
    assert to_table(save("id,n\n1e5,1e5\n"), columns).to_pylist() == [{"id": "1e5", "n": 100_000}]


def test_a_file_with_no_rows_and_one_that_is_not_there(save, tmp_path):
    for content in (HEADER, "[]", written(FRAME.clear().write_parquet)):
        assert to_table(save(content), COLUMNS).shape == (0, 4)
    with pytest.raises(DataError, match=r"absent\.csv: No such file"):
        to_table(tmp_path / "absent.csv")
