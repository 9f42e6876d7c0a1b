"""Events for the Spark tests, and ways to compare results whose order and ids may differ."""

from collections import Counter

import numpy as np
import pyarrow as pa

import ettflow

START = 1_700_000_000
CYCLE = np.array(["idle", "load", "run", "cool", "unload"])
HEAT = ettflow.Bins("sensor.heat", edges=[80], names=["ok", "hot"])


def fleet(seed, events=6000, devices=40, faults=0.0):
    """Devices that go round a cycle, with many equal times. With `faults`, some skip steps or stop."""
    rng = np.random.default_rng(seed)
    device = rng.integers(0, devices, events)
    hops = 1 + (rng.random(events) < faults)
    step = np.zeros(events, int)
    for one in range(devices):
        step[device == one] = one % 2 + np.cumsum(hops[device == one])
    table = pa.table(
        {
            "device": 2**60 + device,  # as floats, these would all be one
            "state": CYCLE[step % len(CYCLE)],
            "sensor.heat": pa.array(rng.normal(70, 10, events), mask=rng.random(events) < 0.5),
            "ts": pa.array((START + np.arange(events) // 3) * 10**6, pa.timestamp("us", "UTC")),
        }
    )
    return table.filter((device >= 3) | (np.arange(events) < events / 3)) if faults else table


def taught(**options):
    detector = ettflow.Detector("state", "device", "ts", **options)
    detector.teach(["load", "run", "unload"], "no cooling")
    detector.teach(["cool", "unload", "idle", "load", "run"], "full cycle")
    return detector


def learned():
    detector = ettflow.Detector("state", "device", "ts")
    detector.learn(fleet(1, events=30_000), complete=True)
    detector.merge()
    return detector


def rows(*tables):
    """The rows as a multiset, with times cut to Spark's microseconds, and without `row`."""
    found = Counter()
    for table in tables:
        columns = {name: table[name] for name in table.column_names if name != "row"}
        for name, column in columns.items():
            if pa.types.is_timestamp(column.type):
                columns[name] = column.cast(pa.timestamp("us", "UTC"), safe=False).cast(pa.int64())
        found.update(map(repr, pa.table(columns).to_pylist()))
    return found


def structure(detector):
    """Each transition and state, by its machine's first symbol rather than by ids."""
    transitions = detector.transitions().to_pylist()
    first = {row["machine"]: row["symbol"] for row in transitions if row["source"] is None}
    return Counter(
        (
            first[row["machine"]],
            row.get("source"),
            row["symbol"],
            row["count"],
            row.get("ends"),
            *row["outputs"],
        )
        for row in (*transitions, *detector.states().to_pylist())
    )
