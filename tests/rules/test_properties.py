"""Random patterns on random events: what must not change a row does not."""

import random

import pytest
from rules_reference import Absent, Present, Step, matches
from rules_rig import STREAMS, feed, rows

import ettflow
from ettflow import LimitError, Rules

SEEDS = range(40)
CASES_FOR_EACH_SEED = 10
END = 70


def random_steps(rng, is_sequence):
    steps, earlier = [], []

    def condition():
        choices = [None, None, (">", rng.randint(0, 2))]
        return rng.choice(choices + [(rng.choice(["==", ">="]), name) for name in earlier[-2:]])

    def present(counts=(None,)):
        return Present(f"e{rng.getrandbits(40)}", rng.choice("ABC"), condition(), rng.choice(counts))

    def absent(timed=True):
        return Absent(rng.choice("ABC"), condition(), rng.randint(2, 6) if timed else None)

    for _ in range(rng.randint(2 if is_sequence else 1, 4)):
        step = rng.choice(
            [
                Step([present()]),
                Step([present()]),
                Step([present([(0, 1), (0, None), (1, None), (2, 2), (1, 3), (2, None)])]),
                Step([absent()]),
                Step(
                    [rng.choice([present, absent])() for _ in range(rng.randint(2, 3))],
                    rng.choice(["and", "or"]),
                ),
                Step([absent(timed=False), rng.choice([present, absent])()]),
            ]
        )
        steps.append(step)
        earlier.extend(operand.name for operand in step.operands if isinstance(operand, Present))
    return steps


def random_case(rng):
    """A pattern with its `select`, the arguments of the reference, and events at distinct times."""
    is_sequence = rng.random() < 0.4
    steps = random_steps(rng, is_sequence)
    everies, at = [], 0
    while at < (1 if is_sequence else len(steps)):
        last = at if is_sequence else rng.choice([at, rng.randrange(at, len(steps))])
        if rng.random() < (0.3 if at else 0.75):
            everies.append((at, last))
        at = last + 1
    within = rng.choice([None, None, rng.randint(3, 12)])
    parts = [str(step) for step in steps]
    for first, last in everies:
        parts[first] = f"every ({parts[first]}"
        parts[last] += ")"
    names = [operand.name for step in steps for operand in step.operands if isinstance(operand, Present)]
    text = (", " if is_sequence else " -> ").join(parts) + (f" within {within} sec" if within else "")
    text += " select 0 as zero" + "".join(f", {name}.t as {name}" for name in names)
    times = sorted(rng.sample(range(1, END - 10), 22))
    events = [(rng.choice("ABC"), {"t": t, "v": rng.randint(0, 3), "k": rng.choice("xy")}) for t in times]
    return text, (steps, is_sequence, everies, within), events


def cases(seed):
    rng = random.Random(seed)
    return [(rng, *random_case(rng)) for _ in range(CASES_FOR_EACH_SEED)]


def at_once(text, events, **options):
    rules = Rules(text, **options)
    return rows(rules.advance(0), feed(rules, events), rules.advance(END))


@pytest.mark.parametrize("seed", SEEDS)
def test_rows_are_those_of_a_plain_reference(seed):
    for _, pattern, arguments, events in cases(seed):
        found = [row[1:] for row in at_once(f"{STREAMS} from {pattern} insert into Out", events)]
        assert found == matches(*arguments, events, END), pattern


@pytest.mark.parametrize("seed", SEEDS)
def test_slicing_saving_copying_and_adopting_change_no_row(seed):
    for rng, pattern, _, events in cases(seed)[:5]:
        query = f"from {pattern} insert into Out;"
        query += (
            "from A#window.time(9 sec) select k, max(v) as top, stdDev(v) as spread group by k insert into W;"
        )
        if rng.random() < 0.5:
            query = f"partition with (k of A, k of B) begin {query} end;"
        text = STREAMS + query
        options = rng.choice([{}, {"max_partial_matches": 2, "overflow": "drop"}])
        whole = Rules(text, **options)
        expected = [whole.advance(0), feed(whole, events), whole.advance(END)]

        rules, rest = Rules(text, **options), events
        results = [rules.advance(0)]
        while rest:
            size = rng.randint(1, 4)
            results += [rules.advance(rest[0][1]["t"] - rng.random()), feed(rules, rest[:size])]
            rest = rest[size:]
            edited = Rules(f"{STREAMS} from D insert into Other; {query}", **options)
            edited.adopt(rules)
            rules = rng.choice([rules, rules.copy(), ettflow.loads(rules.to_bytes()), edited])
        results.append(rules.advance(END))
        for stream in ("Out", "W"):
            assert rows(*results, stream=stream) == rows(*expected, stream=stream), text
        assert sum(rules.partial_matches.values()) == sum(whole.partial_matches.values())


@pytest.mark.parametrize("seed", SEEDS[:10])
def test_a_call_that_fails_halfway_changes_no_row(seed):
    for rng, pattern, _, events in cases(seed)[:3]:
        text = (
            f"{STREAMS} from {pattern} insert into Out; from every D -> d=D[v > 5] select d.t "
            "insert into Never;"
        )
        rules = Rules(text, max_partial_matches=1000)
        # Enough state that the journal replays calls, rather than copying before each.
        rules.process({"D": {"t": [0] * 900, "v": [0] * 900, "k": ["x"] * 900}}, time="t")
        results = []
        for at, event in enumerate(events):
            if rng.random() < 0.3:
                with pytest.raises(LimitError):
                    feed(rules, events[at:] + [("D", {"t": END, "v": 0, "k": "x"})] * 200)
            results.append(feed(rules, [event]))
        expected = [row for row in at_once(text, events) if row[-1] > 0]
        assert rows(*results, rules.advance(END)) == expected, text
