"""The daemon's engine, from messages to alerts, on a clock of the test's own."""

import json
from collections import Counter
from datetime import datetime

from daemon_rig import encoded

from ettflow._core import Pipeline
from ettflow.daemon import config
from ettflow.daemon.engine.host import Host
from ettflow.daemon.settings.values import SECOND
from ettflow.daemon.state import journal
from ettflow.daemon.state.ledger import DeadLetter
from ettflow.daemon.system.clock import Clock, Lapses

T = 1_800_000_000  # 2027-01-15T08:00:00Z
TIMED = '[streams.s]\ntime = "ts"\nlateness = "2s"\nidle_after = "10s"\n'
# Its alerts show each event's symbol and time.
ECHO = """
[detectors.echo]
streams = ["s"]
key = "device"
classifier = "hooks.py:echo"
teach = [{ sequence = ["any"], output = "event" }]
"""
MONITOR = '[detectors.d]\nstreams = ["s"]\nkey = "device"\nsymbol = "state"\nlearn_for = "1000s"\n'
DEFINED = "define stream s (device string, state string);\n"
UNANSWERED = """
partition with (device of s) begin
  from every a=s[state == 'a'] -> not s[state == 'b'] for 30 sec select a.state insert into Unanswered;
end;
"""
RULES = '[rules.r]\nfile = "r.siddhi"\n'
HOOKS = """
import pyarrow as pa, pyarrow.compute as pc

def echo(table):
    return ["any"] * len(table)

def same(table):
    return table

def heat(table):
    return pc.if_else(pc.greater(table["sensor.celsius"], 20.2), "b", "a")

def join(streams):
    parts = {name: rows.select(["device", "ts"]) for name, rows in streams.items()}
    return pa.concat_tables(rows.append_column("state", [[name] * len(rows)]) for name, rows in parts.items())

class Alternate:
    '''Says "a", "b", "a" and so on, and fails at a row that is marked bad.'''

    count = 0

    def __call__(self, table):
        symbols = []
        for state in table["state"].to_pylist():
            symbols.append("ab"[self.count % 2])
            self.count += 1
            assert state != "bad"
        return symbols

    def snapshot(self):
        return str(self.count).encode()

    def restore(self, snapshot):
        self.count = int(snapshot)
"""


class Bench:
    """An engine that is put through a checkpoint before every turn. Times are seconds after T."""

    def __init__(self, folder, text):
        self.folder, self.now, self.alerts, self.dead_letters = folder, 0, [], []
        self.pipeline, self.restarts, self.log = None, True, ""
        self.stepped, self.clock, self.alarms = 0, None, []
        self.configure(text)

    def step(self, seconds):
        """Sets the gateway's clock. The times of later turns are those that it would have shown otherwise."""
        self.stepped += round(seconds * SECOND)

    def configure(self, text):
        (self.folder / "ettflow.toml").write_text(text)
        spec = config.read(self.folder / "ettflow.toml").spec
        self.pipeline = Host(self.folder).build(spec, self.pipeline and self.pipeline.checkpoint().to_bytes())

    def turn(self, at=None, *, unheard=(), away=False, catching_up=False, topic="", **payloads):
        """Gives the key and the output of each new alert."""
        if self.restarts:
            self.pipeline = Pipeline.resume(self.pipeline.checkpoint().to_bytes(), Host(self.folder))
        self.now = self.now + 1000 if at is None else round(at * SECOND)
        messages = [
            journal.pack(name.encode(), topic.encode(), encoded(each)) for name, each in payloads.items()
        ]
        self.clock = self.clock or Clock(0, Lapses(), self._wall, lambda: self.now)
        now = self.clock.take(len(messages), was_away=away, was_cut_off=bool(unheard))
        entries = [(now, b"".join(messages))]
        return self._took(
            self.pipeline.turn(entries, now + len(messages), unheard, catching_up, self.clock.lapses)
        )

    def _wall(self):
        return T * SECOND + self.now + self.stepped

    def replay(self):
        letters, self.dead_letters = list(enumerate(self.dead_letters)), []
        outputs = self.pipeline.replay(letters, self._wall(), self.clock.lapses)
        assert len(outputs.replayed) == len(letters)
        return self._took(outputs)

    def _took(self, outputs):
        alerts = [json.loads(alert) for *_, alert in outputs.alerts]
        self.alarms += map(json.loads, outputs.alarms)
        self.alerts += alerts
        self.log += "".join(f"{text}\n" for *_, text in outputs.notes)
        self.dead_letters += map(DeadLetter._make, outputs.dead_letters)
        return [(alert["key"], alert["output"]) for alert in alerts]

    @property
    def figures(self):
        return Counter({tuple(figure): value for figure, value in self.pipeline.figures()})

    def summary(self, source):
        return json.loads(self.pipeline.summaries())[source]

    def times(self):
        return [(a["key"], round(datetime.fromisoformat(a["time"]).timestamp() - T, 3)) for a in self.alerts]

    def told(self):
        """What became of alarms since this was last asked, but for their counts."""
        changes, self.alarms = [change for change in self.alarms if change["event"] != "repeated"], []
        return [(c["event"], c["key"], c["output"], round(c["time"] / SECOND - T)) for c in changes]

    def active(self):
        return {(a["key"], a["output"]): a for a in map(json.loads, self.pipeline.alarms())}

    def revise(self, change, *arguments):
        return self._took(getattr(self.pipeline, change)(*arguments))

    def reasons(self):
        return [letter.reason for letter in self.dead_letters]


def at(seconds, device="m1", state="a", **fields):
    return {"device": device, "state": state, "ts": T + seconds, **fields}
