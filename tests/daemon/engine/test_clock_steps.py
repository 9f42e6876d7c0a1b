"""A step of the clock is no time passing, and nor is a time in which nobody listened."""

import pytest
from daemon_rig import PAIRS, events
from engine_rig import DEFINED, ECHO, MONITOR, RULES, TIMED, T, at

pytestmark = pytest.mark.filterwarnings("ignore::ettflow.SkippedRowsWarning")

HOUR, DAY = 3600, 86_400
steps = pytest.mark.parametrize("step", [HOUR, 3 * DAY, 400 * DAY, -HOUR, -365 * DAY])
ARRIVING = '[streams.s]\ntopics = ["t"]\n'
STAMPED = f'{TIMED}topics = ["t"]\n'
SILENT = """
partition with (device of s) begin
  from every a=s -> not s for 30 sec select a.device insert into Silent;
end;
"""
DEVICES = [f"m{number}" for number in range(50)]


@pytest.fixture
def ruled(bench, tmp_path):
    def start(stream, rules=SILENT):
        (tmp_path / "r.siddhi").write_text(DEFINED + rules)
        return bench(stream + RULES)

    return start


def talk(engine, seconds, devices=DEVICES, ahead=0, **how):
    return [
        a
        for second in seconds
        for a in engine.turn(second, s=[at(second + ahead, d) for d in devices], **how)
    ]


@steps
@pytest.mark.parametrize("stream", [ARRIVING, STAMPED], ids=["arrival", "own times"])
def test_a_step_calls_no_device_silent_and_hides_none(ruled, stream, step):
    engine = ruled(stream)
    assert talk(engine, range(0, 20, 5)) == []
    engine.step(step)
    assert engine.turn(17) + talk(engine, range(20, 45, 5), DEVICES[1:], step) == []
    assert talk(engine, range(45, 60, 5), DEVICES[1:], step) == [("m0", "Silent")]
    assert abs(engine.times()[0][1] - (45 + step)) < 3


@steps
def test_devices_that_kept_the_right_time_go_on(ruled, step):
    """The gateway's clock was behind theirs, or is now set ahead of them."""
    engine, ahead = ruled(STAMPED), max(step, 0) if step > 0 else 0
    assert talk(engine, range(0, 20, 5), ahead=ahead) == []
    engine.step(abs(step))
    assert talk(engine, range(20, 45, 5), DEVICES[1:], ahead) == []
    assert talk(engine, range(45, 60, 5), DEVICES[1:], ahead) == [("m0", "Silent")]


@steps
def test_a_repeating_absence_goes_on_at_its_pace(ruled, step):
    engine = ruled(ARRIVING, "from every not s for 10 sec select 1 as n insert into Quiet;")
    engine.turn(0, s=at(0))
    assert len(engine.turn(25)) == 2
    engine.step(step)
    assert [len(engine.turn(second)) for second in (26, 31, 41)] == [0, 1, 1]


@steps
def test_a_step_keeps_windows_sequences_and_keys(ruled, step):
    counted = "from s#window.time(1 min) select count() as n insert into Counted;"
    engine = ruled(f'{ARRIVING}{PAIRS}decay = {{ time = "1m" }}\n', counted)
    engine.turn(0, s=events("m1", "a"))
    engine.step(step)
    assert ("m1", "pair") in engine.turn(30, s=events("m1", "b"))
    engine.turn(70, s=events("m1", "c"))
    assert [alert["data"]["n"] for alert in engine.alerts if alert["kind"] == "rule"] == [1, 2, 2]


@steps
@pytest.mark.parametrize("stream", [ARRIVING, STAMPED], ids=["arrival", "own times"])
def test_learning_lasts_as_long_as_it_was_told(bench, stream, step):
    engine = bench(stream + MONITOR)
    talk(engine, (0, 5), ["m1"])
    engine.step(step)
    talk(engine, range(10, 990, 5), ["m1"], step)
    assert engine.summary("d")["mode"] == "learn"
    talk(engine, range(990, 1020, 5), ["m1"], step)
    assert engine.summary("d")["mode"] == "monitor"


@pytest.mark.parametrize("stream", [ARRIVING, STAMPED], ids=["arrival", "own times"])
def test_a_clock_that_was_a_year_ahead_for_a_moment_leaves_no_trace(ruled, stream):
    engine = ruled(stream)
    talk(engine, (0, 5))
    engine.step(365 * DAY)
    talk(engine, (6, 7, 8), DEVICES[1:])
    engine.step(-365 * DAY)
    assert talk(engine, range(10, 45, 5), DEVICES[1:]) == [("m0", "Silent")]
    assert abs(engine.figures["watermark_seconds", "r"] - T - 40) < 3
    assert (round(engine.times()[0][1]), engine.figures["late_events", "s", "r"]) == (35, 0)


@pytest.mark.parametrize("stream", [ARRIVING, STAMPED], ids=["arrival", "own times"])
@pytest.mark.parametrize("away", [False, True], ids=["no broker", "restart"])
def test_an_outage_of_ours_is_no_silence(ruled, stream, away):
    engine = ruled(stream)
    talk(engine, (0, 5, 10))
    assert engine.turn(1010, unheard=["s"], away=away) == []
    assert talk(engine, range(1011, 1036, 5), DEVICES[1:]) == []
    assert talk(engine, range(1036, 1050, 5), DEVICES[1:]) == [("m0", "Silent")]


def test_a_backlog_shows_who_was_silent_in_an_outage(ruled):
    engine = ruled(STAMPED)
    talk(engine, (0, 5, 10))
    engine.turn(200, unheard=["s"])
    for part, second in enumerate(range(15, 200, 5)):
        engine.turn(200.1 + part / 4, s=[at(second, device) for device in DEVICES[1:]])
    talk(engine, (210, 215), DEVICES[1:])
    assert engine.times() == [("m0", 40)]


@pytest.mark.parametrize(
    "kept", [[11], range(15, 900, 5), range(300, 1010, 5)], ids=["one", "the first", "the last"]
)
@pytest.mark.parametrize("wait", [0.1, 3])
def test_what_a_backlog_lacks_is_no_silence(ruled, kept, wait):
    engine = ruled(STAMPED)
    talk(engine, (0, 5, 10))
    engine.turn(1010, unheard=["s"])
    engine.turn(1010.1, s=[at(second, device) for second in kept for device in DEVICES[: len(kept)]])
    assert engine.turn(1010.1 + wait) + talk(engine, range(1014, 1050, 5)) == []


def test_a_backlog_keeps_its_times_beside_a_stream_that_has_none(ruled):
    soon = "define stream t (device string); from every a=s[state == 'a'] -> s[state == 'b'] within 10 sec"
    rules = f"{soon} select a.device insert into Soon; from t select device insert into Seen;"
    engine = ruled(STAMPED + ARRIVING.replace(".s]", ".t]"), rules)
    engine.turn(0, s=at(0, state="c"))
    engine.turn(1000, s=[at(100), at(500, state="b")], unheard=["s", "t"], catching_up=True)
    assert (engine.turn(1001) + engine.turn(1020), engine.figures["late_events", "s", "r"]) == ([], 0)


def test_and_lends_them_to_that_one(ruled):
    defined = "define stream t (device string); from every a=t -> not s[device == a.device] for 4 sec"
    engine = ruled(
        STAMPED + ARRIVING.replace(".s]", ".t]"), f"{defined} select a.device insert into Unanswered;"
    )
    engine.turn(0, s=at(0, "first"), t={"device": "before"})
    for second in range(1, 30):
        answered = "before" if second == 1 else f"m{second - 1}" * (second != 20)
        sent = {"s": at(second, answered), "t": {"device": f"m{second}"}}
        engine.turn(31 + second / 1000, **sent, unheard=["s", "t"], catching_up=True)
    engine.turn(32, s=at(32, "m29"))
    engine.turn(50)
    assert [alert["data"]["device"] for alert in engine.alerts] == ["m19"]


@pytest.mark.parametrize(
    ("slow", "step", "follows"), [(30, 30, 0), (0, -30, -30)], ids=["corrected", "all back"]
)
def test_a_small_step_keeps_the_gaps_between_devices_times(ruled, slow, step, follows):
    engine = ruled(STAMPED, "from every a=s -> s within 2 sec select a.device insert into Soon;" + SILENT)
    talk(engine, range(0, 12, 3), ["m1"], slow)
    engine.step(step)
    assert talk(engine, range(12, 60, 3), ["m1"], slow + follows) == []
    assert (engine.turn(95), engine.figures["late_events", "s", "r"]) == ([("m1", "Silent")], 0)


def test_devices_may_follow_a_step_each_in_its_own_time(ruled):
    engine = ruled(STAMPED)
    talk(engine, (0, 5))
    engine.step(HOUR)
    for second in range(10, 120, 5):
        sent = [at(second + HOUR * (number < second / 2), device) for number, device in enumerate(DEVICES)]
        assert engine.turn(second, s=sent) == []
    assert engine.figures["late_events", "s", "r"] == 0


def test_a_blink_holds_no_alert_back(bench):
    engine = bench(STAMPED.replace('"2s"', '"0s"') + PAIRS)
    engine.turn(0, s=at(0))
    engine.turn(0.5, unheard=["s"])
    assert engine.turn(0.501, s=at(0.1, state="b")) == [("m1", "pair")]


def test_a_stream_whose_clock_is_behind_is_named_and_holds_up_no_other(bench):
    engine = bench(TIMED + TIMED.replace(".s]", ".t]") + ECHO.replace('["s"]', '["s", "t"]'))
    for second in range(10):
        engine.turn(second, s=at(second, "right"), t=at(second - HOUR, "behind"))
    assert max(time for key, time in engine.times() if key == "right") == 7
    assert sum(key == "behind" for key, _ in engine.times()) == 10
    assert "the times of stream t are 60 min behind" in engine.log


def test_a_slow_clock_keeps_its_lateness_across_a_short_outage(bench):
    engine = bench(STAMPED.replace('"2s"', '"5s"') + ECHO)
    engine.turn(10, s=at(10))
    engine.turn(11.5, s=at(11.5), unheard=["s"], catching_up=True)
    engine.turn(12, s=at(12))
    engine.turn(12.1, s=at(8, "slow"))
    engine.turn(30)
    assert (engine.times()[0], engine.figures["late_events", "s", "echo"]) == (("slow", 8), 0)
