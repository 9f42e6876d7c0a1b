"""What devices send, as events."""

import random

import pytest
from daemon_rig import PAIRS
from engine_rig import DEFINED, ECHO, MONITOR, RULES, TIMED, UNANSWERED, T, at

pytestmark = pytest.mark.filterwarnings("ignore::ettflow.SkippedRowsWarning")


def test_a_number_may_be_spelled_in_any_way_and_only_junk_is_a_dead_letter(bench):
    engine = bench("[streams.s]" + PAIRS.replace('symbol = "state"', 'classifier = "hooks.py:heat"'))
    lines = [
        f'{{"device": "007", "sensor": {{"celsius": {value}}}}}'
        for value in (20, "nan", '"hot"', '"20.5"', 20.0, "2.1e1")
    ]
    assert engine.turn(s="\n".join(lines)) == [("007", "pair")] * 2
    assert [letter.payload.decode() for letter in engine.dead_letters] == [lines[2]]
    assert engine.figures["skipped_events", "pairs"] == 1


def test_senml_records_inherit_their_base_fields(bench):
    stream = '[streams.s]\ntime = "t"\nlateness = "0s"\nfields = { device = "n", state = "value" }'
    engine = bench(stream + PAIRS)
    pack = [
        {"bn": "m1/", "bt": T, "n": "door", "vs": "a"},
        {"n": "heat", "v": 1},
        {"n": "door", "t": 2, "vs": "b"},
    ]
    engine.turn(5, s=pack)
    engine.turn(9, s=[{"n": "m2", "t": -2, "vs": "a"}, {"n": "m2", "t": -1, "vs": "b"}])
    assert engine.times() == [("m1/door", 2), ("m2", 8)]


def test_a_topic_level_outranks_a_field_and_arrays_have_paths(bench):
    engine = bench(
        '[streams.s]\ntopics = ["x/{device}", "y.z/+/{device}/#"]\nfields = { state = "r.1" }' + PAIRS
    )
    engine.turn(topic="x/m1", s={"device": "other", "r": [0, "a"]})
    assert engine.turn(topic="y.z/1/m1/more", s={"r": [0, "b"]}) == [("m1", "pair")]


def test_a_message_with_no_key_or_symbol_is_kept(bench):
    engine = bench("[streams.s]" + PAIRS)
    assert engine.turn(s=[at(0), {"state": "c"}, {"device": "m1"}, at(0, state="b")]) == [("m1", "pair")]
    assert engine.reasons() == ["no_key", "no_symbol"]


def test_only_an_id_makes_equal_events_duplicates(bench):
    engine = bench(f'{TIMED}id = ["device", "seq"]\nid_window = "1m"{ECHO}')
    sent = [at(0, seq=1), at(0, seq=1), at(1, seq=1), at(0, seq=2), at(0), at(0), at(-T, seq=3)]
    engine.turn(1, s=sent)
    assert engine.figures["events", "s"] == 6
    engine.turn(30, s=sent)
    assert engine.figures["events", "s"] == 6 + 2
    engine.turn(90, s=sent)
    assert engine.figures["events", "s"] == 6 + 2 + 6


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
        engine.turn(second, topic=chance.choice(["", "x/é", "x/"]), s=bytes(payload))
    assert engine.alerts
    assert {"bad_payload", "bad_time", "no_key"} <= set(engine.reasons())
