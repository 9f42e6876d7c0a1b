import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from fleets import HEAT, fleet, learned, rows, structure, taught

from ettflow import Carry, Changes, DataError, Decay, Detector, Lookup, OptionError, spark


@pytest.mark.parametrize(
    "options",
    [
        {"symbol": "state", "decay": Decay(time="1m")},
        {
            "symbol": ["state", HEAT],
            "preprocess": [
                Carry("sensor.heat", key="device", initial={"sensor.heat": 0}),
                Changes(HEAT, key="device"),
            ],
        },
    ],
    ids=["plain", "steps"],
)
def test_the_model_is_that_of_one_process(session, options):
    events, alone = fleet(2, faults=0.05), Detector(key="device", time="ts", **options)
    model = spark.learn(alone, session.createDataFrame(events), buckets=5)
    assert not len(alone.states())
    alone.learn(events, complete=True)
    assert structure(model) == structure(alone)
    assert len(structure(model)) > 20
    assert model.readiness() == alone.readiness()
    assert repr(model) == repr(alone)


def test_the_alerts_are_those_of_one_process(session):
    events, detector = fleet(3, faults=0.1), taught(decay=Decay(key_events=1, time="30s"))
    expected = detector.detect(events).alerts
    assert len(set(expected["output"].to_pylist())) == 2
    assert rows(spark.detect(detector, session.createDataFrame(events)).toArrow()) == rows(expected)


@pytest.mark.parametrize(("table", "complete"), [("anomalies", False), ("runs", True)])
def test_the_findings_are_those_of_one_process(session, table, complete):
    events, detector = fleet(4, faults=0.01), learned()
    # With so many buckets, a device that stops is alone in its own, and only other buckets' time shows it.
    found = spark.monitor(
        detector, session.createDataFrame(events), complete=complete, table=table, buckets=200
    ).toArrow()
    expected = detector.monitor(events, complete=complete)
    assert len(set(expected.anomalies["kind"].to_pylist())) > 1
    assert rows(found) == rows(getattr(expected, table))


@pytest.mark.filterwarnings("ignore::ettflow.SkippedRowsWarning")
def test_callables_text_times_gaps_and_any_row_order(session):
    def loud(table):
        return table.append_column("loud", pc.utf8_upper(table["state"]))

    loud.key = None
    rng = np.random.default_rng(5)
    events = fleet(5, events=900)[::3]  # no two at one time, so their order does not matter
    events = events.take(rng.permutation(len(events)))
    times = pc.strftime(events["ts"].cast(pa.timestamp("s")), "%d/%m/%Y %H:%M:%S")
    devices = pc.if_else(rng.random(len(events)) < 0.1, None, events["device"])
    events = pa.table({"device": devices, "state": events["state"], "ts": times})
    options = {"preprocess": [loud], "time_format": "%d/%m/%Y %H:%M:%S", "timezone": "Asia/Tokyo"}
    detector = Detector(lambda table: table["loud"], "device", "ts", **options)
    detector.teach(["LOAD", "RUN"], "started")
    expected = detector.detect(events)
    assert len(expected.alerts) > 0 < expected.skipped
    assert rows(
        spark.detect(detector, session.createDataFrame(events), table="events", buckets=3).toArrow()
    ) == rows(expected.events)


def test_an_empty_frame_gives_an_empty_model(session):
    model = spark.learn(Detector("state", "device", "ts"), session.createDataFrame(fleet(0)[:0]))
    assert not len(model.states())


class Counting:
    __call__ = snapshot = restore = print


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"decay": Decay(stream_events=5)}, "stream_events decay counts the events of all keys"),
        ({"key": None}, "it has no key"),
        ({"time": None}, "it has no time column"),
        ({"preprocess": lambda streams: streams[""]}, "<lambda> may look across keys"),
        ({"symbol": Counting()}, "Counting may look across keys"),
        ({"preprocess": [Changes("state", key=None)]}, "works across the values of 'device'"),
        ({"preprocess": [Carry("state", key="site")]}, "works across the values of 'device'"),
        (
            {"key": "room", "preprocess": [Lookup("device", {1: "hall"}, into="room")]},
            "a step makes its key 'room'",
        ),
    ],
)
def test_what_cannot_be_split_by_key_is_refused_with_the_reason(session, options, reason):
    detector = Detector(**{"symbol": "state", "key": "device", "time": "ts", **options})
    for verb in (spark.learn, spark.detect, spark.monitor):
        with pytest.raises(OptionError, match=f"cannot be split by key: .*{re.escape(reason)}"):
            verb(detector, session.createDataFrame(fleet(0)[:5]))


def test_mistakes_are_named_before_any_task_runs(session):
    frame = session.createDataFrame(fleet(0)[:5])
    for call, error, message in [
        (lambda: spark.detect(taught(), frame.drop("state")), DataError, "no column 'state'"),
        (lambda: spark.detect(taught(), frame, table="runs"), OptionError, "table must be one of"),
        (lambda: spark.detect(taught(), frame, threshold=-1), OptionError, "threshold"),
        (lambda: spark.detect(taught(), frame, buckets=0), OptionError, "buckets"),
        (lambda: spark.detect(taught(), fleet(0)), OptionError, "Spark DataFrame"),
        (lambda: spark.learn(taught(), frame), OptionError, "empty detector"),
    ]:
        with pytest.raises(error, match=message):
            call()


def test_the_spellings_of_one_key_meet_in_one_bucket(session):
    spellings = {"load": "{}", "run": " {}.0", "unload": "{}\0"}
    events = [
        (form.format(n), state, at) for n in range(20) for at, (state, form) in enumerate(spellings.items())
    ]
    frame = session.createDataFrame(events, "Device string, state string, ts long")
    assert spark.detect(taught(), frame, buckets=8).count() == 20
