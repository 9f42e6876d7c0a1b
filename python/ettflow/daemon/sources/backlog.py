"""Tells when what waited in the broker is in. MQTT does not say, so it goes by how the messages come."""

import time

# In seconds: the silence that ends a backlog, and the gap which shows that the broker had nothing ready.
_LULL, _GAP = 0.25, 0.02
# On a feed that is never silent, it is in once nothing has pressed for this long.
_EASE = 1.0
# A backlog comes many messages to a read, but so does a very busy feed. So that sign counts only this long.
_MANY, _LONGEST_IN_DOUBT = 10, 60.0


class Backlog:
    def __init__(self, round_trip: float) -> None:
        self.began = self._busy_at = self._pressed_at = self._span_began = time.monotonic()
        self._lull, self._gap = max(_LULL, round_trip), max(_GAP, round_trip)
        self._reads = self._messages = 0
        self._had_gap = False

    def hear(self, count: int, *, is_pressing: bool, was_awaited: bool) -> None:
        """Of one read. It `was_awaited` if we had acknowledged all before it."""
        now = time.monotonic()
        self._had_gap |= was_awaited and now - self._busy_at > self._gap
        self._reads, self._messages, self._busy_at = self._reads + 1, self._messages + count, now
        if now - self._span_began > _LULL:
            is_dense = self._messages >= _MANY * self._reads and not self._had_gap
            is_pressing |= is_dense and now - self.began < _LONGEST_IN_DOUBT
            self._reads, self._messages, self._had_gap, self._span_began = 0, 0, False, now
        if is_pressing:
            self._pressed_at = now

    def hold(self, *, is_pressing: bool = False) -> None:
        """The broker has been waiting for us until now."""
        self._busy_at = time.monotonic()
        if is_pressing:
            self._pressed_at = self._busy_at

    @property
    def is_in(self) -> bool:
        now = time.monotonic()
        return now - self._busy_at > self._lull or now - self._pressed_at > _EASE + self._lull
