"""What a report says. It is read as a tree, and `test_in_a_browser.py` looks at it."""

import random
import statistics
from collections import Counter, defaultdict
from itertools import pairwise
from pathlib import Path
from xml.etree import ElementTree

import pytest
from plants import Plant
from typer.testing import CliRunner

import ettflow
from ettflow import Detector, report
from ettflow.cli.commands import app
from ettflow.data.files import ordering
from ettflow.engines.readiness import judged_unit
from ettflow.support.wording import duration

COLUMNS = {"key": "key", "symbol": "symbol", "time": "time"}
T = 1_800_000_000  # 2027-01-15 08:00 UTC


def log(words, every=60, start=T, name="k"):
    return [
        {"key": f"{name}{key}", "symbol": symbol, "time": start + 3600 * key + every * at}
        for key, word in enumerate(words)
        for at, symbol in enumerate(word)
    ]


def learned(events, **options):
    detector = Detector(**COLUMNS | options)
    detector.learn(events, complete=True)
    return detector


class Page:
    def __init__(self, html):
        main = html[html.index("<main>") : html.index("</main>")] + "</main>"
        self.root = ElementTree.fromstring(main.replace("</label>", "</input></label>"))
        self.text = text(self.root)
        self.figures = [text(item) for item in self.root.find("ul")]

    def rows(self, section, table=0):
        found = self.root.findall(f"section[@id='{section}']//table")[table]
        names = [text(cell) for cell in found.iter("th")]
        return [dict(zip(names, map(cell_text, row), strict=True)) for row in found.find("tbody")]

    def findings(self):
        """Each as the parts of its heading, and its run with brackets round its own event."""
        return [
            (
                *map(text, article[0]),
                " ".join(
                    f"[{text(stop[0])}]" if stop.get("class") == "found" else text(stop[0]) for stop in stops
                ),
            )
            for article in self.root.iter("article")
            for stops in [[stop for stop in article[1] if stop.get("class") != "gap"]]
        ]

    def bars(self):
        return [
            bar.get("title")
            for bar in self.root.find(".//div[@class='timeline']")
            if bar.find("i") is not None
        ]


def text(element):
    return "".join(element.itertext())


def cell_text(cell):
    return " ".join(map(text, cell[0])) if cell.find("ol") is not None else text(cell)


def page_of(events, model=None, **options):
    return Page(report(events, model, **(COLUMNS | options if model is None else options)).html)


@pytest.mark.parametrize("seed", range(5))
def test_variants_and_steps_are_those_that_plain_counting_gives(seed):
    rng = random.Random(seed)
    words = ["s" + "".join(rng.choices("abc", [6, 2, 1], k=rng.randint(0, 3))) + "e" for _ in range(150)]
    events, gaps = [], defaultdict(list)
    for key, word in enumerate(words):
        times = sorted(rng.sample(range(5000), len(word)))
        events += [{"key": key, "symbol": s, "time": T + t} for s, t in zip(word, times, strict=True)]
        for step, (start, end) in zip(pairwise(word), pairwise(times), strict=True):
            gaps[" → ".join(step)].append(end - start)
    rng.shuffle(events)
    page, counts = page_of(events), Counter(words)

    assert page.figures[:4] == [f"{len(events)} events", "150 runs", "5 symbols", f"{len(counts)} variants"]
    listed = page.rows("variants")
    assert [int(row["Runs"]) for row in listed] == [count for _, count in counts.most_common(len(listed))]
    assert all(counts[words[int(row["Such as"])]] == int(row["Runs"]) for row in listed)
    for table, measure in enumerate([statistics.median, sum]):
        assert [measure(gaps[row["Step"]]) for row in page.rows("steps", table)] == sorted(
            map(measure, gaps.values()), reverse=True
        )[:10]
        for row in page.rows("steps", table):
            own = gaps[row["Step"]]
            assert [row[name] for name in ("Count", "Median", "In all", "Longest")] == [
                str(len(own)),
                *(duration(of(own)) for of in (statistics.median, sum, max)),
            ]


def test_a_rare_step_is_ranked_only_by_its_time_in_all():
    page = page_of(log(["ab"] * 300) + log(["ac"], every=86_400, name="odd"))
    assert [row["Step"] for row in page.rows("steps", 0)] == ["a → b"]
    assert [(row["Step"], row["Longest in"]) for row in page.rows("steps", 1)[:1]] == [("a → c", "odd0")]


@pytest.mark.parametrize("ending", [{"final": "c"}, {"decay": ettflow.Decay(time="10m")}])
def test_runs_end_as_they_do_in_learning(ending):
    page = page_of([event | {"key": "one"} for event in log(["abc", "abbc", "abc"])], **ending)
    assert [(row["Runs"], row["Sequence"]) for row in page.rows("variants")] == [
        ("2", "a b c"),
        ("1", "a b \N{MULTIPLICATION SIGN}2 c"),
    ]


def test_machines_that_repeat_their_state_are_told_of_by_cycle():
    cycle = ["idle"] * 6 + ["load"] * 2 + ["press"] * 3
    page = page_of(log([cycle * 100] * 2, every=1))
    assert len(page.rows("variants")) == 1
    assert sorted(page.rows("variants")[0]["Sequence"].split()) == ["idle", "load", "press"]
    assert page.figures[1:3] == ["2 keys", "198 cycles"]
    assert page.figures[-1] == "11 s median cycle"
    slowest = [(row["Step"], row["Median"]) for row in page.rows("steps")]
    assert slowest == [("idle → load", "6.0 s"), ("press → idle", "3.0 s"), ("load → press", "2.0 s")]


def test_the_symbols_that_end_cycles_are_known_whatever_they_say():
    kinds = [["go", "a or b; with a step"], ["a", "b", "c or (d"]]
    unit, ends = judged_unit(learned(log([kind * 200 for kind in kinds], every=1)))
    assert unit == "cycle"
    assert [len(set(kind) & set(ends)) for kind in kinds] == [1, 1]
    assert len(ends) == 2


def test_a_stream_with_no_cycle_key_or_time_is_told_of_by_stretch():
    symbols = random.Random(1).choices("abcdefghijkl", k=5000)
    page = Page(report({"symbol": symbols}, symbol="symbol").html)
    assert list(page.rows("variants")[0]) == ["Stretches", "Share", "Sequence"]
    assert "steps have no times" in page.text
    assert "By time" not in page.text


@pytest.mark.parametrize("words", [["a"], ["a" * 500], ["a", "b"]])
def test_the_least_of_logs_give_a_report(words):
    assert page_of(log(words), learned(log(words))).rows("variants")


def test_each_finding_is_shown_in_its_run_and_the_model_is_left_alone():
    model = learned(log(["abcd"] * 300))
    before = model.to_bytes()
    page = page_of(log(["abcd", "abxcd", "ab", "abcd"], name="new"), model, complete=True, timezone="+02:00")
    assert [(kind, key, run) for _, kind, key, _, run in page.findings()] == [
        ("unexpected", "new1", "a b [x] c d"),
        ("incomplete", "new2", "a [b]"),
        ("stalled", "new2", "a [b]"),
    ]
    assert page.findings()[0][::3] == ("2027-01-15 11:02:00", "x after b; expected c (100%)")
    assert page.bars()[0] == "From 15 Jan 11:00: 1 unexpected"
    assert model.to_bytes() == before


def test_a_step_that_the_end_of_its_run_confirmed_is_the_one_marked(real_data):
    events = ettflow.tables.to_table(real_data("sepsis.csv"))
    model = Detector("activity", "case_id", "timestamp", false_alarms=0.1)
    model.learn(events.slice(0, 8000), complete=True)
    steps = [
        (message, run)
        for _, kind, _, message, run in page_of(events.slice(8000), model, complete=True).findings()
        if kind in ("rare", "unexpected")
    ]
    assert len(steps) > 10
    assert all(
        f"[{message.partition(' after ')[0]}]" in run for message, run in steps if " after " in message
    )


def test_a_silence_is_marked_where_the_run_stood_with_or_without_a_key():
    steady = log(["abc" * 200], every=10)
    stuck = log(["abcab"], every=10) + log(["cabc"], every=10, start=T + 9000)
    for key in ("key", None):
        findings = page_of(stuck, learned(steady, key=key)).findings()
        assert (findings[0][1], findings[0][-1]) == ("silent", "a b c a [b] c a b c")


def test_what_was_not_checked_or_was_left_out_is_said():
    events = [*log(["abc"]), {"key": "k0", "symbol": None, "time": T}]
    with pytest.warns(ettflow.SkippedRowsWarning):
        page = page_of(events, learned(log(["abc"] * 3)))
    for said in ["Left out: 1 row that had no key", "no findings", "slow check is off", "how they end"]:
        assert said in page.text


def test_a_flood_of_findings_is_counted_whole_and_hides_no_other():
    model = learned(log(["abc"] * 20), vetted=True, time=None)
    words = [["a", "b", "x" * 5000]] * 3000 + ["ay"]
    made = report(log(words), model)
    page = Page(made.html)
    assert sum(int(bar.split()[-2].replace(",", "")) for bar in page.bars()) == 3001
    assert page.findings()[-1][0::4] == ("row 9,001", "a [y]")
    assert f"{len(page.findings()):,} of the 3,001 findings are listed" in page.text
    assert len(made.html.encode()) < 2_200_000


def test_hundreds_of_symbols_give_a_small_page():
    rng = random.Random(1)
    made = report(log([rng.choices(range(400), k=100) for _ in range(200)]), **COLUMNS)
    assert "Cut to the busiest" in made.html
    assert len(made.html) < 400_000


@pytest.mark.parametrize("days", [0.001, 2, 30, 400, 4000, 30_000])
def test_the_chart_has_every_finding_over_any_span(days):
    starts = [round(T - 86_400 * days * (1 - n / 50)) for n in range(50)]
    events = [event for start in starts for event in log(["ax"], 1, start, f"{starts.index(start)}-")]
    page = page_of(events, learned(log(["ab"]), vetted=True), timezone="Europe/Berlin")
    assert sum(int(bar.split()[-2]) for bar in page.bars()) == 50
    assert 8 <= len(page.bars()) <= 50


def command(line, status=0):
    result = CliRunner().invoke(app, line.split(), catch_exceptions=False)
    assert result.exit_code == status, result.stderr
    return result.stderr


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plant = Plant(machines=2)
    for name, events in {"old.csv": plant.run(200), "new.csv": plant.run(100, faulty=0.05)}.items():
        ettflow.files.write(ettflow.tables.to_table(events), name)
    command("learn old.csv --key key --symbol symbol --time time -o normal.ett")


def test_the_command_finds_what_monitor_does_however_the_log_is_sliced(folder, monkeypatch):
    whole = Page(report("new.csv", ettflow.load("normal.ett")).html)
    monkeypatch.setattr(ordering, "_BLOCK_ROWS", 50)
    monkeypatch.setattr(ordering, "_SLICE_ROWS", 50)
    said = command("report new.csv --model normal.ett -o report.html")
    page = Page(Path("report.html").read_text("utf-8"))
    messages = ettflow.load("normal.ett").monitor("new.csv").anomalies["message"].to_pylist()

    assert len(messages) > 5
    assert f"{len(messages)} findings" in said
    assert sorted(f"{key}: {message}" for _, _, key, message, _ in page.findings()) == sorted(messages)
    assert page.text == whole.text


def test_the_command_reads_a_raw_log(folder):
    Path("app.log").write_text(
        "".join(f"{n} opened port {n}\n{n} closed after {n} tries\n" for n in range(30))
    )
    command(r"report app.log --pattern (?P<id>\d+)\s(?P<message>.*) --key id --symbol template -o r.html")
    assert [row["Runs"] for row in Page(Path("r.html").read_text("utf-8")).rows("variants")] == ["30"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("new.csv -o r.html", "--symbol must name"),
        ("new.csv --symbol state -o r.html", "'state'"),
        ("new.csv --symbol symbol -o r.pdf", "must end in .html"),
        ("new.csv --model normal.ett -o normal.ett", "is an input"),
        ("new.csv --model old.csv -o r.html", "cannot load old.csv"),
        ("new.csv --symbol symbol --rare-below 3 -o r.html", "need a --model"),
        ("empty.csv --symbol symbol -o r.html", "no events"),
    ],
)
def test_bad_input_is_named_and_leaves_no_file(folder, line, cause):
    Path("empty.csv").write_text("key,symbol\n")
    assert cause in command(f"report {line}", status=2)
    assert not list(Path().glob("*r.*"))


def test_a_step_of_centuries_is_told_as_it_is():
    log = {"step": ["placed", "paid"], "time": ["1753-01-01", "2099-12-31"]}
    assert "126,738 days" in ettflow.report(log, symbol="step", time="time").html
