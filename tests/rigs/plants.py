"""Simulated machines that cycle without end."""

import random
from bisect import bisect_left
from dataclasses import dataclass, field

SECONDS = {"load": 5, "clamp": 2, "press": 9, "open": 1, "eject": 4}
FAULTS = ("skipped", "swapped", "dropped", "delayed")


@dataclass
class Cycle:
    key: str
    fault: str
    began: float
    ended: float


@dataclass
class Plant:
    """`shape` may change the steps of a cycle, given them, its key and its number."""

    seed: int = 1
    machines: int = 10
    jitter: float = 0.1
    steps: dict = field(default_factory=lambda: dict(SECONDS))

    def __post_init__(self):
        self.chance = random.Random(self.seed)
        self.clocks = {f"m{n}": self.chance.uniform(0, 20) for n in range(self.machines)}
        self.cycles, self._ahead = [], []

    def run(self, cycles, faulty=0.0, shape=lambda steps, key, number: steps, faults=FAULTS, **columns):
        """The events up to the end of the first machine's next so many cycles."""
        events, self.cycles, until = self._ahead, [], None
        for key, now in self.clocks.items():
            number = 0
            while number < cycles if until is None else now < until:
                steps = shape(list(self.steps.items()), key, number)
                fault = self.chance.choice(faults) if self.chance.random() < faulty else "clean"
                began = now
                for name, seconds in self._with_fault(steps, fault):
                    if name:
                        events.append({"key": key, "symbol": name, "time": now, **columns})
                    now += seconds * self.chance.lognormvariate(0, self.jitter)
                self.cycles.append(Cycle(key, fault, began, now))
                number += 1
            self.clocks[key], until = now, until or now
        self._ahead = [event for event in events if event["time"] >= until]
        return sorted((event for event in events if event["time"] < until), key=lambda event: event["time"])

    def _with_fault(self, steps, fault):
        at = self.chance.randrange(len(steps) - 1)
        name, seconds = steps[at]
        match fault:
            case "skipped":
                del steps[at]
            case "swapped":
                steps[at], steps[at + 1] = steps[at + 1], steps[at]
            case "dropped":  # it took place, but its message was lost
                steps[at] = (None, seconds)
            case "delayed":
                steps[at] = (name, seconds * 4)
        return steps

    def findings_by_cycle(self, findings):
        """For each of the latest cycles, the kinds of its findings, other than changes."""
        found = {}
        for row in findings:
            if row["kind"] != "changed":
                found.setdefault(row["key"], []).append((row["time"].timestamp(), row["kind"]))
        for cycle in self.cycles:
            own = found.get(cycle.key, [])
            first, last = (bisect_left(own, (time - 1e-3,)) for time in (cycle.began, cycle.ended))
            yield cycle, [kind for _, kind in own[first:last]]


def with_step(name, seconds, place, since=0):
    """A shape with one more step, from the cycle of this number on."""
    return lambda steps, key, number: (
        [*steps[:place], (name, seconds), *steps[place:]] if number >= since else steps
    )
