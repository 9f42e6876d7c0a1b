"""Commits what the engine does to the ledger, and decides when a checkpoint is due."""

import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TypeVar

from ettflow._core import Checkpoint, Outputs
from ettflow.daemon.settings.values import MEGABYTE
from ettflow.daemon.state.database import STORAGE_ERRORS, is_full
from ettflow.daemon.state.journal import Journal
from ettflow.daemon.state.ledger import Ledger, Position, Turn
from ettflow.daemon.state.reserve import Reserve
from ettflow.daemon.system import memory
from ettflow.daemon.system.logs import log
from ettflow.errors import Error

T = TypeVar("T")

# A checkpoint is due after this much journal, this many turns, or this many seconds of work to replay.
_CHECKPOINT_BYTES = 32 * MEGABYTE
_CHECKPOINT_TURNS = 30_000
_CHECKPOINT_WORK = 10.0


class Recorder:
    """It is for the engine's thread, and writes the checkpoints that are due in one of its own."""

    def __init__(self, journal: Journal, ledger: Ledger, position: Position) -> None:
        self.reserve = Reserve(ledger.folder)
        self.position = position
        self.stopping = threading.Event()
        self.on_alerts: Callable[[], object] = lambda: None
        self._journal, self._ledger = journal, ledger
        self._uncommitted: list[Turn] = []
        self._forgotten = 0
        """The last turn that was neither committed nor kept, so that only a checkpoint can follow it."""
        self._is_idle = True
        self._bytes, self._work = 0, 0.0
        self._faults: dict[str, str] = {}
        self._short_of_room: set[str] = set()
        self._was_full = False
        self._writer: threading.Thread | None = None
        self._writer_error: BaseException | None = None

    @property
    def fault(self) -> str | None:
        return next(iter(self._faults.copy().values()), None)

    @property
    def lacks_room(self) -> bool:
        """Whether new messages would take room that is needed to free some."""
        return bool(self._short_of_room) or self.reserve.is_lent

    @property
    def is_checkpoint_due(self) -> bool:
        turns = self.position.turns - self._ledger.checkpointed.turns
        is_due = self._bytes > _CHECKPOINT_BYTES or turns > _CHECKPOINT_TURNS or self._work > _CHECKPOINT_WORK
        is_due &= not self._is_idle
        is_due |= self._ledger.was_mended or (self._was_full and self._journal.holds(self.position.seq))
        return is_due and not (self._writer and self._writer.is_alive())

    def add(
        self, turn: Turn, outputs: Outputs, size: int, seconds: float, state: Callable[[], Checkpoint]
    ) -> None:
        """A turn with no outputs waits for the next commit, as nobody has seen its effect."""
        self.position = Position(self.position.turns + 1, turn.seq, turn.now, turn.lapses)
        self._bytes, self._work = self._bytes + size, self._work + seconds
        self._is_idle &= not (size or outputs.is_due)
        self._uncommitted.append(turn)
        covered = self._ledger.checkpointed.turns
        if outputs.is_due and self._forgotten > covered:
            self.checkpoint(state(), outputs)
        elif outputs.is_due:
            commit = partial(self._ledger.commit, outputs, self._uncommitted, self.position)
            self.insist("the ledger cannot be written", commit)
            self._uncommitted = []
            self.on_alerts()
        elif self._is_idle and len(self._uncommitted) > _CHECKPOINT_TURNS:
            self._uncommitted, self._forgotten = [], self.position.turns
        elif (pending := self.position.turns - covered) < len(self._uncommitted):
            del self._uncommitted[:-pending]

    def begin_checkpoint(self, checkpoint: Checkpoint) -> None:
        """Returns at once, so that the engine goes on while it is written."""

        def write(position: Position) -> None:
            try:
                self._write(checkpoint, position, None)
            except BaseException as error:
                self._writer_error = error
                self._faults["writer"] = f"the checkpoint failed: {error}"

        self._settle()
        self._writer = threading.Thread(target=write, args=(self.position,), name="checkpoint", daemon=True)
        self._writer.start()

    def checkpoint(self, checkpoint: Checkpoint, outputs: Outputs | None = None) -> None:
        """Returns once it is on disk. It is for a change that no turn describes, and for the end."""
        self._settle()
        self._write(checkpoint, self.position, outputs)
        self._uncommitted = []
        self.on_alerts()

    def _settle(self) -> None:
        if self._writer:
            self._writer.join()
        if self._writer_error:
            raise self._writer_error
        self._bytes, self._work, self._is_idle, self._ledger.was_mended = 0, 0.0, True, False

    def _write(self, checkpoint: Checkpoint, position: Position, outputs: Outputs | None) -> None:
        memory.release()  # first too, as this is the daemon's peak

        def write() -> None:
            self._ledger.commit_checkpoint(checkpoint, position, outputs)
            with suppress(*STORAGE_ERRORS):  # or it waits for the next checkpoint
                self._journal.trim(position.seq)
            if self._was_full:
                self._journal.drop_spares()
                self._was_full = False

        self.insist("the checkpoint cannot be written", write)
        memory.release()

    def make_room(self) -> None:
        """For a full disk. Any thread may call it. A checkpoint follows, to let the journal go."""
        self._was_full = True
        self._journal.drop_spares()
        with suppress(*STORAGE_ERRORS), self.reserve.lent(wholly=True):
            self._ledger.make_room()

    def insist(self, failure: str, use_disk: Callable[[], T]) -> T:
        """The engine cannot take a turn back, so this tries until it succeeds or the daemon stops."""
        while True:
            try:
                outcome = self._with_reserve(use_disk) if failure in self._short_of_room else use_disk()
            except STORAGE_ERRORS as error:
                if is_first := failure not in self._faults:
                    log.error("%s, so events stay in the journal until it can: %s", failure, error)
                self._faults[failure] = f"{failure}: {error}"
                if self.stopping.is_set() and not is_first:
                    raise Error(f"stopped with no checkpoint, as {self._faults[failure]}") from None
                self.stopping.wait(0 if is_first else 0.2)
                if is_full(error):
                    self._short_of_room.add(failure)
                    self.make_room()
            else:
                self._faults.pop(failure, None)
                self._short_of_room.discard(failure)
                return outcome

    def _with_reserve(self, use_disk: Callable[[], T]) -> T:
        with self.reserve.lent():
            outcome = use_disk()
            self._ledger.empty_log()
        return outcome
