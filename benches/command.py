"""`ettflow learn` on a CSV file of five million rows, beside Polars reading it and counting pairs.

Each is a process of its own, from its start to its end.
"""

import inspect
import subprocess
import sys
import tempfile
from pathlib import Path

import polars as pl
from harness import in_turns, report
from workloads import fleet, polars_learn

TARGET = 0.7
COLUMNS = ["--key", "device", "--symbol", "step", "--time", "time"]
PEER = f"import sys, polars as pl\n{inspect.getsource(polars_learn)}\npolars_learn(pl.read_csv(sys.argv[1]))"


def python(*arguments: str | Path) -> None:
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True)


def main() -> None:
    frame = pl.DataFrame(fleet())
    with tempfile.TemporaryDirectory() as folder:
        log, model = Path(folder, "fleet.csv"), Path(folder, "model.ett")
        frame.write_csv(log)
        ours, peer = in_turns(
            3,
            lambda: python("-m", "ettflow", "learn", log, *COLUMNS, "-o", model),
            lambda: python("-c", PEER, log),
        )
    report("ettflow learn, from CSV", len(frame) / ours, len(frame) / peer, TARGET, "events/s")


if __name__ == "__main__":
    main()
