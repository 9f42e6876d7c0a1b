"""Mining a million events, and ten times as many, each in a process of its own."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import report_ceiling

sys.path.append(str(Path(__file__).parents[1] / "tests" / "rigs"))

MACHINES, HOURS = 200, 330


def measure(path: str) -> None:
    """Its peak memory includes Python and the table."""
    import ettflow

    start = time.perf_counter()
    found = ettflow.mine(path, key="machine", symbol="code", time="ts", label="fault", before="1h")
    seconds = time.perf_counter() - start
    peak = next(
        line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith("VmHWM")
    )
    print(json.dumps([seconds, int(peak.split()[1]) / 1000, str(found)]))


def main() -> None:
    from failures import plant

    times = []
    for machines in (MACHINES, 10 * MACHINES):
        with tempfile.NamedTemporaryFile(suffix=".parquet") as file:
            (events := plant(machines, HOURS)).write_parquet(file.name)
            seconds, megabytes, found = json.loads(
                subprocess.check_output([sys.executable, __file__, file.name])
            )
        print(f"mining: {len(events):,} events in {seconds:.1f} s and {megabytes:,.0f} MB\n{found}")
        report_ceiling("mining: memory for a million events", megabytes * 1e6 / len(events), 300, "MB")
        times.append(seconds)
    report_ceiling("mining: time for ten times the events", times[1] / times[0], 12, "times")


if __name__ == "__main__":
    measure(sys.argv[1]) if sys.argv[1:] else main()
