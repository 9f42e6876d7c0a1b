"""The same events give the same alerts, whichever way they come and however they are cut."""

import csv
import json
import math
import random
from collections import Counter
from datetime import UTC, datetime
from itertools import pairwise

import pandas as pd
import pytest
from daemon_rig import wait_for

import ettflow

pytestmark = pytest.mark.filterwarnings("ignore::ettflow.SkippedRowsWarning")

START, EVENTS = 1_768_464_000, 600
MISSING = [None, "", " ", math.nan]
DEVICES = [7, 7.0, "7.0", " 7", "007", "Küche", "Ku\u0308che", "Küche\0\0", "NA", 2**60 + 1, "a|b", None]
STATES = [
    *("RUN", "RUN ", "RUN\0\0", "run", True, "True", "TRUE", 1, 1.0, "1.0", 0, -0.0, "-0.0"),
    *("12E3", "120E2", 12000, "1.10", "1.1", 1.1, "nan", "a\xa0b", "a b", 'x,"y"', *MISSING),
]
READINGS = [20, 20.5, "95", " 95.0 ", "1e2", 80, "nan", "n/a", "unavailable", *MISSING]
TIMES = [
    lambda seconds: seconds,
    lambda seconds: f"{seconds}.25",
    lambda seconds: f"{datetime.fromtimestamp(seconds, UTC):%Y%m%dT%H%M%SZ}",
    lambda seconds: f"{datetime.fromtimestamp(seconds, UTC):%d %b %Y %H:%M:%S}",
]
CODES = "State,firmware\n1.0,1.10\ntrue,1.1\nRUN,12E3\n1.10,12000\n"
RULES = """
define stream {stream} (device string, state string, celsius double);
partition with (device of {stream}) begin
  from every a={stream}[state == 'RUN' or state == '1'] -> b={stream}[celsius > 79] within 40 sec
  select a.state insert into Hot;
end;
"""
SECTIONS = """
[streams.{way}]
topics = ["{way}"]
time = "ts"
clock = "recorded"
lateness = "0s"
[detectors.{way}-plain]
streams = ["{way}"]
model = "plain.ett"
[detectors.{way}-shaped]
streams = ["{way}"]
model = "shaped.ett"
[rules.{way}-rules]
file = "{way}.siddhi"
"""


def random_events(chance):
    spell = chance.choice(TIMES)
    choices = {"device": DEVICES, "state": STATES, "celsius": READINGS}
    return [
        {name: chance.choice(values) for name, values in choices.items()} | {"ts": spell(START + second)}
        for second in range(EVENTS)
    ]


def cut(events, chance):
    """Batches of any size, each with its own spelling of the fields' names."""
    for start, end in pairwise([0, *sorted(chance.sample(range(1, EVENTS), 40)), EVENTS]):
        spell = chance.choice([str.lower, str.upper, str.title])
        yield [{spell(name): value for name, value in event.items()} for event in events[start:end]]


def save_models(folder, chance):
    plain = ettflow.Detector("state", "device", "ts", decay=ettflow.Decay(key_events=3))
    for number in range(25):
        plain.teach(chance.sample(STATES[: -len(MISSING)], 2), f"pair {number}")
    plain.save(folder / "plain.ett")
    (folder / "codes.csv").write_text(CODES)
    symbol = ["firmware", ettflow.Bins("celsius", edges=[80], names=["cool", "hot"])]
    steps = [
        ettflow.Lookup("state", folder / "codes.csv"),
        ettflow.Carry(["firmware", "celsius"], key="device"),
        ettflow.Changes(symbol, key="device"),
    ]
    shaped = ettflow.Detector(symbol, "device", "ts", preprocess=steps)
    for firmware in ("1.10", "1.1", "12E3", "12000"):
        shaped.teach([f"{firmware}|cool", f"{firmware}|hot"], firmware)
    shaped.save(folder / "shaped.ett")


def as_csv(batch, path):
    with path.open("w", newline="") as file:
        rows = ([None if value != value else value for value in event.values()] for event in batch)
        csv.writer(file).writerows([batch[0], *rows])
    return path


def as_lines(batch, path):
    path.write_text("".join(f"{json.dumps(event)}\n" for event in batch))
    return path


def in_the_library(batches, folder):
    detectors = {name: ettflow.load(folder / f"{name}.ett") for name in ("plain", "shaped")}
    rules, found = ettflow.Rules(RULES.format(stream="s")), Counter()
    for data in batches:
        for name, detector in detectors.items():
            found.update(
                (name, a["key"], a["time"], a["output"]) for a in detector.detect(data).alerts.to_pylist()
            )
        result = rules.process({"s": data}, time="ts")
        rows = zip(result.origins("Hot")["key"].to_pylist(), result["Hot"].to_pylist(), strict=True)
        found.update(("rules", key, row["_time"], row["state"]) for key, row in rows)
    return found


def in_the_daemon(daemon, way):
    wait_for(lambda: daemon.metric("events_total", stream=way) == EVENTS)
    daemon.get(f"/v1/detectors/{way}-plain/key")  # which waits for the engine
    return Counter(
        (
            a["source"].removeprefix(f"{way}-"),
            a["key"],
            datetime.fromisoformat(a["time"]),
            a["data"].get("state", a["output"]),
        )
        for a in daemon.alerts()
        if a["source"].startswith(way)
    )


@pytest.mark.parametrize("seed", range(6))
def test_every_way_in_gives_the_same_alerts(seed, daemon, broker):
    chance, folder = random.Random(seed), daemon.folder
    events = random_events(chance)
    save_models(folder, chance)
    expected = in_the_library([events], folder)
    assert min(Counter(source for source, *_ in expected)[each] for each in ("plain", "shaped", "rules")) > 5

    frames = (pd.DataFrame(batch, dtype=object) for batch in cut(events, chance))
    assert in_the_library(frames, folder) == expected
    for write in (as_csv, as_lines):
        assert (
            in_the_library((write(batch, folder / "log") for batch in cut(events, chance)), folder)
            == expected
        )

    for way in ("http", "mqtt"):
        daemon.write(f"{way}.siddhi", RULES.format(stream=way))
    daemon.start(broker.start().section + "".join(SECTIONS.format(way=way) for way in ("http", "mqtt")))
    for batch in cut(events, chance):
        daemon.post("http", batch)
    payloads = (each for batch in cut(events, chance) for each in chance.choice([batch, [batch]]))
    broker.publish(*(("mqtt", payload) for payload in payloads))
    assert in_the_daemon(daemon, "http") == expected
    assert in_the_daemon(daemon, "mqtt") == expected
