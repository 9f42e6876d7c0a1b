"""`ettflow report` on a million events. There is no peer: the figures say what to expect."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa

import ettflow

EVENTS = 1_000_000
COLUMNS = ["--key", "key", "--symbol", "symbol", "--time", "time"]


def logs() -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Keys and symbols."""
    chance, rows = np.random.default_rng(1), np.arange(EVENTS)
    return {
        "10 machines, a cycle of 8": (rows % 10, rows // 10 % 8),
        "100,000 cases, 600 symbols": (rows // 10, chance.zipf(1.3, EVENTS) % 600),
        "5 keys, 400 symbols at random": (rows % 5, chance.integers(0, 400, EVENTS)),
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        log, page = Path(folder, "log.csv"), Path(folder, "report.html")
        for name, (keys, symbols) in logs().items():
            ettflow.files.write(
                pa.table({"key": keys, "symbol": symbols, "time": np.arange(EVENTS) + 10**9}), log
            )
            began = time.perf_counter()
            child = subprocess.Popen([sys.executable, "-m", "ettflow", "report", log, *COLUMNS, "-o", page])
            _, status, usage = os.wait4(child.pid, 0)
            assert status == 0
            seconds, memory, size = time.perf_counter() - began, usage.ru_maxrss / 1024, page.stat().st_size
            times = f"{seconds:5.1f} s ({usage.ru_utime + usage.ru_stime:.1f} s of processor)"
            print(f"report: {name:32} {times}, {memory:,.0f} MB, a page of {size / 1000:,.0f} kB")
