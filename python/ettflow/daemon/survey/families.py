"""Groups topics into families: those that carry the same kind of message, each from its own device."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto

from ettflow._core import Topic, folded
from ettflow.daemon.mqtt.topics import MAX_TOPIC
from ettflow.daemon.survey import roles, words, zigbee
from ettflow.daemon.survey.sample import Sample, decoded
from ettflow.daemon.traffic.listening import SPARKPLUG_ROOT
from ettflow.daemon.traffic.recording import Heard

# So many messages of a topic show its shape.
_LOOKED_AT = 12
# More names than this, that no other device has too, are those of devices and not of one device's tags.
_MOST_TAGS = 12
_MOST_CLUSTERS = 50
_CHATTER = {
    "the broker's own": r"\$",
    "discovery and descriptions": r"homeassistant/.+/config$|tasmota/discovery/|.*/\$(?!state$)|.*/announce$",
    "commands and their replies": rf"(.*/)?({'|'.join(sorted(words.COMMANDS))})(/|$)|stat/.+/STATUS\d*$",
    "logs and notices of starting": r".*/(debug|log|logging|LOGGING|INFO\d)$",
    "ettflow's own": r"ettflow/",
}


class Shape(Enum):
    OBJECT = auto()
    WORD = auto()
    NUMBER = auto()
    INFLUX = auto()
    SPARKPLUG = auto()
    PRESENCE = auto()
    """It says only whether a device is online."""
    EMPTY = auto()
    UNREADABLE = auto()


@dataclass
class Channel:
    topic: str
    messages: list[Heard]
    shape: Shape
    fields: frozenset[str] = frozenset()

    def __post_init__(self) -> None:
        self.levels = self.topic.split("/")
        # In node/sensor/humidity/state and press/7/mode/value, the last level tells nothing.
        ending = self.levels[-3::2] if len(self.levels) >= 4 else [""]
        is_idle = ending[-1].lower() in words.VALUE_FIELDS or ending in (
            ["sensor", "state"],
            ["number", "state"],
        )
        self.leaf = len(self.levels) - 1 - is_idle


@dataclass
class Family:
    channels: list[Channel]
    levels: list[str]
    """A filter that matches them all."""
    subject: str
    """What its messages are about, as far as the topic tells."""
    sole_device: int | None = None
    """Where a level that was always the same seems to name a device, of which there may be more."""
    exceptions: list[str] = field(default_factory=list)
    """What the filter must not take, whether or not it was heard."""

    @property
    def shape(self) -> Shape:
        return self.channels[0].shape

    @property
    def varying(self) -> list[int]:
        return [at for at, level in enumerate(self.levels) if level in ("+", "#")]

    def messages(self) -> list[Heard]:
        return sorted(
            (each for channel in self.channels for each in channel.messages), key=lambda m: m.arrival
        )


@dataclass
class Grouping:
    families: list[Family]
    chatter: dict[str, list[str]]
    """The topics that carry no events, by what they do carry."""
    topics: list[str]
    """All on which anything was said."""


def grouped(sample: Sample) -> Grouping:
    bridges = zigbee.bases(sample)
    grouping, channels = Grouping([], defaultdict(list), []), []
    for topic, messages in sample.by_topic.items():
        chatter = _chatter(topic, bridges, sample)
        channel = Channel(topic, messages, Shape.UNREADABLE) if chatter else _channel(topic, messages)
        if channel.shape is Shape.EMPTY:
            grouping.chatter["empty"].append(topic)
            continue
        grouping.topics.append(topic)
        if channel.shape is Shape.UNREADABLE:
            grouping.chatter[chatter or "binary or unreadable"].append(topic)
        else:
            channels.append(channel)
    if sparkplug := _taken(channels, f"{SPARKPLUG_ROOT}/", Shape.SPARKPLUG):
        grouping.families.append(Family(sparkplug, [SPARKPLUG_ROOT, "#"], "sparkplug"))
    for base in sorted(bridges, reverse=True):
        if devices := _taken(channels, f"{base}/", Shape.OBJECT):
            grouping.families.append(_zigbee(base, devices))
    alike = defaultdict(list)
    for channel in channels:
        alike[_frame(channel)].append(channel)
    grouping.families += [_family(each) for group in alike.values() for each in _by_leaf(group)]
    return grouping


def exceptions(filter: str, family: Family, topics: Iterable[str]) -> list[str]:
    """Filters for the topics of others that a family's own would take too."""
    own = {channel.topic for channel in family.channels}
    used = {(len(each.levels), *level) for each in family.channels for level in enumerate(each.levels)}
    takes, literal = Topic(filter).matches, filter.split("/")
    found, known = dict.fromkeys(family.exceptions), [Topic(each).matches for each in family.exceptions]
    for topic in topics:
        if topic in own or not takes(topic) or any(matches(topic) for matches in known):
            continue
        levels = [_literal(level) for level in topic.split("/")]
        # Wherever else the level that marks it out comes, it is likely to mean the same.
        marks = [at for at, level in enumerate(levels) if (len(levels), at, level) not in used]
        kept = {*marks[-1:], *(at for at, level in enumerate(levels) if literal[at : at + 1] == [level])}
        found["/".join(level if at in kept or not marks else "+" for at, level in enumerate(levels))] = None
    return list(found)


def _chatter(topic: str, bridges: set[str], sample: Sample) -> str | None:
    is_object = topic.startswith(SPARKPLUG_ROOT) or sample.by_topic[topic][0].payload.startswith(b"{")
    if len(topic.encode()) > MAX_TOPIC:
        return "too long a topic"
    if any(topic.startswith(f"{base}/bridge/") for base in bridges):
        return "Zigbee2MQTT's own"
    if words.is_surely_secret(topic.rpartition("/")[2]) and not is_object:
        return "secrets"
    # Tasmota says the same on a topic for each relay.
    if topic.endswith("/RESULT") and any(
        topic[:-6] + relay in sample.by_topic for relay in ("POWER", "POWER1")
    ):
        return "commands and their replies"
    if not topic.startswith(SPARKPLUG_ROOT):
        return next((what for what, pattern in _CHATTER.items() if re.match(pattern, topic)), None)
    return None


def _channel(topic: str, messages: list[Heard]) -> Channel:
    if topic.startswith(f"{SPARKPLUG_ROOT}/"):
        return Channel(topic, messages, Shape.SPARKPLUG)
    some = messages[:_LOOKED_AT]
    if b"=" in some[-1].payload and (points := decoded(some, format="influx")).events and not points.faults:
        return Channel(topic, messages, Shape.INFLUX, frozenset(points.events[0].fields))
    made = decoded(some)
    fields = frozenset(name for event in made.events for name in (*event.fields, *event.lists))
    return Channel(
        topic, messages, _shape(topic, [e.fields for e in made.events], fields, made.faults), fields
    )


def _shape(topic: str, events: list[dict[str, str]], fields: frozenset[str], faults: list[str]) -> Shape:
    if len(faults) > len(events):
        return Shape.UNREADABLE
    said = {value.lower() for event in events for value in event.values()}
    is_flag = said <= {"true", "false"} and topic.lower().endswith(("/online", "/connected"))
    if said and len(fields) == 1 and (said <= {"online", "offline"} or is_flag):
        return Shape.PRESENCE
    value = next((name for name in fields if folded(name) in words.VALUE_FIELDS), None)
    if fields and (not value or any(folded(name) in words.TAG_FIELDS for name in fields)):
        return Shape.OBJECT
    values = [
        event[value] for event in events if value in event and event[value].lower() not in words.NO_READING
    ]
    return Shape.EMPTY if not values else Shape.NUMBER if roles.is_numeric(values) else Shape.WORD


def _taken(channels: list[Channel], prefix: str, shape: Shape) -> list[Channel]:
    """Removes some from a list, and gives them."""
    taken = {each.topic: each for each in channels if each.shape is shape and each.topic.startswith(prefix)}
    channels[:] = [each for each in channels if each.topic not in taken]
    return list(taken.values())


def _zigbee(base: str, devices: list[Channel]) -> Family:
    """All are one family, since a name may have slashes."""
    levels = [_literal(level) for level in base.split("/")]
    others = zigbee.not_devices(max(len(each.levels) for each in devices) - len(levels))
    return Family(devices, [*levels, "#"], "", exceptions=["/".join([*levels, other]) for other in others])


def _frame(channel: Channel) -> Hashable:
    """What a family's topics share, apart from their last level."""
    root, *middle = (*channel.levels[: channel.leaf], "")
    # Shelly's and ESPHome's topics begin with the device.
    is_device = middle and words.is_kind(channel.levels[1]) and not words.is_kind(root)
    kinds = tuple(level if words.is_kind(level) else None for level in middle)
    is_bare = channel.fields == {"value"}
    ending = tuple(channel.levels[channel.leaf + 1 :])
    return channel.shape, is_bare, None if is_device else words.stem(root), kinds, ending


def _by_leaf(channels: list[Channel]) -> Iterable[list[Channel]]:
    """Topics with different last levels stay together if those name devices, and not a device's tags."""
    uses = Counter(channel.levels[channel.leaf] for channel in channels)
    own_names = sum(count == 1 for count in uses.values())
    groups, clusters = defaultdict[Hashable, list[Channel]](list), list[frozenset[str]]()
    for channel in channels:
        leaf, parent = channel.levels[channel.leaf], channel.levels[channel.leaf - 1]
        if words.is_kind(leaf) or (uses[leaf] > 1 and not words.is_numbered(leaf)):
            groups[words.stem(leaf)].append(channel)
        elif channel.shape in (Shape.OBJECT, Shape.INFLUX):
            groups[_cluster(channel.fields, clusters)].append(channel)
        elif words.is_kind(words.split(leaf)[-1]) and not words.is_kind(parent):
            groups[words.stem(leaf)].append(channel)
        elif words.is_numbered(leaf) or own_names > _MOST_TAGS or _lists_devices(parent):
            groups[None].append(channel)
        else:
            groups[words.stem(leaf)].append(channel)
    return groups.values()


def _lists_devices(level: str) -> bool:
    """As in state/kitchen. What follows `status` or `data` is rather a tag."""
    return level.lower() in (words.STATES | words.MEASUREMENTS | {"device", "devices"}) - {"status"}


def _cluster(fields: frozenset[str], clusters: list[frozenset[str]]) -> int:
    """The number of the first set of fields that is much like these."""
    for number, others in enumerate(clusters):
        if 2 * len(fields & others) >= len(fields | others):
            return number
    if len(clusters) < _MOST_CLUSTERS:
        clusters.append(fields)
    return len(clusters) - 1


def _family(channels: list[Channel]) -> Family:
    columns = [set(column) for column in zip(*(channel.levels for channel in channels), strict=True)]
    first = channels[0]
    levels = [
        _literal(level) if len(seen) == 1 else "+" for level, seen in zip(first.levels, columns, strict=True)
    ]
    leaves, parents = columns[first.leaf], first.levels[: first.leaf]
    is_tag = len(set(map(words.stem, leaves))) == 1 and not any(
        leaf.isdigit() or words.is_numbered(leaf) for leaf in leaves
    )
    subject = first.levels[first.leaf] if is_tag else next(filter(words.is_kind, reversed(parents)), "")
    has_devices = any(level == "+" for level in levels[: first.leaf]) or (len(leaves) > 1 and not is_tag)
    return Family(
        channels, levels, subject, None if has_devices else next(_likely_devices(first.levels), None)
    )


def _likely_devices(levels: Sequence[str]) -> Iterator[int]:
    """The places at which a lone topic may name its device, the likeliest first."""
    places = [at for at in reversed(range(len(levels))) if levels[at] and not words.is_kind(levels[at])]
    is_rooted = len(levels) > 1 and words.is_kind(levels[1])
    yield from (at for at in places if words.is_numbered(levels[at]) and (at or is_rooted))
    yield from (at for at in places if 0 < at < len(levels) - 1)
    yield from (at for at in places if at and _lists_devices(levels[at - 1]))


def _literal(level: str) -> str:
    """A filter cannot spell these."""
    return "+" if re.search("[{}+#\0]", level) else level
