"""State directories of earlier releases open, and go on where a kill left them.

To add this release's, copy a folder in stored/ and run: PYTHONPATH=tests/rigs python THIS_FILE FOLDER
"""

import json
import shutil
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import pytest
from daemon_rig import Daemon, wait_for


def started(daemon, stored):
    shutil.copy(stored / "rules.siddhi", daemon.folder)
    return daemon.start((stored / "ettflow.toml").read_text())


def at(seconds, device, state):
    return {"device": device, "state": state, "ts": seconds}


def record(stored):
    """Leaves a checkpoint, turns after it, a waiting event, a dead letter and an undelivered alert."""
    with tempfile.TemporaryDirectory() as folder:
        daemon = Daemon(Path(folder, "daemon"))
        (daemon.folder / "alerts.jsonl").mkdir()
        try:
            started(daemon, stored).post("s", [at(1, "m1", "a"), at(2, "m2", "x"), at(4, "m3", "a")])
            daemon.reload()
            daemon.post("s", [at(5, "m1", "b"), at(6, "m3", "b"), at(7, "m3", "c"), at(9, "m4", "a"), {}])
            daemon.alerts(1)
        finally:
            daemon.kill()
        (stored / "state").mkdir(exist_ok=True)
        for pattern in ("checkpoint.*", "journal.*.log"):
            for path in (daemon.folder / "state").glob(pattern):
                shutil.copy(path, stored / "state")
        for name in ("journal.db", "ledger.db"):
            with closing(sqlite3.connect(daemon.folder / "state" / name)) as database:
                database.execute("VACUUM")
            shutil.copy(daemon.folder / "state" / name, stored / "state")


@pytest.mark.parametrize(
    "stored", sorted((Path(__file__).parents[1] / "stored").iterdir()), ids=lambda path: path.name
)
def test_it_goes_on(daemon, stored):
    shutil.copytree(stored / "state", daemon.folder / "state")
    started(daemon, stored)
    retry, repeat = at(1, "m1", "a"), at(10, "m1", "b")
    daemon.post(
        "s", [retry, repeat, at(11, "m1", "c"), at(12, "m4", "b"), at(13, "m4", "c"), at(99, "m5", "z")]
    )
    wait_for(lambda: daemon.metric("sink_delivered_total") == 4)
    alerts = map(json.loads, (daemon.folder / "alerts.jsonl").read_text().splitlines())
    assert sorted(alert["key"] or alert["data"]["device"] for alert in alerts) == ["m1", "m2", "m3", "m4"]
    assert (daemon.metric("duplicates_total"), len(daemon.dead_letters())) == (1, 1)


if __name__ == "__main__":
    record(Path(sys.argv[1]))
