"""Learning for a while, and then monitoring."""

import pytest
from engine_rig import MONITOR, at

import ettflow

pytestmark = pytest.mark.filterwarnings("ignore::ettflow.SkippedRowsWarning")


def cycling(device, start, end):
    return [at(second, device, "abc"[second % 3]) for second in range(start, end)]


def test_it_learns_for_a_while_and_then_monitors_with_a_cool_down(bench):
    engine = bench(f'[streams.s]\ntime = "ts"\nlateness = "0s"\n{MONITOR}cooldown = "10s"')
    assert engine.turn(900, s=cycling("m1", 0, 900)) == []
    assert engine.summary("d")["mode"] == "learn"
    faults = [at(1003.5, state="x"), at(1005.5, state="y"), at(1020.5, state="z")]
    assert engine.turn(1030, s=cycling("m1", 900, 1030) + faults) == [("m1", "unexpected")] * 2
    assert engine.times() == [("m1", 1003.5), ("m1", 1020.5)]
    assert engine.figures["alerts_suppressed", "d"] == 1


def test_a_stale_first_time_does_not_end_the_learning(bench):
    engine = bench(f'[streams.s]\ntime = "ts"\nlateness = "0s"\n{MONITOR}')
    engine.turn(0, s=at(-300_000, "stale"))
    assert engine.turn(900, s=cycling("m1", 0, 900)) == []
    assert engine.summary("d")["learning_until"].startswith("2027-01-15T08:16:40")


def test_a_stall_is_found_by_the_clock_alone(bench):
    engine = bench(f'[streams.s]\ntime = "ts"\n{MONITOR}')
    assert engine.turn(1100, s=[event for device in "wxyz" for event in cycling(device, 0, 1100)]) == []
    assert sorted(engine.turn(1110)) == [(device, "stalled") for device in "wxyz"]
    assert engine.alerts[0]["data"]["path"][-1]["symbol"] == "b"
    assert sorted(engine.turn(1300)) == [(device, "silent") for device in "wxyz"]
    assert engine.turn(1400) == []


@pytest.fixture
def engine(bench):
    """It has learned from two devices, and monitors them."""
    engine = bench(f'[streams.s]\ntime = "ts"\nlateness = "0s"\n{MONITOR}')
    assert engine.turn(1020, s=cycling("m1", 0, 1020) + cycling("m2", 0, 1020)) == []
    return engine


def scanning(start, end):
    scans = [at(second + 0.5, device, "scan") for second in range(start, end, 3) for device in ("m1", "m2")]
    return cycling("m1", start, end) + cycling("m2", start, end) + scans


def test_a_change_stays_muted_across_restarts_and_is_in_the_status(engine):
    found = [
        output
        for start in range(1020, 1110, 9)
        for _, output in engine.turn(start + 9, s=scanning(start, start + 9))
    ]
    assert found == ["unexpected"] * 9 + ["changed"]
    (change,) = engine.summary("d")["changes"]
    assert (change["message"], change["key"]) == ("the new symbol scan", None)


def test_a_device_that_died_while_it_was_learning_is_reported(bench):
    engine = bench(f'[streams.s]\ntime = "ts"\nlateness = "0s"\n{MONITOR}')
    assert engine.turn(1020, s=cycling("m1", 0, 1020) + cycling("m2", 0, 900)) == [("m2", "silent")]


def test_repeats_that_a_step_drops_keep_a_device_from_being_silent(bench):
    changes = 'preprocess = [{ type = "changes", column = "state", key = "device" }]'
    engine = bench(f'[streams.s]\ntime = "ts"\nlateness = "0s"\n{MONITOR}silent_after = "30s"\n{changes}')
    for second, state in [(0, "on"), (500, "off"), (900, "on"), (1005, "on")]:
        engine.turn(second, s=at(second, state=state))
    for start in range(1010, 1200, 10):
        assert engine.turn(start + 10, s=[at(start, state="on")]) == []
    assert engine.turn(1300) == [("m1", "silent")]


def test_a_silence_counts_from_the_end_of_learning_at_the_earliest(bench):
    engine = bench(f'[streams.s]\ntime = "ts"\nlateness = "0s"\n{MONITOR}silent_after = "30s"')
    assert engine.turn(900, s=cycling("dead", 0, 900) + cycling("back", 0, 900)) == []
    assert engine.turn(1040, s=cycling("back", 1002, 1040)) == [("dead", "silent")]
    assert engine.times() == [("dead", 1030)]


def reporting(engine, start, end, devices=("busy", "quiet")):
    """Each reports every 10 s, but only `busy` ever changes. Gives the alerts."""
    states = {"busy": lambda second: "ab"[second // 50 % 2], "quiet": lambda _: "a"}
    return [
        alert
        for second in range(start, end, 10)
        for alert in engine.turn(second + 1, s=[at(second, each, states[each](second)) for each in devices])
    ]


@pytest.mark.parametrize("learns_again", [False, True])
def test_repeats_that_a_step_drops_count_as_talking_in_learning(bench, learns_again):
    changes = 'preprocess = [{ type = "changes", column = "state", key = "device" }]'
    engine = bench(f'[streams.s]\ntime = "ts"\nlateness = "0s"\n{MONITOR}{changes}')
    assert reporting(engine, 0, 1020) == []
    if learns_again:
        engine.revise("relearn", "d", None)
        assert ("quiet", "silent") not in reporting(engine, 1020, 2040)
        assert engine.summary("d")["relearning"] is None
    end = 2040 if learns_again else 1020
    assert reporting(engine, end, end + 40, devices=["quiet"]) == [("busy", "silent")]
    assert engine.alerts[-1]["message"].endswith("it usually reports every 10.0 s")


def test_silent_after_must_come_before_a_key_is_forgotten(bench):
    with pytest.raises(ettflow.OptionError, match="shorter than forget_after"):
        bench(f'[streams.s]\n{MONITOR}silent_after = "40d"')


def test_a_cool_down_never_hides_a_change(bench):
    engine = bench(f'[streams.s]\ntime = "ts"\nlateness = "0s"\n{MONITOR}cooldown = "1h"')
    engine.turn(1020, s=cycling("m1", 0, 1020) + cycling("m2", 0, 1020))
    assert [output for _, output in engine.turn(1110, s=scanning(1020, 1110))] == [
        *["unexpected"] * 2,
        "changed",
    ]
