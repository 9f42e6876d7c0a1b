"""Times of any form, as nanoseconds since 1970 in UTC."""

from collections.abc import Mapping
from typing import Any, Self

import pyarrow as pa

from ettflow import _core
from ettflow.data.arrays import Column, alone
from ettflow.data.frames import to_array
from ettflow.errors import CellError, DataError

TIMESTAMP = pa.timestamp("ns", "UTC")
"""The type of every time in a result."""


class TimeReader:
    """Reads timestamps, dates, text and numbers, as docs/files.md says.

    >>> TimeReader(timezone="Europe/Berlin").instant("01.01.1970. 01:00:02.5")
    2500000000
    """

    def __init__(self, time_unit: str = "s", time_format: str | None = None, timezone: str = "UTC") -> None:
        self.timezone = str(timezone)
        self.core = _core.TimeReader(
            str(time_unit), None if time_format is None else str(time_format), str(timezone)
        )

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> Self:
        return cls(options["time_unit"], options["time_format"], options["timezone"])

    def nanos(self, column: Column, name: str) -> pa.Array:
        return self.core.nanos(alone(column, name))

    def instant(self, value: object) -> int:
        if isinstance(value, pa.TimestampScalar) and value.type == TIMESTAMP and value.is_valid:
            return int(value.value)
        try:
            nanos: int | None = self.nanos(to_array([value]), "time")[0].as_py()
        except CellError as error:
            raise DataError(f"the time {error.quote} {error.problem}") from None
        if nanos is None:
            raise DataError(f"{value!r} is not a time")
        return nanos
