"""XES event logs (IEEE 1849), read a trace at a time."""

import json
from collections import defaultdict, deque
from collections.abc import Generator, Iterator
from typing import IO
from xml.parsers import expat

from ettflow.data.files import records
from ettflow.data.files.source import Batches, Request, decoded
from ettflow.errors import DataError

CASE, ACTIVITY, TIME, END = "case", "activity", "time", "end"

_SHORT_NAMES = {
    CASE: "case:concept:name",
    ACTIVITY: "concept:name",
    TIME: "time:timestamp",
    "lifecycle": "lifecycle:transition",
    "resource": "org:resource",
}
_ENDINGS = {"complete", "ate_abort", "pi_abort"}
_DEEPEST = 100

Event = tuple[int, dict[str, str]]
"""A line number and attributes."""


def read(stream: IO[bytes], request: Request) -> Batches:
    return records.batches(
        ((line, json.dumps(event)) for line, event in events(stream, request)), "line", request
    )


def events(stream: IO[bytes], request: Request) -> Generator[Event, None, None]:
    """Standard attributes have short names, and their own as well where the user asks for those."""
    names = request.columns.names
    for trace in _traces(stream, request.encoding):
        for _, event in trace:
            for short, standard in _SHORT_NAMES.items():
                if standard in event:
                    event[short] = event[standard] if standard in names else event.pop(standard)
        yield from _paired(trace) if request.paired else trace


def _paired(trace: list[Event]) -> Iterator[Event]:
    """One event for each activity, from its start to its completion. Other steps of its life are left out."""
    running: dict[tuple[str | None, ...], deque[dict[str, str]]] = defaultdict(deque)
    activities = []
    for line, event in trace:
        step = event.get("lifecycle", "complete").lower()
        started = running[event.get(ACTIVITY), event.get("concept:instance")]
        if step in _ENDINGS and started:
            start = started.popleft()
            start |= event | start | {END: event.get(TIME, "")}
        elif step in ("start", "complete"):
            event[END] = event.get(TIME, "")
            activities.append((line, event))
            if step == "start":
                started.append(event)
    return iter(activities)


def _traces(stream: IO[bytes], encoding: str | None) -> Iterator[list[Event]]:
    builder = _TraceBuilder()
    with decoded(stream, encoding) as text:
        try:
            while block := text.read(2**18):
                builder.parser.Parse(block)
                yield from builder.finished
                builder.finished.clear()
            builder.parser.Parse("", True)
        except expat.ExpatError as error:
            raise DataError(f"it is cut short or is not well-formed XML: {error}") from None
    yield from builder.finished


class _TraceBuilder:
    def __init__(self) -> None:
        self.finished: list[list[Event]] = []
        self.parser = expat.ParserCreate()
        self.parser.StartElementHandler = self._open
        self.parser.EndElementHandler = self._close
        self.parser.EntityDeclHandler = self._refuse_entity
        self._path: list[str] = []
        self._events: list[Event] = []
        self._case: dict[str, str] = {}
        self._count = 0

    def _open(self, tag: str, attributes: dict[str, str]) -> None:
        path = self._path
        path.append(tag := tag.rpartition(":")[2])
        depth = len(path)
        if depth == 4 and path[2] == "event" and "value" in attributes:
            self._events[-1][1][attributes.get("key", "")] = attributes["value"]
        elif depth == 3 and tag == "event":
            self._events.append((self.parser.CurrentLineNumber, {}))
        elif depth == 3 and path[1] == "trace" and "value" in attributes:
            self._case[f"case:{attributes.get('key')}"] = attributes["value"]
        elif depth == 2 and tag == "event":
            raise DataError(f"line {self.parser.CurrentLineNumber}: an event is outside any trace")
        elif depth > _DEEPEST:
            raise DataError(f"line {self.parser.CurrentLineNumber}: it is nested over {_DEEPEST} deep")
        elif depth == 1 and tag != "log":
            raise DataError(f"it is XML but not XES: its root is <{tag}>, not <log>")

    def _close(self, _: str) -> None:
        if self._path.pop() == "trace" and len(self._path) == 1:
            self._count += 1
            self._case.setdefault(_SHORT_NAMES[CASE], f"trace {self._count}")
            self.finished.append([(line, self._case | event) for line, event in self._events])
            self._events, self._case = [], {}

    def _refuse_entity(self, name: str, *_: object) -> None:
        raise DataError(f"it declares the XML entity {name!r}, which no XES log needs")
