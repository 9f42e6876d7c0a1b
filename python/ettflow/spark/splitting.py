"""Whether a detector's work can be split by key, and by which columns."""

from ettflow.classifiers import name_of, resolve
from ettflow.detector import Detector
from ettflow.errors import OptionError
from ettflow.preprocess import Preprocessor, Stateful
from ettflow.steps import Step
from ettflow.steps.base import column_names
from ettflow.tables import listed

_DECLARE = (
    "Give it the attribute `key`: None if it looks at one row at a time, "
    "or else the columns within which it keeps to itself"
)


def split_columns(detector: Detector) -> tuple[str, ...]:
    """Columns such that rows which differ in them never affect each other. With none, it says why."""
    options = detector.options
    if options["time"] is None:
        raise _refusal("it has no time column, and the rows of a DataFrame have no order")
    if not (columns := column_names(options["key"], "key")):
        raise _refusal("it has no key, so all events form one sequence")
    if options["decay"] is not None and options["decay"].stream_events is not None:
        raise _refusal("stream_events decay counts the events of all keys together. Use key_events or time")
    preprocessor = Preprocessor(
        options["preprocess"], options["time"], detector.columns(learning=False).reader
    )
    parts: list[object] = [part for part in (preprocessor.function, *preprocessor.steps) if part is not None]
    function = resolve(options["symbol"]).function
    if isinstance(function, Stateful) or hasattr(function, "key"):
        parts.append(function)
    for part in parts:
        name = f"the step {part!r}" if isinstance(part, Step) else name_of(part)
        if not hasattr(part, "key"):
            raise _refusal(f"{name} may look across keys. {_DECLARE}")
        if part.key is not None:
            within = column_names(part.key, f"the key of {name}")
            if not set(within) & set(columns):
                raise _refusal(f"{name} works across the values of {listed(columns)}")
            columns = tuple(column for column in columns if column in within)
    if not (given := tuple(column for column in columns if column not in preprocessor.writes)):
        raise _refusal(
            f"a step makes its key {listed(columns)}. Add that column in Spark instead, with a join"
        )
    return given


def _refusal(reason: str) -> OptionError:
    return OptionError(f"this detector cannot be split by key: {reason}")
