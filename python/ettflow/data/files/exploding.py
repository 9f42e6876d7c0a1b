"""An event for each element of a list in a JSON message, by the same rule as the daemon's."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from ettflow import _core
from ettflow.data.derived import holder
from ettflow.data.files.source import Request
from ettflow.errors import DataError
from ettflow.support.wording import listed, quoted

_STRING_OR_NO_NUMBER = re.compile(r'("(?:[^"\\]|\\.)*+")|[-+]?\b(?:nan|inf(?:inity)?)\b', re.IGNORECASE)
_ELEMENTS_SEARCHED = 100


def _exact(number: str) -> float | str:
    """A number that may be a time stays text, if a float would round its last digits."""
    return number if len(number) > 16 and abs(float(number)) > 1e8 else float(number)


DECODER = json.JSONDecoder(parse_float=_exact)


def exploded(messages: Iterable[tuple[int, str]], unit: str, request: Request) -> Iterator[tuple[int, str]]:
    """The JSON of each event, with the place of its message."""
    path, is_met = str(request.explode), None
    for place, text in messages:
        try:
            message = _parsed(text)
        except ValueError as error:
            why = getattr(error, "msg", error)
            raise DataError(f"{unit} {place} is not JSON ({why}): {quoted(text.strip())}") from None
        events = _events(message, path, "")
        is_met = is_met or events is not None
        yield from ((place, event) for event in ([text] if events is None else events))
    if is_met is False:
        request.note(f"no message has a list at {path!r} to explode")


def advice(messages: Iterable[str], missing: Sequence[str]) -> str:
    """Names the option that gives these fields, if they are in a list."""
    for text in messages:
        try:
            found = list(_lists_with(_parsed(text), missing, "")) if "[" in text else []
        except ValueError:
            continue
        if found:
            # The innermost list gives the fields of those around it too.
            path, names = max(found, key=lambda each: (len(each[1]), len(each[0])))
            return (
                f". The list {path!r} has {listed(names)}: for an event from each of its elements, "
                f"give explode (--explode {path})"
            )
    return ""


def _parsed(text: str) -> Any:
    try:
        return DECODER.decode(text)
    except ValueError:  # the core takes an unquoted nan, and NULs at the end
        return DECODER.decode(_STRING_OR_NO_NUMBER.sub(lambda found: found[1] or "null", text.strip("\0 ")))


def _events(message: Any, path: str, outer: str) -> Iterator[str] | None:
    """None if there is no list on the path. `outer` is the members of the messages around this one."""
    if not (found := _taken(message, path)):
        return None
    elements, rest = found
    return _each(elements, rest, _members(message, outer))


def _each(elements: list[Any], path: str, outer: str) -> Iterator[str]:
    for element in elements:
        inner = _events(element, path, outer) if path else None
        yield from [f"{{{_members(element, outer)}}}"] if inner is None else inner


def _members(value: Any, outer: str) -> str:
    """Its own come first, since the core takes the first of two fields with one path."""
    own = json.dumps(value if isinstance(value, dict) else {"value": value})[1:-1]
    return f"{own},{outer}" if own and outer else own or outer


def _taken(message: Any, path: str) -> tuple[list[Any], str] | None:
    """Removes the first list on the path from the message, and gives it with the rest of the path."""
    while path and isinstance(message, dict):
        names = [path] if path in message else [name for name in message if name.isprintable()]
        if not (found := holder(path, names)):
            break
        name, path = names[found[0]], found[1]
        if isinstance(message[name], list):
            return message.pop(name), path
        message = message[name]
    return None


def _lists_with(value: Any, names: Sequence[str], path: str) -> Iterator[tuple[str, list[str]]]:
    """The path of each list whose elements have some of these fields, and which they have."""
    if isinstance(value, dict):
        for name, member in value.items():
            yield from _lists_with(member, names, f"{path}.{name}" if path else name)
    elif isinstance(value, list) and path:
        elements = value[:_ELEMENTS_SEARCHED]
        texts = [f"{{{_members(element, '')}}}" for element in elements]
        own = _core.Records(names, [], False).read(texts, "element", range(len(texts))).column_names
        if own:
            yield path, own
        for element in elements:
            if isinstance(element, dict):
                for inner, more in _lists_with(element, names, path):
                    yield inner, list(dict.fromkeys(own + more))
