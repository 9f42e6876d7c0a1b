"""Random patterns and sequences must give the same rows in `ettflow.Rules` and in the plain reference.

For a longer search, set ETTFLOW_SEEDS to a range such as 1000:5000.
"""

import os
import random
from itertools import groupby

import pyarrow as pa
import pytest
from reference.rules_reference import STREAMS, Condition, Earlier, Event, Operand, Query, Reference, Step

import ettflow

SEEDS = range(*map(int, os.environ.get("ETTFLOW_SEEDS", "0:100").split(":")))
QUERIES_PER_SEED = 15
MILLISECOND = 10**6
SCHEMA = pa.schema({"time": pa.timestamp("ms", "UTC"), "id": "int32", "k": "string", "v": "int32"})
COUNTS = [(0, 1), (0, 2), (0, None), (1, None), (1, 3), (2, 2), (2, None)]


def random_conditions(rng, earlier):
    conditions = []
    if earlier and rng.random() < 0.35:
        conditions.append(Condition(rng.choice("kkv"), "==", rng.choice(earlier)))
    if rng.random() < 0.45:
        other = rng.choice(earlier) if earlier and rng.random() < 0.5 else rng.randrange(4)
        conditions.append(Condition("v", rng.choice(["<", ">", ">=", "!="]), other))
    rng.shuffle(conditions)
    return tuple(conditions)


def random_step(rng, names, earlier):
    def present(low=1, high=1):
        name = next(names)
        own = [Earlier(name, "last")] if high != 1 else []
        return Operand(rng.choice(STREAMS), random_conditions(rng, earlier + own), name, low, high)

    def absent(timed=True):
        wait = rng.choice([200, 250, 400, 700]) if timed else None
        return Operand(rng.choice(STREAMS), random_conditions(rng, earlier), wait=wait)

    kind = rng.choices(["event", "count", "absence", "and", "or"], [6, 3, 3, 4, 3])[0]
    if kind == "event":
        return Step((present(),))
    if kind == "count":
        return Step((present(*rng.choice(COUNTS)),))
    if kind == "absence":
        return Step((absent(),))
    operands = [rng.choice([present, absent])() for _ in range(rng.choice([2, 2, 2, 3]))]
    if kind == "and" and rng.random() < 0.3:
        operands[:2] = rng.sample([present(), absent(timed=False)], 2)
    return Step(tuple(operands), kind)


def random_every(rng, length, sequence):
    if sequence:
        return (range(1),) if rng.random() < 0.75 else ()
    parts, at = [], 0
    while at < length:
        size = min(rng.choice([1, 1, 2, 3]), length - at)
        if rng.random() < (0.65 if at == 0 else 0.3):
            parts.append(range(at, at + size))
        at += size
    return tuple(parts)


def random_query(rng):
    names, earlier, steps = iter("abcdefghijlmnopqrstu"), [], []
    for _ in range(rng.choice([1, 2, 2, 2, 3, 3, 4])):
        steps.append(random_step(rng, names, earlier))
        for operand in steps[-1].named:
            indexes = [None, 0, "last"] if operand.counted else [None]
            earlier += [Earlier(operand.name, index) for index in indexes]
    sequence = len(steps) > 1 and rng.random() < 0.4
    every = random_every(rng, len(steps), sequence)
    within = rng.choice([None, None, None, 400, 900]) if len(steps) > 1 else None
    query = Query(tuple(steps), every, sequence, within, rng.choice(["", "", "", "", "ABC", "ABC", "AB"]))
    return query if is_meaningful(query) else random_query(rng)


def is_meaningful(query):
    """Leaves out what can match nothing at all, and overlapping sequences with no definite first event."""
    if query.sequence and query.every and query.steps[0].optional:
        return False
    return not all(step.optional for step in query.steps)


def random_events(rng):
    events, time = [], 0
    for number in range(1, rng.randrange(5, 30)):
        time += rng.choice([0, 50, 100, 100, 100, 200, 400, 800])
        k, v = rng.choice([*"xxxxxxxyyyyyz", None]), rng.choice([*range(4)] * 4 + [None])
        events.append(Event(rng.choice(STREAMS), time, number, k, v))
    return events


def expected_rows(query, events, end):
    reference = Reference(query)
    for event in events:
        reference.process(event)
    reference.advance(end)
    return reference.rows


def actual_rows(query, events, end):
    rules = ettflow.Rules(str(query))
    results = [rules.advance(0)]
    for stream, burst in groupby(events, key=lambda event: event.stream):
        table = pa.Table.from_pylist([event._asdict() for event in burst], SCHEMA)
        results.append(rules.process({stream: table}, time="time"))
    results.append(rules.advance(end / 1000))
    *columns, times = pa.concat_tables(result["Out"] for result in results).columns
    millis = [nanos // MILLISECOND for nanos in times.cast("int64").to_pylist()]
    return list(zip(*(column.to_pylist() for column in columns), millis, strict=True))


@pytest.mark.filterwarnings("ignore:.*skipped")
@pytest.mark.parametrize("seed", SEEDS)
def test_rules_agree_with_the_reference(seed):
    rng = random.Random(seed)
    for _ in range(QUERIES_PER_SEED):
        query, events = random_query(rng), random_events(rng)
        end = events[-1].time // 1000 * 1000 + 2000
        assert actual_rows(query, events, end) == expected_rows(query, events, end), f"{query}\n{events}"
