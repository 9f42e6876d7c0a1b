"""Keeps a session with the broker, subscribed to the streams' topics, and knows when it is not listening."""

import asyncio
import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import asdict, replace
from typing import Any

import aiomqtt

from ettflow.daemon.mqtt.connection import FIRST_FAILURE_CODE, Broker, Connection, TakenOverError
from ettflow.daemon.mqtt.packets import Message
from ettflow.daemon.mqtt.receipts import NEW_SESSION, Opening
from ettflow.daemon.mqtt.subscriptions import Subscriptions
from ettflow.daemon.sources.backlog import Backlog
from ettflow.daemon.sources.inbox import Inbox, Router
from ettflow.daemon.sources.intake import Intake
from ettflow.daemon.state.database import STORAGE_ERRORS
from ettflow.daemon.state.journal import Journal
from ettflow.daemon.state.ledger import Ledger
from ettflow.daemon.system.backoff import Backoff
from ettflow.daemon.system.logs import log

# A backlog that takes longer than this, in seconds, makes the daemon unready.
_LONG_BACKLOG = 5.0
# So many connections running that each end within so many seconds point to a rival.
_RIVALRY, _BRIEF = 3, 6.0
_ASK_AGAIN_EVERY = 30.0


class MqttSource:
    def __init__(self, intake: Intake, ledger: Ledger, journal: Journal) -> None:
        self.router = Router(intake, Subscriptions.read(ledger.setting("filters")), journal.note)
        self._intake, self._ledger, self._journal = intake, ledger, journal
        self._fault: str | None = None
        self._connection: Connection | None = None
        self._opening: Opening | None = None
        self._inbox: Inbox | None = None
        self._backlog: Backlog | None = None
        self._listening = self._was_deaf = self._is_opening = False
        self._brief_connections, self._rivalry = 0, ""
        self._refused_streams: list[str] = []
        self._proofs = 0
        self._rerouted = asyncio.Event()

    @property
    def fault(self) -> str | None:
        """Why it is not connected, with every subscription granted."""
        if not (connection := self._connection) or self._fault:
            return self._fault
        if self._brief_connections >= _RIVALRY and connection.age < _BRIEF:
            return self._rivalry
        return "the broker does not answer" if connection.is_in_doubt else None

    @property
    def is_far_behind(self) -> bool:
        return bool(self._backlog and time.monotonic() - self._backlog.began > _LONG_BACKLOG)

    def route(self, streams: Mapping[str, Mapping[str, Any]]) -> None:
        filters = self.router.filters
        self.router.route(streams)
        if filters != self.router.filters or self._fault:
            self._rerouted.set()

    def unheard(self) -> tuple[bool, Collection[str]]:
        if self._connection and self._connection.is_in_doubt:
            self._backlog = Backlog(self._connection.round_trip)
        is_deaf = not self._listening or self.catching_up()
        was_deaf, self._was_deaf = self._was_deaf, is_deaf
        return (True, self.router.streams) if is_deaf or was_deaf else (False, self._refused_streams)

    def catching_up(self) -> bool:
        if self._backlog and self._connection and self._inbox:
            if not self._listening:
                self._backlog.insist()
            elif self._connection.is_paused or self._inbox.unacknowledged:
                self._backlog.hold(is_pressing=self._connection.is_paused)
            if self._backlog.is_in:
                self._backlog = None
        return self._backlog is not None

    def is_unproven(self) -> bool:
        if not (self._connection and self._listening) or self._was_deaf or self._connection.is_in_doubt:
            return False
        proofs, self._proofs = self._proofs, self._connection.proofs
        return proofs == self._proofs and self._connection.answers_pings

    def resume(self) -> None:
        if self._connection:
            self._connection.resume()

    def ask(self, topic: str, payload: bytes) -> None:
        """Sends a command to the plant if it can. While it is needed, it is asked for again."""
        if self._connection:
            log.info("asking for a rebirth on %s", topic)
            self._connection.offer(topic, payload, qos=0, retain=False)

    async def run(self, broker: Broker) -> None:
        backoff, self._fault = Backoff(longest=5), "not yet connected to the broker"
        while True:
            try:
                if not self._opening:
                    await self._intake.flush()  # so that the journal has every receipt
                    self._opening = await asyncio.to_thread(
                        lambda: Opening(self._journal.receipts(), self.router.note.queued)
                    )
                async with broker.connect(self, persists=True) as connection:
                    await connection.unless_lost(self._keep_subscribed(connection, backoff))
            except aiomqtt.MqttError as error:
                self._report(self._explained(error, broker))
            except STORAGE_ERRORS as error:
                self._report(f"the ledger cannot be written, so no topic is subscribed to: {error}")
            finally:
                if self._inbox:
                    self._inbox.close()
                self._connection = self._inbox = self._backlog = None
                self._listening, self._was_deaf = False, True
            await backoff.wait()

    def _explained(self, error: aiomqtt.MqttError, broker: Broker) -> str:
        is_brief = self._connection is not None and self._connection.age < _BRIEF
        self._brief_connections = self._brief_connections + 1 if is_brief else 0
        cure = f"the client id {broker.client_id!r}. Each needs its own mqtt.client_id and state directory"
        if isinstance(error, TakenOverError):
            self._rivalry = f"another client has taken over {cure}"
        elif self._brief_connections >= _RIVALRY:
            self._rivalry = f"{broker.place} keeps closing the connection, as when two clients have {cure}"
        else:
            return f"no connection to {broker.place}: {error}"
        return self._rivalry

    def _report(self, fault: str) -> None:
        if fault != self._fault:
            log.warning("%s. Trying again", fault)
        self._fault = fault

    async def _keep_subscribed(self, connection: Connection, backoff: Backoff) -> None:
        await self._intake.flush()  # a new session is on record before it has any messages
        subscribed: list[str] = []
        while True:
            self._rerouted.clear()
            # A resumed session still has the topics of an earlier configuration.
            await self._record(session := self.router.subscriptions.changed_to(self.router.filters))
            added = {filter: id for filter, id in session.wanted.items() if filter not in subscribed}
            # Sent together, and in this order, so that no message falls between the old filters and the new.
            outcomes = await asyncio.gather(
                *map(connection.renumber, session.dropped, session.dropped.values()),
                *map(connection.listen_to, added, added.values()),
                *map(connection.stop_listening_to, session.dropped),
            )
            await self._record(replace(session, dropped={}))
            codes = dict(zip(added, outcomes[len(session.dropped) :], strict=False))
            if unsafe := [filter for filter, code in codes.items() if code == 0]:
                log.warning(
                    "the broker grants only QoS 0 for %s, so a crash may lose messages", ", ".join(unsafe)
                )
            refused = [filter for filter, code in codes.items() if code not in range(FIRST_FAILURE_CODE)]
            subscribed = [filter for filter in session.wanted if filter not in refused]
            self._refused_streams = self.router.streams_without(subscribed)
            fault = f"the broker refuses {', '.join(refused)}" if refused else None
            if fault and fault != self._fault:
                log.error("%s. Asking again every %.0f s", fault, _ASK_AGAIN_EVERY)
            if self._brief_connections < _RIVALRY and (not fault or fault != self._fault):
                log.info("subscribed to %s", ", ".join(sorted(subscribed)) or "no topic")
            self._listening, self._fault = True, fault
            backoff.reset()
            with suppress(TimeoutError):
                async with asyncio.timeout(_ASK_AGAIN_EVERY if refused else None):
                    await self._rerouted.wait()

    async def _record(self, subscriptions: Subscriptions) -> None:
        await asyncio.to_thread(self._ledger.set, "filters", asdict(subscriptions))
        self.router.subscriptions = subscriptions

    def on_session(self, connection: Connection, resumed: bool) -> None:
        opening, self._opening = self._opening if resumed else None, None
        self._connection = connection
        self._inbox = Inbox(connection, self._intake, self.router, opening, self._on_acknowledged)
        self._is_opening = resumed
        if resumed:
            self._backlog, self._fault = (
                Backlog(connection.round_trip),
                "waiting for the broker to subscribe us",
            )
            return
        if self.router.subscriptions.wanted:
            log.warning(
                "the broker has lost our session, and what was published since. Turn its persistence on"
            )
        self._intake.batch.receipts.append(NEW_SESSION)

    def _on_acknowledged(self) -> None:
        if self._backlog:
            self._backlog.hold()

    def on_messages(self, connection: Connection, messages: list[Message], is_more_ready: bool) -> None:
        assert self._inbox, "the connection passes on no message before its session"
        if self._backlog:
            self._backlog.hear(len(messages), is_more_ready, was_awaited=not self._inbox.unacknowledged)
            if messages[-1][3]:  # what is flagged as a duplicate was sent before
                self._backlog.insist()
        if self._is_opening and not self._listening:
            self.router.note_queue(messages[0])
        self._is_opening = False
        self._inbox.receive(messages)
        if not self._intake.has_room:
            connection.pause()
