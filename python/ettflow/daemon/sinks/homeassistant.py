"""Home Assistant, by MQTT discovery: a device with a problem sensor for each detector and set of rules."""

import asyncio
import json
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

import aiomqtt

from ettflow._core import VERSION
from ettflow.daemon.mqtt.connection import Broker, Connection
from ettflow.daemon.mqtt.packets import Message
from ettflow.daemon.settings.values import Text, require
from ettflow.daemon.sinks.base import Board, Display, Scene, UnavailableError
from ettflow.daemon.sinks.messages.markup import inert
from ettflow.daemon.sinks.messages.wording import sentence
from ettflow.daemon.sinks.mqtt import MqttSink
from ettflow.daemon.state.alarms import SEVERITIES, Alarm
from ettflow.daemon.system.clock import iso

_ANSWER_SECONDS = 10
# Home Assistant records no attributes of more than 16 KB.
_LISTED = 10


@dataclass(kw_only=True)
class HomeAssistantSink(Board):
    discovery_prefix: Text = "homeassistant"
    topic: Text = "ettflow"

    def __post_init__(self) -> None:
        for key in ("discovery_prefix", "topic"):
            require(not re.search("[+#\0]|/$", getattr(self, key)), f"{key} must be a topic with no wildcard")

    @property
    def published(self) -> list[str]:
        levels = ("availability", "+/state", "+/attributes")
        return [
            f"{self.discovery_prefix}/binary_sensor/+/+/config",
            *(f"{self.topic}/+/{level}" for level in levels),
        ]

    @asynccontextmanager
    async def open(self, name: str, broker: Broker | None) -> AsyncIterator[Display]:
        assert broker, "the configuration was checked"
        device = _Device(self, re.sub(r"[^\w-]", "_", f"{broker.client_id}-{name}", flags=re.ASCII))
        will = aiomqtt.Will(device.availability, "offline", 0, retain=True)
        try:
            async with broker.connect(device, f"-{name}", will) as connection:
                await device.begin(connection)
                try:
                    yield device
                finally:
                    # A broker drops the will of a client that says goodbye.
                    with suppress(aiomqtt.MqttError, UnavailableError):
                        await device.publish(device.availability, "offline", 0.5)
        except aiomqtt.MqttError as error:
            raise UnavailableError(f"no connection to {broker.place}: {error}") from None

    async def test(self, name: str, broker: Broker | None, sample: str) -> str:
        """A sensor would stay for good, so this only shows that the broker takes our topics."""
        topic = f"{self.topic}/test/test/attributes"
        await MqttSink(type="mqtt", topic=topic).test(name, broker, sample)
        return f"the broker took it, under {topic}"


class _Device:
    def __init__(self, options: HomeAssistantSink, node: str) -> None:
        self._node, self._base = node, f"{options.topic}/{node}"
        self._birth = f"{options.discovery_prefix}/status"
        self._config = f"{options.discovery_prefix}/binary_sensor/{node}/{{}}/config"
        self.availability = f"{self._base}/availability"
        self._published: dict[str, str] = {}
        self._announced: set[str] = set()
        """By now or by an earlier run, whose sources may be gone."""
        self._stale = asyncio.Event()
        self._connection: Connection

    async def begin(self, connection: Connection) -> None:
        self._connection = connection
        await connection.unless_lost(connection.subscribe([(self._birth, 0), (self._config.format("+"), 0)]))

    def on_session(self, connection: Connection, resumed: bool) -> None:
        pass

    def on_messages(self, connection: Connection, messages: list[Message], is_more_ready: bool) -> None:
        for sent_to, payload, *_ in messages:
            topic = sent_to.decode(errors="replace")
            if topic == self._birth and payload.strip() == b"online":
                self._published = {}
                self._stale.set()
            elif topic != self._birth and payload and (source := topic.split("/")[-2]) not in self._announced:
                self._announced.add(source)
                self._stale.set()

    async def until_stale(self) -> None:
        await self._connection.unless_lost(self._stale.wait())

    async def show(self, scene: Scene) -> None:
        self._stale.clear()
        for source in self._announced - set(scene.sources):
            for topic in (
                self._config.format(source),
                f"{self._base}/{source}/state",
                f"{self._base}/{source}/attributes",
            ):
                await self.publish(topic, "")
            self._announced.discard(source)
        for source in scene.sources:
            self._announced.add(source)
            await self.publish(self._config.format(source), json.dumps(self._sensor(source)))
            # One that came and went meanwhile must still trigger an automation.
            passed = [
                notice.alarm
                for notice in scene.notices
                if notice.event == "raised" and notice.alarm.source == source
            ]
            shown = [alarm for alarm in scene.shown if alarm.source == source]
            for alarms in [passed, shown] if passed and not shown else [shown]:
                await self.publish(f"{self._base}/{source}/attributes", _attributes(alarms))
                await self.publish(f"{self._base}/{source}/state", "ON" if alarms else "OFF")
        await self.publish(self.availability, "online")

    def _sensor(self, source: str) -> dict[str, object]:
        return {
            "name": source,
            "unique_id": f"{self._node}-{source}",
            "device_class": "problem",
            "state_topic": f"{self._base}/{source}/state",
            "json_attributes_topic": f"{self._base}/{source}/attributes",
            "availability_topic": self.availability,
            "device": {"identifiers": [self._node], "name": "ettflow", "sw_version": VERSION},
            "origin": {"name": "ettflow", "sw_version": VERSION},
        }

    async def publish(self, topic: str, payload: str, seconds: float = _ANSWER_SECONDS) -> None:
        if (published := self._published).get(topic) == payload:
            return
        terms = self._connection.terms
        answer = self._connection.offer(topic, payload, min(terms.MaximumQoS, 1), bool(terms.RetainAvailable))
        await self._connection.unless_lost(asyncio.wait([answer], timeout=seconds))
        if not answer.done() or answer.result():
            raise UnavailableError(
                f"the broker answered: {answer.result()}" if answer.done() else "the broker does not answer"
            )
        published[topic] = payload


def _attributes(alarms: list[Alarm]) -> str:
    worst = sorted(alarms, key=lambda alarm: (-SEVERITIES.index(alarm.severity), -alarm.since))[:_LISTED]
    listed = [
        {
            "key": inert(alarm.key),
            "output": inert(alarm.output),
            "severity": alarm.severity,
            "since": iso(alarm.since),
            "message": sentence(alarm),
        }
        for alarm in worst
    ]
    return json.dumps(
        {"count": len(alarms), "message": listed[0]["message"] if listed else None, "alarms": listed}
    )
