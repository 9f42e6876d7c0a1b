"""The options of rules and of signal steps, checked."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

import pyarrow as pa

from ettflow.checks import one_of, whole_number
from ettflow.times import TIMESTAMP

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
            object.__setattr__(self, name, whole_number(getattr(self, name), name, 1, most))
        one_of(self.overflow, "overflow", "raise", "drop")
        one_of(self.late, "late", "raise", "retime")


def too_late(row: int, time: int, reached: int) -> str:
    """The message of a `LateError`."""
    this, that = pa.array([time, reached], TIMESTAMP).cast(pa.string()).to_pylist()
    return (
        f"row {row} is at {this}, before {that}, which has already been reached. "
        'Pass slices in time order, or set late="retime"'
    )
