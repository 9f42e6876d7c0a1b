"""From messages to alerts, on a clock of the test's own."""

import json
import random
from datetime import datetime
from pathlib import Path

import pytest
from daemon_rig import PAIRS, encoded, events

from ettflow.daemon import config, journal
from ettflow.daemon.config import SECOND
from ettflow.daemon.engine import consumer
from ettflow.daemon.engine.engine import Engine
from ettflow.daemon.engine.parts import Parts, Shelf

pytestmark = pytest.mark.filterwarnings("ignore::ettflow.SkippedRowsWarning")

T = 1_800_000_000  # 2027-01-15T08:00:00Z
TIMED = '[streams.s]\ntime = "ts"\nlateness = "2s"\nidle_after = "10s"\n'
# Its alerts show each event's symbol and time.
ECHO = """
[detectors.echo]
streams = ["s"]
key = "device"
classifier = "hooks.py:echo"
teach = [{ sequence = ["any"], output = "event" }]
"""
CHANGES = '{ type = "changes", column = "state", key = "device" }'
HOOKS = """
import pyarrow as pa, pyarrow.compute as pc

def echo(table):
    return ["any"] * len(table)

def heat(table):
    return pc.if_else(pc.greater(table["sensor.celsius"], 20.2), "b", "a")

def join(streams):
    parts = {name: rows.select(["device", "ts"]) for name, rows in streams.items()}
    return pa.concat_tables(rows.append_column("state", [[name] * len(rows)]) for name, rows in parts.items())

class Alternate:
    '''Says "a", "b", "a" and so on, and fails at a row that is marked bad.'''

    count = 0

    def __call__(self, table):
        symbols = []
        for state in table["state"].to_pylist():
            symbols.append("ab"[self.count % 2])
            self.count += 1
            assert state != "bad"
        return symbols

    def snapshot(self):
        return str(self.count).encode()

    def restore(self, snapshot):
        self.count = int(snapshot)
"""


class Bench:
    """An engine that is put through a checkpoint before every step. Times are seconds after T."""

    def __init__(self, folder, text):
        self.folder, self.now, self.alerts, self.dead_letters = folder, 0, [], []
        self.engine, self.restarts = None, True
        self.configure(text)

    def configure(self, text):
        (self.folder / "ettflow.toml").write_text(text)
        plan = config.read(self.folder / "ettflow.toml").plan
        self.engine = Engine(plan, Parts(self.folder), self.engine and self.engine.shelved())

    def step(self, at=None, *, unheard=(), catching_up=False, topic="", **payloads):
        """Gives the key and the output of each new alert."""
        if self.restarts:
            self.engine = Engine.resume(
                Shelf.from_sections(self.engine.shelved().to_sections()), Parts(self.folder)
            )
        self.now = self.now + 1000 if at is None else round(at * SECOND)
        now = T * SECOND + self.now
        messages = [
            journal.pack(name.encode(), topic.encode(), encoded(each)) for name, each in payloads.items()
        ]
        outputs = self.engine.step([(now, b"".join(messages))], now + len(messages), unheard, catching_up)
        self.alerts += json.loads(json.dumps(outputs.alerts, allow_nan=False))
        self.dead_letters += outputs.dead_letters
        return [(alert["key"], alert["output"]) for alert in outputs.alerts]

    def times(self):
        return [(a["key"], round(datetime.fromisoformat(a["time"]).timestamp() - T, 3)) for a in self.alerts]

    def reasons(self):
        return [letter.reason for letter in self.dead_letters]


@pytest.fixture
def bench(tmp_path):
    (tmp_path / "hooks.py").write_text(HOOKS)
    return lambda text: Bench(tmp_path, text)


def at(seconds, device="m1", state="a", **fields):
    return {"device": device, "state": state, "ts": T + seconds, **fields}


# Payloads


def test_a_number_may_be_spelled_in_any_way_and_only_junk_is_a_dead_letter(bench):
    engine = bench("[streams.s]" + PAIRS.replace('symbol = "state"', 'classifier = "hooks.py:heat"'))
    lines = [
        f'{{"device": "007", "sensor": {{"celsius": {value}}}}}'
        for value in (20, "nan", '"hot"', '"20.5"', 20.0, "2.1e1")
    ]
    assert engine.step(s="\n".join(lines)) == [("007", "pair")] * 2
    assert [letter.payload.decode() for letter in engine.dead_letters] == [lines[2]]
    assert engine.engine.counts["skipped_events", "pairs"] == 1


def test_senml_records_inherit_their_base_fields(bench):
    stream = '[streams.s]\ntime = "t"\nlateness = "0s"\nfields = { device = "n", state = "value" }'
    engine = bench(stream + PAIRS)
    pack = [
        {"bn": "m1/", "bt": T, "n": "door", "vs": "a"},
        {"n": "heat", "v": 1},
        {"n": "door", "t": 2, "vs": "b"},
    ]
    engine.step(5, s=pack)
    engine.step(9, s=[{"n": "m2", "t": -2, "vs": "a"}, {"n": "m2", "t": -1, "vs": "b"}])
    assert engine.times() == [("m1/door", 2), ("m2", 8)]


def test_a_topic_level_outranks_a_field_and_arrays_have_paths(bench):
    engine = bench(
        '[streams.s]\ntopics = ["x/{device}", "y.z/+/{device}/#"]\nfields = { state = "r.1" }' + PAIRS
    )
    engine.step(topic="x/m1", s={"device": "other", "r": [0, "a"]})
    assert engine.step(topic="y.z/1/m1/more", s={"r": [0, "b"]}) == [("m1", "pair")]


def test_a_message_with_no_key_or_symbol_is_kept(bench):
    engine = bench("[streams.s]" + PAIRS)
    assert engine.step(s=[at(0), {"state": "c"}, {"device": "m1"}, at(0, state="b")]) == [("m1", "pair")]
    assert engine.reasons() == ["no_key", "no_symbol"]


def test_only_an_id_makes_equal_events_duplicates(bench):
    engine = bench(f'{TIMED}id = ["device", "seq"]\nid_window = "1m"{ECHO}')
    sent = [at(0, seq=1), at(0, seq=1), at(1, seq=1), at(0, seq=2), at(0), at(0), at(-T, seq=3)]
    engine.step(1, s=sent)
    assert engine.engine.counts["events", "s"] == 6
    engine.step(30, s=sent)
    assert engine.engine.counts["events", "s"] == 6 + 2
    engine.step(90, s=sent)
    assert engine.engine.counts["events", "s"] == 6 + 2 + 6


# Time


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
    engine.step(1, s=[{"device": "m", "ts": time} for time in (*spelled, "noon", "2027-03-28 02:30:00")])
    assert engine.times() == [("m", number / 1000) for number in range(1, 6)]
    assert engine.reasons() == ["bad_time"] * 2


def test_a_time_format_is_followed(bench):
    engine = bench(f'[streams.s]\ntime = "ts"\ntime_format = "%d/%m/%Y %H:%M:%S"\nlateness = "0s"{ECHO}')
    engine.step(9, s={"device": "m", "ts": "15/01/2027 08:00:07"})
    assert engine.times() == [("m", 7)]


def test_bad_clocks_take_the_time_of_arrival(bench, caplog):
    engine = bench(TIMED + ECHO)
    engine.step(
        5, s=[at(12 - T, "unset"), at(9999, "fast"), at(T * 999, "millis"), {"device": "none"}, at(4, "good")]
    )
    engine.step(20)
    assert engine.times() == [("good", 4), ("unset", 5), ("fast", 5), ("millis", 5), ("none", 5)]
    assert [engine.engine.counts["bad_clock", "s", why] for why in ("unset", "future", "missing")] == [
        1,
        2,
        1,
    ]
    assert "from device 'fast', 'millis' have a time beyond max_ahead" in caplog.text


def test_a_fast_device_makes_no_other_late(bench):
    engine = bench(TIMED + ECHO)
    for second in range(5):
        engine.step(second, s=[at(second + 30, "fast"), at(second - 1.5, "slow")])
    assert engine.engine.counts["late_events", "s", "echo"] == 0
    assert {key for key, _ in engine.times()} == {"slow"}


def test_a_late_event_is_handled_at_once(bench, caplog):
    engine = bench(TIMED + ECHO)
    engine.step(10, s=[at(5, "m1"), at(10, "m2")])
    engine.step(10.1, s=[at(3, "m1"), at(4, "m3")])
    assert sorted(engine.times()) == [("m1", 5), ("m1", 8), ("m3", 4)]
    assert "2 events of s from device 'm1', 'm3' came behind" in caplog.text


def test_a_silent_stream_holds_back_only_its_own_detectors_and_only_until_idle(bench):
    both = PAIRS.replace("pairs]", "both]").replace('["s"]', '["s", "t"]').replace('"pair"', '"both"')
    engine = bench(TIMED + TIMED.replace(".s]", ".t]") + PAIRS + both)
    engine.step(0)
    assert engine.step(4, s=[at(0), at(1, state="b"), at(4, "m2")]) == [("m1", "pair")]
    assert engine.step(9) == []
    assert engine.step(11) == [("m1", "both")]


def test_being_disconnected_is_not_silence(bench):
    engine = bench(TIMED + PAIRS)
    engine.step(1, s=[at(0), at(1, state="b")])
    assert engine.step(60, unheard=["s"]) == engine.step(69) == []
    assert engine.step(71) == [("m1", "pair")]


def test_a_slow_device_that_keeps_talking_does_not_stop_time(bench):
    engine = bench(TIMED + PAIRS)
    engine.step(1, s=[at(0), at(1, state="b")])
    alerts = [alert for second in range(2, 14) for alert in engine.step(second, s=at(second - 600, "slow"))]
    assert alerts == [("m1", "pair")]


def test_a_bad_clock_in_a_backlog_makes_no_other_late(bench):
    engine = bench(TIMED + ECHO)
    engine.step(100, s=[at(10), at(-T, "unset")], unheard=["s"], catching_up=True)
    engine.step(100.1, s=at(11), unheard=["s"], catching_up=True)
    engine.step(100.2)
    assert (engine.times(), engine.engine.counts["late_events", "s", "echo"]) == ([("m1", 10), ("m1", 11)], 0)


def test_a_recorded_stream_keeps_its_times(bench):
    engine = bench(f'{TIMED}clock = "recorded"{ECHO}')
    engine.step(0, s=[at(5 - T), at(3 - T), {"device": "m1"}, at(T * 999)])
    engine.step(11)
    assert engine.times() == [("m1", 3 - T), ("m1", 5 - T)]
    assert engine.reasons() == ["bad_time"] * 2


def test_the_wait_for_the_watermark_is_bounded(bench, monkeypatch):
    monkeypatch.setattr(consumer, "MAX_BUFFERED", 3)
    engine = bench(TIMED + ECHO)
    assert (len(engine.step(0, s=[at(0)] * 3)), len(engine.step(0.1, s=at(0)))) == (0, 4)


def test_silent_keys_are_freed_and_counted(bench):
    engine = bench(f'[streams.s]{PAIRS}forget_after = "100s"')
    engine.step(0, s=events("m1", "a"))
    engine.step(90, s=events("m2", "a"))
    engine.step(120)
    assert engine.step(121, s=events("m1", "b") + events("m2", "b")) == [("m2", "pair")]
    assert engine.engine.counts["keys_forgotten", "pairs"] == 1


# Hooks and steps


@pytest.mark.parametrize("where", ["stream", "detector"])
def test_a_hook_with_state_is_rolled_back_and_checkpointed(bench, where):
    hook, detector = '\nclassifier = "hooks.py:Alternate"\n', PAIRS.replace('symbol = "state"', "")
    engine = bench("[streams.s]" + (hook + detector if where == "stream" else detector + hook))
    assert engine.step(s=events("m1", ["", "bad", "", "", "bad"])) == [("m1", "pair")]
    assert engine.step(s=events("m1", [""])) == [("m1", "pair")]
    assert engine.reasons() == ["hook_error"] * 2


def test_a_detectors_hook_takes_the_named_streams(bench):
    streams = "".join(f'[streams.{name}]\ntime = "ts"\nlateness = "0s"\n' for name in "ba")
    engine = bench(streams + PAIRS.replace('["s"]', '["b", "a"]') + 'preprocess = "hooks.py:join"')
    assert engine.step(9, b=[at(2), at(3, "m2")], a=[at(1), at(3, "m3")]) == [("m1", "pair")]


def test_a_wide_message_hides_no_later_field_from_hooks(bench):
    engine = bench("[streams.s]" + PAIRS.replace('symbol = "state"', 'classifier = "hooks.py:heat"'))
    engine.step(s={f"field{number}": 1 for number in range(200)})
    assert engine.step(s=[{"device": "m1", "sensor": {"celsius": c}} for c in (20, 21)]) == [("m1", "pair")]


def test_a_step_keeps_its_state_when_another_is_added(bench):
    engine = bench(f"[streams.s]\npreprocess = [{CHANGES}]{ECHO}")
    assert len(engine.step(s=events("m1", "aab"))) == 2
    keep = '{ type = "keep", column = "state", values = ["a", "b"] }'
    engine.configure(f"[streams.s]\npreprocess = [{keep}, {CHANGES}]{ECHO}")
    assert len(engine.step(s=events("m1", "bca"))) == 1


def test_how_events_are_batched_changes_no_alert(bench):
    chance = random.Random(5)
    sent = [
        at(number / 100, f"m{chance.randrange(3)}", chance.choice(["a", "b", "b", "bad", None]))
        for number in range(300)
    ]
    steps = f'preprocess = [{CHANGES}]\nclassifier = "hooks.py:Alternate"'
    outcomes = []
    for size in (1, 7, 300):
        engine = bench(f"{TIMED}{steps}" + PAIRS.replace('symbol = "state"', ""))
        engine.restarts = size == 7
        for start in range(0, len(sent), size):
            engine.step(3, s=sent[start : start + size])
        engine.step(30)
        outcomes.append((engine.alerts, engine.dead_letters))
    assert all(outcomes[0])
    assert outcomes[0] == outcomes[1] == outcomes[2]


# Monitoring

MONITOR = '[detectors.d]\nstreams = ["s"]\nkey = "device"\nsymbol = "state"\nlearn_for = "1000s"\n'


def cycling(device, start, end):
    return [at(second, device, "abc"[second % 3]) for second in range(start, end)]


def test_it_learns_for_a_while_and_then_monitors_with_a_cool_down(bench):
    engine = bench(f'[streams.s]\ntime = "ts"\nlateness = "0s"\n{MONITOR}cooldown = "10s"')
    assert engine.step(900, s=cycling("m1", 0, 900)) == []
    assert engine.engine.detections["d"].summary["mode"] == "learn"
    faults = [at(1003.5, state="x"), at(1005.5, state="y"), at(1020.5, state="z")]
    assert engine.step(1030, s=cycling("m1", 900, 1030) + faults) == [("m1", "unexpected")] * 2
    assert engine.times() == [("m1", 1003.5), ("m1", 1020.5)]
    assert engine.engine.counts["alerts_suppressed", "d"] == 1


def test_a_stale_first_time_does_not_end_the_learning(bench):
    engine = bench(f'[streams.s]\ntime = "ts"\nlateness = "0s"\n{MONITOR}')
    engine.step(0, s=at(-300_000, "stale"))
    assert engine.step(900, s=cycling("m1", 0, 900)) == []
    assert engine.engine.detections["d"].summary["learning_until"].startswith("2027-01-15T08:16:40")


def test_a_stall_is_found_by_the_clock_alone(bench):
    engine = bench(f'[streams.s]\ntime = "ts"\n{MONITOR}')
    assert engine.step(1100, s=[event for device in "wxyz" for event in cycling(device, 0, 1100)]) == []
    assert sorted(engine.step(1200)) == [(device, "stalled") for device in "wxyz"]
    assert engine.alerts[0]["data"]["path"][-1]["symbol"] == "b"
    assert engine.step(1300) == []


# Rules and signals

DEFINED = "define stream s (device string, state string);\n"
UNANSWERED = """
partition with (device of s) begin
  from every a=s[state == 'a'] -> not s[state == 'b'] for 30 sec select a.state insert into Unanswered;
end;
"""
FOLLOWED = """
from every a=s[state == 'a'] -> s[state == '%s' and device == a.device] select a.device insert into Followed;
"""
RULES = '[rules.r]\nfile = "r.siddhi"\n'


def test_timers_fire_by_the_watermark_with_no_event(bench, tmp_path):
    (tmp_path / "r.siddhi").write_text(DEFINED + UNANSWERED)
    engine = bench(TIMED + RULES)
    engine.step(1, s=[at(0, "m1"), at(0, "m2"), at(1, "m2", "b")])
    assert engine.step(31) == []
    assert engine.step(33) == [("m1", "Unanswered")]
    [alert] = engine.alerts
    assert (alert["kind"], alert["data"], engine.times()) == ("rule", {"state": "a"}, [("m1", 30)])


def test_an_edit_keeps_the_state_of_unchanged_queries(bench, tmp_path):
    (tmp_path / "r.siddhi").write_text(DEFINED + UNANSWERED + FOLLOWED % "c")
    engine = bench("[streams.s]\n" + RULES)
    engine.step(0, s=events("m1", "a"))
    (tmp_path / "r.siddhi").write_text(DEFINED + FOLLOWED % "d" + UNANSWERED)
    engine.configure("[streams.s]\n" + RULES)
    assert engine.step(1, s=events("m1", "cd")) == []
    assert engine.step(31) == [("m1", "Unanswered")]


def test_a_rules_stream_feeds_a_detector(bench, tmp_path):
    (tmp_path / "r.siddhi").write_text(
        DEFINED + FOLLOWED.replace("a.device insert", "a.device, 'c' as state insert") % "b"
    )
    detector = PAIRS.replace('["s"]', '["r.Followed", "t"]').replace('["a", "b"]', '["c", "x"]')
    engine = bench(TIMED + TIMED.replace(".s]", ".t]") + RULES + detector)
    engine.step(5, t=[at(2, state="x"), at(5, "other")])
    assert engine.step(6, s=[at(0), at(1, state="b"), at(6, "other")]) == [(None, "Followed"), ("m1", "pair")]


def test_matches_never_vanish_silently(bench, tmp_path):
    (tmp_path / "r.siddhi").write_text(DEFINED + FOLLOWED % "b")
    engine = bench(f"[streams.s]\n{RULES}max_partial_matches = 3")
    assert "every" in engine.engine.warnings[0]
    assert engine.step(0, s=events("m1", "a" * 5)) == [(None, "overflow")]
    assert engine.step(1, s=events("m1", "a" * 4)) == []
    assert engine.step(61) == [(None, "overflow")]
    assert [alert["data"]["count"] for alert in engine.alerts] == [2, 4]
    assert engine.engine.gauges["partial_matches", "r"] == 3


def test_a_jump_in_time_does_not_jam_the_rules(bench, tmp_path):
    (tmp_path / "r.siddhi").write_text(
        DEFINED + "from every not s for 1 sec select 1 as one insert into Quiet;"
    )
    engine = bench("[streams.s]\n" + RULES)
    engine.step(0)
    assert engine.step(10**8) == [(None, "overflow")]
    assert engine.step(10**8 + 1.5) == [(None, "Quiet")]


def test_a_value_of_the_wrong_type_spoils_only_its_own_event(bench, tmp_path):
    (tmp_path / "r.siddhi").write_text(
        "define stream s (ts long, v double); from s[v > 1] select ts, v insert into O;"
    )
    engine = bench(TIMED + RULES)
    engine.step(9, s=[at(0, v=2), at(1, v="high"), at(2, v="2.5"), at(9)])
    assert [alert["data"] for alert in engine.alerts] == [{"ts": T, "v": 2}, {"ts": T + 2, "v": 2.5}]
    assert engine.reasons() == ["bad_value"]


def test_an_outlier_step_turns_readings_into_symbols(bench):
    step = '{ type = "outlier", y = "celsius", x = "ts", range = 6, key = "device" }'
    detector = ECHO.replace('classifier = "hooks.py:echo"', 'symbol = "outlier"').replace("any", "true")
    engine = bench(f'[streams.s]\ntime = "ts"\nlateness = "0s"\npreprocess = [{step}]{detector}')
    readings = [at(second, celsius=20 + second % 2) for second in range(30)]
    assert engine.step(30, s=readings) == []
    assert engine.step(32, s=[at(30, celsius="nan"), at(31, celsius="45.5")]) == [("m1", "event")]


def test_the_manuals_predicate_window(bench):
    manual = (Path(__file__).parents[2] / "docs/configuration.md").read_text()
    stream = manual.partition("```toml")[2].partition("```")[0].replace("ovens", "s")
    engine = bench(stream + ECHO.replace('classifier = "hooks.py:echo"', "").replace("any", "hot"))
    assert engine.step(0, topic="plant/oven/temperature", s={"celsius": 200}) == []
    assert engine.step(60, topic="plant/oven/temperature", s={"celsius": 230}) == []
    assert engine.step(310, topic="plant/oven/temperature", s={"celsius": 215}) == [("oven", "event")]


@pytest.mark.parametrize("clock", ["live", "recorded"])
def test_no_payload_stops_the_engine(bench, tmp_path, clock):
    """An exception would come again at each restart, as the payload is in the journal."""
    (tmp_path / "r.siddhi").write_text(DEFINED + UNANSWERED)
    stream = (
        f'{TIMED}clock = "{clock}"\ntimezone = "Asia/Tehran"\nid = ["device"]\ntopics = ["x/{{place}}"]\n'
    )
    engine = bench(stream + ECHO + MONITOR.replace("1000s", "5s") + RULES)
    engine.restarts = False
    names = ["device", "state", "ts"] * 4 + [
        "",
        "\\u0000",
        "\\ud800",
        "_time",
        "_payload",
        "stream",
        "n",
        "v",
        "bt",
    ]
    values = [
        '"a"',
        '"b"',
        '""',
        '"\\u0000"',
        '"\\udc00é"',
        "null",
        "true",
        "nan",
        "-0",
        "1e999",
        "-1e30",
        "9" * 30,
    ]
    values += [
        str(T),
        str(T + 7),
        "4611686018",
        "-4611686018",
        '"0001-01-01 00:00"',
        '"2262-04-11T23:00:00"',
        "[]",
    ]
    chance = random.Random(clock)

    def value(depth):
        if depth and chance.random() < 0.3 * depth:
            members = (f'"{chance.choice(names)}": {value(depth - 1)}' for _ in range(chance.randrange(9)))
            return f"{{{', '.join(members)}}}"
        return chance.choice(values)

    for second in range(200):
        payload = bytearray(
            chance.choice(["[%s, %s]", "%s\n%s"]).encode() % (value(3).encode(), value(3).encode())
        )
        if chance.random() < 0.2:
            payload[chance.randrange(len(payload))] = chance.randrange(256)
        engine.step(second, topic=chance.choice(["", "x/é", "x/"]), s=bytes(payload))
    assert engine.alerts
    assert {"bad_payload", "bad_time", "no_key"} <= set(engine.reasons())
