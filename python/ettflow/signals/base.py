"""What the signal steps share: a state for each key, held in Rust, and expressions over columns."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ettflow import snapshots, tables
from ettflow._core.rules import Formula, Signal
from ettflow.cells import is_text, plain, quoted
from ettflow.checks import finite, whole_number
from ettflow.errors import ModelFileError, OptionError, RuleError
from ettflow.rules.casting import cast
from ettflow.stacking import with_column
from ettflow.steps.base import Names, Step, column_names
from ettflow.storage import Saved
from ettflow.text import join_text

Parameters = Mapping[str, bool | float | str]

_TICKS_IN_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}


class SignalStep(Step):
    """A step that appends the columns in `writes` to the rows that give a result."""

    key: tuple[str, ...]
    _signal: Signal

    def __init__(self, key: Names | None, max_keys: int) -> None:
        self.key, self.max_keys = column_names(key, "key"), whole_number(max_keys, "max_keys", 1, 10**9)
        self._can_undo = False

    @property
    def live_keys(self) -> int:
        """The number of keys that it holds a state for."""
        return self._signal.keys()

    def apply(self, table: pa.Table) -> pa.Table:
        self._can_undo = False
        try:
            return self._transform(table)
        except BaseException:
            self.undo()
            raise

    def undo(self) -> None:
        if self._can_undo:
            self._signal.undo()
        self._can_undo = False

    def forget(self, before: int) -> int:
        return self._signal.forget(before)

    def snapshot(self) -> bytes:
        return Saved(self.kind, self._shape(), {"state": self._signal.snapshot()}).to_bytes()

    def restore(self, snapshot: bytes) -> None:
        with snapshots.reading(snapshot, self.kind) as saved:
            if saved.options != self._shape():
                raise ModelFileError(f"it is the state of a step with {saved.options}, not {self._shape()}")
            self._signal.restore(saved.section("state"))

    def _transform(self, table: pa.Table) -> pa.Table:
        raise NotImplementedError

    def _shape(self) -> dict[str, Any]:
        """The options that the state depends on."""
        raise NotImplementedError

    def _keys(self, table: pa.Table) -> pa.Array | None:
        return cast(join_text(table, self.key), pa.string(), self.key[0]) if self.key else None

    def _extended(self, table: pa.Table, keys: pa.Array | None, inputs: Sequence[pa.Array]) -> pa.Table:
        kept, results = self._signal.apply(len(table), keys, inputs, self.clock)
        self._can_undo = True
        if kept.false_count:
            table = table.filter(kept)
        for name, result in zip(self.writes, results, strict=True):
            table = with_column(table, name, result)
        return table


class Expression:
    """A condition or a number in the language of rules, over a table's columns and named parameters."""

    def __init__(self, text: str, parameters: Parameters, option: str, *, is_condition: bool) -> None:
        if not isinstance(text, str):
            raise OptionError(f"{option} must be an expression, not {quoted(text)}")
        try:
            self._formula = Formula(text, list(parameters.items()), is_condition)
        except RuleError as error:
            raise RuleError(f"{option}: {error}") from None
        self._types = dict(self._formula.columns())
        self.reads = tuple(self._types)
        self.ids = tuple(name for name, kind in self._types.items() if kind == pa.string())

    def __call__(self, table: pa.Table) -> pa.Array:
        return self._formula.evaluate([self._column(table, name) for name in self.reads], len(table))

    def _column(self, table: pa.Table, name: str) -> pa.Array:
        column, kind = plain(tables.column(table, name)), self._types[name]
        if kind is None:
            # Columns that are only compared with each other, or tested for null, need one type for all.
            loose = [
                plain(tables.column(table, other)).type for other in self.reads if not self._types[other]
            ]
            kind = pa.string() if any(map(is_text, loose)) else pa.float64()
        return numbers(table, name) if kind == pa.float64() else cast(column, kind, name)


def numbers(table: pa.Table, name: str) -> pa.Array:
    """A column as doubles. Timestamps and dates are seconds since 1970, and durations are seconds."""
    column = plain(tables.column(table, name))
    if pa.types.is_date(column.type):
        column = column.cast(pa.timestamp("ms"))
    if pa.types.is_timestamp(column.type) or pa.types.is_duration(column.type):
        ticks = column.cast(pa.int64()).cast(pa.float64(), safe=False)
        column = pc.divide(ticks, _TICKS_IN_SECOND[column.type.unit])
    return cast(column, pa.float64(), name)


def checked_parameters(parameters: Parameters | None) -> dict[str, bool | float | str]:
    if not isinstance(parameters, Mapping | None) or not all(
        isinstance(name, str) for name in parameters or ()
    ):
        raise OptionError(f"parameters must map names to values, not {quoted(parameters)}")
    given = {name: bool(v) if isinstance(v, np.bool_) else v for name, v in (parameters or {}).items()}
    return {
        name: v if isinstance(v, bool | str) else finite(v, f"the parameter {name!r}")
        for name, v in given.items()
    }
