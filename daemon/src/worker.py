"""The thread that runs the engine over the journal, and commits what comes of it."""

import asyncio
import sqlite3
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

from ettflow.daemon import logs, memory
from ettflow.daemon.config import MEGABYTE, Config, Plan
from ettflow.daemon.engine.engine import Engine
from ettflow.daemon.engine.outputs import Outputs
from ettflow.daemon.engine.parts import Parts, Shelf
from ettflow.daemon.journal import Journal
from ettflow.daemon.ledger import Checkpoint, Ledger, Step
from ettflow.daemon.logs import log
from ettflow.daemon.mqtt.receipts import WINDOW
from ettflow.errors import Error, ModelFileError, OptionError
from ettflow.storage import write_atomically

T = TypeVar("T")

_MAX_STEP_BYTES = MEGABYTE
# A step costs about a millisecond however few its events, so steps begin at least this many seconds apart.
_PACE = 0.003
# What an entry costs beside its messages, so that a backlog of tiny ones is bounded too.
_ENTRY_BYTES = 256
# A checkpoint is due after this much journal, this many steps, or this many seconds of work to replay.
_CHECKPOINT_BYTES = 32 * MEGABYTE
_CHECKPOINT_STEPS = 30_000
_CHECKPOINT_WORK = 10.0
# ...but the last of these waits until checkpoints take no more than this share of the work.
_CHECKPOINT_SHARE = 0.005


class _Due(NamedTuple):
    step: Step
    size: int


class _Call(NamedTuple):
    function: Callable[[], Any]
    outcome: Future[Any]


class Worker:
    """Only this thread touches the engine, but for reading its figures. Others ask through `call`."""

    def __init__(self, journal: Journal, ledger: Ledger, config: Config, parts: Parts) -> None:
        # Until the stored state is recovered this is an empty one, which shows that the plan is sound.
        self.engine = Engine(config.plan, parts)
        self.on_alerts: Callable[[], object] = lambda: None
        self.recovered: Future[None] = Future()
        self.stopped: Future[None] = Future()
        self.fault: str | None = None
        self.backlog = 0
        self._journal, self._ledger, self._parts, self._state_dir = journal, ledger, parts, config.state_dir
        self._queue: deque[_Due | _Call] = deque()
        self._changed = threading.Condition()
        self._stop_by: float | None = None
        self._stored = ledger.checkpoint(), ledger.steps()
        self._seq, self.now = next(filter(None, (*self._stored[1][-1:], self._stored[0])), (0, 0))[:2]
        self._uncommitted: list[Step] = []
        self._bytes = self._steps = 0
        self._work = self._checkpoint_took = 0.0
        if journal.last_seq < self._seq:
            raise ModelFileError(f"the journal in {config.state_dir} is missing, or older than the ledger")
        self._submitted = self._seq
        for seq, ended, size in journal.sizes(self._seq):
            self.submit(Step(seq, ended, tuple(config.streams), catching_up=True), size)

    def start(self) -> None:
        # A daemon thread, since a hook may hang in it.
        threading.Thread(target=self._run, name="engine", daemon=True).start()

    def stop(self, seconds: float) -> None:
        """Works on what is queued for at most this long, and writes a checkpoint."""
        with self._changed:
            self._stop_by = time.monotonic() + seconds
            self._changed.notify()

    def submit(self, step: Step, size: int) -> None:
        with self._changed:
            size += _ENTRY_BYTES if step.seq > self._submitted else 0
            self._submitted = step.seq
            self.backlog += size
            if not size and self._queue and isinstance(last := self._queue[-1], _Due):
                self._queue[-1] = _Due(_joined(last.step, step), last.size)
            else:
                self._queue.append(_Due(step, size))
            self._changed.notify()

    async def call(self, function: Callable[[], T]) -> T:
        """Runs a function in this thread, after the events that are stored by now."""
        outcome: Future[T] = Future()
        with self._changed:
            self._queue.append(_Call(function, outcome))
            self._changed.notify()
        return await asyncio.wrap_future(outcome)

    def free_journal(self) -> Future[None]:
        """Asks for a checkpoint, after which the journal's space goes back to the disk."""

        def free() -> None:
            self._ledger.empty_log()
            if self._bytes:
                self._checkpoint()
            self._journal.shrink(self._seq, keep_receipts=WINDOW)

        self._journal.release_reserve()  # now, as the engine may be waiting for room already
        outcome: Future[None] = Future()
        with self._changed:
            self._queue.append(_Call(free, outcome))
            self._changed.notify()
        return outcome

    # The next three are for `call`. Each ends in a checkpoint, which is why replay never meets them.

    def reconfigure(self, plan: Plan) -> None:
        """Goes on under another plan, with all the state that still fits. An error changes nothing."""
        self.engine = self._successor(plan, self.engine.shelved())
        self._checkpoint()

    def accept(self, alert: dict[str, Any]) -> None:
        if alert["kind"] != "anomaly" or alert["source"] not in self.engine.detections:
            raise OptionError("only a finding of one of the configured detectors can be accepted")
        self.engine.detections[alert["source"]].accept(alert)
        self._checkpoint()

    def replay(self, after: int, last: int) -> dict[str, int]:
        """Handles a range of dead letters again. Those that fail again become new ones."""
        replayed = failed = 0
        while letters := self._ledger.dead_letters_to_replay(after, last):
            outputs = self.engine.replay(letters, self.now)
            self._checkpoint(outputs)
            after, replayed, failed = (
                max(letters),
                replayed + len(outputs.replayed),
                failed + len(outputs.dead_letters),
            )
        return {"replayed": replayed, "failed": failed}

    def _run(self) -> None:
        try:
            self._recover()
            self.recovered.set_result(None)
            while task := self._next():
                if isinstance(task, _Due):
                    self._take(task)
                elif task.outcome.set_running_or_notify_cancel():
                    try:
                        task.outcome.set_result(task.function())
                    except Exception as error:
                        task.outcome.set_exception(error)
            self._checkpoint()
        except BaseException as error:
            self.stopped.set_exception(error)
        else:
            self.stopped.set_result(None)

    def _recover(self) -> None:
        """Replays under the plan that was in force, and only then changes to the configured one."""
        (checkpoint, steps), plan, self._stored = self._stored, self.engine.plan, (None, [])
        if checkpoint is None:
            self._checkpoint()
            return
        try:
            shelf, seq = Shelf.from_sections(checkpoint.sections), checkpoint.seq
        except ModelFileError as error:
            raise ModelFileError(f"the checkpoint in {self._state_dir} cannot be read: {error}") from None
        del checkpoint
        if steps:
            try:
                engine = Engine.resume(shelf, self._parts)
            except OptionError as error:
                log.warning("recovering under the new configuration, as the old one fails: %s", error)
                engine = self._successor(plan, shelf)
            with logs.replaying():
                for step in steps:
                    engine.step(self._journal.entries(seq, step.seq), *step[1:])
                    seq = step.seq
            shelf = engine.shelved()
            del engine
        self.engine = self._successor(plan, shelf)
        del shelf
        self._checkpoint()

    def _successor(self, plan: Plan, shelf: Shelf) -> Engine:
        engine = Engine(plan, self._parts, shelf)
        for name, detection in engine.detections.items():
            if detection.displaced:
                write_atomically(path := self._state_dir / f"{name}.replaced.ett", detection.displaced)
                log.info(
                    "detector %s: its model has changed, and the new one takes over. The old is in %s",
                    name,
                    path,
                )
                detection.displaced = None
        return engine

    def _next(self) -> _Due | _Call | None:
        """Joins what has queued up into one step, so that the cost of an event falls as load rises."""
        with self._changed:
            self._changed.wait_for(lambda: self._queue or self._stop_by)
            if self._stop_by and time.monotonic() > self._stop_by:
                return None
            task = self._queue.popleft() if self._queue else None
            while isinstance(task, _Due) and self._queue and isinstance(due := self._queue[0], _Due):
                if task.size and task.size + due.size > _MAX_STEP_BYTES:
                    break
                self._queue.popleft()
                task = _Due(_joined(task.step, due.step), task.size + due.size)
            return task

    def _take(self, due: _Due) -> None:
        began = time.monotonic()
        step = due.step._replace(now=max(due.step.now, self.now))
        outputs = self.engine.step(self._journal.entries(self._seq, step.seq), *step[1:])
        self._seq, self.now = step.seq, step.now
        self._uncommitted.append(step)
        self._work += time.monotonic() - began
        self._bytes, self._steps = self._bytes + due.size, self._steps + 1
        if outputs:
            self._commit(outputs, self._uncommitted)
        with self._changed:
            self.backlog -= due.size
        enough_work = self._work > max(_CHECKPOINT_WORK, self._checkpoint_took / _CHECKPOINT_SHARE)
        if enough_work or self._bytes > _CHECKPOINT_BYTES or self._steps > _CHECKPOINT_STEPS:
            self._checkpoint()
        if due.size:
            time.sleep(max(began + _PACE - time.monotonic(), 0))

    def _checkpoint(self, outputs: Outputs | None = None) -> None:
        began = time.monotonic()
        memory.release()
        outputs = outputs or Outputs(self.engine.counts)
        self._commit(outputs, Checkpoint(self._seq, self.now, self.engine.shelved().to_sections()))
        with suppress(sqlite3.Error):  # on a full disk it waits for the next checkpoint
            self._journal.trim(self._seq, keep_receipts=WINDOW)
        memory.release()
        self._bytes, self._steps, self._work = 0, 0, 0.0
        self._checkpoint_took = min(time.monotonic() - began, 1.0)

    def _commit(self, outputs: Outputs, progress: list[Step] | Checkpoint) -> None:
        """The engine cannot take a step back, so this tries until it succeeds or the daemon stops."""
        while True:
            try:
                self._ledger.commit(outputs, progress)
                break
            except sqlite3.Error as error:
                if not self.fault:
                    log.error(
                        "the ledger cannot be written, so events wait in the journal until it can: %s", error
                    )
                self.fault = f"the ledger cannot be written: {error}"
                if self._stop_by:
                    raise Error(f"stopped with no checkpoint, as {self.fault}") from None
                time.sleep(0.2)
        self.fault, self._uncommitted = None, []
        if outputs.alerts:
            self.on_alerts()


def _joined(earlier: Step, later: Step) -> Step:
    if not earlier.unheard or earlier.unheard == later.unheard:
        return later
    return later._replace(unheard=tuple(dict.fromkeys(earlier.unheard + later.unheard)))
