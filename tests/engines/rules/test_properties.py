"""Random patterns on random events: what must not change a row does not."""

import random

import pytest
from reference.rules_cases import feed, random_events, random_query
from reference.rules_reference import Event
from rules_rig import rows

import ettflow
from ettflow import LimitError, Rules

pytestmark = pytest.mark.filterwarnings("ignore:.*skipped")

SEEDS = range(40)
END = 30
"""In seconds, and after every event."""
D = "define stream D (id int, k string, v int);"
WINDOW = "from A#window.time(1 sec) select k, max(v) as top, stdDev(v) as spread group by k insert into W;"


def random_case(rng):
    """A query, and events at distinct times after 0, so that one call can hold any of them in order."""
    events = {event.time: event for event in random_events(rng) + random_events(rng) if event.time}
    return random_query(rng), [events[time] for time in sorted(events)]


@pytest.mark.parametrize("seed", SEEDS)
def test_slicing_saving_copying_and_adopting_change_no_row(seed):
    rng = random.Random(seed)
    for _ in range(5):
        query, events = random_case(rng)
        text = query.app(WINDOW)
        options = rng.choice([{}, {"max_partial_matches": 2, "overflow": "drop"}])
        whole = Rules(text, **options)
        expected = [whole.advance(0), feed(whole, events), whole.advance(END)]

        rules, rest = Rules(text, **options), events
        results = [rules.advance(0)]
        while rest:
            size = rng.randint(1, 4)
            results += [rules.advance((rest[0].time - rng.randint(1, 99)) / 1000), feed(rules, rest[:size])]
            rest = rest[size:]
            edited = Rules(f"{D} from D insert into Other; {text}", **options)
            edited.adopt(rules)
            rules = rng.choice([rules, rules.copy(), ettflow.loads(rules.to_bytes()), edited])
        results.append(rules.advance(END))
        for stream in ("Out", "W"):
            assert rows(*results, stream=stream) == rows(*expected, stream=stream), text
        assert sum(rules.partial_matches.values()) == sum(whole.partial_matches.values())


@pytest.mark.parametrize("seed", SEEDS[:10])
def test_a_call_that_fails_halfway_changes_no_row(seed):
    rng = random.Random(seed)
    for _ in range(3):
        query, events = random_case(rng)
        text = f"{D} {query} from every D -> d=D[v > 5] select d.id insert into Never;"
        rules, whole = Rules(text, max_partial_matches=1000), Rules(text)
        # Enough state that the journal replays calls, rather than copying before each.
        results = [feed(rules, [Event("D", 0, 0, "x", 0)] * 900)]
        for at, event in enumerate(events):
            if rng.random() < 0.3:
                with pytest.raises(LimitError):
                    feed(rules, events[at:] + [Event("D", END * 1000, 0, "x", 0)] * 200)
            results.append(feed(rules, [event]))
        expected = rows(whole.advance(0), feed(whole, events), whole.advance(END))
        assert rows(*results, rules.advance(END)) == expected, text
