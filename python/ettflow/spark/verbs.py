"""`learn`, `detect` and `monitor`, on a DataFrame."""

from datetime import timedelta

import pyarrow as pa
from pyspark.sql import DataFrame

from ettflow.engines import Detector, Result
from ettflow.errors import OptionError
from ettflow.spark.job import Job, timestamp
from ettflow.spark.parcels import by_bucket, unwrap
from ettflow.spark.streaming import BucketProcessor, Timing

BUCKETS = 32

Duration = timedelta | str | None


def learn(detector: Detector, frame: DataFrame, *, buckets: int = BUCKETS) -> Detector:
    """A new detector with the options of this empty one, as after `learn(frame, complete=True)`.

    Each of the `buckets` must fit in an executor's memory.
    """
    if _is_streaming(frame):
        raise OptionError("learn takes a batch DataFrame: read the stream's history with spark.read")
    if len(detector.states()):
        raise OptionError("learn takes an empty detector: pool its result with others by Detector.combine")
    job = Job(detector, "learn", buckets)
    groups = by_bucket(frame, job)

    def learn_bucket(parcels: pa.Table) -> pa.Table:
        learned, _ = _run_bucket(job, parcels, complete=True)
        return pa.table({"bucket": parcels["bucket"][:1], "model": [learned.to_bytes()]})

    models = groups.applyInArrow(learn_bucket, "bucket int, model binary").toArrow().sort_by("bucket")
    parts = [job.detector(model.as_py()) for model in models["model"]]
    return Detector.combine([detector, *parts])


def detect(
    detector: Detector,
    frame: DataFrame,
    *,
    threshold: int = 0,
    table: str = "alerts",
    buckets: int = BUCKETS,
    lateness: Duration = None,
    idle_after: Duration = None,
    forget_after: Duration = None,
) -> DataFrame:
    """The "alerts" or "events" of `detector.detect`, from no tokens. The detector is left as it is.

    A streaming DataFrame gives a streaming one, and needs a `lateness`: how far behind the latest event
    another may be. After a silence of `idle_after` the waiting events are handled, and time goes on by the
    clock. Keys that are silent for `forget_after` are freed. A batch is sorted whole, and needs none of them.
    """
    timing = Timing.of(lateness, idle_after, forget_after) if _is_streaming(frame) else None
    return _results(frame, Job(detector, "detect", buckets, table, threshold=threshold), timing)


def monitor(
    detector: Detector,
    frame: DataFrame,
    *,
    complete: bool = False,
    rare_below: int = 0,
    table: str = "anomalies",
    buckets: int = BUCKETS,
    lateness: Duration = None,
    idle_after: Duration = None,
    forget_after: Duration = None,
) -> DataFrame:
    """The "anomalies", "runs", "alerts" or "events" of `detector.monitor`, with the options of `detect`."""
    if _is_streaming(frame) and complete:
        raise OptionError("a stream is never complete: end its runs by final symbols or by time decay")
    timing = Timing.of(lateness, idle_after, forget_after) if _is_streaming(frame) else None
    job = Job(detector, "monitor", buckets, table, rare_below=rare_below, from_start=bool(complete))
    return _results(frame, job, timing, complete)


def _is_streaming(frame: DataFrame) -> bool:
    if not isinstance(frame, DataFrame):
        raise OptionError(f"frame must be a Spark DataFrame, not a {type(frame).__name__}")
    return frame.isStreaming


def _results(frame: DataFrame, job: Job, timing: Timing | None, complete: bool = False) -> DataFrame:
    groups = by_bucket(frame, job)
    schema = frame.sparkSession.createDataFrame(job.schema.empty_table()).schema
    if timing is None:
        return groups.applyInArrow(lambda parcels: job.rows(_run_bucket(job, parcels, complete)[1]), schema)
    time_mode = "None" if timing.idle_after is None else "ProcessingTime"
    return groups.transformWithStateInPandas(BucketProcessor(job, timing), schema, "Append", time_mode)


def _run_bucket(job: Job, parcels: pa.Table, complete: bool) -> tuple[Detector, list[Result]]:
    detector, (events, latest) = job.detector(), unwrap(parcels.to_pylist())
    if events is None:
        return detector, []
    results = [job.run(detector, events)]
    if latest is not None:  # one process would have seen time pass in the other buckets' events
        results.append(detector.advance(timestamp(latest)))
    if complete:
        results.append(detector.end_runs())
    return detector, results
