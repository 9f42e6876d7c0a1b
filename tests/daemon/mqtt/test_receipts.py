"""Which of a connection's first messages have come before."""

import random

import pytest

from ettflow.daemon.mqtt.receipts import NEW_SESSION, Opening, receipt


def receipts(words, first_id=1):
    words = words.split() if isinstance(words, str) else words
    return [receipt(id.to_bytes(2), b"t", str(word).encode()) for id, word in enumerate(words, first_id)]


def verdict(stored, came, flagged=0, was_queued=False):
    opening = Opening(b"".join(stored), [stored[0].hex()] * was_queued)
    opening.add(came, [at < flagged for at in range(len(came))])
    return tuple(opening.verdict())


@pytest.mark.parametrize(
    ("stored", "came", "dropped", "ambiguous"),
    [
        ("a b c d e", "d e", 2, 0),
        ("a b c d e", "d e f g", 2, 0),
        ("on off x y z", "on off", 0, 0),
        ("on off x on off", "on off", 2, 0),
        ("a b c d e", "f", 0, 0),
        ("x on off on off", "on off", 0, 2),
        ("y x x x", "x x", 0, 2),
        ("x on off on", "on off on", 0, 3),
    ],
)
def test_with_ids_from_1_only_a_tail_is_dropped(stored, came, dropped, ambiguous):
    assert verdict(receipts(stored), receipts(came), flagged=99) == (dropped, ambiguous)


def test_ids_that_are_kept_settle_what_contents_cannot():
    stored = receipts("x x x x")
    assert verdict(stored, receipts("x x x", 3), flagged=3) == (2, 0)
    assert verdict(stored, receipts("x x x", 5), flagged=3) == (0, 0)


def test_ids_from_1_settle_nothing_once_the_broker_has_renumbered():
    assert verdict(receipts("x x") + receipts("x"), receipts("x"), flagged=1) == (0, 1)


def test_an_unflagged_message_or_a_new_session_is_new():
    assert verdict(receipts("a b c"), receipts("c")) == (0, 0)
    assert verdict([*receipts("a b c"), NEW_SESSION], receipts("c"), flagged=1) == (0, 0)


@pytest.mark.parametrize(("first", "last"), [(0, 100), (0, 40), (50, 53)])
def test_a_broker_that_went_back_is_known_by_its_old_ids(first, last):
    stored = receipts(range(100))
    assert verdict(stored, stored[first:last] + receipts(["new"], last + 1)) == (last - first, 0)


def test_in_a_feed_that_repeats_itself_only_a_whole_backlog_is_beyond_doubt():
    stored = receipts("on off " * 50)
    assert verdict(stored, stored, was_queued=True) == (100, 0)
    assert verdict(stored, stored) == (0, 100)
    assert verdict(stored, stored[20:40]) == (0, 20)


def test_no_new_message_of_a_random_feed_is_dropped_and_few_old_are_kept():
    chance, doubled = random.Random(1), 0
    for _ in range(300):
        feed = [(chance.randrange(50), chance.randrange(4)) for _ in range(520)]
        again, lost = chance.randrange(10), chance.randrange(10)
        dropped, ambiguous = verdict(receipts(feed[:500]), receipts(feed[500 - again :]), again + lost)
        assert dropped <= again <= dropped + ambiguous
        doubled += again - dropped
    assert doubled < 50, "of about 1,350, and nearly all where just one came again"


@pytest.mark.parametrize("first_id", [1, 1001])
@pytest.mark.parametrize("values", [2, 4])
def test_new_messages_of_a_feed_with_few_values_are_hardly_ever_dropped(values, first_id):
    chance, lost = random.Random(1), 0
    for _ in range(300):
        feed = [chance.randrange(values) for _ in range(1010)]
        lost += verdict(receipts(feed[:1000]), receipts(feed[1000:], first_id), 10)[0] > 0
    assert lost <= (15 if first_id == 1 else 0)


def test_a_cycle_or_a_greeting_that_comes_round_again_is_new():
    cycle = "load clamp drill turn mill wash dry unload"
    assert verdict(receipts(f"{cycle} x y z"), receipts(cycle), 8) == (0, 8)
    assert verdict(receipts(["online", *range(50)]), receipts("online")) == (0, 0)
