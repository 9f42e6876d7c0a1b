"""Blocking work that must not hold up our exit, as a full pipe, a dead mount or a mute server would."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from queue import SimpleQueue
from threading import Thread
from typing import Any


@contextmanager
def own_thread(name: str) -> Iterator[Callable[[Callable[[], Any]], Awaitable[Any]]]:
    """Gives a way to run functions in it, one after another."""
    due: SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None] = SimpleQueue()

    def work() -> None:
        for function, outcome in iter(due.get, None):
            if outcome.set_running_or_notify_cancel():
                try:
                    outcome.set_result(function())
                except Exception as error:
                    outcome.set_exception(error)

    def run(function: Callable[[], Any]) -> Awaitable[Any]:
        outcome: Future[Any] = Future()
        due.put((function, outcome))
        return asyncio.wrap_future(outcome)

    Thread(target=work, name=name, daemon=True).start()
    try:
        yield run
    finally:
        due.put(None)
