"""Each row that cannot be used leaves one dead letter, spoils no other row, and can be replayed."""

import json

import pytest
from daemon_rig import PAIRS, events
from engine_rig import DEFINED, RULES, UNANSWERED

FUSSY = """
import pathlib

def check(table):
    assert "bad" not in table["state"].to_pylist() or pathlib.Path(__file__).with_name("mended").exists()
    return table

def join(streams):
    return check(streams["s"]).select(["device", "state", "at"])

def narrow(table):
    return table.select(["device", "state", "at"])
"""


@pytest.mark.parametrize(
    "preprocess", ['"fussy.py:join"', '["fussy.py:check"]', '["fussy.py:narrow", "fussy.py:check"]']
)
def test_rows_that_a_detectors_hook_fails_on(bench, tmp_path, preprocess):
    (tmp_path / "fussy.py").write_text(FUSSY)
    engine = bench(f"[streams.s]{PAIRS}time = 'at'\npreprocess = {preprocess}")
    assert engine.turn(s=events("m1", ["a", "bad", "b", "bad"])) == [("m1", "pair")]
    assert engine.reasons() == ["hook_error"] * 2
    assert [json.loads(letter.payload)["state"] for letter in engine.dead_letters] == ["bad"] * 2


def test_those_of_a_stream_that_rules_produce_are_replayed(bench, tmp_path):
    (tmp_path / "fussy.py").write_text(FUSSY)
    (tmp_path / "r.siddhi").write_text(f"{DEFINED} from s select device, state insert into Made;")
    detector = PAIRS.replace('"s"', '"r.Made"').replace('"b"', '"bad"')
    engine = bench(f'[streams.s]\n{RULES}{detector}preprocess = ["fussy.py:check"]')
    assert ("m1", "pair") not in engine.turn(s=events("m1", ["a", "bad"]))
    assert [(letter.stream, letter.source) for letter in engine.dead_letters] == [("r.Made", "pairs")]
    (tmp_path / "mended").touch()
    assert (engine.replay(), engine.dead_letters) == ([("m1", "pair")], [])


def test_past_max_keys_only_new_keys_are_turned_away(bench):
    engine = bench(f"[streams.s]{PAIRS}max_keys = 2")
    sent = [event for state in "ab" for device in ("m1", "m2", "m3") for event in events(device, state)]
    assert engine.turn(s=sent) == [("m1", "pair"), ("m2", "pair")]
    assert (engine.reasons()[0], json.loads(engine.dead_letters[0].payload)) == ("limit", sent[2])
    assert {json.loads(letter.payload)["device"] for letter in engine.dead_letters} == {"m3"}


def test_past_max_states_what_is_known_is_still_learned(bench):
    engine = bench(
        '[streams.s]\n[detectors.d]\nstreams = ["s"]\nsymbol = "state"\nmode = "learn"\nmax_states = 2'
    )
    engine.turn(s=events("m1", "abcab"))
    assert [(letter.reason, json.loads(letter.payload)["state"]) for letter in engine.dead_letters] == [
        ("limit", "c")
    ]
    assert [state["count"] for state in json.loads(engine.pipeline.listings("d"))[1]] == [2, 2]


CARRY = '{ type = "carry", column = "c", key = "device" }'
LEVELS = """
[detectors.d]
streams = ["s"]
key = "device"
classifier = { type = "bins", column = "c", edges = [50], names = ["cool", "hot"] }
teach = [{ sequence = ["cool"], output = "cool" }, { sequence = ["hot"], output = "hot" }]
"""


@pytest.mark.parametrize("steps", [CARRY, f'"hooks.py:same", {CARRY}', f'{CARRY}, "hooks.py:same"'])
def test_no_step_remembers_a_rejected_row(bench, steps):
    engine = bench(f"[streams.s]\npreprocess = [{steps}]{LEVELS}")
    engine.turn(s=[{"device": "m1", "c": value} for value in (90, "oops", None, None, 10)])
    assert ([alert["output"] for alert in engine.alerts], engine.reasons()) == (
        ["hot"] * 3 + ["cool"],
        ["bad_value"],
    )


def test_an_event_that_was_turned_away_is_no_repeat_when_it_is_replayed(bench):
    text = f'[streams.s]\npreprocess = [{{ type = "changes", column = "state", key = "device" }}]{PAIRS}'
    engine = bench(f"{text}max_keys = 1")
    engine.turn(s=events("m1", "a") + events("m2", "a"))
    engine.configure(text)
    assert (engine.replay(), engine.turn(s=events("m2", "b"))) == ([], [("m2", "pair")])


def test_a_key_or_a_symbol_that_is_too_long_is_not_kept(bench, tmp_path):
    (tmp_path / "r.siddhi").write_text(DEFINED + UNANSWERED)
    engine = bench(f"[streams.s]{PAIRS}{RULES}")
    engine.turn(s=events("k" * 513, "a") + events("m", ["s" * 513]) + events("k" * 512, "ab"))
    assert sorted((letter.source, letter.reason, letter.detail[:7]) for letter in engine.dead_letters) == [
        ("pairs", "too_large", "its key"),
        ("pairs", "too_large", "its sym"),
        ("r", "too_large", "its key"),
    ]
    assert len(engine.alerts) == 1
