"""Model files of every release open, and go on where they were saved.

To add this release's: python THIS_FILE FOLDER
"""

import sys
from importlib.metadata import version
from pathlib import Path

import pytest

import ettflow
from ettflow import signals

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/detector.ett"))
RULES = """
define stream S (key string, symbol string, value double);
from every a=S[symbol == 'a'] -> not S[key == a.key and symbol == 'z'] for 1 min
select a.key as key insert into Quiet;
from S#window.length(3) select sum(value) as total insert into Totals;
"""


def rows(start, **runs):
    return [
        {"key": key, "symbol": symbol, "time": start + at, "value": 2.0 * (start + at)}
        for key, symbols in runs.items()
        for at, symbol in enumerate(symbols)
    ]


def record(folder):
    """Leaves a shared child, a projected one, timing, an acceptance, steps and tokens of every kind."""
    steps = [ettflow.Changes("symbol", key="key"), signals.Regression("value", "time", key="key")]
    detector = ettflow.Detector("symbol", "key", "time", decay=ettflow.Decay(time="1h"), preprocess=steps)
    detector.learn(rows(0, **{f"k{n}": "mno" for n in range(20)}, odd="mo"), complete=True)
    detector.learn(rows(10, learning="m"))
    detector.teach(list("pabcx"), "first")
    detector.teach(list("qabcy"), "second")
    detector.accept(detector.monitor(rows(20, accepted="mn?o"), complete=True).anomalies.to_pylist()[0])
    detector.project(10)
    detector.compress()
    detector.detect(rows(30, detecting="qab"))
    detector.monitor(rows(30, monitored="mn"))
    detector.save(folder / "detector.ett")
    rules = ettflow.Rules(RULES)
    rules.process({"S": rows(0, quiet="ab")}, time="time")
    rules.save(folder / "rules.ett")


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_a_detector_goes_on(release):
    detector = ettflow.load(release / "detector.ett")
    assert {"shared", "regular"} < set(detector.machines()["kind"].to_pylist())
    detected = detector.detect(rows(40, detecting="bcy"))
    assert detected.events["outputs"].to_pylist() == [[], ["second"]]
    assert detected.table["beta1"].to_pylist() == pytest.approx([2, 2])
    findings = detector.monitor(rows(100, again="mn?o")).anomalies
    assert findings.select(["key", "kind"]).to_pylist() == [{"key": "monitored", "kind": "stalled"}]
    assert detector.learn(rows(11, learning="n")).events["outcome"].to_pylist() == ["advanced"]


@pytest.mark.parametrize("overrides", [{}, {"vetted": False}], ids=str)
def test_a_version_1_model_keeps_its_checks_even_as_it_learns_more(overrides):
    detector = ettflow.load(Path(__file__).parent / "0.1.0/detector.ett", **overrides)
    assert detector.options["vetted"] == (not overrides)
    detector.reset_tokens()
    detector.learn(rows(0, **{f"k{n}": "mno" for n in range(2000)}), complete=True)
    detector = ettflow.loads(detector.to_bytes())
    found = detector.monitor(rows(0, once_seen="mo", never_seen="mnmno"), complete=True).anomalies
    assert (found["key"].to_pylist(), len(detector.readiness())) == (["never_seen"], 6)


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_rules_go_on(release):
    result = ettflow.load(release / "rules.ett").process({"S": rows(100, other="z")}, time="time")
    assert (result["Quiet"]["key"].to_pylist(), result["Totals"]["total"].to_pylist()) == (["quiet"], [202])


def test_this_release_has_its_files():
    assert version("ettflow") in [release.name for release in RELEASES]


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir()
    record(Path(sys.argv[1]))
