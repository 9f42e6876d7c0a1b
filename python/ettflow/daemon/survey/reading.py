"""Reads one family's messages: how to decode them, what names the device, and what each field is."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from ettflow.daemon.survey import keys, roles, words
from ettflow.daemon.survey.families import Family, Shape
from ettflow.daemon.survey.keys import TOPIC
from ettflow.daemon.survey.roles import STATE, Series
from ettflow.daemon.survey.sample import Event, decoded
from ettflow.daemon.survey.times import TimeField, time_field

LAST_PART = r"(?P<last_part>[^./:]*)$"
"""Of a tag's name, such as Line1.Press1.State."""
_FORMATS = {Shape.INFLUX: "influx", Shape.SPARKPLUG: "sparkplug"}
_LISTS_TRIED = 4
_SENML_VALUES = ("v", "vs", "vb", "vd")


@dataclass
class Signal:
    """A field, or the tags of one kind."""

    name: str
    column: str
    key: list[str]
    series: Series
    role: str
    tags: list[str] = field(default_factory=list)
    """Those that it consists of. With none, it is in any event."""

    @property
    def strength(self) -> int:
        """How sure it is to be a state worth watching."""
        is_usual = any(value.lower() in words.STATE_VALUES for value in self.series.values)
        is_telling = is_usual or roles.is_named_as_state(self.name)
        return (2 * bool(self.series.changes) + is_telling) if self.role == STATE else -1


@dataclass
class Reading:
    family: Family
    decoding: dict[str, str]
    """The stream's `format` and `explode`."""
    events: list[Event]
    levels: dict[int, str] = field(default_factory=dict)
    """The places in the topic that are fields, and their names."""
    key: list[str] = field(default_factory=list)
    has_cases: bool = False
    """Whether the key is of things that come and go, and not of devices."""
    tag: str | None = None
    """The field that says which tag an event is of."""
    splits_tags: bool = False
    time: TimeField | None = None
    signals: list[Signal] = field(default_factory=list)
    lacks_births: bool = False
    needs_births: bool = False

    @property
    def pattern(self) -> str:
        levels = enumerate(self.family.levels)
        return "/".join(
            f"{{{self.levels[at]}{'#' * (level == '#')}}}" if at in self.levels else level
            for at, level in levels
        )

    @property
    def states(self) -> list[Signal]:
        """The surest first. A flag that never changed, under a name that says nothing, is the last resort."""
        states = sorted(
            (each for each in self.signals if each.role == STATE), key=lambda each: -each.strength
        )
        return [each for each in states if each.strength] or states

    @property
    def device(self) -> list[str]:
        """The fields that tell its senders apart, for want of any that name a device too."""
        return self.key or [self.tag or TOPIC]

    @property
    def has_keyless_events(self) -> bool:
        return any(name not in event.fields for event in self.events for name in self.device)

    def devices(self) -> set[tuple[str, ...]]:
        return {device for event in self.events if (device := _device(event, self.device))}


def read(family: Family) -> Reading:
    messages = family.messages()
    decoding = {"format": _FORMATS[family.shape]} if family.shape in _FORMATS else {}
    made = decoded(messages, **decoding)
    if family.shape is Shape.SPARKPLUG:
        reading = _sparkplug(Reading(family, decoding, made.events))
        unborn = decoded((each for each in messages if "DATA/" in each.topic), **decoding)
        reading.lacks_births, reading.needs_births = "no_birth" in made.faults, "no_birth" in unborn.faults
        return reading
    best = _analysed(Reading(family, decoding, made.events))
    lists = Counter(path for event in made.events for path in event.lists)
    for path, _ in lists.most_common(_LISTS_TRIED):
        exploded = _analysed(Reading(family, {"explode": path}, decoded(messages, explode=path).events))
        best = max(best, exploded, key=_worth)
    return best


def _worth(reading: Reading) -> tuple[bool, bool, bool]:
    """Only a list of tags, or one that holds what a message otherwise lacks, is worth exploding."""
    is_measured = any(signal.role == roles.MEASUREMENT for signal in reading.signals)
    return bool(reading.tag), any(signal.strength > 0 for signal in reading.signals), is_measured


def _sparkplug(reading: Reading) -> Reading:
    events = reading.events = [
        each for each in reading.events if each.fields["name"] not in ("death", "birth")
    ]
    reading.key = ["group", "sender"] if len({each.fields["group"] for each in events}) > 1 else ["sender"]
    data = [event for event in events if event.fields["birth"] == event.fields["historical"] == "false"]
    reading.time = time_field([each._replace(fields={"time": each.fields.get("time", "")}) for each in data])
    reading.tag = "name"
    reading.signals = list(_tags(reading, "name", "value"))
    return reading


def _analysed(reading: Reading) -> Reading:
    events = reading.events
    columns = defaultdict[str, Counter[str]](Counter)
    for event in events:
        for name, text in event.fields.items():
            columns[name][text] += 1
    reading.time = time_field(events)
    if reading.time:
        del columns[reading.time.name]
    full = sum(bool(event.fields) for event in events)
    usual = {name: values for name, values in columns.items() if values.total() >= 0.8 * full}
    value = words.first_of(words.VALUE_FIELDS, [name for name in columns if "." not in name])
    is_listed = "explode" in reading.decoding
    naming = [name for name, values in usual.items() if is_listed or not roles.are_tickets(values)]
    reading.tag = (
        words.first_of(words.TAG_FIELDS, [name for name in naming if "." not in name]) if value else None
    )
    candidates = {name: usual[name] for name in naming if name not in (reading.tag, value)}
    reading.levels, reading.key, reading.has_cases = keys.find(reading.family, events, candidates, columns)
    if reading.tag and value:
        reading.signals += _tags(reading, reading.tag, value)
    key = reading.device
    fields = defaultdict[str, Series](Series)
    for event in events:
        if device := _device(event, key):
            for name in event.fields.keys() & columns.keys():
                fields[name].add(device, event.fields[name])
    for column in (name for name in columns if name in fields and name not in (*key, reading.tag)):
        if not (reading.tag and column in (value, *_SENML_VALUES)):
            name, series = reading.family.subject or column if column == value else column, fields[column]
            role = roles.role_of(name, series)
            reading.signals.append(Signal(name, column, key, series, role))
    return reading


def _tags(reading: Reading, tag: str, value: str) -> Iterator[Signal]:
    """A signal for each kind of tag. Where a tag's name tells of a device too, it is part of the key."""
    events = [event for event in reading.events if tag in event.fields and value in event.fields]
    ends = {name: re.split("[./:]", name)[-1] for name in {event.fields[tag] for event in events}}
    is_shared = len(set(ends.values())) < len(ends) or not reading.key
    reading.splits_tags = (
        is_shared
        and all(tag in event.fields for event in reading.events)
        and any(end != name for name, end in ends.items())
        and all(words.split(end) != ("",) for end in ends.values())
    )
    kinds, members = defaultdict[str, Series](Series), defaultdict[str, set[str]](set)
    for event in events:
        name = event.fields[tag]
        kind = words.stem(ends[name] if reading.splits_tags else name)
        if device := _device(event, [*reading.key, tag]):
            kinds[kind].add(device, event.fields[value])
            members[kind].add(name)
    for kind, series in kinds.items():
        names = sorted(members[kind])
        tags = sorted({ends[name] for name in names}) if reading.splits_tags else names
        key = reading.key if reading.key and len(names) == 1 else [*reading.key, tag]
        yield Signal(
            tags[0] if len(tags) == 1 else kind, value, key, series, roles.role_of(names[0], series), tags
        )


def _device(event: Event, key: Sequence[str]) -> tuple[str, ...] | None:
    try:
        return tuple(event.fields[name] for name in key)
    except KeyError:
        return None
