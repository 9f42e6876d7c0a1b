"""An app of queries, with its partial matches and timers."""

import warnings
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any, Self

import pyarrow as pa

from ettflow import tables
from ettflow._core.rules import Engine, Output
from ettflow.cells import quoted
from ettflow.classifiers import column_name
from ettflow.errors import DataError, LateError, ModelFileError, OptionError, RuleError, SkippedRowsWarning
from ettflow.rules.casting import cast, one_array
from ettflow.rules.options import MAX_BURST, MAX_KEYS, MAX_PARTIAL_MATCHES, Late, Options, Overflow, too_late
from ettflow.rules.result import TIME_COLUMN, Layout, RuleResult
from ettflow.storage import PathLike, Saved, write_atomically
from ettflow.times import TIMESTAMP, TimeReader

_KIND = "rules"
_TIME = pa.field(TIME_COLUMN, TIMESTAMP)
_MOST_FILE_BYTES = 4 << 20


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

    Attributes:
        streams: The fields of every stream, inner ones aside. `process` takes events of any of them.
        inputs: Those of `streams` that the app reads and does not fill itself.
        outputs: The names of the streams marked as sinks or, with no mark, of those that no query reads.
        queries: The name of each query: that of its `@info`, or else "query 1", "query 2" and so on.
        warnings: A message for each query with an `every` whose partial matches have no time bound.
    """

    def __init__(
        self,
        text: str,
        *,
        max_partial_matches: int = MAX_PARTIAL_MATCHES,
        max_keys: int = MAX_KEYS,
        max_burst: int = MAX_BURST,
        overflow: Overflow = "raise",
        late: Late = "raise",
        time_unit: str = "s",
        time_format: str | None = None,
        timezone: str = "UTC",
    ) -> None:
        if not isinstance(text, str):
            raise OptionError(f"text must be a string, not {quoted(text)}; Rules.from_file reads a file")
        self.text = text
        self._options = Options(
            max_partial_matches, max_keys, max_burst, overflow, late, time_unit, time_format, timezone
        )
        self._reader = TimeReader(time_unit, time_format, timezone)
        self._engine = self._new_engine()
        described = self._engine.streams()
        self._numbers = {name: n for n, (name, _, roles) in enumerate(described) if "inner" not in roles}
        self.streams: Mapping[str, pa.Schema] = {
            name: pa.schema(described[number][1]) for name, number in self._numbers.items()
        }

        def having(role: str) -> list[str]:
            return [name for name, _, roles in described if role in roles]

        self.inputs: Mapping[str, pa.Schema] = {name: self.streams[name] for name in having("input")}
        self.outputs = tuple(having("output"))
        self.queries = tuple(self._engine.queries())
        self.warnings = tuple(self._engine.warnings())
        reported = {
            name: (self._numbers[name], self.streams[name].append(_TIME)) for name in having("reported")
        }
        self._layout = Layout(reported, self.queries)

    @classmethod
    def from_file(cls, path: PathLike, **options: Any) -> Self:
        """The rules in a text file. An error in them names the file."""
        with Path(path).open("rb") as file:
            content = file.read(_MOST_FILE_BYTES)
        try:
            return cls(_decoded(content), **options)
        except RuleError as error:
            raise RuleError(f"{path}: {error}") from None

    def process(self, data: tables.Data, time: str | Mapping[str, str]) -> RuleResult:
        """Handles events in time order, and fires the timers between them.

        Args:
            data: A table for each stream, by name; events with one time follow the order of this dict.
                An app with one input also takes a lone table. Columns are matched by name and cast to
                the declared types, from text too.
            time: The column that holds each event's time, or one for each stream.
        """
        streams = self._named(data)
        given = [self._table(name, events, time) for name, events in streams.items()]
        try:
            output = self._engine.process(given, None, self._options.late == "retime")
        except LateError as error:
            table, *where = error.args
            raise LateError(f"stream {list(streams)[table]!r}: {too_late(*where)}") from None
        return self._result(output)

    def advance(self, time: object) -> RuleResult:
        """Lets time pass with no event, and fires the timers due up to and including `time`.

        A time that has already been reached changes nothing.
        """
        return self.advance_nanos(self._reader.instant(time))

    def advance_nanos(self, nanos: int) -> RuleResult:
        """As `advance`, to nanoseconds since 1970. It takes microseconds when no timer is due."""
        return self._result(self._engine.process([], nanos, False))

    @property
    def reached(self) -> int | None:
        """The time reached, in nanoseconds since 1970, or None before the first event or `advance`."""
        return self._engine.time()

    @property
    def partial_matches(self) -> dict[str, int]:
        """For each query, the runs that have taken an event or passed a step, and are not yet complete."""
        return dict(zip(self.queries, self._engine.partial_matches(), strict=True))

    @property
    def live_keys(self) -> int:
        """The number of keys that all partitions hold, and of `group by` groups that all queries do."""
        return self._engine.keys()

    @property
    def options(self) -> dict[str, Any]:
        """The constructor's arguments, other than the text."""
        return asdict(self._options)

    def columns(self, stream: str, time: str) -> tables.Columns:
        """The columns to read from a file of a stream's events. A time that is a field stays as written."""
        schema = self._schema(stream)
        return tables.Columns(
            text=tuple(field.name for field in schema if field.type == pa.string()),
            times=() if time in schema.names else (time,),
            other=tuple(field.name for field in schema if field.type != pa.string()),
            reader=self._reader,
        )

    def forget(self, before: object) -> int:
        """Frees the partition keys and `group by` groups silent since `before`, and gives their number.

        A key with a partial match or a timer stays. One that is freed loses its aggregates, windows and
        regressions, and is new if it comes again. This takes time in proportion to the whole state.
        """
        return self._engine.forget(self._reader.instant(before))

    def adopt(self, old: "Rules") -> tuple[str, ...]:
        """Goes on from the rules before an edit, and gives the names of the queries that kept their state.

        Those are the queries whose words, input fields and partition keys are unchanged; layout, comments
        and annotations do not count. The others start empty, at the time reached. `old` is left as it is.
        """
        kept = self._engine.adopt(old._engine.copy() if old is self else old._engine)
        return tuple(name for name, has_state in zip(self.queries, kept, strict=True) if has_state)

    def copy(self) -> Self:
        """Independent rules in the same state."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), _engine=self._engine.copy())
        return twin

    def save(self, path: PathLike) -> None:
        """Writes the text, the options and the state, for `ettflow.load`. The file is replaced whole."""
        write_atomically(path, self.to_bytes())

    def to_bytes(self) -> bytes:
        """What `save` writes, for `ettflow.loads`."""
        return Saved(
            _KIND, self.options, {"text": self.text.encode(), "state": self._engine.to_bytes()}
        ).to_bytes()

    @classmethod
    def from_saved(cls, saved: Saved, **overrides: Any) -> Self:
        """The rules in an opened file, with any of their options replaced."""
        if saved.kind != _KIND:
            raise ModelFileError(f"it holds {saved.kind!r}, not rules")
        try:
            rules = cls(saved.section("text").decode(), **saved.options)
        except (RuleError, OptionError, TypeError, UnicodeDecodeError) as error:
            raise ModelFileError(f"it is corrupted: {error}") from None
        if unknown := overrides.keys() - rules.options.keys():
            raise OptionError(
                f"rules have no option {tables.listed(unknown)}, only {tables.listed(rules.options)}"
            )
        if overrides:
            rules = cls(rules.text, **rules.options | overrides)
        rules._engine = rules._new_engine(saved.section("state"))
        return rules

    def __copy__(self) -> Self:
        return self.copy()

    def __reduce__(self) -> tuple[Any, ...]:
        return _revived, (type(self), self.to_bytes())

    def __repr__(self) -> str:
        return (
            f"<Rules from {', '.join(self.inputs)} to {', '.join(self.outputs)}: "
            f"queries={len(self.queries)}, partial_matches={sum(self._engine.partial_matches())}>"
        )

    def _new_engine(self, state: bytes | None = None) -> Engine:
        options = self._options
        limits = (options.max_partial_matches, options.max_keys, options.max_burst)
        try:
            return Engine(self.text, *limits, options.overflow == "drop", state)
        except UnicodeEncodeError as error:
            raise RuleError(f"the text is not valid Unicode, at character {error.start}") from None

    def _named(self, data: tables.Data) -> Mapping[str, Any]:
        if isinstance(data, Mapping) and (len(self.inputs) != 1 or data.keys() <= self.streams.keys()):
            return data
        if len(self.inputs) != 1:
            raise DataError(
                f"pass a dict with a table for each stream: the inputs are {tables.listed(self.inputs)}"
            )
        [(name, fields)] = self.inputs.items()
        # A dict is one of columns if it has any of the stream's fields.
        return data if isinstance(data, Mapping) and data.keys().isdisjoint(fields.names) else {name: data}

    def _schema(self, stream: str) -> pa.Schema:
        if stream not in self.streams:
            raise DataError(
                f"the rules have no stream {quoted(stream)}; their inputs are {tables.listed(self.inputs)}"
            )
        return self.streams[stream]

    def _table(
        self, stream: str, events: Any, time: str | Mapping[str, str]
    ) -> tuple[int, pa.Array, list[pa.Array]]:
        schema = self._schema(stream)
        name = column_name(time.get(stream) if isinstance(time, Mapping) else time, f"the time of {stream}")
        try:
            if not isinstance(events, pa.Table):
                events = tables.to_table(events, self.columns(stream, name))
            times = one_array(self._reader.nanos(tables.column(events, name), name))
            columns = [cast(tables.column(events, field.name), field.type, field.name) for field in schema]
        except DataError as error:
            error.add_note(f"In the stream {stream!r}.")
            raise
        return self._numbers[stream], times, columns

    def _result(self, output: Output) -> RuleResult:
        if output.skipped:
            try:
                message = f"skipped {output.skipped:,} of the events, for lack of a time or a partition key"
                warnings.warn(message, SkippedRowsWarning, stacklevel=3)
            except BaseException:  # warnings can be made errors
                self._engine.undo()
                raise
        return RuleResult(output, self._layout)


def _decoded(content: bytes) -> str:
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise RuleError(f"line {line} is not text in UTF-8: save the file with that encoding") from None


def _revived(kind: type[Rules], file: bytes) -> Rules:
    return kind.from_saved(Saved.from_bytes(file))
