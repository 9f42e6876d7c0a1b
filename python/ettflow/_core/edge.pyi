from typing import Self, final

import pyarrow as pa

__all__ = ["Seen", "Trails", "count_events", "decode", "read_times"]

def decode(
    entries: list[tuple[int, bytes]], wanted: dict[str, tuple[list[str], int]]
) -> tuple[dict[str, pa.RecordBatch], list[tuple[str, str, bytes, str, str]]]:
    """Journal entries as each stream's events, and rejects: stream, topic, payload, reason, detail."""

def count_events(payload: bytes) -> tuple[int, int]:
    """Events, and bad lines. Raises DataError or LimitError for a payload that is bad as a whole."""

def read_times(times: pa.RecordBatch, unit: int) -> pa.RecordBatch:
    """One column of text as nanoseconds: null unless it is a number or RFC 3339."""

@final
class Seen:
    def __new__(cls, snapshot: bytes | None = None) -> Self: ...
    def admit(self, ids: pa.RecordBatch, now: int) -> pa.RecordBatch:
        """Whether each row of text is new. One with a null always is."""

    def trim(self, before: int, limit: int) -> None: ...
    def snapshot(self) -> bytes: ...

@final
class Trails:
    def __new__(cls, snapshot: bytes | None = None) -> Self: ...
    def extend(self, events: pa.RecordBatch) -> pa.RecordBatch:
        """Takes keys, symbols and nanoseconds, and gives each event's number."""

    def latest(self, key: str) -> int | None: ...
    def path(self, last: int, since: int = ..., until: int = ...) -> list[tuple[str, int, int]]:
        """The symbol, time and number of repeats of each stop up to the event `last`."""

    def snapshot(self) -> bytes: ...
