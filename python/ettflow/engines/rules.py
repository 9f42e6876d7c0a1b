"""An app of queries, with its partial matches and timers."""

import json
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import pyarrow as pa

from ettflow import _core, tables
from ettflow.data.arrays import to_batch
from ettflow.data.derived import joined_name
from ettflow.data.times import TimeReader
from ettflow.engines import notebook
from ettflow.engines.rule_result import TIME_COLUMN, RuleResult
from ettflow.errors import DataError, OptionError, RuleError
from ettflow.shaping.specs import columns_for, for_steps, to_json
from ettflow.shaping.steps import Names
from ettflow.support.atomic import PathLike, write_atomically
from ettflow.support.markup import table, tag
from ettflow.support.wording import listed, quoted

_MOST_FILE_BYTES = 4 << 20


class _Way(NamedTuple):
    """How a stream's events become its fields."""

    steps: list[dict[str, Any]]
    needs: list[tuple[str, bool]]
    """The columns that they must bring, each with whether it is read as names."""
    writes: list[str]


class Rules:
    """Runs patterns and sequences written in Siddhi's language, or in Macrometa's spelling of it.

    Time is that of the events, so how they are cut into calls changes no row. A call that raises leaves
    the rules as they were.

    >>> rules = Rules('''
    ...     define stream Request (id int);
    ...     define stream Reply (id int);
    ...     from every r=Request -> not Reply[id == r.id] for 1 min
    ...     select r.id insert into Unanswered;
    ... ''')
    >>> requests, replies = {"id": [1, 2], "ts": [0, 10]}, {"id": [1], "ts": [30]}
    >>> rules.process({"Request": requests, "Reply": replies}, time="ts")
    <RuleResult with the rows {'Unanswered': 0}>
    >>> rules.advance(70)["Unanswered"]["id"].to_pylist()
    [2]

    A filter that equates a field with an earlier step's, as above, is indexed. With no such equality and
    no partition, each event is tried on every waiting run, which is slow when there are thousands.

    Args:
        text: The app. A mistake in it is a `RuleError` that shows the line.
        max_partial_matches: The most that one query may hold, over all its keys.
        max_keys: The most keys that one partition may hold, and the most `group by` groups of one query.
        max_burst: The most timers and rows that may follow one another with no event between. It stops
            a repeating absence from filling memory when time jumps by years.
        overflow: At the first two limits, "raise" a `LimitError`, or "drop" the query's oldest partial
            match, or the new key's event. The result then counts them in `dropped` and `turned_away`.
        late: For an event before the time reached, "raise" a `LateError`, or "retime" it to that time.
        time_unit: The unit of times that are numbers: "s", "ms", "us" or "ns".
        time_format: The `strptime` format of times that are text, if they have no usual spelling.
        timezone: The zone of times that have none.
        threads: For large calls. With none, one for each core. The rows are the same for any number.

    Attributes:
        streams: The fields of every stream, inner ones aside. `process` takes events of any of them.
        inputs: Those of `streams` that the app reads and does not fill itself.
        outputs: The names of the streams marked as sinks or, with no mark, of those that no query reads.
        queries: The name of each query: that of its `@info`, or else "query 1", "query 2" and so on.
        warnings: A message for each query with an `every` whose partial matches have no time bound,
            or with a filter that is always false.
    """

    def __init__(self, text: str, **options: Any) -> None:
        if not isinstance(text, str):
            raise OptionError(f"text must be a string, not {quoted(text)}; Rules.from_file reads a file")
        try:
            self._wrap(_core.Rules(text, to_json(options)))
        except UnicodeEncodeError as error:
            raise RuleError(f"the text is not valid Unicode, at character {error.start}") from None

    def _wrap(self, core: _core.Rules) -> Self:
        self._core, self.text, described = core, core.text, core.streams()
        self._reader = TimeReader.of(self.options)
        self.streams: Mapping[str, pa.Schema] = {name: pa.schema(fields) for name, fields, _ in described}
        self.inputs: Mapping[str, pa.Schema] = {
            name: self.streams[name] for name, _, roles in described if "input" in roles
        }
        self._ways: dict[str, _Way] = {}
        for name in self.streams:
            steps, needs, writes = core.steps(name)
            self._ways[name] = _Way(json.loads(steps), needs, writes)
        self.outputs = tuple(name for name, _, roles in described if "output" in roles)
        self.queries, self.warnings = tuple(core.queries()), tuple(core.warnings())
        return self

    @classmethod
    def from_file(cls, path: PathLike, **options: Any) -> Self:
        """The rules in a text file. An error in them names the file."""
        with Path(path).open("rb") as file:
            content = file.read(_MOST_FILE_BYTES)
        try:
            return cls(_core.Rules.decoded(content), **options)
        except RuleError as error:
            raise RuleError(f"{path}: {error}") from None

    def process(self, data: tables.Data, time: Names | Mapping[str, Names]) -> RuleResult:
        """Handles events in time order, and fires the timers between them.

        Args:
            data: A table for each stream, by name; events with one time follow the order of this dict.
                An app with one input also takes a lone table. Columns are matched by name and cast to
                the declared types, from text too.
            time: The column that holds each event's time or a list to join, or that for each stream.
        """
        given = [self._given(name, events, time) for name, events in self._named(data).items()]
        return RuleResult(self._core.process(given, False))

    def shape(self, stream: str, events: tables.Data, time: str) -> pa.Table:
        """The first half of `process`: events after any `@step`, in their types, with times in `_time`."""
        return self._core.shape(*self._given(stream, events, time))

    def process_shaped(self, streams: Mapping[str, pa.Table]) -> RuleResult:
        """The second half, for what `shape` gave."""
        given = [(name, to_batch(table), TIME_COLUMN) for name, table in streams.items()]
        return RuleResult(self._core.process(given, True))

    def advance(self, time: object) -> RuleResult:
        """Lets time pass with no event, and fires the timers due up to and including `time`.

        A time that has already been reached changes nothing.
        """
        return self.advance_nanos(self._reader.instant(time))

    def advance_nanos(self, nanos: int) -> RuleResult:
        """As `advance`, to nanoseconds since 1970. It takes microseconds when no timer is due."""
        return RuleResult(self._core.advance(nanos))

    @property
    def reached(self) -> int | None:
        """The time reached, in nanoseconds since 1970, or None before the first event or `advance`."""
        return self._core.reached

    @property
    def partial_matches(self) -> dict[str, int]:
        """For each query, the runs that have taken an event or passed a step, and are not yet complete."""
        return dict(zip(self.queries, self._core.partial_matches(), strict=True))

    @property
    def live_keys(self) -> int:
        """The number of keys that all partitions hold, and of `group by` groups that all queries do."""
        return self._core.live_keys

    @property
    def options(self) -> dict[str, Any]:
        """The constructor's arguments, other than the text."""
        return dict(json.loads(self._core.options))

    def columns(self, stream: str, time: str) -> tables.Columns:
        """The columns to read from a file of a stream's events. A time that is a field stays as written."""
        steps, needs, writes = self._way(stream)
        columns = replace(columns_for(needs), reader=self._reader, all=False)
        columns = replace(columns, times=() if time in (*columns.names, *writes) else (time,))
        return for_steps(columns, steps, time)

    def forget(self, before: object) -> int:
        """Frees the partition keys and `group by` groups silent since `before`, and gives their number.

        A key with a partial match or a timer stays. One that is freed loses its aggregates, windows and
        regressions, and is new if it comes again. This takes time in proportion to the whole state.
        """
        return self._core.forget(self._reader.instant(before))

    def adopt(self, old: "Rules") -> tuple[str, ...]:
        """Goes on from the rules before an edit, and gives the names of the queries that kept their state.

        Those are the queries whose words, input fields and partition keys are unchanged; layout, comments
        and annotations do not count. The others start empty, at the time reached. `old` is left as it is.
        """
        return tuple(self._core.adopt(old._core.copy() if old is self else old._core))

    def copy(self) -> Self:
        """Independent rules in the same state."""
        return object.__new__(type(self))._wrap(self._core.copy())

    def save(self, path: PathLike) -> None:
        """Writes the text, the options and the state, for `ettflow.load`. The file is replaced whole."""
        write_atomically(path, self.to_bytes())

    def to_bytes(self) -> bytes:
        """What `save` writes, for `ettflow.loads`."""
        return self._core.to_bytes()

    @classmethod
    def from_bytes(cls, file: bytes, **overrides: Any) -> Self:
        """As `ettflow.loads`."""
        return object.__new__(cls)._wrap(_core.Rules.from_bytes(file, to_json(overrides)))

    def __copy__(self) -> Self:
        return self.copy()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).from_bytes, (self.to_bytes(),)

    def __repr__(self) -> str:
        return (
            f"<Rules from {', '.join(self.inputs)} to {', '.join(self.outputs)}: "
            f"queries={len(self.queries)}, partial_matches={sum(self._core.partial_matches())}>"
        )

    def _repr_html_(self) -> str:
        return notebook.view(
            "Rules",
            f"from {', '.join(self.inputs)} to {', '.join(self.outputs)}",
            table(
                ("query", "partial matches"), ((name, f"{n:,}") for name, n in self.partial_matches.items())
            ),
            *(tag("p", f"Warning: {warning}") for warning in self.warnings),
        )

    def _named(self, data: tables.Data) -> Mapping[str, Any]:
        if isinstance(data, Mapping) and (len(self.inputs) != 1 or data.keys() <= self.streams.keys()):
            return data
        if len(self.inputs) != 1:
            raise DataError(f"pass a dict with a table for each stream: the inputs are {listed(self.inputs)}")
        [name] = self.inputs
        fields = [field for field, _ in self._ways[name].needs]
        # A dict is one of columns if it has any of the stream's fields.
        return data if isinstance(data, Mapping) and data.keys().isdisjoint(fields) else {name: data}

    def _way(self, stream: str) -> _Way:
        if stream not in self.streams:
            raise DataError(
                f"the rules have no stream {quoted(stream)}; their inputs are {listed(self.inputs)}"
            )
        return self._ways[stream]

    def _given(
        self, stream: str, events: Any, time: Names | Mapping[str, Names]
    ) -> tuple[str, pa.RecordBatch, str]:
        steps = self._way(stream).steps
        name = joined_name(time.get(stream) if isinstance(time, Mapping) else time)
        if not isinstance(name, str):
            raise OptionError(f"the time of {stream} must be a column's name, not {quoted(name)}")
        if not isinstance(events, pa.Table) or name not in events.schema.names:
            try:
                events = tables.to_table(events, self.columns(stream, name))
            except DataError as error:
                error.add_note(f"In the stream {stream!r}.")
                raise
        return stream, to_batch(events, None if steps else (name, *self.streams[stream].names)), name
