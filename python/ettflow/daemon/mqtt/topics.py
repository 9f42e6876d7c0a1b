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


def cover(filters: Iterable[str]) -> list[str]:
    """Filters that match all that these do, and never overlap: a broker may send a copy for each match.

    >>> cover(["a/+/c", "a/b/+", "x/#", "x/y", "z"])
    ['a/+/+', 'x/#', 'z']
    """
    covering: list[str] = []
    for wide in filters:
        while rival := next((other for other in covering if overlap(wide, other)), None):
            covering.remove(rival)
            wide = _widened(wide, rival)
        covering.append(wide)
    return sorted(covering)


def _widened(one: str, other: str) -> str:
    levels: list[str] = []
    for pair in zip_longest(one.split("/"), other.split("/")):
        if "#" in pair:
            return "/".join([*levels, "#"])
        levels.append(pair[0] if pair[0] == pair[1] else "+")
    return "/".join(levels)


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
