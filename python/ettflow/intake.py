"""From a caller's data to the columns that the engine reads: preprocess, classify, check."""

import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache, reduce
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ettflow import tables
from ettflow.cells import CellError, plain, quoted, refuse
from ettflow.errors import LateError, SkippedRowsWarning
from ettflow.options import Options
from ettflow.preprocess import Stateful
from ettflow.text import as_text, join_text

Mode = Literal["learn", "detect", "monitor"]
MODES: tuple[Mode, ...] = ("learn", "detect", "monitor")


@dataclass(frozen=True)
class EngineColumns:
    """Whole arrays of one length, with times in nanoseconds."""

    table: pa.Table
    keys: pa.Array | None
    symbols: pa.Array
    starts: pa.Array
    ends: pa.Array | None = None
    labels: pa.Array | None = None
    skipped: pa.Array | None = None
    """The rows that lack a key, a symbol or a time."""


@cache
def no_events() -> EngineColumns:
    return EngineColumns(pa.table({}), None, pa.nulls(0, pa.string()), pa.nulls(0, pa.int64()))


class Intake:
    """The way in for one mode. Each mode has its own, as it has its own tokens."""

    def __init__(self, options: Options, mode: Mode) -> None:
        self._options = options
        self._label = options.label if mode == "learn" else None
        self.preprocessor = options.preprocessor()
        self.rows = 0
        """How many rows it has taken. With no time column, their numbers are their times."""
        self.columns = self._named_columns()

    def start_over(self) -> None:
        """Built-in steps forget the runs that have ended. A user's callable keeps its state."""
        self.preprocessor = self._options.preprocessor()

    @contextmanager
    def taking(self, data: tables.Data) -> Iterator[EngineColumns]:
        """Gives the events of `data`. If that or the block raises, steps and hooks are put back."""
        streams = tables.to_streams(data, self.columns)
        with ExitStack() as undo:
            table = self.preprocessor(streams)
            undo.callback(self.preprocessor.undo)
            if (function := self._options.classifier.function) and isinstance(function, Stateful):
                undo.callback(function.restore, function.snapshot())
            events = self._read(table)
            try:
                yield events
            except LateError as error:
                cell = self._late(table, *error.args)
                raise LateError(str(cell)) from cell
            self.rows += len(table)
            undo.pop_all()

    def _read(self, table: pa.Table) -> EngineColumns:
        options, label = self._options, self._label
        keys = _whole(join_text(table, options.keys)) if options.keys else None
        symbols = _whole(options.classifier(table))
        labels = None if label is None else _whole(as_text(tables.column(table, label), label))
        starts, ends = self._times(table)
        gaps = [
            column.is_null() for column in (keys, symbols, starts) if column is not None and column.null_count
        ]
        if not gaps:
            return EngineColumns(table, keys, symbols, starts, ends, labels)
        skipped = pc.indices_nonzero(reduce(pc.or_, gaps)).cast(pa.uint32())
        # Before the engine runs, since a filter may turn the warning into an error.
        message = f"{len(skipped)} of {len(table)} rows have no key, symbol or time, and were skipped"
        warnings.warn(message, SkippedRowsWarning, stacklevel=6)
        return EngineColumns(table, keys, symbols, starts, ends, labels, skipped)

    def _times(self, table: pa.Table) -> tuple[pa.Array, pa.Array | None]:
        time, end, reader = self._options.time, self._options.end, self._options.reader
        if time is None:
            return pa.array(np.arange(self.rows, self.rows + len(table), dtype=np.int64)), None
        starts = _whole(reader.nanos(tables.column(table, time), time))
        if end is None:
            return starts, None
        written = tables.column(table, end)
        ends = pc.coalesce(_whole(reader.nanos(written, end)), starts)
        refuse(pc.less(ends, starts), written, end, f"is before its start in {time!r}")
        return starts, ends

    def _late(self, table: pa.Table, row: int, key: str, previous: int) -> CellError:
        time = self._options.time or ""
        of_key = f" of key {quoted(key)}" if self._options.keys else ""
        problem = (
            f"is before the previous event{of_key}, at {np.datetime64(previous, 'ns')}Z. Give slices in time "
            "order, call reset_tokens() before unrelated data, or set late='skip'"
        )
        return CellError(time, row, tables.column(table, time)[row], problem)

    def _named_columns(self) -> tables.Columns:
        options, steps = self._options, self.preprocessor
        classifier = options.classifier
        is_opaque = steps.config() is None  # a user's callable may make any column from any other

        def given(*names: str | None) -> tuple[str, ...]:
            return tuple(name for name in names if name is not None and name not in steps.writes)

        return tables.Columns(
            key=given(*options.keys),
            text=(*steps.ids, *given(*options.keys, *classifier.ids, self._label)),
            times=() if is_opaque else given(options.time, options.end),
            other=(*steps.reads, *given(*classifier.reads)),
            reader=options.reader,
            all=is_opaque or classifier.function is not None,
            optional=is_opaque,
        )


def _whole(column: pa.ChunkedArray) -> pa.Array:
    """One array of a type that the engine reads. A column in one piece is not copied."""
    if pa.types.is_dictionary(column.type):
        if column.num_chunks == 1 and not (coded := column.chunk(0)).dictionary.null_count:
            return pa.DictionaryArray.from_arrays(
                coded.indices.cast(pa.int32()), coded.dictionary, safe=False
            )
        column = plain(column)
    if column.num_chunks == 1:
        return column.chunk(0)
    return (column.cast(pa.large_string()) if column.type == pa.string() else column).combine_chunks()
