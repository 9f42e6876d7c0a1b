import os
import time
from itertools import count

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from fleets import START, fleet, learned, rows, taught
from project import ROOT

from ettflow import Changes, Decay, OptionError, spark
from ettflow.spark.job import Job
from ettflow.spark.parcels import Share
from ettflow.spark.streaming import Bucket, Timing

S = 10**9
LATENESS = 20


class Pipeline:
    """A query from a folder of files, one for each micro-batch, to another."""

    def __init__(self, session, folder, sample):
        self.session, self.folder, self.numbers = session, folder, count()
        (folder / "in").mkdir()
        schema = session.createDataFrame(sample[:1]).schema
        self.source = (
            session.readStream.schema(schema).option("maxFilesPerTrigger", 1).parquet(str(folder / "in"))
        )

    def add(self, table):
        number = next(self.numbers)
        pq.write_table(table, path := self.folder / "in" / f"{number}.parquet")
        os.utime(path, (START + number, START + number))  # Spark reads the oldest first

    def start(self, results, **trigger):
        writer = results.writeStream.option("checkpointLocation", str(self.folder / "checkpoint"))
        return writer.trigger(**trigger).start(str(self.folder / "out"))

    def run(self, results):
        self.start(results, availableNow=True).awaitTermination()

    def output(self):
        return self.session.read.parquet(str(self.folder / "out")).toArrow()


def as_it_arrives(events):
    """Out of order within the lateness. Rows of one time stay together, since their order is meaningful."""
    seconds = events["ts"].cast(pa.int64()).to_numpy() // 10**6 - START
    delays = np.random.default_rng(0).integers(0, LATENESS + 1, seconds.max() + 1)
    return events.take((seconds + delays[seconds]).argsort(kind="stable"))


def at(second, state, device=7):
    row = {"device": device, "state": state, "ts": (START + second) * 10**6}
    return pa.Table.from_pylist([row], fleet(0).schema)


@pytest.mark.parametrize("verb", ["detect", "monitor"])
def test_results_are_those_of_one_process_across_a_restart(session, tmp_path, verb):
    detector = taught(preprocess=[Changes("state", key="device")]) if verb == "detect" else learned()
    events = fleet(6, faults=0.02)
    arrivals, pipeline = as_it_arrives(events), Pipeline(session, tmp_path, events)
    for pieces in ([arrivals[:1500], arrivals[1500:3000]], [arrivals[3000:], at(2000 + LATENESS, "idle")]):
        for piece in pieces:
            pipeline.add(piece)
        pipeline.run(getattr(spark, verb)(detector, pipeline.source, lateness=f"{LATENESS}s", buckets=4))

    results = [getattr(detector, verb)(events), detector.advance(START + 2000)]
    expected = rows(*(result.alerts if verb == "detect" else result.anomalies for result in results))
    assert expected.total() > 50
    assert rows(pipeline.output()) == expected


def test_an_idle_stream_gives_up_its_last_events(session, tmp_path):
    pipeline = Pipeline(session, tmp_path, fleet(0))
    pipeline.add(pa.concat_tables([at(1, "load"), at(2, "run"), at(3, "unload")]))
    alerts = spark.detect(taught(), pipeline.source, lateness="1h", idle_after="1s", buckets=2)
    query = alerts.writeStream.format("memory").queryName("idle").trigger(processingTime="500 milliseconds")
    query = query.option("checkpointLocation", str(tmp_path / "checkpoint")).start()
    try:
        while not (found := session.table("idle").collect()):
            assert query.isActive, query.exception()
            time.sleep(0.2)
    finally:
        query.stop()
    assert [row.output for row in found] == ["no cooling"]


def test_mistakes_are_named(session, tmp_path):
    source = Pipeline(session, tmp_path, fleet(0)).source
    with pytest.raises(OptionError, match="needs lateness"):
        spark.detect(taught(), source)
    with pytest.raises(OptionError, match="never complete"):
        spark.monitor(taught(), source, complete=True, lateness="1s")
    with pytest.raises(OptionError, match="batch DataFrame"):
        spark.learn(taught(), source)


def take(state, events, detector=None, buckets=1, forget_after=None):
    """One micro-batch of one bucket, without Spark. Gives the new state and the rows of `events`."""
    job = Job(detector or taught(), "detect", buckets, "events")
    bucket = Bucket(job, Timing(0, None, forget_after), state)
    found = bucket.take(Share(events, events["ts"][-1].value * 1000), now=2 * START * S)
    return bucket.snapshot(), found.to_pylist()


def test_a_late_event_is_handled_at_once():
    state, _ = take(None, pa.concat_tables([at(1, "load"), at(9, "run")]))
    _, [event] = take(state, at(5, "unload"))
    assert (event["outputs"], event["time"].timestamp()) == (["no cooling"], START + 9)


def test_tokens_outlive_a_restart_unless_the_model_has_changed(caplog):
    state, _ = take(None, pa.concat_tables([at(1, "load"), at(2, "run")]))
    tried, changed = taught(), taught()
    tried.detect(fleet(0))
    changed.teach(["run", "unload"], "other")
    assert take(state, at(3, "unload"), tried)[1][0]["outputs"] == ["no cooling"]
    assert take(state, at(3, "unload"), changed)[1][0]["outputs"] == []
    assert "takes over" in caplog.text


def test_silent_keys_are_forgotten():
    detector = taught(decay=Decay())
    state, _ = take(None, pa.concat_tables([at(1, "load"), at(2, "run")]), detector)
    for forget_after, outputs in [(None, ["no cooling"]), (60 * S, [])]:
        later, _ = take(state, at(100, "idle", device=8), detector, forget_after=forget_after)
        assert take(later, at(101, "unload"), detector)[1][0]["outputs"] == outputs


def test_another_number_of_buckets_is_refused():
    state, _ = take(None, at(1, "load"))
    with pytest.raises(OptionError, match="made with buckets=1, not 2"):
        take(state, at(2, "run"), buckets=2)


def test_a_bucket_of_format_version_1_goes_on():
    """It has had "load" and "run", and "unload" waits for the watermark."""
    state = (ROOT / "tests/stored/old_spellings/spark_bucket.ett").read_bytes()
    _, found = take(state, at(60, "idle"), taught(preprocess=[Changes("state", key="device")]))
    assert [(event["symbol"], event["outputs"]) for event in found] == [
        ("unload", ["no cooling"]),
        ("idle", []),
    ]
