"""Hooks and built-in steps."""

import random

import pytest
from daemon_rig import PAIRS, events
from engine_rig import ECHO, TIMED, at
from project import ROOT

pytestmark = pytest.mark.filterwarnings("ignore::ettflow.SkippedRowsWarning")

CHANGES = '{ type = "changes", column = "state", key = "device" }'


@pytest.mark.parametrize("where", ["stream", "detector"])
def test_a_hook_with_state_is_rolled_back_and_checkpointed(bench, where):
    hook, detector = '\nclassifier = "hooks.py:Alternate"\n', PAIRS.replace('symbol = "state"', "")
    engine = bench("[streams.s]" + (hook + detector if where == "stream" else detector + hook))
    assert engine.turn(s=events("m1", ["", "bad", "", "", "bad"])) == [("m1", "pair")]
    assert engine.turn(s=events("m1", [""])) == [("m1", "pair")]
    assert engine.reasons() == ["hook_error"] * 2


def test_a_detectors_hook_takes_the_named_streams(bench):
    streams = "".join(f'[streams.{name}]\ntime = "ts"\nlateness = "0s"\n' for name in "ba")
    engine = bench(streams + PAIRS.replace('["s"]', '["b", "a"]') + 'preprocess = "hooks.py:join"')
    assert engine.turn(9, b=[at(2), at(3, "m2")], a=[at(1), at(3, "m3")]) == [("m1", "pair")]


def test_a_wide_message_hides_no_later_field_from_hooks(bench):
    engine = bench("[streams.s]" + PAIRS.replace('symbol = "state"', 'classifier = "hooks.py:heat"'))
    engine.turn(s={f"field{number}": 1 for number in range(200)})
    assert engine.turn(s=[{"device": "m1", "sensor": {"celsius": c}} for c in (20, 21)]) == [("m1", "pair")]


def test_a_step_keeps_its_state_when_another_is_added(bench):
    engine = bench(f"[streams.s]\npreprocess = [{CHANGES}]{ECHO}")
    assert len(engine.turn(s=events("m1", "aab"))) == 2
    keep = '{ type = "keep", column = "state", values = ["a", "b"] }'
    engine.configure(f"[streams.s]\npreprocess = [{keep}, {CHANGES}]{ECHO}")
    assert len(engine.turn(s=events("m1", "bca"))) == 1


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
            engine.turn(3, s=sent[start : start + size])
        engine.turn(30)
        outcomes.append((engine.alerts, engine.dead_letters))
    assert all(outcomes[0])
    assert outcomes[0] == outcomes[1] == outcomes[2]


def test_an_outlier_step_turns_readings_into_symbols(bench):
    step = '{ type = "outlier", y = "celsius", x = "ts", range = 6, key = "device" }'
    detector = ECHO.replace('classifier = "hooks.py:echo"', 'symbol = "outlier"').replace("any", "true")
    engine = bench(f'[streams.s]\ntime = "ts"\nlateness = "0s"\npreprocess = [{step}]{detector}')
    readings = [at(second, celsius=20 + second % 2) for second in range(30)]
    assert engine.turn(30, s=readings) == []
    assert engine.turn(32, s=[at(30, celsius="nan"), at(31, celsius="45.5")]) == [("m1", "event")]


def test_the_manuals_predicate_window(bench):
    manual = (ROOT / "docs/configuration.md").read_text()
    stream = manual.partition("```toml")[2].partition("```")[0].replace("ovens", "s")
    engine = bench(stream + ECHO.replace('classifier = "hooks.py:echo"', "").replace("any", "hot"))
    assert engine.turn(0, topic="plant/oven/temperature", s={"celsius": 200}) == []
    assert engine.turn(60, topic="plant/oven/temperature", s={"celsius": 230}) == []
    assert engine.turn(310, topic="plant/oven/temperature", s={"celsius": 215}) == [("oven", "event")]


TYPE_OF = """
def type_of(table):
    return [str(table["v"].type) if "v" in table.column_names else "absent"] * len(table)
"""


@pytest.mark.parametrize(
    ("values", "types"),
    [
        (["5", 6, "high", None, "7.5"], ["double", "double", "absent", "double", "double"]),
        (["unknown", "none", "run", "unknown", 1], ["string"] * 5),
        (["high", 6, "7", None, True], ["string"] * 5),
        ([True, "false", None, 1, "TRUE"], ["bool", "bool", "bool", "absent", "bool"]),
    ],
)
@pytest.mark.parametrize("size", [1, 2, 5])
def test_a_column_keeps_one_type_however_events_are_batched(bench, tmp_path, values, types, size):
    (tmp_path / "types.py").write_text(TYPE_OF)
    lessons = ", ".join(f'{{ sequence = ["{kind}"], output = "{kind}" }}' for kind in {*types})
    engine = bench(
        f'[streams.s]\n[detectors.d]\nstreams = ["s"]\nclassifier = "types.py:type_of"\nteach = [{lessons}]'
    )
    for start in range(0, len(values), size):
        engine.turn(s=[{"v": value} for value in values[start : start + size]])
    assert [alert["output"] for alert in engine.alerts] == types


def test_an_odd_first_value_does_not_make_a_hook_fail_for_good(bench):
    engine = bench("[streams.s]" + PAIRS.replace('symbol = "state"', 'classifier = "hooks.py:heat"'))
    sent = [{"device": "m1", "sensor": {"celsius": value}} for value in ("booting", 20, "error", 21)]
    assert (engine.turn(s=sent), engine.reasons()) == ([("m1", "pair")], ["hook_error"] * 2)
