"""Presses that go round a cycle, an event every ten seconds or so."""

import random

from engine_rig import T

import ettflow

CYCLE = ["load", "clamp", "press", "open", "unload"]
RECORDED = '[streams.s]\ntime = "ts"\nclock = "recorded"\nlateness = "0s"\n'
HEALTH = '[detectors.health]\nstreams = ["s"]\nmodel = "normal.ett"\n'


def cycling(device, start, end, first=0, cycle=CYCLE, every=10, **fields):
    """Times are seconds after T."""
    chance = random.Random(f"{device}{start}")
    return [
        {
            "device": device,
            "state": cycle[(first + n) % len(cycle)],
            "ts": T + at + chance.uniform(0, every / 20),
            **fields,
        }
        for n, at in enumerate(range(start, end, every))
    ]


def merged(*logs):
    return sorted((event for log in logs for event in log), key=lambda event: event["ts"])


def normal(**options):
    """A detector that has learned ten sound presses."""
    detector = ettflow.Detector("state", "device", "ts", **options)
    detector.learn(merged(*(cycling(f"old{n}", -10_000, -5000) for n in range(10))))
    detector.reset_tokens()
    return detector
