"""Alerts as MQTT messages."""

import asyncio
import json
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from itertools import takewhile

import aiomqtt

from ettflow.daemon.mqtt.connection import Broker
from ettflow.daemon.mqtt.topics import Template
from ettflow.daemon.settings.values import Flag, Text
from ettflow.daemon.sinks.base import RefusedError, Send, Sink, UnavailableError

_MAX_PUBLISHING = 20


@dataclass(kw_only=True)
class MqttSink(Sink):
    topic: Text = "ettflow/alerts/{source}"
    retain: Flag = False

    @asynccontextmanager
    async def connect(self, name: str, broker: Broker | None) -> AsyncIterator[Send]:
        assert broker, "the configuration was checked"
        template = Template(self.topic)

        async def send(alerts: Sequence[str]) -> int:
            messages = ((template.fill(json.loads(alert)), alert) for alert in alerts[:_MAX_PUBLISHING])
            if not (fitting := list(takewhile(lambda message: connection.fits(*message), messages))):
                raise RefusedError("the broker takes no packet so large")
            published = await asyncio.gather(
                *(connection.publish(topic, alert, qos=1, retain=self.retain) for topic, alert in fitting),
                return_exceptions=True,
            )
            if fault := next(filter(None, published), connection.refusal):
                raise UnavailableError(str(fault))
            return len(published)

        try:
            async with broker.connect(suffix=f"-{name}") as connection:
                yield send
        except aiomqtt.MqttError as error:
            raise UnavailableError(str(error)) from None
