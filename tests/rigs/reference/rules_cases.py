"""Random queries and events, and a way to give those events to `ettflow.Rules`."""

import pyarrow as pa
from reference.rules_reference import STREAMS, Condition, Earlier, Event, Operand, Query, Step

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
    within = rng.choice([None, None, None, 400, 900])
    return Query(tuple(steps), every, sequence, within, rng.choice(["", "", "", "", "ABC", "ABC", "AB"]))


def random_events(rng):
    events, time = [], 0
    for number in range(1, rng.randrange(5, 30)):
        time += rng.choice([0, 50, 100, 100, 100, 200, 400, 800])
        k, v = rng.choice([*"xxxxxxxyyyyyz", None]), rng.choice([*range(4)] * 4 + [None])
        events.append(Event(rng.choice(STREAMS), time, number, k, v))
    return events


def feed(rules, events):
    """One call with all the events."""
    streams = {}
    for event in events:
        streams.setdefault(event.stream, []).append(event._asdict())
    tables = {stream: pa.Table.from_pylist(rows, SCHEMA) for stream, rows in streams.items()}
    return rules.process(tables, time="time")
