"""What a detector's call found, as tables that are built when they are first read."""

from functools import cache, cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ettflow._core.ett import OUTCOMES, Report
from ettflow.cells import plain
from ettflow.intake import EngineColumns
from ettflow.options import Options
from ettflow.times import TIMESTAMP

_TIMES = ("time", "started", "start", "end")


def presented(columns: pa.RecordBatch, options: Options) -> pa.Table:
    """The engine's columns in their public types. With no time column, times stay row numbers."""
    arrays, names = columns.columns, columns.schema.names
    for position, name in enumerate(names):
        if name in _TIMES and options.time is not None:
            arrays[position] = arrays[position].view(TIMESTAMP)
        elif name == "key" and not options.keys:
            arrays[position] = pa.nulls(len(columns), pa.string())
    return pa.Table.from_arrays(arrays, names)


def _as_strings(column: pa.Array) -> pa.Array:
    """Text of any layout as plain strings, with 64-bit offsets only if it needs them."""
    if column.type == pa.string():
        return column
    column = plain(column).combine_chunks()
    return column.cast(pa.string()) if column.nbytes < 2**31 else column


@cache
def _outcome_names() -> pa.Array:
    return pa.array(OUTCOMES)


class Result:
    """The answer to one call. A table that does not apply to the call is empty."""

    def __init__(self, report: Report, events: EngineColumns, options: Options) -> None:
        self._report, self._events, self._options = report, events, options

    @property
    def table(self) -> pa.Table:
        """The input after `preprocess`. The column `row` of the other tables counts its rows."""
        return self._events.table

    @property
    def skipped(self) -> int:
        """How many rows had no key, symbol or time."""
        return 0 if self._events.skipped is None else len(self._events.skipped)

    @property
    def retimed(self) -> list[int]:
        """The late rows that `late="retime"` gave another time."""
        return [row for row, _ in self._report.retimed]

    @cached_property
    def events(self) -> pa.Table:
        """Each event, in input order: `key`, `symbol`, `time`, `outcome` and `outputs`."""
        offsets, outputs = np.zeros(len(self._outcomes) + 1, np.int32), pa.nulls(0, pa.string())
        if self._report.alert_count:
            rows = self.alerts["row"].to_numpy()
            offsets[1:] = np.bincount(rows, minlength=len(self._outcomes)).cumsum()
            outputs = self.alerts["output"].chunk(0).take(rows.argsort(kind="stable"))
        columns = {
            "key": self._keys,
            "symbol": _as_strings(self._events.symbols),
            "time": self._starts,
            "outcome": _outcome_names().take(self._outcomes),
            "outputs": pa.ListArray.from_arrays(offsets, outputs),
        }
        return presented(pa.record_batch(columns), self._options)

    @cached_property
    def alerts(self) -> pa.Table:
        """Each output, in the order handled: `key`, `time`, `output`, `symbol`, `started`, `row`."""
        return presented(self._report.alerts(), self._options)

    @cached_property
    def anomalies(self) -> pa.Table:
        """Each finding of `monitor`, in the order noticed. `Detector.accept` takes a row."""
        return presented(self._report.findings(), self._options)

    @cached_property
    def runs(self) -> pa.Table:
        """Each monitored run that ended: `key`, `start`, `end`, `events`, `verdict` and `anomalies`."""
        return presented(self._report.runs(), self._options)

    @cached_property
    def chains(self) -> pa.Table:
        """Each unbroken stretch of a key's matched events: `key`, `start`, `end`, `length`, `symbols`."""
        outcomes, unmatched = self._outcomes.to_numpy(), OUTCOMES.index("unmatched")
        keys = self._keys.dictionary_encode().indices.fill_null(-1).to_numpy()
        starts = self._starts.fill_null(0).to_numpy()
        rows = np.flatnonzero(outcomes <= unmatched)  # late and skipped rows break nothing
        rows = rows[np.lexsort((starts[rows], keys[rows]))]
        matched = outcomes[rows] < unmatched
        goes_on = np.zeros(len(rows), bool)
        goes_on[1:] = matched[:-1] & (keys[rows[1:]] == keys[rows[:-1]])
        rows, firsts = rows[matched], np.flatnonzero(~goes_on[matched])
        offsets = np.append(firsts, len(rows))
        ends = starts if self._events.ends is None else np.maximum(starts, self._events.ends.fill_null(0))
        symbols = _as_strings(self._events.symbols).take(rows)
        columns = {
            "key": self._keys.take(rows[firsts]),
            "start": starts[rows[firsts]],
            "end": np.maximum.reduceat(ends[rows], firsts),
            "length": np.diff(offsets).astype(np.int64),
            "symbols": pa.ListArray.from_arrays(pa.array(offsets, pa.int32()), symbols),
        }
        return presented(
            pa.record_batch(columns).take(np.lexsort((rows[firsts], columns["start"]))), self._options
        )

    @cached_property
    def _outcomes(self) -> pa.Array:
        return self._report.outcomes()["outcome"]

    @cached_property
    def _keys(self) -> pa.Array:
        keys = self._events.keys
        return pa.nulls(len(self._events.starts), pa.string()) if keys is None else _as_strings(keys)

    @cached_property
    def _starts(self) -> pa.Array:
        starts = self._events.starts
        if not (retimed := self._report.retimed):
            return starts
        is_retimed = np.zeros(len(starts), bool)
        is_retimed[self.retimed] = True
        return pc.if_else(is_retimed, retimed[0][1], starts)

    def __repr__(self) -> str:
        counts = {
            "events": len(self._events.starts),
            "alerts": len(self.alerts),
            "anomalies": len(self.anomalies),
        }
        return f"Result({', '.join(f'{name}={count}' for name, count in counts.items())})"
