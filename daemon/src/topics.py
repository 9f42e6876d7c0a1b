"""MQTT topics: patterns that streams listen to, and templates that alerts are published under."""

import re
from collections.abc import Iterable, Mapping
from itertools import zip_longest
from urllib.parse import quote

MAX_TOPIC = 512
_FIELD = re.compile(r"\{([A-Za-z]\w*)\}", re.ASCII)
_UNSAFE = re.compile(r"[^\w .:|@=,-]")
_TEMPLATE_FIELDS = ("source", "kind", "key", "output")


class Pattern:
    """An MQTT filter in which `{name}` matches one level and makes it a field.

    >>> pattern = Pattern("plant/{device}/#")
    >>> pattern.filter, pattern.regex.match("plant/press-7/state").groupdict()
    ('plant/+/#', {'device': 'press-7'})
    """

    def __init__(self, text: str) -> None:
        if not text or "\0" in text or len(text.encode()) > MAX_TOPIC:
            raise ValueError(f"a topic must have 1 to {MAX_TOPIC} bytes")
        if text.startswith("$share/"):
            raise ValueError("a shared subscription would break the order of a key's events")
        levels = text.split("/")
        self.fields = _FIELD.findall(text)
        if len(set(self.fields)) < len(self.fields):
            raise ValueError(f"{text!r} names a field twice")
        self.filter = "/".join("+" if _FIELD.fullmatch(level) else level for level in levels)
        rest = levels[-1] == "#"
        source = "/".join(_level_regex(level, text) for level in levels[: len(levels) - rest])
        # Python routes messages with this, and Arrow reads the fields, so it keeps to what both know.
        self.regex = re.compile(f"(?s)^{source}{'(?:/.*)?' if rest and source else '.*' * rest}$")


def _level_regex(level: str, text: str) -> str:
    if field := _FIELD.fullmatch(level):
        return f"(?P<{field[1]}>[^/]*)"
    if level == "+":
        return "[^/]*"
    if re.search("[+#{}]", level):
        raise ValueError(f"in {text!r}, a + or a {{name}} must be a whole level, and a # the last")
    return re.sub(r"[\\.^$*?()\[\]|]", r"\\\g<0>", level)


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
