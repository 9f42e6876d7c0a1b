"""MQTT topics: the filters that streams listen to, and templates that alerts are published under."""

import re
from collections.abc import Iterable, Mapping
from itertools import zip_longest
from urllib.parse import quote

MAX_TOPIC = 512
_FIELD = re.compile(r"\{([A-Za-z]\w*)\}", re.ASCII)
_UNSAFE = re.compile(r"[^\w .:|@=,-]")
_TEMPLATE_FIELDS = ("source", "kind", "key", "output")


def overlap(one: str, other: str) -> bool:
    """Whether some topic matches both filters."""
    if {one[0], other[0]} in ({"$", "+"}, {"$", "#"}):
        return False
    for pair in zip_longest(one.split("/"), other.split("/")):
        if "#" in pair:
            return True
        if None in pair or ("+" not in pair and pair[0] != pair[1]):
            return False
    return True


def needed(filters: Iterable[str]) -> list[str]:
    """Those that no other includes. None is widened, since a broker's access rules may allow no more.

    >>> needed(["a/+/c", "a/b/+", "x/#", "x/y", "x", "$SYS/x", "+/x"])
    ['$SYS/x', '+/x', 'a/+/c', 'a/b/+', 'x/#']
    """
    all = set(filters)
    return sorted(one for one in all if not any(_includes(other, one) for other in all - {one}))


def overlapping(filters: list[str]) -> list[str]:
    return [one for one in filters if any(overlap(one, other) for other in filters if other != one)]


def _includes(wide: str, narrow: str) -> bool:
    for outer, inner in zip_longest(wide.split("/"), narrow.split("/")):
        if outer == "#":
            break
        if inner in (None, "#") or outer not in (inner, "+"):
            return False
    return overlap(wide, narrow)


class Template:
    """A topic with an alert's fields in it. What devices sent stays within its level.

    >>> Template("alerts/{source}/{key}").fill({"source": "jams", "key": "a/#"})
    'alerts/jams/a%2F%23'
    """

    def __init__(self, text: str) -> None:
        unknown = set(_FIELD.findall(text)) - set(_TEMPLATE_FIELDS)
        if not text or unknown or re.search("[+#{}\0]", _FIELD.sub("", text)):
            fields = ", ".join(f"{{{field}}}" for field in _TEMPLATE_FIELDS)
            raise ValueError(f"{text!r} must be a topic with no wildcard. It may hold {fields}")
        self._text = text
        self.filter = "/".join("+" if _FIELD.search(level) else level for level in text.split("/"))

    def fill(self, alert: Mapping[str, object]) -> str:
        def level(field: re.Match[str]) -> str:
            text = str(alert[field[1]] or "-")[:128]
            return _UNSAFE.sub(lambda unsafe: quote(unsafe[0], safe=""), text)

        return _FIELD.sub(level, self._text)
