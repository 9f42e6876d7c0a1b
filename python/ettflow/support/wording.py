"""Text for people."""

import re
from collections.abc import Iterable, Sequence

_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_LONGEST_QUOTE = 80
_MOST_LISTED = 60


def quoted(value: object) -> str:
    """A value for a message: on one line, and cut if it is long."""
    shown = repr(value) if isinstance(value, str | bytes) else str(value)
    return shown if len(shown) <= _LONGEST_QUOTE else f"{shown[:_LONGEST_QUOTE]}..."


def listed(names: Iterable[str]) -> str:
    shown = [quoted(name) for name in names]
    more = len(shown) - _MOST_LISTED
    return (", ".join(shown[:_MOST_LISTED]) or "none") + (f" and {more} more" if more > 0 else "")


def counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'' if count == 1 else 's'}"


def printable(text: str) -> str:
    r"""Text that a terminal shows and does not obey, and that cannot forge a line of a log.

    >>> print(printable("\x1b[2Jgone"))
    \u001b[2Jgone
    """
    return _UNPRINTABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def aligned(rows: Sequence[Sequence[object]]) -> list[str]:
    """A small table, with its counts to the right.

    >>> aligned([("key", "alerts"), ("press-7", 1200)])
    ['key      alerts', 'press-7   1,200']
    """
    columns = []
    for cells in zip(*rows, strict=True):
        texts = [f"{cell:,}" if isinstance(cell, int) else printable(str(cell)) for cell in cells]
        pad, width = str.rjust if isinstance(cells[-1], int) else str.ljust, max(map(len, texts))
        columns.append([pad(text, width) for text in texts])
    return ["  ".join(row).rstrip() for row in zip(*columns, strict=True)]
