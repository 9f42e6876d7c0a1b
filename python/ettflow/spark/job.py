"""What every bucket is asked to do."""

from collections.abc import Iterable
from typing import Any, cast

import pyarrow as pa
from pyspark import cloudpickle

from ettflow.data.times import TIMESTAMP
from ettflow.engines import Detector, Result, loads
from ettflow.errors import OptionError
from ettflow.spark.splitting import split_columns
from ettflow.support.checks import whole_number
from ettflow.support.wording import listed

_MAX_BUCKETS = 100_000
_TABLES = {"detect": ("alerts", "events"), "monitor": ("anomalies", "runs", "alerts", "events")}


class Job:
    """A model as it was when the job was made, the call to make on it, and the table of results to keep."""

    def __init__(
        self, detector: Detector, verb: str, buckets: int, table: str | None = None, **arguments: Any
    ) -> None:
        self.split = split_columns(detector)
        self.verb, self.table, self.arguments = verb, table, arguments
        self.buckets = whole_number(buckets, "buckets", 1, _MAX_BUCKETS)
        self.columns = detector.columns(learning=verb == "learn")
        options = detector.options
        self.time: str = options["time"]
        blank = detector.copy(
            threads=options["threads"] or 1,  # Spark gives each task one core
            # Only a stream has late rows, and it would meet the same one again at every restart.
            late="retime" if options["late"] == "raise" else options["late"],
        )
        blank.reset_tokens()
        self._pickled = cloudpickle.dumps(blank)  # type: ignore[no-untyped-call]
        if table is not None:
            if table not in _TABLES[verb]:
                raise OptionError(f"table must be one of {listed(_TABLES[verb])}, not {table!r}")
            # A call with no rows checks the arguments here, rather than in every task.
            sample = getattr(self.run(blank.copy(preprocess=None), pa.table({})), table).schema
            self.schema = pa.schema((f.name, _for_spark(f.type)) for f in sample if f.name != "row")

    def detector(self, saved: bytes | None = None) -> Detector:
        """One with no tokens, or as `saved`. It shares nothing with another, not even a user's callable."""
        detector: Detector = cloudpickle.loads(self._pickled)
        return detector if saved is None else cast(Detector, loads(saved, **detector.options))

    def run(self, detector: Detector, events: pa.Table) -> Result:
        result: Result = getattr(detector, self.verb)(events, **self.arguments)
        return result

    def rows(self, results: Iterable[Result]) -> pa.Table:
        assert self.table is not None
        found = [getattr(result, self.table).select(self.schema.names) for result in results]
        return pa.concat_tables(
            [self.schema.empty_table(), *(t.cast(self.schema, safe=False) for t in found)]
        )


def timestamp(nanos: int) -> pa.Scalar:
    return pa.scalar(nanos, TIMESTAMP)


def _for_spark(kind: pa.DataType) -> pa.DataType:
    return pa.timestamp("us", "UTC") if pa.types.is_timestamp(kind) else kind
