"""Floods and the hourly limit, on a clock of the test's own."""

import random

import pytest

from ettflow.daemon.settings.values import SECOND
from ettflow.daemon.sinks.messages.gathering import Gathering
from ettflow.daemon.sinks.messages.pacing import Pace
from ettflow.daemon.state.alarms import Alarm, Notice


def told(*happenings):
    """Each is a time, an event, a key, and for a stop how long it took to notice."""
    gathering, messages, due = Gathering(None), [], sorted(happenings, reverse=True)
    for now in range(round(due[0][0]) + 700):
        while due and due[-1][0] <= now:
            time, event, key, waited = due.pop()
            alarm = Alarm(*[None] * len(Alarm._fields))._replace(
                source="d", key=key, subject="", waited=waited, longest_wait=waited and max(waited, 300)
            )
            gathering.add(Notice(-len(due), event, round(time * SECOND), alarm), now)
        for batch in gathering.due(now, {"d": now * SECOND}):
            gathering.batches.remove(batch)
            messages.append((now, batch.kind[0], batch.count))
    return messages


def test_one_alarm_waits_only_seconds_and_a_stop_no_more_than_most_of_a_minute():
    assert told((0, "raised", "a", None), (100, "raised", "b", 3600)) == [
        (3, "raised", 1),
        (145, "raised", 1),
    ]


@pytest.mark.parametrize("seed", range(20))
def test_a_line_stop_is_one_message_though_each_machine_is_noticed_at_its_own_limit(seed):
    chance, steps = random.Random(seed), [45, 20, 150, 25, 60]
    limits = [(2 * step, chance.uniform(0, step)) for step in chance.choices(steps, steps, k=37)]
    [(when, _, count)] = told(
        *((limit - spent, "raised", f"m{n}", limit) for n, (limit, spent) in enumerate(limits))
    )
    assert (count, when < 360) == (37, True)


def test_the_last_word_on_an_alarm_is_what_holds_now():
    flapping = [(n, ["raised", "cleared"][n % 2], "a", None) for n in range(5)]
    others = [(n + 0.5, "cleared", f"k{n}", None) for n in range(20)]
    assert [event for _, event, _ in told(*flapping, *others)][-3:] == ["raised", "cleared", "raised"]


def test_an_endless_flood_is_still_told():
    assert told(*((second, "raised", f"k{second}", None) for second in range(1000)))[0][0] == 600


@pytest.mark.parametrize("limit", [1, 3, 20])
def test_no_hour_has_more_than_the_limit_and_the_default_is_never_mute_for_long(limit):
    pace, sent = Pace(limit, []), []
    for now in range(0, 5 * 3600, 5):
        if pace.room(now):
            pace.sent.append(now)
            sent.append(now)
    assert max(sum(start <= time < start + 3600 for time in sent) for start in sent) == limit
    assert max(map(int.__sub__, sent[1:], sent)) <= (900 if limit == 20 else 3600)


def test_what_is_critical_does_not_wait_its_turn_but_keeps_to_the_limit():
    assert [
        (Pace(20, [0] * sent).room(1), Pace(20, [0] * sent).room(1, is_urgent=True)) for sent in (15, 20)
    ] == [(0, 1), (0, 0)]
