"""A limit on messages in any hour."""

import math

_HOUR = 3600
# This share may go at once. The rest are spread out, so that a noisy minute is not followed by a mute hour.
_AT_ONCE = 0.75


class Pace:
    def __init__(self, per_hour: int, sent: list[float]) -> None:
        """`sent` has the times of earlier messages, in seconds."""
        self.per_hour, self.sent = per_hour, sent

    def room(self, now: float, *, is_urgent: bool = False) -> int:
        """How many may go now. What is urgent does not wait for its turn, while the hour has any room."""
        if self.wait(now):
            return int(is_urgent and len(self.sent) < self.per_hour)
        return max(math.ceil(_AT_ONCE * self.per_hour) - len(self.sent), 1)

    def wait(self, now: float) -> float:
        # The clock may have been set back.
        self.sent = [min(time, now) for time in self.sent[-self.per_hour :] if time > now - _HOUR]
        if len(self.sent) < _AT_ONCE * self.per_hour:
            return 0
        left, last = self.per_hour - len(self.sent), self.sent[-1]
        return max(last + (self.sent[0] + _HOUR - last) / (left + 1) - now, 0)
