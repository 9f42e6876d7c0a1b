"""A bounded sample of the traffic, and the events that the daemon's decoders make of it."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ettflow._core import Decoder
from ettflow.daemon.settings.values import MEGABYTE, SECOND
from ettflow.daemon.traffic.recording import Heard

# Once it has so much, it takes only the first few messages of each topic, and then at twice that, none.
_MESSAGES, _BYTES, _OF_EACH_TOPIC = 60_000, 12 * MEGABYTE, 12
_MOST_FIELDS = 500
_RESERVED = ("_time", "_topic", "_payload", "_arrival")
HALF_PAIR = re.compile("[\ud800-\udfff]")
"""Half a surrogate pair is JSON, and can be neither written to a file nor given to the core."""
_parse = json.JSONDecoder(parse_float=str, parse_int=str).decode


@dataclass
class Sample:
    messages: list[Heard] = field(default_factory=list)
    by_topic: dict[str, list[Heard]] = field(default_factory=dict)
    heard: int = 0
    is_cut_short: bool = False
    """Whether there are topics that it had no room for."""
    listened: float = 0
    """For how many seconds it took every message."""
    _bytes: int = 0
    _latest: int | None = None

    def add(self, messages: Iterable[Heard]) -> None:
        for message in messages:
            self.heard += 1
            fill = max(len(self.messages) / _MESSAGES, self._bytes / _BYTES)
            if fill < 1 and not message.retained:
                self._pass_time(message)
            had = len(self.by_topic.get(message.topic, ()))
            if fill < 1 or (fill < 2 and had < _OF_EACH_TOPIC) or (fill < 3 and not had):
                self.messages.append(message)
                self.by_topic.setdefault(message.topic, []).append(message)
                self._bytes += len(message.payload)
            elif not had:
                self.is_cut_short = True

    def _pass_time(self, message: Heard) -> None:
        if self._latest is not None and not message.after_outage:
            self.listened += max(message.arrival - self._latest, 0) / SECOND
        self._latest = message.arrival


class Event(NamedTuple):
    message: Heard
    fields: dict[str, str]
    """As text, by their dotted paths. What is null or blank is left out."""
    lists: list[str]
    """The paths of its lists of objects."""


@dataclass
class Decoded:
    events: list[Event] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)


def decoded(messages: Iterable[Heard], **stream: str) -> Decoded:
    """What a stream with these options makes of them."""
    decoder, made = Decoder(json.dumps(stream)), Decoded()
    for message in messages:
        events, faults = decoder.split(message.topic, message.payload, message.arrival)
        made.faults += faults
        for event in map(_parse, events):
            made.events.append(flat := Event(message, {}, []))
            _flatten(event if isinstance(event, dict) else {"value": event}, "", flat)
    return made


def _flatten(members: dict[str, Any], prefix: str, into: Event) -> None:
    for name, value in members.items():
        if not name.strip() or prefix + name in _RESERVED or HALF_PAIR.search(name):
            continue
        if isinstance(value, dict):
            _flatten(value, f"{prefix}{name}.", into)
        elif isinstance(value, list):
            into.lists.extend(_lists_in(value, prefix + name))
        elif value is not None and len(into.fields) < _MOST_FIELDS and (text := str(value).strip()):
            into.fields[prefix + name] = text.lower() if text.lower() in ("true", "false") else text


def _lists_in(elements: list[Any], path: str) -> Iterator[str]:
    if elements and isinstance(elements[0], dict):
        yield path
        for name, value in elements[0].items():
            if isinstance(value, list):
                yield from _lists_in(value, f"{path}.{name}")
