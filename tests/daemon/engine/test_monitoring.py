"""Learning for a while, and then monitoring."""

import pytest
from engine_rig import MONITOR, at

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
    assert sorted(engine.turn(1200)) == [(device, "stalled") for device in "wxyz"]
    assert engine.alerts[0]["data"]["path"][-1]["symbol"] == "b"
    assert engine.turn(1300) == []
