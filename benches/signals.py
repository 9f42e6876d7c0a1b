"""A sliding regression beside statsmodels, and a predicate window beside Polars."""

import numpy as np
import polars as pl
import pyarrow as pa
from harness import best_of, in_turns, report
from statsmodels.regression.rolling import RollingOLS
from statsmodels.tools import add_constant

from ettflow.signals import PredicateWindow, Regression


def series(events: int) -> pa.Table:
    """A slow wave with noise, read about every 100 ms by one of 100 sensors."""
    rng = np.random.default_rng(3)
    millis = 1_700_000_000_000 + np.cumsum(rng.integers(50, 150, events))
    return pa.table(
        {
            "sensor": pa.array(rng.integers(0, 100, events)).cast(pa.string()),
            "time": pa.array(millis, pa.timestamp("ms", "UTC")),
            "x": (millis - millis[0]) / 1000,
            "v": 20 + np.sin(np.arange(events) / 5000) + rng.normal(0, 0.3, events),
        }
    )


def regression(events: int = 50_000, window: int = 1000) -> None:
    table = series(events)
    y, x = table["v"].to_numpy(), add_constant(table["x"].to_numpy())

    def ours() -> pa.Table:
        return Regression("v", "x", window=window)(table)

    def peer() -> np.ndarray:
        return RollingOLS(y, x, window=window).fit().mse_resid

    np.testing.assert_allclose(ours()["stderr"][window:], np.sqrt(peer()[window:]), rtol=1e-6)
    name = f"signals: regression over {window:,} events"
    report(name, events / best_of(3, ours), events / best_of(2, peer), 10, "events/s")


def predicate_window(table: pa.Table, duration: str, key: str | None = None) -> None:
    frame = pl.DataFrame(table)
    wanted = {"condition": "v > limit", "parameters": {"limit": 20.0}, "statistics": ["mean", "std"]}
    rolling = {
        "v_mean": pl.col("v").rolling_mean_by("time", duration),
        "v_std": pl.col("v").rolling_std_by("time", duration),
    }
    rolling = {name: column.over(key) if key else column for name, column in rolling.items()}

    def ours() -> pa.Table:
        return PredicateWindow("v", duration=duration, time="time", key=key, values=False, **wanted)(table)

    def peer() -> pl.DataFrame:
        return frame.lazy().with_columns(**rolling).filter(pl.col("v") > 20.0).collect()

    np.testing.assert_allclose(ours()["v_std"].to_numpy(), peer()["v_std"].to_numpy(), rtol=1e-6)
    name = f"signals: mean and deviation over {duration}" + (f" by {key}" if key else "")
    our_rate, peer_rate = (len(table) / seconds for seconds in in_turns(9, ours, peer))
    report(name, our_rate, peer_rate, 1, "events/s")


def main() -> None:
    regression()
    table = series(2_000_000)
    predicate_window(table, "1m")
    predicate_window(table, "1h")
    predicate_window(table, "1h", key="sensor")


if __name__ == "__main__":
    main()
