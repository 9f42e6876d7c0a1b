"""What a detector's call found, as tables that are built when they are first read."""

from functools import cache, cached_property

import numpy as np
import pyarrow as pa

from ettflow._core import OUTCOMES, Report
from ettflow.data.arrays import selectable, to_batch, with_column
from ettflow.engines import notebook
from ettflow.support.wording import counted

_IN_A_NOTEBOOK = {"alerts": None, "anomalies": ("key", "time", "kind", "message"), "runs": None}


@cache
def _outcome_names() -> pa.Array:
    return pa.array(OUTCOMES)


class Result:
    """The answer to one call. A table that does not apply to the call is empty."""

    def __init__(self, report: Report, whole: pa.Table | None = None, *, is_shaped: bool = False) -> None:
        """`whole` is the input, if the core was given only some of its columns."""
        self._report, self._whole, self._is_shaped = report, whole, is_shaped

    @cached_property
    def table(self) -> pa.Table:
        """The input after `preprocess`. The column `row` of the other tables counts its rows."""
        if self._whole is not None and not self._is_shaped:
            return self._whole
        shaped, rows = self._report.table(), self._report.origins()
        if self._whole is None:
            return shaped
        table = self._whole if rows is None else selectable(self._whole).take(rows)
        for name, column in zip(shaped.column_names, shaped.columns, strict=True):
            table = with_column(table, name, column)
        return table

    @property
    def skipped(self) -> int:
        """How many rows had no key, symbol or time."""
        return self._report.skipped

    @property
    def retimed(self) -> list[int]:
        """The late rows that `late="retime"` gave another time."""
        return self._report.retimed

    @cached_property
    def events(self) -> pa.Table:
        """Each event, in input order: `key`, `symbol`, `time`, `outcome` and `outputs`."""
        events, rows = self._events, self.alerts["row"].to_numpy()
        offsets = np.zeros(len(events) + 1, np.int32)
        offsets[1:] = np.bincount(rows, minlength=len(events)).cumsum()
        outputs = self.alerts["output"].combine_chunks().take(rows.argsort(kind="stable"))
        return pa.table(
            {name: events[name] for name in ("key", "symbol", "time")}
            | {
                "outcome": _outcome_names().take(events["outcome"]),
                "outputs": pa.ListArray.from_arrays(offsets, outputs),
            }
        )

    @cached_property
    def alerts(self) -> pa.Table:
        """Each output, in the order handled: `key`, `time`, `output`, `symbol`, `started`, `row`."""
        return self._report.alerts()

    @cached_property
    def anomalies(self) -> pa.Table:
        """Each finding of `monitor`, in the order noticed. `Detector.accept` takes a row."""
        return self._report.findings()

    @cached_property
    def runs(self) -> pa.Table:
        """Each monitored run that ended: `key`, `start`, `end`, `events`, `verdict` and `anomalies`."""
        return self._report.runs()

    @cached_property
    def chains(self) -> pa.Table:
        """Each unbroken stretch of a key's matched events: `key`, `start`, `end`, `length`, `symbols`."""
        events, unmatched = self._events, OUTCOMES.index("unmatched")
        outcomes = events["outcome"].to_numpy()
        keys = events["key"].dictionary_encode().indices.fill_null(-1).to_numpy()
        starts, ends = (events[name].view(pa.int64()).fill_null(0).to_numpy() for name in ("time", "end"))
        rows = np.flatnonzero(outcomes <= unmatched)  # late and skipped rows break nothing
        rows = rows[np.lexsort((starts[rows], keys[rows]))]
        matched = outcomes[rows] < unmatched
        goes_on = np.zeros(len(rows), bool)
        goes_on[1:] = matched[:-1] & (keys[rows[1:]] == keys[rows[:-1]])
        rows, firsts = rows[matched], np.flatnonzero(~goes_on[matched])
        offsets = np.append(firsts, len(rows))
        times = {
            "start": starts[rows[firsts]],
            "end": np.maximum.reduceat(np.maximum(starts, ends)[rows], firsts),
        }
        columns = {
            "key": events["key"].take(rows[firsts]),
            **{name: pa.array(nanos).view(events["time"].type) for name, nanos in times.items()},
            "length": np.diff(offsets).astype(np.int64),
            "symbols": pa.ListArray.from_arrays(pa.array(offsets, pa.int32()), events["symbol"].take(rows)),
        }
        return pa.table(columns).take(np.lexsort((rows[firsts], times["start"])))

    @cached_property
    def _events(self) -> pa.RecordBatch:
        return to_batch(self._report.events())

    def __repr__(self) -> str:
        return (
            f"Result(events={self._report.rows}, alerts={len(self.alerts)}, anomalies={len(self.anomalies)})"
        )

    def _repr_html_(self) -> str:
        counts = np.bincount(self._events["outcome"].to_numpy(), minlength=len(OUTCOMES))
        outcomes = ", ".join(
            f"{count:,} {name}" for name, count in zip(OUTCOMES, counts, strict=True) if count
        )
        events = counted(self._report.rows, "event") + (f" ({outcomes})" if outcomes else "")
        filled = {name: columns for name, columns in _IN_A_NOTEBOOK.items() if len(getattr(self, name))}
        return notebook.view(
            "Result",
            f"{events}, {counted(len(self.alerts), 'alert')}, {counted(len(self.anomalies), 'finding')}",
            *(notebook.head(name, getattr(self, name), columns) for name, columns in filled.items()),
        )
