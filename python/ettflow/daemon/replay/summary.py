"""What a replay came to."""

import json
from collections import Counter
from collections.abc import Collection, Iterator, Sequence

from ettflow._core import Outputs, Pipeline
from ettflow.daemon.engine import checkup
from ettflow.daemon.state.ledger import DeadLetter
from ettflow.daemon.system.clock import iso
from ettflow.errors import DataError
from ettflow.support.wording import aligned, counted, listed

_NOISIEST = 10
# Past this many keys with alerts, the quieter half is forgotten.
_MOST_KEYS = 200_000
_TOPICS_NAMED = 3
_NOT_TAKEN = {"no_stream": "for no stream", "retained": "retained, and so no events"}


class Summary:
    def __init__(self) -> None:
        self.messages = self.rows = 0
        self.alerts, self.alarms = Counter[tuple[str, str]](), Counter[tuple[str, str]]()
        """By day and source."""
        self.rejects = Counter[tuple[str, str]]()
        """By reason and stream."""
        self._keys, self._ignored = Counter[tuple[str, str]](), Counter[str]()
        self.examples: dict[tuple[str, str], str] = {}
        self._ignored_topics: dict[str, dict[str, None]] = {}
        self._notes: dict[tuple[str, str], str] = {}

    def ignore(self, reason: str, topic: str) -> None:
        self._ignored[reason] += 1
        if len(named := self._ignored_topics.setdefault(reason, {})) < _TOPICS_NAMED:
            named[topic] = None

    def reject(self, reason: str, stream: str, example: str, count: int = 1) -> None:
        self.rejects[reason, stream] += count
        self.examples.setdefault((reason, stream), example)

    def add(self, outputs: Outputs, now: int) -> list[str]:
        """Gives the turn's alerts in order of time, as turns of the daemon's length would have."""
        for is_warning, kind, subject, text in outputs.notes:
            if kind != "dead letter":
                note = f"warning: {text}" if is_warning else text
                self._notes.setdefault((kind, subject or text), f"{_clock(now)}  {note}")
        if not outputs.is_due:
            return []
        for letter in map(DeadLetter._make, outputs.dead_letters):
            self.reject(letter.reason, letter.stream, f"{letter.topic or 'a row'}: {letter.detail}")
        for alarm in map(json.loads, outputs.alarms):
            if alarm["event"] == "raised":
                self.alarms[iso(alarm["time"])[:10], alarm["source"]] += 1
        reached: dict[str, str] = {}
        timed = []
        for source, _, text in outputs.alerts:
            alert = json.loads(text)
            self.alerts[alert["time"][:10], source] += 1
            if alert["key"] is not None:
                self._keys[str(alert["key"]), source] += 1
            reached[source] = max(reached.get(source, ""), alert["time"])  # each source keeps its own order
            timed.append((reached[source], text))
        if len(self._keys) > _MOST_KEYS:
            self._keys = Counter(dict(self._keys.most_common(_MOST_KEYS // 2)))
        return [text for _, text in sorted(timed, key=lambda pair: pair[0])]

    def refuse_keyless(self, pipeline: Pipeline, logged: Collection[str]) -> None:
        """A log's header does not show an empty column, nor a key that only a model file names."""
        for (name, *labels), events in pipeline.figures():
            if name == "events" and labels[0] in logged and self.rejects["no_key", labels[0]] >= events > 0:
                example = self.examples["no_key", labels[0]]
                raise DataError(f"every row of the log of {labels[0]} was rejected, such as {example}")

    def lines(self, pipeline: Pipeline, first: int, last: int) -> Iterator[str]:
        yield from self._notes.values()
        figures = Counter[str]()
        for (name, *_), value in pipeline.figures():
            figures[name] += int(value)
        taken = [counted(n, what) for n, what in ((self.messages, "message"), (self.rows, "row")) if n]
        yield f"{' and '.join(taken)} from {_clock(first)} to {_clock(last)} UTC"
        totals = figures["events"], self.alerts.total(), self.alarms.total(), self.rejects.total()
        yield ", ".join(map(counted, totals, ("event", "alert", "alarm", "reject")))
        for reason, topics in self._ignored_topics.items():
            yield f"{_NOT_TAKEN[reason]}: {counted(self._ignored[reason], 'message')}, as on {listed(topics)}"
        days = [(*row, self.alerts[row], self.alarms[row]) for row in sorted(self.alerts | self.alarms)]
        yield from _table(("day", "source", "alerts", "alarms"), days)
        keys = [(*row, count) for row, count in self._keys.most_common(_NOISIEST)]
        yield from _table(("noisiest key", "source", "alerts"), keys)
        reasons = [(*row, count, self.examples[row]) for row, count in self.rejects.most_common()]
        yield from _table(("rejected for", "stream", "events", "the first"), reasons)
        if doubts := list(_doubts(pipeline)):
            yield from ("", *(f"warning: {doubt}" for doubt in doubts))


def _doubts(pipeline: Pipeline) -> Iterator[str]:
    """Why there may be fewer alerts than the traffic is worth."""
    yield from (*pipeline.dead_ends(), *pipeline.warnings())
    yield from (row["message"] for row in checkup.missing_fields(pipeline.missing_fields()))
    fed = {figure[1] for figure, value in pipeline.figures() if figure[0] == "events" and value}
    if unfed := [
        figure[1] for figure in pipeline.counters() if figure[0] == "events" and figure[1] not in fed
    ]:
        yield f"no event came to these streams: {listed(unfed)}"
    for name, source in json.loads(pipeline.summaries()).items():
        if until := source.get("learning_until"):
            yield f"{name} was still learning, until {until[:10]} {until[11:19]}. --learn-for shortens that"


def _table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> list[str]:
    return ["", *aligned([header, *rows])] if rows else []


def _clock(nanos: int) -> str:
    return iso(nanos)[:19].replace("T", " ")
