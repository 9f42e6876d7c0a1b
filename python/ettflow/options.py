"""A detector's options: checked once, and given to the engine and to model files in their own forms."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from datetime import timedelta
from functools import cached_property
from typing import Any, Literal, Self

from ettflow import classifiers
from ettflow.cells import quoted
from ettflow.checks import one_of, whole_number
from ettflow.errors import OptionError
from ettflow.preprocess import Preprocess, Preprocessor
from ettflow.steps.base import Names, column_names
from ettflow.text import as_text
from ettflow.times import TimeReader, duration_nanos
from ettflow.values import to_array

Ties = Literal["sequential", "concurrent"]
Late = Literal["raise", "skip", "retime"]

MAX_STATES = 1_000_000
MAX_KEYS = 10_000_000


def texts(values: Iterable[object], name: str) -> list[str]:
    """Symbols, keys or outputs as text, spelled as they would be in a column."""
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        raise OptionError(f"{name} must be a list, not {quoted(values)}")
    spelled: list[str] = as_text(to_array(values), name).to_pylist()
    if None in spelled:
        raise OptionError(f"{name} must not be or hold a null")
    return spelled


@dataclass(frozen=True)
class Decay:
    """When a token dies. `Decay()` sets no limit.

    A token lives while at most `key_events` events of its key, and at most `stream_events` events of any key,
    lie between its event and the next, and while that starts at most `time` after its own ended.

    >>> Decay(key_events=2, time="1h10m")
    Decay(key_events=2, time='1h10m')
    """

    key_events: int | None = None
    stream_events: int | None = None
    time: timedelta | str | None = None

    def __post_init__(self) -> None:
        self.limits()

    def limits(self) -> tuple[int | None, int | None, int | None]:
        """The three limits as numbers, with the time in nanoseconds."""
        key_events, stream_events, time = self.key_events, self.stream_events, self.time
        return (
            None if key_events is None else whole_number(key_events, "key_events", most=2**32 - 1),
            None if stream_events is None else whole_number(stream_events, "stream_events"),
            None if time is None else duration_nanos(time, "the decay's time"),
        )

    def config(self) -> dict[str, Any]:
        key_events, stream_events, nanos = self.limits()
        time = self.time if nanos is None or isinstance(self.time, str) else f"{nanos}ns"
        return {"key_events": key_events, "stream_events": stream_events, "time": time}

    def __eq__(self, other: object) -> bool:
        return self.limits() == other.limits() if isinstance(other, Decay) else NotImplemented

    def __hash__(self) -> int:
        return hash(self.limits())

    def __repr__(self) -> str:
        return f"Decay({', '.join(f'{k}={v!r}' for k, v in vars(self).items() if v is not None)})"


@dataclass(frozen=True)
class Options:
    """The arguments of `Detector`, which documents them."""

    symbol: classifiers.Symbol
    key: Names | None
    time: str | None
    end: str | None
    label: str | None
    decay: Decay | None
    reuse_states: bool | None
    ties: Ties
    late: Late
    preprocess: Preprocess
    time_unit: str
    time_format: str | None
    timezone: str
    final: Iterable[object]
    max_states: int
    max_keys: int
    threads: int | None

    def __post_init__(self) -> None:
        for name in ("time", "end", "label"):
            if getattr(self, name) is not None:
                classifiers.column_name(getattr(self, name), name)
        one_of(self.reuse_states, "reuse_states", None, True, False)
        one_of(self.ties, "ties", "sequential", "concurrent")
        one_of(self.late, "late", "raise", "skip", "retime")
        if not isinstance(self.decay, Decay | None):
            raise OptionError(f"decay must be an ettflow.Decay, not {quoted(self.decay)}")
        if self.time is None and (self.end is not None or (self.decay and self.decay.time is not None)):
            raise OptionError("an end column and a decay by time each need a time column")
        # Own copies, so that the caller's lists and steps can change without harm.
        keys, preprocessor = self.keys, self.preprocessor()
        for name, value in {
            "key": list(keys) if len(keys) > 1 else next(iter(keys), None),
            "symbol": self.symbol
            if isinstance(self.symbol, str) or callable(self.symbol)
            else self.classifier,
            "preprocess": preprocessor.function or list(preprocessor.steps) or None,
            "final": texts([self.final] if isinstance(self.final, str | int) else self.final, "final"),
            "max_states": whole_number(self.max_states, "max_states", 1, 2**31 - 1),
            "max_keys": whole_number(self.max_keys, "max_keys", 1),
            "threads": None if self.threads is None else whole_number(self.threads, "threads", 1),
        }.items():
            object.__setattr__(self, name, value)

    @cached_property
    def keys(self) -> tuple[str, ...]:
        return column_names(self.key, "key")

    @cached_property
    def classifier(self) -> classifiers.Classifier:
        return classifiers.resolve(self.symbol)

    @cached_property
    def reader(self) -> TimeReader:
        return TimeReader(self.time_unit, self.time_format, self.timezone)

    def preprocessor(self) -> Preprocessor:
        """A new one, whose built-in steps have seen no events."""
        return Preprocessor(self.preprocess, self.time, self.reader)

    def arguments(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def changed(self, overrides: Mapping[str, Any]) -> Self:
        _refuse_unknown(overrides)
        return type(self)(**{**self.arguments(), **overrides})

    def for_engine(self) -> dict[str, Any]:
        return {
            "decay": self.decay and self.decay.limits(),
            "reuse_states": self.label is None if self.reuse_states is None else bool(self.reuse_states),
            "ties": self.ties,
            "late": self.late,
            "timed": self.time is not None,
            "final_symbols": self.final,
            "max_states": self.max_states,
            "max_keys": self.max_keys,
            "threads": self.threads,
        }

    def config(self) -> dict[str, Any]:
        """As JSON data. An option that holds a Python callable is left out."""
        data = {"symbol": self.classifier.config(), "preprocess": self.preprocessor().config()}
        config = self.arguments() | data | {"decay": self.decay and self.decay.config()}
        return {name: value for name, value in config.items() if name not in data or value is not None}

    @classmethod
    def from_config(cls, config: Mapping[str, Any], overrides: Mapping[str, Any]) -> Self:
        _refuse_unknown(overrides)
        if missing := [name for name in ("symbol", "preprocess") if name not in {**config, **overrides}]:
            raise OptionError(
                f"this detector's {' and '.join(missing)} held Python code, which a model file never does. "
                f"Pass it again: ettflow.load(path, {', '.join(f'{name}=...' for name in missing)})"
            )
        decay = config["decay"] and Decay(**config["decay"])
        return cls(**{**config, "decay": decay, **overrides})


def _refuse_unknown(overrides: Mapping[str, Any]) -> None:
    if unknown := overrides.keys() - {field.name for field in fields(Options)}:
        raise OptionError(f"a detector has no option {', '.join(map(repr, sorted(unknown)))}")
