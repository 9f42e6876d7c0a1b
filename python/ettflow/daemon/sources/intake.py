"""Gathers messages from every source and commits them to the journal together, one flush for all."""

import asyncio
import sqlite3
import time
from collections.abc import Callable, Collection
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Protocol

from ettflow.daemon.config import Config
from ettflow.daemon.engine.worker import Worker
from ettflow.daemon.settings.values import MEGABYTE, SECOND
from ettflow.daemon.state.journal import Journal
from ettflow.daemon.state.ledger import Turn
from ettflow.daemon.system.clock import Clock
from ettflow.daemon.system.logs import log
from ettflow.errors import Error

# With no messages, the engine is still told the time this often, in seconds.
TICK = 0.1
# A longer gap between turns means that the process was stopped, or that the clock jumped.
_STALL = 2 * SECOND
_QUICK_WRITE = 0.003
_MAX_BATCH_BYTES = MEGABYTE
_MAX_BATCH_MESSAGES = 4096


class NotStoredError(Error):
    """The journal cannot be written."""


class Source(Protocol):
    """A source that pushes messages, and can be told to wait."""

    def unheard(self) -> Collection[str]:
        """The streams that it has not been listening to, at some time since it was last asked."""

    def catching_up(self) -> bool:
        """Whether messages that waited while it was not listening are still coming in."""

    def resume(self) -> None: ...


@dataclass
class Arrivals:
    # A source adds to these four. They are kept until they are stored, however long that takes.
    messages: list[bytes] = field(default_factory=list)
    receipts: list[bytes] = field(default_factory=list)
    size: int = 0
    when_stored: list[Callable[[], None]] = field(default_factory=list)
    # Messages whose sender waits for an answer, and can be told to try again.
    posts: list[tuple[bytes, asyncio.Future[None]]] = field(default_factory=list)

    @property
    def empty(self) -> bool:
        return not (self.messages or self.receipts or self.when_stored or self.posts)


class Intake:
    def __init__(self, journal: Journal, worker: Worker, config: Config) -> None:
        self.config = config
        self.source: Source | None = None
        self.batch = Arrivals()
        self.fault: str | None = None
        self._journal, self._worker = journal, worker
        self._clock = Clock(max(journal.ended, worker.now))
        self._last_turn = 0
        self._usual_write = _QUICK_WRITE
        self._freeing: Future[None] | None = None
        self._was_refusing = False
        self._wake = asyncio.Event()
        self._stopping = False

    @property
    def overloaded(self) -> bool:
        return self._worker.backlog >= self.config.limits.max_backlog

    @property
    def has_room(self) -> bool:
        """Whether a source may go on reading. If not, it is resumed later."""
        full = self.batch.size >= _MAX_BATCH_BYTES or len(self.batch.receipts) >= _MAX_BATCH_MESSAGES
        return not (full or self.fault or self.overloaded or self._stopping)

    def wake(self) -> None:
        self._wake.set()

    async def post(self, message: bytes) -> None:
        """Returns once the message is on disk."""
        stored = asyncio.get_running_loop().create_future()
        self.batch.posts.append((message, stored))
        self.wake()
        await asyncio.shield(stored)

    async def flush(self) -> None:
        """Returns once all that has been added is on disk."""
        stored = asyncio.Event()
        self.batch.when_stored.append(stored.set)
        self.wake()
        await stored.wait()

    def stop(self) -> None:
        """Makes `run` return once it has stored what it holds, or failed to."""
        self._stopping = True
        self.wake()

    async def run(self) -> None:
        loop = asyncio.get_running_loop()
        with ThreadPoolExecutor(1, "journal") as writer:
            while not (self._stopping and (self.batch.empty or self.fault)):
                tick = loop.call_later(TICK, self.wake)
                await self._wake.wait()
                tick.cancel()
                self._wake.clear()
                await self._store(writer)

    async def _store(self, writer: ThreadPoolExecutor) -> None:
        batch, self.batch = self.batch, Arrivals()
        self._resume()
        messages = batch.messages + [message for message, _ in batch.posts]
        arrival = self._clock.take(len(messages) + 1)
        if self._freeing and not self._freeing.done():  # new messages would take the room that it needs
            self._turn_away(batch)
            return
        if messages or batch.receipts or self.fault:
            try:
                await self._append(writer, arrival, messages, batch.receipts)
            except sqlite3.Error as error:
                self._fail(batch, error)
                await asyncio.sleep(TICK)
                return
            if self.fault:
                log.info("the journal can be written again")
                self.fault = None
        for acknowledge in batch.when_stored:
            acknowledge()
        for _, stored in batch.posts:
            stored.set_result(None)
        catching_up = bool(self.source and self.source.catching_up())
        turn = Turn(self._journal.last_seq, arrival + len(messages), self._unheard(arrival), catching_up)
        self._worker.submit(turn, sum(map(len, messages)))

    async def _append(
        self, writer: ThreadPoolExecutor, arrival: int, messages: list[bytes], receipts: list[bytes]
    ) -> None:
        """On a quick disk, handing the write to a thread and back would take longer than the write."""

        def append() -> None:
            began = time.monotonic()
            self._journal.append(arrival, messages, receipts)
            self._usual_write += (time.monotonic() - began - self._usual_write) / 16

        if self._usual_write < _QUICK_WRITE and not self._journal.is_busy:
            append()
        else:
            await asyncio.get_running_loop().run_in_executor(writer, append)

    def _resume(self) -> None:
        if self.source and self.has_room:
            self.source.resume()

    def _fail(self, batch: Arrivals, error: sqlite3.Error) -> None:
        if not self.fault:
            log.error("the journal cannot be written, so no events are taken in until it can: %s", error)
            self._freeing = self._worker.free_journal()
        self.fault = f"the journal cannot be written: {error}"
        self._was_refusing = True
        self._turn_away(batch)

    def _turn_away(self, batch: Arrivals) -> None:
        """Refuses the posts, and keeps the rest for the next time."""
        for _, stored in batch.posts:
            stored.set_exception(NotStoredError(self.fault))
            with suppress(NotStoredError):
                stored.result()  # its sender may have hung up, and asyncio would complain
        later = self.batch
        self.batch = Arrivals(
            batch.messages + later.messages,
            batch.receipts + later.receipts,
            batch.size + later.size,
            batch.when_stored + later.when_stored,
            later.posts,
        )

    def _unheard(self, now: int) -> tuple[str, ...]:
        unheard = self.source.unheard() if self.source else ()
        refusing = self.overloaded
        if refusing or self._was_refusing or now - self._last_turn > _STALL:
            unheard = self.config.streams
        self._last_turn, self._was_refusing = now, refusing
        return tuple(unheard)
