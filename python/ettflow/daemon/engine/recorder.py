"""Commits what the engine does to the ledger, and decides when a checkpoint is due."""

import sqlite3
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from ettflow._core import Checkpoint, Outputs
from ettflow.daemon.mqtt.receipts import WINDOW
from ettflow.daemon.settings.values import MEGABYTE
from ettflow.daemon.state.journal import Journal
from ettflow.daemon.state.ledger import Ledger, Position, Turn
from ettflow.daemon.system import memory
from ettflow.daemon.system.logs import log
from ettflow.errors import Error

# A checkpoint is due after this much journal, this many turns, or this many seconds of work to replay.
_CHECKPOINT_BYTES = 32 * MEGABYTE
_CHECKPOINT_TURNS = 30_000
_CHECKPOINT_WORK = 10.0


class Recorder:
    """It is for the engine's thread, and writes the checkpoints that are due in one of its own."""

    def __init__(self, journal: Journal, ledger: Ledger, position: Position) -> None:
        self.position = position
        self.is_stopping = False
        self.on_alerts: Callable[[], object] = lambda: None
        self._journal, self._ledger = journal, ledger
        self._uncommitted: list[Turn] = []
        self._bytes, self._work = 0, 0.0
        self._faults: dict[str, str] = {}
        self._writer: threading.Thread | None = None
        self._writer_error: BaseException | None = None

    @property
    def fault(self) -> str | None:
        return next(iter(self._faults.copy().values()), None)

    @property
    def is_checkpoint_due(self) -> bool:
        turns = self.position.turns - self._ledger.checkpointed.turns
        is_due = self._bytes > _CHECKPOINT_BYTES or turns > _CHECKPOINT_TURNS or self._work > _CHECKPOINT_WORK
        return is_due and not (self._writer and self._writer.is_alive())

    def add(self, turn: Turn, outputs: Outputs, size: int, seconds: float) -> None:
        """A turn with no outputs waits for the next commit, as nobody has seen its effect."""
        self.position = Position(self.position.turns + 1, turn.seq, turn.now)
        self._bytes, self._work = self._bytes + size, self._work + seconds
        self._uncommitted.append(turn)
        if outputs.is_due:
            self._insist("the ledger", lambda: self._ledger.commit(outputs, self._uncommitted, self.position))
            self._uncommitted = []
            self.on_alerts()
        elif (pending := self.position.turns - self._ledger.checkpointed.turns) < len(self._uncommitted):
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
        self._bytes, self._work = 0, 0.0

    def _write(self, checkpoint: Checkpoint, position: Position, outputs: Outputs | None) -> None:
        memory.release()  # first too, as this is the daemon's peak
        self._insist(
            "the checkpoint",
            partial(self._ledger.commit_checkpoint, checkpoint, position, outputs),
        )
        memory.release()
        with suppress(sqlite3.Error):  # on a full disk it waits for the next checkpoint
            self._journal.trim(position.seq, keep_receipts=WINDOW)

    def _insist(self, what: str, write: Callable[[], None]) -> None:
        """The engine cannot take a turn back, so this tries until it succeeds or the daemon stops."""
        while True:
            try:
                write()
            except (sqlite3.Error, OSError) as error:
                if what not in self._faults:
                    log.error(
                        "%s cannot be written, so events stay in the journal until it can: %s", what, error
                    )
                self._faults[what] = f"{what} cannot be written: {error}"
                if self.is_stopping:
                    raise Error(f"stopped with no checkpoint, as {self._faults[what]}") from None
                time.sleep(0.2)
            else:
                self._faults.pop(what, None)
                return
