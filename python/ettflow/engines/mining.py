"""Finds the patterns that lead to a label."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import timedelta
from typing import Any

import pyarrow as pa

from ettflow import _core, tables
from ettflow.data.arrays import to_batch
from ettflow.data.derived import joined_name
from ettflow.data.times import TimeReader
from ettflow.engines.detector import Detector
from ettflow.engines.found import Found
from ettflow.engines.labels import second_table
from ettflow.errors import OptionError
from ettflow.shaping.classifiers import Symbol
from ettflow.shaping.specs import to_json
from ettflow.shaping.steps import Names
from ettflow.support import progress as bars
from ettflow.tables import Data


def mine(
    data: Data,
    *,
    symbol: Symbol,
    time: Names,
    key: Names | None = None,
    label: str | None = None,
    before: str | timedelta | None = None,
    labels: Data | None = None,
    labels_key: Names | None = None,
    labels_time: Names | None = None,
    labels_time_format: str | None = None,
    normal: Iterable[object] | None = None,
    min_precision: float | None = None,
    preprocess: Any = None,
    time_unit: str = "s",
    time_format: str | None = None,
    timezone: str = "UTC",
    threads: int | None = None,
    progress: bool = True,
) -> Found:
    """Finds short patterns that lead to a label, tests them on unseen keys, and writes them as rules.

    >>> good = [{"step": "fast", "ts": 5}, {"step": "stop", "ts": 9}]
    >>> bad = [{"step": "slow", "ts": 5}, {"step": "stop", "ts": 35, "fault": "jam"}]
    >>> events = [{"order": n, **event} for n, run in enumerate([good, good, bad] * 30) for event in run]
    >>> mine(events, key="order", symbol="step", time="ts", label="fault")
    slow: found 30 of 30 runs labelled jam, right 100% of the time, 30 s ahead (by chance, 33%)

    It needs some dozens of labels, and finds nothing where the cause is not among the symbols.

    Args:
        symbol: As for a `Detector`, and likewise `time`, `key`, `preprocess` and the options for times.
        label: The column that says what went wrong, and is empty elsewhere.
        before: How long before a label a warning of it counts, such as "2h". With None, each key is a run,
            and a label is of the whole run.
        labels: A second table, such as a maintenance log, with a row for each failure. `label` is then one
            of its columns, if it has several kinds.
        labels_key: Its key, if not as in `data`. Likewise `labels_time` and `labels_time_format`.
        normal: The labels that mean that all is well. By default 0, false, no, normal, ok and the like.
        min_precision: A pattern that is right less often is commented out in the rules: 0.3 by default.
        threads: How many to use: one for each core by default. It changes no result.
        progress: Whether to show a bar, on a terminal or in a notebook.
    """
    reading = {"symbol": symbol, "key": key, "time": time, "preprocess": preprocess, "threads": threads}
    reader = Detector(**reading, time_unit=time_unit, time_format=time_format, timezone=timezone)
    given = {"label": label, "before": before, "normal": normal, "min_precision": min_precision}
    options = to_json({name: value for name, value in given.items() if value is not None})
    _core.check_mining(reader._core, options, labels is not None)
    if labels is None and (labels_key or labels_time):
        raise OptionError("labels_key and labels_time name the columns of labels, which is not given")

    columns = reader.columns(learning=False)
    with bars.progress("Mining", shows=progress) as bar:
        if labels is None:
            second, notes = None, list[str]()
            if label and label not in reader.writes:
                columns = replace(columns, text=(*columns.text, label))
        else:
            keys, clock = _listed(labels_key or key), joined_name(labels_time or time)
            if len(keys) != len(_listed(key)):
                raise OptionError("labels_key must name as many columns as key does")
            times = TimeReader(time_unit, labels_time_format or time_format, timezone)
            second, notes = second_table(
                labels, (keys, clock, label), times, needs_time=bool(before or labels_time)
            )
        batches = _read(data, columns)
        return Found(_core.mine(reader._core, batches, second, options, bar), reader.options, notes)


def _listed(names: Names | None) -> Sequence[str]:
    return [names] if isinstance(names, str) else list(names or ())


def _read(data: Data, columns: tables.Columns) -> list[tuple[str, pa.RecordBatch]]:
    """Arrow keeps what it has freed, which after reading a file is more than the search will need."""
    streams, pool = tables.to_streams(data, columns), pa.default_memory_pool()
    pool.release_unused()
    needed = None if columns.all or len(streams) > 1 else columns.names
    batches = [(name, to_batch(streams.pop(name), needed)) for name in list(streams)]
    pool.release_unused()
    return batches
