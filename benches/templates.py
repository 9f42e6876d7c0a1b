"""The `template` step beside drain3, on labelled log lines."""

import os
from pathlib import Path

import polars as pl
import pyarrow as pa
from drain3 import TemplateMiner
from drain3.template_miner_config import TemplateMinerConfig
from harness import in_turns, report

from ettflow import Template

DATA = Path(os.environ.get("ETTFLOW_DATA", Path(__file__).resolve().parents[2] / "shared" / "data"))
LEAST_ACCURACY = 0.85


def ours(log: pl.DataFrame) -> pa.ChunkedArray:
    return Template(into="symbol")(log)["symbol"]


def peer(log: pl.DataFrame) -> list[int]:
    miner = TemplateMiner(config=TemplateMinerConfig())
    return [miner.add_log_message(line)["cluster_id"] for line in log["message"].to_list()]


def grouping_accuracy(log: pl.DataFrame, groups: pl.Series) -> float:
    """The share of lines whose group holds exactly the lines of their true template."""
    both = pl.len().over("group", "template")
    is_right = (both == pl.len().over("group")) & (both == pl.len().over("template"))
    return log.with_columns(group=groups).select(is_right.mean()).item()


def accuracy(logs: list[pl.DataFrame]) -> None:
    scores = [[grouping_accuracy(log, pl.Series(parse(log))) for parse in (ours, peer)] for log in logs]
    for log, (own, theirs) in zip(logs, scores, strict=True):
        print(f"{'templates: accuracy on ' + log['system'][0]:48} {own:>13.3f}, peer {theirs:.3f}")
    own, theirs = (sum(column) / len(logs) for column in zip(*scores, strict=True))
    verdict = "met" if own >= LEAST_ACCURACY else "MISSED"
    print(
        f"{'templates: mean accuracy':48} {own:>13.3f}, peer {theirs:.3f}, target {LEAST_ACCURACY} {verdict}"
    )


def speed(logs: list[pl.DataFrame]) -> None:
    logs = [log.select("message") for log in logs]
    own, theirs = in_turns(7, lambda: list(map(ours, logs)), lambda: list(map(peer, logs)))
    lines = sum(map(len, logs))
    report("templates: learning and naming", lines / own, lines / theirs, 10, "lines/s")


if __name__ == "__main__":
    if (path := DATA / "log_messages.parquet").exists():
        logs = pl.read_parquet(path).partition_by("system")
        accuracy(logs)
        speed(logs)
    else:
        print(f"templates: skipped, as there is no {path}. Set ETTFLOW_DATA to its folder")
