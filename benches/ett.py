"""The transducer beside Polars: `python benches/ett.py [speed] [compress] [memory]`."""

import multiprocessing
import sys
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import numpy as np
import polars as pl
import psutil
import pyarrow as pa
from harness import CALL_MICROS, best_of, call_micros, in_turns, report, report_ceiling
from workloads import SYMBOLS, examples, fleet, polars_detect, polars_learn

from ettflow import Decay, Detector, MemorisingWarning

RUNS = 5
COLUMNS: dict[str, Any] = {"key": "device", "symbol": "step", "time": "time"}


def learned(events: pa.Table) -> Detector:
    detector = Detector(**COLUMNS)
    detector.learn(events)
    detector.merge()
    return detector


def taught(words: list[list[str]]) -> Detector:
    detector = Detector(**COLUMNS, reuse_states=False, decay=Decay(key_events=0))
    for number, word in enumerate(words):
        detector.teach(word, f"word-{number}")
    return detector


def shown(words: list[list[str]]) -> Detector:
    """The same words from a labelled table, which share their beginnings as a prefix tree."""
    detector = Detector(**COLUMNS, label="label", reuse_states=False, decay=Decay(key_events=0))
    rows = [
        {"device": number, "step": step, "time": at, "label": f"word-{number}" if at == len(word) else None}
        for number, word in enumerate(words)
        for at, step in enumerate(word, 1)
    ]
    with warnings.catch_warnings(action="ignore", category=MemorisingWarning):
        detector.learn(rows, complete=True)
    return detector


def speed_at(
    keys: int, learn_target: float = 1, detect_target: float = 1, monitor_target: float = 0.5
) -> None:
    events, words = fleet(keys=keys), examples()
    frame = pl.DataFrame(events)

    def rates(*works: Callable[[], object]) -> list[float]:
        return [len(events) / seconds for seconds in in_turns(RUNS, *works)]

    normal = learned(events)
    normal.reset_tokens()
    pairs = normal.transitions().select(["source", "symbol", "count"])
    if set(pl.DataFrame(pairs).rows()) != set(polars_learn(frame).rows()):
        raise SystemExit("the counts differ from those of Polars")
    peer, learning, monitoring = rates(
        lambda: polars_learn(frame),
        lambda: learned(events).transitions(),
        lambda: normal.copy().monitor(events).anomalies,
    )
    report(f"learn, {keys:,} keys", learning, peer, learn_target, "events/s")
    report(f"monitor, {keys:,} keys", monitoring, peer, monitor_target, "events/s")

    alerts = len(polars_detect(frame, words))
    detections = [lambda d=d: d.copy().detect(events).alerts for d in (taught(words), shown(words))]
    if any(len(detect()) != alerts for detect in detections):
        raise SystemExit("the alerts differ from those of Polars")
    peer, *ours = rates(lambda: polars_detect(frame, words), *detections)
    for how, rate in zip(("taught", "labelled"), ours, strict=True):
        report(f"detect {how}, {keys:,} keys, {alerts:,} alerts", rate, peer, detect_target, "events/s")


def speed() -> None:
    speed_at(100_000, learn_target=3, detect_target=6, monitor_target=1)
    speed_at(1_000, detect_target=4)
    speed_at(1_000_000)
    detector, event = taught(examples()), fleet(1, 1)
    report_ceiling(
        "detect, a call of one event", call_micros(lambda: detector.detect(event)), CALL_MICROS, "µs"
    )


def sharing_a_middle(machines: int) -> tuple[Detector, pa.Table]:
    """Machines with a first and a last state of their own around the same 20, and events that walk them."""
    middle = [f"middle-{step}" for step in range(20)]
    steps = [step for n in range(machines) for step in (f"first-{n}", *middle, f"last-{n}")]
    events = pa.table({"device": np.arange(len(steps)) // 22, "step": steps, "time": np.arange(len(steps))})
    detector = Detector(**COLUMNS)
    detector.learn(events, complete=True)
    return detector, events


def compress() -> None:
    plain, walk = sharing_a_middle(1_000)
    small = plain.copy()
    small.compress()
    report_ceiling(
        "compressed states, 1,000 machines", len(small.states()) / len(plain.states()), 0.2, "of plain"
    )
    report_ceiling("compressed file", len(small.to_bytes()) / len(plain.to_bytes()), 0.66, "of plain")

    events = pa.concat_tables([walk.drop_columns("time")] * 100).combine_chunks()
    events = events.append_column("time", pa.array(np.arange(len(events))))
    rates = [len(events) / best_of(RUNS, lambda d=d: d.copy().detect(events).alerts) for d in (small, plain)]
    report("detect, compressed beside plain", *rates, 0.5, "events/s")

    large, _ = sharing_a_middle(10_000)
    for operation in (Detector.merge, Detector.compress):
        copies = [[detector.copy() for _ in range(RUNS)] for detector in (plain, large)]
        seconds = in_turns(RUNS, *(lambda own=own, apply=operation: apply(own.pop()) for own in copies))
        name = f"{operation.__name__}, 10,000 machines ({seconds[1] * 1000:.0f} ms)"
        report_ceiling(name, seconds[1] / seconds[0], 12, "times 1,000")


def resident() -> int:
    pa.default_memory_pool().release_unused()
    return int(psutil.Process().memory_info().rss)


def new_keys(first: int, count: int, events_each: int) -> pa.Table:
    """Keys from `first` on, which each walk the first steps, one event a millisecond."""
    at = np.arange(first * events_each, (first + count) * events_each)
    devices = pl.select(pl.format("device-{}", pl.Series(at // events_each))).to_series().to_arrow()
    times = pa.array(at, pa.timestamp("ms", "UTC"))
    return pa.table({"device": devices, "step": SYMBOLS.take(at % events_each), "time": times})


def bytes_for_a_key(mode: str, keys: int = 2_000_000, piece: int = 100_000) -> float:
    detector = Detector(**COLUMNS)
    detector.teach(SYMBOLS.to_pylist(), "cycle")
    if mode == "monitor":
        # Each key then has an alarm set, but none stalls.
        detector = detector.copy(silent_after="1d")
        detector.learn(
            fleet(100_000, 100).drop_columns("time").append_column("time", [np.arange(100_000) * 60])
        )
        detector.reset_tokens()
    slices = [new_keys(first, piece, 1) for first in range(0, keys + piece, piece)]
    getattr(detector, mode)(slices[0])
    before = resident()
    for events in slices[1:]:
        getattr(detector, mode)(events)
    return (resident() - before) / (detector.live_keys - piece)


def growth_under_decay(mode: str) -> float:
    """Megabytes gained between the 10 millionth and the 50 millionth event."""
    detector = Detector(**COLUMNS, decay=Decay(time="1m"))
    detector.teach(SYMBOLS.to_pylist(), "cycle")
    sizes = []
    for first in range(0, 25_000_000, 250_000):
        getattr(detector, mode)(new_keys(first, 250_000, 2))
        sizes.append(resident())
    return (max(sizes[-20:]) - max(sizes[:20])) / 1e6


def memory() -> None:
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as fresh:
        for mode in ("learn", "detect", "monitor"):
            size = fresh.submit(bytes_for_a_key, mode).result()
            report_ceiling(f"a live key, {mode}", size, 300 if mode == "monitor" else 150, "bytes")
            growth = fresh.submit(growth_under_decay, mode).result()
            report_ceiling(f"growth over 50M events of new keys, {mode}", growth, 20, "MB")


if __name__ == "__main__":
    parts = {"speed": speed, "compress": compress, "memory": memory}
    for part in sys.argv[1:] or parts:
        parts[part]()
