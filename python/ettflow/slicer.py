"""Streams that arrive out of order, as slices in time order."""

import heapq
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from datetime import datetime, timedelta
from itertools import count, groupby
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ettflow import snapshots, tables
from ettflow.errors import DataError, OptionError
from ettflow.stacking import in_time_order, stack
from ettflow.storage import Saved
from ettflow.times import TimeReader, duration_nanos

Instant = int | datetime
"""Nanoseconds since 1970, as `time.time_ns()` gives, or a datetime."""

_NO_TIME = -(2**63)


@dataclass(frozen=True)
class Stream:
    """How long a `Slicer` waits for one stream."""

    lateness: timedelta | str = "0s"
    """How far behind the stream's latest event another may be."""
    idle_after: timedelta | str | None = None
    """The silence after which it holds nothing back. With None it is always waited for."""
    recorded: bool = False
    """Whether its times have nothing to do with the clock, as in a replay."""


class Slicer:
    """Buffers named streams, and releases their rows in time order up to the watermark.

    The watermark is the least, over the streams that are not idle, of the latest time seen less that
    stream's lateness. The caller supplies the clock as `now`, so the same calls always give the same slices.

    >>> slicer = Slicer({"doors": Stream(lateness="5s", recorded=True)}, time="ts")
    >>> late = slicer.push("doors", {"ts": [12, 10, 20, 17]})
    >>> slicer.release()["doors"].to_pydict()
    {'ts': [10, 12]}
    >>> slicer.push("doors", {"ts": [16, 14]}).to_pydict()  # what comes back is late
    {'ts': [14]}
    >>> slicer.flush()["doors"].to_pydict()
    {'ts': [16, 17, 20]}
    """

    def __init__(
        self,
        streams: Mapping[str, Stream],
        time: str,
        *,
        time_unit: str = "s",
        time_format: str | None = None,
        timezone: str = "UTC",
    ) -> None:
        if not isinstance(streams, Mapping) or not streams:
            raise OptionError("streams must map at least one name to a Stream")
        self._time = time
        self._reader = TimeReader(time_unit, time_format, timezone)
        self._columns = tables.Columns(times=(time,), reader=self._reader, all=True)
        self._feeds = {name: _Feed(name, stream) for name, stream in streams.items()}
        self._buffers = {name: _Buffer() for name in streams}
        self._live = [feed for feed in self._feeds.values() if feed.live]
        self._needs_clock = any(feed.live or feed.idle_after is not None for feed in self._feeds.values())
        self._watermark: int | None = None

    @property
    def watermark(self) -> int | None:
        """The time, in nanoseconds, up to which rows have been released. It never goes back."""
        return self._watermark

    @property
    def buffered(self) -> int:
        """The number of rows that are waiting."""
        return sum(buffer.rows for buffer in self._buffers.values())

    def push(self, stream: str, data: tables.Data, now: Instant | None = None) -> pa.Table:
        """Takes rows of one stream. Gives back those that are behind the watermark, or have no time."""
        feed, now = self._feed(stream), self._clock(now)
        table = tables.selectable(tables.to_table(data, self._columns))
        if len(set(table.schema.names)) < table.num_columns:
            raise DataError(f"two columns have one name, among {tables.listed(table.schema.names)}")
        nanos = self._reader.nanos(tables.column(table, self._time), self._time)
        if not len(table):
            return table
        times = (nanos.fill_null(_NO_TIME) if nanos.null_count else nanos).to_numpy()
        latest = int(times.max())
        feed.hear(now, latest=None if latest == _NO_TIME else latest)
        late = times < (_NO_TIME + 1 if self._watermark is None else self._watermark)
        if not late.any():
            self._buffers[stream].add(table, times)
            return table.slice(0, 0)
        self._buffers[stream].add(table.filter(~late), times[~late])
        return table.filter(late)

    def promise(self, stream: str, time: Instant, now: Instant | None = None) -> None:
        """Says that no row earlier than `time` will come, as a heartbeat does."""
        self._feed(stream).hear(self._clock(now), promised=self._instant(time, "time"))

    def hold(self, stream: str, now: Instant) -> None:
        """Says that nobody has listened to this stream since the last call, so that it was not silent.

        Call it before each `release` while the stream is disconnected or blocked, and after a restart.
        """
        self._feed(stream).hold(self._clock(now))

    def release(self, now: Instant | None = None) -> dict[str, pa.Table]:
        """Moves the watermark, and gives the rows up to it, sorted, for each stream that has any."""
        now = self._clock(now)
        for feed in self._feeds.values():
            feed.listen(now)
        marks = [feed.mark(now) for feed in self._feeds.values() if not feed.idle]
        if None in marks:  # a stream that is waited for has yet to speak
            return self._release_to(None)
        mark = min(_known(marks)) if marks else self._idle_mark(now)
        return self._release_to(min(mark, now) if self._live and mark is not None else mark)

    def flush(self) -> dict[str, pa.Table]:
        """Gives every waiting row, and moves the watermark to the last of them."""
        return self._release_to(_greatest(buffer.last_time() for buffer in self._buffers.values()))

    def snapshot(self) -> bytes:
        """The watermark, the progress of each stream and the waiting rows."""
        runs = [(name, run) for name, buffer in self._buffers.items() for run in buffer.runs()]
        options = {
            "watermark": self._watermark,
            "progress": {name: asdict(feed.progress) for name, feed in self._feeds.items()},
            "runs": [name for name, _ in runs],
        }
        sections = {str(index): snapshots.pack(run) for index, (_, run) in enumerate(runs)}
        return Saved("slicer", options, sections).to_bytes()

    def restore(self, snapshot: bytes) -> None:
        """Goes on from a snapshot, with this slicer's options.

        Rows of a stream that it no longer has are still released, under their old name.
        """
        buffers = {name: _Buffer() for name in self._feeds}
        with snapshots.reading(snapshot, "slicer") as saved:
            watermark = _whole(saved.options["watermark"])
            progress = {name: _Progress.of(fields) for name, fields in saved.options["progress"].items()}
            for index, name in enumerate(saved.options["runs"]):
                buffers.setdefault(name, _Buffer()).add_run(snapshots.unpack(saved.section(str(index))))
        self._watermark, self._buffers = watermark, buffers
        for name, feed in self._feeds.items():
            feed.progress = progress.get(name, _Progress())

    def __repr__(self) -> str:
        return f"<Slicer of {tables.listed(self._feeds)}: {self.buffered} rows waiting>"

    def _idle_mark(self, now: int) -> int | None:
        """With every stream idle, their last rows go, and live time goes on from the last event."""
        last = _greatest(feed.progress.reached for feed in self._feeds.values())
        spoken = [
            (at, feed.progress.quiet) for feed in self._live if (at := feed.progress.reached) is not None
        ]
        if not spoken:
            return last
        reached, quiet = max(spoken)
        return _greatest((last, min(reached + quiet, now) - max(feed.lateness for feed in self._live)))

    def _release_to(self, mark: int | None) -> dict[str, pa.Table]:
        self._watermark = watermark = _greatest((self._watermark, mark))
        if watermark is None:
            return {}
        return {
            name: buffer.pop(watermark) for name, buffer in self._buffers.items() if buffer.due(watermark)
        }

    def _feed(self, stream: str) -> "_Feed":
        if stream not in self._feeds:
            raise OptionError(f"there is no stream {stream!r}; the streams are {tables.listed(self._feeds)}")
        return self._feeds[stream]

    def _clock(self, now: Instant | None) -> int:
        return 0 if now is None and not self._needs_clock else self._instant(now, "now")

    def _instant(self, value: object, name: str) -> int:
        if isinstance(value, int | np.integer):
            return int(value)
        if isinstance(value, datetime):
            return self._reader.instant(value)
        raise OptionError(f"{name} must be a datetime, or nanoseconds as from time.time_ns(), not {value!r}")


@dataclass(slots=True)
class _Progress:
    """How far one stream has come. All in nanoseconds."""

    latest: int | None = None
    promised: int | None = None
    reached: int | None = None
    """The later of those two, but on a live stream no later than the clock when it was last heard."""
    checked: int | None = None
    """The clock, when the two spans below were brought up to date."""
    silent: int = 0
    """Since it was last heard or held: this makes it idle."""
    quiet: int = 0
    """Since it was last heard, less the time that it was held: this moves time on."""

    @classmethod
    def of(cls, fields: Mapping[str, object]) -> "_Progress":
        instants = (_whole(fields[name]) for name in ("latest", "promised", "reached", "checked"))
        latest, promised, reached, checked = instants
        return cls(
            latest, promised, reached, checked, _whole(fields["silent"]) or 0, _whole(fields["quiet"]) or 0
        )


class _Feed:
    """One stream's say in the watermark."""

    def __init__(self, name: str, stream: Stream) -> None:
        if not isinstance(stream, Stream):
            raise OptionError(f"stream {name!r} must be a Stream, not {stream!r}")
        self.live = not stream.recorded
        self.lateness = duration_nanos(stream.lateness, "lateness")
        self.idle_after = (
            None if stream.idle_after is None else duration_nanos(stream.idle_after, "idle_after")
        )
        self.progress = _Progress()

    @property
    def idle(self) -> bool:
        return self.idle_after is not None and self.progress.silent >= self.idle_after

    def hear(self, now: int, latest: int | None = None, promised: int | None = None) -> None:
        latest = _greatest((self.progress.latest, latest))
        promised = _greatest((self.progress.promised, promised))
        self.progress = _Progress(latest, promised, self._capped(_greatest((latest, promised)), now), now)

    def hold(self, now: int) -> None:
        self.progress.checked, self.progress.silent = now, 0

    def listen(self, now: int) -> None:
        progress = self.progress
        # Spans are summed, not taken from a starting point, so that a clock that is set back stalls nothing.
        if progress.checked is not None and now > progress.checked:
            progress.silent += now - progress.checked
            progress.quiet += now - progress.checked
        progress.checked = now

    def mark(self, now: int) -> int | None:
        # The cap comes before the lateness, or one fast device would use up the others' allowance.
        latest = self._capped(self.progress.latest, now)
        promised = self._capped(self.progress.promised, now)
        return _greatest((None if latest is None else latest - self.lateness, promised))

    def _capped(self, time: int | None, now: int) -> int | None:
        return min(time, now) if self.live and time is not None else time


class _Piece(NamedTuple):
    """What is left of one push, sorted."""

    first_time: int
    arrival: int
    table: pa.Table
    times: NDArray[np.int64]
    allocated: int
    """The number of rows whose memory it keeps alive."""


class _Buffer:
    """One stream's waiting rows: a heap of pieces, so that a release touches only those that are due."""

    def __init__(self) -> None:
        self.rows = 0
        self._pieces: list[_Piece] = []
        self._arrivals = count()

    def add(self, table: pa.Table, times: NDArray[np.int64]) -> None:
        if len(times):
            table, times = in_time_order(table, times)
            heapq.heappush(
                self._pieces, _Piece(int(times[0]), next(self._arrivals), table, times, len(times))
            )
            self.rows += len(times)

    def due(self, watermark: int) -> bool:
        return bool(self._pieces) and self._pieces[0].first_time <= watermark

    def pop(self, watermark: int) -> pa.Table:
        taken = []
        while self.due(watermark):
            piece = heapq.heappop(self._pieces)
            if piece.times[-1] > watermark:
                piece = self._split(piece, int(piece.times.searchsorted(watermark, "right")))
            taken.append(piece)
        table, times = (taken[0].table, taken[0].times) if len(taken) == 1 else _in_order(taken)
        self.rows -= len(times)
        return table

    def last_time(self) -> int | None:
        return _greatest(int(piece.times[-1]) for piece in self._pieces)

    def runs(self) -> list[pa.Table]:
        """A table for each run of pushes with the same columns, with the times as its last column."""
        runs = groupby(sorted(self._pieces, key=_arrival), key=lambda piece: piece.table.schema)
        return [
            table.append_column("", pa.array(times)) for table, times in (_in_order(run) for _, run in runs)
        ]

    def add_run(self, run: pa.Table) -> None:
        last = run.num_columns - 1
        self.add(run.remove_column(last), run.column(last).to_numpy().astype(np.int64, casting="safe"))

    def _split(self, piece: _Piece, cut: int) -> _Piece:
        """Gives the rows before `cut`, and puts back the rest."""
        table, times, allocated = piece.table.slice(cut), piece.times[cut:], piece.allocated
        if allocated > 4 * len(times) + 64:  # a few rows from the future must not pin a large batch
            table, times, allocated = table.take(np.arange(len(times))), times.copy(), len(times)
        heapq.heappush(self._pieces, _Piece(int(times[0]), piece.arrival, table, times, allocated))
        return piece._replace(table=piece.table.slice(0, cut), times=piece.times[:cut])


def _arrival(piece: _Piece) -> int:
    return piece.arrival


def _in_order(pieces: Iterable[_Piece]) -> tuple[pa.Table, NDArray[np.int64]]:
    pieces = sorted(pieces, key=_arrival)
    table = stack([piece.table for piece in pieces]).combine_chunks()
    return in_time_order(table, np.concatenate([piece.times for piece in pieces]))


def _known(times: Iterable[int | None]) -> list[int]:
    return [time for time in times if time is not None]


def _greatest(times: Iterable[int | None]) -> int | None:
    return max(_known(times), default=None)


def _whole(value: object) -> int | None:
    if value is None or isinstance(value, int):
        return value
    raise TypeError(f"{value!r} is not a whole number")
