"""Streams that arrive out of order, as slices in time order."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from datetime import datetime, timedelta
from functools import partial
from numbers import Integral
from typing import Any

import pyarrow as pa

from ettflow import _core, tables
from ettflow.data.arrays import selectable, to_batch
from ettflow.data.derived import joined_name
from ettflow.data.times import TimeReader
from ettflow.errors import OptionError
from ettflow.shaping.specs import to_json
from ettflow.shaping.steps import Names
from ettflow.support.checks import whole_number
from ettflow.support.wording import listed

Instant = int | datetime
"""Nanoseconds since 1970, as `time.time_ns()` gives, or a datetime."""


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
    `time_unit`, `time_format` and `timezone` say how to read the column `time`, as for a `Detector`.

    >>> slicer = Slicer({"doors": Stream(lateness="5s", recorded=True)}, time="ts")
    >>> late = slicer.push("doors", {"ts": [12, 10, 20, 17]})
    >>> slicer.release()["doors"].to_pydict()
    {'ts': [10, 12]}
    >>> slicer.push("doors", {"ts": [16, 14]}).to_pydict()  # what comes back is late
    {'ts': [14]}
    >>> slicer.flush()["doors"].to_pydict()
    {'ts': [16, 17, 20]}
    """

    def __init__(self, streams: Mapping[str, Stream], time: Names, **reading: Any) -> None:
        if not isinstance(streams, Mapping) or not streams:
            raise OptionError("streams must map at least one name to a Stream")
        for name, stream in streams.items():
            if not isinstance(stream, Stream):
                raise OptionError(f"stream {name!r} must be a Stream, not {stream!r}")
        self._time, self._reader = joined_name(time), TimeReader(**reading)
        self._columns = tables.Columns(times=(self._time,), reader=self._reader, all=True)
        self._core = _core.Slicer(to_json({name: asdict(stream) for name, stream in streams.items()}))
        self._arguments = dict(streams), time, reading

    @property
    def watermark(self) -> int | None:
        """The time, in nanoseconds, up to which rows have been released. It never goes back."""
        return self._core.watermark

    @property
    def buffered(self) -> int:
        """The number of rows that are waiting."""
        return self._core.buffered

    def push(self, stream: str, data: tables.Data, now: Instant | None = None) -> pa.Table:
        """Takes rows of one stream. Gives back those that are behind the watermark, or have no time."""
        rows = to_batch(selectable(tables.to_table(data, self._columns)))
        return self._core.push(stream, rows, self._time, self._reader.core, self._clock(now))

    def promise(self, stream: str, time: Instant, now: Instant | None = None) -> None:
        """Says that no row earlier than `time` will come, as a heartbeat does."""
        self._core.promise(stream, self._instant(time, "time"), self._clock(now))

    def hold(self, stream: str, now: Instant) -> None:
        """Says that nobody has listened to this stream since the last call, so that it was not silent.

        Call it before each `release` while the stream is disconnected or blocked, and after a restart.
        """
        self._core.hold(stream, self._clock(now))

    def release(self, now: Instant | None = None) -> dict[str, pa.Table]:
        """Moves the watermark, and gives the rows up to it, sorted, for each stream that has any."""
        return dict(self._core.release(self._clock(now)))

    def flush(self) -> dict[str, pa.Table]:
        """Gives every waiting row, and moves the watermark to the last of them."""
        return dict(self._core.flush())

    def snapshot(self) -> bytes:
        """The watermark, the progress of each stream and the waiting rows."""
        return self._core.snapshot()

    def restore(self, snapshot: bytes) -> None:
        """Goes on from a snapshot, with this slicer's options.

        Rows of a stream that it no longer has are still released, under their old name.
        """
        self._core.restore(snapshot)

    def __reduce__(self) -> tuple[Any, ...]:
        streams, time, reading = self._arguments
        return partial(type(self), **reading), (streams, time), self.snapshot()

    def __setstate__(self, snapshot: bytes) -> None:
        self.restore(snapshot)

    def __repr__(self) -> str:
        return f"<Slicer of {listed(self._arguments[0])}: {self.buffered} rows waiting>"

    def _clock(self, now: Instant | None) -> int:
        return 0 if now is None and not self._core.needs_clock else self._instant(now, "now")

    def _instant(self, value: object, name: str) -> int:
        if isinstance(value, Integral):
            return whole_number(value, name, -(2**63))
        if isinstance(value, datetime):
            return self._reader.instant(value)
        raise OptionError(f"{name} must be a datetime, or nanoseconds as from time.time_ns(), not {value!r}")
