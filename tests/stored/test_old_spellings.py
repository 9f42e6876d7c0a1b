"""Format version 1 kept text as it was given. What it stored goes on matching what it matched.

The files were made by `record`, at the last commit that wrote version 1.
"""

import json
from pathlib import Path

import pytest

import ettflow

FOLDER = Path(__file__).with_name("old_spellings")
ODD = ["1.0", "True", "RUN ", "geo\u0308ffnet", "-0.0", "STOP\0\0"]
PLAIN = [1, True, "RUN", "geöffnet", 0, "STOP"]
RULES = """
define stream S (key string, state string);
partition with (key of S) begin
  from every a=S[state == 'RUN '] -> b=S[state == 'True'] select a.state as first insert into Pair;
end;
"""


def rows(key, symbols, start=0):
    return [
        {"key": key, "state": symbol, "mode": "1.0", "ts": start + at} for at, symbol in enumerate(symbols)
    ]


def slicer():
    return ettflow.Slicer({"s": ettflow.Stream(lateness="5s", recorded=True)}, "ts")


def every_step():
    return [
        ettflow.Lookup("key", {"k": "hall"}, into="room"),
        ettflow.Keep("room", ["hall", None]),
        ettflow.Carry("v", key="key"),
        ettflow.Changes(ettflow.Bins("ts", min=0, max=3, names=["a", "b", "c"]), key="key"),
        ettflow.signals.PredicateWindow("v", duration="1m", time="ts", statistics="count"),
        ettflow.signals.PredicateWindow(
            "ts", duration="1m", time="ts", condition="v > low", parameters={"low": 1}
        ),
    ]


def record():
    stepped = ettflow.Detector("room", "key", "ts", preprocess=every_step())
    stepped.detect([{"key": "k", "v": 5, "ts": 0}])
    stepped.save(FOLDER / "stepped.ett")
    taught = ettflow.Detector("state", "key", "ts", preprocess=[ettflow.Changes("state", key="key")])
    taught.teach(ODD, "odd")
    taught.teach(["single", "", "single"], "double")
    taught.detect(rows("7.0 ", ODD[:3]))
    taught.save(FOLDER / "taught.ett")
    (FOLDER / "taught.json").write_text(json.dumps(taught.to_dict()))
    learned = ettflow.Detector(["state", "mode"], "key", "ts", final=["STOP\0\0|1.0"])
    for number in range(300):
        learned.learn(
            rows(number, ["RUN", "1"] if number % 2 else ["RUN ", "1.0"]) + rows(number, ODD[-1:], 2)
        )
    learned.end_runs()
    learned.save(FOLDER / "learned.ett")
    rules = ettflow.Rules(RULES)
    rules.process(rows("7.0 ", ["RUN "]), time="ts")
    rules.save(FOLDER / "rules.ett")
    waiting = slicer()
    waiting.push("s", rows("k", "abcdefg"))
    waiting.release()
    (FOLDER / "slicer.ett").write_bytes(waiting.snapshot())
    carry = ettflow.Carry(["state", "ts"], key="key")
    carry(rows("7.0 ", ["RUN"], 5))
    (FOLDER / "carry.ett").write_bytes(carry.snapshot())


@pytest.fixture(params=["file", "dict"])
def taught(request):
    if request.param == "file":
        return ettflow.load(FOLDER / "taught.ett")
    return ettflow.Detector.from_dict(json.loads((FOLDER / "taught.json").read_text()))


@pytest.mark.parametrize("symbols", [ODD, PLAIN], ids=["as_before", "as_now"])
def test_a_model_matches_and_its_runs_and_steps_go_on(taught, symbols):
    result = taught.detect(rows(7, symbols[2:], 10) + rows("new", symbols, 10))
    assert result.alerts.select(["key", "output"]).to_pylist() == [
        {"key": key, "output": "odd"} for key in ("7", "new")
    ]
    assert result.events["key"].to_pylist().count("7") == 3  # the repeat of "RUN" was dropped


def test_a_sequence_with_a_blank_in_it_still_matches(taught):
    with pytest.warns(ettflow.SkippedRowsWarning):
        alerts = taught.copy(preprocess=None).detect(rows("k", ["single", "", "single"], 10)).alerts
    assert alerts["output"].to_pylist() == ["double"]


def test_what_was_learned_under_two_spellings_is_all_normal():
    learned = ettflow.load(FOLDER / "learned.ett")
    assert set(learned.states()["symbol"].to_pylist()) == {"RUN|1", "1|1", "STOP|1"}
    assert sum(learned.transitions()["count"].to_pylist()) == 900
    runs = (
        rows("a", ["RUN ", "1.0", "STOP\0"]) + rows("b", ["RUN", "1.0", "STOP"]) + rows("c", ["RUN", "STOP"])
    )
    assert set(learned.monitor(runs, complete=True).anomalies["key"].to_pylist()) == {"c"}


def test_rules_go_on():
    rules = ettflow.load(FOLDER / "rules.ett")
    result = rules.process(rows(7, ["True"], 5) + rows("new", ["RUN ", "True"], 6), time="ts")
    assert result.origins("Pair")["key"].to_pylist() == ["7", "new"]


def test_a_slicer_and_a_step_go_on():
    waiting, carry = slicer(), ettflow.Carry(["state", "ts"], key="key")
    waiting.restore((FOLDER / "slicer.ett").read_bytes())
    assert (waiting.watermark, waiting.flush()["s"]["state"].to_pylist()) == (10**9, list("cdefg"))
    carry.restore((FOLDER / "carry.ett").read_bytes())
    assert carry([{"key": 7}]).to_pylist() == [{"key": 7, "state": "RUN", "ts": 5}]


def test_steps_that_are_given_again_are_known_for_the_same():
    stepped = ettflow.load(FOLDER / "stepped.ett", preprocess=every_step())
    [row] = stepped.detect([{"key": "k", "ts": 1}]).table.to_pylist()
    assert (row["v"], row["v_count"], row["ts_values"]) == (5, 2, [0, 1])
