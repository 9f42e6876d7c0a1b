"""Clocks, lateness and the watermark."""

from datetime import datetime

import pytest
from daemon_rig import PAIRS, events
from engine_rig import ECHO, TIMED, T, at

pytestmark = pytest.mark.filterwarnings("ignore::ettflow.SkippedRowsWarning")


def test_times_may_be_spelled_differently_in_one_batch(bench):
    engine = bench(
        f'[streams.s]\ntime = "ts"\ntime_unit = "ms"\ntimezone = "Europe/Berlin"\nlateness = "0s"{ECHO}'
    )
    spelled = [
        T * 1000 + 1,
        str(T * 1000 + 2),
        "2027-01-15T08:00:00.003Z",
        "2027-01-15 09:00:00.004",
        "2027-01-15T10:00:00.005+0200",
    ]
    engine.turn(1, s=[{"device": "m", "ts": time} for time in (*spelled, "noon", "2027-03-28 02:30:00")])
    assert engine.times() == [("m", number / 1000) for number in range(1, 6)]
    assert engine.reasons() == ["bad_time"] * 2


def test_a_time_format_is_followed(bench):
    engine = bench(f'[streams.s]\ntime = "ts"\ntime_format = "%d/%m/%Y %H:%M:%S"\nlateness = "0s"{ECHO}')
    engine.turn(9, s={"device": "m", "ts": "15/01/2027 08:00:07"})
    assert engine.times() == [("m", 7)]


def test_bad_clocks_take_the_time_of_arrival(bench):
    engine = bench(TIMED + ECHO)
    engine.turn(
        5, s=[at(12 - T, "unset"), at(9999, "fast"), at(T * 999, "millis"), {"device": "none"}, at(4, "good")]
    )
    engine.turn(20)
    assert engine.times() == [("good", 4), ("unset", 5), ("fast", 5), ("millis", 5), ("none", 5)]
    assert [engine.figures["bad_clock", "s", why] for why in ("unset", "future", "missing")] == [
        1,
        2,
        1,
    ]
    assert "from device 'fast', 'millis' have a time beyond max_ahead" in engine.log


@pytest.mark.parametrize("hook", ["", 'preprocess = ["hooks.py:same"]\n'])
@pytest.mark.parametrize("error", [0, 7 - T, 10**6], ids=["sound", "unset", "fast"])
def test_a_bad_clock_keeps_the_duration(bench, error, hook):
    """A "b" that starts while "a" runs does not follow it."""
    engine = bench(f'{TIMED}{hook}{PAIRS}end = "until"')
    engine.turn(0, s=[at(error, key, until=T + error + lasts) for key, lasts in (("short", 3), ("long", 6))])
    engine.turn(5, s=[at(error + 5, key, "b", until=T + error + 6) for key in ("short", "long")])
    engine.turn(30)
    assert (engine.times(), engine.reasons()) == ([("short", 5)], [])


def test_with_no_usable_start_an_event_has_no_duration(bench):
    engine = bench(f'{TIMED}{ECHO}end = "until"')
    sent = [{"device": "none", "until": T}, at(T * 999, "millis", until=T * 1000 + 9), at(4, "open")]
    engine.turn(5, s=[*sent, at(4, "backwards", until=T)])
    engine.turn(30)
    assert (engine.times(), engine.reasons()) == ([("open", 4), ("none", 5), ("millis", 5)], ["bad_value"])


def test_a_fast_device_makes_no_other_late(bench):
    engine = bench(TIMED + ECHO)
    for second in range(5):
        engine.turn(second, s=[at(second + 30, "fast"), at(second - 1.5, "slow")])
    assert engine.figures["late_events", "s", "echo"] == 0
    assert {key for key, _ in engine.times()} == {"slow"}


def test_a_late_event_is_handled_at_once(bench):
    engine = bench(TIMED + ECHO)
    engine.turn(10, s=[at(5, "m1"), at(10, "m2")])
    engine.turn(10.1, s=[at(3, "m1"), at(4, "m3")])
    assert sorted(engine.times()) == [("m1", 5), ("m1", 8), ("m3", 4)]
    assert "2 events of s from device 'm1', 'm3' came behind" in engine.log


def test_a_silent_stream_holds_back_only_its_own_detectors_and_only_until_idle(bench):
    both = PAIRS.replace("pairs]", "both]").replace('["s"]', '["s", "t"]').replace('"pair"', '"both"')
    engine = bench(TIMED + TIMED.replace(".s]", ".t]") + PAIRS + both)
    engine.turn(0)
    assert engine.turn(4, s=[at(0), at(1, state="b"), at(4, "m2")]) == [("m1", "pair")]
    assert engine.turn(9) == []
    assert engine.turn(11) == [("m1", "both")]


def test_being_disconnected_is_not_silence(bench):
    engine = bench(TIMED + PAIRS)
    engine.turn(1, s=[at(0), at(1, state="b")])
    assert engine.turn(60, unheard=["s"]) == engine.turn(69) == []
    assert engine.turn(71) == [("m1", "pair")]


def test_a_slow_device_that_keeps_talking_does_not_stop_time(bench):
    engine = bench(TIMED + PAIRS)
    engine.turn(1, s=[at(0), at(1, state="b")])
    alerts = [alert for second in range(2, 14) for alert in engine.turn(second, s=at(second - 600, "slow"))]
    assert alerts == [("m1", "pair")]


def test_a_bad_clock_in_a_backlog_makes_no_other_late(bench):
    engine = bench(TIMED + ECHO)
    engine.turn(100, s=[at(10), at(-T, "unset")], unheard=["s"], catching_up=True)
    engine.turn(100.1, s=at(11), unheard=["s"], catching_up=True)
    engine.turn(100.2)
    assert (engine.times(), engine.figures["late_events", "s", "echo"]) == ([("m1", 10), ("m1", 11)], 0)


def test_a_recorded_stream_keeps_its_times(bench):
    engine = bench(f'{TIMED}clock = "recorded"{ECHO}')
    engine.turn(0, s=[at(5 - T), at(3 - T), {"device": "m1"}, at(T * 999)])
    engine.turn(11)
    assert engine.times() == [("m1", 3 - T), ("m1", 5 - T)]
    assert engine.reasons() == ["bad_time"] * 2


def test_the_wait_for_the_watermark_is_bounded(bench):
    engine = bench(TIMED + PAIRS)
    for _ in range(2):
        assert engine.turn(s=[at(2, state="c")] * 124_999 + [at(1, state="b")]) == []
    assert engine.figures["buffered_events", "pairs"] == 250_000
    assert engine.turn(s=at(0)) == [("m1", "pair")]


@pytest.mark.parametrize("restarts", [False, True])
def test_the_wait_is_bounded_in_bytes_too(bench, restarts):
    engine = bench(TIMED + ECHO)
    engine.restarts, padding = restarts, "x" * (18 << 20)
    for second in range(10):  # what is released or late takes no room
        engine.turn(second, s=[at(second, padding=padding), at(-100, "late", padding=padding)])
    assert max(time for _, time in engine.times()) == 7
    assert (
        len(engine.turn(9.1, s=at(9, padding=padding))),
        len(engine.turn(9.2, s=at(9, padding=padding))),
    ) == (0, 4)


def test_silent_keys_are_freed_and_counted(bench):
    engine = bench(f'[streams.s]{PAIRS}forget_after = "100s"')
    engine.turn(0, s=events("m1", "a"))
    engine.turn(90, s=events("m2", "a"))
    engine.turn(120)
    assert engine.turn(121, s=events("m1", "b") + events("m2", "b")) == [("m2", "pair")]
    assert engine.figures["keys_forgotten", "pairs"] == 1


@pytest.mark.parametrize("utc", ["2024-10-27T00:30Z", "2024-10-27T01:30Z"])
def test_the_repeated_hour_is_settled_by_the_time_of_arrival(bench, utc):
    engine, seconds = (
        bench(TIMED + 'timezone = "Europe/Berlin"' + ECHO),
        datetime.fromisoformat(utc).timestamp() - T,
    )
    engine.turn(seconds + 9, s={"device": "m", "ts": "2024-10-27 02:30"})
    engine.turn(seconds + 30)
    assert engine.times() == [("m", seconds)]
