"""Finds the patterns that lead to a label."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import timedelta
from typing import Any

import pyarrow as pa

from ettflow import _core, tables
from ettflow.data.arrays import to_batch
from ettflow.data.derived import joined_name
from ettflow.engines.detector import Detector
from ettflow.engines.found import Found
from ettflow.errors import DataError, OptionError
from ettflow.shaping.classifiers import Symbol
from ettflow.shaping.specs import to_json
from ettflow.shaping.steps import Names
from ettflow.support import progress as bars
from ettflow.tables import Columns, Data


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
        labels_key: Its key, if that is not named as in `data`. Likewise `labels_time`.
        normal: The labels that mean that all is well. By default 0, false, no, none, normal and ok.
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
            second = None
            if label and label not in reader.writes:
                columns = replace(columns, text=(*columns.text, label))
        else:
            keys, clock = _listed(labels_key or key), joined_name(labels_time or time)
            if len(keys) != len(_listed(key)):
                raise OptionError("labels_key must name as many columns as key does")
            second = _second(labels, keys, clock, label, columns, needs_time=bool(before or labels_time))
        streams = tables.to_streams(data, columns).items()
        needed = None if columns.all or len(streams) > 1 else columns.names
        batches = [(name, to_batch(table, needed)) for name, table in streams]
        return Found(_core.mine(reader._core, batches, second, options, bar), reader.options)


def _listed(names: Names | None) -> Sequence[str]:
    return [names] if isinstance(names, str) else list(names or ())


def _second(
    labels: Data, key: Sequence[str], time: str, label: str | None, events: Columns, *, needs_time: bool
) -> tuple[pa.RecordBatch, Sequence[str], str | None]:
    """The table of labels, with the names of its key and its time. That of whole runs may have no time."""
    names = (*key, *_listed(label))
    columns = Columns(text=names, times=(time,) if needs_time else (), reader=events.reader, all=True)
    try:
        table = tables.to_table(labels, columns)
        if missing := [name for name in columns.names if not _core.find_column(name, table.column_names)]:
            raise DataError(_core.no_such_column(missing, table.column_names))
    except DataError as error:
        raise DataError(f"the labels: {error}") from None
    return to_batch(table), key, time if _core.find_column(time, table.column_names) else None
