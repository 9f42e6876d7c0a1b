"""Waits between attempts."""

import asyncio
import random

_SHORTEST = 0.1


class Backoff:
    """Each wait is about twice the last, with jitter so that many gateways do not return at once."""

    def __init__(self, longest: float) -> None:
        self._longest = longest
        self.reset()

    def reset(self) -> None:
        self._next = _SHORTEST

    async def wait(self) -> None:
        await asyncio.sleep(self._next * random.uniform(0.5, 1))
        self._next = min(2 * self._next, self._longest)
