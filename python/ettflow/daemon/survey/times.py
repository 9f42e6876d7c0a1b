"""Finds the field with an event's time, by holding each against the time of arrival."""

import math
import statistics
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import accumulate

from ettflow.daemon.settings.values import SECOND
from ettflow.daemon.survey import roles, words
from ettflow.daemon.survey.sample import Event

_UNITS = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
_MOST_EVENTS = 5000
# In seconds: the years 2001 to 2100, the step between zones, and how far a clock that is of use may be out.
_EARLIEST, _LATEST, _ZONE_STEP, _TOLERANCE = 978_307_200, 4_102_444_800, 900, 60
_HOUR = 3600


@dataclass(frozen=True)
class TimeField:
    name: str
    unit: str | None
    """Of a number."""
    zone: str | None
    """The offset of a local time that does not give it."""
    lateness: int
    """In seconds, enough for all that was heard."""
    flaw: str | None
    """Why the time of arrival is safer."""

    @property
    def options(self) -> dict[str, str]:
        lateness = f"{self.lateness}s" if self.lateness > 1 else None
        given = {"time": self.name, "time_unit": self.unit, "timezone": self.zone, "lateness": lateness}
        return {key: value for key, value in given.items() if value}


def time_field(events: Sequence[Event]) -> TimeField | None:
    live = [event for event in events if not event.message.retained and event.fields][:_MOST_EVENTS]
    events = live or events[:_MOST_EVENTS]
    found = list(_candidates(events))
    return min(found, key=lambda pair: pair[0])[1] if found else None


def _candidates(events: Sequence[Event]) -> Iterator[tuple[tuple[bool, int, float], TimeField]]:
    """Each with its rank: first those that can be used, then the finest, then the nearest to arrival."""
    uses = Counter(name for event in events for name in event.fields)
    firsts = {
        name: value
        for event in reversed(events)
        for name, value in event.fields.items()
        if 2 * uses[name] >= len(events)
    }
    for name in (
        name for name, value in firsts.items() if len(value) >= 9 and sum(map(str.isdigit, value)) > 6
    ):
        having = [event for event in events if name in event.fields]
        texts = [event.fields[name] for event in having]
        if not (read := _read(texts)):
            continue
        unit, is_zoneless, times = read
        delays = [event.message.arrival / SECOND - time for event, time in zip(having, times, strict=True)]
        delay = statistics.median(delays)
        if unit and abs(delay) > 24 * _HOUR and not words.TIMES.intersection(words.split(name)):
            continue
        offset = -round(delay / _ZONE_STEP) * _ZONE_STEP if is_zoneless and abs(delay) < 15 * _HOUR else 0
        disorder = max(latest - time for latest, time in zip(accumulate(times, max), times, strict=True))
        # In sparse traffic, clocks that differ have yet to put anything out of order.
        spread = max(delays) - min(delays)
        lateness = max(disorder, spread if spread < _TOLERANCE else 0)
        stands_still = delays[-1] - delays[0] > max(times) - min(times) + 2
        flaws = {
            "a retained message shows nothing of its clock": having[0].message.retained,
            "some messages lack it": len(having) < len(events) * (0.8 if abs(delay) < 1 else 1),
            "it has no zone, and its offset may change with the season": offset,
            "some clocks are not set": min(times) < _EARLIEST,
            "some clocks are ahead": min(delays) < -_TOLERANCE,
            "it is far out of order": disorder > _TOLERANCE,
            "it does not keep up with the clock": stands_still or (len(times) < 3 and delay > _TOLERANCE),
        }
        flaw = next((flaw for flaw, holds in flaws.items() if holds), None)
        zone = f"{'-' if offset < 0 else '+'}{abs(offset) // _HOUR:02}:{abs(offset) // 60 % 60:02}"
        found = TimeField(name, unit, zone if offset else None, math.ceil(1.5 * lateness), flaw)
        yield (bool(flaw), -len(set(times)) * (not flaw), abs(delay + offset)), found


def _read(texts: list[str]) -> tuple[str | None, bool, list[float]] | None:
    """The unit of numbers, whether it is text with no zone, and the seconds."""
    if None not in (numbers := list(map(roles.number, texts))):
        usual = statistics.median(number or 0 for number in numbers)
        unit = next((unit for unit, size in _UNITS.items() if _EARLIEST < usual / size < _LATEST), None)
        return (unit, False, [(number or 0) / _UNITS[unit] for number in numbers]) if unit else None
    # Only ISO 8601 is safe: the daemon would read 15/01/2027, and refuse 01/02/2027 as ambiguous.
    try:
        times = list(map(datetime.fromisoformat, texts))
    except ValueError:
        return None
    return None, not times[0].tzinfo, [time.replace(tzinfo=time.tzinfo or UTC).timestamp() for time in times]
