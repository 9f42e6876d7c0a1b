"""Gathers what a report tells of."""

import os
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ettflow.data.arrays import with_column
from ettflow.engines import Detector, Result
from ettflow.engines.readiness import caveats
from ettflow.errors import DataError, OptionError
from ettflow.reports.findings import Findings
from ettflow.reports.page import Report
from ettflow.reports.runs import Runs
from ettflow.support.wording import counted, quoted
from ettflow.tables import Data

_LEFT_OUT = {
    "skipped": "had no key, symbol or time",
    "late": "came too late for the model's saved runs",
    "paused": "told of a planned stop",
}
_OF_FINDINGS = ["key", "time", "kind", "symbol", "after", "score", "message", "row", "fact"]


class Study:
    """Takes a log a slice at a time. A detector reads it, so that events are what they are anywhere else."""

    def __init__(
        self, detector: Detector, *, is_model: bool, complete: bool = False, rare_below: int = 0
    ) -> None:
        """A model also monitors the log, and is moved on by it."""
        self._detector, self._is_model = detector, is_model
        self._complete, self._rare_below = complete, rare_below
        self._events: list[pa.Table] = []
        self._findings: list[pa.Table] = []
        self._rows = 0

    def take(self, data: Data) -> Result:
        if self._is_model:
            result = self._detector.monitor(data, rare_below=self._rare_below, from_start=self._complete)
            self._note_findings(result)
        else:
            result = self._detector.detect(data)
        self._events.append(result.events.select(["key", "symbol", "time", "outcome"]))
        self._rows += result.events.num_rows
        return result

    def report(self, title: str, max_transitions: int | None = None) -> Report:
        events = pa.concat_tables(self._events, promote_options="permissive")
        is_used = pc.invert(pc.is_in(events["outcome"], pa.array(_LEFT_OUT)))
        if not pc.any(is_used).as_py():
            raise DataError("there are no events to report on")
        rows = pc.indices_nonzero(is_used)
        runs = Runs(events.take(rows), rows.to_numpy(), self._detector, self._is_model)
        left_out = {row["values"]: row["counts"] for row in events["outcome"].value_counts().to_pylist()}
        notes = [
            f"Left out: {counted(left_out[outcome], 'row')} that {why}."
            for outcome, why in _LEFT_OUT.items()
            if outcome in left_out
        ]
        return Report(title, runs, self._found(runs) if self._is_model else None, notes, max_transitions)

    def _found(self, runs: Runs) -> Findings:
        notes = []
        if self._complete:
            self._note_findings(self._detector.end_runs())
        elif not runs.are_endless and not self._detector.options["final"]:
            notes.append("runs were not taken to be whole, so how they end was not checked: see --complete")
        notes += caveats(self._detector.readiness(self._rare_below))
        notes += (f"muted at the end: {text}" for text in self._detector.changes()["message"].to_pylist())
        return Findings(pa.concat_tables(self._findings, promote_options="permissive"), runs, notes)

    def _note_findings(self, result: Result) -> None:
        found = result.anomalies.select(_OF_FINDINGS)
        self._findings.append(with_column(found, "row", pc.add(found["row"], self._rows)))


def report(
    data: Data,
    model: Detector | None = None,
    *,
    complete: bool = False,
    rare_below: int = 0,
    title: str | None = None,
    max_transitions: int | None = None,
    **options: Any,
) -> Report:
    """A page about a log: its process, commonest variants and slowest steps, and what a model finds in it.

    >>> report({"order": [1, 1, 2], "step": ["placed", "paid", "placed"]}, key="order", symbol="step")
    <Report: 3 events in 2 runs>

    Args:
        model: A detector that has learned what is normal. It is left as it is.
        complete, rare_below: As for `Detector.monitor`.
        options: Those of `Detector`, such as `key`, `symbol` and `time`. They override the model's.
    """
    if model is not None and not isinstance(model, Detector):
        raise OptionError(f"model must be a detector, not {quoted(model)}; ettflow.load reads a file")
    if model is None and "symbol" not in options:
        raise OptionError("symbol must name the column that says what happened")
    detector = Detector(**options) if model is None else model.copy(**options)
    study = Study(detector, is_model=model is not None, complete=complete, rare_below=rare_below)
    study.take(data)
    named = Path(data).name if isinstance(data, str | os.PathLike) else "Report"
    return study.report(title or named, max_transitions)
