"""A card that wears, fills, and loses pages."""

import json
import re
import shutil
import sqlite3
import stat
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from daemon_rig import PAIRS, PATIENCE, Daemon, events, wait_for
from engine_rig import DEFINED, RULES, UNANSWERED
from machine_rig import SmallDisk, can_mount

from ettflow.daemon.engine.recorder import Recorder
from ettflow.daemon.state.journal import Journal, pack
from ettflow.daemon.state.ledger import Ledger, Position, Turn
from ettflow.daemon.state.places import Place

BASE = f"[streams.s]\n{PAIRS}"
FILE = '[sinks.out]\ntype = "file"\npath = "out"\n'
PAGE = 4096


def delivered(daemon):
    path = daemon.folder / "out"
    return [json.loads(line) for line in path.read_text().split("\n")[:-1]] if path.is_file() else []


def zero(path, page):
    with path.open("r+b") as file:
        file.seek(page * PAGE)
        file.write(bytes(PAGE))


def refusal(daemon):
    daemon.start(until=None)
    assert daemon.process.wait(PATIENCE) == 2
    return daemon.log


@pytest.fixture(scope="module")
def undelivered(tmp_path_factory):
    """A stopped daemon's folder, with 200 alerts that its sink could not take, and half a sequence."""
    daemon = Daemon(tmp_path_factory.mktemp("undelivered") / "daemon")
    (daemon.folder / "out").mkdir()
    try:
        daemon.start(BASE + FILE).post("s", [event for key in range(200) for event in events(key, "ab")])
        daemon.post("s", [*events("half", "a"), {}])
        daemon.dead_letters(1)
    finally:
        daemon.stop()
    return daemon.folder / "state"


def pages_of(ledger):
    with closing(sqlite3.connect(f"file:{ledger}?immutable=1", uri=True)) as database:
        roots = dict(database.execute("SELECT name, rootpage - 1 FROM sqlite_schema"))
    return roots | {"schema": 0, "leaf": ledger.stat().st_size // PAGE - 8}


@pytest.mark.parametrize(
    "page",
    [
        "leaf",
        "schema",
        "settings",
        "checkpoint",
        "turns",
        "alerts",
        "sqlite_sequence",
        "sinks",
        "dead_letters",
    ],
)
def test_a_zeroed_page_of_the_ledger_stops_nothing(daemon, undelivered, page):
    ledger = shutil.copytree(undelivered, daemon.folder / "state") / "ledger.db"
    zero(ledger, pages_of(ledger)[page])
    daemon.start(BASE + FILE).post("s", events("half", "b"))
    wait_for(lambda: "half" in [alert["key"] for alert in delivered(daemon)] and "was damaged" in daemon.log)
    *old, new = delivered(daemon)
    assert int(new["id"].partition("-")[2]) > 200
    assert {alert["id"].partition("-")[0] for alert in old} <= {new["id"].partition("-")[0]}
    if page == "leaf":
        first, last = map(int, re.search(r"Lost: alerts numbered (\d+) to (\d+)", daemon.log).groups())
        assert 200 - len(old) == last - first + 1 == daemon.metric("sink_missed_total") < 20
    else:
        assert len(old) == (0 if page in ("schema", "alerts") else 200)
    assert (daemon.stop(), daemon.start().log.count("was damaged")) == (0, 1)


def test_a_missing_ledger_is_no_fresh_start(daemon, undelivered):
    ledger = shutil.copytree(undelivered, daemon.folder / "state") / "ledger.db"
    ledger.unlink()
    daemon.configure(BASE)
    assert "ledger.db is missing" in refusal(daemon) and not ledger.exists()
    ledger.touch()
    daemon.start().post("s", events("half", "b"))
    assert [alert["key"] for alert in daemon.alerts(1)] == ["half"]


def test_a_damaged_journal_database_says_how_to_recover(daemon, undelivered):
    journal = shutil.copytree(undelivered, daemon.folder / "state") / "journal.db"
    zero(journal, 0)
    daemon.configure(BASE)
    assert "To recover, move it out of the directory" in refusal(daemon)
    journal.unlink()
    daemon.start().post("s", events("half", "b"))
    assert (len(daemon.alerts(201)), "entries" in daemon.log) == (201, False)


def test_a_zeroed_page_of_the_journal_loses_only_its_entries(daemon):
    daemon.start(BASE)
    for key in range(10):
        daemon.post("s", events(key, "a", padding="x" * 3000))
    daemon.kill()
    zero(next((daemon.folder / "state").glob("journal.*.log")), 4)
    daemon.start().post("s", [event for key in range(10) for event in events(key, "b")])
    assert [alert["key"] for alert in daemon.alerts(9)] == list("012356789")
    assert re.search("1 of its entries, which arrived between 2.* and 2.*To recover, send again", daemon.log)


def test_the_state_is_private_in_a_directory_that_is_not(daemon):
    shutil.copytree(Path(__file__).parents[1] / "stored/0.1.0/state", state := daemon.folder / "state")
    state.chmod(0o755)
    daemon.start(BASE).post("s", events("m1", "ab"))
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in state.iterdir()}
    assert {name for name, mode in modes.items() if mode != 0o600} <= {"lock", "reserve"} and len(modes) > 8


@pytest.fixture
def small_disk(daemon, installed):
    installed(can_mount(), "unshare, with leave to mount,")
    disk = SmallDisk(daemon, 8)
    daemon.write("r.siddhi", "define stream s (state string); from s select state insert into Seen;")
    daemon.configure(f'[streams.s]\n[rules.r]\nfile = "r.siddhi"\n{FILE}')
    yield disk
    disk.kill()


def offer_100(daemon):
    return daemon.offer("s", events("m", ["x" * 1000] * 100)).status


def test_delivered_alerts_make_way_on_a_full_disk(daemon, small_disk):
    daemon.start()
    for _ in range(100):
        wait_for(lambda: offer_100(daemon) == 202)
    wait_for(lambda: daemon.metric("sink_delivered_total") == 10_000)
    assert "alerts that every sink has are dropped" in daemon.log
    assert [int(alert["id"].partition("-")[2]) for alert in delivered(daemon)] == list(range(1, 10_001))


def test_undelivered_alerts_do_not_and_it_goes_on_once_they_are_taken(daemon, small_disk):
    (daemon.folder / "out").mkdir()
    daemon.start()
    answers = []
    wait_for(lambda: answers.append(offer_100(daemon)) or answers[-50:] == [503] * 50)
    (daemon.folder / "out").rmdir()
    wait_for(lambda: daemon.metric("sink_delivered_total") == 100 * answers.count(202))
    wait_for(lambda: daemon.answers("/readyz"))
    assert daemon.metric("sink_missed_total") == 0


def test_making_room_stores_the_places_that_it_goes_by(tmp_path, undelivered):
    state = shutil.copytree(undelivered, tmp_path / "state")
    (unfinished := state / ".0badc0de.checkpoint.9.ett").touch()
    with closing(Ledger(state)) as ledger:
        ledger.places.all = {"out": Place(80, 0)}  # as after a move that a full disk refused
        ledger.make_room()
    with closing(Ledger(state)) as ledger:
        assert (ledger.places.all["out"].done, ledger.alerts(0, 1)[0].seq, unfinished.exists()) == (
            80,
            41,
            False,
        )


def test_it_starts_on_a_disk_that_another_program_has_filled(daemon, small_disk):
    daemon.start().stop()
    small_disk.fill()
    daemon.start()
    wait_for(lambda: offer_100(daemon) == 202)
    wait_for(lambda: daemon.metric("sink_delivered_total") == 100)


def test_an_idle_engine_writes_no_checkpoint_until_it_has_something_to_say(bench, tmp_path):
    pipeline = bench(BASE).pipeline
    with closing(Ledger(tmp_path)) as ledger, closing(Journal(tmp_path)) as journal:
        recorder = Recorder(journal, ledger, Position())
        for tick in range(100_000):
            recorder.add(Turn(0, tick, ()), pipeline.built, 0, 0.001, pipeline.checkpoint)
            assert not recorder.is_checkpoint_due
        entries = [(10**6, pack(b"s", b"", json.dumps(events("m1", "ab")).encode()))]
        outputs = pipeline.turn(entries, 10**7, (), False, (0, 0, 0))
        recorder.add(Turn(1, 10**7, ()), outputs, 1, 0, pipeline.checkpoint)
        assert (ledger.last_alert, ledger.checkpointed.turns) == (1, 100_001)


def test_a_slow_card_does_not_stop_time(daemon):
    slow = "import os, time\nos.fdatasync = lambda fd: time.sleep(2.2 * os.path.exists(%r))\n"
    daemon.write("sitecustomize.py", slow % str(daemon.folder / "slow"))
    daemon.write("r.siddhi", DEFINED + UNANSWERED.replace("30 sec", "3 sec"))
    daemon.start(f"[streams.s]\n{RULES}", env={"PYTHONPATH": str(daemon.folder)}).post("s", events("m1", "a"))
    daemon.write("slow", "")
    wait_for(lambda: daemon.post("s", events("m2", "c")) or daemon.alerts(), 20)


def test_ids_go_on_when_their_count_is_lost_with_no_alert_left(daemon):
    daemon.start(f'limits.keep_alerts = "1ms"\n{BASE}{FILE}').post("s", events("m1", "abab"))
    wait_for(lambda: len(delivered(daemon)) == 2 and not daemon.alerts())
    daemon.stop()
    zero(ledger := daemon.folder / "state/ledger.db", pages_of(ledger)["sqlite_sequence"])
    daemon.start(BASE + FILE).post("s", events("m2", "ab"))
    wait_for(lambda: len({alert["id"] for alert in delivered(daemon)}) == 3)


def test_commit_every_shares_a_flush_and_keeps_times_of_arrival(daemon):
    daemon.start(f'commit_every = "2s"\n{BASE}')
    with ThreadPoolExecutor(2) as senders:
        first = senders.submit(daemon.post, "s", events("m1", "ab"))
        time.sleep(0.5)
        assert not first.done()
        daemon.post("s", events("m2", "ab"))
        first.result(0.4)
    daemon.kill()
    times = [alert["time"] for alert in daemon.start().alerts(2)]
    assert times[0][:21] < times[1][:21]


def test_commit_every_does_not_starve_a_broker_with_a_small_window(broker, daemon):
    stream = '[streams.s]\ntopics = ["t"]\n'
    daemon.start(f'commit_every = "1m"\n{broker.start().section}protocol = "3.1.1"\n{stream}{PAIRS}')
    broker.publish(*(("t", event) for event in events("m1", "ab" * 200)))
    daemon.alerts(190)
    assert (daemon.stop(), len(daemon.start().alerts(200))) == (0, 200)
