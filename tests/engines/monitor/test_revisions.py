"""Accepting for one key, and what differs between two models."""

import pytest
from engine_rig import T
from presses import CYCLE, cycling, merged, normal

import ettflow


def delayed(device, start, by):
    return cycling(device, start, start + 330) + cycling(device, start + 330 + by, start + 500 + by, 3)


@pytest.mark.parametrize("vetted", [False, True])
def test_a_delay_accepted_for_one_key_holds_for_no_other_and_hides_no_death(vetted):
    detector = normal(vetted=vetted)
    [slow] = [
        row for row in detector.monitor(delayed("a", 0, 30)).anomalies.to_pylist() if row["kind"] == "slow"
    ]
    detector.accept(slow, for_key=True)
    detector = ettflow.loads(detector.to_bytes())
    detector.reset_tokens()
    events = merged(delayed("a", 0, 30), delayed("b", 0, 30), cycling("clock", 0, 530))
    assert set(detector.monitor(events).anomalies["key"].to_pylist()) == {"b"}
    detector.reset_tokens()
    detector.monitor(cycling("a", 0, 330))
    assert "stalled" in detector.advance(T + 1000).anomalies["kind"].to_pylist()


def test_a_row_with_no_key_cannot_be_accepted_for_it():
    with pytest.raises(ettflow.OptionError, match="needs a `key`"):
        normal().accept({"fact": '[["new", "scan"]]'}, for_key=True)


def test_two_histories_of_one_plant_do_not_differ():
    other = ettflow.Detector("state", "device", "ts", threads=1)
    other.learn(merged(*(cycling(f"new{n}", 0, 3000) for n in range(7))))
    assert normal().diff(other).num_rows == 0


def test_what_differs_is_said_in_words():
    new = ettflow.Detector("state", "device", "ts", false_alarms=0.05)
    cycle = [*CYCLE, "load", "scan", *CYCLE[1:]]
    new.learn(merged(*(cycling(f"new{n}", 0, 6600, cycle=cycle, every=20) for n in range(10))))
    new.set_output("check", symbol="scan")
    new.accept({"key": "m", "fact": '[["new", "blow"]]'}, for_key=True)
    assert {
        "false_alarms was 0.01, and is 0.05",
        "new symbol: scan (count 300)",
        "new step: clamp after scan (count 300)",
        "clamp after load came 100% of the time, and comes 50%",
        "the usual time of open after press was 10.0 s, and is 20 s",
        "now gives check at scan",
        "now accepts for m: new (blow)",
    } <= set(normal().diff(new)["message"].to_pylist())
    assert "symbol gone: scan (count was 300)" in new.diff(normal())["message"].to_pylist()
