"""The daemon's engine, from messages to alerts, on a clock of the test's own."""

import json
from datetime import datetime

from daemon_rig import encoded

from ettflow.daemon import config, journal
from ettflow.daemon.config import SECOND
from ettflow.daemon.engine.engine import Engine
from ettflow.daemon.engine.parts import Parts, Shelf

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
    """An engine that is put through a checkpoint before every step. Times are seconds after T."""

    def __init__(self, folder, text):
        self.folder, self.now, self.alerts, self.dead_letters = folder, 0, [], []
        self.engine, self.restarts = None, True
        self.configure(text)

    def configure(self, text):
        (self.folder / "ettflow.toml").write_text(text)
        plan = config.read(self.folder / "ettflow.toml").plan
        self.engine = Engine(plan, Parts(self.folder), self.engine and self.engine.shelved())

    def step(self, at=None, *, unheard=(), catching_up=False, topic="", **payloads):
        """Gives the key and the output of each new alert."""
        if self.restarts:
            self.engine = Engine.resume(
                Shelf.from_sections(self.engine.shelved().to_sections()), Parts(self.folder)
            )
        self.now = self.now + 1000 if at is None else round(at * SECOND)
        now = T * SECOND + self.now
        messages = [
            journal.pack(name.encode(), topic.encode(), encoded(each)) for name, each in payloads.items()
        ]
        outputs = self.engine.step([(now, b"".join(messages))], now + len(messages), unheard, catching_up)
        self.alerts += json.loads(json.dumps(outputs.alerts, allow_nan=False))
        self.dead_letters += outputs.dead_letters
        return [(alert["key"], alert["output"]) for alert in outputs.alerts]

    def times(self):
        return [(a["key"], round(datetime.fromisoformat(a["time"]).timestamp() - T, 3)) for a in self.alerts]

    def reasons(self):
        return [letter.reason for letter in self.dead_letters]


def at(seconds, device="m1", state="a", **fields):
    return {"device": device, "state": state, "ts": T + seconds, **fields}
