"""The transducer in plain Python, written from its definition with no thought for speed.

It shares nothing with the engine, so that each can be checked against the other. It has no `compress`,
since that must change no result. Times are whole numbers or floats, in any one unit.
"""

from collections import Counter
from dataclasses import dataclass, field, replace
from itertools import combinations
from typing import NamedTuple

ENTRY = None
"""The source of an entry transition, and the origin of a token that came by one."""

OUTCOMES = ("advanced", "forked", "entered", "unmatched")


class LateError(Exception):
    pass


class Event(NamedTuple):
    key: str
    symbol: str
    start: float
    end: float
    label: str | None = None


class Answer(NamedTuple):
    outcome: str
    alerts: dict
    """For each output, when the earliest run that gave it started."""


@dataclass(eq=False)
class State:
    symbol: str
    age: int
    count: int = 0
    outputs: set = field(default_factory=set)


@dataclass(eq=False)
class Transition:
    source: State | None
    target: State
    count: int = 0
    hits: int = 0
    outputs: set = field(default_factory=set)

    def passes(self, threshold):
        return (self.target.count if self.source is ENTRY else self.count) >= threshold


@dataclass(eq=False)
class Machine:
    """A projected machine keeps all its states and transitions. Its `child` lists the regular ones again."""

    states: list = field(default_factory=list)
    transitions: list = field(default_factory=list)
    child: "Machine | None" = None

    def leaving(self, source, symbol):
        return [t for t in self.transitions if t.source is source and t.target.symbol == symbol]

    def regular_part(self, threshold):
        frequent = [t for t in self.transitions if t.count >= threshold]
        states = [s for s in self.states if any(s in (t.source, t.target) for t in frequent)]
        part = Machine(states, frequent)
        for state in states:
            arrivals = [t for t in self.transitions if t.target is state]
            if entries := [t for t in arrivals if t.source is ENTRY]:
                part.transitions += [t for t in entries if t not in frequent]
            elif any(t.source not in states for t in arrivals):
                part.transitions.append(Transition(ENTRY, state))
        return part


@dataclass(frozen=True)
class Moment:
    """An event, with its number among those of all keys and among those of its own."""

    event: Event
    in_stream: int
    in_key: int


@dataclass(frozen=True)
class Token:
    machine: Machine
    state: State
    origins: frozenset
    started: float
    placed: Moment


@dataclass
class Mode:
    """What learning and detection each have to themselves."""

    tokens: dict = field(default_factory=dict)
    previous_start: dict = field(default_factory=dict)
    key_events: Counter = field(default_factory=Counter)
    stream_events: int = 0


class Reference:
    def __init__(
        self,
        key_events=None,
        stream_events=None,
        time=None,
        reuse_states=True,
        ties="sequential",
        late="raise",
    ):
        self.limits = key_events, stream_events, time
        self.reuse_states, self.ties, self.late = reuse_states, ties, late
        self.machines = []
        self.states_made = 0
        self.reset_tokens()

    # Events

    def learn(self, events, complete=False):
        """Gives an `Answer` for each event, in input order."""
        self._fold()
        answers = self._handle(self.modes["learn"], events, self._learn_one)
        if complete:
            self.modes["learn"] = Mode()
        return answers

    def detect(self, events, threshold=0):
        """Gives an `Answer` for each event, in input order."""
        return self._handle(self.modes["detect"], events, lambda *now: self._detect_one(*now, threshold))

    def teach(self, symbols, output):
        self._fold()
        states = [self._new_state(symbol, count=1) for symbol in symbols]
        states[-1].outputs.add(output)
        steps = zip([ENTRY, *states], states, strict=False)
        self.machines.append(Machine(states, [Transition(*step, count=1) for step in steps]))

    def reset_tokens(self):
        self.modes = {"learn": Mode(), "detect": Mode()}

    def _handle(self, mode, events, step):
        answers = {}
        for row, event in sorted(enumerate(events), key=lambda numbered: numbered[1].start):
            now = Moment(event, mode.stream_events, mode.key_events[event.key])
            tokens = [token for token in mode.tokens.get(event.key, []) if self._lives(token, now)]
            if tokens and event.start < mode.previous_start[event.key]:
                if self.late == "raise":
                    raise LateError(event)
                answers[row] = Answer("late", {})
                continue
            mode.tokens[event.key], answers[row] = step(tokens, now)
            mode.previous_start[event.key] = event.start
            mode.key_events[event.key] += 1
            mode.stream_events += 1
        return [answers[row] for row in range(len(events))]

    def _lives(self, token, now):
        then = token.placed
        distances = (
            now.in_key - then.in_key - 1,
            now.in_stream - then.in_stream - 1,
            now.event.start - then.event.end,
        )
        return all(limit is None or far <= limit for far, limit in zip(distances, self.limits, strict=True))

    def _is_ready(self, token, now):
        start, end = now.event.start, token.placed.event.end
        return start > end or (start == end and self.ties == "sequential")

    def _learn_one(self, tokens, now):
        event = now.event
        if ready := [token for token in tokens if self._is_ready(token, now)]:
            outcome, machine = "advanced", ready[0].machine
            places = [(token.state, token.started) for token in ready]
            tokens = [token for token in tokens if token not in ready]
        elif places := _fork_places(tokens):
            outcome, machine = "forked", tokens[0].machine
        else:
            outcome, machine = "entered", self._machine_entered_on(event.symbol)
            places, tokens = [(ENTRY, event.start)], []

        target = None
        for source, _ in places:
            if not machine.leaving(source, event.symbol):
                target = target or self._target_for(machine, event.symbol)
                machine.transitions.append(Transition(source, target))

        moves = _moves(machine, places, event.symbol)
        for transition in moves:
            transition.count += 1
        for state in {transition.target for transition in moves}:
            state.count += 1
            state.outputs |= {event.label} - {None}
        return _settled(tokens + _arrivals(machine, moves, now)), Answer(outcome, _alerts(moves.items()))

    def _machine_entered_on(self, symbol):
        for machine in self.machines:
            if machine.leaving(ENTRY, symbol):
                return machine
        self.machines.append(Machine())
        return self.machines[-1]

    def _target_for(self, machine, symbol):
        if self.reuse_states and (same := [state for state in machine.states if state.symbol == symbol]):
            return min(same, key=lambda state: state.age)
        machine.states.append(self._new_state(symbol))
        return machine.states[-1]

    def _new_state(self, symbol, count=0):
        self.states_made += 1
        return State(symbol, self.states_made, count)

    def _detect_one(self, tokens, now, threshold):
        symbol, after, outcomes, taken = now.event.symbol, [], {"unmatched"}, []
        for machine in self._running():
            here = [token for token in tokens if token.machine is machine]
            ready = [token for token in here if self._is_ready(token, now)]
            running = [token for token in here if token not in ready]

            if moves := _moves(machine, [(t.state, t.started) for t in ready], symbol, threshold):
                outcomes.add("advanced")
                here = [token for token in here if all(token.state is not t.source for t in moves)]
            elif moves := _moves(machine, _fork_places(running), symbol, threshold):
                outcomes.add("forked")

            reached = {transition.target for transition in moves}
            for entry, started in _moves(machine, [(ENTRY, now.event.start)], symbol, threshold).items():
                if entry.target not in reached:
                    outcomes.add("entered")
                    moves[entry] = started

            after += _settled(here + _arrivals(machine, moves, now))
            taken += moves.items()
        for transition in dict(taken):  # once, even if a parent's run and its child's both took it
            transition.hits += 1
        return after, Answer(min(outcomes, key=OUTCOMES.index), _alerts(taken))

    def _running(self):
        return self.machines + [machine.child for machine in self.machines if machine.child]

    # Operations

    def set_output(self, output, symbol):
        for machine in self.machines:
            for state in machine.states:
                if state.symbol == symbol:
                    state.outputs.add(output)

    def merge(self):
        self._fold()
        homes = {state: machine for machine in self.machines for state in machine.states}
        links = [(a, b) for a, b in combinations(homes, 2) if homes[a] is not homes[b] and _correspond(a, b)]
        state_of = _oldest_linked(sorted(homes, key=lambda state: state.age), links) | {ENTRY: ENTRY}
        machine_of = _oldest_linked(self.machines, [(homes[a], homes[b]) for a, b in links])

        merged = {machine: Machine() for machine in self.machines if machine_of[machine] is machine}
        for state, home in homes.items():
            if (oldest := state_of[state]) is state:
                merged[machine_of[home]].states.append(state)
            else:
                oldest.count += state.count
                oldest.outputs |= state.outputs
        united = {}
        for machine in self.machines:
            for old in machine.transitions:
                ends = state_of[old.source], state_of[old.target]
                if ends not in united:
                    united[ends] = Transition(*ends)
                    merged[machine_of[machine]].transitions.append(united[ends])
                united[ends].count += old.count
                united[ends].hits += old.hits
                united[ends].outputs |= old.outputs
        self._replace({old: merged[machine_of[old]] for old in self.machines}, state_of)

    def project(self, threshold, isolate=False):
        self._fold()
        parts = {machine: machine.regular_part(threshold) for machine in self.machines}
        if isolate:
            kept = {state: state for part in parts.values() for state in part.states} | {ENTRY: ENTRY}
            self._replace({machine: part for machine, part in parts.items() if part.states}, kept)
            return
        for machine, part in parts.items():
            if part.states and any(t.count < threshold for t in machine.transitions):
                machine.child = part

    def _fold(self):
        if any(machine.child for machine in self.machines):
            for machine in self.machines:
                machine.child = None
            same = {state: state for machine in self.machines for state in machine.states} | {ENTRY: ENTRY}
            self._replace({machine: machine for machine in self.machines}, same)

    def _replace(self, machine_of, state_of):
        """Gives each machine and state its successor, and tokens follow. What has none goes."""
        self.machines = list(dict.fromkeys(machine_of.values()))
        for mode in self.modes.values():
            for key, tokens in mode.tokens.items():
                mode.tokens[key] = _settled(
                    replace(
                        token,
                        machine=machine_of[token.machine],
                        state=state_of[token.state],
                        origins=frozenset(state_of[old] for old in token.origins if old in state_of),
                    )
                    for token in tokens
                    if token.machine in machine_of and token.state in state_of
                )

    # Looking at it

    def machine_count(self):
        return len(self._running())

    def transitions(self):
        return list(dict.fromkeys(t for machine in self._running() for t in machine.transitions))

    def states(self):
        return [state for machine in self.machines for state in machine.states]

    def live_tokens(self, mode_name):
        """Those that their key's next event would find, if no time passed."""
        mode = self.modes[mode_name]
        return [
            token
            for key, tokens in mode.tokens.items()
            for token in tokens
            if self._lives(token, Moment(token.placed.event, mode.stream_events, mode.key_events[key]))
        ]


def _fork_places(running):
    newest = max((token.placed.in_stream for token in running), default=None)
    return [(origin, t.started) for t in running if t.placed.in_stream == newest for origin in t.origins]


def _moves(machine, places, symbol, threshold=0):
    """The transitions taken from these (place, start of the run) pairs, each with its earliest start."""
    moves = {}
    for source, started in places:
        for transition in machine.leaving(source, symbol):
            if transition.passes(threshold):
                moves[transition] = min(started, moves.get(transition, started))
    return moves


def _arrivals(machine, moves, now):
    return [Token(machine, t.target, frozenset([t.source]), started, now) for t, started in moves.items()]


def _settled(tokens):
    """One token for each state of a machine: the newer stays, and those of one event become one."""
    kept = {}
    for token in sorted(tokens, key=lambda token: token.placed.in_stream):
        place = token.machine, token.state
        if (other := kept.get(place)) and other.placed == token.placed:
            started = min(token.started, other.started)
            token = replace(token, origins=token.origins | other.origins, started=started)
        kept[place] = token
    return list(kept.values())


def _alerts(moves):
    alerts = {}
    for transition, started in moves:
        for output in transition.outputs | transition.target.outputs:
            alerts[output] = min(started, alerts.get(output, started))
    return dict(sorted(alerts.items()))


def _correspond(a, b):
    return a.symbol == b.symbol and bool(a.outputs & b.outputs or not (a.outputs or b.outputs))


def _oldest_linked(oldest_first, links):
    """For each item, the oldest that a chain of links joins it to."""
    group_of = {item: {item} for item in oldest_first}
    for a, b in links:
        if group_of[a] is not group_of[b]:
            group = group_of[a] | group_of[b]
            group_of.update(dict.fromkeys(group, group))
    return {item: next(old for old in oldest_first if old in group) for item, group in group_of.items()}
