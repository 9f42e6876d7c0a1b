"""Working hours and pauses."""

from datetime import date

import pytest
from engine_rig import T, at
from presses import CYCLE, HEALTH, RECORDED, cycling, merged, normal

import ettflow

HOUR, DAY = 3600, 86_400
# T is a Friday, at nine in Berlin.
HOURS = {"days": "mon-fri", "times": "06:00-10:00", "timezone": "Europe/Berlin"}
MONDAY = 3 * DAY - 3 * HOUR


def found(detector, *logs, until=None):
    rows = detector.monitor(merged(*logs)).anomalies.to_pylist()
    rows += detector.advance(T + until).anomalies.to_pylist() if until else []
    return [(row["key"], row["kind"], round(row["time"].timestamp() - T)) for row in rows]


def test_a_weekend_is_no_stall_but_a_machine_that_does_not_start_after_it_is():
    logs = cycling("fine", 0, HOUR), cycling("dead", 0, HOUR), cycling("fine", MONDAY + 9, MONDAY + 60)
    assert ("fine", "silent") in [row[:2] for row in found(normal(), *logs)]
    [(key, kind, time)] = found(normal(working_hours=HOURS), *logs)
    assert (key, kind, 10 < time - MONDAY < 25) == ("dead", "stalled", True)


def test_a_holiday_and_overtime_give_nothing_but_a_wrong_step_in_it_does():
    detector = normal(working_hours=HOURS | {"holidays": [date(2027, 1, 18)]})
    saturday = cycling("m", DAY, DAY + 5000, every=100)
    assert found(detector, cycling("m", 0, HOUR), saturday, until=MONDAY + DAY) == []
    assert [row[1] for row in found(detector, [at(MONDAY + DAY + 1, "m", "scream")])] == ["unexpected"]


def test_the_clock_of_a_case_stands_still_and_runs_on():
    detector = ettflow.Detector(
        "state", "device", "ts", working_hours=HOURS, silent_after="90m", final=["paid"]
    )
    detector.learn(
        [at(-9000 + second, n, state) for second, state in enumerate(["placed", "paid"]) for n in range(5)]
    )
    assert found(detector, [at(0, "order", "placed")], until=9 * DAY) == [
        ("order", "silent", MONDAY + HOUR // 2)
    ]


def test_a_limit_is_in_working_time():
    limits = [{"after": "placed", "symbol": "paid", "limit": "2h"}]
    detector = ettflow.Detector("state", "device", "ts", working_hours=HOURS, limits=limits, final=["paid"])
    detector.learn(
        [at(-9000 + second, n, state) for second, state in enumerate(["placed", "paid"]) for n in range(5)]
    )
    events = [
        at(0, "quick", "placed"),
        at(0, "late", "placed"),
        at(MONDAY + HOUR / 2, "quick", "paid"),
        at(MONDAY + 2 * HOUR, "late", "paid"),
    ]
    rows = detector.monitor(events).anomalies.to_pylist()
    assert [(row["key"], row["gap"]) for row in rows if row["kind"] == "slow"] == [
        ("late", pytest.approx(3 * HOUR))
    ]


@pytest.mark.parametrize("by", [None, "kind"])
def test_nights_in_the_history_loosen_no_limit_and_overtime_sets_none(by):
    days = [day * DAY for day in range(-11, -6)]
    shifts = [cycling(f"m{n}", day, day + 2 * HOUR, every=60, kind="k") for n in range(5) for day in days]
    detector = ettflow.Detector(
        "state", "device", "ts", working_hours=HOURS | {"times": "09:00-10:00"}, by=by
    )
    detector.learn(merged(*shifts, [at(-5 * DAY, "night watch", "load", kind="k")]))
    timings = ettflow.loads(detector.to_bytes()).timings().to_pylist()
    assert min(row["median"] for row in timings) > 59
    assert max(row["limit"] / row["median"] for row in timings) < 2.5
    assert [row[1] for row in found(detector, cycling("m", 0, 600, every=60, kind="k"), until=HOUR)] == [
        "stalled",
        "silent",
    ]


@pytest.mark.parametrize("comes_back_at", range(5))
@pytest.mark.parametrize("vetted", [False, True])
def test_a_repair_gives_nothing_wherever_it_comes_back_and_is_watched_again(comes_back_at, vetted):
    detector = normal(pause_when="maintenance", vetted=vetted)
    before, after = cycling("m", 0, 330), cycling("m", DAY, DAY + 300, comes_back_at)
    assert found(detector, before, [at(325, "m", "maintenance")], until=DAY - 1) == []
    assert [row[:2] for row in found(ettflow.loads(detector.to_bytes()), after, until=DAY + 320)] == [
        ("m", "stalled")
    ]


@pytest.mark.parametrize("steps", [None, [ettflow.Changes("state", key="device")]])
@pytest.mark.parametrize(
    ("pause", "on", "off"), [({}, True, False), ({}, "ON", "OFF"), ({"is": ["service", 2]}, 2.0, "auto")]
)
def test_a_field_pauses_in_learning_and_monitoring_even_where_only_it_changes(steps, pause, on, off):
    def repaired(name, start):
        jogging = cycling(
            name, start + 4000, start + 5000, cycle=["open", "jog", "press"], every=100, mode=on
        )
        flagged, unflagged = (
            at(start + 325, name, "press", mode=on),
            at(start + 6000, name, "press", mode=off),
        )
        return [
            *cycling(name, start, start + 330, mode=off),
            flagged,
            *jogging,
            unflagged,
            *cycling(name, start + 6005, start + 9000, 3, mode=off),
        ]

    detector = ettflow.Detector(
        "state", "device", "ts", pause_when={"field": "mode"} | pause, preprocess=steps
    )
    result = detector.learn(merged(*(repaired(f"old{n}", -DAY) for n in range(10))))
    assert (result.skipped, set(detector.states()["symbol"].to_pylist())) == (0, set(CYCLE))
    assert max(detector.timings()["limit"].to_pylist()) < 100
    assert found(detector, repaired("m", 0)) == []


def test_a_pause_ends_a_stall_and_its_alarm(bench, tmp_path):
    normal().save(tmp_path / "normal.ett")
    engine = bench(f'{RECORDED}{HEALTH}pause_when = ["maintenance"]')
    engine.turn(
        s=merged(
            cycling("m", 0, 330),
            [at(500, "m", "maintenance")],
            cycling("m", 3000, 3500, 3),
            cycling("clock", 0, 3500),
        )
    )
    assert [(event, time > 400) for event, _, _, time in engine.told()] == [
        ("raised", False),
        ("cleared", True),
    ]


def test_an_outage_across_the_start_of_work_is_nobodys_silence(bench, tmp_path):
    normal(working_hours=HOURS).save(tmp_path / "normal.ett")
    engine = bench(f"[streams.s]\n{HEALTH}")
    for second in range(HOUR - 100, HOUR, 10):
        engine.turn(second, s={"device": "m", "state": CYCLE[second // 10 % 5]})
    engine.turn(MONDAY - HOUR)
    engine.turn(MONDAY + HOUR, away=True, unheard=["s"])
    assert engine.turn(MONDAY + HOUR + 3) == []
    assert engine.turn(MONDAY + HOUR + 30) == [("m", "stalled")]
