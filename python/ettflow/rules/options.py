"""The options of rules and of signal steps, checked."""

from dataclasses import dataclass
from numbers import Integral
from typing import Literal, TypeAlias

import pyarrow as pa

from ettflow.cells import quoted
from ettflow.errors import OptionError

Late: TypeAlias = Literal["raise", "retime"]
Overflow: TypeAlias = Literal["raise", "drop"]

MAX_PARTIAL_MATCHES = 1_000_000
MAX_KEYS = 5_000_000
MAX_BURST = 20_000_000


@dataclass(frozen=True)
class Options:
    """The arguments of `Rules`, other than its text."""

    max_partial_matches: int
    max_keys: int
    max_burst: int
    overflow: Overflow
    late: Late
    time_unit: str
    time_format: str | None
    timezone: str

    def __post_init__(self) -> None:
        for name, most in (("max_partial_matches", 10**9), ("max_keys", 10**9), ("max_burst", 10**18)):
            object.__setattr__(self, name, positive(getattr(self, name), name, most))
        one_of(self.overflow, "overflow", "raise", "drop")
        one_of(self.late, "late", "raise", "retime")


def positive(value: object, option: str, most: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not 1 <= int(value) <= most:
        raise OptionError(f"{option} must be a whole number from 1 to {most:,}, not {quoted(value)}")
    return int(value)


def one_of(value: object, option: str, *choices: str) -> None:
    if not isinstance(value, str) or value not in choices:
        raise OptionError(f"{option} must be one of {', '.join(map(repr, choices))}, not {quoted(value)}")


def too_late(row: int, time: int, reached: int) -> str:
    """The message of a `LateError`."""
    this, that = pa.array([time, reached], pa.timestamp("ns", "UTC")).cast(pa.string()).to_pylist()
    return (
        f"row {row} is at {this}, before {that}, which has already been reached. "
        'Pass slices in time order, or set late="retime"'
    )
