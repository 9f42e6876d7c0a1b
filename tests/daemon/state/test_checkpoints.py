import json
import threading
from contextlib import closing

from daemon_rig import PAIRS, events, wait_for

from ettflow._core import Pipeline, seal, unseal
from ettflow.daemon.engine.host import Host
from ettflow.daemon.engine.recorder import Recorder
from ettflow.daemon.state.journal import Journal, pack
from ettflow.daemon.state.ledger import Ledger, Position, Turn


def test_a_retired_key_does_not_spoil_a_checkpoint(bench, tmp_path):
    engine = bench(f"[streams.s]{PAIRS}")
    engine.turn(s=events("m1", "a"))
    _, text, sections = unseal(engine.pipeline.checkpoint().to_bytes(), "checkpoint")
    header = json.loads(text)
    header["streams"]["s"]["retired"] = header["detectors"]["pairs"]["retired"] = True
    engine.pipeline = Pipeline.resume(seal("checkpoint", json.dumps(header), sections), Host(tmp_path))
    assert engine.turn(s=events("m1", "b")) == [("m1", "pair")]


def test_turns_are_committed_while_a_checkpoint_is_written(bench, tmp_path):
    pipeline, ledger, journal = bench(f"[streams.s]{PAIRS}").pipeline, Ledger(tmp_path), Journal(tmp_path)
    recorder, may_end = Recorder(journal, ledger, Position()), threading.Event()

    class Slow:
        def __init__(self):
            self.checkpoint = pipeline.checkpoint()

        def write(self, path):
            may_end.wait()
            self.checkpoint.write(path)

    def take(now, state):
        entries = [(now, pack(b"s", b"", json.dumps(events("m1", state)).encode()))]
        recorder.add(
            Turn(now, now + 1, ()), pipeline.turn(entries, now + 1, (), False, (0, 0, 0)), 1, 0, None
        )

    def committed():
        with closing(Ledger(tmp_path)) as reopened:
            return [turn.seq for turn in reopened.turns]

    take(10, "a")
    recorder.begin_checkpoint(Slow())
    take(20, "b")
    assert (ledger.last_alert, ledger.checkpoint(), committed()) == (
        1,
        None,
        [10, 20],
    )
    may_end.set()
    wait_for(lambda: "checkpoint" not in [thread.name for thread in threading.enumerate()])
    assert (ledger.checkpointed.seq, committed()) == (10, [20])
    # It holds the state at which it was begun.
    pipeline = Pipeline.resume(ledger.checkpoint(), Host(tmp_path))
    take(30, "b")
    assert ledger.last_alert == 2
    journal.close()
    ledger.close()


def test_only_the_latest_checkpoint_stays(daemon):
    daemon.start(f"[streams.s]{PAIRS}").reload()
    daemon.stop()
    assert sorted(path.suffix for path in (daemon.folder / "state").glob("*checkpoint*")) == [".ett", ".json"]


def test_a_kill_while_one_is_written_loses_and_repeats_nothing(daemon):
    daemon.start(f"[streams.s]{PAIRS}")
    state, sent = daemon.folder / "state", 0
    for _ in range(2):
        before = set(state.glob("*checkpoint*"))
        while set(state.glob("*checkpoint*")) == before:
            daemon.post("s", events(sent, "b") + events(sent + 1, "a", padding="x" * 500_000))
            sent += 1
        daemon.kill()
        daemon.start()
    daemon.post("s", events(sent, "b"))
    assert [alert["key"] for alert in daemon.alerts(sent)] == [str(key + 1) for key in range(sent)]
