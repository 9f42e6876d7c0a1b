import csv
import json
from datetime import timedelta

import pyarrow as pa
import pyarrow.parquet
import pytest

from ettflow import OptionError
from ettflow.files import write, writing

TABLE = pa.table(
    {
        "key": pa.array(['a "b"\n', None]).dictionary_encode(),
        "time": pa.array([10**10, 1_500_000_001], pa.timestamp("ns", "UTC")),
        "gap": [timedelta(seconds=1.5), None],
        "outputs": [["x", "é"], []],
        "score": [0.5, float("inf")],
    }
)
AS_JSON = [
    {"key": 'a "b"\n', "time": "1970-01-01T00:00:10Z", "gap": 1.5, "outputs": ["x", "é"], "score": 0.5},
    {"key": None, "time": "1970-01-01T00:00:01.500000001Z", "gap": None, "outputs": [], "score": None},
]


def write_in_pieces(path):
    with writing(path) as writer:
        for piece in (TABLE[:0], TABLE[:1], TABLE[1:]):
            writer.write(piece)
    return path


def csv_rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


def test_each_format(tmp_path):
    assert json.loads(write_in_pieces(tmp_path / "a.json").read_bytes()) == AS_JSON
    assert list(map(json.loads, write_in_pieces(tmp_path / "a.jsonl").read_bytes().splitlines())) == AS_JSON
    assert pyarrow.parquet.read_table(write_in_pieces(tmp_path / "a.parquet"))[1:] == TABLE[1:].set_column(
        0, "key", pa.nulls(1, pa.string())
    )
    assert csv_rows(write_in_pieces(tmp_path / "a.CSV"))[:2] == [
        TABLE.column_names,
        ['a "b"\n', "1970-01-01T00:00:10Z", "1.5", '["x", "é"]', "0.5"],
    ]


def test_formulas_stay_text_in_a_spreadsheet(tmp_path):
    formulas = ["=1+1", "+1", "-1+1", "@SUM(A1)", "\t=1", "\r=1", " =1"]
    write(pa.table({"=name": [*formulas, "-5", "a=b", "a;=1"]}), tmp_path / "a.csv")
    expected = [*(f"'{text}" for text in ["=name", *formulas]), "-5", "a=b", "a;'=1"]
    assert [cell for (cell,) in csv_rows(tmp_path / "a.csv")] == expected


def test_a_table_to_read_is_aligned_and_inert(capsys):
    write(pa.table({"key": ["\x1b[2J", "机器"], "n": [1, 100]}), format="table")
    assert capsys.readouterr().out.splitlines() == ["key          n", "\\u001b[2J    1", "机器       100"]


def test_a_failure_leaves_the_old_file(tmp_path):
    (path := tmp_path / "a.csv").write_text("old")
    with pytest.raises(KeyboardInterrupt), writing(path) as writer:
        writer.write(TABLE)
        raise KeyboardInterrupt
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_an_unknown_ending_is_refused(tmp_path):
    with pytest.raises(OptionError, match=r"\.csv, \.jsonl"):
        write(TABLE, tmp_path / "a.txt")
