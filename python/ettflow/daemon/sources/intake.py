"""Gathers messages from every source and commits them to the journal together, one flush for all."""

import asyncio
import math
import time
from collections.abc import Callable, Collection
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Protocol

from ettflow.daemon.config import Config
from ettflow.daemon.engine.worker import Worker
from ettflow.daemon.settings.values import MEGABYTE, SECOND
from ettflow.daemon.state.database import is_full
from ettflow.daemon.state.journal import Journal
from ettflow.daemon.state.ledger import Turn
from ettflow.daemon.state.segments import Entry
from ettflow.daemon.system.clock import Clock
from ettflow.daemon.system.logs import log
from ettflow.errors import Error

# With no messages, the engine is still told the time this often, in seconds.
TICK = 0.1
# And the journal this often, so that a crash forgets little of how long we had been listening.
_HEARTBEAT = 60 * SECOND
# In seconds: a longer wait of the loop means that the process was stopped, and a longer flush is a fault.
_STALL, _LONGEST_WRITE = 2.0, 10.0
_QUICK_WRITE = 0.003
_FREE_ROOM_EVERY = 1.0
_MAX_BATCH_BYTES = MEGABYTE
_MAX_BATCH_MESSAGES = 4096
# No broker that we know sends fewer ahead of our acknowledgements.
_SMALLEST_WINDOW = 10
_SHORTEST_PAUSE = 0.02


class NotStoredError(Error):
    """The journal cannot be written."""


class Source(Protocol):
    """A source that pushes messages, and can be told to wait."""

    def unheard(self) -> tuple[bool, Collection[str]]:
        """Whether it has been cut off since it was last asked, and which streams it has not heard."""

    def catching_up(self) -> bool:
        """Whether messages that waited while it was not listening are still coming in."""

    def is_unproven(self) -> bool:
        """Whether it has had no sign of life since it was last asked. Its silence may yet prove an outage."""

    def resume(self) -> None: ...


@dataclass
class Arrivals:
    # A source adds to these five. They are kept until they are stored, however long that takes.
    messages: list[bytes] = field(default_factory=list)
    receipts: list[bytes] = field(default_factory=list)
    note: bytes = b""
    size: int = 0
    when_stored: list[Callable[[], None]] = field(default_factory=list)
    # Messages whose sender waits for an answer, and can be told to try again.
    posts: list[tuple[bytes, asyncio.Future[None]]] = field(default_factory=list)

    @property
    def empty(self) -> bool:
        return not (self.messages or self.receipts or self.when_stored or self.posts)


@dataclass
class _Group:
    """What waits for the next flush: batches, each with its time of arrival and its turn."""

    batches: list[tuple[Arrivals, int, Turn]] = field(default_factory=list)
    size: int = 0
    receipts: int = 0
    began: float = 0.0
    grew: float = 0.0

    def add(self, batch: Arrivals, arrival: int, turn: Turn) -> None:
        self.grew = time.monotonic()
        self.began = self.began or self.grew
        self.batches.append((batch, arrival, turn))
        self.size, self.receipts = self.size + batch.size, self.receipts + len(batch.receipts)

    def due(self, commit_every: float) -> float:
        """Sooner if it is large, or if the broker seems to be waiting for our acknowledgements."""
        if self.size >= _MAX_BATCH_BYTES or self.receipts >= _MAX_BATCH_MESSAGES:
            return self.began
        pause = max(4 * (self.grew - self.began) / len(self.batches), _SHORTEST_PAUSE)
        return min(
            self.began + commit_every, self.grew + pause if self.receipts >= _SMALLEST_WINDOW else 1e99
        )


class Intake:
    def __init__(self, journal: Journal, worker: Worker, config: Config) -> None:
        self.config = config
        self.source: Source | None = None
        self.batch = Arrivals()
        self.fault: str | None = None
        self._journal, self._worker = journal, worker
        self._clock = Clock(worker.latest.now, worker.latest.lapses)
        self._group = _Group()
        self._stored_at = worker.latest.now
        self._usual_write, self._writing_since = _QUICK_WRITE, math.inf
        self._awake_at = time.monotonic()
        self._freeing: Future[None] | None = None
        self._freed_at = 0.0
        self._was_away, self._is_urgent, self._stopping = True, False, False
        self._wake = asyncio.Event()

    @property
    def overloaded(self) -> bool:
        return self._worker.backlog >= self.config.limits.max_backlog

    @property
    def is_disk_stuck(self) -> bool:
        return time.monotonic() - self._writing_since > _LONGEST_WRITE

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
        self.batch.size += len(message)
        self.wake()
        await asyncio.shield(stored)

    async def flush(self) -> None:
        """Returns once all that has been added is on disk."""
        stored = asyncio.Event()
        self.batch.when_stored.append(stored.set)
        self.hurry()
        await stored.wait()

    def hurry(self) -> None:
        """What has been added does not wait for `commit_every`."""
        self._is_urgent = True
        self.wake()

    def stop(self) -> None:
        """Makes `run` return once it has stored what it holds, or failed to."""
        self._stopping = True
        self.wake()

    async def run(self) -> None:
        loop, wait, self._awake_at = asyncio.get_running_loop(), TICK, time.monotonic()
        with ThreadPoolExecutor(1, "journal") as writer:
            while not (self._stopping and ((self.batch.empty and not self._group.batches) or self.fault)):
                tick = loop.call_later(wait, self.wake)
                await self._wake.wait()
                tick.cancel()
                self._wake.clear()
                self._stamp()
                if (wait := self._due_in()) <= 0:
                    await self._store(writer)
                wait = wait if 0 < wait < TICK else TICK

    def _stamp(self) -> None:
        """Gives the batch its time. With nothing to store, the engine is told that at once."""
        batch, self.batch = self.batch, Arrivals()
        source, is_refusing = self.source, self.overloaded or bool(self.fault)
        if source and self.has_room:
            source.resume()
        self._note_any_stall()
        was_away = is_refusing or self._was_away
        if source and batch.empty and not was_away and source.is_unproven():
            return
        was_cut_off, unheard = source.unheard() if source else (False, ())
        self._was_away, count = is_refusing, len(batch.messages) + len(batch.posts)
        arrival = self._clock.take(count + 1, was_away=was_away, was_cut_off=was_cut_off)
        unheard = tuple(self.config.streams if was_away else unheard)
        catching_up = bool(source and source.catching_up())
        turn = Turn(self._journal.last_seq, arrival + count, unheard, catching_up, self._clock.lapses)
        is_heartbeat_due = abs(arrival - self._stored_at) > _HEARTBEAT
        if not batch.empty or (not self._group.batches and (is_heartbeat_due or self.fault)):
            self._group.add(batch, arrival, turn)
            self._is_urgent |= catching_up or batch.empty
        elif not self._group.batches:
            self._worker.submit(turn, 0)

    def _note_any_stall(self) -> None:
        asleep, self._awake_at = time.monotonic() - self._awake_at, time.monotonic()
        if asleep > _STALL:
            self._was_away = True
            log.warning(
                "the daemon was held up for %.0f s, which is no silence", asleep, extra={"subject": ()}
            )

    def _due_in(self) -> float:
        if not self._group.batches:
            return TICK
        if self._is_urgent or self._stopping or self.fault or not self.config.commit_every:
            return 0
        return self._group.due(self.config.commit_every / SECOND) - time.monotonic()

    async def _store(self, writer: ThreadPoolExecutor) -> None:
        if self._worker.recorder.lacks_room or (self._freeing and not self._freeing.done()):
            self.fault = self.fault or "the journal cannot be written: the disk is full"
            self._turn_away()
            return
        entries: list[Entry] = []
        self._is_urgent, turns = False, []
        for batch, arrival, turn in self._group.batches:
            messages = b"".join(batch.messages + [message for message, _ in batch.posts])
            seq = self._journal.last_seq + len(entries)
            if messages or batch.receipts or batch.empty:
                receipts, seq = b"".join(batch.receipts), seq + 1
                entries.append(Entry(seq, arrival, turn.now, turn.lapses, receipts, batch.note, messages))
            turns.append((turn._replace(seq=seq), len(messages)))
        if entries:
            try:
                await self._append(writer, entries)
            except OSError as error:
                self._fail(error)
                await asyncio.sleep(TICK)
                return
            self._stored_at = entries[-1].ended
            if self.fault:
                log.info("the journal can be written again")
        group, self._group, self.fault = self._group, _Group(), None
        for (batch, _, _), (turn, size) in zip(group.batches, turns, strict=True):
            for acknowledge in batch.when_stored:
                acknowledge()
            for _, stored in batch.posts:
                stored.set_result(None)
            self._worker.submit(turn, size)

    async def _append(self, writer: ThreadPoolExecutor, entries: list[Entry]) -> None:
        """On a quick disk, handing the write to a thread and back would take longer than the write."""

        def append() -> None:
            began = time.monotonic()
            self._journal.append(entries)
            self._usual_write += (time.monotonic() - began - self._usual_write) / 16

        if self._usual_write < _QUICK_WRITE and not self._journal.is_busy:
            append()
            return
        self._writing_since, writing = time.monotonic(), asyncio.wrap_future(writer.submit(append))
        while not (await asyncio.wait([writing], timeout=_STALL / 4))[0]:  # we go on listening meanwhile
            self._note_any_stall()
        self._writing_since = math.inf
        writing.result()

    def _fail(self, error: OSError) -> None:
        if not self.fault:
            log.error("the journal cannot be written, so no events are taken in until it can: %s", error)
        if is_full(error) and (not self.fault or time.monotonic() - self._freed_at > _FREE_ROOM_EVERY):
            self._freeing, self._freed_at = self._worker.free_room(), time.monotonic()
        self.fault = f"the journal cannot be written: {error}"
        self._turn_away()

    def _turn_away(self) -> None:
        """Refuses the posts, and keeps the rest for the next time."""
        for batch, _, _ in self._group.batches:
            for _, stored in batch.posts:
                stored.set_exception(NotStoredError(self.fault))
                with suppress(NotStoredError):
                    stored.result()  # its sender may have hung up, and asyncio would complain
            batch.posts.clear()
        self._group.batches = [each for each in self._group.batches if not each[0].empty]
