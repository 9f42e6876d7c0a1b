"""The detector: a model that is taught or learned, and then finds sequences or departures from them."""

import base64
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Self

import pyarrow as pa

from ettflow._core.ett import Report, Transducer
from ettflow._core.store import FORMAT_VERSION
from ettflow.cells import quoted
from ettflow.checks import finite, whole_number
from ettflow.classifiers import Symbol
from ettflow.errors import Error, ModelFileError, OptionError
from ettflow.intake import MODES, EngineColumns, Intake, Mode, no_events
from ettflow.options import MAX_KEYS, MAX_STATES, Decay, Late, Options, Ties, texts
from ettflow.preprocess import Preprocess, Stateful
from ettflow.printout import printout
from ettflow.result import Result, presented
from ettflow.steps.base import Names
from ettflow.storage import PathLike, Saved, write_atomically
from ettflow.tables import Columns, Data

if TYPE_CHECKING:
    from ettflow.pictures import Picture

_FINDING_FIELDS = {
    "kind": pa.string(),
    "symbol": pa.string(),
    "after": pa.string(),
    "state": pa.uint32(),
    "gap": pa.float64(),
    "seen": pa.list_(pa.string()),
}
_LARGEST_ID = 2**32 - 1


class Detector:
    """An Evolving Tokenized Transducer: an automaton that grows as it reads, with tokens for each key.

    >>> detector = Detector(symbol="state", key="device")
    >>> detector.teach(["run", "stop", "run", "stop"], "jam")
    >>> events = {"device": ["press"] * 5, "state": ["idle", "run", "stop", "run", "stop"]}
    >>> detector.detect(events).alerts.select(["key", "output", "row"]).to_pylist()
    [{'key': 'press', 'output': 'jam', 'row': 4}]

    It works on symbols, so it does badly on raw measurements or ids: bin or map those first.
    Use it from one thread at a time.

    Args:
        symbol: A column, several to join, a classifier such as `Bins`, or a function of the table.
        key: The column or columns that tell devices or cases apart. With None there is one context.
        time: The column of start times. With None, rows are in order, and numbered on across calls.
        end: The column of end times, for activities that last and overlap.
        label: A column whose values become outputs. Only `learn` reads it.
        decay: When tokens die. With None, `detect` allows no noise, and `learn` and `monitor` have no limit.
        reuse_states: Whether a machine has one state for each symbol, or knows only the sequences that it was
            shown. With None it is on, unless there is a label.
        ties: Whether an event that starts just as another ends is "sequential" or "concurrent" to it.
        late: For an event before its key's previous one: "raise", "skip", or "retime" to the latest time.
        preprocess: A callable from the named streams to one table, or a list of table-to-table steps.
        time_unit: The unit of times that are numbers: "s", "ms", "us" or "ns".
        time_format: How times that are text are spelled, as in `strptime`, where that cannot be told.
        timezone: The zone of times that have none.
        final: Symbols that end a run, in `learn` and `monitor`.
        max_states: The most states that the model may grow to.
        max_keys: The most keys that may have live tokens, in each of learning, detection and monitoring.
        threads: How many to use for a large slice. With None, one for each core. No result depends on it.
    """

    def __init__(
        self,
        symbol: Symbol,
        key: Names | None = None,
        time: str | None = None,
        *,
        end: str | None = None,
        label: str | None = None,
        decay: Decay | None = None,
        reuse_states: bool | None = None,
        ties: Ties = "sequential",
        late: Late = "raise",
        preprocess: Preprocess = None,
        time_unit: str = "s",
        time_format: str | None = None,
        timezone: str = "UTC",
        final: Iterable[object] = (),
        max_states: int = MAX_STATES,
        max_keys: int = MAX_KEYS,
        threads: int | None = None,
    ) -> None:
        options = Options(**{name: value for name, value in locals().items() if name != "self"})
        self._options, self._engine = options, Transducer(options.for_engine())
        self._intakes = {mode: Intake(options, mode) for mode in MODES}

    # Events

    def learn(self, data: Data, complete: bool = False) -> Result:
        """Grows the model by these events. With `complete`, every key's run ends with them."""
        return self._handle(
            "learn", data, complete, lambda events: self._engine.learn(events, bool(complete))
        )

    def teach(self, sequence: Iterable[object], output: object) -> None:
        """Adds one sequence of symbols, on states of its own. `detect` gives `output` at its last."""
        self._engine.teach(texts(sequence, "sequence"), _text(output, "output"))

    def detect(self, data: Data, threshold: int = 0) -> Result:
        """Finds learned sequences. A transition learned fewer than `threshold` times counts as absent."""
        threshold = whole_number(threshold, "threshold")
        return self._handle("detect", data, False, lambda events: self._engine.detect(events, threshold))

    def monitor(
        self, data: Data, complete: bool = False, rare_below: int = 0, *, from_start: bool | None = None
    ) -> Result:
        """Finds departures from what was learned, as `anomalies`. See `readiness` for which checks are on.

        With `complete`, the runs are whole: each begins with its key's first event and ends with this slice.
        For whole runs that come in several slices, set `from_start` on each, and `complete` on the last.
        A transition learned fewer than `rare_below` times is rare.
        """
        how = bool(complete), bool(complete if from_start is None else from_start)
        rare_below, steps = whole_number(rare_below, "rare_below"), self._intakes["monitor"].preprocessor

        def run(events: EngineColumns) -> Report:
            # Rows that a step has dropped, such as a jammed machine's repeats, still show time passing.
            return self._engine.monitor(events, *how, rare_below, steps.reached)

        return self._handle("monitor", data, complete, run)

    def advance(self, time: object) -> Result:
        """Lets time pass with no event, so that tokens decay and monitored runs stall or end."""
        return Result(self._engine.advance(self._instant(time, "advance")), no_events(), self._options)

    def end_runs(self) -> Result:
        """Ends every learning and monitored run, as `complete=True` does."""
        self._start_over("learn", "monitor")
        return Result(self._engine.end_runs(), no_events(), self._options)

    def reset_tokens(self) -> None:
        """Drops every token, and what built-in steps remember, so that unrelated data can follow."""
        self._start_over(*MODES)
        self._engine.reset_tokens()

    def forget(self, before: object) -> int:
        """Frees the keys that have been silent since the time `before`, and returns their number."""
        nanos = self._instant(before, "forget")
        for intake in self._intakes.values():
            intake.preprocessor.forget(nanos)
        return self._engine.forget(nanos)

    def _handle(
        self, mode: Mode, data: Data, complete: bool, run: Callable[[EngineColumns], Report]
    ) -> Result:
        with self._intakes[mode].taking(data) as events:
            report = run(events)
        if complete:
            self._start_over(mode)
        return Result(report, events, self._options)

    def _start_over(self, *modes: Mode) -> None:
        for mode in modes:
            self._intakes[mode].start_over()

    def _instant(self, time: object, call: str) -> int:
        if self._options.time is None:
            raise OptionError(f"{call} needs a detector with a time column")
        return self._options.reader.instant(time)

    # Shaping the model

    def merge(self) -> None:
        """Makes one of the states of different machines that have the same symbol and output.

        This generalises: the model may then accept the start of one sequence and the end of another.
        """
        self._engine.merge()

    def project(self, threshold: int, isolate: bool = False) -> None:
        """Sets apart each machine's transitions that were learned at least `threshold` times.

        With `isolate` only those stay. Otherwise they become a child, which `detect` also runs by itself.
        """
        self._engine.project(whole_number(threshold, "threshold"), bool(isolate))

    def compress(self, ratio: float = 0.5) -> None:
        """Stores once each part that machines have alike, if it is at least `ratio` of their states."""
        if not 0 <= finite(ratio, "ratio") <= 1:
            raise OptionError(f"ratio must be a number from 0 to 1, not {quoted(ratio)}")
        self._engine.compress(float(ratio))

    def set_output(
        self,
        output: object,
        *,
        symbol: object = None,
        state: int | None = None,
        transition: int | None = None,
        machine: int | None = None,
    ) -> None:
        """Adds an output to the states with `symbol`, or to one state or transition. `machine` narrows it."""
        state, transition, machine = (
            None if value is None else whole_number(value, name, most=_LARGEST_ID)
            for name, value in {"state": state, "transition": transition, "machine": machine}.items()
        )
        named = None if symbol is None else _text(symbol, "symbol")
        self._engine.set_output(_text(output, "output"), named, state, transition, machine)

    def accept(self, finding: Mapping[str, Any]) -> None:
        """Teaches the model that a row of `anomalies` was normal, so that the same gives no finding again."""
        try:
            # Through Arrow, which takes back the NaN, float ids and arrays of a row from pandas.
            fields = {
                name: pa.scalar(finding.get(name), kind, from_pandas=True)
                for name, kind in _FINDING_FIELDS.items()
            }
            self._engine.accept({name: field.as_py() for name, field in fields.items()})
        except (AttributeError, TypeError, OverflowError, pa.ArrowException) as error:
            raise OptionError(
                f"accept takes a row of `anomalies` as a dict, not {quoted(finding)}"
            ) from error

    @classmethod
    def combine(cls, detectors: Iterable["Detector"]) -> Self:
        """One detector that has learned what these did from different keys, with the first's options."""
        parts = list(detectors)
        if not parts or not all(isinstance(part, Detector) for part in parts):
            raise OptionError("combine takes a list of one or more detectors")
        first, *others = parts
        for name in ("reuse_states", "ties"):
            if len({part._options.for_engine()[name] for part in parts}) > 1:
                raise OptionError(f"these detectors cannot be combined, since they differ in {name}")
        whole = cls._of(first._options, first._engine.combine([other._engine for other in others]))
        for mode, intake in whole._intakes.items():
            intake.rows = max(part._intakes[mode].rows for part in parts)
        return whole

    # Looking at it

    @property
    def options(self) -> dict[str, Any]:
        """The constructor's arguments."""
        return self._options.arguments()

    @property
    def live_keys(self) -> int:
        """How many keys hold memory. This is quick, and may count dead keys that are yet to be freed."""
        return self._engine.live_keys

    def columns(self, learning: bool) -> Columns:
        """The columns that it reads from a file."""
        return self._intakes["learn" if learning else "detect"].columns

    def machines(self) -> pa.Table:
        """Machines and children: `id`, `kind`, `parents`, and how many own `states` and `transitions`."""
        return presented(self._engine.machines(), self._options)

    def states(self) -> pa.Table:
        """`id`, `machine`, `symbol`, `count`, `ends` (of learned runs), `outputs` and live `tokens`."""
        return presented(self._engine.states(), self._options)

    def transitions(self) -> pa.Table:
        """`id`, `machine`, `source` (null for an entry), `symbol`, `count`, `hits`, `outputs` and more."""
        return presented(self._engine.transitions(), self._options)

    def tokens(self, key: object = None) -> pa.Table:
        """Live tokens of one key or all: `key`, `mode`, `machine`, `state`, `symbol`, `started`, `time`."""
        return presented(self._engine.tokens(None if key is None else _text(key, "key")), self._options)

    def readiness(self, rare_below: int = 0) -> pa.Table:
        """For each check of `monitor`: the `false_alarm_rate` to expect `per` event or run, whether it is
        `active`, and if not, a `note` that says why."""
        return presented(self._engine.readiness(whole_number(rare_below, "rare_below")), self._options)

    def plot(self, path: PathLike | None = None, **style: Any) -> "Picture":
        """Draws the model, to .svg, .png, .dot or .html if given a path. A notebook shows the result."""
        from ettflow.pictures import plot  # Graphviz is slow to load

        return plot(self, path, **style)

    def __str__(self) -> str:
        return printout(self.machines(), self.states(), self.transitions())

    def __repr__(self) -> str:
        defaults = Detector("symbol").options | {"symbol": None}
        given = (f"{name}={value!r}" for name, value in self.options.items() if value != defaults[name])
        return f"Detector({', '.join(given)})"

    # Copying and saving

    def copy(self, **overrides: Any) -> Self:
        """An independent detector with the same model and tokens. Python callables are shared with it."""
        options = self._options.changed(overrides)
        copy = self._of(options, self._engine.copy(options.for_engine()))
        copy._restore(self._saved())
        return copy

    def save(self, path: PathLike) -> None:
        """Writes the model, its options and its live tokens. The file is replaced whole or not at all."""
        write_atomically(path, self.to_bytes())

    def to_bytes(self) -> bytes:
        """What `save` writes, for `ettflow.loads`."""
        return self._saved(engine=self._engine.to_bytes()).to_bytes()

    def to_dict(self) -> dict[str, Any]:
        """All that `save` writes, as JSON data, for `from_dict`."""
        saved = self._saved()
        hooks = {name: base64.b64encode(state).decode() for name, state in saved.sections.items()}
        model = json.loads(self._engine.to_json())
        return {"format": FORMAT_VERSION, **saved.options, "model": model, "sections": hooks}

    @classmethod
    def from_dict(cls, data: Mapping[str, Any], **overrides: Any) -> Self:
        """The detector that gave `to_dict`. Python callables are passed again, as to `ettflow.load`."""
        try:
            with _decoding():
                if data["format"] > FORMAT_VERSION:
                    raise ModelFileError(f"it has the newer format version {data['format']}: upgrade ettflow")
                sections = {name: base64.b64decode(state) for name, state in data["sections"].items()}
                saved, model = Saved("detector", data, sections), json.dumps(data["model"])
            return cls._loaded(saved, overrides, lambda options: Transducer.from_json(model, options))
        except ModelFileError as error:
            raise ModelFileError(f"cannot load this dict: {error}") from error

    @classmethod
    def from_saved(cls, saved: Saved, **overrides: Any) -> Self:
        """For `ettflow.load`."""
        return cls._loaded(
            saved, overrides, lambda options: Transducer.from_bytes(saved.section("engine"), options)
        )

    @classmethod
    def _loaded(
        cls, saved: Saved, overrides: Mapping[str, Any], engine: Callable[[dict[str, Any]], Transducer]
    ) -> Self:
        with _decoding():
            options = Options.from_config(saved.options["options"], overrides)
            detector = cls._of(options, engine(options.for_engine()))
            detector._restore(saved)
        return detector

    @classmethod
    def _of(cls, options: Options, engine: Transducer) -> Self:
        detector = cls(**options.arguments())
        detector._engine = engine
        return detector

    def _saved(self, **sections: bytes) -> Saved:
        """The options, and all the state that lies outside the engine."""
        if self._options.preprocess is not None:
            sections |= {mode: intake.preprocessor.snapshot() for mode, intake in self._intakes.items()}
        if isinstance(function := self._options.classifier.function, Stateful):
            sections["classifier"] = function.snapshot()
        rows = {mode: intake.rows for mode, intake in self._intakes.items()}
        return Saved("detector", {"options": self._options.config(), "rows": rows}, sections)

    def _restore(self, saved: Saved) -> None:
        """Takes on the state from `_saved`, but for that of steps or times that are no longer the same."""
        then, now = saved.options["options"], self._options.config()
        for mode, intake in self._intakes.items():
            intake.rows = whole_number(saved.options["rows"][mode], "rows", most=2**62)
            if mode in saved.sections and then.get("preprocess") == now.get("preprocess"):
                intake.preprocessor.restore(saved.sections[mode])
        if (
            isinstance(function := self._options.classifier.function, Stateful)
            and "classifier" in saved.sections
        ):
            function.restore(saved.sections["classifier"])
        if (then["time"] is None) != (now["time"] is None):
            self._engine.reset_tokens()

    def __copy__(self) -> Self:
        return self.copy()

    def __reduce__(self) -> tuple[Any, ...]:
        callables = {
            name: value for name, value in self.options.items() if name not in self._options.config()
        }
        return _unpickled, (type(self), self.to_bytes(), callables)


def _unpickled(kind: type[Detector], file: bytes, callables: dict[str, Any]) -> Detector:
    return kind.from_saved(Saved.from_bytes(file), **callables)


def _text(value: object, name: str) -> str:
    return texts([value], name)[0]


@contextmanager
def _decoding() -> Iterator[None]:
    try:
        yield
    except Error:
        raise
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise ModelFileError(f"it is corrupted: {type(error).__name__}: {error}") from error
