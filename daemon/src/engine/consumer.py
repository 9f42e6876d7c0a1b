"""What detectors and rules share: a slicer, each stream's steps, and the search for rows that fail."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping
from contextlib import ExitStack
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ettflow import slicer
from ettflow.daemon.config import MEGABYTE, SECOND
from ettflow.daemon.engine.chain import Chain
from ettflow.daemon.engine.hooks import HookError
from ettflow.daemon.engine.outputs import (
    OWN_COLUMNS,
    PAYLOAD,
    TIME,
    TOPIC,
    Figure,
    Moment,
    Outputs,
    devices,
)
from ettflow.daemon.engine.parts import Parts, Shelf
from ettflow.daemon.engine.streams import Stream
from ettflow.daemon.logs import event_log
from ettflow.errors import DataError, LimitError
from ettflow.stacking import or_nulls, with_column
from ettflow.times import TIMESTAMP

# With more rows than this waiting for the watermark, or more bytes as sent, they are handled at once.
MAX_BUFFERED = 250_000
MAX_BUFFERED_BYTES = 64 * MEGABYTE

Slices = dict[str, pa.Table]


class Consumer(ABC):
    """Each has its own watermark and its own copy of a stream's steps, so it waits for no other's streams."""

    def __init__(
        self,
        name: str,
        streams: Mapping[str, Stream],
        derived: Mapping[str, slicer.Stream],
        keys: list[str],
        text: Collection[str],
        forget_after: int,
        parts: Parts,
        shelf: Shelf,
    ) -> None:
        """`derived` streams come from rules. `keys` name a device, and hooks get `text` as text."""
        self.name, self.streams, self._keys, self._forget_after = name, streams, keys, forget_after
        self._chains = {
            stream.name: Chain(
                stream.options.preprocess,
                stream.options.classifier,
                TIME,
                {*text, *stream.text},
                parts,
                shelf / "streams" / stream.name,
            )
            for stream in streams.values()
        }
        self._inputs = {name: _waiting_for(stream) for name, stream in streams.items()} | dict(derived)
        # The live streams whose times come from devices' clocks.
        self._clocked = [name for name, s in streams.items() if s.options.time and s.options.clock == "live"]
        self.slicer = slicer.Slicer(self._inputs, TIME)
        self._buffered_bytes = 0
        if saved := shelf.get("slicer"):
            self.slicer.restore(saved)
            self._buffered_bytes = _sent_bytes(*self.slicer.flush().values())
            self.slicer.restore(saved)  # it shows its rows only by giving them up
        self._forgot_at: int | None = shelf.get("forgot_at")
        self._columns: dict[str, list[str]] = {}

    def _want(self, stream: str, fields: Iterable[str], everything: bool = False) -> None:
        chain = self._chains[stream]
        fields = [name for name in dict.fromkeys(chain.needs(fields)) if name not in OWN_COLUMNS]
        self.streams[stream].want(fields, self._keys, everything or chain.has_hook)
        if not (everything or chain.has_hook):
            self._columns[stream] = [*fields, PAYLOAD, TOPIC, TIME]

    def step(self, arrived: Slices, moment: Moment, outputs: Outputs) -> None:
        now, unheard, catching_up = moment
        late = {}
        for name in self._inputs:
            if name in arrived and len(behind := self._push(name, self._own(name, arrived[name]), now)):
                late[name] = behind.sort_by(TIME)
                outputs.counts["late_events", name, self.name] += len(behind)
                message = "%s: %d events of %s from %s came behind the watermark, and were handled at once"
                event_log.warning(message, self.name, len(behind), name, devices(behind, self._keys))
            if name in unheard:
                self.slicer.hold(name, now)
            elif name in self.streams and self.streams[name].options.time is None:
                self.slicer.promise(name, now, now)
        self._handle(late, outputs)
        before = self.slicer.watermark
        # In a backlog, one bad clock would take the watermark past all that has yet to come.
        waits = catching_up and any(name in unheard for name in self._clocked)
        if not waits or self._overfull:
            self._handle_released(self.slicer.release(now), outputs)
        if self._overfull:
            message = "%s: %d events of %d bytes are too much to wait for the watermark, and go ahead of it"
            event_log.warning(message, self.name, self.slicer.buffered, self._buffered_bytes)
            self._handle_released(self.slicer.flush(), outputs)
        if (watermark := self.slicer.watermark) is not None and watermark != before:
            self._advance(watermark, outputs)
            self._forget_silent(watermark, outputs)

    def _push(self, stream: str, rows: pa.Table, now: int) -> pa.Table:
        """Gives the late rows. A slow device that keeps talking must not keep time from going on."""
        watermark = self.slicer.watermark
        if (
            stream in self._clocked
            and watermark is not None
            and times_of({stream: rows})[0].max() < watermark
        ):
            return rows
        late = self.slicer.push(stream, rows, now)
        self._buffered_bytes += _sent_bytes(rows) - _sent_bytes(late)
        return late

    @property
    def _overfull(self) -> bool:
        return self.slicer.buffered > MAX_BUFFERED or self._buffered_bytes > MAX_BUFFERED_BYTES

    def _handle_released(self, slices: Slices, outputs: Outputs) -> None:
        self._buffered_bytes = (
            self._buffered_bytes - _sent_bytes(*slices.values()) if self.slicer.buffered else 0
        )
        self._handle(slices, outputs)

    def _own(self, stream: str, rows: pa.Table) -> pa.Table:
        wanted = self._columns.get(stream)
        if wanted is None or len(wanted) == rows.num_columns == len({*wanted, *rows.schema.names}):
            return rows
        return pa.table({name: or_nulls(rows, name) for name in wanted})

    def _handle(self, slices: Slices, outputs: Outputs) -> None:
        """A call that fails changes nothing, so halving a slice until it works finds the rows at fault."""
        for name in slices.keys() - self._inputs.keys():
            outputs.reject_rows(
                name, slices.pop(name), "unknown_stream", "it no longer reads this stream", self.name
            )
        pending = [slices] if slices else []
        while pending:
            part = pending.pop()
            try:
                with ExitStack() as undo:
                    result = self._process(
                        {name: self._prepared(name, rows, undo) for name, rows in part.items()}, undo
                    )
                    undo.pop_all()
            except Exception as error:  # what a hook returns can fail anywhere, in any way
                if sum(map(len, part.values())) > 1:
                    pending += reversed(_halves(part))
                else:
                    [(name, row)] = part.items()
                    outputs.reject_rows(name, row, _reason(error), str(error), self.name)
            else:
                self._report(result, outputs)

    def _prepared(self, stream: str, rows: pa.Table, undo: ExitStack) -> pa.Table:
        if not (chain := self._chains.get(stream)):
            return rows
        prepared = chain.preprocessor({"": self._own(stream, rows)})
        undo.callback(chain.preprocessor.undo)
        if TIME in prepared.schema.names:
            times = prepared[TIME]
            return prepared if times.type == TIMESTAMP else with_column(prepared, TIME, times.cast(TIMESTAMP))
        if len(prepared) not in (0, len(rows)):
            raise DataError(f"a hook that adds or drops rows must keep the column {TIME}")
        return prepared.append_column(TIME, rows[TIME][: len(prepared)])

    def _forget_silent(self, watermark: int, outputs: Outputs) -> None:
        """It scans every key, so it runs only ten times in each `forget_after`."""
        if self._forgot_at is None or watermark - self._forgot_at >= self._forget_after // 10:
            self._forgot_at, before = watermark, max(watermark - self._forget_after, -(2**62))
            freed = [chain.preprocessor.forget(before) for chain in self._chains.values()]
            outputs.counts["keys_forgotten", self.name] += max([self._forget(before), *freed])

    def gauges(self) -> dict[Figure, float]:
        gauges: dict[Figure, float] = {("buffered_events", self.name): self.slicer.buffered}
        if self.slicer.watermark is not None:
            gauges["watermark_seconds", self.name] = self.slicer.watermark / SECOND
        return gauges

    def save(self, shelf: Shelf) -> None:
        shelf.put(slicer=self.slicer.snapshot(), forgot_at=self._forgot_at)
        for name, chain in self._chains.items():
            chain.save(shelf / "streams" / name)

    @property
    @abstractmethod
    def summary(self) -> dict[str, Any]:
        """What the page says of it, beside its figures."""

    @abstractmethod
    def warnings(self) -> list[str]: ...

    @abstractmethod
    def _process(self, slices: Slices, undo: ExitStack) -> Any:
        """Handles rows, all or none, and gives something for `_report`."""

    @abstractmethod
    def _report(self, result: Any, outputs: Outputs) -> None: ...

    @abstractmethod
    def _advance(self, watermark: int, outputs: Outputs) -> None: ...

    @abstractmethod
    def _forget(self, before: int) -> int: ...


def _waiting_for(stream: Stream) -> slicer.Stream:
    options = stream.options
    if options.time is None:  # nothing can arrive in the past, so it is never waited for and never idle
        return slicer.Stream()
    return slicer.Stream(f"{options.lateness}ns", f"{options.idle_after}ns", options.clock == "recorded")


def _sent_bytes(*tables: pa.Table) -> int:
    """Unlike their size in memory, this is the same after a restart, so a replay cuts the same slices."""
    texts = (rows[name] for rows in tables if len(rows) for name in (PAYLOAD, TOPIC))
    return sum(pc.sum(pc.binary_length(text)).as_py() or 0 for text in texts)


def _reason(error: Exception) -> str:
    if isinstance(error, HookError):
        return "hook_error"
    return "limit" if isinstance(error, LimitError) else "bad_value"


def times_of(slices: Slices) -> list[Any]:
    return [rows[TIME].to_numpy().view(np.int64) for rows in slices.values()]


def _halves(slices: Slices) -> tuple[Slices, Slices]:
    times = times_of(slices)
    streams = np.repeat(np.arange(len(times)), [len(part) for part in times])
    earlier = np.concatenate(times).argsort(kind="stable")[: len(streams) // 2]
    return _cut(slices, np.bincount(streams[earlier], minlength=len(times)))


def split_at(slices: Slices, time: int) -> tuple[Slices, Slices]:
    """The rows before a time, and the rest."""
    return _cut(slices, [times.searchsorted(time) for times in times_of(slices)])


def _cut(slices: Slices, cuts: Iterable[int]) -> tuple[Slices, Slices]:
    parts = list(zip(slices.items(), cuts, strict=True))
    return (
        {name: rows.slice(0, cut) for (name, rows), cut in parts if cut},
        {name: rows.slice(cut) for (name, rows), cut in parts if cut < len(rows)},
    )
