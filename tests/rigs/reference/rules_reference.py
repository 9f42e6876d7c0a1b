"""Patterns and sequences, matched the plain way: a list of runs, each shown every event.

It shares nothing with the engine, and is written to be checked by eye. A `Query` prints itself as rule text.
Times are whole milliseconds.
"""

import math
import operator
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

STREAMS = "ABC"
COMPARE = {"==": operator.eq, "!=": operator.ne, "<": operator.lt, ">": operator.gt, ">=": operator.ge}


class Event(NamedTuple):
    stream: str
    time: int
    id: int
    k: str | None
    v: int | None


@dataclass(frozen=True)
class Earlier:
    """An event that the run has bound: `a`, `a[0]` or `a[last]`."""

    name: str
    index: int | str | None = None

    def __str__(self):
        return self.name if self.index is None else f"{self.name}[{self.index}]"

    def read(self, bound, column):
        events = bound.get(self.name, ())
        chosen = events[self.index : self.index + 1] if isinstance(self.index, int) else events[-1:]
        return getattr(chosen[0], column) if chosen else None


@dataclass(frozen=True)
class Collected(Earlier):
    """All the events of a count, as `select` gives them when there is no index."""

    def read(self, bound, column):
        return [getattr(event, column) for event in bound.get(self.name, ())]


@dataclass(frozen=True)
class Condition:
    """Compares a column of the candidate with a number, or with the same column of an earlier event."""

    column: str
    sign: str
    other: int | Earlier

    def __str__(self):
        other = f"{self.other}.{self.column}" if isinstance(self.other, Earlier) else self.other
        return f"{self.column} {self.sign} {other}"

    def holds(self, event, bound):
        left = getattr(event, self.column)
        right = self.other.read(bound, self.column) if isinstance(self.other, Earlier) else self.other
        return self.sign == "!=" if left is None or right is None else COMPARE[self.sign](left, right)


@dataclass(frozen=True, eq=False)
class Operand:
    """`name=Stream[filter]<low:high>`, or with no name `not Stream[filter] for wait`."""

    stream: str
    conditions: tuple[Condition, ...] = ()
    name: str | None = None
    low: int = 1
    high: int | None = 1
    wait: int | None = None

    @property
    def counted(self):
        return (self.low, self.high) != (1, 1)

    def __str__(self):
        source = self.stream + (f"[{' and '.join(map(str, self.conditions))}]" if self.conditions else "")
        if not self.name:
            return f"not {source}" + (f" for {self.wait} milliseconds" if self.wait else "")
        return f"{self.name}={source}" + (f"<{self.low}:{self.high or ''}>" if self.counted else "")

    def fits(self, event, bound):
        return event.stream == self.stream and all(c.holds(event, bound) for c in self.conditions)


@dataclass(frozen=True)
class Step:
    operands: tuple[Operand, ...]
    joiner: str = "and"

    def __str__(self):
        return f" {self.joiner} ".join(map(str, self.operands))

    @property
    def named(self):
        return [operand for operand in self.operands if operand.name]

    @property
    def negated(self):
        return [operand for operand in self.operands if not operand.name]

    @property
    def timed(self):
        return [operand for operand in self.operands if operand.wait]

    @property
    def optional(self):
        return self.operands[0].low == 0


@dataclass(frozen=True)
class Query:
    steps: tuple[Step, ...]
    every: tuple[range, ...] = ()  # the steps that each `every` covers
    sequence: bool = False
    within: int | None = None
    partitioned: str = ""  # the streams that are partitioned by `k`

    @property
    def streams(self):
        return {operand.stream for step in self.steps for operand in step.operands}

    @property
    def selected(self):
        named = [operand for step in self.steps for operand in step.named]
        return [
            Earlier(operand.name, index)
            for operand in named
            for index in ((0, 1, "last") if operand.counted else (None,))
        ] + [Collected(operand.name) for operand in named if operand.counted]

    def __str__(self):
        return self.app()

    def app(self, sibling=""):
        """The whole text, with another query beside this one, in its partition if it has one."""
        steps = [str(step) for step in self.steps]
        for part in self.every:
            steps[part[0]] = "every (" + steps[part[0]]
            steps[part[-1]] += ")"
        source = (", " if self.sequence else " -> ").join(steps)
        if self.within:
            source += f" within {self.within} milliseconds"
        columns = ", ".join(["0 as zero", *(f"{e}.id as id{n}" for n, e in enumerate(self.selected))])
        text = f"from {source}\nselect {columns} insert into Out;{sibling}"
        if self.partitioned:
            text = f"partition with ({', '.join(f'k of {s}' for s in self.partitioned)}) begin\n{text}\nend;"
        return "".join(f"define stream {s} (id int, k string, v int);\n" for s in STREAMS) + text


@dataclass(eq=False)
class Run:
    key: str | None
    bound: dict[str, tuple[Event, ...]]
    at: int = 0
    timers: dict[Operand, tuple[int, int]] = field(default_factory=dict)  # deadline, starting order
    passed: set[Operand] = field(default_factory=set)  # absences of this step whose time has passed
    collecting: list[Operand] = field(default_factory=list)  # counts that have their minimum
    owed: list[range] = field(default_factory=list)  # parts that it went through without an event
    arrival: int = 0
    begun: float = math.inf  # a run begins with its first event, or when its first silence ends

    @property
    def first_time(self):
        return min((events[0].time for events in self.bound.values()), default=math.inf)


class Reference:
    """Give it events with rising ids. `rows` gets the selected columns and the time of each match."""

    def __init__(self, query, start=0):
        self.query = query
        self.now = start
        self.runs = []
        self.complete = []
        self.rows = []
        self.keys = []
        self.tickets = count()
        self.leading = next((part for part in query.every if part[0] == 0), range(0))
        # Such a sequence offers an empty run to each event, where other queries wait for a part to finish.
        self.overlapping = query.sequence and bool(self.leading) and not query.steps[0].timed
        if not query.partitioned:
            self.meet(None)

    def advance(self, time):
        while deadlines := list(self.deadlines(time)):
            (self.now, _), run, absence = min(deadlines, key=lambda deadline: deadline[0])
            if absence:
                del run.timers[absence]
                run.passed.add(absence)
                self.leave_if_done(run)
            else:
                self.kill(run)
            self.settle()
        self.now = time

    def deadlines(self, time):
        """What is due by then: absences that pass, and after those of the same time, runs that expire."""
        for run in self.runs:
            yield from ((timer, run, absence) for absence, timer in run.timers.items() if timer[0] <= time)
            if self.query.within and run.first_time + self.query.within < time:
                yield (run.first_time + self.query.within, math.inf), run, None

    def process(self, event):
        self.advance(event.time)
        if event.stream in self.query.partitioned:
            if event.k is None:
                return
            self.meet(event.k)
            keys = [event.k]
        else:
            keys = self.keys
        if event.stream not in self.query.streams:
            return
        displaced = []
        for key in keys if self.overlapping else ():
            is_displaced = any(self.stands_in(run, event) for run in self.runs if run.key == key)
            self.start(key)
            displaced += self.runs[-1:] if is_displaced else []
        # Runs that are further on move first, so that none overtakes another.
        runs = sorted((run for run in self.runs if run.key in keys), key=lambda run: (-run.at, run.arrival))
        if self.query.sequence:
            runs.sort(key=lambda run: keys.index(run.key))
        for run in runs:
            (self.collect if run in displaced else self.show)(run, event)
        if self.overlapping:
            self.runs = [run for run in self.runs if run.bound]
        self.settle()

    def stands_in(self, run, event):
        """Whether the run wants the event at the very step where a new one, its counts empty, would wait."""
        before = self.query.steps[: run.at]
        if not before or not all(earlier.optional for earlier in before):
            return False
        return any(operand.fits(event, run.bound) for operand in self.hungry(run) + self.watching(run))

    def hungry(self, run):
        named = self.query.steps[run.at].named
        return [operand for operand in named if len(run.bound.get(operand.name, ())) < operand.low]

    def watching(self, run):
        negated = self.query.steps[run.at].negated
        return [absence for absence in negated if not absence.wait or absence in run.timers]

    def meet(self, key):
        if key not in self.keys:
            self.keys.append(key)
            if not self.overlapping:
                self.start(key)
                self.settle()

    def start(self, key, at=0, bound=(), collecting=()):
        run = Run(key, dict(bound), collecting=list(collecting))
        self.runs.append(run)
        self.arrive(run, at)

    def kill(self, run):
        self.runs.remove(run)
        if (run.at in self.leading or self.leading in run.owed) and not self.overlapping:
            self.start(run.key)

    def settle(self):
        """After an event or a timer, complete runs give rows, and a sequence keeps one run at each step."""
        for run in sorted(self.complete, key=lambda run: run.arrival):
            self.rows.append((0, *(e.read(run.bound, "id") for e in self.query.selected), self.now))
        self.complete.clear()
        if self.query.sequence:
            kept = {}
            for run in sorted(self.runs, key=lambda run: run.begun):
                kept.setdefault((run.key, run.at), run)
            self.runs = [run for run in self.runs if run in kept.values()]

    def arrive(self, run, at):
        if at == len(self.query.steps):
            self.runs.remove(run)
            self.complete.append(run)
            return
        step = self.query.steps[at]
        run.at, run.arrival, run.passed, run.timers = at, next(self.tickets), set(), {}
        for absence in step.timed:
            self.start_timer(run, absence)
        if step.optional:
            self.leave(run)

    def start_timer(self, run, absence):
        run.timers[absence] = (self.now + absence.wait, next(self.tickets))

    def leave_if_done(self, run):
        step = self.query.steps[run.at]
        done = [len(run.bound.get(operand.name, ())) >= operand.low for operand in step.named]
        done += [absence in run.passed for absence in step.timed]
        if all(done) if step.joiner == "and" else any(done):
            self.begin(run)
            self.leave(run)

    def leave(self, run):
        left = run.at
        if self.query.steps[left].operands[0].counted:
            run.collecting.append(self.query.steps[left].operands[0])
        self.arrive(run, left + 1)
        for part in self.query.every:
            if part[-1] == left and not self.overlapping:
                steps = [self.query.steps[at] for at in part]
                if all(step.optional and step.named[0].name not in run.bound for step in steps):
                    run.owed.append(part)
                else:
                    self.repeat(run, part)

    def operands_before(self, part):
        return [operand for step in self.query.steps[: part[0]] for operand in step.named]

    def repeat(self, run, part):
        before = self.operands_before(part)
        bound = {operand.name: run.bound[operand.name] for operand in before if operand.name in run.bound}
        self.start(run.key, part[0], bound, [operand for operand in run.collecting if operand in before])

    def begin(self, run):
        run.begun = min(run.begun, next(self.tickets))

    def bind(self, run, operand, event):
        self.begin(run)
        run.bound[operand.name] = (*run.bound.get(operand.name, ()), event)
        # The counts before this operand stop collecting.
        run.collecting = run.collecting[run.collecting.index(operand) :] if operand in run.collecting else []
        for part in self.query.every:
            if part in run.owed and operand not in self.operands_before(part):
                run.owed.remove(part)
                self.repeat(run, part)

    def show(self, run, event):
        step = self.query.steps[run.at]
        forbidding = [absence for absence in self.watching(run) if absence.fits(event, run.bound)]
        if step.joiner == "or" and self.take(run, event):
            return
        if forbidding and not self.survives(run, forbidding):
            self.kill(run)
        elif self.take(run, event) or forbidding:
            return
        elif not (self.collect(run, event) or self.tolerates(run, event)):
            self.kill(run)

    def survives(self, run, absences):
        """Applies a forbidden event to these absences of the run's step."""
        step = self.query.steps[run.at]
        if run.at == 0 and all(absence.wait for absence in absences):
            for absence in absences:
                self.start_timer(run, absence)
            return not (self.query.sequence and not self.leading and len(step.operands) == 1)
        if step.joiner == "or" and not self.query.sequence:
            for absence in absences:
                del run.timers[absence]
            return bool(step.named or run.timers)
        return False

    def take(self, run, event):
        step = self.query.steps[run.at]
        takers = [operand for operand in self.hungry(run) if operand.fits(event, run.bound)]
        for operand in takers[:1] if step.joiner == "or" else takers:
            self.bind(run, operand, event)
        if takers:
            self.leave_if_done(run)
        return bool(takers)

    def collect(self, run, event):
        for operand in reversed(run.collecting):
            if len(run.bound.get(operand.name, ())) != operand.high and operand.fits(event, run.bound):
                self.bind(run, operand, event)
                return True
        return False

    def tolerates(self, run, event):
        """Whether a run outlives an event that it has no use for."""
        step = self.query.steps[run.at]
        if not self.query.sequence or (run.at == 0 and step.timed):
            return True
        return any(absence.stream == event.stream for absence in step.negated)
