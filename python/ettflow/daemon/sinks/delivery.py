"""Feeds one sink from the ledger, in order, at its own pace."""

import asyncio
import sqlite3
import time
from contextlib import suppress

from ettflow.daemon.mqtt.connection import Broker
from ettflow.daemon.sinks.base import RefusedError, Send, Sink, UnavailableError
from ettflow.daemon.state.ledger import Alert, Ledger
from ettflow.daemon.system.backoff import Backoff
from ettflow.daemon.system.logs import log

_PAGE = 500
# Saving a sink's place costs a flush. A crash repeats at most this many seconds of deliveries.
_SAVE_EVERY = 0.2


class Delivery:
    def __init__(self, name: str, options: Sink, ledger: Ledger, broker: Broker | None) -> None:
        self.name, self.options, self.broker = name, options, broker
        self.done, self.missed = self._saved = ledger.place(name)
        self.delivered = 0
        self.fault: str | None = None
        self._ledger = ledger
        self._saved_at = 0.0
        self._wake = asyncio.Event()

    @property
    def depth(self) -> int:
        return self._ledger.last_alert - self.done

    def wake(self) -> None:
        self._wake.set()

    async def run(self) -> None:
        backoff = Backoff(longest=5)
        try:
            while True:
                try:
                    async with self.options.connect(self.name, self.broker) as send:
                        await self._feed(send, backoff)
                except Exception as error:  # no sink may stop the daemon
                    # Of any other error, the text may quote a secret.
                    known = isinstance(error, UnavailableError | sqlite3.Error)
                    fault = str(error) if known else f"it failed with {type(error).__name__}"
                    if self.fault != fault:
                        log.warning("sink %s: %s. Its alerts wait, and it is tried again", self.name, fault)
                    self.fault = fault
                await backoff.wait()
                with suppress(sqlite3.Error):
                    await self._skip_expired()
        finally:
            await self._save()

    async def _feed(self, send: Send, backoff: Backoff) -> None:
        if not self.depth:
            self.fault = None
        while True:
            await self._until_due()
            alerts, last = await self._skip_expired(_PAGE)
            wanted = [alert for alert in alerts if alert.source in (self.options.sources or [alert.source])]
            while wanted:
                taken = await self._send(send, wanted)
                self.done, wanted = wanted[taken - 1].seq, wanted[taken:]
                backoff.reset()
                if time.monotonic() - self._saved_at > _SAVE_EVERY:
                    await self._save()
            self.done = last

    async def _until_due(self) -> None:
        while not self.depth:
            self._wake.clear()
            try:
                async with asyncio.timeout(None if self._saved == (self.done, self.missed) else _SAVE_EVERY):
                    await self._wake.wait()
            except TimeoutError:
                await self._save()

    async def _send(self, send: Send, alerts: list[Alert]) -> int:
        try:
            taken = await send([alert.json for alert in alerts])
        except RefusedError as error:
            self._miss(alerts[0].seq, alerts[0].seq, f"it refused them for good: {error}")
            return 1
        if self.fault:
            log.info("sink %s works again", self.name)
        self.fault = None
        self.delivered += taken
        return taken

    async def _skip_expired(self, limit: int = 1) -> tuple[list[Alert], int]:
        """Moves past the alerts that are gone. Gives the next ones, and the number that they reach."""
        last = self._ledger.last_alert
        alerts = list(self._ledger.latest)
        if self.fault or not alerts or alerts[0].seq != self.done + 1:
            alerts = await asyncio.to_thread(self._ledger.alerts, self.done, limit)
        gone = alerts[0].seq - 1 if alerts else last
        if gone > self.done:
            self._miss(self.done + 1, gone, "they passed their retention before it took them")
            self.done = gone
            await self._save()
        return alerts, alerts[-1].seq if alerts else self.done

    def _miss(self, first: int, last: int, why: str) -> None:
        self.missed += last - first + 1
        ids = f"{self._ledger.instance}-{first} to {self._ledger.instance}-{last}"
        log.error("sink %s missed %d alerts, %s: %s", self.name, last - first + 1, ids, why)

    async def _save(self) -> None:
        place, self._saved_at = (self.done, self.missed), time.monotonic()
        if place != self._saved:
            with suppress(
                sqlite3.Error
            ):  # a full disk must not stop delivery: at worst, some alerts go twice
                await asyncio.to_thread(self._ledger.move, self.name, *place)
                self._saved = place
