"""One file of a log, read in two passes: a column's type and spelling are known only after its last row."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ettflow import _core
from ettflow.data.arrays import Column, Ints, alone, as_names, is_text, plain, selectable
from ettflow.data.columns import Columns
from ettflow.data.files.ordering import Direction, Stored, nanos_of
from ettflow.data.files.source import SKIP_ADVICE, Batch
from ettflow.data.times import TIMESTAMP
from ettflow.errors import CellError, DataError
from ettflow.support.wording import quoted

# Columns that travel with the rows. No column of a file has outer spaces in its name.
PLACE, ROW = " place ", " row "

Rows = TypeVar("Rows", int, Ints)


def as_string(cells: Column, name: str) -> Column:
    """Text stays as it is written, and any other value becomes its name."""
    return (cells if is_text(cells.type) else as_names(cells, name)).cast(pa.string())


class Part:
    def __init__(self, name: str, columns: Columns, decimal: str | None) -> None:
        self.name = name
        self.rows = 0
        self.direction = Direction()
        self.backwards = False
        self.offset = 0
        """How many of the log's rows come before this file's."""
        self.times = {name: _core.Survey(columns.reader.core) for name in columns.times}
        self._columns, self._decimal = columns, decimal
        self._unit, self._can_skip = "line", False
        self._types: dict[str, pa.DataType] = {}
        self._inferences: dict[str, _core.Inference] = {}
        self._surveyed: list[Stored] = []

    def survey(self, batches: Iterable[Batch], put: Callable[[pa.Table], Stored]) -> None:
        """The first pass. Errors name a place in the file, but not the file."""
        usual_decimal = None
        for batch in batches:
            self._unit, self._can_skip, usual_decimal = batch.unit, not batch.typed, batch.decimal
            columns = zip(batch.table.column_names, selectable(batch.table).columns, strict=True)
            cells = {name: each if batch.typed else _core.tidy(alone(each, name)) for name, each in columns}
            table = pa.table(cells | {PLACE: batch.places})
            with self._locating(table, ""):
                for name in table.column_names[:-1]:
                    self._survey(name, table[name], batch.typed)
            if table.num_rows:
                self._surveyed.append(put(table))
            self.rows += table.num_rows
        _core.Inference.agree(list(self._inferences.values()), usual_decimal == ".")

    def converted(self) -> Iterator[pa.Table]:
        """The second pass: the rows in the file's order and their final types, with PLACE and ROW."""
        count = 0
        for table in self._whole_nights():
            with self._locating(table, f"{self.name}: "):
                rows = self._convert(table)
            if self._columns.times:
                key = [name for name in self._columns.key if name in rows.column_names]
                self.direction.add(rows, nanos_of(rows, self._columns.times[0]), key)
            yield rows.append_column(ROW, pa.array(np.arange(count, count := count + rows.num_rows)))

    @property
    def schema(self) -> pa.Schema:
        nothing = pa.table({PLACE: pa.array([], pa.int64())})
        return self._convert(nothing).schema.append(pa.field(ROW, pa.int64()))

    def log_row(self, row: Rows) -> Rows:
        """Where a row of this file comes in the whole log."""
        return self.offset + self.rows - 1 - row if self.backwards else self.offset + row

    def describe(self, error: CellError, place: int) -> str:
        return error.at(f"{self._unit} {place}")

    def _survey(self, name: str, cells: pa.ChunkedArray, typed: bool) -> None:
        self._types.setdefault(name, plain(cells[:0]).type)
        if name in self.times:
            self.times[name].narrow(alone(cells, name))
        elif not typed and name not in (*self._columns.key, *self._columns.text):
            if name not in self._inferences:
                self._inferences[name] = _core.Inference(self._decimal, self._columns.keeps_names)
            self._inferences[name].survey(alone(cells, name))

    def _convert(self, table: pa.Table) -> pa.Table:
        columns = {}
        for name, kind in (self._types or dict.fromkeys(self._columns.names, pa.string())).items():
            cells = plain(table[name] if name in table.column_names else pa.nulls(table.num_rows, kind))
            if self._columns.written_time and name in self._columns.times[:1]:
                columns[self._columns.written_time] = cells
            if name in self.times:
                cells = self.times[name].nanos(alone(cells, name)).view(TIMESTAMP)
            elif name in self._inferences:
                cells = self._inferences[name].convert(alone(cells, name), name in self._columns.other)
            elif name in (*self._columns.key, *self._columns.text) or is_text(cells.type):
                cells = as_string(cells, name)
            columns[name] = cells
        match self._columns.times:
            case (start, end) if start in table.column_names and end in table.column_names:
                if (row := pc.index(pc.less(columns[end], columns[start]), True).as_py()) >= 0:
                    raise CellError(end, row, quoted(table[end][row].as_py()), f"is before its {start!r}")
        return pa.table(columns | {PLACE: table[PLACE]})

    def _whole_nights(self) -> Iterator[pa.Table]:
        """The surveyed tables, joined where one ends in the hour that repeats when clocks go back."""
        held: list[pa.Table] = []
        while self._surveyed:
            held.append(table := self._surveyed.pop(0)())
            times = [
                (survey, alone(table[name], name))
                for name, survey in self.times.items()
                if name in table.schema.names
            ]
            if not (self._surveyed and any(survey.ends_unsettled(cells) for survey, cells in times)):
                yield pa.concat_tables(held, promote_options="default")
                held.clear()

    @contextmanager
    def _locating(self, table: pa.Table, prefix: str) -> Iterator[None]:
        try:
            yield
        except CellError as error:
            message = prefix + self.describe(error, table[PLACE][error.row].as_py())
            raise DataError(message + self._odd_row(table, error)) from None

    def _odd_row(self, table: pa.Table, error: CellError) -> str:
        """A bad time below good ones is often in a row of totals or of status, which its id shows."""
        ids = [name for name in (*self._columns.key, *self._columns.text) if name in table.column_names]
        if not (self._can_skip and error.row and error.column in self.times and ids):
            return ""
        cell = table[ids[0]][error.row].as_py()
        is_new = cell is not None and pc.index(table[ids[0]], cell).as_py() == error.row
        return f". Its {ids[0]!r} is {quoted(cell)}. {SKIP_ADVICE}" if is_new else ""
