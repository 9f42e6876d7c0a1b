import copy
import json
import pickle
import random
from datetime import date, timedelta
from decimal import Decimal

import polars as pl
import pyarrow as pa
import pytest

from ettflow import (
    Bins,
    Carry,
    Changes,
    DataError,
    Detector,
    Keep,
    LimitError,
    Lookup,
    ModelFileError,
    OptionError,
)
from ettflow.shaping.kinds import revived

ROOMS = {"a": "hall", "b": "hall", "c": "attic"}


def random_rows(rng):
    return [
        {
            "device": rng.choice(["a", "b", "c", "d", None]),
            "site": rng.choice([1, 2]),
            "state": rng.choice(["on", "on", "off", None]),
            "heat": rng.choice([20, 20.5, 0.1, 90, None, None]),
        }
        for _ in range(rng.randrange(80))
    ]


def changes_by_row(rows, fields, key):
    latest = {}
    for row in rows:
        who = tuple(row[name] for name in key)
        values = {(who, n): value for n, field in enumerate(fields) if (value := field(row)) is not None}
        if None in who or not values or any(latest.get(at) != value for at, value in values.items()):
            yield row
        latest.update(values)


def carry_by_row(rows, fields, key):
    latest = {}
    for row in rows:
        who = tuple(row[name] for name in key)
        held = {} if None in who else latest.setdefault(who, {})
        held.update({name: row[name] for name in fields if row[name] is not None})
        yield {**row, **held}


def state(row):
    return row["state"]


def is_hot(row):
    return row["heat"] and row["heat"] >= 80


CASES = {
    "keep": (Keep("heat", [20, "0.1", None]), lambda rows: [r for r in rows if r["heat"] in (20, 0.1, None)]),
    "lookup": (
        Lookup("device", ROOMS, into="room", default="?"),
        lambda rows: [{**row, "room": ROOMS.get(row["device"], "?")} for row in rows],
    ),
    "changes": (Changes("state", key="device"), lambda rows: changes_by_row(rows, [state], ["device"])),
    "changes with no key": (Changes("state", key=None), lambda rows: changes_by_row(rows, [state], [])),
    "changes of two": (
        Changes(["state", Bins("heat", edges=[80])], key=["device", "site"]),
        lambda rows: changes_by_row(rows, [state, is_hot], ["device", "site"]),
    ),
    "carry": (
        Carry(["state", "heat"], key="device"),
        lambda rows: carry_by_row(rows, ["state", "heat"], ["device"]),
    ),
    "carry with no key": (Carry("heat", key=None), lambda rows: carry_by_row(rows, ["heat"], [])),
}


@pytest.mark.parametrize("case", CASES)
def test_slicing_saving_and_undoing_change_no_output(case):
    fresh, by_row = CASES[case]
    for seed in range(40):
        rng = random.Random(seed)
        rows, step, output, start = random_rows(rng), copy.copy(fresh), [], 0
        while start < len(rows):
            if rng.random() < 0.3:
                step(random_rows(rng))
                step.undo()
                step.undo()
            if rng.random() < 0.3:
                snapshot, step = (
                    step.snapshot(),
                    revived(json.loads(json.dumps(step.config()))),
                )
                step.restore(snapshot)
            end = start + rng.choice([0, 1, 1, 2, 7, 100])
            output += step(rows[start:end]).to_pylist()
            start = end
        assert output == list(by_row(rows)), seed


@pytest.mark.parametrize("case", CASES)
def test_steps_take_polars_frames_and_pickle(case):
    fresh, by_row = CASES[case]
    rows, step = random_rows(random.Random(5)), copy.copy(fresh)
    frame = pl.DataFrame(rows, schema_overrides={"device": pl.Categorical, "heat": pl.Float64})
    first = step(frame[:30]).to_pylist()
    assert first + pickle.loads(pickle.dumps(step))(frame[30:]).to_pylist() == list(by_row(rows))
    assert repr(step).startswith(type(step).__name__)


@pytest.mark.parametrize(
    "values",
    [
        pa.array([2**63 - 1, None]),
        pa.array([0.1 + 0.2, None]),
        pa.array([1e300, float("nan")]),
        pa.array([0.1, None], pa.float32()),
        pa.array([False, None]),
        pa.array([Decimal("1.50"), None]),
        pa.array([date(2026, 1, 2), None]),
        pa.array([1_700_000_000_123_456_789, None], pa.timestamp("ns", "Europe/Zagreb")),
        pa.array(["1.10", None]),
    ],
    ids=lambda values: str(values.type),
)
def test_a_carried_value_is_exact_across_calls_and_snapshots(values):
    step = Carry("v", key="k")
    step({"k": [1], "v": values[:1]})
    step = copy.copy(step)
    assert step({"k": [1.0], "v": values[1:]})["v"].combine_chunks() == values[:1]
    assert step({"k": ["1"]})["v"].combine_chunks() == values[:1]


def test_a_carried_field_may_change_its_type():
    step = Carry("v", key="k")
    step({"k": ["a", "b"], "v": [20.5, 7]})
    step({"k": ["b"], "v": [8]})
    assert step({"k": ["a", "b"]})["v"].to_pylist() == [20.5, 8]
    step({"k": ["c"], "v": ["ON"]})
    step({"k": ["b"], "v": [timedelta(microseconds=9)]})
    assert step({"k": ["a", "b", "c"]})["v"].to_pylist() == ["20.5", "9", "ON"]


def test_carry_starts_from_its_initial_values():
    step = Carry(["light", "lux"], key="room", initial={"light": "OFF", "lux": 0})
    assert step({"room": ["a"]}).to_pylist() == [{"room": "a", "light": "OFF", "lux": 0}]
    rows = step({"room": ["a", "a", "a"], "light": [None, "ON", None], "lux": [None, 2.5, None]})
    assert (rows["light"].to_pylist(), rows["lux"].to_pylist()) == (["OFF", "ON", "ON"], [0, 2.5, 2.5])


def test_keys_past_the_limit_are_refused_until_silent_ones_are_forgotten():
    step = Changes("v", key="k", max_keys=2)
    step.clock = 10
    step({"k": ["a", "b"], "v": [1, 1]})
    step.clock = 20
    assert len(step({"k": ["b"], "v": [1]})) == 0
    before = step.snapshot()
    with pytest.raises(LimitError, match="would pass max_keys=2"):
        step({"k": ["b", "c"], "v": [2, 2]})
    step.undo()
    assert step.snapshot() == before
    assert (step.forget(20), step.live_keys) == (1, 1)
    assert step({"k": ["b", "c"], "v": [1, 1]})["k"].to_pylist() == ["c"]


def test_keep_compares_as_text():
    assert Keep("v", [1, True])({"v": ["1", "true", "0"]})["v"].to_pylist() == ["1", "true"]
    assert Keep("v", "5")({"v": [5.0, 5.5]})["v"].to_pylist() == [5]


@pytest.mark.parametrize(
    "table",
    [
        {7: {"room": "hall", "floor": 2}},
        {"device": [7, 7, None], "room": ["hall", "hall", "none"], "floor": [2, 2, 0]},
        [{"device": "7", "room": "hall", "floor": 2}],
        pl.DataFrame({"device": [7.0], "room": ["hall"], "floor": [2]}),
    ],
)
def test_a_lookup_table_may_add_several_columns(table):
    found = Lookup("device", table)({"device": [7, 8, None]})
    assert found.to_pydict() == {
        "device": [7, 8, None],
        "room": ["hall", None, None],
        "floor": [2, None, None],
    }
    assert Lookup("device", table, into="room")({"device": [7]}).column_names == ["device", "room"]


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"type": "kep"}, "one of 'keep', 'changes'"),
        ({"type": "keep", "colum": "a", "values": [1]}, "'colum'. Did you mean 'column'"),
        ({"type": "changes", "column": "a"}, "missing a required.* 'key'"),
        ({"type": "keep", "column": 3, "values": [1]}, "column must be text"),
        ({"type": "keep", "column": "a", "values": []}, "must not be empty"),
        ({"type": "carry", "column": [], "key": "k"}, "at least one column"),
        ({"type": "carry", "column": "a", "key": "k", "initial": {"b": 1}}, "initial must be a map"),
        ({"type": "carry", "column": "a", "key": "k", "max_keys": 0}, "max_keys"),
        ({"type": "changes", "column": len, "key": "k"}, "takes columns and Bins"),
        ({"type": "lookup", "column": "a", "table": {"x": "y"}}, "needs into"),
        ({"type": "lookup", "column": "a", "table": {5: 1, "5": 2}, "into": "b"}, "two entries for '5'"),
        ({"type": "lookup", "column": "a", "table": "rooms.csv"}, "written out"),
        ("keep", "a table of its type and options"),
    ],
)
def test_bad_options_are_named(config, message):
    with pytest.raises(OptionError, match=message):
        Detector("v", preprocess=[config])


def test_a_missing_column_is_named():
    with pytest.raises(DataError, match="no column 'state'; the columns are 'k', 'status'"):
        Changes("state", key="k")({"k": [1], "status": ["on"]})


@pytest.mark.parametrize("other", [Changes("v", key="k"), Carry(["v", "w"], key="k")], ids=repr)
def test_the_state_of_another_step_is_refused(other):
    with pytest.raises(ModelFileError):
        Carry("v", key="k").restore(other.snapshot())
