"""The detector: a model that is taught or learned, and then finds sequences or departures from them."""

import json
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, replace
from datetime import timedelta
from functools import cached_property, partial
from numbers import Real
from typing import TYPE_CHECKING, Any, Self

import pyarrow as pa

from ettflow import _core, tables
from ettflow.data.arrays import to_batch
from ettflow.data.derived import joined_name
from ettflow.data.times import TimeReader
from ettflow.engines import notebook
from ettflow.engines.decay import Decay
from ettflow.engines.memorising import warn_if_memorised
from ettflow.engines.printout import printout
from ettflow.engines.result import Result
from ettflow.errors import ModelFileError, OptionError
from ettflow.shaping.classifiers import Symbol
from ettflow.shaping.kinds import revived
from ettflow.shaping.specs import Translator, columns_for, for_steps, to_json
from ettflow.shaping.steps import Names
from ettflow.support.atomic import PathLike, write_atomically
from ettflow.support.checks import finite, whole_number
from ettflow.support.wording import quoted
from ettflow.tables import Columns, Data

if TYPE_CHECKING:
    from ettflow.pictures import Picture

_LARGEST_ID = 2**32 - 1

Span = float | str | timedelta


def _duration(span: Span | None) -> object:
    """A number is of seconds, as in `timings()`."""
    return f"{round(finite(span, 'a limit') * 1e6)}us" if isinstance(span, Real) else span


def _row(given: Mapping[str, Any], call: str) -> str:
    if not hasattr(given, "keys"):
        raise OptionError(f"{call} takes a row of `anomalies` as a dict, not {quoted(given)}")
    row = dict(given)
    if isinstance(state := row.get("state"), float) and state.is_integer():
        row["state"] = int(state)  # pandas holds a column with gaps as floats
    return to_json(row)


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
        time: The column of start times, or several to join, such as a date and a clock. With None, rows
            are in order, and numbered on across calls.
        options: Such as `label`, `decay` and `preprocess`. docs/api.md says what each means, and
            `Detector("state").options` lists them all with their defaults.
    """

    def __init__(
        self, symbol: Symbol, key: Names | None = None, time: Names | None = None, **options: Any
    ) -> None:
        self._build(_core.Detector, {"symbol": symbol, "key": key, "time": time, **options})

    def _build(self, make: Callable[[str, Translator], _core.Detector], options: dict[str, Any]) -> Self:
        if isinstance(decay := options.get("decay"), Decay):
            options = options | {"decay": asdict(decay)}
        elif decay is not None:
            raise OptionError(f"decay must be an ettflow.Decay, not {quoted(decay)}")
        options = options | {name: joined_name(options[name]) for name in ("time", "end") if name in options}
        translator = Translator()
        self._core = make(translator.to_json(options), translator)
        self._config: dict[str, Any] = translator.from_json(self._core.options)
        self._rows_learned, self._next_look = 0, 0.0
        return self

    # Events

    def learn(self, data: Data, complete: bool = False) -> Result:
        """Grows the model by these events. With `complete`, every key's run ends with them."""
        result = self._handle(data, self._for_learning, self._core.learn, bool(complete))
        if self._config["label"] is not None:
            self._rows_learned += result._report.rows
            # A look takes as long as the model is large, so small calls must not each have one.
            if self._rows_learned >= self._next_look:
                has_warned = warn_if_memorised(self.states(), stacklevel=2)
                self._next_look = math.inf if has_warned else 1.25 * self._rows_learned
        return result

    def teach(self, sequence: Iterable[object], output: object) -> None:
        """Adds one sequence of symbols, on states of its own. `detect` gives `output` at its last."""
        if isinstance(sequence, str | bytes) or not isinstance(sequence, Iterable):
            raise OptionError(f"sequence must be a list, not {quoted(sequence)}")
        self._core.teach(to_json(sequence), to_json(output))

    def detect(self, data: Data, threshold: int = 0) -> Result:
        """Finds learned sequences. A transition learned fewer than `threshold` times counts as absent."""
        return self._handle(data, self._for_watching, self._core.detect, whole_number(threshold, "threshold"))

    def monitor(
        self, data: Data, complete: bool = False, rare_below: int = 0, *, from_start: bool | None = None
    ) -> Result:
        """Finds departures from what was learned, as `anomalies`. See `readiness` for which checks are on.

        With `complete`, the runs are whole: each begins with its key's first event and ends with this slice.
        For whole runs that come in several slices, set `from_start` on each, and `complete` on the last.
        A transition learned fewer than `rare_below` times is rare.
        """
        how = bool(complete), bool(complete if from_start is None else from_start)
        return self._handle(
            data, self._for_watching, self._core.monitor, *how, whole_number(rare_below, "rare_below")
        )

    def advance(self, time: object) -> Result:
        """Lets time pass with no event, so that tokens decay and monitored runs stall or end."""
        return Result(self._core.advance(self._instant(time, "advance")))

    def end_runs(self) -> Result:
        """Ends every learning and monitored run, as `complete=True` does."""
        return Result(self._core.end_runs())

    def reset_tokens(self) -> None:
        """Drops every token, and what built-in steps remember, so that unrelated data can follow."""
        self._core.reset_tokens()

    def forget(self, before: object) -> int:
        """Frees the keys that have been silent since the time `before`, and returns their number."""
        return self._core.forget(self._instant(before, "forget"))

    def _handle(
        self, data: Data, columns: Columns, call: Callable[..., _core.Report], *how: object
    ) -> Result:
        streams = tables.to_streams(data, columns.with_all)
        if columns.all or streams.keys() != {""}:
            return Result(call([(name, to_batch(table)) for name, table in streams.items()], *how))
        report = call([("", to_batch(streams[""], columns.names))], *how)
        return Result(report, streams[""], is_shaped=self._config["preprocess"] is not None)

    def _instant(self, time: object, call: str) -> int:
        if self._config["time"] is None:
            raise OptionError(f"{call} needs a detector with a time column")
        return self._for_watching.reader.instant(time)

    @cached_property
    def _for_learning(self) -> Columns:
        return self.columns(learning=True)

    @cached_property
    def _for_watching(self) -> Columns:
        return self.columns(learning=False)

    # Shaping the model

    def merge(self) -> None:
        """Makes one of the states of different machines that have the same symbol and output.

        This generalises: the model may then accept the start of one sequence and the end of another.
        """
        self._core.merge()

    def project(self, threshold: int, isolate: bool = False) -> None:
        """Sets apart each machine's transitions that were learned at least `threshold` times.

        With `isolate` only those stay. Otherwise they become a child, which `detect` also runs by itself.
        """
        self._core.project(whole_number(threshold, "threshold"), bool(isolate))

    def compress(self, ratio: float = 0.5) -> None:
        """Stores once each part that machines have alike, if it is at least `ratio` of their states."""
        if not 0 <= finite(ratio, "ratio") <= 1:
            raise OptionError(f"ratio must be a number from 0 to 1, not {quoted(ratio)}")
        self._core.compress(float(ratio))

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
        self._core.set_output(to_json(output), to_json(symbol), state, transition, machine)

    def accept(self, finding: Mapping[str, Any], *, for_key: bool = False) -> None:
        """Teaches the model that a row was normal, so that the same gives no finding again.

        The row is one of `anomalies` or of `changes()`, or a suspect of `readiness()`. With `for_key`, it is
        normal only for the row's own key.
        """
        self._core.accept(_row(finding, "accept"), bool(for_key))

    def reject(self, finding: Mapping[str, Any]) -> None:
        """Has what a row tells of reported every time, and never muted as a change."""
        self._core.reject(_row(finding, "reject"))

    def set_limit(
        self, after: object, symbol: object, limit: Span | None = None, least: Span | None = None
    ) -> None:
        """Sets how long after one symbol another may come, in place of what was learned.

        Each is in seconds, or a duration such as "90s". With neither, the learned limits hold again.
        """
        given = {"after": after, "symbol": symbol, "limit": _duration(limit), "least": _duration(least)}
        changed = self.copy(limits=json.loads(self._core.limits_with(to_json(given))))
        self._core, self._config = changed._core, changed._config

    @classmethod
    def combine(cls, detectors: Iterable["Detector"]) -> Self:
        """One detector that has learned what these did from different keys, with the first's options."""
        parts = list(detectors)
        if not parts or not all(isinstance(part, Detector) for part in parts):
            raise OptionError("combine takes a list of one or more detectors")
        whole = cls(**parts[0].options)
        whole._core.combine(parts[0]._core, [other._core for other in parts[1:]])
        return whole

    # Looking at it

    @property
    def options(self) -> dict[str, Any]:
        """The constructor's arguments."""
        options, decay = self._config, self._config["decay"]
        built = {name: revived(options[name]) for name in ("symbol", "preprocess")}
        return options | built | {"decay": decay and Decay(**decay)}

    @property
    def live_keys(self) -> int:
        """How many keys hold memory. This is quick, and may count dead keys that are yet to be freed."""
        return self._core.live_keys

    @property
    def writes(self) -> list[str]:
        """The columns that its built-in steps add, replace or fill."""
        return self._core.writes

    def columns(self, learning: bool) -> Columns:
        """The columns that it reads from a file."""
        config, (reshapes, has_hook) = self._config, self._core.hooks
        needs = columns_for(self._core.needs(bool(learning)))
        key = config["key"] if isinstance(config["key"], list) else [config["key"]]
        times = () if reshapes else tuple(n for n in (config["time"], config["end"]) if n in needs.other)
        columns = replace(
            needs,
            key=tuple(name for name in key if name in needs.text),
            times=times,
            other=tuple(name for name in needs.other if name not in times),
            reader=TimeReader.of(config),
            all=has_hook,
            optional=reshapes,
        )
        return for_steps(columns, config["preprocess"], config["time"])

    def machines(self) -> pa.Table:
        """Machines and children: `id`, `kind`, `parents`, and how many own `states` and `transitions`."""
        return self._core.machines()

    def states(self) -> pa.Table:
        """`id`, `machine`, `symbol`, `count`, `ends` (of learned runs), `outputs` and live `tokens`."""
        return self._core.states()

    def transitions(self) -> pa.Table:
        """`id`, `machine`, `source` (null for an entry), `symbol`, `count`, `hits`, `outputs` and more."""
        return self._core.transitions()

    def tokens(self, key: object = None) -> pa.Table:
        """Live tokens of one key or all: `key`, `mode`, `machine`, `state`, `symbol`, `started`, `time`."""
        return self._core.tokens(to_json(key))

    def readiness(self, rare_below: int = 0) -> pa.Table:
        """For each check of `monitor`: the `false_alarm_rate` to expect `per` run or event, whether it is
        `active`, and a `note`. The check `all` sums them up, and each `suspect` is a reason for which
        learned runs would be flagged, to `accept` if it is normal."""
        return self._core.readiness(whole_number(rare_below, "rare_below"))

    def timings(self) -> pa.Table:
        """For each step: `after`, `symbol`, `count`, and in seconds its `median`, `limit` and `least`."""
        return self._core.timings()

    def changes(self) -> pa.Table:
        """The changes that `monitor` mutes now: `key` (null for all keys), `since`, `runs` and `message`."""
        return self._core.changes()

    def diff(self, newer: "Detector") -> pa.Table:
        """What differs in another: `what`, `change`, `after`, `symbol`, `old`, `new` and `message`."""
        if not isinstance(newer, Detector):
            raise OptionError(f"diff takes a detector, not {quoted(newer)}")
        return _core.differences(self.to_bytes(), newer.to_bytes())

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

    def _repr_html_(self) -> str:
        return notebook.view("Detector", repr(self)[len("Detector(") : -1], notebook.figure(self.plot()))

    # Copying and saving

    def copy(self, **overrides: Any) -> Self:
        """An independent detector with the same model and tokens. Python callables are shared with it."""
        copy = type(self)(**self.options | overrides)
        copy._core.take_over(self._core)
        return copy

    def save(self, path: PathLike) -> None:
        """Writes the model, its options and its live tokens. The file is replaced whole or not at all."""
        write_atomically(path, self.to_bytes())

    def to_bytes(self) -> bytes:
        """What `save` writes, for `ettflow.loads`."""
        return self._core.to_bytes()

    @classmethod
    def from_bytes(cls, file: bytes, **overrides: Any) -> Self:
        """As `ettflow.loads`."""
        return object.__new__(cls)._build(partial(_core.Detector.from_bytes, file), overrides)

    def resume(self, file: bytes) -> bool:
        """Goes on from `to_bytes` of a detector with the same model, and says whether it was one."""
        return self._core.resume(file)

    def to_dict(self) -> dict[str, Any]:
        """All that `save` writes, as JSON data, for `from_dict`."""
        return dict(json.loads(self._core.to_json()))

    @classmethod
    def from_dict(cls, data: Mapping[str, Any], **overrides: Any) -> Self:
        """The detector that gave `to_dict`. Python callables are passed again, as to `ettflow.load`."""
        try:
            text = json.dumps(data, default=dict)
        except (TypeError, ValueError, RecursionError) as error:
            raise ModelFileError(f"cannot load this dict: it is not JSON data: {error}") from None
        try:
            return object.__new__(cls)._build(partial(_core.Detector.from_json, text), overrides)
        except ModelFileError as error:
            raise ModelFileError(f"cannot load this dict: {error}") from error

    def __copy__(self) -> Self:
        return self.copy()

    def __reduce__(self) -> tuple[Any, ...]:
        code = {name: self._config[name] for name in ("symbol", "preprocess")} if self._core.hooks[1] else {}
        return partial(type(self).from_bytes, **code), (self.to_bytes(),)
