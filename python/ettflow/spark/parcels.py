"""Moves events to their buckets as parcels of Arrow.

Spark then shuffles a few large rows, types reach the engine exactly as they left (pandas would turn ids with
a gap into floats), and every bucket learns how far the whole input's time has come, even one with no event.
"""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark import TaskContext
from pyspark.sql import Column, DataFrame, GroupedData, functions, types
from pyspark.sql.pandas.functions import arrow_udf

from ettflow import _core
from ettflow.data.arrays import as_names, to_batch
from ettflow.data.times import TimeReader
from ettflow.errors import DataError
from ettflow.spark.job import Job

_BYTES_AT_ONCE = 64 << 20
_PARCEL = pa.schema(
    {"bucket": pa.int32(), "place": pa.int64(), "latest": pa.binary(), "events": pa.binary()},
)


class Share(NamedTuple):
    """What one bucket gets of a DataFrame or a micro-batch."""

    events: pa.Table | None
    """Its own, in the order of the input."""
    latest: int | None
    """The latest time of any bucket's events."""


def by_bucket(frame: DataFrame, job: Job) -> GroupedData:
    """The events as groups of parcels, which `unwrap` opens. `now` is the time of the micro-batch."""
    needed = {name: _found(frame, name) for name in (*job.split, job.time, *job.columns.names)}
    names = frame.columns if job.columns.all else list(dict.fromkeys(needed.values()))
    owner = functions.xxhash64(*(_spelled(frame, needed[name]) for name in job.split))
    bucket = functions.pmod(owner, functions.lit(job.buckets))
    # The columns travel under numbers, since mapInArrow fails on a name with a dot.
    events = frame.select(bucket, *map(_column, names)).toDF(*map(str, range(len(names) + 1)))
    wrap = partial(_wrap, names=names, buckets=job.buckets, time=needed[job.time], reader=job.columns.reader)
    parcels = events.mapInArrow(wrap, "bucket int, place long, latest binary, events binary")
    return parcels.withColumn("now", functions.unix_micros(functions.current_timestamp())).groupBy("bucket")


def unwrap(parcels: Iterable[dict[str, Any]]) -> Share:
    in_order = sorted(parcels, key=lambda parcel: parcel["place"])
    parts = [
        to_batch(pa.ipc.open_stream(parcel["events"]).read_all()) for parcel in in_order if parcel["events"]
    ]
    times = (int.from_bytes(parcel["latest"], signed=True) for parcel in in_order if parcel["latest"])
    return Share(_core.stack(parts) if parts else None, max(times, default=None))


def _found(frame: DataFrame, name: str) -> str:
    if not (found := _core.find_column(name, frame.columns)):
        raise DataError(_core.no_such_column([name], frame.columns))
    return frame.columns[found[0]]


def _spelled(frame: DataFrame, name: str) -> Column:
    """Text in its one spelling, so that all of a key's events meet. Spark's hash does so for numbers."""
    if not isinstance(frame.schema[name].dataType, types.StringType):
        return _column(name)

    def spell(keys: pa.Array) -> pa.Array:
        return as_names(keys, name)

    spelled: Column = arrow_udf(spell, "string")(_column(name))  # type: ignore[call-overload]
    return spelled


def _packed(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return bytes(sink.getvalue())


def _column(name: str) -> Column:
    """Quoted, since Spark would read a dot in a name as a path."""
    return functions.col("`" + name.replace("`", "``") + "`")


def _wrap(
    batches: Iterable[pa.RecordBatch], names: list[str], buckets: int, time: str, reader: TimeReader
) -> Iterator[pa.RecordBatch]:
    task = TaskContext.get()
    assert task is not None
    for place, table in enumerate(_gathered(batches), start=task.partitionId() << 32):
        owners = table.column(0).to_numpy()
        table = pa.table(table.columns[1:], names).combine_chunks()
        latest = pc.max(reader.nanos(table[time], time)).as_py()
        order = owners.argsort(kind="stable")
        bounds = owners[order].searchsorted(np.arange(buckets + 1))
        parts = (order[start:end] for start, end in pairwise(bounds))
        # The time travels as bytes, because pandas would round a column of integers with gaps.
        stamp = b"" if latest is None else latest.to_bytes(8, signed=True)
        events = [_packed(table.take(rows)) if len(rows) else b"" for rows in parts]
        yield pa.record_batch([range(buckets), [place] * buckets, [stamp] * buckets, events], schema=_PARCEL)


def _gathered(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    """Spark's small batches as fewer, larger tables."""
    held: list[pa.RecordBatch] = []
    size = 0
    for batch in batches:
        held.append(batch)
        size += batch.nbytes
        if size >= _BYTES_AT_ONCE:
            yield pa.Table.from_batches(held)
            held, size = [], 0
    if held:
        yield pa.Table.from_batches(held)
