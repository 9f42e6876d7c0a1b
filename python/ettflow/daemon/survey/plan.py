"""Chooses the streams and the detectors of a first configuration."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any

from ettflow._core import Topic
from ettflow.daemon.survey import families, kinds, roles
from ettflow.daemon.survey.families import Grouping, Shape
from ettflow.daemon.survey.keys import TOPIC
from ettflow.daemon.survey.pace import Pace, slowest
from ettflow.daemon.survey.reading import LAST_PART, Reading, Signal, read
from ettflow.support.wording import counted, listed, printable

# What keeps it short. Further states share a detector, and further topics of bare values a stream.
_OWN_DETECTORS, _OWN_STREAMS, _MOST_STREAMS, _MOST_HEARTBEATS = 5, 6, 12, 3
_MOST_SHARED = 200
_VALUES_SHOWN = 6
# A state that has changed this often with no repeat between is sent only when it changes.
_CHANGES_TO_TELL = 20


@dataclass
class Section:
    """A table of the configuration."""

    name: str
    comment: str
    options: dict[str, Any]
    remarks: dict[str, str] = field(default_factory=dict)
    """By option."""


@dataclass
class Detector(Section):
    pace: Pace | None = None
    """None if it needs no learning."""


@dataclass
class Stream(Section):
    detectors: list[Detector] = field(default_factory=list)
    readings: list[Reading] = field(default_factory=list)


class Plan:
    def __init__(self, grouping: Grouping, learn_for: str) -> None:
        self.streams: list[Stream] = []
        self.readings = sorted(map(read, grouping.families), key=_rank)
        self.cut_short: list[Reading] = []
        """Those with more states than are watched."""
        self._topics, self._learn_for = grouping.topics, learn_for
        self._names: set[tuple[str, str]] = set()
        self._watched: set[str] = set()
        """The parts of the keys whose silence is noticed."""
        devices = [each for each in self.readings if each.family.shape is not Shape.PRESENCE]
        self._watch_states([each for each in devices if each.states])
        self._watch_silence([each for each in devices if each.events])
        self._watch_presence([each for each in self.readings if each.family.shape is Shape.PRESENCE])

    def stream_of(self, reading: Reading) -> Stream | None:
        return next((each for each in self.streams if any(own is reading for own in each.readings)), None)

    def _watch_states(self, readings: list[Reading]) -> None:
        shared = []
        for reading in readings:
            is_bare = reading.family.channels[0].fields == {"value"} and not reading.family.varying[1:]
            if is_bare and len(self.streams) >= _OWN_STREAMS:
                shared.append(reading)
            elif len(self.streams) < _MOST_STREAMS:
                stream = self._stream(reading)
                stream.detectors += self._detectors(stream.name, reading)
        if shared:
            stream = self._shared_stream("other_states", "Further topics with a state", shared[:_MOST_SHARED])
            steps = [{"type": "changes", "column": "value", "key": TOPIC}]
            pace = _pace(state for reading in stream.readings for state in reading.states)
            stream.detectors.append(self._detector(stream.name, "", "", [TOPIC], "value", steps, pace))
        for reading in (each for stream in self.streams for each in stream.readings):
            changing = (state for state in reading.states if state.series.changes)
            self._watched |= {part for state in changing for key in state.series.latest for part in key}

    def _detectors(self, stream: str, reading: Reading) -> Iterator[Detector]:
        states, tags = reading.states, [signal for signal in reading.signals if signal.tags]
        are_devices = tags and not (reading.key or reading.splits_tags)
        if are_devices and all(
            each.role == roles.STATE and not roles.is_named_as_state(each.name) for each in tags
        ):
            # So none is picked by its name, as there may be more than were heard.
            states = [_joined(tags), *(each for each in states if not each.tags)]
        own = _OWN_DETECTORS + (len(states) == _OWN_DETECTORS + 1)
        for state in states[:own]:
            yield self._own_detector(stream, reading, state, is_first=state is states[0])
        if tags := [state for state in states[own:] if state.tags]:
            key, value = [*reading.key, str(reading.tag)], tags[0].column
            steps = [*_picking(reading, tags), {"type": "changes", "column": value, "key": _one_or_all(key)}]
            yield self._detector(
                stream, "tags", "Further tags with a state.", key, [key[-1], value], steps, _pace(tags)
            )
        if fields := [state for state in states[own:] if not state.tags]:
            # The daemon looks for each of them in every message.
            self.cut_short += [reading] * (len(fields) > _MOST_SHARED)
            del fields[_MOST_SHARED:]
            key = [*fields[0].key, "field"]
            steps = [
                {
                    "type": "unpivot",
                    "column": [each.column for each in fields],
                    "name": "field",
                    "value": "said",
                },
                {"type": "changes", "column": "said", "key": key},
            ]
            yield self._detector(
                stream, "fields", "Further fields with a state.", key, ["field", "said"], steps, _pace(fields)
            )

    def _own_detector(self, stream: str, reading: Reading, state: Signal, *, is_first: bool) -> Detector:
        column, series = state.column, state.series
        may_repeat = series.repeats or series.changes < _CHANGES_TO_TELL
        is_all_there_is = column == "value" and series.values.total() == len(reading.events)
        steps, remark = [], "passes over repeats"
        if state.tags:
            steps = _picking(reading, [state], with_deaths=is_first)
        elif reading.has_keyless_events or not (may_repeat or is_all_there_is):
            # With no step, or no key, a message of another kind would be a dead letter.
            steps, remark = (
                [{"type": "unpivot", "column": column, "name": "field", "value": column}],
                "passes over other messages",
            )
        if may_repeat:
            steps.append({"type": "changes", "column": column, "key": _one_or_all(state.key)})
        name = "" if state.name.lower() == reading.family.subject.lower() else state.name
        pace = Pace.of_cases(series) if reading.has_cases else Pace.of_states(series)
        detector = self._detector(stream, name, _described(state), state.key, column, steps, pace)
        if not state.tags:
            detector.remarks["preprocess"] = remark
        if not reading.has_cases and (apart := kinds.told_apart(series, state.key)):
            detector.options["by"], norms = apart
            detector.remarks["by"] = "their states differ, so each has a norm of its own"
            detector.pace = slowest(map(Pace.of_states, norms))
        return detector

    def _watch_silence(self, readings: list[Reading]) -> None:
        """A device that only measures, or whose state may not change for days, can still fall silent."""
        taken = {each.pattern for stream in self.streams for each in stream.readings}
        regular = [each for each in readings if self.stream_of(each) or each.pattern not in taken]
        regular = list(filter(_reports_regularly, regular))
        for _ in range(_MOST_HEARTBEATS):
            unwatched = list(map(self._count_unwatched, regular))
            if not any(unwatched):
                return
            reading = regular.pop(unwatched.index(max(unwatched)))
            self._watched |= {part for key in reading.devices() for part in key}
            stream = self.stream_of(reading) or self._stream(reading)
            symbol = {"type": "time_of_day", "timezone": "UTC", "starts": {"heard": "00:00"}}
            comment = "Reports a device that falls silent. Every message is the one symbol `heard`."
            pace = Pace.of_reports(len(reading.events), len(reading.devices()))
            stream.detectors.append(
                self._detector(stream.name, "heard", comment, reading.device, symbol, [], pace)
            )

    def _count_unwatched(self, reading: Reading) -> int:
        if not (reading.family.varying or self._watched.isdisjoint(reading.family.levels)):
            return 0
        return sum(not self._watched.issuperset(key) for key in reading.devices())

    def _watch_presence(self, readings: list[Reading]) -> None:
        for column in sorted({signal.column for reading in readings for signal in reading.signals}):
            alike = [each for each in readings if any(signal.column == column for signal in each.signals)]
            alike = alike[:_MOST_SHARED]
            said = {
                value for reading in alike for signal in reading.signals for value in signal.series.values
            }
            opposites = {"online": "offline", "Online": "Offline", "ONLINE": "OFFLINE", "true": "false"}
            offline = sorted({opposites.get(value, value) for value in said})
            stream = self._shared_stream("availability", "Topics that say whether a device is online", alike)
            options = {
                "streams": [stream.name],
                "key": TOPIC,
                "symbol": column,
                "preprocess": [{"type": "changes", "column": column, "key": TOPIC}],
                "teach": [{"sequence": [value], "output": "offline"} for value in offline],
            }
            comment = "Reports a device that goes offline. This needs no learning."
            stream.detectors.append(Detector(self._name("detectors", "offline"), comment, options))

    def _stream(self, reading: Reading) -> Stream:
        family, time = reading.family, reading.time
        literal = [level for level in reading.pattern.split("/") if not level.startswith(("{", "+", "#"))]
        name = (
            "sparkplug"
            if family.shape is Shape.SPARKPLUG
            else "_".join(dict.fromkeys(literal[:1] + literal[-1:]))
        )
        options: dict[str, Any] = {"topics": [reading.pattern], "except_topics": self._exceptions(reading)}
        options |= reading.decoding
        busiest = max(family.channels, key=lambda channel: len(channel.messages))
        comment = f"{counted(len(family.channels), 'topic')}, such as {listed([busiest.topic])}."
        remarks = {}
        if family.shape is Shape.SPARKPLUG:
            options |= {"lateness": time and not time.flaw and time.options.get("lateness")}
            options |= {"rebirth": reading.needs_births}
            remarks["rebirth"] = "publishes a request for a node's birth, which names its aliases"
        elif time and not time.flaw:
            options |= time.options
        elif time:
            comment += f"\nEvents take their time of arrival, and not {listed([time.name])}: {time.flaw}."
            uses = (f"{key} = {json.dumps(value)}" for key, value in time.options.items())
            comment += f"\nTo go by it all the same, add {' and '.join(uses)}." if time.zone else ""
        options = {key: value for key, value in options.items() if value}
        self.streams.append(Stream(self._name("streams", name), comment, options, remarks, [], [reading]))
        return self.streams[-1]

    def _shared_stream(self, name: str, comment: str, readings: list[Reading]) -> Stream:
        filters = list(dict.fromkeys(Topic(reading.pattern).filter for reading in readings))
        channels = [channel for reading in readings for channel in reading.family.channels]
        together = replace(readings[0].family, channels=channels)
        others = [each for filter in filters for each in families.exceptions(filter, together, self._topics)]
        options = {"topics": filters} | ({"except_topics": list(dict.fromkeys(others))} if others else {})
        self.streams.append(Stream(self._name("streams", name), f"{comment}.", options, {}, [], readings))
        return self.streams[-1]

    def _exceptions(self, reading: Reading) -> list[str]:
        return families.exceptions(Topic(reading.pattern).filter, reading.family, self._topics)

    def _detector(
        self,
        stream: str,
        name: str,
        comment: str,
        key: list[str],
        symbol: Any,
        steps: list[dict[str, Any]],
        pace: Pace,
    ) -> Detector:
        options = {"streams": [stream], "key": _one_or_all(key), "symbol": symbol, "preprocess": steps}
        options = {key: value for key, value in options.items() if value} | {"learn_for": self._learn_for}
        return Detector(
            self._name("detectors", f"{stream}_{'_'.join(name.split('.')[-2:])}"), comment, options, pace=pace
        )

    def _name(self, group: str, wish: str) -> str:
        base = re.sub(r"[^a-z0-9]+", "_", wish.lower()).strip("_")[:56] or "devices"
        names = (base if number == 1 else f"{base}_{number}" for number in count(1))
        name = next(name for name in names if (group, name) not in self._names)
        self._names.add((group, name))
        return name


def _rank(reading: Reading) -> tuple[int, int, str]:
    strength = max((signal.strength for signal in reading.signals), default=-1)
    return -strength, -len(reading.devices()), reading.pattern


def _reports_regularly(reading: Reading) -> bool:
    is_live = any(not event.message.retained for event in reading.events)
    is_periodic = any(each.role == roles.MEASUREMENT or each.series.repeats for each in reading.signals)
    is_by_tags = reading.tag and not reading.key and reading.states  # whose devices those stand for
    return (
        is_live
        and is_periodic
        and not (reading.has_keyless_events or is_by_tags or (reading.has_cases and reading.states))
    )


def _pace(states: Iterable[Signal]) -> Pace:
    return slowest(Pace.of_states(state.series) for state in states)


def _joined(signals: list[Signal]) -> Signal:
    series = roles.Series()
    for each in (signal.series for signal in signals):
        series.values += each.values
        series.latest |= each.latest
        series.visits |= each.visits
        series.changes, series.repeats = series.changes + each.changes, series.repeats + each.repeats
    return replace(signals[0], name=signals[0].column, series=series, tags=[])


def _picking(reading: Reading, states: list[Signal], *, with_deaths: bool = False) -> list[dict[str, Any]]:
    """The steps that leave only the events of some tags."""
    tags = [tag for state in states for tag in state.tags]
    tags += ["death"] * (with_deaths and reading.family.shape is Shape.SPARKPLUG)
    if not reading.splits_tags:
        return [{"type": "keep", "column": reading.tag, "values": tags}]
    return [
        {"type": "pattern", "column": reading.tag, "pattern": LAST_PART},
        {"type": "keep", "column": "last_part", "values": tags},
    ]


def _one_or_all(names: list[str]) -> str | list[str]:
    return names[0] if len(names) == 1 else names


def values_of(signal: Signal) -> str:
    values = [value for value, _ in signal.series.values.most_common(_VALUES_SHOWN + 1)]
    return ", ".join(values[:_VALUES_SHOWN] + ["..."] * (len(values) > _VALUES_SHOWN))


def _described(state: Signal) -> str:
    return printable(f"{state.name}: {values_of(state)}")
