"""Simulated machines whose failures have known causes, and a score for warnings of them."""

import numpy as np
import polars as pl

HOUR = 3600
START = 1_800_000_000
NAMED = ["door_open", "feed_slow", "torque_high", "retry", "fan_off", "fan_on", "load_high", "ping", "pong"]
SYMBOLS = [*NAMED, *(f"code_{number}" for number in range(30))]
# Each is a label, its steps, the seconds that they may take, and how often the failure then follows.
JAM = ("jam", ["door_open", "feed_slow", "torque_high"], 1100, 0.9)
RETRIES = ("jam", ["retry"] * 4, 550, 0.9)
OVERHEAT = ("overheat", ["fan_off", "load_high"], 1700, 0.9)
CAUSES = [JAM, RETRIES, OVERHEAT]
COLUMNS = {"key": "machine", "symbol": "code", "time": "ts"}


def plant(machines=18, hours=240, causes=CAUSES, seed=1, uncaused=0.1):
    """About 15 events an hour for each machine, and each cause once in 60 hours, beside its near misses."""
    chance, parts = np.random.default_rng(seed), []
    rates = np.r_[np.full(len(NAMED), 0.08), chance.uniform(0.1, 0.8, 30)]
    for number in range(machines):
        counts = chance.poisson(rates * chance.uniform(0.6, 1.5, len(rates)) * hours)
        noise = {"code": np.repeat(SYMBOLS, counts), "ts": chance.uniform(0, hours * HOUR, counts.sum())}
        rows = []

        def happen(steps, seconds, label=None, rows=rows):
            times = chance.uniform(0, (hours - 3) * HOUR) + np.sort(chance.uniform(0, seconds, len(steps)))
            rows.extend((step, time, None) for step, time in zip(steps, times, strict=True))
            if label:
                rows.append(("stop", times[-1] + chance.uniform(300, 3000), label))

        for label, steps, seconds, sureness in causes:
            for _ in range(chance.poisson(hours / 60)):
                happen(steps, seconds, label if chance.random() < sureness else None)
                happen(steps[:-1][:3], seconds)
                happen(["fan_off", "fan_on", "load_high"] if label == "overheat" else steps[1:4], seconds)
                happen(["stop"], 0)
            for _ in range(chance.poisson(uncaused * hours / 60)):
                rows.append(("stop", chance.uniform(0, hours * HOUR), label))
        planted = pl.DataFrame(rows, {"code": pl.String, "ts": pl.Float64, "fault": pl.String}, orient="row")
        both = pl.concat([pl.DataFrame(noise), planted], how="diagonal")
        parts.append(both.with_columns(machine=pl.lit(f"press-{number}")))
    return pl.concat(parts).with_columns(pl.col("ts").cast(pl.Int64) + START).sort("ts", maintain_order=True)


def shuffled(events, seed):
    """The same labels on other rows."""
    return events.with_columns(pl.col("fault").shuffle(seed))


def f1(alerts, events, before=HOUR):
    """An alert is right if a failure of its key and label follows in time. Each failure counts once."""
    failures = events.drop_nulls("fault").select(key="machine", label="fault", due="ts")
    alerts = pl.DataFrame(alerts).with_columns(pl.col("time").dt.epoch("s")).with_row_index()
    ahead = pl.col("due") - pl.col("time")
    right = alerts.join(failures, on=["key", "label"]).filter(ahead > 0, ahead <= before)
    caught, wrong = right.n_unique(["key", "label", "due"]), len(alerts) - right["index"].n_unique()
    return 2 * caught / (caught + wrong + len(failures))
