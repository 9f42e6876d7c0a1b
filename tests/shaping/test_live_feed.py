"""Slicer, steps, classifiers and a detector together, as on a sensor feed."""

import random

import pytest

import ettflow
from ettflow import Bins, Carry, Changes, Detector, Keep, Lookup, Slicer, Stream

HEAT = Bins("heat", edges=[80], names=["ok", "hot"])
LATENESS = 10


def detector():
    steps = [
        Lookup("sensor", {f"s{n}": f"m{n % 3}" for n in range(6)}, into="machine"),
        Keep("state", ["run", "stop", None]),
        Carry(["state", "heat"], key="machine", initial={"state": "stop", "heat": 20}),
        Changes(["state", HEAT], key="machine"),
    ]
    made = Detector(["state", HEAT], "machine", "ts", preprocess=steps)
    made.teach(["run|ok", "run|hot", "stop|hot"], "overheated")
    return made


def found(result):
    return result.alerts.select(["key", "time", "started"]).to_pylist()


@pytest.mark.parametrize("seed", range(5))
def test_a_feed_out_of_order_with_restarts_gives_the_alerts_of_the_whole_log(seed):
    rng, streams = random.Random(seed), {"states": [], "heats": []}
    for second in range(600):
        name, field, values = rng.choice(
            [("states", "state", ["run", "stop", "?"]), ("heats", "heat", [60, 95.5])]
        )
        streams[name].append({"ts": second, "sensor": f"s{rng.randrange(6)}", field: rng.choice(values)})
    expected = found(detector().detect(streams))
    assert expected

    live, alerts = detector(), []
    slicer = Slicer(dict.fromkeys(streams, Stream(f"{LATENESS}s", recorded=True)), "ts")
    arrivals = [(name, row) for name, rows in streams.items() for row in rows]
    for name, row in sorted(arrivals, key=lambda arrival: arrival[1]["ts"] + rng.randint(0, LATENESS)):
        assert not len(slicer.push(name, [row]))
        alerts += found(live.detect(slicer.release()))
        if rng.random() < 0.05:
            live = ettflow.loads(live.to_bytes())
    assert alerts + found(live.detect(slicer.flush())) == expected


def test_steps_read_files_with_their_ids_as_written(tmp_path):
    (tmp_path / "rooms.csv").write_bytes("\ufeffsensor;room\r\n007;01\r\n7;Küche\r\n".encode())
    (tmp_path / "log.csv").write_text("ts,sensor,lux\n1,007,3\n2,7,400\n")
    lookup = Lookup("sensor", tmp_path / "rooms.csv")
    saved = Detector(Bins("lux", edges=[50]), "room", "ts", preprocess=[lookup]).to_bytes()
    (tmp_path / "rooms.csv").unlink()
    events = ettflow.loads(saved).learn(tmp_path / "log.csv").events
    assert events.select(["key", "symbol"]).to_pydict() == {"key": ["01", "Küche"], "symbol": ["1", "2"]}
