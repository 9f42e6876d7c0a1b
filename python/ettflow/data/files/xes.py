"""XES event logs (IEEE 1849), read a trace at a time."""

import json
from collections import Counter, defaultdict, deque
from collections.abc import Generator, Iterator
from typing import IO
from xml.parsers import expat

from ettflow._core import plain_name
from ettflow.data.files import records
from ettflow.data.files.source import Batches, Request, decoded
from ettflow.errors import DataError
from ettflow.support.wording import counted, listed, quoted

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
_MOST_NAMED = 15

Event = tuple[int, dict[str, str]]
"""A line number and attributes."""


def read(stream: IO[bytes], request: Request) -> Batches:
    return records.batches(
        ((line, json.dumps(event)) for line, event in events(stream, request)), "line", request
    )


def events(stream: IO[bytes], request: Request) -> Generator[Event, None, None]:
    """Standard attributes have short names, and their own as well where the user asks for those."""
    names = request.columns.names
    left_out: Counter[str] = Counter()
    for trace in _traces(stream, request):
        for _, event in trace:
            for short, standard in _SHORT_NAMES.items():
                if standard in event:
                    event[short] = event[standard] if standard in names else event.pop(standard)
        yield from _paired(trace, left_out) if request.paired else trace
    if left_out:
        kinds = ", ".join(f"{count:,} {quoted(step)}" for step, count in left_out.most_common(_MOST_NAMED))
        request.note(
            f"pairing left out {counted(left_out.total(), 'event')} whose lifecycle is no start, "
            f"completion, or abort after a start: {kinds}"
        )


def _paired(trace: list[Event], left_out: Counter[str]) -> Iterator[Event]:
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
        else:
            left_out[step] += 1
    return iter(activities)


def _traces(stream: IO[bytes], request: Request) -> Iterator[list[Event]]:
    builder = _TraceBuilder()
    with decoded(stream, request.encoding) as text:
        try:
            while block := text.read(2**18):
                builder.parser.Parse(block)
                yield from builder.finished
                builder.finished.clear()
            builder.parser.Parse("", True)
        except expat.ExpatError as error:
            raise DataError(f"it is cut short or is not well-formed XML: {error}") from None
    yield from builder.finished
    if shared := [name for name, count in builder.names.items() if count > 1]:
        request.note(
            f"several traces have the name {listed(shared[:_MOST_NAMED])}. Each is a case of its own, "
            f"such as {quoted(f'{shared[0]} (2)')}"
        )


class _TraceBuilder:
    def __init__(self) -> None:
        self.finished: list[list[Event]] = []
        self.names: Counter[str] = Counter()
        """How many traces have had each."""
        self.parser = expat.ParserCreate()
        self.parser.StartElementHandler = self._open
        self.parser.EndElementHandler = self._close
        self.parser.EntityDeclHandler = self._refuse_entity
        self._path: list[str] = []
        self._events: list[Event] = []
        self._case: dict[str, str] = {}
        self._count = 0
        self._defaults: dict[str, str] = {}
        self._scope = ""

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
        elif depth == 2 and tag == "global":
            self._scope = "case:" if attributes.get("scope") == "trace" else ""
        elif depth == 3 and path[1] == "global" and "value" in attributes:
            # Writers give a placeholder for the time, such as 1970, and no event happened then.
            if (key := attributes.get("key", "")) != _SHORT_NAMES[TIME]:
                self._defaults[self._scope + key] = attributes["value"]
        elif depth == 2 and tag == "event":
            raise DataError(f"line {self.parser.CurrentLineNumber}: an event is outside any trace")
        elif depth > _DEEPEST:
            raise DataError(f"line {self.parser.CurrentLineNumber}: it is nested over {_DEEPEST} deep")
        elif depth == 1 and tag != "log":
            raise DataError(f"it is XML but not XES: its root is <{tag}>, not <log>")

    def _close(self, _: str) -> None:
        if self._path.pop() == "trace" and len(self._path) == 1:
            self._count += 1
            case = self._defaults | self._case
            case[_SHORT_NAMES[CASE]] = self._own_name(case.get(_SHORT_NAMES[CASE], ""))
            self.finished.append([(line, case | event) for line, event in self._events])
            self._events, self._case = [], {}

    def _own_name(self, given: str) -> str:
        """One that no earlier trace has, as a key is compared."""
        name = own = plain_name(json.dumps(given), CASE) or f"trace {self._count}"
        while own in self.names:
            self.names[name] += 1
            own = f"{name} ({self.names[name]})"
        self.names[own] = 1
        return own

    def _refuse_entity(self, name: str, *_: object) -> None:
        raise DataError(f"it declares the XML entity {name!r}, which no XES log needs")
