"""Finds the field that tells cases apart, such as patients or orders, where they share a topic."""

from collections import Counter, defaultdict
from collections.abc import Mapping

from ettflow.daemon.survey import roles, words
from ettflow.daemon.survey.sample import Event

_EVENTS_TO_TELL, _LEAST_CASES, _FIELDS_COMPARED = 30, 8, 8
_LEEWAY = 0.1


def find(events: list[Event], fields: Mapping[str, Counter[str]], *, names_a_device: bool) -> str | None:
    """Where the topic surely names a device, a field's name is not enough."""
    named = words.first_of(words.CASE_FIELDS, [*fields])
    if named and (not names_a_device or _overlap(events, named)):
        return named
    if len(events) < _EVENTS_TO_TELL:
        return None
    ids = [name for name, values in fields.items() if _may_be_id(name, values) and _overlap(events, name)]
    steps = [name for name, values in fields.items() if len(values) > 1 and _may_be_step(name, values)]
    # Cases that come in bursts are about as easy to foretell together. A drifting number comes and goes too.
    likely = {key for key in ids if not (names_a_device or roles.is_numeric(fields[key]))}
    leeway = {key: _LEEWAY * len(events) for key in likely if come_and_go(events, key)}
    gains = {
        (key, step): _foreseen(events, step, key) - _foreseen(events, step, None) + leeway.get(key, 0)
        for key in ids[:_FIELDS_COMPARED]
        for step in steps[:_FIELDS_COMPARED]
        if len(fields[key]) > len(fields[step])
    }
    return max(gains, key=gains.__getitem__)[0] if any(gain > 0 for gain in gains.values()) else None


def come_and_go(events: list[Event], name: str) -> bool:
    """Whether they are cases, and not many devices, most of which are heard both early and late."""
    third = len(events) // 3 + 1
    early, late = ({each.fields.get(name) for each in part} for part in (events[:third], events[-third:]))
    return bool(words.first_of(words.CASE_FIELDS, [name])) or 2 * len(early & late) < len(late)


def _may_be_id(name: str, values: Counter[str]) -> bool:
    is_measured = words.split(name)[-1] in words.MEASUREMENTS or (
        roles.is_numeric(values) and not all(map(str.isdigit, values))
    )
    recurs = _LEAST_CASES <= len(values) <= values.total() / 2
    return recurs and not (is_measured or roles.is_named_as_state(name))


def _may_be_step(name: str, values: Counter[str]) -> bool:
    return roles.is_named_as_state(name) or not roles.is_numeric(values)


def _overlap(events: list[Event], name: str) -> bool:
    """Whether values come back on a topic after others, as a machine's batches do not."""
    topics = roles.Series()
    for event in events:
        if name in event.fields:
            topics.add((event.message.topic,), event.fields[name])
    visits = [count for each in topics.visits.values() for count in each.values()]
    return 4 * sum(count > 1 for count in visits) >= len(visits)


def _foreseen(events: list[Event], step: str, key: str | None) -> int:
    """How many steps are the one that usually comes next, in their topic or in their case.

    A repeat is no step in a case, or any field that merely goes with the step would pass for one.
    """
    latest, following, repeats = dict[object, str](), defaultdict[str, Counter[str]](Counter), 0
    for event in events:
        if value := event.fields.get(step):
            run = event.message.topic, key and event.fields.get(key)
            before, latest[run] = latest.get(run, ""), value
            repeats += before == value and not key
            following[before][value] += before != value
    return repeats + sum(max(counts.values()) for counts in following.values())
