import csv
import gzip
import io
import json
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
from typer.testing import CliRunner

import ettflow
from ettflow.cli.commands import app
from ettflow.data.files import ordering

COLUMNS = "--key device --symbol state --time ts"
COMMAND = [sys.executable, "-m", "ettflow"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def small_slices(monkeypatch):
    monkeypatch.setattr(ordering, "_BLOCK_ROWS", 2)
    monkeypatch.setattr(ordering, "_SLICE_ROWS", 2)


def run(line, *more, status=0, input=None):
    result = CliRunner().invoke(app, [*line.split(), *map(str, more)], input=input, catch_exceptions=False)
    assert result.exit_code == status, result.stderr
    return result


def rows(line, *names):
    return [tuple(row[name] for name in names) for row in csv.DictReader(io.StringIO(run(line).stdout))]


def save(name, runs, start=0):
    """A log in which each device walks its letters, a second apart. A capital is labelled."""
    with Path(name).open("w", newline="", encoding="utf-8") as file:
        out = csv.writer(file)
        out.writerow(["device", "state", "ts", "fault"])
        for device, word in runs.items():
            out.writerows([device, c.lower(), t, "jam" * c.isupper()] for t, c in enumerate(word, start))


def transitions(model):
    counts = Counter()
    for source, symbol, count in rows(f"show {model} --format csv", "source", "symbol", "count"):
        counts[source, symbol] += int(count)
    return counts


@pytest.fixture
def jams():
    save("faults.csv", {"a": "xyZ"})
    run(f"learn faults.csv {COLUMNS} --label fault -o jams.ett")


@pytest.mark.parametrize(("name", "count"), [("sepsis.csv", 121), ("traffic_fines.csv", None)])
@pytest.mark.parametrize("step", [1, -1], ids=["as exported", "newest first"])
def test_real_logs_give_the_counts_of_a_group_by(real_data, name, count, step):
    header, *lines = real_data(name).read_text().splitlines()
    Path("log.csv").write_text("\n".join([header, *lines[::step]]))
    run("learn log.csv --key case_id --symbol activity --time timestamp --merge -o log.ett")
    expected, latest = Counter(), {}
    for case, activity, *_ in sorted(csv.reader(lines), key=lambda row: row[2]):
        expected[latest.get(case, ""), activity] += 1
        latest[case] = activity
    assert transitions("log.ett") == expected
    assert len(run("show log.ett").stdout.splitlines()) - 1 == (count or len(expected))


def test_learn_saves_tokens_only_if_asked_and_can_go_on_from_them():
    save("one.csv", {"a": "xy"})
    save("two.csv", {"a": "z"}, start=2)
    for keep, source in (("", ""), ("--keep-tokens", "y")):
        run(f"learn one.csv {COLUMNS} {keep} -o m.ett")
        assert ettflow.load("m.ett").tokens().num_rows == bool(keep)
        run("learn two.csv --from m.ett -o m.ett")
        assert transitions("m.ett") == {("", "x"): 1, ("x", "y"): 1, (source, "z"): 1}


def test_learn_from_gzip_on_standard_input_with_bins_and_a_step():
    log = gzip.compress(b"celsius;mode\n35,5;on\n37,0;off\n39,1;on\n")
    step = json.dumps({"type": "keep", "column": "mode", "values": ["on"]})
    run("learn - --symbol celsius --edges 36,38 --bin-names low,fine,high -o m.ett --step", step, input=log)
    assert transitions("m.ett") == {("", "low"): 1, ("low", "high"): 1}


def test_xes_needs_no_column_options(jams):
    events = "".join(
        f'<event><string key="concept:name" value="{name}"/>'
        f'<string key="lifecycle:transition" value="{step}"/>'
        f'<date key="time:timestamp" value="2024-01-01T00:00:0{second}Z"/></event>'
        for second, (name, step) in enumerate([("x", "start"), *((name, "complete") for name in "xyz")])
    )
    Path("log.xes").write_text(f"<log><trace>{events}</trace></log>")
    run("learn log.xes -o all.ett")
    run("learn log.xes --paired -o paired.ett")
    assert transitions("all.ett") - transitions("paired.ett") == {("x", "x"): 1}
    assert len(rows("detect paired.ett log.xes --list events")) == 3
    assert rows("detect jams.ett log.xes", "key", "output") == [("trace 1", "jam")]


def test_detect_gives_what_the_library_does_however_it_is_sliced(jams, small_slices):
    save("log.csv", {"=1+1": "qxyzxyz", "b": "xyqz", "": "x", "c": "xyz"})
    assert rows("detect jams.ett log.csv", "key", "row") == [("c", "14"), ("'=1+1", "3"), ("'=1+1", "6")]
    result = run("detect jams.ett log.csv -o alerts.jsonl")
    assert (result.stdout, result.stderr.count("skipped 1 row ")) == ("", 1)
    with pytest.warns(ettflow.SkippedRowsWarning):
        alerts = ettflow.load("jams.ett").detect("log.csv").alerts
    written = map(json.loads, Path("alerts.jsonl").read_text().splitlines())
    assert [(alert["key"], alert["row"]) for alert in written] == [
        (a["key"], a["row"]) for a in alerts.to_pylist()
    ]
    assert ("b",) in rows("detect jams.ett log.csv --decay-key-events 1", "key")
    assert rows("detect jams.ett log.csv --threshold 2") == []


def test_detect_takes_other_column_names_and_carries_tokens_between_logs(jams):
    Path("one.csv").write_text("id,what,ms\na,x,1000\na,y,2000\n")
    Path("two.csv").write_text("id,what,ms\na,z,3000\n")
    run("detect jams.ett one.csv --key id --symbol what --time ms --time-unit ms --save live.ett")
    assert rows("detect live.ett two.csv", "time", "output") == [("1970-01-01T00:00:03Z", "jam")]
    assert "is before the previous event" in run("detect live.ett one.csv", status=2).stderr


def test_an_empty_log_still_gives_a_header(jams):
    save("log.csv", {})
    assert run("detect jams.ett log.csv").stdout.startswith("key,")


def test_monitor(small_slices):
    save("normal.csv", {f"d{n}": "wxyz" for n in range(5)})
    save("log.csv", {"fine": "wxyz", "skips": "wyz", "stops": "wx", "joins": "yz"})
    run(f"learn normal.csv {COLUMNS} --merge -o normal.ett")
    assert rows("monitor normal.ett log.csv", "key", "kind") == [("skips", "unexpected")]
    found = rows("monitor normal.ett log.csv --complete", "key", "kind")
    whole = ettflow.load("normal.ett").monitor("log.csv", complete=True).anomalies
    assert found == [(finding["key"], finding["kind"]) for finding in whole.to_pylist()]
    assert {("stops", "incomplete"), ("joins", "unexpected")} <= set(found)
    assert len(rows("monitor normal.ett log.csv --complete --list runs")) == 4
    assert "note: " in run("monitor normal.ett log.csv").stderr


def test_merge_project_and_compress():
    save("one.csv", {f"d{n}": "xyz" for n in range(9)})
    save("two.csv", {"e": "qxyz"})
    for name in ("one", "two"):
        run(f"learn {name}.csv {COLUMNS} -o {name}.ett")
    run("merge one.ett two.ett -o all.ett")
    regular = {("", "x"): 9, ("x", "y"): 10, ("y", "z"): 10}
    assert transitions("all.ett") == regular | {("", "q"): 1, ("q", "x"): 1}
    for threshold in ("", "--threshold 5"):
        run(f"project all.ett {threshold} --isolate -o main.ett")
        assert transitions("main.ett") == regular
    run(f"learn one.csv two.csv {COLUMNS} -o apart.ett")
    run("compress apart.ett -o small.ett")
    assert [len(rows(f"show {name}.ett --list states --format csv")) for name in ("apart", "small")] == [7, 4]


def test_show_in_every_format(jams):
    whole = ettflow.Detector.from_dict(json.loads(run("show jams.ett --format json").stdout))
    assert whole.transitions()["symbol"].to_pylist() == ["x", "y", "z"]
    assert "jam" in run("show jams.ett").stdout.splitlines()[-1]
    assert "digraph" in run("show jams.ett --format dot").stdout
    for name, mark in {
        "a.svg": b"<svg",
        "a.PNG": b"PNG",
        "a.html": b"<svg",
        "a.dot": b"->",
        "a.csv": b"count",
    }.items():
        run(f"show jams.ett -o {name}")
        assert mark in Path(name).read_bytes()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("learn faults.csv --symbol status -o old.ett", "no column 'status'; the columns are 'device'"),
        ("learn faults.csv --symbol state --time device -o old.ett", "column 'device', line 2: 'a'"),
        (
            "learn faults.csv --symbol state --bins 2:0:1 -o old.ett",
            "faults.csv: column 'state', line 2: 'x'",
        ),
        ("learn faults.csv --symbol state --bins 2 -o old.ett", "--bins 10:0:50"),
        ("learn faults.csv --symbol state --step { -o old.ett", "not JSON"),
        ("learn faults.csv --symbol state --timezone Mars -o old.ett", "timezone 'Mars'"),
        ("learn faults.csv --symbol state --decay-time 5 -o old.ett", "duration"),
        ("learn faults.csv --symbol state --max-states 2 -o old.ett", "max_states"),
        ("learn faults.csv --symbol state --paired -o old.ett", "not XES"),
        ("learn faults.csv -o old.ett", "--symbol"),
        ("learn absent.csv --symbol state -o old.ett", "absent.csv: No such file"),
        ("learn faults.csv --symbol state -o absent/m.ett", "No such file"),
        ("learn faults.csv --symbol state -o faults.csv", "overwritten"),
        ("detect jams.ett faults.csv -o faults.csv", "overwritten"),
        ("detect jams.ett faults.csv -o old.ett", "must end in"),
        ("detect jams.ett jams.ett --save old.ett", "jams.ett"),
        ("detect faults.csv jams.ett", "faults.csv"),
        ("show old.ett", "old.ett"),
        ("show absent.ett", "absent.ett"),
        ("compress jams.ett --ratio 7 -o old.ett", "ratio"),
    ],
)
def test_bad_input_exits_2_with_a_message_and_changes_nothing(jams, line, message):
    Path("old.ett").write_text("old")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert message in run(line, status=2).stderr
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_version():
    assert run("--version").stdout.startswith("ettflow 0.")


def test_a_closed_pipe_is_quiet(jams):
    save("log.csv", {"a": "xyz" * 20_000})
    command = [*COMMAND, "detect", "jams.ett", "log.csv"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.stdout.close()
        assert process.stderr.read() == b""
    assert process.returncode == 141


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
@pytest.mark.parametrize("format", ["table", "csv"])
def test_a_terminal_gets_a_progress_bar_and_keys_as_text(jams, format):
    save("log.csv", {"\x1b]0;title\x07[bold]": "xyz"})
    ours, theirs = os.openpty()
    command = [*COMMAND, "detect", "jams.ett", "log.csv", "--format", format]
    with subprocess.Popen(command, stdout=theirs, stderr=theirs, env=os.environ | {"TERM": "xterm"}):
        os.close(theirs)
        shown = b""
        while b"1 alert" not in shown:
            shown += os.read(ours, 4096)
    os.close(ours)
    assert b"Detecting" in shown
    assert rb"\u001b]0;title\u0007[bold]" in shown


def test_suspects_and_findings_are_accepted_from_a_file():
    save("history.csv", {f"m{n}": "abd" if n < 2 else "abcd" for n in range(1000)})
    save("today.csv", {"k": "abd", "m": "acd"})
    run(f"learn history.csv {COLUMNS} --false-alarms 0.02 -o m.ett")
    assert rows("monitor m.ett today.csv --complete", "key") == [("m",), ("k",)]
    assert set(rows("monitor m.ett today.csv --complete --vetted", "key")) == {("m",)}
    run("show m.ett --list readiness -o suspects.csv")
    assert "Accepted 1 row" in run("accept m.ett suspects.csv -o m.ett").stderr
    run("monitor m.ett today.csv --complete -o found.jsonl")
    assert "Accepted 1 row" in run("accept m.ett found.jsonl -o m.ett").stderr
    assert rows("monitor m.ett today.csv --complete", "key") == []
    assert "no row with a `fact`" in run("accept m.ett today.csv -o m.ett", status=2).stderr


def test_a_change_is_listed_and_rejected():
    save("history.csv", {f"m{n}": "abcd" for n in range(100)})
    save("today.csv", {f"k{n}": "abxcd" for n in range(50)})
    run(f"learn history.csv {COLUMNS} -o m.ett")
    assert "1 change muted" in run("monitor m.ett today.csv --save later.ett").stderr
    assert rows("show later.ett --list changes --format csv", "message") == [("the new symbol x",)]
    run("show later.ett --list changes -o changes.csv")
    run("reject m.ett changes.csv -o m.ett")
    assert rows("monitor m.ett today.csv", "kind") == [("unexpected",)] * 50


def test_timings_are_listed_and_a_limit_is_set():
    save("history.csv", {f"m{n}": "ab" for n in range(100)})
    run(f"learn history.csv {COLUMNS} -o m.ett")
    run("limit m.ett a b --most 500ms -o m.ett")
    listed = rows("show m.ett --list timings --format csv", "after", "symbol", "count", "limit")
    assert listed == [("a", "b", "100", "0.5")]


def test_a_finding_is_accepted_for_its_key_and_the_difference_is_listed():
    save("history.csv", {f"m{n}": "abcd" for n in range(100)})
    save("one.csv", {"007": "abxcd"})
    save("two.csv", {"007": "abxcd", "7": "abxcd"})
    run(f"learn history.csv {COLUMNS} -o old.ett")
    run("monitor old.ett one.csv -o found.csv")
    run("accept old.ett found.csv --for-key -o new.ett")
    assert rows("monitor new.ett two.csv", "key") == [("7",)]
    assert "now accepts for 007: new (x)\n" in run("diff old.ett new.ett").stdout
    assert set(rows("diff new.ett old.ett --format csv", "what", "change")) == {("ruling", "removed")}
    assert run("diff old.ett old.ett").stderr == "0 differences\n"
    assert "one.csv: it is not an ettflow file" in run("diff old.ett one.csv", status=2).stderr


def test_planned_stops_are_saved_in_the_model():
    save("history.csv", {"m": "abxab"})
    hours = {"days": "mon-fri", "timezone": "CET"}
    run(f"learn history.csv {COLUMNS} --pause-when x -o m.ett --working-hours", json.dumps(hours))
    detector = ettflow.load("m.ett")
    assert (detector.options["working_hours"]["days"], detector.states()["symbol"].to_pylist()) == (
        ["mon-fri"],
        ["a", "b"],
    )
    assert "is not JSON" in run("monitor m.ett history.csv --working-hours 9-5", status=2).stderr
