"""Random programs, run on a detector and on the plain reference, must agree after every step.

For a longer search, set ETTFLOW_SEEDS to a range such as 1000:50000.
"""

import os
import random
from collections import Counter
from copy import deepcopy
from datetime import timedelta

import pyarrow as pa
import pytest
from reference.ett_reference import Event, LateError, Reference

import ettflow

SEEDS = range(*map(int, os.environ.get("ETTFLOW_SEEDS", "0:150").split(":")))
LARGE_SLICE = 4200  # from 4,096 events on, the engine uses threads and its trie
SECOND = 10**9
SCHEMA = pa.schema(zip(Event._fields, ["string", "string", "int64", "int64", "string"], strict=True))


class Program:
    """Does the same random things to both. Each method in STEPS is one step, and checks its own result."""

    STEPS = (
        *["learn", "detect"] * 6,
        *["teach", "compress", "project"] * 2,
        *["merge", "set_state_output", "set_transition_output", "copy", "reset_tokens"],
    )

    def __init__(self, seed, plain=False):
        """A `plain` program allows no noise and has no overlaps, as the trie requires."""
        self.random = rng = random.Random(seed)
        self.symbols = "ABCDEFGH"[: rng.randint(2, 8)]
        self.keys = [f"k{number}" for number in range(rng.choice([1, 2, 3, 6]))]
        self.motif = rng.choices(self.symbols, k=rng.randint(2, 5))
        self.sequences, self.upcoming, self.clock = [self.new_sequence()], {}, 1000
        self.lengths = rng.choice([[0], [0], [0, 0, 1, 2, 5]])
        self.label_share = rng.choice([0, 0.1, 0.3])
        self.key_events = rng.choice([None, 0, 0, 1, 3])
        self.stream_events = rng.choice([None, None, None, 0, 2, 8])
        self.seconds = rng.choice([None, None, 0, 2, 6])
        options = {
            "reuse_states": rng.random() < 0.5,
            "ties": rng.choice(["sequential", "sequential", "concurrent"]),
            "late": rng.choice(["raise", "skip"]),
        }
        if plain:
            self.lengths, self.key_events, self.stream_events = [0], 0, None
            self.seconds = rng.choice([None, None, 6])
            options |= {"reuse_states": False, "ties": "sequential"}
        self.reference = Reference(self.key_events, self.stream_events, self.seconds, **options)
        time = None if self.seconds is None else timedelta(seconds=self.seconds)
        self.detector = ettflow.Detector(
            "symbol",
            "key",
            "start",
            end="end" if any(self.lengths) else None,
            label="label",
            decay=ettflow.Decay(self.key_events, self.stream_events, time),
            threads=rng.randint(1, 3),
            **options,
        )

    def run(self, steps):
        for step in steps:
            getattr(self, step)()
            self.compare_models()
            self.compare_tokens()

    # Input

    def new_sequence(self):
        """Sequences have a middle in common, so that there is something to compress."""
        before, after = (self.random.choices(self.symbols, k=self.random.randint(0, 2)) for _ in range(2))
        return [*before, *self.motif, *after]

    def next_symbol(self, key):
        """Keys mostly follow known sequences, so that their tokens travel far."""
        if self.random.random() < 0.15:
            return self.random.choice(self.symbols)
        if not self.upcoming.get(key):
            self.upcoming[key] = list(self.random.choice(self.sequences))
        return self.upcoming[key].pop(0)

    def events(self, size, keys):
        rng, events = self.random, []
        # Under a decay by time, results are defined only for slices in time order.
        if self.seconds is None and rng.random() < 0.15:
            self.clock -= rng.randint(1, 6)
        for key in rng.choices(keys, k=size):
            self.clock += rng.choice([0, 1, 1, 2])
            label = rng.choice("xyz") if rng.random() < self.label_share else None
            end = self.clock + rng.choice(self.lengths)
            events.append(Event(key, self.next_symbol(key), self.clock, end, label))
        if rng.random() < 0.2:
            rng.shuffle(events)
        return events

    def small_slice(self):
        return self.events(self.random.randint(1, 14), self.keys)

    def large_slice(self):
        more_keys = [f"m{number}" for number in range(self.random.choice([0, 5, 200]))]
        return self.events(LARGE_SLICE, self.keys + more_keys)

    # Steps

    def learn(self):
        self.handle("learn", self.small_slice(), complete=self.random.random() < 0.3)

    def detect(self):
        self.handle("detect", self.small_slice(), threshold=self.random.choice([0, 0, 0, 1, 2, 3]))

    def learn_much(self):
        """A model that cannot reuse states would grow too large for the reference."""
        if self.reference.reuse_states:
            self.handle("learn", self.large_slice())

    def detect_much(self):
        self.handle("detect", self.large_slice(), threshold=self.random.choice([0, 0, 1, 2]))

    def teach(self):
        self.sequences.append(self.new_sequence())
        self.on_both("teach", self.sequences[-1], self.random.choice("xyz"))

    def merge(self):
        self.on_both("merge")

    def project(self):
        self.on_both("project", self.random.randint(0, 4), isolate=self.random.random() < 0.3)

    def compress(self):
        self.detector.compress(self.random.choice([0, 0.3, 0.5, 1]))

    def reset_tokens(self):
        self.on_both("reset_tokens")

    def set_state_output(self):
        if symbols := sorted({state.symbol for state in self.reference.states()}):
            self.on_both("set_output", self.random.choice("xyz"), symbol=self.random.choice(symbols))

    def set_transition_output(self):
        """The two sides share no ids, so this takes a transition that its symbols tell apart."""
        named = [(ends(transition), transition) for transition in self.reference.transitions()]
        uses = Counter(name for name, _ in named)
        for row in self.random.sample(rows := self.detector.transitions().to_pylist(), len(rows)):
            if uses[name := (row["source"], row["symbol"])] == 1:
                self.detector.set_output("t", transition=row["id"])
                dict(named)[name].outputs.add("t")
                return

    def copy(self):
        self.detector = self.random.choice(
            [
                ettflow.Detector.copy,
                lambda detector: ettflow.loads(detector.to_bytes()),
                lambda detector: ettflow.Detector.from_dict(detector.to_dict()),
            ]
        )(self.detector)

    def on_both(self, call, *arguments, **options):
        getattr(self.reference, call)(*arguments, **options)
        getattr(self.detector, call)(*arguments, **options)

    # Comparing

    def handle(self, call, events, **options):
        table = pa.table(list(zip(*events, strict=True)), schema=SCHEMA)
        before = deepcopy(self.reference) if self.reference.late == "raise" else None
        try:
            answers = getattr(self.reference, call)(events, **options)
        except LateError:
            self.reference = before
            with pytest.raises(ettflow.Error, match="reset_tokens"):
                getattr(self.detector, call)(table, **options)
            return
        result = getattr(self.detector, call)(table, **options)
        assert result.events["outcome"].to_pylist() == [answer.outcome for answer in answers]
        assert result.events["outputs"].to_pylist() == [list(answer.alerts) for answer in answers]
        assert rows_of(result.alerts, "row", "key", "output", "started") == [
            (row, events[row].key, output, started * SECOND)
            for row in sorted(range(len(events)), key=lambda row: events[row].start)
            for output, started in answers[row].alerts.items()
        ]

    def compare_models(self):
        kinds = Counter(self.detector.machines()["kind"].to_pylist())
        assert kinds["machine"] + kinds["regular"] == self.reference.machine_count()

        transitions = rows_of(self.detector.transitions(), "source", "symbol", "outputs", "count", "hits")
        states = rows_of(self.detector.states(), "symbol", "outputs", "count")
        due_transitions = [
            (*ends(t), tuple(sorted(t.outputs)), t.count, t.hits) for t in self.reference.transitions()
        ]
        due_states = [(s.symbol, tuple(sorted(s.outputs)), s.count) for s in self.reference.states()]
        # A shared child is listed once, with the sums of its callers' counts.
        if kinds["shared"]:
            assert totals(transitions, 3) == totals(due_transitions, 3)
            assert totals(states, 2) == totals(due_states, 2)
        else:
            assert Counter(transitions) == Counter(due_transitions)
            assert Counter(states) == Counter(due_states)

    def compare_tokens(self):
        """Under a decay by time, which tokens are listed depends on a clock that the reference lacks."""
        if self.seconds is None:
            assert Counter(rows_of(self.detector.tokens(), "mode", "key", "symbol", "started")) == Counter(
                (mode, token.placed.event.key, token.state.symbol, token.started * SECOND)
                for mode in self.reference.modes
                for token in self.reference.live_tokens(mode)
            )


def ends(transition):
    return transition.source and transition.source.symbol, transition.target.symbol


def rows_of(table, *names):
    """Rows as tuples, with times in nanoseconds and lists as tuples."""
    columns = []
    for column in table.select(names).columns:
        values = (column.cast(pa.int64()) if pa.types.is_timestamp(column.type) else column).to_pylist()
        columns.append([tuple(value) if isinstance(value, list) else value for value in values])
    return list(zip(*columns, strict=True))


def totals(rows, name_width):
    """Adds up the numbers of the rows that begin alike."""
    sums = {}
    for row in rows:
        name, numbers = row[:name_width], row[name_width:]
        sums[name] = [a + b for a, b in zip(numbers, sums.get(name, [0] * len(numbers)), strict=True)]
    return sums


@pytest.mark.parametrize("seed", SEEDS)
def test_any_calls_with_tokens_in_flight(seed):
    program = Program(seed)
    program.run(program.random.choices(Program.STEPS, k=20))


@pytest.mark.parametrize("seed", SEEDS[::50])
def test_large_slices_among_small_ones(seed):
    program = Program(seed)
    for large in ("detect_much", "learn_much"):
        program.run([*program.random.choices(Program.STEPS, k=8), large])
    program.run(["detect", "learn"])


@pytest.mark.parametrize("seed", SEEDS[::50])
def test_a_large_slice_against_taught_sequences(seed):
    program = Program(seed, plain=True)
    program.run(
        ["teach"] * 5
        + ["detect", "detect_much", *program.random.choices(Program.STEPS, k=3), "detect_much", "detect"]
    )
