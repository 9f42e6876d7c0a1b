"""What the commands that feed logs to a detector share."""

import json
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from ettflow.cli.console import note
from ettflow.data.arrays import Ints
from ettflow.engines import Decay, Detector, Result
from ettflow.errors import CellError, DataError, LateError, OptionError, SkippedRowsWarning
from ettflow.files import Log
from ettflow.shaping import Bins
from ettflow.support.progress import progress
from ettflow.support.wording import counted


def given(**options: Any) -> dict[str, Any]:
    """The options that the user gave, as `Detector` takes them."""
    for name in ("key", "symbol"):
        if isinstance(names := options.get(name), list) and len(names) == 1:
            options[name] = names[0]
    return {name: value for name, value in options.items() if value is not None}


def log_of(
    paths: list[str],
    paired: bool,
    sheet: str | None,
    encoding: str | None,
    separator: str | None,
    decimal: str | None,
    explode: str | None,
    skip: list[str] | None,
) -> Log:
    """Without --paired, the log decides."""
    return Log(
        *paths,
        paired=paired or None,
        sheet=sheet,
        encoding=encoding,
        separator=separator,
        decimal=decimal,
        explode=explode,
        skip=skip,
    )


def shaping_of(
    symbol: list[str] | None,
    pattern: str | None,
    steps: list[str] | None,
    bins: str | None,
    edges: str | None,
    bin_names: str | None,
) -> dict[str, Any]:
    """The options `symbol` and `preprocess`."""
    return {
        "symbol": _binned(symbol, bins, edges, bin_names) if bins or edges or bin_names else symbol,
        "preprocess": steps_of(pattern, symbol, steps),
    }


def _binned(symbol: list[str] | None, bins: str | None, edges: str | None, names: str | None) -> Bins:
    if symbol is None or len(symbol) != 1 or (bins is None) == (edges is None):
        raise OptionError("bins need one --symbol, and either --bins or --edges")
    shape: dict[str, Any]
    try:
        if bins is not None:
            count, least, most = bins.split(":")
            shape = {"count": int(count), "min": float(least), "max": float(most)}
        else:
            shape = {"edges": [float(edge) for edge in str(edges).split(",")]}
    except ValueError:
        raise OptionError(f"{bins or edges!r} is not like --bins 10:0:50 or --edges 36,38.5") from None
    return Bins(symbol[0], names=[name.strip() for name in names.split(",")] if names else None, **shape)


def decay_of(key_events: int | None, stream_events: int | None, time: str | None, none: bool) -> Decay | None:
    limits = given(key_events=key_events, stream_events=stream_events, time=time)
    if limits and none:
        raise OptionError("--no-decay cannot go with a limit of decay")
    return Decay(**limits) if limits or none else None


def json_of(text: str, option: str) -> Any:
    try:
        return json.loads(text)
    except ValueError as error:
        raise OptionError(f"{option} {text!r} is not JSON: {error}") from None


def stops_of(hours: str | None, pauses: list[str] | None) -> dict[str, Any]:
    read = [json_of(pause, "--pause-when") if pause.startswith("{") else pause for pause in pauses or ()]
    return given(working_hours=hours and json_of(hours, "--working-hours"), pause_when=read or None)


def steps_of(pattern: str | None, symbol: list[str] | None, steps: list[str] | None) -> list[Any] | None:
    """Those that read a raw log, and then the user's own."""
    raw = [] if pattern is None else [{"type": "pattern", "pattern": pattern}]
    if pattern is not None and "template" in (symbol or ()) and "<template>" not in pattern:
        raw.append({"type": "template"})
    return [*raw, *(json_of(text, "--step") for text in steps or ())] or None


def new_detector(log: Log, options: dict[str, Any]) -> Detector:
    options = log.standard_columns() | options
    if "symbol" not in options:
        raise OptionError("--symbol must name the column that says what happened")
    return Detector(**options)


@dataclass
class Feed:
    """Passes a log to a detector a slice at a time, and counts what became of its rows."""

    log: Log
    detector: Detector
    learning: bool = False
    events: int = 0
    skipped: int = 0

    def results(self, handle: Callable[[pa.Table], Result], label: str) -> Iterator[tuple[Result, Ints]]:
        """Each slice's result, with the number in the whole log of each row that `row` may refer to."""
        rows_kept = not self.detector.options["preprocess"]
        with progress(label) as bar:
            for part in self.log.slices(self.detector.columns(self.learning), bar):
                try:
                    with warnings.catch_warnings(action="ignore", category=SkippedRowsWarning):
                        result = handle(part.table)
                except DataError as error:
                    cell = error.__cause__ if isinstance(error, LateError) else error
                    raise (
                        part.locate(cell) if isinstance(cell, CellError) and cell.is_traced else error
                    ) from None
                before, count = self.events + self.skipped, result.table.num_rows
                self.events += count - result.skipped
                self.skipped += result.skipped
                if not self.learning:
                    bar.make_way()
                yield result, part.rows if rows_kept else np.arange(before, before + count)
        if self.skipped:
            note(f"warning: skipped {counted(self.skipped, 'row')} with no key, symbol or time")
