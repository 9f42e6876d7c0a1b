"""A first configuration for some traffic, tried on that traffic before it is offered."""

import json
import socket
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from ettflow._core import duration_nanos
from ettflow.daemon.config import Config
from ettflow.daemon.engine.host import Host
from ettflow.daemon.replay.player import Player, routed
from ettflow.daemon.replay.summary import Summary
from ettflow.daemon.settings.sections import Http, Mqtt
from ettflow.daemon.settings.values import SECOND
from ettflow.daemon.survey import writing, zigbee
from ettflow.daemon.survey.families import Shape, grouped
from ettflow.daemon.survey.pace import as_option
from ettflow.daemon.survey.plan import Plan, Section
from ettflow.daemon.survey.sample import Sample
from ettflow.support.wording import counted, duration, listed

_PORTS_TRIED = 20


@dataclass(frozen=True)
class Proposal:
    account: list[str]
    warnings: list[str]
    text: str | None
    """None if it could see nothing."""


def propose(sample: Sample, mqtt: Mapping[str, object], learn_for: str, url_remark: str = "") -> Proposal:
    heard = f"Heard {counted(sample.heard, 'message')} on {counted(len(sample.by_topic), 'topic')}."
    if sleepers := list(zigbee.sleepers(sample)):
        heard += f" Zigbee2MQTT lists {counted(len(sleepers), 'more device')} with a state."
        sample.add(sleepers)
    grouping = grouped(sample)
    plan = Plan(grouping, learn_for)
    account, warnings = [heard, *writing.account(plan, grouping)], list(_doubts(plan, sample))
    if not plan.streams:
        return Proposal(account, warnings, None)
    warnings += _short_learning(plan, sample.listened, learn_for)
    text = writing.configuration(plan, [_broker(mqtt, url_remark, plan), *_page()])
    summary, blind = _trial(text, sample)
    for (reason, stream), count in summary.rejects.items():
        if reason != "no_birth":
            example = summary.examples[reason, stream]
            warnings.append(f"{stream} would reject {counted(count, 'event')} ({reason}), as from {example}")
    if blind:
        warnings.append(f"nothing that was heard reaches {listed(blind)}")
    sees = len(blind) < sum(len(stream.detectors) for stream in plan.streams)
    return Proposal(account, warnings, text if sees else None)


def _broker(mqtt: Mapping[str, object], url_remark: str, plan: Plan) -> Section:
    options = dict(mqtt)
    taken = (
        each for stream in plan.streams for reading in stream.readings for each in reading.family.channels
    )
    largest = max(len(message.payload) for channel in taken for message in channel.messages)
    if 2 * largest > Mqtt.max_payload:
        options["max_payload"] = f"{(2 * largest >> 20) + 1}MiB"
    return Section("mqtt", "", options, {"url": url_remark} if url_remark else {})


def _page() -> list[Section]:
    """The usual port is Zigbee2MQTT's too, and the daemon would not start."""
    host, usual = Http().address
    port = next((port for port in range(usual, usual + _PORTS_TRIED) if _is_free(host, port)), usual)
    return [Section("http", f"Port {usual} is taken.", {"listen": f"{host}:{port}"})] * (port != usual)


def _is_free(host: str, port: int) -> bool:
    try:
        socket.create_server((host, port)).close()
    except OSError:
        return False
    return True


def _trial(text: str, sample: Sample) -> tuple[Summary, list[str]]:
    """Replays the sample, as if none of it were retained. Gives the detectors that got no event too."""
    given = tomllib.loads(text)
    given["mqtt"] = {key: given["mqtt"][key] for key in ("url", "max_payload") if key in given["mqtt"]}
    config, summary = Config.read(given | {"state_dir": "state"}, Path()), Summary()
    pipeline = Host(Path()).build(config.spec)
    live = sorted((each._replace(retained=False) for each in sample.messages), key=lambda each: each.arrival)
    Player(pipeline, config, summary.add).play(routed(live, config, summary))
    learning = [name for name, detector in config.detectors.items() if detector["learn_for"]]
    return summary, [name for name in learning if not json.loads(pipeline.listings(name))[1]]


def _short_learning(plan: Plan, listened: float, learn_for: str) -> Iterator[str]:
    given = duration_nanos(json.dumps(learn_for), "learn_for") / SECOND
    for detector in (each for stream in plan.streams for each in stream.detectors):
        if not (pace := detector.pace) or (needed := pace.seconds_needed(listened)) <= given:
            continue
        if not pace.is_bound:
            rate = f"at the rate that was heard it would see {int(pace.heard * given / listened)}"
        elif listened <= given:  # what stands still for longer may never move
            rate = f"none was heard in {duration(listened)}"
        else:
            continue
        yield (
            f"{learn_for} of learning is too short for {detector.name}, which may then miss stops and "
            f"skipped steps: it needs {pace.needed} cycles, and {rate}. "
            f'Set its learn_for to "{as_option(needed)}" or more'
        )


def _doubts(plan: Plan, sample: Sample) -> Iterator[str]:
    watched = [reading for stream in plan.streams for reading in stream.readings]
    if any(reading.lacks_births for reading in plan.readings):
        yield (
            "some Sparkplug data comes by aliases that no birth has named, so its metrics are unknown. "
            "With --rebirth, init and record ask the nodes for their births"
        )
    if any(reading.needs_births for reading in watched):
        yield (
            "Sparkplug data means nothing without its node's birth, so this has rebirth = true: "
            "the daemon will publish a request for one to each node"
        )
    for stream in plan.streams:
        messages = [message for reading in stream.readings for message in reading.family.messages()]
        if stream.readings[0].family.shape is not Shape.PRESENCE and all(each.retained for each in messages):
            yield f"only retained messages came to {stream.name}, which waits for new ones"
    unwatched = [each for each in plan.readings if each.states and not plan.stream_of(each)]
    if left_out := [each.pattern for each in (*plan.cut_short, *unwatched)]:
        yield f"to keep this short, states are left out, as on {listed(left_out[:3])}. Narrow it with --topic"
    if sample.is_cut_short:
        yield f"only the first {len(sample.by_topic):,} topics were looked at. Narrow it with --topic"
    if watched and not any(
        reading.states for reading in watched if reading.family.shape is not Shape.PRESENCE
    ):
        yield (
            "no field behaved like a state, so this only notices devices that fall silent or go offline. "
            "Listen for longer, or give a measurement bins"
        )
