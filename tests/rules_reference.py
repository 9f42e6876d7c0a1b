"""Patterns and sequences as the manual words them, with no index, no heap and no shortcut."""

import itertools
import operator
from dataclasses import dataclass, field

OPERATORS = {">": operator.gt, ">=": operator.ge, "==": operator.eq}


def _filter(condition):
    if condition is None:
        return ""
    sign, other = condition
    return f"[v {sign} {other}{'.v' if isinstance(other, str) else ''}]"


@dataclass(eq=False)
class Present:
    name: str
    stream: str
    condition: tuple | None
    count: tuple | None

    def __str__(self):
        count = f"<{self.count[0]}:{self.count[1] or ''}>" if self.count else ""
        return f"{self.name}={self.stream}{_filter(self.condition)}{count}"


@dataclass(eq=False)
class Absent:
    stream: str
    condition: tuple | None
    seconds: int | None

    def __str__(self):
        return f"not {self.stream}{_filter(self.condition)}" + (
            f" for {self.seconds} sec" if self.seconds else ""
        )


@dataclass
class Step:
    operands: list
    join: str = "and"

    def __str__(self):
        return f" {self.join} ".join(map(str, self.operands))

    @property
    def count(self):
        return getattr(self.operands[0], "count", None)

    @property
    def is_optional(self):
        return self.count is not None and self.count[0] == 0

    @property
    def is_timed(self):
        return any(getattr(operand, "seconds", None) for operand in self.operands)


@dataclass(eq=False)
class Run:
    bound: dict = field(default_factory=dict)
    step: int = 0
    waiting: list = field(default_factory=list)
    timers: dict = field(default_factory=dict)
    deferred: list = field(default_factory=list)
    collects_from: int = 0
    arrived: int = 0
    begun: float = float("inf")
    is_inside_first_every: bool = False

    @property
    def is_satisfied(self):
        return all(isinstance(operand, Absent) and not operand.seconds for operand in self.waiting)

    @property
    def start(self):
        return min((events[0]["t"] for events in self.bound.values()), default=None)


class _Matcher:
    def __init__(self, steps, is_sequence, everies, within):
        self.steps, self.is_sequence, self.everies, self.within = steps, is_sequence, everies, within
        self.step_of = {operand: at for at, step in enumerate(steps) for operand in step.operands}
        self.always_begins = is_sequence and everies and not steps[0].is_timed
        if self.always_begins:
            self.everies = []
        self.runs, self.finished, self.rows, self.now, self.serial = [], [], [], 0, itertools.count()
        if not self.always_begins:
            self.start({}, 0)
        self.settle()

    def start(self, bound, step, collects_from=0):
        run = Run(bound, collects_from=min(collects_from, step))
        run.is_inside_first_every = step == 0 and any(first == 0 for first, _ in self.everies)
        if step:
            run.begun = next(self.serial)
        self.runs.append(run)
        self.arrive(run, step)
        return run

    def repeat(self, run, first):
        run.is_inside_first_every &= first > 0
        earlier = {o: list(events) for o, events in run.bound.items() if self.step_of[o] < first}
        self.start(earlier, first, run.collects_from)

    def arrive(self, run, at):
        if at == len(self.steps):
            self.runs.remove(run)
            return self.finished.append(run)
        step = self.steps[at]
        run.step, run.arrived, run.waiting, run.timers = at, next(self.serial), list(step.operands), {}
        for operand in step.operands:
            if getattr(operand, "seconds", None):
                run.timers[operand] = (self.now + operand.seconds, next(self.serial))
        return self.finish(run) if step.is_optional else None

    def finish(self, run):
        finished = run.step
        self.arrive(run, finished + 1)
        for first, last in self.everies:
            if last == finished:
                if all(step.is_optional for step in self.steps[first : last + 1]):
                    run.deferred.append(first)
                else:
                    self.repeat(run, first)

    def kill(self, run):
        self.runs.remove(run)
        if run.is_inside_first_every:
            self.start({}, 0)

    def bind(self, run, operand, event):
        run.bound.setdefault(operand, []).append(event)
        run.begun, run.collects_from = min(run.begun, next(self.serial)), self.step_of[operand]
        for first in [first for first in run.deferred if first <= self.step_of[operand]]:
            run.deferred.remove(first)
            self.repeat(run, first)

    def fits(self, run, operand, stream, event):
        if operand.stream != stream or operand.condition is None:
            return operand.stream == stream
        sign, other = operand.condition
        if isinstance(other, str):
            other = next((events[-1]["v"] for o, events in run.bound.items() if o.name == other), None)
        return other is not None and OPERATORS[sign](event["v"], other)

    def offer(self, run, stream, event):
        """Whether the event meant anything to the run."""
        step = self.steps[run.step]
        hit = [operand for operand in run.waiting if self.fits(run, operand, stream, event)]
        wanted = [operand for operand in hit if isinstance(operand, Present)]
        if not hit:
            return self.collect(run, stream, event)
        if step.join == "or" and wanted:
            self.bind(run, wanted[0], event)
            self.finish(run)
            return True
        for operand in hit:
            if isinstance(operand, Absent) and not self.survives(run, operand):
                self.kill(run)
                return True
        for operand in wanted:
            self.bind(run, operand, event)
            if len(run.bound[operand]) >= (operand.count or (1,))[0]:
                run.waiting.remove(operand)
        if run.is_satisfied:
            self.finish(run)
        return True

    def survives(self, run, absent):
        step = self.steps[run.step]
        if run.step == 0 and absent.seconds:
            run.timers[absent] = (self.now + absent.seconds, next(self.serial))
            return not (self.is_sequence and not self.everies and len(step.operands) == 1)
        run.waiting.remove(absent)
        run.timers.pop(absent, None)
        return step.join == "or" and not self.is_sequence and bool(run.waiting)

    def collect(self, run, stream, event):
        for step in reversed(self.steps[run.collects_from : run.step]):
            operand = step.operands[0]
            has_room = step.count and len(run.bound.get(operand, [])) != step.count[1]
            if has_room and self.fits(run, operand, stream, event):
                self.bind(run, operand, event)
                return True
        return False

    def handle(self, stream, event):
        self.advance(event["t"])
        if all(operand.stream != stream for operand in self.step_of):
            return
        begins = self.always_begins
        for run in sorted(self.runs, key=lambda run: (-run.step, run.arrived)):
            step = self.steps[run.step]
            if run.step and all(step.is_optional for step in self.steps[: run.step]):
                begins = begins and not any(self.fits(run, operand, stream, event) for operand in run.waiting)
            is_negated = any(
                isinstance(operand, Absent) and operand.stream == stream for operand in step.operands
            )
            is_safe = not self.is_sequence or is_negated or (run.step == 0 and step.is_timed)
            if not self.offer(run, stream, event) and not is_safe:
                self.runs.remove(run)
        if begins and (run := self.start({}, 0)) in self.runs:
            self.offer(run, stream, event)
            if not run.bound and run in self.runs:
                self.runs.remove(run)
        self.settle()

    def advance(self, time):
        while True:
            due = [(deadline, 0, n, run, o) for run in self.runs for o, (deadline, n) in run.timers.items()]
            due = [timer for timer in due if timer[0] <= time]
            limited = [run for run in self.runs if self.within and run.bound]
            due += [
                (r.start + self.within, 1, r.begun, r, None) for r in limited if r.start + self.within < time
            ]
            if not due:
                self.now = time
                return
            self.now, _, _, run, absent = min(due, key=lambda timer: timer[:3])
            if absent is None:
                self.kill(run)
            else:
                del run.timers[absent]
                run.waiting.remove(absent)
                if self.steps[run.step].join == "or" or run.is_satisfied:
                    run.begun = min(run.begun, next(self.serial))
                    self.finish(run)
            self.settle()

    def settle(self):
        if self.is_sequence:
            first_at_step = {run.step: run for run in sorted(self.runs, key=lambda run: -run.begun)}
            self.runs = list(first_at_step.values())
        for run in sorted(self.finished, key=lambda run: run.arrived):
            row = []
            for operand in (operand for operand in self.step_of if isinstance(operand, Present)):
                times = [event["t"] for event in run.bound.get(operand, [])]
                row.append(times if operand.count else next(iter(times), None))
            self.rows.append((*row, self.now))
        self.finished = []


def matches(steps, is_sequence, everies, within, events, end):
    """For each match from time 0 to `end`: the times of each named step's events, then its own."""
    matcher = _Matcher(steps, is_sequence, everies, within)
    for stream, event in events:
        matcher.handle(stream, event)
    matcher.advance(end)
    return matcher.rows
