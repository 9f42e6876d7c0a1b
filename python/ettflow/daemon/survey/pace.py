"""How long a detector must learn, at the rate that was heard."""

import math
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from ettflow.daemon.survey.roles import Series

# With fewer cycles than these, replays miss stops and skipped steps. docs/trying.md has the method.
_CYCLES_IN_ALL, _CYCLES_OF_EACH = 20, 3
_VISITS_TO_TELL = 3
_UNITS = (("d", 86_400), ("h", 3600), ("m", 60), ("s", 1))


class Pace(NamedTuple):
    """In cycles, over all the devices that share a norm."""

    heard: float
    needed: int
    is_bound: bool = False
    """Whether nothing changed, so that `heard` is only the most that it can be."""

    @classmethod
    def of_states(cls, series: Series) -> "Pace":
        states = max(len(series.values), 2)
        heard = sum(_cycles(visits, states) for visits in series.visits.values())
        moving = sum(len(visits) > 1 for visits in series.visits.values())
        return cls(heard or 1 / states, _needed(moving), not heard)

    @classmethod
    def of_cases(cls, series: Series) -> "Pace":
        return cls(len(series.visits), _CYCLES_IN_ALL)

    @classmethod
    def of_reports(cls, messages: int, devices: int) -> "Pace":
        return cls(max(messages - devices, 1), _needed(devices), messages <= devices)

    def seconds_needed(self, listened: float) -> float:
        return round(listened * self.needed / self.heard)


def slowest(paces: Iterable[Pace]) -> Pace:
    """Of those that moved, if any did."""
    return min(paces, key=lambda pace: (pace.is_bound, pace.heard / pace.needed))


def _needed(devices: int) -> int:
    return max(_CYCLES_IN_ALL, _CYCLES_OF_EACH * devices)


def _cycles(visits: Counter[str], states: int) -> float:
    """Until a device has been round, its cycle is taken to have every state."""
    rounds = max(visits.values())
    return (visits.total() - 1) / (visits.total() / rounds if rounds >= _VISITS_TO_TELL else states)


def as_option(seconds: float) -> str:
    """Rounded up.

    >>> as_option(95), as_option(1601), as_option(90_000)
    ('95s', '27m', '25h')
    """
    unit, size = next((each for each in _UNITS if seconds >= 3 * each[1]), _UNITS[-1])
    return f"{math.ceil(seconds / size)}{unit}"
