"""What Zigbee2MQTT tells of its devices. Most of them sleep through a short listen."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from ettflow.daemon.survey import roles
from ettflow.daemon.survey.sample import Sample
from ettflow.daemon.traffic.recording import Heard

_BRIDGE = re.compile(r"(.+)/bridge/(state|info|devices|logging)$")


def bases(sample: Sample) -> set[str]:
    """The topics under which a bridge publishes."""
    named = {root for topic in sample.by_topic if (root := topic.split("/")[0]).startswith("zigbee2mqtt")}
    return named | {found[1] for topic in sample.by_topic if (found := _BRIDGE.match(topic))}


def not_devices(deepest_name: int) -> list[str]:
    """Filters for all else that is under the base, where names have up to so many levels."""
    names = ["/".join("+" * depth) for depth in range(1, max(deepest_name, 2) + 1)]
    return ["bridge/#", *(f"{name}/{end}" for end in ("availability", "set/#", "get/#") for name in names)]


def sleepers(sample: Sample) -> Iterator[Heard]:
    """For each device that a bridge lists and that was not heard, a retained message of it at rest."""
    for base in bases(sample):
        for listing in sample.by_topic.get(f"{base}/bridge/devices", [])[-1:]:
            # It is only a help, so one in an unknown form is no error.
            with suppress(ValueError, TypeError, KeyError, AttributeError, RecursionError):
                for device in json.loads(listing.payload):
                    topic = f"{base}/{device['friendly_name']}"
                    states = dict(_at_rest((device.get("definition") or {}).get("exposes", [])))
                    if states and topic not in sample.by_topic:
                        yield Heard(listing.arrival, topic, json.dumps(states).encode(), retained=True)


def _at_rest(exposes: list[dict[str, Any]]) -> Iterator[tuple[str, object]]:
    for each in exposes:
        if each.get("type") != "composite":
            yield from _at_rest(each.get("features", []))
        if (
            each.get("type") == "binary"
            and "category" not in each
            and roles.is_named_as_state(each["property"])
        ):
            yield each["property"], each["value_off"]
