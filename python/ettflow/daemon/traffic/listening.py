"""Listens to a broker for a while, in a session that ends with the connection."""

import asyncio
import json
import secrets
import signal
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import aiomqtt

from ettflow._core import Decoder, Topic
from ettflow.daemon.mqtt import topics
from ettflow.daemon.mqtt.connection import FIRST_FAILURE_CODE, Broker, Connection
from ettflow.daemon.mqtt.packets import Message, subscription_ids
from ettflow.daemon.mqtt.subscriptions import Copies, Subscriptions
from ettflow.daemon.settings.sections import Mqtt
from ettflow.daemon.settings.values import MEGABYTE
from ettflow.daemon.system.backoff import Backoff
from ettflow.daemon.traffic.recording import Heard
from ettflow.errors import Error
from ettflow.support.wording import listed

SPARKPLUG_ROOT = "spBv1.0"
_MAX_PAYLOAD = 32 * MEGABYTE
_TICK = 0.25


@dataclass(frozen=True)
class Audience:
    take: Callable[[list[Heard]], object]
    note: Callable[[str], object]
    progress: Callable[[float, int], object]
    """Is told the seconds and the messages so far."""


def listen(
    options: Mqtt, filters: Sequence[str], seconds: float, audience: Audience, *, rebirth: bool = False
) -> int:
    """Returns after so long, or at SIGINT or SIGTERM, with the number of messages.

    It fails if it cannot begin. From then on it outlasts any outage.
    """
    visit = _Visit(options, filters, audience, rebirth)
    asyncio.run(visit.run(seconds))
    return visit.count


class _Visit:
    def __init__(self, options: Mqtt, filters: Sequence[str], audience: Audience, rebirth: bool) -> None:
        self.count, self._audience = 0, audience
        # Under an id of its own, since it would take over the session of a daemon that has the same.
        self._broker = Broker(replace(options, max_payload=_MAX_PAYLOAD), secrets.token_hex(6))
        wanted = topics.needed(Topic(filter).filter for filter in filters)
        self._session, self._copies = Subscriptions().changed_to(wanted), Copies()
        self._overlapping = [Topic(filter).matches for filter in topics.overlapping(wanted)]
        self._sparkplug = Decoder(json.dumps({"format": "sparkplug"})) if rebirth else None
        self._began: float | None = None
        self._is_away = self._was_away = False
        self._failure: Exception | None = None
        self._stop = asyncio.Event()

    async def run(self, seconds: float) -> None:
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, self._stop.set)
        listening = asyncio.create_task(self._stay_connected())
        while not (listening.done() or self._stop.is_set()):
            passed = time.monotonic() - self._began if self._began else 0
            if self._began:
                self._audience.progress(passed, self.count)
            if passed >= seconds:
                break
            await asyncio.wait([listening], timeout=min(_TICK, seconds - passed))
        while not listening.done():
            listening.cancel()  # until it takes, as aiomqtt may swallow a cancellation
            await asyncio.wait([listening], timeout=1)
        with suppress(asyncio.CancelledError):
            listening.result()
        if self._failure:
            raise self._failure

    async def _stay_connected(self) -> None:
        broker, backoff = self._broker, Backoff(longest=5)
        while True:
            was_version_5 = broker.version_5
            try:
                async with broker.connect(self) as connection:
                    await connection.unless_lost(self._subscribe(connection))
                    backoff.reset()
                    await connection.unless_lost(asyncio.Event().wait())
            except aiomqtt.MqttError as error:
                if not self._began and not (was_version_5 and not broker.version_5):
                    raise Error(f"no connection to {broker.place}: {error}") from None
                if self._began and not self._is_away:
                    self._audience.note(f"warning: lost {broker.place}: {error}. Trying again")
                    self._is_away = self._was_away = True
            await backoff.wait()

    async def _subscribe(self, connection: Connection) -> None:
        wanted = self._session.wanted
        codes = await asyncio.gather(*map(connection.listen_to, wanted, wanted.values()))
        refused = [filter for filter, code in zip(wanted, codes, strict=True) if code >= FIRST_FAILURE_CODE]
        granted = [filter for filter in wanted if filter not in refused]
        refusal = f"{self._broker.place} refuses {listed(refused)}"
        if not granted:
            raise Error(f"{refusal}. Give --topic a filter that its access rules allow")
        if refused:
            self._audience.note(f"warning: {refusal}")
        self._audience.note(f"listening to {listed(granted)} on {self._broker.place}")
        self._began, self._is_away = self._began or time.monotonic(), False

    def on_session(self, connection: Connection, resumed: bool) -> None:
        pass

    def on_messages(self, connection: Connection, messages: list[Message], is_more_ready: bool) -> None:
        now, heard = time.time_ns(), []
        for topic, payload, packet_id, _, retained, cut, properties in messages:
            name = topic.decode(errors="replace")
            if cut:
                self._audience.note(f"warning: left out a message of over {_MAX_PAYLOAD >> 20} MiB on {name}")
            elif not self._is_copy(name, topic, payload, properties):
                heard.append(Heard(now, name, payload, bool(retained), int(bool(packet_id)), self._was_away))
                self._was_away = False
        try:
            self._audience.take(heard)
        except Exception as error:  # the connection would take it for a fault of the broker's
            self._failure = self._failure or error
            self._stop.set()
        self.count += len(heard)
        if packet_ids := [message[2] for message in messages if message[2]]:
            connection.acknowledge(packet_ids)
        if self._sparkplug:
            self._ask_for_births(self._sparkplug, heard, connection)

    def _is_copy(self, name: str, topic: bytes, payload: bytes, properties: bytes) -> bool:
        if not self._overlapping:
            return False
        matches = sum(matches(name) for matches in self._overlapping) or 1
        return bool(self._copies.judge(topic, payload, subscription_ids(properties), matches, self._session))

    def _ask_for_births(self, decoder: Decoder, heard: list[Heard], connection: Connection) -> None:
        for message in heard:
            if message.topic.startswith(SPARKPLUG_ROOT):
                decoder.split(message.topic, message.payload, message.arrival)
        for topic, payload in decoder.requests():
            self._audience.note(f"asking for a rebirth on {topic}")
            connection.offer(topic, payload, qos=0, retain=False)
