"""The mined text runs unchanged, on raw events, and gives the same alerts everywhere."""

import json
import os
import pty
import re
import signal
import subprocess
import sys

import polars as pl
import pyarrow.compute as pc
import pytest
from engine_rig import RULES, T
from failures import COLUMNS, JAM, RETRIES, START, plant
from logs import column
from typer.testing import CliRunner

import ettflow
from ettflow.cli.commands import app

EVENTS = plant(15, causes=[JAM, RETRIES])
LATER = plant(6, 120, [JAM, RETRIES], seed=2)
AWKWARD = {"door_open": 'it\'s """open"', "feed_slow": "slow\r\n-- feed\\", "torque_high": "*/ é\u202e`"}
USER = pl.format("u{}", pl.col("ts") % 7).str.replace_many(list("0123456"), list("abcdefg"))


def mine(events, **options):
    return ettflow.mine(events, **COLUMNS | {"label": "fault", "before": "1h"} | options)


def alerts_of(table):
    return [(row["key"], round(row["time"].timestamp()), row["label"]) for row in table.to_pylist()]


def ettflow_command(*words):
    result = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return result


SHAPES = {
    "plain": (lambda events: events, {}),
    "awkward": (
        lambda events: events.select(
            pl.col("machine").alias("from"),
            pl.col("code").replace(AWKWARD).alias("the `code`"),
            "ts",
            pl.col("fault").replace("jam", "it's\nEvent"),
        ),
        {"key": "from", "symbol": "the `code`"},
    ),
    "bins and two keys": (
        lambda events: events.with_columns(
            line=pl.lit("a|b"),
            code=pl.col("code").replace_strict([*JAM[1], "retry"], [1.5, 2.5, 3.5, 4.5], default=0),
        ),
        {"key": ["line", "machine"], "symbol": ettflow.Bins("code", edges=[1, 2, 3, 4])},
    ),
    "changes": (
        lambda events: pl.concat([events, events.with_columns(fault=None)]).sort("ts", "machine", "code"),
        {"preprocess": [ettflow.Changes("code", key="machine")]},
    ),
    # Each kind of line keeps the name in its first, which differs between the two logs.
    "templates": (
        lambda events: events.with_columns(message=pl.format("{} was set by hand for {}", "code", USER)).drop(
            "code"
        ),
        {"symbol": "template", "preprocess": [ettflow.Template()]},
    ),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_the_library_the_command_and_the_daemon_agree(shape, bench, tmp_path):
    reshape, options = SHAPES[shape]
    found, later = mine(reshape(EVENTS), **options), reshape(LATER).drop("fault")
    expected = alerts_of(found.detect(later))
    assert len(expected) >= 8
    found.save(tmp_path / "r.siddhi")

    rules, got = ettflow.Rules.from_file(tmp_path / "r.siddhi"), []
    assert rules.warnings == ()
    for part in later.iter_slices(999):
        [rows] = rules.process(part, time="ts").values()
        got += alerts_of(rows.rename_columns({"_time": "time"}))
        rules = ettflow.loads(rules.to_bytes())
    assert got == expected

    later.write_ndjson(tmp_path / "later.jsonl")
    printed = ettflow_command(
        "query", tmp_path / "r.siddhi", tmp_path / "later.jsonl", "--time", "ts", "--format", "jsonl"
    )
    rows = list(map(json.loads, printed.stdout.splitlines()))
    assert [(row["key"], row["label"]) for row in rows] == [(key, label) for key, _, label in expected]

    daemon = bench(f'[streams.Event]\ntime = "ts"\n{RULES}')
    for part in later.iter_slices(999):
        daemon.turn(part["ts"].max() - START, Event=part.to_dicts())
    daemon.turn(121 * 3600)
    assert not daemon.dead_letters and not daemon.pipeline.warnings()
    assert daemon.times() == [(key, time - T) for key, time, _ in expected]


def test_matches_that_overlap_give_one_alert():
    found = mine(EVENTS)
    burst = [
        (code, 10 * at)
        for at, code in enumerate(["door_open", "retry", "feed_slow", "retry", "torque_high"] * 6)
    ]
    events = [{"machine": "a", "code": code, "ts": start + at} for start in (0, 7200) for code, at in burst]
    assert alerts_of(found.detect(events)) == [("a", 40, "jam"), ("a", 7240, "jam")]


def test_other_columns_and_python_functions():
    found = mine(EVENTS, symbol=lambda table: pc.utf8_upper(table["code"]))
    assert "DOOR_OPEN" in found.text and "Your Python functions" in found.text
    expected = alerts_of(mine(EVENTS).detect(LATER))
    assert alerts_of(found.detect(LATER)) == expected
    renamed = LATER.select(id="machine", what=pl.col("code").str.to_uppercase(), at="ts")
    assert alerts_of(found.detect(renamed, key="id", symbol="what", time="at")) == expected


def test_the_command(tmp_path):
    log, faults, rules = (tmp_path / name for name in ("log.csv", "faults.csv", "faults.siddhi"))
    EVENTS.write_csv(log)
    EVENTS.drop_nulls("fault").drop("code").write_csv(faults)
    line = [
        "mine",
        log,
        "--key",
        "machine",
        "--symbol",
        "code",
        "--time",
        "ts",
        "--label",
        "fault",
        "--before",
        "1h",
    ]
    found = mine(EVENTS)
    result = ettflow_command(*line, "-o", rules)
    assert result.stdout.splitlines() == column(found.patterns(), "message")
    assert rules.read_text() == found.text and "2 patterns in use" in result.stderr
    assert ettflow_command(*line, "--labels", faults).stdout == result.stdout


def test_a_raw_log(tmp_path):
    log, faults, rules = (tmp_path / name for name in ("app.log", "faults.csv", "faults.siddhi"))
    lines = EVENTS.select(
        pl.format("{} {} ERROR {} after {} ms", pl.from_epoch("ts"), "machine", "code", pl.col("ts") % 99)
    )
    log.write_text("\n".join(lines.to_series()))
    EVENTS.drop_nulls("fault").select("machine", time="ts").write_csv(faults)
    pattern = r"(?P<time>\S+ \S+) (?P<machine>\S+) (?P<message>.*)"
    line = [
        "--pattern",
        pattern,
        "--key",
        "machine",
        "--symbol",
        "template",
        "--time",
        "time",
        "--before",
        "1h",
    ]
    assert (
        "'ERROR retry after <*>' 4 times"
        in ettflow_command("mine", log, *line, "--labels", faults, "-o", rules).stdout
    )
    alerts = ettflow_command("query", rules, log, "--time", "time").stdout.splitlines()
    steps = [ettflow.Pattern(pattern), ettflow.Template()]
    found = mine(log, symbol="template", time="time", preprocess=steps, label=None, labels=faults)
    assert len(alerts) - 1 == len(found.detect(log)) > 100


@pytest.mark.filterwarnings("always::ettflow.MemorisingWarning")
def test_learn_points_to_mine(tmp_path):
    EVENTS.write_csv(tmp_path / "log.csv")
    line = [
        "--key",
        "machine",
        "--symbol",
        "code",
        "--time",
        "ts",
        "--label",
        "fault",
        "-o",
        tmp_path / "m.ett",
    ]
    assert ettflow_command("learn", tmp_path / "log.csv", *line).stderr.count("use `ettflow mine`") == 1


def test_a_terminal_sees_progress_and_ctrl_c_ends_it(tmp_path):
    plant(150).write_parquet(tmp_path / "log.parquet")
    line = "mine log.parquet --key machine --symbol code --time ts --label fault --before 1h --threads 1 -o r"
    screen, terminal = pty.openpty()
    words = [sys.executable, "-m", "ettflow", *line.split()]
    with subprocess.Popen(words, cwd=tmp_path, stderr=terminal, env=os.environ | {"TERM": "xterm"}) as mining:
        shown = b""
        while not re.search(rb"Mining.*[ m][1-9]\d?%", shown):
            shown += os.read(screen, 4096)
        mining.send_signal(signal.SIGINT)
        assert mining.wait() == 130
    os.close(screen)
    os.close(terminal)
    assert [path.name for path in tmp_path.iterdir()] == ["log.parquet"]
