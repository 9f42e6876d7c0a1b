"""A plan in words: the configuration, and an account of what was found."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from ettflow.daemon.survey.families import Grouping, Shape
from ettflow.daemon.survey.keys import TOPIC
from ettflow.daemon.survey.plan import Plan, Section, values_of
from ettflow.daemon.survey.reading import Reading
from ettflow.daemon.survey.roles import MEASUREMENT, STATE
from ettflow.daemon.survey.sample import HALF_PAIR
from ettflow.support.wording import counted, printable

_WIDTH = 110
_NAMES_SHOWN, _UNWATCHED_SHOWN = 12, 12
_HEADING = """\
Written by `ettflow init`. A detector with learn_for learns what is normal for that long. From then on it
reports what is new, out of order, slow, stalled or silent. To see alerts sooner, shorten learn_for, but leave
it 20 cycles in all and 3 of each device. What it has not seen by then will be a false alarm.
To learn afresh, stop the daemon and delete its folder `state`, beside this file."""


def configuration(plan: Plan, settings: list[Section]) -> str:
    """`settings` are the tables that do not depend on the traffic."""
    tables = [_table(section.name, section) for section in settings]
    for stream in plan.streams:
        tables.append(_table(f"streams.{stream.name}", stream))
        tables += [_table(f"detectors.{detector.name}", detector) for detector in stream.detectors]
    sink = Section("", "Prints each alert.", {"type": "stdout", "format": "text"})
    return "\n\n".join(["\n".join(_comment(_HEADING)), *tables, _table("sinks.screen", sink)]) + "\n"


def _table(title: str, section: Section) -> str:
    lines = [*_comment(section.comment), f"[{title}]"]
    for key, value in section.options.items():
        line = f"{key} = {_toml(value)}"
        if len(line) > _WIDTH and isinstance(value, list):
            line = "\n".join([f"{key} = [", *_rows([f"{_toml(each)}," for each in value]), "]"])
        lines.append(line + (f"  # {section.remarks[key]}" if key in section.remarks else ""))
    return "\n".join(lines)


def _rows(items: list[str]) -> list[str]:
    rows: list[str] = []
    for item in items:
        if rows and not item.startswith("{") and len(rows[-1]) + len(item) < _WIDTH:
            rows[-1] += f" {item}"
        else:
            rows.append(f"    {item}")
    return rows


def _comment(text: str) -> list[str]:
    return [f"# {_whole(printable(line))}" for line in text.split("\n") if line]


def _toml(value: Any) -> str:
    r"""
    >>> print(_toml([{"a": 'x"\x7f', "b": True}, {}]))
    [{ a = "x\"\u007f", b = true }, {}]
    """
    if isinstance(value, Mapping):
        return (
            f"{{ {', '.join(f'{key} = {_toml(each)}' for key, each in value.items())} }}" if value else "{}"
        )
    if isinstance(value, list):
        return f"[{', '.join(map(_toml, value))}]"
    return _whole(printable(json.dumps(value, ensure_ascii=False)))


def _whole(text: str) -> str:
    return HALF_PAIR.sub("\ufffd", text)


def account(plan: Plan, grouping: Grouping) -> Iterator[str]:
    unwatched = []
    for reading in plan.readings:
        stream = plan.stream_of(reading)
        if stream and len(stream.readings) == 1:
            yield from ("", *_family(reading), _row("watched by", [*map(_watcher, stream.detectors)]))
        elif not stream:
            unwatched.append(reading)
    for stream in (stream for stream in plan.streams if len(stream.readings) > 1):
        yield from ("", stream.comment, _row("topics", stream.options["topics"]))
        yield _row("watched by", [each.name for each in stream.detectors])
    if unwatched or grouping.chatter:
        yield from ("", "Not watched:")
    for reading in unwatched[:_UNWATCHED_SHOWN]:
        found = "; ".join(f"{role}: {_some(names)}" for role, names in _by_role(reading).items())
        yield _whole(f"  {reading.pattern}  {found or 'nothing that can be read'}")
    if rest := unwatched[_UNWATCHED_SHOWN:]:
        yield f"  and {counted(sum(len(each.family.channels) for each in rest), 'more topic')}"
    for what, topics in grouping.chatter.items():
        yield f"  {counted(len(topics), 'topic')} such as {topics[0][:_WIDTH]}  {what}"


def _watcher(detector: Section) -> str:
    by = detector.options.get("by")
    return detector.name + (f" (a norm for each {by}, as their states differ)" if by else "")


def _family(reading: Reading) -> Iterator[str]:
    channels = reading.family.channels
    messages = counted(sum(len(channel.messages) for channel in channels), "message")
    yield f"{reading.pattern}  {messages} on {counted(len(channels), 'topic')}"
    for option, value in reading.decoding.items():
        yield _row(option, [value])
    if reading.family.shape is Shape.PRESENCE:
        return
    key = " and ".join(reading.device).replace(TOPIC, "the topic")
    yield _row("case" if reading.has_cases else "device", [f"by {key}: " + _some(_devices(reading))])
    if time := reading.time:
        form = f"in {time.unit}" if time.unit else f"local, at UTC{time.zone}" if time.zone else "as text"
        is_used = not time.flaw or reading.family.shape is Shape.SPARKPLUG
        yield _row("time", [f"{time.name}, {form}" + ("" if is_used else f". Not used: {time.flaw}")])
    else:
        yield _row("time", ["that of arrival"])
    for state in reading.states[:_NAMES_SHOWN]:
        changes = counted(state.series.changes, "change") if state.series.changes else "no change yet"
        yield _row("state", [f"{state.name}: {values_of(state)} ({changes})"])
    if rest := [state.name for state in reading.states[_NAMES_SHOWN:]]:
        yield _row("more states", rest)
    roles = _by_role(reading)
    roles.pop(STATE, None)
    if measurements := roles.pop(MEASUREMENT, None):
        yield _row("measurements", measurements)
    if roles:
        yield _row("noise", ["; ".join(f"{_some(names)} ({role})" for role, names in roles.items())])


def _by_role(reading: Reading) -> dict[str, list[str]]:
    names, chosen = defaultdict(list), set(map(id, reading.states))
    for signal in reading.signals:
        names["constant" if signal.role == STATE and id(signal) not in chosen else signal.role].append(
            signal.name
        )
    return names


def _devices(reading: Reading) -> list[str]:
    return sorted("|".join(device) for device in reading.devices())


def _row(title: str, names: list[str]) -> str:
    return _whole(f"  {title:<13} {_some(names)}")


def _some(names: list[str]) -> str:
    more = len(names) - _NAMES_SHOWN
    return ", ".join(names[:_NAMES_SHOWN]) + (f" and {more:,} more" if more > 0 else "")
