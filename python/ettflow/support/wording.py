"""Text for people."""

import re
from collections.abc import Iterable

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


def not_installed(package: str | None) -> str:
    """A gateway may have only the packages that its daemon needs."""
    return f"this needs the package {package}, which is not installed"


def printable(text: str) -> str:
    r"""Text that a terminal shows and does not obey, and that cannot forge a line of a log.

    >>> print(printable("\x1b[2Jgone"))
    \u001b[2Jgone
    """
    return _UNPRINTABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)
