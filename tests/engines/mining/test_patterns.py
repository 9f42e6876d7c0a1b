"""What mining finds, and what it says of it."""

import re

import numpy as np
import polars as pl
import pytest
from failures import COLUMNS, HOUR, JAM, START, f1, plant, shuffled
from logs import cases, column, detector

import ettflow

PLANTED = {
    "door_open, feed_slow, torque_high within 20 min",
    "retry 4 times within 10 min",
    "fan_off, load_high within 30 min, with no fan_on between",
}


def mine(events, **options):
    return ettflow.mine(events, **COLUMNS | {"label": "fault", "before": "1h"} | options)


def words(found):
    return column(found.patterns(), "pattern")


def runs(*counted, gap=10):
    """`runs((3, "ab", "bad"))` is three keys with a and then b, which has the label."""
    kinds = [(run, label) for count, run, label in counted for _ in range(count)]
    return [
        {
            "machine": n,
            "code": code,
            "ts": 1000 * n + gap * at,
            "fault": label if at == len(run) - 1 else None,
        }
        for n, (run, label) in zip(np.random.default_rng(1).permutation(len(kinds)), kinds, strict=True)
        for at, code in enumerate(run)
    ]


@pytest.fixture(scope="module")
def events():
    return plant(30)


@pytest.fixture(scope="module")
def found(events):
    return mine(events)


def test_it_finds_the_causes_and_they_hold_on_other_machines(found):
    assert set(words(found)) == PLANTED
    later = plant(30, seed=2)
    assert f1(found.detect(later.drop("fault")), later) > 0.8


def test_a_pattern_is_a_sentence_with_its_figures(found):
    [row] = [row for row in found.patterns().to_pylist() if row["pattern"].startswith("door_open")]
    said = (
        r"(.*): came before (\d+) of (\d+) jams, right (\d+)% of the time, (\d+) min ahead \(by chance, \d%\)"
    )
    pattern, caught, jams, right, lead = re.fullmatch(said, row["message"]).groups()
    assert (pattern, int(caught), int(caught) / int(jams)) == (row["pattern"], row["support"], row["recall"])
    assert (int(right), int(lead)) == (round(100 * row["precision"]), round(row["lead"] / 60))
    assert 0.75 < row["precision"] < 1 and 20 < int(lead) < 35
    assert row["message"] in str(found) and row["message"] in found.text


def test_threads_and_the_order_of_machines_change_nothing(events, found):
    assert {mine(events, threads=threads).text for threads in (1, 5)} == {found.text}
    assert mine(events.sort("machine", descending=True, maintain_order=True)).text == found.text


def test_what_holds_for_one_machine_only_is_not_believed():
    others = plant(12, causes=[], seed=3).vstack(plant(12, causes=[("jam", ["ping"], 0, 0.3)], seed=4))
    one = plant(1, 2400, [JAM], uncaused=0).with_columns(machine=pl.lit("odd"))
    assert not any("door_open" in pattern for pattern in words(mine(others.vstack(one))))


def test_a_lone_machine_is_held_out_by_time():
    found = mine(plant(1, 5000, [JAM]), key=None)
    assert words(found) == ["door_open, feed_slow, torque_high within 20 min"]
    assert "stretches of time" in str(found)
    alerts = found.detect({"code": JAM[1], "ts": [0, 60, 120]})
    assert (column(alerts, "key"), column(alerts, "label")) == ([None], ["jam"])


def test_a_weak_pattern_is_listed_but_gives_no_alert():
    events = plant(150, causes=[JAM, ("jam", ["ping", "pong"], 100, 0.2)])
    found, weak = mine(events), {"code": ["ping", "pong"], "ts": [0, 20], "machine": ["a", "a"]}
    assert column(found.patterns(), "active") == [True, False]
    assert words(found)[1].startswith("ping, pong") and "commented out" in str(found)
    assert not found.detect(weak) and len(mine(events, min_precision=0.05).detect(weak)) == 1

    _, query = found.text.split("take the marks off its lines.\n")
    query = query.split("\n\n")[0]
    found.text = found.text.replace(query, query.replace("-- ", ""))
    assert len(found.detect(weak)) == 1


def test_meaningless_labels_have_no_pattern():
    events = plant(10, 120)
    answers = [mine(shuffled(events, seed)) for seed in range(40)]
    assert sum(map(bool, answers)) <= 2
    nothing = next(found for found in answers if not found)
    assert "No pattern for 'jam'" in str(nothing) and nothing.patterns().num_rows == 0
    assert nothing.detect(events).num_rows == 0
    assert "gives no row" in ettflow.Rules(nothing.text).warnings[0]


def test_nor_have_labels_that_only_fall_where_events_are_many():
    events = plant(20, causes=[JAM, ("jam", ["ping"] * 150, 900, 0)])
    assert sum(bool(mine(shuffled(events, seed))) for seed in range(8)) == 0


def test_but_a_flood_that_does_end_in_failure_is_a_pattern():
    [pattern] = words(mine(plant(20, causes=[("jam", ["ping"] * 400, 900, 0.9)])))
    assert pattern.startswith("ping")


@pytest.mark.parametrize("hours_apart", [2, 20])
def test_nor_have_frequent_ones_of_machines_that_differ(hours_apart):
    """Half the machines fail far more often, and have a symbol of their own."""
    events, chance = plant(20, causes=[]), np.random.default_rng(1)
    is_old = pl.col("machine").str.contains("[02468]$")
    events = events.with_columns(
        code=pl.when(is_old).then(pl.col("code").replace("code_2", "rattle")).otherwise("code")
    )
    machines = np.repeat([f"press-{n}" for n in range(20)], [240 // hours_apart, 3] * 10)
    log = {"machine": machines, "ts": START + chance.integers(0, 240 * HOUR, len(machines))}
    assert not mine(events, label=None, labels=log)


def test_a_pattern_that_comes_too_late_says_so():
    found = mine(runs((40, "abc", "lost"), (200, "abcd", None), (40, "abcccd", None)), before=None)
    [row] = found.patterns().to_pylist()
    assert ", then no d for" in row["pattern"] and not row["warns"] and row["lead"] <= 0
    assert "only after the labelled event" in row["message"] and "no warning" in row["message"]
    assert (
        len(
            found.detect(
                [*runs((3, "abc", None), (9, "abcd", None)), {"machine": "z", "code": "z", "ts": 1e6}]
            )
        )
        == 3
    )


def test_a_missing_answer_can_warn():
    events = plant(30, causes=[("jam", ["ask"], 0, 0.9)], uncaused=0)
    asks = plant(30, causes=[("", ["ask", "answer"], 50, 0)] * 3, seed=5).filter(pl.col("code") == "answer")
    both = [asks.with_columns(code=pl.lit("ask"), ts=pl.col("ts") - 40), asks]
    [row] = mine(pl.concat([events, *both])).patterns().to_pylist()
    assert re.fullmatch("ask, then no answer for [12] min", row["pattern"]) and row["warns"]


def test_learning_that_only_memorises_points_to_mining():
    chance = np.random.default_rng(1)
    varied = runs(*((1, "".join(chance.choice(list("abcd"), 9)), "bad") for _ in range(30)))
    with pytest.warns(ettflow.MemorisingWarning, match="30 of the 30 sequences .* `ettflow mine`"):
        ettflow.Detector(**COLUMNS, label="fault").learn(varied)
    recurring = [
        row | {"label": "bad"} for row in cases(*((2, f"{a}{b}") for a in "abcdef" for b in "uvwxyz"))
    ]
    detector(label="label").learn(recurring)


def logged(*streams):
    """Each is a machine, a code and its times in hours. A code of None is a failure."""
    rows = [(name, code, int(hour * HOUR)) for name, code, hours in streams for hour in hours]
    table = pl.DataFrame(rows, ["machine", "code", "ts"], orient="row")
    return {"events": table.drop_nulls(), "labels": table.filter(pl.col("code").is_null()), "label": None}


@pytest.mark.parametrize("seed", range(5))
def test_what_a_whole_plant_saw_before_it_stopped_is_no_pattern(seed):
    chance = np.random.default_rng(seed)
    line = {f"line_{n}": chance.uniform(0, 500, 150) for n in range(10)} | {None: chance.uniform(5, 500, 8)}
    assert not mine(**logged(*((machine, *each) for machine in range(20) for each in line.items())))


def test_unless_it_is_the_cause_each_time():
    chance = np.random.default_rng(1)
    dips = chance.uniform(5, 490, 15)
    line = {f"line_{n}": chance.uniform(0, 500, 150) for n in range(10)} | {"dip": dips, None: dips + 0.5}
    assert words(mine(**logged(*((machine, *each) for machine in range(20) for each in line.items())))) == [
        "dip"
    ]


def test_one_failing_machine_in_a_large_fleet():
    failing = plant(1, 3000, [JAM]).with_columns(machine=pl.lit("odd"))
    fleet = plant(100, 1000, causes=[]).sample(fraction=0.05, seed=1).vstack(failing)
    assert words(mine(fleet)) == ["door_open, feed_slow, torque_high within 20 min"]


@pytest.mark.parametrize("kinds", [0, 5])
def test_a_log_of_rare_alarms_with_failures_that_none_announced(kinds):
    chance, streams = np.random.default_rng(1), []
    for machine in range(20):
        hot = chance.uniform(0, 8000, 8)
        streams += [
            (machine, "hot", hot),
            (machine, None, hot[:6] + 0.5),
            (machine, None, chance.uniform(0, 8000, 15)),
        ]
        streams += [(machine, f"alarm_{n}", chance.uniform(0, 8000, 3)) for n in range(kinds)]
    assert words(mine(**logged(*streams))) == ["hot"]


def test_the_failures_own_symbol_hides_no_warning():
    found = mine(
        runs((40, "ahbx", "bad"), (5, "ahbz", None), (5, "abx", "bad"), (200, "abz", None)), before=None
    )
    assert [(row["pattern"], row["warns"]) for row in found.patterns().to_pylist()] == [
        ("h", True),
        ("x", False),
    ]


def test_a_stream_tells_of_what_comes_too_late():
    found = mine(
        plant(15, causes=[("jam", ["stop"], 0, 0)], uncaused=2).filter(
            (pl.col("code") != "stop") | pl.col("fault").is_not_null()
        )
    )
    assert not found and "stop fires only after the labelled event" in str(found)
