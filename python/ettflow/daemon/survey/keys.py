"""Finds the levels of a topic, and the field, that name the device."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from itertools import count

from ettflow._core import folded
from ettflow.daemon.survey import cases, roles, words
from ettflow.daemon.survey.families import Family
from ettflow.daemon.survey.sample import Event

TOPIC = "_topic"
# A field whose name says nothing must show that it is the device: over so many events, by this gain.
_EVENTS_TO_TELL, _LEAST_GAIN = 30, 0.15
_FIELDS_COMPARED = 8
_NEVER_DEVICES = (words.NOISE["network"] | words.NOISE["version"] | words.NOISE["envelope"]) - {"mac"}

Columns = Mapping[str, Counter[str]]
"""The values of each field."""


def find(
    family: Family, events: list[Event], candidates: Columns, taken: Iterable[str]
) -> tuple[dict[int, str], list[str], bool]:
    """Names for the levels that tell devices apart, the key, and whether that is of cases.

    It adds those levels to the events.
    """
    (own, is_case), places = _own_field(family, events, candidates), family.varying
    if family.sole_device is not None and not own:
        places = sorted({*places, family.sole_device})

    def level(event: Event, at: int) -> str:
        return event.message.topic.split("/", at if family.levels[at] == "#" else -1)[at]

    seen = {
        (*(level(each, at) for at in places), *([each.fields.get(own, "")] if own else [])) for each in events
    }
    names = [key[-1] for key in seen if key]
    if len(set(names)) == len(names) and all(map(words.is_numbered, names)):  # the last part is enough
        places = [] if own else places[-1:]
    levels = {at: f"level{at + 1}" for at in places}
    if places and not own:
        titles, used = (f"device{n}" if n > 1 else "device" for n in count(1)), set(map(folded, taken))
        levels[places[-1]] = next(title for title in titles if title not in used)
    for event in events:
        event.fields.update({name: level(event, at) for at, name in levels.items()})
        event.fields[TOPIC] = event.message.topic
    return levels, [*levels.values(), *filter(None, [own])], is_case


def _own_field(family: Family, events: list[Event], candidates: Columns) -> tuple[str | None, bool]:
    """The field that names a device, or else a case, and whether it is a case."""
    names = [name for name in candidates if _NEVER_DEVICES.isdisjoint(words.split(name))]
    names = [name for name in names if not words.may_be_secret(name)]
    # Where the topic names a device, a field has to tell more than that.
    telling = [name for name in names if _varies_within_a_topic(events, name)]
    is_in_topic = bool(family.varying) or family.sole_device is not None
    named = words.first_of(words.DEVICE_FIELDS, telling if family.varying else names)
    named = named or words.first_of(words.VAGUE_DEVICE_FIELDS, telling if is_in_topic else names)
    if named:
        return named, False
    names_a_device = bool(family.varying) or any(map(words.is_numbered, family.levels))
    if case := cases.find(events, {name: candidates[name] for name in names}, names_a_device=names_a_device):
        return case, cases.come_and_go(events, case)
    if len(family.channels) > 1:
        return None, False
    recurring = {name: candidates[name] for name in telling if 2 * len(candidates[name]) <= len(events)}
    worded = {name: each for name, each in recurring.items() if not roles.is_numeric(each)}
    return _by_behaviour(events, worded), False


def _varies_within_a_topic(events: list[Event], name: str) -> bool:
    first: dict[str, str] = {}
    said = ((event.message.topic, event.fields[name]) for event in events if name in event.fields)
    return any(first.setdefault(topic, value) != value for topic, value in said)


def _by_behaviour(events: list[Event], fields: Columns) -> str | None:
    """The field that makes another easier to foretell, once the events are told apart by it."""
    names = [*fields][:_FIELDS_COMPARED]
    plain = {name: _foresight(events, name, "") for name in names}

    def gain(key: str) -> float:
        others = [name for name in names if name != key and len(events) >= _EVENTS_TO_TELL]
        shown = max((_foresight(events, name, key) - plain[name] for name in others), default=0)
        return max(shown, 0) + _LEAST_GAIN * all(map(words.is_numbered, fields[key]))

    gains = {name: gain(name) for name in names if not roles.is_named_as_state(name)}
    return max((name for name in gains if gains[name] >= _LEAST_GAIN), key=gains.__getitem__, default=None)


def _foresight(events: list[Event], name: str, key: str) -> float:
    """The share of a field's values that repeat the last or usually follow it, for each value of `key`."""
    latest, following, repeats = dict[str | None, str](), defaultdict[str, Counter[str]](Counter), 0
    for event in events:
        if value := event.fields.get(name):
            device = event.fields.get(key)
            before, latest[device] = latest.get(device, value), value
            repeats += before == value
            following[before][value] += before != value
    return (repeats + sum(max(counts.values()) for counts in following.values())) / len(events)
