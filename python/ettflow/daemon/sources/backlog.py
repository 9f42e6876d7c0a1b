"""Tells when what waited in the broker is in. MQTT does not say, so it goes by how the messages come."""

import time

# In seconds: the silence that ends a backlog, and the gap which shows that the broker had nothing ready.
_LULL, _GAP = 0.25, 0.02
# On a feed that is never silent, it is in after a span of this length in which nothing pressed, or in most of
# which the broker had nothing ready.
_SPAN = 1.0
# A backlog comes many messages to a read, but so does a very busy feed. So that sign counts only this long.
_MANY, _LONGEST_IN_DOUBT = 10, 60.0


class Backlog:
    def __init__(self, round_trip: float) -> None:
        self.began = self._busy_at = time.monotonic()
        self._lull, self._gap = max(_LULL, round_trip), max(_GAP, round_trip)
        self.insist()

    def insist(self) -> None:
        """It is surely not in yet."""
        self._span_began = self._busy_at = time.monotonic()
        self._reads, self._messages, self._idle = 0, 0, 0.0
        self._was_pressing = self._has_eased = False

    def hear(self, count: int, is_pressing: bool, *, was_awaited: bool) -> None:
        """Of one read. It `was_awaited` if we had acknowledged all before it."""
        if was_awaited and (gap := time.monotonic() - self._busy_at) > self._gap:
            self._idle += gap
        self._reads, self._messages = self._reads + 1, self._messages + count
        self.hold(is_pressing=is_pressing)
        if (span := self._busy_at - self._span_began) > _SPAN + self._lull:
            is_dense = (
                self._messages >= _MANY * self._reads and self._busy_at - self.began < _LONGEST_IN_DOUBT
            )
            if self._idle < span / 2 and (self._was_pressing or is_dense):
                self.insist()
            else:
                self._has_eased = True

    def hold(self, *, is_pressing: bool = False) -> None:
        """The broker has been waiting for us until now."""
        self._busy_at = time.monotonic()
        self._was_pressing |= is_pressing

    @property
    def is_in(self) -> bool:
        return self._has_eased or time.monotonic() - self._busy_at > self._lull
