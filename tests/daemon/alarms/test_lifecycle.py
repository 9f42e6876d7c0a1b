"""What raises an alarm and what clears it. The bench goes through a checkpoint before every turn."""

import json

import pytest
from daemon_rig import PAIRS
from engine_rig import DEFINED, RULES, T, at
from presses import CYCLE, HEALTH, RECORDED, cycling, merged, normal

import ettflow

OVEN = f"""{DEFINED}
from s[state == 'hot'] select device insert into Hot;
from s[state == 'cool'] select device insert into Cool;
"""


@pytest.fixture
def plant(bench, tmp_path):
    normal().save(tmp_path / "normal.ett")
    return lambda more="", streams=RECORDED: bench(streams + HEALTH + more)


def test_an_alarm_counts_its_alerts_and_clears_when_they_stop(bench):
    engine = bench(RECORDED + PAIRS)
    engine.turn(s=[at(second + half, "m1", "ab"[half]) for second in (0, 600, 1200) for half in (0, 1)])
    engine.turn(s=at(1201 + 899, "m2", "x"))
    assert (len(engine.alerts), engine.active()["m1", "pair"]["count"]) == (3, 3)
    engine.turn(s=[at(5000, "m1", "a"), at(5001, "m1", "b"), at(5002, "m2", "x")])
    assert engine.told() == [
        ("raised", "m1", "pair", 1),
        ("cleared", "m1", "pair", 2101),
        ("raised", "m1", "pair", 5001),
    ]


def test_a_step_of_the_clock_and_an_outage_clear_nothing(bench):
    engine = bench(f'[streams.s]\n{PAIRS}clear_after = "1m"')
    engine.turn(0, s=[at(0, "m1", "a"), at(0, "m1", "b")])
    engine.step(86_400)
    engine.turn(10)
    engine.turn(1000, away=True, unheard=["s"])
    engine.turn(1040)
    assert list(engine.active()) == [("m1", "pair")]
    engine.turn(1060)
    assert not engine.active()


@pytest.mark.parametrize("comes_back_at", [*CYCLE, "boot"])
@pytest.mark.parametrize("days", [0.01, 40])
def test_a_dead_machine_is_one_alarm_until_it_moves_however_it_comes_back(plant, comes_back_at, days):
    engine, back = plant(), 1000 + round(days * 86_400)
    engine.turn(s=merged(cycling("dead", 0, 330), cycling("clock", 0, 1000)))
    engine.turn(s=at(back - 1, "clock", "load"))
    assert [a["output"] for a in engine.alerts if a["key"] == "dead"] == ["stalled", "silent"]
    assert engine.active()["dead", "stalled"]["count"] == 2
    booting = [at(back, "dead", "boot")] * (comes_back_at == "boot")
    first = 0 if booting else CYCLE.index(comes_back_at)
    for event in booting + cycling("dead", back + 10, back + 200, first):
        engine.turn(s=event)
    assert [change[0] for change in engine.told() if change[1] == "dead"] == ["raised", "cleared"]


def test_a_fault_soon_after_its_return_is_a_new_alarm(plant):
    engine = plant()
    engine.turn(s=merged(cycling("m", 0, 330), cycling("clock", 0, 1200), cycling("m", 1000, 1100, 3)))
    assert [change[::2] for change in engine.told()] == [
        ("raised", "stalled"),
        ("cleared", "stalled"),
        ("raised", "stalled"),
    ]
    engine.turn(s=[*cycling("m", 1200, 1250, 3), at(1250, "m", "scream"), at(1251, "m", "load")])
    assert ("m", "unexpected") in engine.active()


@pytest.mark.parametrize("stuck_at", ["press", "error"])
def test_a_jammed_machine_that_keeps_talking_has_not_moved(plant, stuck_at):
    engine = plant()
    for event in merged(
        cycling("m", 0, 330), cycling("m", 330, 3000, cycle=[stuck_at]), cycling("clock", 0, 3000)
    ):
        engine.turn(s=event)
    assert ("m", "stalled") in engine.active()
    engine.turn(s=[at(3001, "m", "open"), at(3002, "clock", "load")])
    assert not engine.active()


def test_a_repeat_that_a_step_drops_ends_a_silence(bench):
    changes = 'preprocess = [{ type = "changes", column = "state", key = "device" }]\n'
    engine = bench(f'{RECORDED}{changes}{PAIRS}mode = "monitor"\nsilent_after = "1m"')
    engine.turn(s=[at(0, "m1", "a"), at(100, "m2", "a"), at(101, "m2", "a")])
    engine.turn(s=[at(110, "m1", "a"), at(111, "m2", "a")])
    assert engine.told() == [("raised", "m1", "silent", 60), ("cleared", "m1", "silent", 110)]


def test_a_cooldown_swallows_no_stall(plant):
    engine = plant('cooldown = "1h"')
    engine.turn(s=merged(cycling("m", 0, 330), [at(330, "m", "scream")], cycling("clock", 0, 2000)))
    assert [alert["output"] for alert in engine.alerts] == ["unexpected", "stalled"]
    assert list(engine.active()) == [("m", "stalled")]


def test_a_muted_change_stands_until_it_is_over(plant):
    engine, longer = plant('clear_after = "1m"'), ["load", "scan", *CYCLE[1:]]
    engine.turn(s=cycling("m", 0, 3000, cycle=longer))
    assert list(engine.active()) == [("m", "changed")]
    engine.turn(s=cycling("m", 3000, 9000))
    assert [change[0] for change in engine.told() if change[2] == "changed"] == ["raised", "cleared"]


def test_a_line_that_stops_and_starts_is_one_alarm_for_each_machine(plant):
    engine, line = plant(), [f"m{n}" for n in range(40)]
    before, after = (
        [cycling(name, start, end, first) for name in line]
        for start, end, first in [(0, 330, 0), (400, 900, 3)]
    )
    engine.turn(s=merged(*before, *after, cycling("clock", 0, 900)))
    assert sorted(change[:3] for change in engine.told()) == sorted(
        (event, name, "stalled") for name in line for event in ("raised", "cleared")
    )


@pytest.mark.parametrize("size", [1, 7, 100])
def test_alarms_do_not_depend_on_how_events_are_batched(plant, size):
    events = merged(
        cycling("clock", 0, 2500),
        *(
            cycling("m", start, end, first)
            for start, end, first in [(0, 330, 0), (600, 800, 1), (900, 2500, 2)]
        ),
        cycling("odd", 0, 2500),
        [at(second, "odd", "scream") for second in (105, 305, 1505)],
    )
    whole, batched = plant(), plant()
    whole.turn(s=events)
    batched.restarts = size > 1
    for start in range(0, len(events), size):
        batched.turn(s=events[start : start + size])
    assert len(told := sorted(whole.told())) >= 6
    assert sorted(batched.told()) == told


def test_a_named_output_clears_an_alarm_which_otherwise_stands(bench, tmp_path):
    (tmp_path / "r.siddhi").write_text(OVEN)
    options = (
        'key = "device"\ncooldown = "30d"\ncleared_by = { Hot = "Cool" }\nseverity = { Hot = "critical" }'
    )
    engine = bench(RECORDED + RULES + options)
    rows = [
        (0, "m1", "hot"),
        (1, "m2", "cool"),
        (9000, "m1", "cool"),
        (9001, "m1", "hot"),
        (9002, "m1", "cool"),
    ]
    engine.turn(s=[at(*row) for row in [*rows, (9003, "m1", "x")]])
    assert {change["severity"] for change in engine.alarms} == {"critical"}
    assert [change[::3] for change in engine.told()] == [
        ("raised", 0),
        ("cleared", 9000),
        ("raised", 9001),
        ("cleared", 9002),
    ]


@pytest.mark.parametrize(
    "rules",
    [
        OVEN,
        f"{DEFINED}partition with (device of s) begin from s[state == 'hot'] insert into Hot; end;",
    ],
)
def test_rules_cool_down_by_key(bench, tmp_path, rules):
    (tmp_path / "r.siddhi").write_text(rules)
    engine = bench(f'{RECORDED}{RULES}cooldown = "1m"')
    for second, device in [(0, "m1"), (1, "m2"), (59, "m1"), (60, "m1"), (61, "none")]:
        engine.turn(s=at(second, device, "hot" if device != "none" else "x"))
    assert [time for _, time in engine.times()] == [0, 1, 60]
    assert engine.figures["alerts_suppressed", "r"] == 1


def test_a_flood_of_alarms_is_bounded_and_pushes_no_dead_machine_out(plant):
    engine = plant('final = ["scream"]\nvetted = true')
    engine.turn(s=merged(cycling("dead", 0, 330), cycling("clock", 0, 400)))
    engine.turn(s=[at(400 + n / 1e4, f"k{n}", "scream") for n in range(10_100)])
    assert (len(active := engine.active()), ("dead", "stalled") in active) == (10_000, True)
    assert "over 10,000 alarms" in engine.alarms[-2]["why"]


def test_a_model_with_no_outputs_monitors(plant):
    engine = plant()
    assert engine.summary("health")["mode"] == "monitor"
    assert engine.turn(s=[*cycling("m", 0, 100), at(100, "m", "scream"), at(101, "x", "load")]) == [
        ("m", "unexpected")
    ]


@pytest.mark.parametrize(
    ("stream", "detector", "missing"),
    [
        (
            'preprocess = [{ type = "changes", column = "stat", key = "device" }]',
            "",
            ("detectors.pairs", "stat", "state"),
        ),
        (
            "",
            'preprocess = [{ type = "carry", column = "celsius", key = "device" }]',
            ("detectors.pairs", "celsius", "sensor.celsius"),
        ),
        ("", 'pause_when = { field = "repair" }', ("detectors.pairs", "repair", "repairs")),
        ('id = "serail"', "", ("streams.s", "serail", "serial")),
        ('fields = { heat = "sensor.celcius" }', "", ("streams.s", "sensor.celcius", "sensor.celsius")),
    ],
)
def test_a_field_that_no_event_carries_is_named_with_the_nearest(bench, stream, detector, missing):
    engine = bench(f"{RECORDED}{stream}\n{PAIRS}{detector}")
    assert engine.pipeline.missing_fields() == "[]"
    engine.turn(s=at(0, sensor={"celsius": 1}, serial=1, repairs=False))
    assert [tuple(row.values()) for row in json.loads(engine.pipeline.missing_fields())] == [missing]


def test_a_field_that_came_once_or_in_another_stream_is_not_missing(bench):
    steps = 'preprocess = [{ type = "carry", column = ["state", "celsius"], key = "device" }]'
    both = PAIRS.replace('["s"]', '["s", "t"]')
    engine = bench(RECORDED + RECORDED.replace(".s]", ".t]") + both + steps)
    engine.turn(
        s=[at(second) for second in range(2000)],
        t=[{"device": "m1", "ts": T}] * 2000 + [{"device": "m1", "celsius": 1, "ts": T}],
    )
    engine.turn(s=at(2001), t={"device": "m1", "ts": T + 2001})
    assert engine.pipeline.missing_fields() == "[]"


def test_a_machine_that_only_reports_errors_after_its_stall_is_not_back(plant):
    engine = plant()
    engine.turn(
        s=merged(
            cycling("m", 0, 330), cycling("m", 500, 3000, cycle=["error", "reset"]), cycling("clock", 0, 3000)
        )
    )
    assert [change[0] for change in engine.told() if change[2] == "stalled"] == ["raised"]


def test_a_step_that_is_slow_for_a_while_is_an_alarm_for_that_while(plant):
    engine = plant()
    engine.turn(s=cycling("m", 0, 500) + cycling("m", 500, 6000, every=11) + cycling("m", 6000, 12_000))
    changes = [change[0] for change in engine.told() if change[2] == "changed"]
    assert (changes[0], changes[-1], engine.active()) == ("raised", "cleared", {})


def test_alerts_that_a_cooldown_holds_back_keep_their_alarm_up(bench):
    engine = bench(f'{RECORDED}{PAIRS}cooldown = "1h"')
    engine.turn(s=[at(second + half, "m1", "ab"[half]) for second in range(0, 9000, 60) for half in (0, 1)])
    assert (len(engine.alerts), engine.told()) == (3, [("raised", "m1", "pair", 1)])


def test_on_a_live_clock_a_lone_machine_stalls_in_a_backlog_as_it_would_have_in_time(plant):
    engine = plant(streams='[streams.s]\ntime = "ts"\n')
    engine.turn(500, s=cycling("m", 0, 330) + cycling("m", 400, 500, 3))
    assert [change[::2] for change in engine.told()] == [("raised", "stalled"), ("cleared", "stalled")]


def test_the_oddity_that_a_jam_begins_with_gives_way_to_its_stall(plant):
    engine = plant()
    engine.turn(
        s=merged(cycling("m", 0, 330), cycling("m", 330, 3000, cycle=["press"]), cycling("clock", 0, 3000))
    )
    assert [change[::2] for change in engine.told()] == [
        ("raised", "unexpected"),
        ("superseded", "unexpected"),
        ("raised", "stalled"),
    ]


def test_a_machine_that_was_cleared_by_hand_raises_nothing_until_it_is_heard(plant):
    engine = plant()
    engine.turn(s=merged(cycling("m", 0, 330), cycling("clock", 0, 400)))
    engine.revise("clear_alarm", "health", "m", "stalled")
    engine.turn(s=cycling("clock", 400, 3000))
    assert [change[0] for change in engine.told()] == ["raised", "cleared"]
    engine.turn(s=merged(cycling("m", 3000, 3100, 3), cycling("clock", 3000, 3200)))
    assert list(engine.active()) == [("m", "stalled")]


def test_without_a_key_one_oven_could_clear_the_alarm_of_another(bench, tmp_path):
    (tmp_path / "r.siddhi").write_text(OVEN)
    with pytest.raises(ettflow.OptionError, match="give the column that is its key, such as 'device'"):
        bench(RECORDED + RULES + 'cleared_by = { Hot = "Cool" }')


def test_learning_that_begins_as_work_ends_goes_on_after_the_weekend(bench):
    hours = 'working_hours = { days = "mon-fri", times = "00:00-08:01", timezone = "UTC" }'
    engine = bench(f'{RECORDED}[detectors.d]\nstreams = "s"\nsymbol = "state"\nlearn_for = "24h"\n{hours}')
    engine.turn(s=[at(0), at(1)])
    assert engine.summary("d")["learning_until"] == "2027-01-18T02:59:00.000000Z"


def test_a_state_in_which_no_stall_is_found_is_named(bench):
    engine = bench(
        f'{RECORDED}[detectors.d]\nstreams = "s"\nkey = "device"\nsymbol = "state"\nlearn_for = "3000s"'
    )
    engine.turn(s=merged(*(cycling(f"m{n}", 0, 330 if n < 3 else 3100) for n in range(8))))
    assert engine.summary("d")["rests_in"] == ["press"] and "rest in 'press'" in engine.log
