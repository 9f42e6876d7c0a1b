"""Tells whether devices that share a state's name are of different kinds, and so need a norm each."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from ettflow.daemon.survey.roles import Series

_MOST_NORMS = 1024  # as many as the monitor keeps
_ROUNDS_TO_TELL = 3


def told_apart(series: Series, key: Sequence[str]) -> tuple[str, list[Series]] | None:
    """The part of the key with the fewest values that keeps the kinds apart, and each value's devices."""
    if not _differ(series):
        return None
    splits = [(name, _split(series, at)) for at, name in enumerate(key)]
    sound = [split for split in splits if len(split[1]) <= _MOST_NORMS and not any(map(_differ, split[1]))]
    return min(sound, key=lambda split: len(split[1]), default=None)


def _split(series: Series, at: int) -> list[Series]:
    parts = defaultdict[str, Series](Series)
    for device, visits in series.visits.items():
        parts[device[at]].visits[device] = visits
        parts[device[at]].values.update(visits)
    return list(parts.values())


def _differ(series: Series) -> bool:
    """Whether a device that has shown all its states lacks a third of another's usual ones."""
    whole = _some_sets(visits for visits in series.visits.values() if _has_shown_all(visits))
    usual = _some_sets(map(_usual, series.visits.values()))
    return any(3 * len(theirs - own) >= len(theirs) > 0 for own in whole for theirs in usual)


def _some_sets(states: Iterable[Iterable[str]]) -> list[frozenset[str]]:
    return list(dict.fromkeys(map(frozenset, states)))[:_MOST_NORMS]


def _has_shown_all(visits: Counter[str]) -> bool:
    """It has been round a few times, and seldom comes to a new state any more."""
    new = sum(count == 1 for count in visits.values())
    return max(visits.values()) >= _ROUNDS_TO_TELL and 10 * new <= visits.total()


def _usual(visits: Counter[str]) -> list[str]:
    least = max(max(visits.values()) / 2, 2)
    return [state for state, count in visits.items() if count >= least]
