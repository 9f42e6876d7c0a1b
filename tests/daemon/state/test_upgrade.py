"""A state directory of format version 1 goes on just as version 1 itself went on from it.

`record` made the files, at the last commit that wrote version 1.
"""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from daemon_rig import wait_for

KILLED = Path(__file__).with_name("killed_at_version_1")


def at(seconds, device, state):
    return {"device": device, "state": state, "ts": 1_700_000_000 + seconds}


def start(daemon):
    shutil.copytree(KILLED, daemon.folder, dirs_exist_ok=True)
    return daemon.start((KILLED / "ettflow.toml").read_text())


def finish(daemon):
    daemon.post("s", [at(30, "m4", "True"), at(99, "m9", "x")])
    wait_for(lambda: daemon.metric("watermark_seconds", source="thirds") == 1_700_000_097)
    wait_for(lambda: daemon.metric("sink_delivered_total") == len(daemon.alerts()))
    delivered = map(json.loads, (daemon.folder / "alerts.jsonl").read_text().splitlines())
    return [[alert[name] for name in ("id", "source", "key", "time", "output")] for alert in delivered]


def record(daemon):
    """Leaves a checkpoint, committed turns after it, undelivered alerts, and journal that is not handled."""
    (daemon.folder / "alerts.jsonl").mkdir()
    start(daemon).post(
        "s", [at(1, "m1", "RUN "), at(2, "m2", "RUN "), at(3, "m1", "1.0"), at(6, "m3", "RUN ")]
    )
    daemon.reload()
    daemon.post("s", [at(7, "m1", "1.0"), at(8, "m1", "True"), at(9, "m3", "1.0"), at(12, "m4", "RUN "), {}])
    daemon.alerts(3)
    daemon.write("gate", "")
    daemon.post("s", [at(13, "m3", "True"), at(14, "m4", "1.0"), at(20, "m5", "x")])
    daemon.kill()
    (KILLED / "state").mkdir()
    for name in ("journal.db", "ledger.db"):
        with closing(sqlite3.connect(daemon.folder / "state" / name)) as database:
            database.execute("VACUUM")
        shutil.copy(daemon.folder / "state" / name, KILLED / "state")
    (daemon.folder / "gate").unlink()
    (daemon.folder / "alerts.jsonl").rmdir()
    (KILLED / "alerts.json").write_text(json.dumps(finish(daemon.start())))


@pytest.mark.parametrize("is_killed_again", [False, True])
def test_it_delivers_the_same_alerts_with_the_same_ids(daemon, is_killed_again):
    (blocked := daemon.folder / "alerts.jsonl").mkdir()
    start(daemon)
    if is_killed_again:
        daemon.kill()
        daemon.start()
    blocked.rmdir()
    assert finish(daemon) == json.loads((KILLED / "alerts.json").read_text())
    assert (len(daemon.dead_letters()), "takes over" in daemon.log, "old one fails" in daemon.log) == (
        1,
        False,
        False,
    )


def test_a_ledger_that_cannot_be_migrated_stays_at_version_1(daemon):
    shutil.copytree(KILLED, daemon.folder, dirs_exist_ok=True)
    with closing(sqlite3.connect(daemon.folder / "state/ledger.db")) as ledger, ledger:
        ledger.execute("UPDATE sections SET content = x'00' WHERE name > ''")
    daemon.start((KILLED / "ettflow.toml").read_text(), until=None)
    assert (daemon.process.wait(40), "corrupted" in daemon.log) == (2, True)
    for name in ("journal.db", "ledger.db"):
        with closing(sqlite3.connect(daemon.folder / "state" / name)) as database:
            assert database.execute("PRAGMA user_version").fetchone() == (1,)
