"""Whether a field is a state, a measurement or noise, by how it behaves and what it is called."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from ettflow.daemon.survey import words

STATE, MEASUREMENT = "state", "measurement"
# The most values of a state: by its name, of other words, and of other numbers.
_MOST_NAMED, _MOST_WORDS, _MOST_CODES = 200, 30, 8
_LONGEST_VALUE = 48
# With fewer values than this, it says little that none comes twice.
_FEW = 12
_CLOCK = re.compile(r"\d:\d\d:\d\d|\d{4}-\d\d-\d\d")
_TICKET = re.compile(r"[\dA-Fa-f-]*\d[\dA-Fa-f-]*$|.*\d{4}|[\w+/]{6,}={1,2}$")


@dataclass
class Series:
    """One field's values, as each device sent them."""

    values: Counter[str] = field(default_factory=Counter)
    latest: dict[tuple[str, ...], str] = field(default_factory=dict)
    """By device."""
    visits: dict[tuple[str, ...], Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    """How often each device came to each value."""
    steps: Counter[tuple[str, str]] = field(default_factory=Counter)
    """How often one value changed to another."""
    rises: int = 0
    changes: int = 0
    repeats: int = 0

    def add(self, device: tuple[str, ...], value: str) -> None:
        self.values[value] += 1
        before, self.latest[device] = self.latest.get(device), value
        if before == value:
            self.repeats += 1
            return
        self.visits[device][value] += 1
        if before is not None:
            self.changes += 1
            self.steps[before, value] += 1
            self.rises += (number(value) or 0) > (number(before) or 0)


def number(text: str) -> float | None:
    try:
        return value if math.isfinite(value := float(text)) else None
    except ValueError:
        return None


def is_numeric(values: Iterable[str]) -> bool:
    """Some may be words for no reading."""
    kinds = Counter(number(value) is not None for value in values if value.lower() not in words.NO_READING)
    return kinds[True] > 2 * kinds[False]


def are_tickets(values: Counter[str]) -> bool:
    """Whether each names one message, as a serial number does."""
    return len(values) == values.total() > 1 and all(map(_TICKET.match, values))


def is_named_as_state(name: str) -> bool:
    parts = words.split(name)
    if parts[-1] in words.PRESENT and parts[-2:-1] in (("state",), ("status",), ("step",), ("mode",)):
        return True  # as PackML's StateCurrent is, and PhaseCurrent is not
    return parts[-1] in words.STATES or (parts[-1] in ("id", "no", "value") and _ends_as_state(parts[:-1]))


def _ends_as_state(parts: tuple[str, ...]) -> bool:
    return bool(parts) and parts[-1] in (
        "state",
        "status",
        "step",
        "mode",
        "phase",
        "alarm",
        "fault",
        "error",
    )


def role_of(name: str, series: Series) -> str:
    """`STATE`, `MEASUREMENT`, or a word or two for the kind of noise that it is."""
    parts, is_named = words.split(name), is_named_as_state(name)
    if words.may_be_secret(name):
        return "secret"
    if all(map(_CLOCK.search, series.values)) or (parts[-1] in words.TIMES and is_numeric(series.values)):
        return "time"
    # An order's status is a state, and that of a firmware update is not.
    own = ("id", "counter", "battery", "quality") if is_named else ()
    for kind, marks in words.NOISE.items():
        if kind not in own and marks.intersection(parts):
            return kind
    if is_numeric(series.values.elements()):
        return _role_of_numbers(series, is_named, not is_named and parts[-1] in words.MEASUREMENTS)
    return _role_of_words(series, is_named)


def _role_of_numbers(series: Series, is_named: bool, is_measured: bool) -> str:
    numbers = {found for value in series.values if (found := number(value)) is not None}
    if is_measured or not all(value.is_integer() for value in numbers):
        return MEASUREMENT
    count = series.values.total()
    if series.rises == series.changes >= (_FEW if is_named else 3) and len(numbers) > 2:
        return "counter"
    if is_named and len(numbers) <= min(max(count / 2, _FEW), _MOST_WORDS):
        return STATE
    if _goes_round(series):
        return STATE
    is_code = (
        len(numbers) <= min(count / 4, _MOST_CODES) and min(numbers) >= 0 and max(numbers) <= _MOST_CODES
    )
    return STATE if series.changes and (numbers <= {0, 1} or (is_code and count >= _FEW)) else MEASUREMENT


def _goes_round(series: Series) -> bool:
    """Whether a few numbers keep coming in one order. A reading wanders, and a counter goes up by one."""
    if not 2 < len(series.values) <= _MOST_WORDS or series.changes < max(2 * len(series.values), _FEW):
        return False
    usual, counted = Counter[str](), 0
    for (before, value), count in series.steps.items():
        usual[before] = max(usual[before], count)
        counted += count * (number(value) == (number(before) or 0) + 1)
    return usual.total() >= 0.9 * series.changes and counted < 0.75 * series.changes


def _role_of_words(series: Series, is_named: bool) -> str:
    values, count = series.values, series.values.total()
    if max(map(len, values)) > _LONGEST_VALUE or len(values) > (_MOST_NAMED if is_named else _MOST_WORDS):
        return "text"
    if count >= (2 * _FEW if is_named else _FEW) and len(values) > 0.8 * count:
        return "text"
    if is_named or any(value.lower() in words.STATE_VALUES for value in values):
        return STATE
    if all(map(_TICKET.match, values)):
        return "id"
    return STATE if series.changes or values.keys() <= {"true", "false"} else "constant"
