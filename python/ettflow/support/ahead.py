"""Two stages of work on two cores."""

from collections.abc import Generator, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from threading import Thread
from typing import TypeVar

Item = TypeVar("Item")


@contextmanager
def ahead(items: Iterator[Item]) -> Generator[Iterator[Item], None, None]:
    """The same items, none of them None. Each is made on another thread while the one before is used.

    Each must be quick to make, since even Ctrl-C waits for the one that is under way.

    >>> with ahead(iter("ab")) as letters:
    ...     list(letters)
    ['a', 'b']
    """
    coming = _next_of(items)

    def each() -> Iterator[Item]:
        nonlocal coming
        while (item := coming.result()) is not None:
            coming = _next_of(items)
            yield item

    try:
        yield each()
    finally:
        wait([coming])


def _next_of(items: Iterator[Item]) -> Future[Item | None]:
    """An executor would refuse the work once the main thread has ended."""
    made: Future[Item | None] = Future()

    def make() -> None:
        try:
            made.set_result(next(items, None))
        except BaseException as error:
            made.set_exception(error)

    Thread(target=make).start()
    return made
