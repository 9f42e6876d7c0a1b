"""Pivoting, runs and the time of day."""

import random

import pytest

import ettflow
from ettflow import Bins, Detector, OptionError, Pivot, Runs, TimeOfDay, Unpivot

HEAT = Bins("celsius", edges=[80], names=["cool", "hot"])


def test_a_long_table_is_pivoted():
    rows = [("a", "state", "run"), ("a", "volts", "5"), ("b", "state", "stop"), ("a", "Celsius", "88")]
    rows += [("a", "celsius", "Bad"), ("a", "state", "stop")]
    pivot = Pivot("tag", into=["state", "celsius"], key="device")
    detector = Detector(key="device", symbol=["state", HEAT], preprocess=[pivot])
    with pytest.warns(ettflow.SkippedRowsWarning):
        result = detector.learn([dict(zip(("device", "tag", "value"), row, strict=True)) for row in rows])
    assert result.events["symbol"].to_pylist() == [None, None, "run|hot", None, None]


def test_unpivot_keeps_what_is_read_later():
    wide = {"t": [1, 2], "line": ["x", "x"], "a": [1.0, None], "b": ["on", "off"]}
    events = (
        Detector(key=["line", "name"], symbol="value", time="t", preprocess=[Unpivot()]).learn(wide).events
    )
    assert list(zip(*events.select(["key", "symbol"]).to_pydict().values(), strict=True)) == [
        ("x|a", "1"),
        ("x|b", "on"),
        ("x|b", "off"),
    ]


def test_a_run_begins_after_a_pause_or_at_a_symbol():
    rows = {"t": [0, 60, 61, 200, 201, 202], "device": list("aabaaa"), "state": list("xyyyxy")}
    runs = Runs(key="device", after="1m", column="state", at=["x"])
    events = Detector(key="run", symbol="state", time="t", preprocess=[runs]).learn(rows).events
    assert events["key"].to_pylist() == ["a#1", "a#1", "b#1", "a#2", "a#3", "a#3"]


@pytest.mark.filterwarnings("ignore::ettflow.SkippedRowsWarning")
@pytest.mark.parametrize("seed", range(5))
def test_cutting_and_saving_change_nothing(seed):
    chance = random.Random(seed)
    rows = [
        {
            "t": 5 * at,
            "device": chance.choice("abc"),
            "tag": chance.choice("xyz"),
            "value": chance.choice("12"),
        }
        for at in range(200)
    ]
    steps = [Pivot("tag", into=["x", "y"], key="device"), Runs(key="device", after="20s")]
    whole, cut = (Detector(key="run", symbol=["x", "y"], time="t", preprocess=steps) for _ in range(2))
    found = []
    for start in range(0, 200, 7):
        found += (cut := ettflow.loads(cut.to_bytes())).learn(rows[start : start + 7]).events.to_pylist()
    expected = whole.learn(rows).events.to_pylist()
    assert [(row["key"], row["symbol"]) for row in found] == [(row["key"], row["symbol"]) for row in expected]


def test_the_time_of_day_follows_the_zones_summer_time():
    shifts = TimeOfDay("Europe/Berlin", starts={"late": "14:00", "early": "06:00", "night": "22:00"})
    stamps = ["2026-01-15T04:30Z", "2026-01-15T20:59Z", "2026-07-15T04:30Z", "2026-07-15T20:59Z"]
    detector = ettflow.loads(Detector(symbol=["what", shifts], time="t").to_bytes())
    symbols = detector.learn({"t": stamps, "what": ["door"] * 4}).events["symbol"].to_pylist()
    assert symbols == ["door|night", "door|late", "door|early", "door|night"]


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: Runs(key="d"), "needs after"),
        (lambda: Runs(key="d", at="x"), "needs after"),
        (lambda: Runs(key=None, after="1m")({"a": [1]}), "give time"),
        (lambda: TimeOfDay("Mars"), "is unknown"),
        (lambda: TimeOfDay("UTC", starts={"a": "06:00", "b": "6"}), "a different time for each name"),
    ],
)
def test_bad_options_say_why(make, words):
    with pytest.raises(OptionError, match=words):
        make()


def test_a_finding_quotes_a_line_whose_outcome_is_new():
    detector = Detector(symbol="template", preprocess=[ettflow.Template()])
    detector.learn({"message": [f"rule hit by 10.0.0.{n} mode=auto proto=tcp" for n in range(50)]})
    [finding] = detector.monitor(
        {"message": [line := "rule hit by 10.9.9.9 mode=manual proto=tcp"]}
    ).anomalies.to_pylist()
    assert finding["message"].endswith(f"The line: {line}")
