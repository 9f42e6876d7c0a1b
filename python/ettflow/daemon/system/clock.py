"""The gateway's clock."""

import time
from datetime import UTC, datetime, timedelta

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Clock:
    """Nanoseconds since 1970 that never repeat or run backwards.

    When the system's clock steps back, this one runs at half speed until the two meet, so timers still fire.
    """

    def __init__(self, reached: int) -> None:
        self._reached = reached
        self._read_at = time.monotonic_ns()

    def take(self, count: int = 1) -> int:
        """The first of `count` successive instants, one for each message of a batch."""
        elapsed = time.monotonic_ns() - self._read_at
        self._read_at += elapsed
        first = max(time.time_ns(), self._reached + 1 + elapsed // 2)
        self._reached = first + count - 1
        return first


def iso(nanos: int) -> str:
    """ISO 8601 in UTC, to the microsecond.

    >>> iso(1_500_000_000)
    '1970-01-01T00:00:01.500000Z'
    """
    return f"{(_EPOCH + timedelta(microseconds=nanos // 1000)).isoformat(timespec='microseconds')[:-6]}Z"
