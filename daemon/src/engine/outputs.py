"""What a step of the engine leads to."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from ettflow.daemon.clock import iso
from ettflow.daemon.logs import event_log

# The columns that every row has beside its fields.
PAYLOAD, TOPIC, TIME = "_payload", "_topic", "_time"
OWN_COLUMNS = (PAYLOAD, TOPIC, TIME, "_arrival")

_MAX_DETAIL = 1000
_DEVICES_NAMED = 5

# A figure's name, then its labels.
Figure = tuple[str, ...]


class Moment(NamedTuple):
    """When a step takes place. The ledger's `Step` explains the fields."""

    now: int
    unheard: Collection[str]
    catching_up: bool


class DeadLetter(NamedTuple):
    stream: str
    topic: str
    payload: bytes
    reason: str
    detail: str
    source: str | None = None  # the detector or rules that could not use it. None: it reached none of them


@dataclass
class Outputs:
    counts: Counter[Figure]  # the engine's running totals
    alerts: list[dict[str, Any]] = field(default_factory=list)
    dead_letters: list[DeadLetter] = field(default_factory=list)
    replayed: list[int] = field(default_factory=list)  # the dead letters that these outputs replace

    def __bool__(self) -> bool:
        return bool(self.alerts or self.dead_letters or self.replayed)

    def alert(
        self,
        source: str,
        kind: str,
        key: str | None,
        time: int,
        output: str,
        message: str,
        data: dict[str, Any],
    ) -> None:
        self.counts["alerts", source, kind] += 1
        self.alerts.append(
            {
                "source": source,
                "kind": kind,
                "key": key,
                "time": iso(time),
                "output": output,
                "message": message,
                "data": data,
            }
        )

    def reject(self, letter: DeadLetter) -> None:
        self.counts["dead_letters", letter.stream, letter.reason] += 1
        detail = letter.detail[:_MAX_DETAIL].encode(errors="replace").decode()
        self.dead_letters.append(letter._replace(detail=detail))
        place = " in ".join(filter(None, (letter.topic or letter.stream, letter.source)))
        event_log.warning("dead letter (%s) from %s: %s", letter.reason, place, detail)

    def reject_rows(
        self, stream: str, rows: pa.Table, reason: str, detail: str, source: str | None = None
    ) -> None:
        payloads = rows[PAYLOAD].cast(pa.binary()).to_pylist()
        for topic, payload in zip(rows[TOPIC].to_pylist(), payloads, strict=True):
            self.reject(DeadLetter(stream, topic, payload, reason, detail, source))


def devices(rows: pa.Table, keys: list[str]) -> str:
    """Who sent some rows, for the log."""
    for name in (*keys, TOPIC):
        if name in rows.schema.names and (found := pc.unique(rows[name]).drop_null()):
            named = [repr(str(value)[:80]) for value in found[:_DEVICES_NAMED].to_pylist() if value != ""]
            more = f" and {len(found) - _DEVICES_NAMED} more" if len(found) > _DEVICES_NAMED else ""
            if named:
                return f"{name.lstrip('_')} {', '.join(named)}{more}"
    return "HTTP"


def plain_rows(table: pa.Table) -> list[dict[str, Any]]:
    """Rows as JSON data: times in ISO 8601, and null for numbers that JSON lacks."""
    columns = [_plain_values(column) for column in table.columns]
    return [dict(zip(table.column_names, row, strict=True)) for row in zip(*columns, strict=True)]


def _plain_values(column: pa.ChunkedArray) -> list[Any]:
    if pa.types.is_timestamp(column.type):
        return [None if time is None else iso(time) for time in nanos(column)]
    values: list[Any] = column.to_pylist()
    return _finite(values) if pa.types.is_floating(column.type) or pa.types.is_nested(column.type) else values


def _finite(value: Any) -> Any:
    if isinstance(value, list):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and value - value != 0 else value


def nanos(times: pa.ChunkedArray) -> list[Any]:
    return [time for chunk in times.chunks for time in chunk.view(pa.int64()).to_pylist()]
