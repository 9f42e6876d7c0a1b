"""Spark beside one process, on the same cores and the same Parquet files: what a cluster costs.

It needs the `spark` extra and Java. There is no target: the figures say when one machine is enough.
"""

import os
import statistics
import sys
import tempfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from harness import best_of
from pyspark.sql import SparkSession
from workloads import examples, fleet

import ettflow
from ettflow import spark

FILES = 10
ROCKSDB = "org.apache.spark.sql.execution.streaming.state.RocksDBStateStoreProvider"


def write(events: pa.Table, folder: Path) -> list[Path]:
    folder.mkdir()
    size = len(events) // FILES
    paths = [folder / f"{number}.parquet" for number in range(FILES)]
    for number, path in enumerate(paths):
        pq.write_table(events.slice(number * size, size), path)
        os.utime(path, (number + 1, number + 1))  # a stream reads the oldest first
    return paths


def compare(name: str, events: int, on_spark: float, alone: float) -> None:
    print(f"{name:32} Spark {events / on_spark:>11,.0f}, one process {events / alone:>11,.0f} events/s")


def micro_batch_seconds(session: SparkSession, detector: ettflow.Detector, folder: Path) -> float:
    """The median time of a micro-batch of one file."""
    schema = session.read.parquet(str(folder)).schema
    source = session.readStream.schema(schema).option("maxFilesPerTrigger", 1).parquet(str(folder))
    writer = spark.detect(detector, source, lateness="1s").writeStream.format("noop")
    query = writer.option("checkpointLocation", f"{folder}.checkpoint").trigger(availableNow=True).start()
    query.awaitTermination()
    return statistics.median(batch["batchDuration"] for batch in query.recentProgress) / 1000


def main(session: SparkSession, folder: Path) -> None:
    events = fleet()
    paths = write(events, folder / "large")
    write(events.slice(0, 1000 * FILES), folder / "small")
    frame = session.read.parquet(str(folder / "large"))
    empty = ettflow.Detector("step", "device", "time")
    taught = empty.copy()
    for number, word in enumerate(examples()):
        taught.teach(word, number)

    alone = best_of(3, lambda: empty.copy().learn(paths, complete=True))
    compare("learn", len(events), best_of(2, lambda: spark.learn(empty, frame)), alone)
    alone = best_of(3, lambda: taught.copy().detect(paths).alerts)
    alerts = spark.detect(taught, frame).write.format("noop").mode("append")
    compare("detect", len(events), best_of(2, alerts.save), alone)
    compare(
        "detect, streaming",
        len(events),
        FILES * micro_batch_seconds(session, taught, folder / "large"),
        alone,
    )
    print(
        f"{'a micro-batch of 1,000 events':32} {micro_batch_seconds(session, taught, folder / 'small'):.2f} s"
    )


if __name__ == "__main__":
    os.environ |= {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.memory": "2g",
        "spark.log.level": "ERROR",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.shuffle.partitions": str(os.cpu_count()),
        "spark.sql.streaming.stateStore.providerClass": ROCKSDB,
    }
    builder = SparkSession.builder.master("local[*]").config(map=settings)
    with tempfile.TemporaryDirectory() as scratch, builder.getOrCreate() as session:
        main(session, Path(scratch))
