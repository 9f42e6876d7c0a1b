"""Reads a second table of labels, such as a maintenance log."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from ettflow import _core, tables
from ettflow.data.arrays import to_batch
from ettflow.data.times import TIMESTAMP, TimeReader
from ettflow.errors import DataError

Labels = tuple[pa.RecordBatch, Sequence[str], str | None]
"""The table, with the names of its key and its time."""

_NANOS_IN_A_DAY = 86_400 * 10**9
_ONLY_DATES = (
    "The labels have only dates, so each counts from the end of its day. Make before a day or more, and mind "
    "that a pattern may hold what came after the failure on that day."
)


def second_table(
    labels: tables.Data, names: tuple[Sequence[str], str, str | None], reader: TimeReader, *, needs_time: bool
) -> tuple[Labels, list[str]]:
    """Given the names of its key, time and label. That of whole runs may have no time. It gives notes too."""
    key, time, label = names
    columns = tables.Columns(
        text=(*key, *([label] if label else [])), times=(time,) if needs_time else (), reader=reader, all=True
    )
    try:
        table = tables.to_table(labels, columns)
        if missing := [name for name in columns.names if not _core.find_column(name, table.column_names)]:
            raise DataError(_core.no_such_column(missing, table.column_names))
        if not (places := _core.find_column(time, table.column_names)):
            return (to_batch(table), key, None), []
        times = reader.nanos(table.column(places[0]), time).cast(TIMESTAMP)
    except DataError as error:
        raise DataError(f"the labels: {error}".replace("--time-format", "--labels-time-format")) from None
    # At midnight, the day's cause would be yet to come.
    are_dates = _are_all_midnight(times, "UTC") or _are_all_midnight(times, reader.timezone)
    if are_dates:
        times = pc.add(times, pa.scalar(_NANOS_IN_A_DAY - 1, pa.duration("ns")))
    table = table.set_column(places[0], time, times)
    return (to_batch(table), key, time), [_ONLY_DATES] if are_dates else []


def _are_all_midnight(times: pa.Array, zone: str) -> bool:
    local = pc.local_timestamp(times.cast(pa.timestamp("ns", zone)))
    return bool(pc.all(pc.equal(local, pc.floor_temporal(local, unit="day"))).as_py())
