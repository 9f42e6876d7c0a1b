"""Alerts as MQTT messages."""

import asyncio
import json
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from itertools import takewhile

import aiomqtt

from ettflow.daemon.mqtt.connection import Broker, Connection
from ettflow.daemon.mqtt.topics import Template
from ettflow.daemon.settings.values import Flag, Text
from ettflow.daemon.sinks.base import Outlet, Send, UnavailableError

_MAX_PUBLISHING = 20
_ANSWER_SECONDS = 10
# The most that a PUBLISH packet of ours holds beside its topic and payload.
_PUBLISH_OVERHEAD = 10
# The answers that are about the broker, and not about one message.
_PASSING = ("Quota exceeded", "Unspecified error", "Implementation specific error")


@dataclass(kw_only=True)
class MqttSink(Outlet):
    topic: Text = "ettflow/alerts/{source}"
    retain: Flag = False

    @property
    def published(self) -> list[str]:
        return [Template(self.topic).filter]

    @asynccontextmanager
    async def connect(self, name: str, broker: Broker | None) -> AsyncIterator[Send]:
        assert broker, "the configuration was checked"
        async with AsyncExitStack() as stack:
            publisher = _Publisher(self, name, broker, stack)
            await publisher.connected()
            yield publisher.send


class _Publisher:
    def __init__(self, options: MqttSink, name: str, broker: Broker, stack: AsyncExitStack) -> None:
        self._template, self._retain = Template(options.topic), options.retain
        self._name, self._broker, self._stack = name, broker, stack
        self._connection: Connection | None = None
        self._to_send_singly = 0

    async def connected(self) -> Connection:
        if self._connection and not self._connection.is_lost:
            return self._connection
        await self._stack.aclose()
        try:
            self._connection = await self._stack.enter_async_context(
                self._broker.connect(suffix=f"-{self._name}")
            )
        except aiomqtt.MqttError as error:
            raise UnavailableError(f"no connection to {self._broker.place}: {error}") from None
        if not self._connection.terms.MaximumQoS:
            self._broker.say_once("takes only QoS 0, so an alert to it may be lost")
        if self._retain and not self._connection.terms.RetainAvailable:
            self._broker.say_once("retains no message, so alerts go without that flag")
        return self._connection

    async def send(self, alerts: Sequence[str]) -> Sequence[str | None]:
        connection = await self.connected()
        terms = connection.terms
        most = 1 if self._to_send_singly else min(_MAX_PUBLISHING, terms.ReceiveMaximum)
        self._to_send_singly = max(self._to_send_singly - 1, 0)
        messages = ((self._template.fill(json.loads(alert)), alert) for alert in alerts[:most])
        room = terms.MaximumPacketSize - _PUBLISH_OVERHEAD
        fitting = list(takewhile(lambda message: len("".join(message).encode()) <= room, messages))
        if not fitting:
            return [f"the broker takes no packet of more than {terms.MaximumPacketSize} bytes"]
        how = min(terms.MaximumQoS, 1), self._retain and bool(terms.RetainAvailable)
        answers = [connection.offer(topic, alert, *how) for topic, alert in fitting]
        why = f"it has not answered in {_ANSWER_SECONDS} s"
        try:
            await connection.unless_lost(asyncio.wait(answers, timeout=_ANSWER_SECONDS))
        except aiomqtt.MqttError as error:
            why = str(error)
        said = [answer.result() for answer in takewhile(asyncio.Future.done, answers)]
        if len(said) < len(answers):
            # Hanging up is how MQTT 3.1.1 refuses a message. Alone, it shows which.
            self._connection, self._to_send_singly = None, max(len(answers) - len(said), self._to_send_singly)
            if not said:
                return [why] if len(answers) == 1 else await self.send(alerts)
        if said[0] in _PASSING:
            raise UnavailableError(f"the broker answered: {said[0]}")
        outcomes = takewhile(lambda reason: reason not in _PASSING, said)
        return [reason and f"the broker answered: {reason}" for reason in outcomes]
