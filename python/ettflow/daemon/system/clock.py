"""The gateway's clock, and how much of its movement was no time passing."""

import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from ettflow.daemon.system.logs import log

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = 10**6
# The system's two clocks must differ by this much more than they did, for it to be a step.
_LEAST_STEP = 50 * _MILLISECOND
# The engine visits every key for each lapse, so while one lasts this clock stands, and moves by so much.
_LEAST_LAPSE = 100 * _MILLISECOND


class Lapses(NamedTuple):
    """Nanoseconds in all the life of a state directory. They are totals, so that turns can be joined."""

    stepped: int = 0  # by which the clock was set
    away: int = 0  # in which the daemon was stopped, or refused events
    cut_off: int = 0  # likewise, or in which it did not hear the broker

    def steady(self, now: int) -> int:
        """The time on a clock that never steps, and stands still while the daemon is away."""
        return now - self.stepped - self.away


class Clock:
    """Nanoseconds since 1970. They go by the monotonic clock, and follow each step of the system's."""

    def __init__(
        self,
        reached: int,
        lapses: Lapses,
        wall: Callable[[], int] = time.time_ns,
        monotonic: Callable[[], int] = time.monotonic_ns,
    ) -> None:
        """It goes on from where the last run `reached`, if there was one."""
        self.lapses = lapses
        self._wall, self._monotonic = wall, monotonic
        self._read_at = monotonic()
        self._offset = wall() - self._read_at
        self._away = self._cut_off = 0
        gap = self._read_at + self._offset - reached if reached else 0
        if gap < 0:
            self._step(gap)
        elif gap:
            log.info("the clock has moved on by %s since the last run, which is no silence", _span(gap))
            self.lapses = Lapses(lapses.stepped, lapses.away + gap, lapses.cut_off + gap)

    def take(self, count: int = 1, *, was_away: bool = False, was_cut_off: bool = False) -> int:
        """The first of `count` successive instants. The flags are for the time since the last call."""
        before, wall, after = self._monotonic(), self._wall(), self._monotonic()
        # We may have been kept waiting between the readings, so the offset is known only within bounds.
        if not wall - after - _LEAST_STEP < self._offset < wall - before + _LEAST_STEP:
            self._step(wall - after - self._offset)
            self._offset = wall - after
        first = max(after, self._read_at + 1)
        between = first - self._read_at - 1
        self._away += between * was_away
        self._cut_off += between * (was_away or was_cut_off)
        if self._cut_off >= (_LEAST_LAPSE if was_away or was_cut_off else 1):
            stepped, away, cut_off = self.lapses
            self.lapses = Lapses(stepped, away + self._away, cut_off + self._cut_off)
            self._away = self._cut_off = 0
        self._read_at = first + count - 1
        return first + self._offset - self._cut_off

    def _step(self, by: int) -> None:
        self.lapses = self.lapses._replace(stepped=self.lapses.stepped + by)
        way = "forward" if by > 0 else "back"
        log.warning("the clock has stepped %s by %s, which does not count as time passing", way, _span(by))


def _span(nanos: int) -> timedelta:
    return timedelta(milliseconds=abs(nanos) // _MILLISECOND)


def iso(nanos: int) -> str:
    """ISO 8601 in UTC, to the microsecond.

    >>> iso(1_500_000_000)
    '1970-01-01T00:00:01.500000Z'
    """
    return f"{(_EPOCH + timedelta(microseconds=nanos // 1000)).isoformat(timespec='microseconds')[:-6]}Z"
