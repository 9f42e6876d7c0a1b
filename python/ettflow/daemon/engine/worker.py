"""The thread that runs the pipeline over the journal."""

import asyncio
import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Any, NamedTuple, TypeVar

from ettflow._core import Outputs, Pipeline
from ettflow.daemon.config import Config
from ettflow.daemon.engine.checkup import outputs_of
from ettflow.daemon.engine.host import Host
from ettflow.daemon.engine.recorder import Recorder
from ettflow.daemon.settings.values import MEGABYTE, SECOND
from ettflow.daemon.state.journal import Journal
from ettflow.daemon.state.ledger import Ledger, Turn
from ettflow.daemon.system.logs import log
from ettflow.errors import ModelFileError, OptionError

T = TypeVar("T")

_MAX_TURN_BYTES = MEGABYTE // 2
# What an entry costs beside its messages, so that a backlog of tiny ones is bounded too.
_ENTRY_BYTES = 256
# While events flow, the figures may be this many seconds old.
_FIGURES_AGE = 0.05


class _Due(NamedTuple):
    turn: Turn
    size: int

    def joined(self, later: "_Due") -> "_Due | None":
        """Both as one, unless that would be too large, or put something on the wrong side of a lapse."""
        is_large = later.size and self.size + later.size > _MAX_TURN_BYTES
        is_apart = self.turn.lapses != later.turn.lapses or self.turn.unheard != later.turn.unheard
        if (self.size and is_large) or (is_apart and (self.size or not self.turn.unheard)):
            return None
        unheard = tuple(dict.fromkeys(self.turn.unheard + later.turn.unheard))
        return _Due(later.turn._replace(unheard=unheard), self.size + later.size)


class _Call(NamedTuple):
    function: Callable[[], Any]
    outcome: Future[Any]


class Worker:
    """Only this thread touches the pipeline. Others read its latest figures, or ask through `call`."""

    def __init__(self, journal: Journal, ledger: Ledger, config: Config, host: Host) -> None:
        self.recovered: Future[None] = Future()
        self.stopped: Future[None] = Future()
        self.backlog = 0
        self.on_request: Callable[[str, bytes], object] = lambda topic, payload: None
        self._journal, self._ledger, self._host, self._config = journal, ledger, host, config
        self._queue: deque[_Due | _Call] = deque()
        self._changed = threading.Condition()
        self._stop_by: float | None = None
        # Until the stored state is recovered this is an empty one, which shows that the spec is sound.
        self._adopt(host.build(config.spec))
        self._committed, position, ledger.turns = ledger.turns, ledger.handled, []
        self.recorder = Recorder(journal, ledger, position)
        self.latest = Turn(position.seq, position.now, (), lapses=position.lapses)
        """The last turn that was submitted."""
        for entry in journal.unread:
            if entry.seq > position.seq:
                # An empty one says only how long we had been listening.
                is_heard = entry.is_empty and entry.lapses == self.latest.lapses
                unheard = () if is_heard else tuple(config.streams)
                turn = Turn(entry.seq, entry.ended, unheard, not is_heard, entry.lapses)
                self.submit(turn, 0 if entry.is_empty else entry.size)

    @property
    def lag(self) -> int:
        """How far it is behind the last turn that was submitted, in nanoseconds."""
        reached, latest = self.recorder.position, self.latest
        stepped = latest.lapses.stepped - reached.lapses.stepped
        return max(latest.now - stepped - reached.now, 0) if reached.now else 0

    @property
    def steady(self) -> int:
        """Now, on the clock that the retention goes by."""
        return self.latest.lapses.steady(self.latest.now)

    @property
    def outputs(self) -> dict[str, list[str] | None]:
        """What each source's alerts can be of, where that is known."""
        return outputs_of(self.summaries)

    def reached(self, source: str) -> int:
        """The time up to which it has handled events."""
        return next(
            (
                round(value * SECOND)
                for figure, value in self.figures
                if figure == ["watermark_seconds", source]
            ),
            0,
        )

    def start(self) -> None:
        # A daemon thread, since a hook may hang in it.
        threading.Thread(target=self._run, name="engine", daemon=True).start()

    def stop(self, seconds: float) -> None:
        """Works on what is queued for at most this long, and writes a checkpoint."""
        with self._changed:
            self._stop_by = time.monotonic() + seconds
            self.recorder.stopping.set()
            self._changed.notify()

    def submit(self, turn: Turn, size: int) -> None:
        with self._changed:
            size += _ENTRY_BYTES if size else 0
            self.latest = turn
            self.backlog += size
            last = self._queue[-1] if self._queue else None
            if not size and isinstance(last, _Due) and (joined := last.joined(_Due(turn, 0))):
                self._queue[-1] = joined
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

    async def revise(self, change: Callable[[Pipeline], Outputs]) -> None:
        """Makes a change that no turn describes. It ends in a checkpoint, so replay never meets it."""

        def revise() -> None:
            self._report(outputs := change(self.pipeline))
            self._checkpoint(outputs)

        await self.call(revise)

    def free_room(self) -> Future[None]:
        """For a full disk. A checkpoint lets the journal's space go too."""

        def free() -> None:
            self.recorder.make_room()
            if self._journal.holds(self.recorder.position.seq):
                self._checkpoint()

        outcome: Future[None] = Future()
        with self._changed:
            self._queue.append(_Call(free, outcome))
            self._changed.notify()
        return outcome

    # The next two are for `call`, and end in a checkpoint too.

    def reconfigure(self, config: Config) -> None:
        """Goes on under another spec, with all the state that still fits. An error changes nothing."""
        pipeline = self._host.build(config.spec, self.pipeline.checkpoint().to_bytes())
        self._config = config
        self._adopt(pipeline)
        self._begin()

    def replay(self, after: int, last: int) -> dict[str, int]:
        """Handles a range of dead letters again. Those that fail again become new ones."""
        replayed = failed = 0
        while letters := self._ledger.dead_letters_to_replay(after, last):
            *_, now, lapses = self.recorder.position
            self._report(outputs := self.pipeline.replay(list(letters.items()), now, lapses))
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
        self._publish()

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
                f"the checkpoint in {self._config.state_dir} cannot be read: {error}. Restore the directory "
                "from a backup, or move it away to start afresh"
            ) from None
        del checkpoint
        self._begin()

    def _begin(self) -> None:
        """Stores a pipeline that has just been built."""
        self._checkpoint(self.pipeline.built)
        active, now = self.pipeline.alarms(), self.recorder.position.now
        self.recorder.insist(
            "the ledger cannot be written", partial(self._ledger.alarms.agree_with, active, now, self.steady)
        )
        self.recorder.on_alerts()

    def _caught_up(self, checkpoint: bytes) -> bytes:
        """Replays the committed turns, under the spec that was in force. Their outputs are stored already."""
        try:
            pipeline = Pipeline.resume(checkpoint, self._host)
        except OptionError as error:
            log.warning("recovering under the new configuration, as the old one fails: %s", error)
            self._adopt(pipeline := self._host.build(self._config.spec, checkpoint))
        turns, self._committed = self._committed, []
        for turn in turns:
            self._turn(pipeline, turn)
        return pipeline.checkpoint().to_bytes()

    def _adopt(self, pipeline: Pipeline) -> None:
        self.pipeline, self.counters = pipeline, pipeline.counters()
        self._report(pipeline.built)

    def _publish(self) -> None:
        self.figures, self.summaries = self.pipeline.figures(), self.pipeline.summaries()
        self.warnings = self.pipeline.dead_ends() + self.pipeline.warnings()
        self.missing_fields = self.pipeline.missing_fields()
        self._published_at = time.monotonic()

    def _report(self, outputs: Outputs, *, may_wait: bool = False) -> None:
        if not may_wait or time.monotonic() - self._published_at > _FIGURES_AGE:
            self._publish()
        for name, why, model in outputs.replaced:
            keep = partial(self._ledger.shelf.keep, name, why, model, self._config.limits.keep_models)
            path = self.recorder.insist("a replaced model cannot be kept", keep)
            log.info("detector %s: %s, and the new one takes over. The old is in %s", name, why, path)
        for request in outputs.requests:
            self.on_request(*request)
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
                if not (joined := task.joined(due)):
                    break
                self._queue.popleft()
                task = joined
            return task

    def _turn(self, pipeline: Pipeline, turn: Turn) -> Outputs:
        entries = self.recorder.insist("the journal cannot be read", partial(self._journal.take, turn.seq))
        return pipeline.turn(entries, *turn[1:])

    def _take(self, due: _Due) -> None:
        began = time.monotonic()
        outputs = self._turn(self.pipeline, due.turn)
        self._report(outputs, may_wait=bool(due.size) and not outputs.is_due)
        self.recorder.add(due.turn, outputs, due.size, time.monotonic() - began, self.pipeline.checkpoint)
        with self._changed:
            self.backlog -= due.size
        if self.recorder.is_checkpoint_due:
            self.recorder.begin_checkpoint(self.pipeline.checkpoint())

    def _checkpoint(self, outputs: Outputs | None = None) -> None:
        self.recorder.checkpoint(self.pipeline.checkpoint(), outputs)
