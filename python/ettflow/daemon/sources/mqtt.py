"""Reads the streams' topics into the intake, and acknowledges each message once it is on disk."""

import asyncio
import sqlite3
import time
from collections import Counter
from collections.abc import Collection, Mapping
from functools import partial
from typing import Any

import aiomqtt

from ettflow._core import Topic
from ettflow.daemon.mqtt import topics
from ettflow.daemon.mqtt.connection import Broker, Connection
from ettflow.daemon.mqtt.packets import Message
from ettflow.daemon.mqtt.receipts import NEW_SESSION, Receipts, receipt
from ettflow.daemon.sources.intake import Intake
from ettflow.daemon.state import journal
from ettflow.daemon.state.ledger import Ledger
from ettflow.daemon.system.backoff import Backoff
from ettflow.daemon.system.logs import log

_FIRST_FAILURE_CODE = 128
# A resumed session's backlog counts as in after a lull of this many seconds, or at the latest after this.
_LULL, _LONGEST_CATCH_UP = 0.25, 5.0


class MqttSource:
    def __init__(self, intake: Intake, ledger: Ledger, receipts: Receipts) -> None:
        self.fault: str | None = None
        # Messages that were no event, by reason.
        self.ignored: Counter[str] = Counter()
        self._intake, self._ledger, self._receipts = intake, ledger, receipts
        self._connection: Connection | None = None
        self._listening = self._was_deaf = False
        self._resumed_at = self._heard_at = -_LONGEST_CATCH_UP
        self._rerouted = asyncio.Event()
        self._filters: list[str] = []
        self.route({})

    def route(self, streams: Mapping[str, Mapping[str, Any]]) -> None:
        heard = [(name, Topic(topic)) for name, stream in streams.items() for topic in stream["topics"]]
        self._streams = [name for name, stream in streams.items() if stream["topics"]]
        self._routes = [(name.encode(), topic.matches, streams[name]["retained"]) for name, topic in heard]
        filters = topics.cover(topic.filter for _, topic in heard)
        if filters != self._filters:
            self._filters = filters
            self._rerouted.set()

    def unheard(self) -> Collection[str]:
        deaf, self._was_deaf = self._was_deaf or not self._listening, not self._listening
        return self._streams if deaf or self.catching_up() else ()

    def catching_up(self) -> bool:
        return time.monotonic() < min(self._heard_at + _LULL, self._resumed_at + _LONGEST_CATCH_UP)

    def resume(self) -> None:
        if self._connection:
            self._connection.resume()

    async def run(self, broker: Broker) -> None:
        backoff, self.fault = Backoff(longest=5), "not yet connected to the broker"
        while True:
            try:
                async with broker.connect(self) as connection:
                    await self._listen(connection, backoff)
            except (aiomqtt.MqttError, sqlite3.Error) as error:
                fault = f"no connection to {broker.place}: {error}"
                if fault != self.fault:
                    log.warning("%s. Trying again until there is", fault)
                self.fault = fault
            finally:
                self._connection, self._listening, self._was_deaf = None, False, True
            await backoff.wait()

    async def _listen(self, connection: Connection, backoff: Backoff) -> None:
        keeping = asyncio.create_task(self._keep_subscribed(connection, backoff))
        lost = asyncio.create_task(connection.until_lost())
        try:
            await asyncio.wait((keeping, lost), return_when=asyncio.FIRST_COMPLETED)
        finally:
            keeping.cancel()
            lost.cancel()
            outcomes = await asyncio.gather(lost, keeping, return_exceptions=True)
        closed = aiomqtt.MqttError("the broker closed the connection")
        raise next((outcome for outcome in outcomes if isinstance(outcome, Exception)), closed)

    async def _keep_subscribed(self, connection: Connection, backoff: Backoff) -> None:
        await self._intake.flush()  # a new session is on record before it has any messages
        subscribed: list[str] = []
        while True:
            self._rerouted.clear()
            wanted = self._filters
            # A resumed session still has the topics of an earlier configuration.
            earlier = self._ledger.setting("filters") or []
            dropped = sorted({*earlier} - {*wanted})
            if wanted != earlier:
                await asyncio.to_thread(self._ledger.set, "filters", [*wanted, *dropped])
            added = [filter for filter in wanted if filter not in subscribed]
            # Sent together: in between, a broker may send a copy for the old filter and for the new.
            refused, _ = await asyncio.gather(
                _subscribe(connection, added), _unsubscribe(connection, dropped)
            )
            if dropped:
                await asyncio.to_thread(self._ledger.set, "filters", wanted)
            subscribed = [filter for filter in wanted if filter not in refused]
            self._listening, self.fault = (
                True,
                f"the broker refuses {', '.join(refused)}" if refused else None,
            )
            if self.fault:
                log.error("%s", self.fault)
            log.info("subscribed to %s", ", ".join(subscribed) or "no topic")
            backoff.reset()
            await self._rerouted.wait()

    def on_session(self, resumed: bool) -> None:
        if resumed:
            self._resumed_at = self._heard_at = time.monotonic()
        else:
            if self._ledger.setting("filters"):
                log.warning(
                    "the broker has lost our session, and what was published since. Turn its persistence on"
                )
            self._receipts.add(NEW_SESSION)
            self._intake.batch.receipts.append(NEW_SESSION)

    def on_messages(self, connection: Connection, messages: list[Message]) -> None:
        if self.catching_up():
            self._heard_at = time.monotonic()
        batch, packet_ids = self._intake.batch, []
        for topic, payload, packet_id, duplicate, retained, cut in messages:
            if packet_id:
                packet_ids.append(packet_id)
                received = receipt(packet_id, topic, payload)
                if duplicate and received in self._receipts:
                    self.ignored["redelivered"] += 1
                    continue
                self._receipts.add(received)
                batch.receipts.append(received)
            name, taken_by, reason = topic.decode(errors="replace"), None, "no_stream"
            if len(topic) > topics.MAX_TOPIC or not topic.isascii():
                topic, cut = name[: topics.MAX_TOPIC].encode(), cut or len(topic) > topics.MAX_TOPIC
            for stream, matches, takes_retained in self._routes:
                if stream != taken_by and matches(name):
                    if retained and not takes_retained:
                        reason = "retained"
                        continue
                    taken_by = stream
                    batch.messages.append(journal.pack(stream, topic, payload, cut))
                    batch.size += len(batch.messages[-1])
            if not taken_by:
                self.ignored[reason] += 1
        if packet_ids:
            batch.when_stored.append(partial(connection.acknowledge, packet_ids))
        self._intake.wake()
        if not self._intake.has_room:
            self._connection = connection
            connection.pause()


async def _unsubscribe(connection: Connection, filters: list[str]) -> None:
    if filters:
        await connection.unsubscribe(filters)


async def _subscribe(connection: Connection, filters: list[str]) -> list[str]:
    """Gives the filters that the broker refused."""
    if not filters:
        return []
    codes = await connection.subscribe([(filter, 1) for filter in filters])
    granted = {filter: getattr(code, "value", code) for filter, code in zip(filters, codes, strict=False)}
    if unsafe := [filter for filter, code in granted.items() if code == 0]:
        log.warning("the broker grants only QoS 0 for %s, so a crash may lose messages", ", ".join(unsafe))
    return [filter for filter, code in granted.items() if code not in range(_FIRST_FAILURE_CODE)]
