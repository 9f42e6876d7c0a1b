"""What feeding any sink from the ledger takes: a place that is saved, and trying again."""

import asyncio
import sqlite3
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Generic, NamedTuple, TypeVar

from ettflow.daemon.mqtt.connection import Broker
from ettflow.daemon.sinks.base import Sink, UnavailableError
from ettflow.daemon.state.alarms import Notice
from ettflow.daemon.state.database import STORAGE_ERRORS
from ettflow.daemon.state.ledger import Ledger
from ettflow.daemon.state.places import Place, place_name
from ettflow.daemon.system.backoff import Backoff
from ettflow.daemon.system.logs import log

S = TypeVar("S", bound=Sink, covariant=True)

PAGE = 500


class Surroundings(NamedTuple):
    ledger: Ledger
    broker: Broker | None
    sources: Callable[[], Sequence[str]]
    reached: Callable[[str], int]  # the time up to which a source has handled events


class Courier(Generic[S]):
    def __init__(self, name: str, options: S, around: Surroundings) -> None:
        self.name, self.options, self.broker = name, options, around.broker
        self._around, self._ledger, self._place = around, around.ledger, place_name(name, options.gets_alarms)
        self.done, self.missed = self._saved = self._ledger.places.all[self._place]
        self.delivered = 0
        self.fault: str | None = None
        self._saved_at = 0.0
        self._wake = asyncio.Event()
        self._backoff = Backoff(longest=5)

    @property
    def depth(self) -> int:
        return (
            self._ledger.alarms.last_notice if self.options.gets_alarms else self._ledger.last_alert
        ) - self.done

    @property
    def set_aside(self) -> int:
        return self._ledger.places.set_aside[self.name]

    def wake(self) -> None:
        self._wake.set()

    def resend(self) -> None:
        """Offers it each alert that is set aside, once more. Only alerts ever are."""

    async def run(self) -> None:
        try:
            while True:
                retry_after = 0.0
                try:
                    await self._serve()
                except UnavailableError as error:
                    self._fail(str(error))
                    retry_after = error.retry_after
                except sqlite3.Error as error:
                    self._fail(f"the fault is the ledger's, not this sink's: {error}")
                except Exception as error:  # no sink may stop the daemon. Its text may quote a secret
                    self._fail(f"it failed with {type(error).__name__}")
                await self._save()
                await asyncio.gather(self._backoff.wait(), asyncio.sleep(retry_after))
                with suppress(*STORAGE_ERRORS):
                    await self._pass_over_expired()
        finally:
            await self._save()

    async def _serve(self) -> None:
        """Connects, and feeds it until something fails."""
        raise NotImplementedError

    async def _pass_over_expired(self) -> None:
        """Comes between tries, for a sink that would otherwise never find out."""

    async def _notices(self, after: int) -> tuple[list[Notice], int]:
        """The next that are for this sink, and how far it has looked."""
        last = self._ledger.alarms.last_notice
        if after >= last:
            return [], after
        page = await asyncio.to_thread(self._ledger.alarms.notices, after, PAGE)
        if gone := (page[0].seq - 1 if page else last) - after:
            self.missed += gone
            log.error("sink %s missed %d notices of alarms: the ledger no longer has them", self.name, gone)
        wanted = [notice for notice in page if self.options.wants_alarm(notice.alarm)]
        return wanted, page[-1].seq if page else last

    async def _rest(self, seconds: float | None) -> bool:
        """Says whether it was woken before then."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                return await self._wake.wait()
        return False

    def _fail(self, fault: str) -> None:
        if self.fault != fault:
            what = "alarms" if self.options.gets_alarms else "alerts"
            log.warning("sink %s: %s. Its %s wait, and it is tried again", self.name, fault, what)
        self.fault = fault

    def _count_delivered(self, count: int) -> None:
        if self.fault:
            log.info("sink %s works again", self.name)
        self.fault, self.delivered = None, self.delivered + count
        self._backoff.reset()

    async def _save(self) -> None:
        place, self._saved_at = Place(self.done, self.missed), time.monotonic()
        if place != self._saved:
            # A full disk must not stop delivery: at worst, some go twice.
            with suppress(*STORAGE_ERRORS):
                await asyncio.to_thread(self._ledger.places.move, self._place, place)
                self._saved = place
