import json
import random
from pathlib import Path

import pytest
from rules_rig import STREAMS, feed, rows
from typer.testing import CliRunner

from ettflow import Rules
from ettflow.cli.commands import app
from ettflow.data.files import ordering

SILENCE = "from every a=A -> not B[k == a.k] for 5 sec select a.k insert into Out;"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("a.csv").write_text("t,v,k\n1,0,007\n2,0,y\n20,0,z\n")
    Path("b.jsonl").write_text('{"t": 3, "v": 1, "k": "y"}\n')


def query(text, line, status=0):
    Path("app.siddhi").write_text(STREAMS + text)
    result = CliRunner().invoke(app, ["query", "app.siddhi", *line.split()], catch_exceptions=False)
    assert result.exit_code == status, result.stderr
    return result


def test_rows_go_to_standard_output_and_time_can_run_on():
    result = query(SILENCE, "A=a.csv B=b.jsonl --time t")
    assert result.stdout.splitlines() == ["k,_time", '"007","1970-01-01T00:00:06Z"']
    assert "4 events, 1 row" in result.stderr
    assert "left when time stopped: 1; --until" in result.stderr
    assert len(query(SILENCE, "A=a.csv B=b.jsonl --time t --until 25").stdout.splitlines()) == 3


def test_several_outputs_share_one_table_in_the_order_made():
    text = SILENCE + "from B select v as k, t insert into Other;"
    query(text, "A=a.csv B=b.jsonl --time t -o out.jsonl")
    assert [json.loads(line) for line in Path("out.jsonl").read_text().splitlines()] == [
        {"_stream": "Other", "Out.k": None, "Other.k": 1, "t": 3, "_time": "1970-01-01T00:00:03Z"},
        {"_stream": "Out", "Out.k": "007", "Other.k": None, "t": None, "_time": "1970-01-01T00:00:06Z"},
    ]
    assert query(text, "A=a.csv B=b.jsonl --time t --stream Other").stdout.startswith("k,t,_time")


@pytest.mark.parametrize("time", ["t", "when"])
def test_cutting_and_splitting_the_files_changes_no_row(monkeypatch, time):
    monkeypatch.setattr(ordering, "_BLOCK_ROWS", 3)
    monkeypatch.setattr(ordering, "_SLICE_ROWS", 3)
    rng = random.Random(4)
    events = [(s, {"t": t, "v": 0, "k": "x"}) for s in "BA" for t in sorted(rng.choices(range(30), k=40))]
    for name, part in {"b.csv": events[:40], "a1.csv": events[60:], "a2.csv": events[40:60]}.items():
        Path(name).write_text("t,v,k,when\n" + "".join(f"{row['t']},0,x,{row['t']}\n" for _, row in part))
    text = "from every a=A, b=B select a.t as a, b.t as b insert into Out;"
    printed = query(text, f"B=b.csv A=a1.csv A=a2.csv --time {time} --format json").stdout
    expected = [row[:2] for row in rows(feed(Rules(STREAMS + text), events))]
    assert [(row["a"], row["b"]) for row in json.loads(printed)] == expected
    assert expected


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        ("from A select w insert into O", "a.csv --time t", "app.siddhi: line 1"),
        (SILENCE, "a.csv --time t", "STREAM=a.csv"),
        (SILENCE, "E=a.csv --time t", "no stream 'E'"),
        (SILENCE, "A=none.csv --time t", "none.csv"),
        (SILENCE, "A=a.csv --time ts", "'ts'"),
        (SILENCE, "A=a.csv --time t --stream X", "only into 'Out'"),
        (SILENCE, "A=a.csv --time t -o a.csv", "is an input"),
        (SILENCE, "A=a.csv --time t --max-partial-matches 1", "'query 1'"),
        (
            "define stream S (k int); from S insert into O",
            "a.csv --time t",
            "a.csv: column 'k', line 3: 'y' is not an int",
        ),
    ],
)
def test_bad_input_exits_with_a_message(text, line, message):
    assert message in query(text, line, status=2).stderr
