"""A machine's temperature, through outliers and bins to symbols and a monitor, with a plot of the findings.

    python examples/temperature.py [FILE] [-o PICTURE]

FILE has the columns `timestamp` and `value`, as machine_temperature_system_failure.csv of the Numenta
Anomaly Benchmark does. With none, the readings are made up. The plot needs matplotlib.
"""

import argparse

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure

import ettflow
from ettflow.files import Log
from ettflow.signals import Outlier
from ettflow.tables import Columns

LEVELS = ettflow.Bins("value", edges=[45, 70, 105], names=["cold", "cool", "working", "hot"])
JUMP = ettflow.Bins("outlier", edges=[0.5], names=["steady", "jump"])
NORMAL_SHARE = 0.15


def simulate(days: int = 40) -> pa.Table:
    """A daily cycle read every five minutes, with one spike and one breakdown."""
    rng = np.random.default_rng(7)
    day = np.arange(days * 288) / 288
    value = 80 + 14 * np.sin(2 * np.pi * day) + rng.normal(0, 0.5, len(day))
    value[round(17.2 * 288)] += 25
    value -= 60 * np.exp(-(((day - 31) / 0.3) ** 2))
    start = np.datetime64("2026-03-01T00:00:00")
    return pa.table({"timestamp": start + np.arange(len(day)) * np.timedelta64(5, "m"), "value": value})


def find(readings: pa.Table) -> pa.Table:
    """Learns the changes of symbol in the first readings, and gives the findings in the rest."""
    # A logger's clock can step back. One call puts its rows in order, but these are cut into two calls.
    readings = readings.sort_by("timestamp")
    detector = ettflow.Detector(
        time="timestamp",
        preprocess=[
            Outlier("value", "timestamp", range=8, window=36),  # against the trend of the last three hours
            ettflow.Changes([LEVELS, JUMP], key=None),
        ],
        symbol=ettflow.Joined([LEVELS, JUMP], separator=", "),
        vetted=True,  # the first readings are known to be sound
    )
    normal = round(len(readings) * NORMAL_SHARE)
    detector.learn(readings[:normal])
    detector.merge()
    result = detector.monitor(readings[normal:])
    # A temperature may stay at one level for any time, so only what happens counts, and not when.
    findings = result.anomalies.filter(pc.field("kind") == "unexpected")
    return findings.append_column("value", result.table["value"].take(findings["row"]))


def plot(readings: pa.Table, findings: pa.Table, path: str) -> None:
    figure = Figure(figsize=(12, 4), layout="constrained")
    axes = figure.subplots()
    times = np.sort(readings["timestamp"].to_numpy())
    axes.plot(times, readings.sort_by("timestamp")["value"].to_numpy(), linewidth=0.6, label="temperature")
    axes.axvspan(times[0], times[round(len(times) * NORMAL_SHARE)], color="0.9", label="learned as normal")
    axes.scatter(
        findings["time"].to_numpy(),
        findings["value"].to_numpy(),
        s=18,
        color="crimson",
        zorder=3,
        label="finding",
    )
    axes.xaxis.set_major_formatter(ConciseDateFormatter(AutoDateLocator()))
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("file", nargs="?")
    parser.add_argument("-o", "--output", default="temperature.png")
    arguments = parser.parse_args()
    try:
        columns = Columns(times=("timestamp",), other=("value",))
        readings = Log(arguments.file).table(columns) if arguments.file else simulate()
        findings = find(readings)
    except ettflow.Error as error:
        raise SystemExit(f"error: {error}") from None
    for finding in findings.to_pylist():
        print(f"{finding['time']:%Y-%m-%d %H:%M}  {finding['value']:5.1f}  {finding['message']}")
    plot(readings, findings, arguments.output)
    print(f"{len(findings)} findings in {len(readings):,} readings, drawn in {arguments.output}")


if __name__ == "__main__":
    main()
