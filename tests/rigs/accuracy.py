"""How well monitoring scores. To print the figures: python tests/rigs/accuracy.py [HDFS_TRAIN HDFS_TEST]"""

import random
import sys
from collections import Counter

import polars as pl
import pyarrow.compute as pc
import pyarrow.parquet as pq
from plants import SECONDS, Plant, with_step

import ettflow

FAULTS = ("skipped", "swapped", "foreign", "slow", "stalled")
# The sizes of the full HDFS test set, of which ours is a sample.
HDFS_NORMAL, HDFS_ANOMALOUS = 553_366, 16_838


def simulated(rng, jitter, machines, cycles, faulty):
    """Events of cycling machines, and for each cycle its key, fault and span."""
    events, spans = [], []
    for key in range(machines):
        now = rng.uniform(0, 30)
        for _ in range(cycles):
            steps = [(name, seconds * rng.lognormvariate(0, jitter)) for name, seconds in SECONDS.items()]
            fault, at = rng.choice(FAULTS) if rng.random() < faulty else "clean", rng.randrange(1, 3)
            match fault:
                case "skipped":
                    del steps[at]
                case "swapped":
                    steps[at], steps[at + 1] = steps[at + 1], steps[at]
                case "foreign":
                    steps.insert(at, ("smoke", 0.1))
                case "slow" | "stalled":
                    steps[at] = (steps[at][0], steps[at][1] * (5 if fault == "slow" else 100))
            began = now
            for name, seconds in steps:
                events.append({"key": key, "symbol": name, "time": now})
                now += seconds
            spans.append((str(key), fault, began, now))
    return events, spans


def on_simulated_machines(jitter=0.15):
    """The share of cycles that are flagged, by their fault. A timing fault must be flagged as such."""
    rng, model = random.Random(5), ettflow.Detector("symbol", "key", "time", vetted=True)
    model.learn(simulated(rng, jitter, 20, 50, faulty=0)[0], complete=True)
    events, spans = simulated(rng, jitter, 40, 100, faulty=0.2)
    found = {}
    for finding in model.monitor(events).anomalies.to_pylist():
        found.setdefault(finding["key"], []).append((finding["time"].timestamp(), finding["kind"]))
    flagged = {fault: [] for fault in ("clean", *FAULTS)}
    for key, fault, began, ended in spans:
        kinds = {kind for time, kind in found.get(key, ()) if began + 1e-3 < time < ended + 1e-3}
        flagged[fault].append(fault in kinds if fault in ("slow", "stalled") else bool(kinds))
    return {fault: sum(flags) / len(flags) for fault, flags in flagged.items()}


def on_endless_machines(seed=1, place=3, seconds=2, **plant):
    """With 2% of all cycles faulty, and a harmless step from half way through monitoring."""
    plant, model = Plant(seed, **plant), ettflow.Detector("symbol", "key", "time")
    model.learn(plant.run(200, 0.02), complete=True)
    findings = model.monitor(
        plant.run(600, 0.02, with_step("scan", seconds, place, 300))
    ).anomalies.to_pylist()
    clean, faulty = [], []
    for cycle, kinds in plant.findings_by_cycle(findings):
        (clean if cycle.fault == "clean" else faulty).append(bool(kinds))
    announced = [row["message"] for row in findings if ": changed: " in row["message"]]
    return {
        "found": sum(faulty) / len(faulty),
        "false alarms": sum(clean) / len(clean),
        "announced": announced,
    }


def on_hdfs_as_it_comes(train, test, seed=1):
    """With default settings. Anomalous blocks are as rare as in the full log: a flood of them is a change."""
    model, events = ettflow.Detector(key="block", symbol="event"), pl.read_parquet(test)
    model.learn(train, complete=True)
    normal, anomalous = (sorted(set(events.filter(anomalous=label)["block"])) for label in (False, True))
    chance, counts = random.Random(seed), Counter()
    for _ in range(20):
        faults = chance.sample(anomalous, len(normal) * HDFS_ANOMALOUS // HDFS_NORMAL)
        blocks = pl.DataFrame({"block": chance.sample(normal + faults, len(normal) + len(faults))})
        result = model.copy().monitor(
            blocks.join(events, "block", maintain_order="left_right"), complete=True
        )
        flagged = set(result.anomalies["key"].to_pylist())
        found = len(flagged & set(map(str, faults)))
        counts.update(found=found, false=len(flagged) - found, faults=len(faults), normal=len(normal))
    return _scores(counts["found"] / counts["faults"], counts["false"] / counts["normal"])


def on_hdfs(train, test):
    model = ettflow.Detector(key="block", symbol="event", vetted=True)
    model.learn(train, complete=True)
    model.merge()
    events = pq.read_table(test)
    blocks = events.group_by("block").aggregate([("anomalous", "any")])
    is_flagged = pc.is_in(blocks["block"], model.monitor(events, complete=True).anomalies["key"])
    recall = pc.mean(is_flagged.filter(blocks["anomalous_any"])).as_py()
    false_alarms = pc.mean(is_flagged.filter(pc.invert(blocks["anomalous_any"]))).as_py()
    return _scores(recall, false_alarms)


def _scores(recall, false_alarms):
    found = recall * HDFS_ANOMALOUS
    f1 = 2 * found / (found + HDFS_ANOMALOUS + false_alarms * HDFS_NORMAL)
    return {"recall": recall, "false alarms": false_alarms, "F1": f1}


if __name__ == "__main__":
    for jitter in (0.15, 0.25, 0.5):
        print(f"jitter {jitter}:", on_simulated_machines(jitter))
    for jitter in (0.1, 0.25, 0.4):
        print(f"endless, jitter {jitter}:", on_endless_machines(jitter=jitter))
    if sys.argv[1:]:
        print("HDFS, vetted:", on_hdfs(*sys.argv[1:]))
        print("HDFS:", on_hdfs_as_it_comes(*sys.argv[1:]))
