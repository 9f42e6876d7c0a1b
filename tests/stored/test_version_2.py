"""What format version 2 added opens, and goes on. `record` made the files, which are never made again."""

from pathlib import Path

import ettflow

FOLDER = Path(__file__).with_name("version_2")
RULES = """
@step('{"type": "changes", "column": "state", "key": "key"}')
define stream S (key string, state string);
partition with (key of S) begin
  from S[state == 'hot'] select key output first every 1 min insert into Hot;
end;
"""


def cycles(steps, first, count):
    """Five presses, which take a second for each step."""
    return [
        {"key": f"press-{press}", "state": state, "product": "bolt", "ts": 10 * cycle + at}
        for cycle in range(first, first + count)
        for at, state in enumerate(steps)
        for press in range(5)
    ]


def states(start, **keys):
    return [
        {"key": key, "state": state, "ts": start + at} for key in keys for at, state in enumerate(keys[key])
    ]


def slicer():
    return ettflow.Slicer({"s": ettflow.Stream(lateness="2s", recorded=True)}, "ts")


def record():
    monitor = ettflow.Detector("state", "key", "ts", by="product")
    monitor.learn(cycles("abcd", 0, 100))
    monitor.reset_tokens()
    monitor.monitor(cycles("abcd", 100, 5) + cycles("abcxd", 105, 30))
    monitor.save(FOLDER / "monitor.ett")
    lines = ettflow.Detector("template", preprocess=[ettflow.Template()])
    lines.learn({"message": [f"door {n} {how}" for n in range(50) for how in ("opened", "was shut")]})
    lines.save(FOLDER / "templates.ett")
    rules = ettflow.Rules(RULES)
    rules.process(states(0, held=["hot", "cold"], stuck=["hot"]), time="ts")
    rules.save(FOLDER / "rules.ett")
    waiting = slicer()
    waiting.push("s", states(0, k="abcde"))
    waiting.release()
    (FOLDER / "slicer.ett").write_bytes(waiting.snapshot())


def test_a_muted_change_stays_muted_and_the_sample_still_judges():
    monitor = ettflow.load(FOLDER / "monitor.ett")
    assert any("x" in message for message in monitor.changes()["message"].to_pylist())
    assert set(monitor.monitor(cycles("abcxd", 135, 2)).anomalies["kind"].to_pylist()) <= {"changed"}
    events = [row for row in cycles("abcxd", 137, 1) if (row["key"], row["state"]) != ("press-3", "b")]
    assert set(monitor.monitor(events).anomalies["key"].to_pylist()) == {"press-3"}


def test_templates_keep_their_symbols():
    result = ettflow.load(FOLDER / "templates.ett").monitor({"message": ["door 77 opened", "disk on fire"]})
    assert result.anomalies["symbol"].to_pylist() == ["disk on fire"]


def test_rules_keep_their_holds_and_what_their_steps_remember():
    events = states(10, held=["hot"]) + states(100, stuck=["hot"], held=["cold", "hot"])
    hot = ettflow.load(FOLDER / "rules.ett").process(events, time="ts")["Hot"].to_pylist()
    assert [(row["key"], row["_time"].timestamp()) for row in hot] == [("held", 101)]


def test_a_slicer_goes_on():
    waiting = slicer()
    waiting.restore((FOLDER / "slicer.ett").read_bytes())
    assert waiting.flush()["s"]["state"].to_pylist() == ["d", "e"]
