"""Text for people."""

import re

_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'' if count == 1 else 's'}"


def printable(text: str) -> str:
    r"""Text that a terminal shows and does not obey, and that cannot forge a line of a log.

    >>> print(printable("\x1b[2Jgone"))
    \u001b[2Jgone
    """
    return _UNPRINTABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)
