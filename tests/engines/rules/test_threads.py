"""A large call is divided among threads by its key, and that changes nothing."""

import random
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from reference.rules_cases import random_query
from reference.rules_reference import STREAMS, Condition, Earlier, Operand, Step

from ettflow import LimitError, Rules

pytestmark = pytest.mark.filterwarnings("ignore:.*skipped")

LARGE = 36_000
DEFINED = "".join(f"define stream {name} (id int, k string, v int);" for name in STREAMS)
BY_KEY = "partition with (k of A, k of B, k of C) begin {} end;"
APPS = {
    "timers that start timers": BY_KEY.format("""
        from every not A for 300 milliseconds select 1 as one insert into #Quiet;
        from every #Quiet -> not B for 200 milliseconds select count() as n insert into Long;
        from every a=C -> not A for 500 milliseconds select a.id insert into Short;
    """),
    "windows and holds": BY_KEY.format("""
        from A#window.time(2 sec) select v, sum(id) as ids group by v insert into Sums;
        from B select id output first every 1 sec insert into Held;
    """),
    "filters beside and behind": """
        from C[v > 1] select id insert into Beside;
        from every a=A -> b=B[k == a.k] -> c=A[k == b.k] within 2 sec select a.id, c.v insert into Tied;
        from Tied[v == 0] select id insert into Behind;
    """,
    "a number as the key": "from every a=A -> not B[v == a.v] for 20 millisec select a.id insert into O;",
    # None of these can be divided.
    "two keys": "from every a=A -> b=B[k == a.k] -> C[v == b.v] within 1 sec select a.id insert into Out;",
    "one stream by two keys": "from every a=A -> A[id == a.v] within 9 sec select a.id insert into Out;"
    + BY_KEY.format("from A select count() as n insert into Counts;"),
    "a count of all": "from every a=A -> B[k == a.k] within 1 sec select count() as n insert into Out;",
    "one match in all": "from a=A -> B[k == a.k] select a.id insert into Out;",
    "rows that change key": "from C select id, convert(v, 'string') as k, v insert into A;"
    + BY_KEY.format("from A select count() as n insert into Counts;"),
}


def calls(seed, sizes=(200, LARGE, 200, LARGE, 200)):
    """Times tie, some events lack a key or a time, and the tables are in no order."""
    rng, reached = np.random.default_rng(seed), 0
    for size in sizes:
        times = reached + rng.choice([0, 0, 0, 0, 10, 50], size).cumsum()
        keys, reached = rng.integers(0, 20 + size // 2000, size), times[-1]
        table = pa.table(
            {
                "id": np.arange(size),
                "k": pa.array(keys.astype(str), mask=keys == 7),
                "v": rng.integers(0, 4, size),
                "time": pa.array(times, pa.timestamp("ms", "UTC"), mask=rng.random(size) < 0.001),
            }
        ).take(rng.permutation(size))
        streams = rng.choice(list(STREAMS), size)
        yield {name: table.filter(streams == name) for name in STREAMS}


def outcome(text, seed, **options):
    rules, seen = Rules(text, **options), []
    for streams in calls(seed):
        try:
            result = rules.process(streams, time="time")
        except LimitError as error:
            seen.append(str(error))
            continue
        seen += [(result[name], result.origins(name)) for name in result]
        seen.append((result.skipped, rules.partial_matches, rules.live_keys, rules.reached))
    return seen


def tied(query, rng):
    """The query behind a first event, with whose key every operand is equated."""
    tie = Condition("k", "==", Earlier("first"))
    steps = [
        replace(
            step, operands=tuple(replace(each, conditions=(*each.conditions, tie)) for each in step.operands)
        )
        for step in query.steps
    ]
    first = Step((Operand(rng.choice(STREAMS), name="first"),))
    every = (range(1), *(range(part.start + 1, part.stop + 1) for part in query.every))
    return replace(query, steps=(first, *steps), every=every, sequence=False, partitioned="")


@pytest.mark.parametrize("seed", range(40))
def test_random_patterns_give_the_same_rows_in_the_same_order(seed):
    rng = random.Random(seed)
    query = replace(random_query(rng), partitioned=STREAMS, within=900)
    text = str(tied(query, rng) if seed % 2 else query)
    limits = {"max_partial_matches": 3000}
    assert outcome(text, seed, threads=rng.randint(2, 5), **limits) == outcome(
        text, seed, threads=1, **limits
    ), text


@pytest.mark.parametrize("app", APPS)
def test_apps_give_the_same_rows_in_the_same_order(app):
    one, many = (outcome(DEFINED + APPS[app], 1, threads=threads) for threads in (1, 3))
    assert many == one
    assert any(isinstance(rows, pa.Table) and rows.num_rows for rows, *_ in one)


@pytest.mark.parametrize(
    "limit", [{"max_keys": 30}, {"max_keys": 38}, {"max_partial_matches": 60}, {"max_burst": 25}], ids=str
)
def test_limits_are_those_of_one_thread(limit):
    text = DEFINED + APPS["timers that start timers"]
    assert outcome(text, 2, threads=4, **limit) == outcome(text, 2, threads=1, **limit)


def test_a_key_that_fills_a_limit_leaves_no_room_for_others():
    text = DEFINED + "from every a=A -> B[k == a.k] select a.id insert into Out;"

    def events(key, count):
        return {"id": [1] * count, "k": [key] * count, "v": [1] * count, "time": [0] * count}

    for other in "pqrs":
        rules = Rules(text, max_partial_matches=80, threads=2)
        rules.process({"A": events("x", 80)}, time="time")
        with pytest.raises(LimitError):
            rules.process({"A": events(other, 1), "B": events(other, LARGE)}, time="time")


@pytest.mark.parametrize("app", ["timers that start timers", "filters beside and behind"])
def test_the_saved_state_is_the_same(app, monkeypatch):
    saved = set()
    for threads in "13":
        monkeypatch.setenv("RAYON_NUM_THREADS", threads)
        rules = Rules(DEFINED + APPS[app])
        for streams in calls(3, sizes=(200, LARGE)):
            rules.process(streams, time="time")
        saved.add(rules.to_bytes())
    assert len(saved) == 1
