"""Files saved by a release must open in every later one. Add new files here; never rewrite these."""

from pathlib import Path

import pytest
from rules_rig import feed, parse, rows

import ettflow
from ettflow.signals import Forecast, PredicateWindow

SAVED = Path(__file__).parent / "rules_and_signals"


def test_rules_saved_by_0_1():
    # After A1:1 A2:3 A3:5 C4, with the text that `rules.text` shows.
    rules = ettflow.load(SAVED / "rules-0.1.ett")
    results = [feed(rules, parse("A5:9")), rules.advance(20)]
    assert rows(*results, stream="Quiet") == [([1, 2, 3], 4, 11)]
    assert rows(*results, stream="Recent") == [
        ([3, 5, 9], 17, 3, 9, pytest.approx(17 / 3), pytest.approx(2), 5)
    ]


def test_steps_saved_by_0_1():
    # After v = 1, 3, 5 at t = 1, 2, 3.
    forecast = Forecast("v", "t", key="k", ahead=1, window=3)
    window = PredicateWindow("v", duration="3s", time="t", key="k", statistics=["mean", "min"])
    for step in (forecast, window):
        step.restore((SAVED / f"{step.kind}-0.1.ett").read_bytes())
    event = {"k": ["x"], "t": [4], "v": [7]}
    assert forecast(event)["forecastY"].to_pylist() == [pytest.approx(9)]
    assert list(window(event).to_pylist()[0].values())[3:] == [[3, 5, 7], 5, 3]
