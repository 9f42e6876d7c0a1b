"""Whether a detector's work can be split by key, and by which columns."""

from collections.abc import Iterator
from typing import Any

from ettflow.engines import Detector
from ettflow.errors import OptionError
from ettflow.shaping.classifiers import Classifier
from ettflow.shaping.hooks import Stateful, name_of
from ettflow.shaping.steps import Step
from ettflow.support.wording import listed

_DECLARE = (
    "Give it the attribute `key`: None if it looks at one row at a time, "
    "or else the columns within which it keeps to itself"
)


def split_columns(detector: Detector) -> tuple[str, ...]:
    """Columns such that rows which differ in them never affect each other. With none, it says why."""
    options = detector.options
    if options["time"] is None:
        raise _refusal("it has no time column, and the rows of a DataFrame have no order")
    if not (columns := _listed(options["key"])):
        raise _refusal("it has no key, so all events form one sequence")
    if options["decay"] is not None and options["decay"].stream_events is not None:
        raise _refusal("stream_events decay counts the events of all keys together. Use key_events or time")
    classifiers = (
        each for each in _callables(options["symbol"]) if isinstance(each, Stateful) or hasattr(each, "key")
    )
    for part in (*_listed(options["preprocess"]), *classifiers):
        name = f"the step {part!r}" if isinstance(part, Step) else name_of(part)
        if not hasattr(part, "key"):
            raise _refusal(f"{name} may look across keys. {_DECLARE}")
        if part.key is not None:
            within = _listed(part.key)
            if not set(within) & set(columns):
                raise _refusal(f"{name} works across the values of {listed(columns)}")
            columns = tuple(column for column in columns if column in within)
    if not (given := tuple(column for column in columns if column not in detector.writes)):
        raise _refusal(
            f"a step makes its key {listed(columns)}. Add that column in Spark instead, with a join"
        )
    return given


def _listed(given: Any) -> tuple[Any, ...]:
    return () if given is None else tuple(given) if isinstance(given, list | tuple) else (given,)


def _callables(symbol: Any) -> Iterator[object]:
    """The user's own, in a classifier or its configuration."""
    symbol = symbol.config() if isinstance(symbol, Classifier) else symbol
    if isinstance(symbol, dict):
        for part in symbol.get("parts", ()):
            yield from _callables(part)
    elif callable(symbol):
        yield symbol


def _refusal(reason: str) -> OptionError:
    return OptionError(f"this detector cannot be split by key: {reason}")
