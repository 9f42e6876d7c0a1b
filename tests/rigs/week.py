"""A week of 200 machines in two shifts, with a repair, a machine that dies, and a line stop."""

import random
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

# In seconds.
CYCLE = {"load": 45, "clamp": 20, "press": 150, "open": 25, "unload": 60}
MONDAY = datetime(2026, 3, 23, tzinfo=ZoneInfo("Europe/Berlin"))  # the clocks go forward in its weekend
DEAD, REPAIRED, LINE = "press-7", "press-90", [f"press-{number}" for number in range(120, 157)]


def moment(day, hours):
    return (MONDAY + timedelta(days=day, hours=hours)).timestamp()


DEATH, REPAIR = (moment(1, 10.3), moment(3, 9.1)), (moment(3, 13), moment(3, 16.5))
LINE_STOP = moment(2, 14), moment(2, 14.7)
SHIFTS = [(moment(day, 6), moment(day, 22 if day < 7 else 9)) for day in (0, 1, 2, 3, 4, 7)]


def machine(name, chance, jitter):
    """It begins a step afresh after any stop. After its death or repair, it begins its cycle afresh."""
    stop = DEATH if name == DEAD else REPAIR if name == REPAIRED else LINE_STOP if name in LINE else (0, 0)
    states, place = list(CYCLE), chance.randrange(len(CYCLE))
    for opening, closing in SHIFTS:
        now = opening
        while (now := now + CYCLE[states[place]] * chance.lognormvariate(0, jitter)) < closing:
            if stop[0] <= now < stop[1]:
                if name == REPAIRED:
                    yield stop[0], name, "maintenance"
                now, place = stop[1], place if name in LINE else -1
                continue
            place = (place + 1) % len(states)
            yield now, name, states[place]


def week(seed=1, jitter=0.1):
    """Its events, in order."""
    chance = random.Random(seed)
    rows = sorted(row for number in range(200) for row in machine(f"press-{number}", chance, jitter))
    return [{"device": name, "state": state, "ts": round(time * 1000)} for time, name, state in rows]
