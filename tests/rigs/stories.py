"""What happens in the plant, the home and the servers of the guides."""

import random
from datetime import UTC, datetime, timedelta

from engine_rig import T
from week import DEAD, MONDAY, machine

PRESSES = ["press-5", "press-6", DEAD, "press-8"]
OPENED, CLOSED = (
    f"pam_unix(sshd:session): session {what} for user {{user}}" for what in ("opened", "closed")
)
LOGIN = [
    "Accepted publickey for {user} from {origin} ssh2",
    OPENED,
    "Received disconnect from {origin}",
    CLOSED,
]
SCAN = ["Invalid user admin from {origin}", "Connection closed by invalid user admin {origin} [preauth]"]
PASSWORD = ["Accepted password for root from {origin} ssh2", *LOGIN[1:]]
TIMEOUT = [*LOGIN[:2], "Timeout, client not responding from {origin}", CLOSED]


def plant():
    """Monday to Friday, in two shifts. On Tuesday a press dies, and on Thursday it is back."""
    chance, saturday = random.Random(1), (MONDAY + timedelta(days=5)).timestamp()
    for time, name, state in sorted(row for press in PRESSES for row in machine(press, chance, 0.1)):
        if time < saturday:
            yield time - T, f"plant/{name}/state", {"state": state, "ts": round(time * 1000)}


def home():
    """Two weeks from a Monday. People sleep in and stay out at weekends, and the cellar is seldom used.

    On the last Thursday the hall's motion sensor runs flat.
    """
    chance, flat_at = random.Random(1), 10.5 * 86_400
    fields = {
        "Front door": {"contact": True, "battery": 97},
        "Cellar door": {"contact": True, "battery": 88},
        "Hall motion": {"occupancy": False, "battery": 12},
        "Cellar motion": {"occupancy": False, "battery": 91},
        "Hall lamp": {"state": "OFF", "brightness": 254},
        "Cellar light": {"state": "OFF", "brightness": 254},
    }

    def visit(at, door, motion, light):
        yield at, door, {"contact": False}
        yield at + chance.uniform(4, 20), door, {"contact": True}
        yield at + 2, motion, {"occupancy": True}
        yield at + chance.uniform(90, 200), motion, {"occupancy": False}
        if light:
            yield at + chance.uniform(3, 9), light, {"state": "ON"}
            yield at + chance.uniform(60, 400), light, {"state": "OFF"}

    changes = []
    for day in range(14):
        hours = (10, 11.5, 13, 23) if day % 7 > 4 else (7, 7.5, 8, 12.5, 13.5, 15, 16, 17, 18, 19, 20, 21.5)
        for hour in hours:
            at = (day * 24 + hour) * 3600 + chance.uniform(0, 1200)
            changes += visit(at, "Front door", "Hall motion", "Hall lamp")
        if day in (2, 5, 9, 12):
            at = (day * 24 + (3.2 if day == 9 else 17.7)) * 3600
            changes += visit(at, "Cellar door", "Cellar motion", day != 9 and "Cellar light")
    for name in fields:  # each also reports about once an hour
        changes += [(hour * 3300 + chance.uniform(0, 60), name, {}) for hour in range(14 * 86_400 // 3300)]
    for at, name, change in sorted(changes, key=lambda each: each[0]):
        fields[name] |= change
        if name != "Hall motion" or at < flat_at:
            payload = fields[name] | {"linkquality": chance.randint(60, 140)}
            yield MONDAY.timestamp() + at - T, f"zigbee2mqtt/{name}", payload


def logins(first_day, days, odd=()):
    """The lines of sshd on three hosts, from a day in March. `odd` maps connections' numbers to their own."""
    chance, pid, odd = random.Random(first_day), 1000 * first_day, dict(odd)
    for number in range(200 * days):
        host, pid = f"web{chance.randint(1, 3)}", pid + chance.randint(1, 9)
        fields = {
            "user": chance.choice(["deploy", "backup", "ops"]),
            "origin": f"10.0.0.{chance.randint(2, 99)} port {chance.randint(30_000, 60_000)}",
        }
        now = datetime(2026, 3, first_day, tzinfo=UTC) + timedelta(seconds=432 * number)
        for message in odd.get(number, SCAN if chance.random() < 0.2 else LOGIN):
            now += timedelta(seconds=chance.uniform(5, 200) if "disconnect" in message else 0.02)
            yield f"{now.isoformat()} {host} sshd[{pid}]: {message.format_map(fields)}\n"


def presses(cycles):
    """A CSV of ten presses. Now and then one shakes, and jams two cycles later."""
    chance, rows = random.Random(1), ["device,state,ts,fault"]
    for press in range(10):
        now, shook_in = T, None
        for cycle in range(cycles):
            states = ["load", "clamp", "press", "open"]
            if shook_in == cycle - 2:
                states.append("stop")
            elif chance.random() < 0.015:
                states, shook_in = [*states, "shake"], cycle
            for state in states:
                now += chance.randint(55, 65)
                rows.append(f"press-{press},{state},{now},{'jam' if state == 'stop' else ''}")
    return "\n".join(rows)
