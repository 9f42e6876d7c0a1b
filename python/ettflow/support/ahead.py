"""Two stages of work on two cores."""

from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

Item = TypeVar("Item")


@contextmanager
def ahead(items: Iterator[Item]) -> Generator[Iterator[Item], None, None]:
    """The same items, none of them None. Each is made on another thread while the one before is used.

    >>> with ahead(iter("ab")) as letters:
    ...     list(letters)
    ['a', 'b']
    """

    def each() -> Iterator[Item]:
        coming = maker.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = maker.submit(next, items, None)
            yield item

    with ThreadPoolExecutor(1) as maker:
        yield each()
