"""The thread that runs the pipeline over the journal."""

import asyncio
import json
import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, NamedTuple, TypeVar

from ettflow._core import Outputs, Pipeline
from ettflow.daemon.config import Config
from ettflow.daemon.engine.host import Host
from ettflow.daemon.engine.recorder import Recorder
from ettflow.daemon.mqtt.receipts import WINDOW
from ettflow.daemon.settings.values import MEGABYTE
from ettflow.daemon.state.journal import Journal
from ettflow.daemon.state.ledger import Ledger, Position, Turn
from ettflow.daemon.system.logs import log
from ettflow.errors import ModelFileError, OptionError
from ettflow.support.atomic import write_atomically

T = TypeVar("T")

_MAX_TURN_BYTES = MEGABYTE // 2
# What an entry costs beside its messages, so that a backlog of tiny ones is bounded too.
_ENTRY_BYTES = 256


class _Due(NamedTuple):
    turn: Turn
    size: int


class _Call(NamedTuple):
    function: Callable[[], Any]
    outcome: Future[Any]


class Worker:
    """Only this thread touches the pipeline. Others read its latest figures, or ask through `call`."""

    def __init__(self, journal: Journal, ledger: Ledger, config: Config, host: Host) -> None:
        self.recovered: Future[None] = Future()
        self.stopped: Future[None] = Future()
        self.backlog = 0
        self._journal, self._ledger, self._host, self._config = journal, ledger, host, config
        self._queue: deque[_Due | _Call] = deque()
        self._changed = threading.Condition()
        self._stop_by: float | None = None
        # Until the stored state is recovered this is an empty one, which shows that the spec is sound.
        self._adopt(host.build(config.spec))
        self._committed, position = ledger.turns(), ledger.checkpointed
        if self._committed:
            position = Position(position.turns + len(self._committed), *self._committed[-1][:2])
        self.recorder = Recorder(journal, ledger, position)
        if journal.last_seq < position.seq:
            raise ModelFileError(f"the journal in {config.state_dir} is missing, or older than the ledger")
        self._submitted = position.seq
        for seq, ended, size in journal.sizes(position.seq):
            self.submit(Turn(seq, ended, tuple(config.streams), catching_up=True), size)

    @property
    def now(self) -> int:
        return self.recorder.position.now

    def start(self) -> None:
        # A daemon thread, since a hook may hang in it.
        threading.Thread(target=self._run, name="engine", daemon=True).start()

    def stop(self, seconds: float) -> None:
        """Works on what is queued for at most this long, and writes a checkpoint."""
        with self._changed:
            self._stop_by = time.monotonic() + seconds
            self.recorder.is_stopping = True
            self._changed.notify()

    def submit(self, turn: Turn, size: int) -> None:
        with self._changed:
            size += _ENTRY_BYTES if turn.seq > self._submitted else 0
            self._submitted = turn.seq
            self.backlog += size
            if not size and self._queue and isinstance(last := self._queue[-1], _Due):
                self._queue[-1] = _Due(_joined(last.turn, turn), last.size)
            else:
                self._queue.append(_Due(turn, size))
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
            if self._ledger.checkpointed.seq < self.recorder.position.seq:
                self._checkpoint()
            self._journal.shrink(self.recorder.position.seq, keep_receipts=WINDOW)

        self._journal.release_reserve()  # now, as the engine may be waiting for room already
        outcome: Future[None] = Future()
        with self._changed:
            self._queue.append(_Call(free, outcome))
            self._changed.notify()
        return outcome

    # The next three are for `call`. Each ends in a checkpoint, which is why replay never meets them.

    def reconfigure(self, config: Config) -> None:
        """Goes on under another spec, with all the state that still fits. An error changes nothing."""
        self._adopt(self._host.build(config.spec, self.pipeline.checkpoint().to_bytes()))
        self._config = config
        self._checkpoint()

    def accept(self, alert: dict[str, Any]) -> None:
        if alert["kind"] != "anomaly" or alert["source"] not in self._config.detectors:
            raise OptionError("only a finding of one of the configured detectors can be accepted")
        self.pipeline.accept(alert["source"], json.dumps({**alert["data"], "kind": alert["output"]}))
        self._checkpoint()

    def replay(self, after: int, last: int) -> dict[str, int]:
        """Handles a range of dead letters again. Those that fail again become new ones."""
        replayed = failed = 0
        while letters := self._ledger.dead_letters_to_replay(after, last):
            self._report(outputs := self.pipeline.replay(list(letters.items()), self.now))
            self._checkpoint(outputs)
            after, replayed, failed = (
                max(letters),
                replayed + len(outputs.replayed),
                failed + len(outputs.dead_letters),
            )
        return {"replayed": replayed, "failed": failed}

    def count_tokens(self) -> None:
        """For `call` too. It is apart from the other figures, as it visits every key."""
        self.pipeline.count_tokens()
        self.figures = self.pipeline.figures()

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
        try:
            if checkpoint := self._ledger.checkpoint():
                checkpoint = self._caught_up(checkpoint) if self._committed else checkpoint
                self._adopt(self._host.build(self._config.spec, checkpoint))
        except ModelFileError as error:
            raise ModelFileError(
                f"the checkpoint in {self._config.state_dir} cannot be read: {error}"
            ) from None
        del checkpoint
        self._checkpoint()

    def _caught_up(self, checkpoint: bytes) -> bytes:
        """Replays the committed turns, under the spec that was in force. Their outputs are stored already."""
        try:
            pipeline = Pipeline.resume(checkpoint, self._host)
        except OptionError as error:
            log.warning("recovering under the new configuration, as the old one fails: %s", error)
            self._adopt(pipeline := self._host.build(self._config.spec, checkpoint))
        seq, turns, self._committed = self._ledger.checkpointed.seq, self._committed, []
        for turn in turns:
            pipeline.turn(self._journal.entries(seq, turn.seq), *turn[1:])
            seq = turn.seq
        return pipeline.checkpoint().to_bytes()

    def _adopt(self, pipeline: Pipeline) -> None:
        for name, model in pipeline.take_displaced():
            write_atomically(path := self._config.state_dir / f"{name}.replaced.ett", model)
            log.info(
                "detector %s: its model has changed, and the new one takes over. The old is in %s", name, path
            )
        self.pipeline, self.warnings = pipeline, pipeline.warnings()
        self._report(pipeline.built)

    def _report(self, outputs: Outputs) -> None:
        self.figures, self.summaries = self.pipeline.figures(), self.pipeline.summaries()
        for is_warning, kind, subject, text in outputs.notes:
            log.log(
                logging.WARNING if is_warning else logging.INFO,
                "%s",
                text,
                extra={"subject": (kind, subject)},
            )

    def _next(self) -> _Due | _Call | None:
        """Joins what has queued up into one turn, so that the cost of an event falls as load rises."""
        with self._changed:
            self._changed.wait_for(lambda: self._queue or self._stop_by)
            if self._stop_by and time.monotonic() > self._stop_by:
                return None
            task = self._queue.popleft() if self._queue else None
            while isinstance(task, _Due) and self._queue and isinstance(due := self._queue[0], _Due):
                if task.size and task.size + due.size > _MAX_TURN_BYTES:
                    break
                self._queue.popleft()
                task = _Due(_joined(task.turn, due.turn), task.size + due.size)
            return task

    def _take(self, due: _Due) -> None:
        began, turn = time.monotonic(), due.turn._replace(now=max(due.turn.now, self.now))
        outputs = self.pipeline.turn(self._journal.entries(self.recorder.position.seq, turn.seq), *turn[1:])
        self._report(outputs)
        self.recorder.add(turn, outputs, due.size, time.monotonic() - began)
        with self._changed:
            self.backlog -= due.size
        if self.recorder.is_checkpoint_due:
            self.recorder.begin_checkpoint(self.pipeline.checkpoint())

    def _checkpoint(self, outputs: Outputs | None = None) -> None:
        self.recorder.checkpoint(self.pipeline.checkpoint(), outputs)


def _joined(earlier: Turn, later: Turn) -> Turn:
    if not earlier.unheard or earlier.unheard == later.unheard:
        return later
    return later._replace(unheard=tuple(dict.fromkeys(earlier.unheard + later.unheard)))
