"""Counts the messages in a simulated week of the recipe for shifts, at the pace of real time."""

import sys
import tempfile
from collections import Counter
from pathlib import Path

from ettflow.daemon.settings.values import SECOND
from ettflow.daemon.sinks.messages.gathering import Gathering
from ettflow.daemon.state.alarms import Alarm, Notice

sys.path.append(str(Path(__file__).parents[1] / "tests" / "rigs"))
from engine_rig import Bench
from project import ROOT
from week import DEAD, LINE, week

BATCH, SEEDS = 5000, range(1, 6)


def notices(seed: int, jitter: float) -> list[Notice]:
    recipe = (ROOT / "daemon/recipes/shifts.toml").read_text().partition("[sinks")[0]
    with tempfile.TemporaryDirectory() as folder:
        engine = Bench(Path(folder), recipe.replace('time = "ts"', 'time = "ts"\nclock = "recorded"'))
        engine.restarts, events = False, week(seed, jitter)
        for start in range(0, len(events), BATCH):
            engine.turn(states=events[start : start + BATCH])
    changes = [change for change in engine.alarms if change["event"] != "repeated"]
    alarms = (Alarm._make(map(change.get, Alarm._fields)) for change in changes)
    return [
        Notice(seq, it["event"], it["time"], alarm)
        for seq, (it, alarm) in enumerate(zip(changes, alarms, strict=True))
    ]


def messages(due: list[Notice]) -> Counter[str]:
    gathering, told, now = Gathering(None), Counter[str](), 0
    while due or gathering.batches:
        now = now + 1 if gathering.batches else due[0].time // SECOND + 1
        while due and due[0].time <= now * SECOND:
            gathering.add(due.pop(0), now)
        for batch in gathering.due(now, {"health": now * SECOND}):
            gathering.batches.remove(batch)
            alarm, event = batch.last.alarm, batch.kind[0]
            whose = "dead machine" if alarm.key == DEAD else "line" if alarm.key in LINE else ""
            told[f"{whose} {event}" if whose and alarm.is_stop else "others"] += batch.messages
    return told


if __name__ == "__main__":
    for jitter in (0.03, 0.1, 0.2):
        weeks = [messages(notices(seed, jitter)) for seed in SEEDS]
        for kind in sorted({"others"}.union(*weeks)):
            print(f"jitter {jitter:<5} {kind:22}", *(each[kind] for each in weeks))
