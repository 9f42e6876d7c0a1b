"""The steps that look at one row at a time."""

from collections.abc import Iterable, Mapping
from itertools import repeat
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ettflow import tables
from ettflow.cells import plain, quoted
from ettflow.classifiers import column_name
from ettflow.errors import OptionError
from ettflow.stacking import with_column
from ettflow.steps.base import Step
from ettflow.text import as_text
from ettflow.values import to_array


class _OnColumn(Step):
    """Gives each row what a dict holds for its value in one column, as text."""

    def __init__(self, column: str) -> None:
        self.column = column_name(column, "column")
        self.reads = (column,)

    @property
    def ids(self) -> tuple[str, ...]:
        return self.reads

    def _find(self, table: pa.Table, known: Mapping[Any, int], otherwise: int) -> pa.Array:
        text = plain(as_text(tables.column(table, self.column), self.column)).combine_chunks()
        encoded = text.dictionary_encode(null_encoding="encode")
        found = map(known.get, encoded.dictionary.to_pylist(), repeat(otherwise))
        return pa.array(found, pa.int32()).take(encoded.indices)


class Keep(_OnColumn):
    """Keeps the rows in which a column has one of `values`, compared as text. None stands for no value.

    >>> Keep("code", [5, "E7"])({"code": ["5", "6", "E7", None]}).to_pydict()
    {'code': ['5', 'E7']}
    """

    kind = "keep"

    def __init__(self, column: str, values: Any) -> None:
        super().__init__(column)
        is_one = isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable)
        self._values = dict.fromkeys(_texts([values] if is_one else values, "values"), 1)
        if not self._values:
            raise OptionError("values must not be empty, or no row would be kept")

    def options(self) -> dict[str, Any]:
        return {"column": self.column, "values": list(self._values)}

    def apply(self, table: pa.Table) -> pa.Table:
        return table.filter(self._find(table, self._values, 0).cast(pa.bool_()))


class Lookup(_OnColumn):
    """Adds what a table says about a column's value, such as the room of a device.

    `table` maps each value to what goes `into` the new column, or to a dict of several. It may also be any
    data that has `column`, such as a CSV file, whose other columns are added. It is saved with the model.
    A value that is not in it gets `default`.

    >>> Lookup("device", {"d1": "hall"}, into="room")({"device": ["d1", "d2"]}).to_pydict()
    {'device': ['d1', 'd2'], 'room': ['hall', None]}
    """

    kind = "lookup"

    def __init__(
        self, column: str, table: tables.Data, *, into: str | None = None, default: Any = None
    ) -> None:
        super().__init__(column)
        keys, added = self._read(table, into)
        if not added:
            raise OptionError(f"the table to look {column!r} up in has no column to add")
        self.writes = tuple(added)
        self.default = json_values([default], "default")[0]
        self._added = {name: json_values(values, name) for name, values in added.items()}
        self._arrays = {name: to_array([*values, self.default]) for name, values in self._added.items()}
        self._missing = len(keys)
        self._rows: dict[str, int] = {}
        for row, key in enumerate(_texts(keys, column)):
            if key is not None and self._entry(self._rows.setdefault(key, row)) != self._entry(row):
                raise OptionError(f"the table to look {column!r} up in has two entries for {quoted(key)}")
        if not self._rows:
            raise OptionError(f"the table to look {column!r} up in is empty")

    def options(self) -> dict[str, Any]:
        table = {key: self._entry(row) for key, row in self._rows.items()}
        return {"column": self.column, "table": table, "default": self.default}

    def apply(self, table: pa.Table) -> pa.Table:
        rows = self._find(table, self._rows, self._missing)
        for name, values in self._arrays.items():
            table = with_column(table, name, values.take(rows))
        return table

    def __repr__(self) -> str:
        return f"Lookup({self.column!r}, <{len(self._rows)} entries of {tables.listed(self.writes)}>)"

    def _entry(self, row: int) -> dict[str, Any]:
        return {name: values[row] for name, values in self._added.items()}

    def _read(self, table: tables.Data, into: str | None) -> tuple[Any, dict[str, Any]]:
        """The table's keys, and the columns to add."""
        wanted = () if into is None else (column_name(into, "into"),)
        if isinstance(table, Mapping) and not isinstance(table.get(self.column), list | tuple):
            if not all(isinstance(entry, Mapping) for entry in table.values()):
                if into is None:
                    raise OptionError("Lookup needs into, the name of the column to add")
                return list(table), {into: list(table.values())}
            keys, found = list(table), tables.to_table(list(table.values()))
            names = found.column_names
        else:
            found = tables.to_table(table, tables.Columns(text=(self.column, *wanted), all=True))
            keys = tables.column(found, self.column)
            names = [name for name in found.column_names if name != self.column]
        return keys, {name: tables.column(found, name) for name in wanted or names}


def json_values(values: Any, name: str) -> list[Any]:
    """Values as a model file holds them: whole and finite numbers, truth values, and else text."""
    column = plain(to_array(values))
    kind = column.type
    finite = pa.types.is_floating(kind) and pc.all(pc.is_finite(column)).as_py()
    exact = finite or pa.types.is_integer(kind) or pa.types.is_boolean(kind)
    return list((column if exact else as_text(column, name)).to_pylist())


def _texts(values: Any, name: str) -> list[str | None]:
    return list(as_text(to_array(values), name).to_pylist())
