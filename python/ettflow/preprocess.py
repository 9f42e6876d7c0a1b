"""From named streams to the one table that a detector reads."""

import copy
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, Protocol, TypeAlias, runtime_checkable

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ettflow import snapshots, tables
from ettflow.cells import is_text, plain, quoted
from ettflow.classifiers import name_of
from ettflow.errors import DataError, ModelFileError, OptionError
from ettflow.stacking import in_time_order, or_nulls, stack, with_column
from ettflow.steps import Step, build, is_built_in
from ettflow.storage import Saved
from ettflow.times import TIMESTAMP, TimeReader

STREAM_COLUMN = "stream"

Streams: TypeAlias = Mapping[str, pa.Table]
Preprocess: TypeAlias = Callable[..., Any] | Mapping[str, Any] | Sequence[Any] | None
"""A callable from the named streams to one table, or table-to-table steps: callables or configurations."""

_NO_TIME = 2**63 - 1


@runtime_checkable
class Stateful(Protocol):
    """A user's callable whose state is saved with the model, and rolled back when a call fails."""

    def snapshot(self) -> bytes: ...
    def restore(self, snapshot: bytes, /) -> None: ...


class Preprocessor:
    """Runs a detector's `preprocess` option. It works on its own copies of the built-in steps.

    Named streams are joined in time order, with each row's source in the column "stream" unless one of
    them has such a column. Steps see rows in time order, and never a row that has no time.

    >>> streams = {"doors": pa.table({"ts": [1, 3]}), "lights": pa.table({"ts": [2], "on": [True]})}
    >>> Preprocessor(None, "ts", TimeReader())(streams).to_pydict()
    {'ts': [1, 2, 3], 'stream': ['doors', 'lights', 'doors'], 'on': [None, True, None]}
    """

    def __init__(self, preprocess: Preprocess, time: str | None, reader: TimeReader) -> None:
        self._time, self._reader = time, reader
        self.function: Callable[[Streams], Any] | None = None
        """The user's callable that takes the named streams, if that is what `preprocess` is."""
        self.steps: tuple[Callable[[pa.Table], Any], ...] = ()
        if isinstance(preprocess, list | tuple):
            self.steps = tuple(map(_step, preprocess))
        elif isinstance(preprocess, Step | Mapping):
            self.steps = (_step(preprocess),)
        elif callable(preprocess):
            self.function = preprocess
        elif preprocess is not None:
            raise OptionError(f"preprocess must be a callable or a list of steps, not {quoted(preprocess)}")
        parts: tuple[object, ...] = (self.function, *self.steps)
        self._stateful = [part for part in parts if isinstance(part, Stateful)]
        self.reached: int | None = None
        """The latest time among the rows that the last call gave to its steps, kept or not."""
        self._undos: list[Callable[[], None]] = []

    @property
    def reads(self) -> tuple[str, ...]:
        """The columns of the input that built-in steps are known to need."""
        return self._from_input(lambda step: step.reads)

    @property
    def ids(self) -> tuple[str, ...]:
        """Those of `reads` that are taken as text."""
        return self._from_input(lambda step: step.ids)

    @property
    def writes(self) -> tuple[str, ...]:
        """The columns that built-in steps add or replace."""
        return tuple(dict.fromkeys(name for s in self.steps if isinstance(s, Step) for name in s.writes))

    def __call__(self, streams: Streams) -> pa.Table:
        self._undos, self.reached = [], None
        if all(table.shape == (0, 0) for table in streams.values()):  # as when a slicer releases nothing
            return pa.table({})
        try:
            if self.function is not None:
                return self._joined(self._run(self.function, dict(streams)))
            return self._through_steps(self._joined(streams), named="" not in streams)
        except BaseException:
            self.undo()
            raise

    def undo(self) -> None:
        """Takes back the latest call."""
        while self._undos:
            self._undos.pop()()

    def forget(self, before: int) -> int:
        """Frees the keys of built-in steps that have been silent since `before`, and gives their number."""
        self._undos = []
        return sum(step.forget(before) for step in self.steps if isinstance(step, Step))

    def config(self) -> list[dict[str, Any]] | None:
        """JSON data that the constructor takes back, or None if it holds a user's callable."""
        built_in = [step for step in self.steps if isinstance(step, Step) and is_built_in(step)]
        configs = [{"type": step.kind, **step.options()} for step in built_in]
        holds_code = any(callable(value) for config in configs for value in config.values())
        return None if holds_code or self.function is not None or len(built_in) < len(self.steps) else configs

    def snapshot(self) -> bytes:
        """The state of every step, and of every callable that offers `snapshot` and `restore`."""
        sections = {str(index): _snapshot(part) for index, part in enumerate(self._stateful)}
        return Saved("preprocess", {"parts": self._parts()}, sections).to_bytes()

    def restore(self, snapshot: bytes) -> None:
        """Goes on from the snapshot of the same kinds of step."""
        with snapshots.reading(snapshot, "preprocess") as saved:
            if (parts := saved.options["parts"]) != self._parts():
                raise ModelFileError(f"it holds the state of the steps {parts}, not of {self._parts()}")
            states = [saved.section(str(index)) for index in range(len(parts))]
        self._undos = []
        try:
            for part, state in zip(self._stateful, states, strict=True):
                self._undos.append(partial(part.restore, _snapshot(part)))
                part.restore(state)
        except BaseException:
            self.undo()
            raise
        self._undos = []

    def _parts(self) -> list[str]:
        return [getattr(part, "kind", "") if is_built_in(part) else "callable" for part in self._stateful]

    def _from_input(self, columns: Callable[[Step], tuple[str, ...]]) -> tuple[str, ...]:
        needed: list[str] = []
        written: set[str] = set()
        for step in self.steps:
            if not isinstance(step, Step):  # it may add any column
                break
            needed += [name for name in columns(step) if name not in written]
            written.update(step.writes)
        return tuple(dict.fromkeys(needed))

    def _run(self, function: Callable[[Any], Any], given: Any) -> Streams:
        """Calls a user's callable."""
        if isinstance(function, Stateful):
            self._undos.append(partial(function.restore, _snapshot(function)))
        try:
            result = function(given)
        except Exception as error:
            what = (
                "a pyarrow table" if isinstance(given, pa.Table) else f"a dict of the streams {list(given)}"
            )
            error.add_note(f"Raised by {name_of(function)} in preprocess, given {what}.")
            raise
        try:
            return tables.to_streams(result)
        except DataError as error:
            raise DataError(f"{name_of(function)} in preprocess must give a table: {error}") from None

    def _through_steps(self, table: pa.Table, named: bool) -> pa.Table:
        timeless: list[pa.Table] = []
        ordered = False
        for step in self.steps:
            if not ordered and self._time is not None and self._time in table.schema.names:
                table, times = self._ordered([tables.selectable(table)])
                if (timed := int(times.searchsorted(_NO_TIME))) < len(table):
                    table, rest = table.slice(0, timed), table.slice(timed)
                    timeless.append(rest)
                self.reached, ordered = int(times[timed - 1]) if timed else None, True
            if isinstance(step, Step):
                # A slice of named streams may come from only some of them, and lack the others' fields.
                for name in step.reads if named or not len(table) else ():
                    if name not in table.schema.names:
                        table = table.append_column(name, or_nulls(table, name))
                step.clock = self.reached
                table = step(table)
                self._undos.append(step.undo)
            else:
                table, ordered = self._joined(self._run(step, table)), False
        return stack([table, *timeless])

    def _joined(self, streams: Streams) -> pa.Table:
        if len(streams) == 1 and "" in streams:
            return streams[""]
        if not streams:
            return pa.table({})
        labelled = any(STREAM_COLUMN in table.schema.names for table in streams.values())
        parts = []
        for name, table in streams.items():
            if self._time is not None and len(table) and self._time not in table.schema.names:
                raise DataError(f"stream {name!r}: {tables.no_such_column([self._time], table.column_names)}")
            if not labelled:
                table = table.append_column(
                    STREAM_COLUMN, pa.repeat(pa.scalar(name, pa.string()), len(table))
                )
            parts.append(tables.selectable(table))
        return stack(parts) if self._time is None else self._ordered(parts, list(streams))[0]

    def _ordered(
        self, parts: list[pa.Table], names: Sequence[str] = ("",)
    ) -> tuple[pa.Table, NDArray[np.int64]]:
        """The rows of all parts in time order, with those that have no time last."""
        assert self._time is not None
        columns = [plain(or_nulls(part, self._time)) for part in parts]
        times = []
        for name, column in zip(names, columns, strict=True):
            try:
                times.append(self._reader.nanos(column, self._time))
            except DataError as error:
                if name:
                    raise DataError(f"stream {name!r}: {error}") from None
                raise
        # Text is read once, while the whole column is there to settle its spelling. Numbers stay numbers,
        # since a step may compute with them.
        kinds = {column.type for column in columns if len(column)}
        if len(kinds) > 1 or any(map(is_text, kinds)):
            parts = [with_column(p, self._time, t.cast(TIMESTAMP)) for p, t in zip(parts, times, strict=True)]
        nanos = [(t.fill_null(_NO_TIME) if t.null_count else t).to_numpy() for t in times]
        return in_time_order(stack(parts), nanos[0] if len(nanos) == 1 else np.concatenate(nanos))


def _step(step: object) -> Callable[[pa.Table], Any]:
    if isinstance(step, Mapping):
        return build(step)
    if not callable(step):
        raise OptionError(f"a step must be a callable from a table to a table, not {quoted(step)}")
    return copy.copy(step) if is_built_in(step) else step


def _snapshot(part: Stateful) -> bytes:
    state = part.snapshot()
    if not isinstance(state, bytes):
        raise OptionError(f"{name_of(part)}.snapshot() must give bytes, not {type(state).__name__}")
    return state
