"""Gives each decoded event its time, and drops a sender's retries."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ettflow import spellings, zones
from ettflow._core import edge
from ettflow.daemon import config
from ettflow.daemon.engine.outputs import TIME, TOPIC, Outputs, devices
from ettflow.daemon.engine.parts import Shelf
from ettflow.daemon.logs import event_log
from ettflow.errors import DataError
from ettflow.stacking import with_column
from ettflow.times import TIMESTAMP, TimeReader, duration_nanos

MAX_IDS = 1_000_000
# For hooks, which may read any field, this many become columns beside those that are named.
MAX_OTHER_FIELDS = 128
# Clocks that were never set start at 1970, 1980 or 2000.
_CLOCK_IS_SET = 978_307_200 * config.SECOND  # 2001
# From 1824 to 2115, so that no difference of two times, or time less a lateness, overflows.
_FARTHEST = 2**62
_ARRIVAL = "_arrival"
_BAD_CLOCKS = {
    "missing": "have no time",
    "unset": "have a time before 2001, as from an unset clock or a wrong time_unit",
    "future": "have a time beyond max_ahead in the future, as from a fast clock or a wrong time_unit",
}

Mask = NDArray[np.bool_]


class Stream:
    def __init__(self, name: str, options: config.Stream) -> None:
        self.name, self.options = name, options
        self._seen = edge.Seen()
        # The fields that were met but not asked for by name, in order. None unless a hook may read them.
        self._others: list[str] | None = None
        self._patterns = [pattern for pattern in options.patterns if pattern.fields]
        self._topic_fields = list(dict.fromkeys(name for p in self._patterns for name in p.fields))
        self._named = dict.fromkeys(filter(None, [options.time, *options.id, *self._topic_fields]))
        self._named |= dict.fromkeys(options.fields.values())
        self._keys = [*self._topic_fields, *options.id]
        self._unit = duration_nanos(f"1{options.time_unit}", "time_unit")

    @property
    def text(self) -> list[str]:
        """The fields that a hook gets as text, whatever they hold."""
        return [*self.options.text, *self._topic_fields]

    def want(self, fields: Iterable[str], keys: Iterable[str], everything: bool) -> None:
        """Asks for fields to become columns. `keys` are those that name a device."""
        self._named |= dict.fromkeys(fields)
        self._keys = [*keys, *self._keys]
        if everything and self._others is None:
            self._others = []

    @property
    def wanted(self) -> tuple[list[str], int]:
        """What the decoder needs: the fields, and how many more it may add."""
        fields = list(self._named | dict.fromkeys(self._others or ()))
        return fields, 0 if self._others is None else MAX_OTHER_FIELDS - len(self._others)

    def save(self, shelf: Shelf) -> None:
        shelf.put(seen=self._seen.snapshot(), others=self._others)

    def restore(self, shelf: Shelf) -> None:
        self._seen = edge.Seen(shelf.get("seen") if self.options.id else None)
        if self._others is not None:
            self._others = list(shelf.get("others") or ())

    def admit(self, decoded: pa.RecordBatch, now: int, outputs: Outputs, only: str | None) -> pa.Table:
        """The new events, with their times. With `only`, they are replayed for one reader: no retries."""
        rows = pa.Table.from_batches([decoded])
        if self._others is not None:
            self._others += decoded.schema.names[len(self.wanted[0]) : -3]
            if len(self._others) >= MAX_OTHER_FIELDS:  # one wide message must not use up the room for good
                del self._others[MAX_OTHER_FIELDS // 2 :]
                message = "stream %s has over %d fields, so hooks may miss some. Name theirs in `fields`"
                event_log.warning(message, self.name, MAX_OTHER_FIELDS)
        arrivals = decoded[_ARRIVAL].to_numpy()
        rows = self._with_topic_fields(rows.remove_column(rows.num_columns - 1))
        for name, path in self.options.fields.items():
            rows = with_column(rows, name, rows[path])
        times, timed, keep = arrivals, np.ones(len(rows), bool), np.ones(len(rows), bool)
        if self.options.time:
            times, timed = self._read_times(rows[self.options.time].chunk(0), now)
            keep = self._usable(rows, times, timed, outputs, only)
        if self.options.id and not only:
            keep &= self._new(rows, times, timed, keep, now, outputs)
        if self.options.time and self.options.clock == "live":
            times = self._corrected(rows, times, timed, keep, arrivals, outputs)
        rows = rows.append_column(TIME, pa.array(times, TIMESTAMP))
        rows = rows if keep.all() else rows.filter(keep)
        outputs.counts["events", self.name] += 0 if only else len(rows)
        return rows

    def read_ends(self, rows: pa.Table, end: str, reader: TimeReader) -> pa.ChunkedArray:
        """The ends of admitted rows. Where a bad time was replaced, its end moves with it."""
        if self.options.clock != "live" or self.options.time not in rows.schema.names:
            return reader.nanos(rows[end], end).cast(TIMESTAMP)
        times = rows[TIME].to_numpy().view(np.int64)
        text = rows[self.options.time].cast(pa.string()).combine_chunks()
        sent, timed = self._read_times(text, int(times[-1]))
        shifts = np.where(self._is_sound(sent, timed, times), 0, times - sent)
        has_duration = timed & (sent > -_FARTHEST) & (sent < _FARTHEST)
        ends = reader.nanos(pc.if_else(has_duration, rows[end], None), end)
        return pc.add_checked(ends, shifts).cast(TIMESTAMP)

    def _with_topic_fields(self, rows: pa.Table) -> pa.Table:
        """A level of the topic outranks the payload's field, which is all that HTTP has."""
        for pattern in reversed(self._patterns):
            levels = pc.extract_regex(rows[TOPIC], pattern.regex.pattern).flatten()
            for name, level in zip(pattern.fields, levels, strict=True):
                rows = with_column(rows, name, pc.coalesce(level, rows[name]) if level.null_count else level)
        return rows

    def _read_times(self, text: pa.Array, now: int) -> tuple[NDArray[np.int64], Mask]:
        """Each row is read by itself, unlike a file's column: devices differ, and so do batches."""
        if self.options.time_format:
            return self._read_spelled(text, spellings.from_format(self.options.time_format), now)
        read = edge.read_times(pa.record_batch([text], [""]), self._unit)[0]
        if not read.null_count:
            return read.to_numpy(), np.ones(len(read), bool)
        times, timed = read.fill_null(0).to_numpy(), np.asarray(read.is_valid())
        if read.null_count == text.null_count:
            return times, timed
        spelled, fits = self._read_spelled(text, spellings.KNOWN[0], now)
        return np.where(timed, times, spelled), timed | fits

    def _read_spelled(
        self, text: pa.Array, spelling: spellings.Spelling, now: int
    ) -> tuple[NDArray[np.int64], Mask]:
        fields = spelling.read(pc.utf8_trim_whitespace(text))
        farthest = _FARTHEST // config.SECOND
        times = fields.seconds.clip(-farthest - 1, farthest + 1) * config.SECOND + fields.nanos
        fits = fields.fits.copy()
        near = now if self.options.clock == "live" else -_FARTHEST // 4
        pending = [np.flatnonzero(fits & ~fields.zoned)]
        while pending:
            local = pending.pop()
            try:
                wall = pa.chunked_array([times[local]])
                times[local] = zones.to_utc(wall, self.options.timezone, wall, "", near).to_numpy()
            except DataError:  # the clocks went forward over one of them
                fits[local] = len(local) > 1
                pending += np.array_split(local, 2) if len(local) > 1 else []
        return times, fits

    def _usable(
        self, rows: pa.Table, times: NDArray[np.int64], timed: Mask, outputs: Outputs, only: str | None
    ) -> Mask:
        if self.options.clock == "recorded":
            usable = timed & (times > -_FARTHEST) & (times < _FARTHEST)
        else:
            usable = timed.copy() if timed.all() else timed | np.asarray(rows[self.options.time].is_null())
        if not usable.all():
            options = self.options
            detail = f"its field {options.time!r} is not a time in " + (
                f"the time_format {options.time_format!r} and the timezone {options.timezone}"
                if options.time_format
                else f"ISO 8601 ({options.timezone}) or in the time_unit {options.time_unit!r}"
            )
            outputs.reject_rows(self.name, rows.filter(~usable), "bad_time", detail, only)
        return usable

    def _new(
        self, rows: pa.Table, times: NDArray[np.int64], timed: Mask, usable: Mask, now: int, outputs: Outputs
    ) -> Mask:
        parts = [rows[name].chunk(0) for name in self.options.id]
        if self.options.time:  # as sent, since the time that replaces a bad one differs for each retry
            parts.append(pa.array(np.where(timed, times, 0), mask=~usable).cast(pa.string()))
        self._seen.trim(now - self.options.id_window, MAX_IDS)
        new: Mask = np.asarray(self._seen.admit(pa.record_batch(parts, [""] * len(parts)), now)[0])
        outputs.counts["duplicates", self.name] += len(new) - int(new.sum())
        return new

    def _is_sound(self, times: NDArray[np.int64], timed: Mask, arrivals: NDArray[np.int64]) -> Mask:
        return timed & (times >= _CLOCK_IS_SET) & (times - self.options.max_ahead <= arrivals)

    def _corrected(
        self,
        rows: pa.Table,
        times: NDArray[np.int64],
        timed: Mask,
        kept: Mask,
        arrivals: NDArray[np.int64],
        outputs: Outputs,
    ) -> NDArray[np.int64]:
        sound = self._is_sound(times, timed, arrivals)
        if sound.all():
            return times
        faults = np.where(~timed, "missing", np.where(times < _CLOCK_IS_SET, "unset", "future"))
        for fault, wording in _BAD_CLOCKS.items():
            if (faulty := kept & ~sound & (faults == fault)).any():
                outputs.counts["bad_clock", self.name, fault] += int(faulty.sum())
                senders = devices(rows.filter(faulty), self._keys)
                message = f"stream %s: %d events from %s {wording}, and take their time of arrival"
                event_log.warning(message, self.name, faulty.sum(), senders)
        return np.where(sound, times, arrivals)
