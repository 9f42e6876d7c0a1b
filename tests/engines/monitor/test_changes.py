"""Keys that never end, and what is new and keeps recurring."""

import random
import re
from collections import Counter

import accuracy
import pytest
from logs import cases, column, detector, in_turn, kinds, log, messages
from plants import Plant, with_step

import ettflow

SCAN = with_step("scan", 2, 3)


def unclamped(steps, key, number):
    return [step for step in steps if step[0] != "clamp"]


@pytest.fixture
def plant():
    return Plant()


@pytest.fixture
def model(plant):
    model = detector()
    model.learn(plant.run(100, 0.02), complete=True)
    return model


def changes(result):
    return [
        row["message"].partition(": ")[2] for row in result.anomalies.to_pylist() if row["kind"] == "changed"
    ]


@pytest.mark.parametrize(
    "setting", [{}, {"place": 0}, {"seconds": 30}, {"machines": 3, "jitter": 0.2}], ids=str
)
def test_endless_machines_with_a_dirty_history_and_a_new_step(setting):
    scores = accuracy.on_endless_machines(**setting)
    assert scores["found"] >= 0.8 and scores["false alarms"] <= 0.02
    (announced,) = scores["announced"]
    assert "the new symbol scan" in announced


def test_the_cycle_is_found_and_counts_are_checked_in_it():
    model = detector()
    model.learn(log(k="lssssu" * 300))
    (summary,) = (row for row in model.readiness().to_pylist() if row["check"] == "all")
    assert (summary["per"], "cycles that end with u" in summary["note"]) == ("cycle", True)
    found = model.monitor(log(m="ssu" + "lssssu" * 3 + "lsssu" + "lssssu" * 3))
    assert messages(found) == ["m: s only 3 times in a cycle (0 of 299 cycles)"]


def test_windows_are_used_where_there_is_no_cycle():
    chance, model = random.Random(1), detector(time=None)

    def walk(length):
        return "".join(chance.choice(["ab", "cd", "ef", "gh"]) for _ in range(length))

    model.learn(log(k=walk(5000)))
    assert column(model.readiness(), "per")[0] == "window"
    found = model.monitor(log(m=walk(50) + "ad" + walk(50)))
    assert "m: d after a; expected b (100%)" in messages(found) and len(found.anomalies) <= 2


def test_the_state_of_a_key_stays_bounded(plant, model):
    sizes = []
    for _ in range(2):
        model.monitor(plant.run(1000, 0.05))
        sizes.append(len(model.to_bytes()))
    assert sizes[1] < sizes[0] + 10_000


def test_a_change_is_announced_recalled_and_ended(plant, model):
    found = model.monitor(plant.run(120, shape=unclamped))
    assert len(found.anomalies) < 30
    (announced, *recalled), (muted,) = changes(found), model.changes().to_pylist()
    what = muted["message"]
    assert re.fullmatch(rf"changed: {what}, in \d+ cycles of late; it is now muted", announced)
    assert recalled == [f"still: {what}, in {count} cycles so far" for count in ("100", "1,000")]
    assert muted["key"] is None and "clamp" in what
    (ended,) = changes(model.monitor(plant.run(20)))
    assert ended.startswith(f"over: {what}, after 1,")
    assert len(model.changes()) == 0
    assert (
        len(
            model.monitor(
                plant.run(1, shape=lambda *given: unclamped(*given) if given[1] == "m0" else given[0])
            ).anomalies
        )
        == 1
    )


def test_the_rest_of_each_run_is_still_judged_and_what_is_muted_is_saved(plant, model):
    model.monitor(plant.run(20, shape=SCAN))
    model = ettflow.loads(model.to_bytes())
    assert kinds(model.monitor(plant.run(5, shape=SCAN))) == []
    found = model.monitor(
        plant.run(
            5, shape=lambda *given: unclamped(SCAN(*given), 0, 0) if given[1:] == ("m3", 2) else SCAN(*given)
        )
    )
    assert [(row["key"], row["kind"]) for row in found.anomalies.to_pylist() if row["kind"] != "changed"] == [
        ("m3", "order")
    ]


def test_a_change_of_one_device_among_many_is_its_own():
    plant, model = Plant(machines=40), detector()
    model.learn(plant.run(30), complete=True)
    found = model.monitor(plant.run(40, shape=lambda *given: SCAN(*given) if given[1] == "m7" else given[0]))
    assert (set(column(found.anomalies, "key")), len(changes(found))) == ({"m7"}, 1)
    assert column(model.changes(), "key") == ["m7"]
    found = model.monitor(
        plant.run(2, shape=lambda *given: SCAN(*given) if given[1] in ("m7", "m8") else given[0])
    )
    assert set(column(found.anomalies, "key")) == {"m8"}
    assert changes(model.monitor(plant.run(120)))[0].startswith("over: the new symbol scan")


@pytest.mark.parametrize("source", ["finding", "changes"])
def test_an_accepted_change_is_normal(plant, model, source):
    found = model.monitor(plant.run(5, shape=SCAN)).anomalies.to_pylist()
    model.accept(found[-1] if source == "finding" else model.changes().to_pylist()[0])
    model.reset_tokens()
    assert (kinds(model.monitor(plant.run(30, shape=SCAN))), len(model.changes())) == ([], 0)


def test_a_rejected_change_is_never_muted(plant, model):
    model.reject(model.monitor(plant.run(5, shape=unclamped)).anomalies.to_pylist()[-1])
    model = ettflow.loads(model.to_bytes())
    events = plant.run(30, shape=unclamped)
    assert Counter(kinds(model.monitor(events))) == {"order": sum(row["symbol"] == "press" for row in events)}


def test_scattered_faults_are_no_change_even_when_cases_move_in_step():
    model = detector()
    model.learn(cases((500, "abcde")), complete=True)
    runs = {f"k{n:04}": "abde" if n % 30 == 0 else "abcde" for n in range(3000)}
    runs |= {f"k{n:04}": "abcd" for n in range(15, 3000, 30)}
    assert Counter(kinds(model.monitor(log(**runs), complete=True))) == {"unexpected": 100, "incomplete": 100}


def test_a_change_in_how_cases_end_is_announced_once():
    model = detector(time=None)
    model.learn(in_turn(["abcde"] * 300), complete=True)
    found = model.monitor(in_turn(["abcd", "abcde"] * 90), complete=True)
    assert Counter(kinds(found)) == {"incomplete": 9, "changed": 1}


def test_a_key_may_join_anywhere_in_a_cycle_whose_states_repeat():
    cycle, model = "illrrrui", detector()
    model.learn(log(k=cycle * 300))
    joining = {f"k{at}": (cycle * 4)[at : at + 20] for at in range(len(cycle))}
    assert messages(model.monitor(log(**joining))) == []


@pytest.mark.parametrize("swapped", ["bacde", "acbde", "abdce", "abced"])
def test_a_fault_in_every_cycle_is_a_finding_in_every_cycle(swapped):
    model = detector(time=None)
    model.learn(log(k="abcde" * 300))
    assert len(model.copy().monitor(log(m="abcde" + swapped * 8)).anomalies) in (8, 9)
    model.reject(model.copy().monitor(log(m="abcde" + swapped * 20)).anomalies.to_pylist()[-1])
    assert len(model.monitor(log(m="abcde" + swapped * 200)).anomalies) in (200, 201)


@pytest.mark.parametrize("cycle", ["abcd", "abcdx"])
def test_cycles_are_still_counted_when_their_last_symbol_is_gone(cycle):
    model = detector(time=None)
    model.learn(log(k="abcde" * 300))
    found = model.monitor(log(m=cycle * 1100))
    assert len(found.anomalies) < 15 and changes(found)[-1].endswith("in 1,000 cycles so far")


def test_an_accepted_symbol_is_normal_only_in_its_place():
    model = detector(time=None)
    model.learn(log(k="abcde" * 300))
    model.accept(model.monitor(log(m="abxcde")).anomalies.to_pylist()[0])
    assert messages(model.monitor(log(n="abxcde" * 3 + "abcdxe"))) == ["n: x after d; expected e (100%)"]
