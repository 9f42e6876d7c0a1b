"""Text for people."""

import re
from collections.abc import Iterable, Sequence

_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_LONGEST_QUOTE = 80
_MOST_LISTED = 60
# Each unit, with its size and the least that is told in it.
_UNITS = (("days", 86_400, 2), ("h", 3600, 2), ("min", 60, 2), ("s", 1, 0.9995), ("ms", 0.001, 0))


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


def duration(seconds: float) -> str:
    """To about two digits, in the units of findings.

    >>> duration(2.5), duration(5700), duration(0.04), duration(0)
    ('2.5 s', '95 min', '40 ms', '0 s')
    """
    unit, amount = next((unit, seconds / size) for unit, size, least in _UNITS if seconds >= least * size)
    return f"{amount:,.{int(amount < 9.95)}f} {unit}" if seconds else "0 s"


def shortened(text: str, longest: int) -> str:
    return text if len(text) <= longest else f"{text[: longest - 1]}…"


def not_installed(package: str | None) -> str:
    """A gateway may have only the packages that its daemon needs."""
    return f"this needs the package {package}, which is not installed"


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
