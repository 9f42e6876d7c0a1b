"""One bucket of a streaming query: a slicer and a detector, kept in Spark's checkpoint."""

import json
import logging
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Self

import pyarrow as pa
from pyspark.sql.streaming.stateful_processor import (
    ExpiredTimerInfo,
    StatefulProcessor,
    StatefulProcessorHandle,
    TimerValues,
)

from ettflow import _core
from ettflow.engines import Result
from ettflow.errors import OptionError
from ettflow.shaping import Slicer, Stream
from ettflow.shaping.specs import duration_nanos
from ettflow.spark.job import Job, timestamp
from ettflow.spark.parcels import Share, unwrap

_KIND = "spark bucket"
_STREAM = "events"
_MILLISECOND = 10**6
_LONGEST_TICK = 10 * 10**9

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Timing:
    """The durations of a streaming query, in nanoseconds."""

    lateness: int
    idle_after: int | None
    forget_after: int | None

    @classmethod
    def of(
        cls,
        lateness: timedelta | str | None,
        idle_after: timedelta | str | None,
        forget_after: timedelta | str | None,
    ) -> Self:
        if lateness is None:
            raise OptionError("a stream needs lateness: how far behind the latest event another may be")
        return cls(
            duration_nanos(lateness, "lateness"),
            None if idle_after is None else duration_nanos(idle_after, "idle_after"),
            None if forget_after is None else duration_nanos(forget_after, "forget_after"),
        )

    def stream(self) -> Stream:
        return Stream(f"{self.lateness}ns", None if self.idle_after is None else f"{self.idle_after}ns")


class Bucket:
    """The state of one bucket. It knows nothing of Spark."""

    def __init__(self, job: Job, timing: Timing, snapshot: bytes | None) -> None:
        self._job, self._timing = job, timing
        self._detector = self._job.detector()
        options = self._detector.options
        reading = {name: options[name] for name in ("time_unit", "time_format", "timezone")}
        self._slicer = Slicer({_STREAM: self._timing.stream()}, options["time"], **reading)
        if snapshot is not None:
            self._restore(snapshot)

    @property
    def waiting(self) -> bool:
        """Whether the passing of time alone may still give a result."""
        return bool(self._slicer.buffered or (self._job.verb == "monitor" and self._detector.live_keys))

    def take(self, share: Share, now: int) -> pa.Table:
        results = []
        if share.events is not None and len(late := self._slicer.push(_STREAM, share.events, now)):
            results.append(self._job.run(self._detector, late))
        if share.latest is not None:
            self._slicer.promise(_STREAM, min(share.latest, now) - self._timing.lateness, now)
        return self._job.rows([*results, *self._release(now)])

    def snapshot(self) -> bytes:
        header = json.dumps({"buckets": self._job.buckets, "verb": self._job.verb})
        sections = {"slicer": self._slicer.snapshot(), "detector": self._detector.to_bytes()}
        return _core.seal(_KIND, header, sections)

    def _release(self, now: int) -> Iterator[Result]:
        for events in self._slicer.release(now).values():
            yield self._job.run(self._detector, events)
        if (watermark := self._slicer.watermark) is not None:
            yield self._detector.advance(timestamp(watermark))
            if self._timing.forget_after is not None:
                self._detector.forget(before=timestamp(watermark - self._timing.forget_after))

    def _restore(self, snapshot: bytes) -> None:
        """Its two sections are files with versions of their own, which are migrated as they open."""
        version, text, sections = _core.unseal(snapshot, _KIND)
        header = json.loads(text)
        if header["buckets"] != self._job.buckets:
            raise OptionError(
                f"this checkpoint was made with buckets={header['buckets']}, not {self._job.buckets}"
            )
        self._slicer.restore(sections["slicer"])
        # Version 1 hid the verb in a hash. The tokens of another are idle, and do no harm.
        has_same_verb = version == 1 or header["verb"] == self._job.verb
        if not (has_same_verb and self._detector.resume(sections["detector"])):
            _log.warning("The model differs from the checkpoint's. It takes over, with no tokens.")


class BucketProcessor(StatefulProcessor):
    """Loads, runs and stores a `Bucket` whenever Spark has parcels for it, or its timer is due."""

    def __init__(self, job: Job, timing: Timing) -> None:
        self._job, self._timing = job, timing

    def init(self, handle: StatefulProcessorHandle) -> None:
        self._handle = handle
        self._state = handle.getValueState("bucket", "snapshot binary")

    def handleInputRows(self, key: Any, rows: Iterator[Any], timerValues: TimerValues) -> Iterator[Any]:
        parcels = [parcel for frame in rows for parcel in frame.to_dict("records")]
        return self._step(unwrap(parcels), int(parcels[0]["now"]) * 1000)

    def handleExpiredTimer(
        self, key: Any, timerValues: TimerValues, expiredTimerInfo: ExpiredTimerInfo
    ) -> Iterator[Any]:
        return self._step(Share(None, None), timerValues.getCurrentProcessingTimeInMs() * _MILLISECOND)

    def _step(self, share: Share, now: int) -> Iterator[Any]:
        stored = self._state.get()
        bucket = Bucket(self._job, self._timing, None if stored is None else bytes(stored[0]))
        rows = bucket.take(share, now)
        self._state.update((bucket.snapshot(),))
        if (idle_after := self._timing.idle_after) is not None:
            for timer in list(self._handle.listTimers()):
                self._handle.deleteTimer(timer)
            if bucket.waiting:
                self._handle.registerTimer((now + min(idle_after, _LONGEST_TICK)) // _MILLISECOND + 1)
        return iter([rows.to_pandas(integer_object_nulls=True)] if len(rows) else [])
