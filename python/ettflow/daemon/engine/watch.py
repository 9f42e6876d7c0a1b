"""Which hook is running, and since when, for another thread to notice one that hangs."""

import time
from collections.abc import Iterator
from contextlib import contextmanager


class Watch:
    running: tuple[str, float] | None = None

    @contextmanager
    def over(self, hook: str) -> Iterator[None]:
        self.running = hook, time.monotonic()
        try:
            yield
        finally:
            self.running = None
