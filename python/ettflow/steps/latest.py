"""The steps that remember each key's latest value of a field."""

from collections.abc import Mapping
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ettflow import classifiers, snapshots
from ettflow.cells import chunked, is_text, plain, quoted
from ettflow.errors import LimitError, ModelFileError, OptionError
from ettflow.stacking import common_type, or_nulls, stack_columns, with_column
from ettflow.steps.base import Names, Step, column_names
from ettflow.steps.stateless import json_values
from ettflow.storage import Saved
from ettflow.text import as_text, join_text
from ettflow.values import to_array

MAX_KEYS = 10_000_000

Rows = NDArray[np.intp]
Entry = tuple[Any, ...]
"""What is held for a key: the clock when it was last seen, then each field's latest value, as text."""


class _Groups:
    """The rows of one slice, by key."""

    def __init__(self, table: pa.Table, key: tuple[str, ...]) -> None:
        text = plain(join_text(table, key)).combine_chunks() if key else pa.repeat("", len(table))
        encoded = text.dictionary_encode()
        self.keys: list[str] = encoded.dictionary.to_pylist()
        codes = (encoded.indices.fill_null(-1) if text.null_count else encoded.indices).to_numpy()
        self._rows = codes.argsort(kind="stable")[text.null_count :]  # rows with no key belong to no group
        self._codes = codes[self._rows]
        self._size = len(table)

    def trace(self, present: NDArray[np.bool_]) -> tuple[Rows, Rows]:
        """Where to find, for a field that is `present` in some rows, its earlier and its last values.

        Both index the slice's rows followed by one held value for each key. The first gives, for each row,
        its key's value before that row (-1 with no key); the second gives each key's value at the end.
        """
        rows, codes = self._rows, self._codes
        held = self._size + np.arange(len(self.keys))
        latest = np.maximum.accumulate(np.where(present[rows], np.arange(len(rows)), -1))
        after = np.where((latest >= 0) & (codes[latest] == codes), rows[latest], held[codes])
        starts = np.flatnonzero(np.diff(codes, prepend=-1))
        before = np.full(self._size, -1)
        before[rows[1:]] = after[:-1]
        before[rows[starts]] = held
        return before, np.append(after[starts[1:] - 1], after[-1:])


class _Undo(NamedTuple):
    keys: list[str]
    entries: list[Entry]
    types: list[pa.DataType]


class _Remembering(Step):
    """Holds each key's latest values in a dict, which a call touches once for each key in its slice."""

    key: tuple[str, ...]

    def __init__(self, fields: int, key: Names | None, max_keys: int) -> None:
        if not fields:
            raise OptionError(f"{type(self).__name__} needs at least one column")
        if isinstance(max_keys, bool) or not isinstance(max_keys, int) or max_keys < 1:
            raise OptionError(f"max_keys must be a whole number above 0, not {quoted(max_keys)}")
        self.key, self.max_keys = column_names(key, "key"), max_keys
        self._unknown: Entry = (None,) * (fields + 1)
        self._entries: dict[str, Entry] = {}
        self._types = [pa.null()] * fields
        self._undo: _Undo | None = None

    @property
    def live_keys(self) -> int:
        """The number of keys that it holds values for."""
        return len(self._entries)

    def undo(self) -> None:
        if self._undo is not None:
            keys, entries, self._types = self._undo
            for key, entry in zip(keys, entries, strict=True):
                if entry is self._unknown:
                    del self._entries[key]
                else:
                    self._entries[key] = entry
        self._undo = None

    def forget(self, before: int) -> int:
        held, self._undo = len(self._entries), None
        self._entries = {key: e for key, e in self._entries.items() if e[0] is None or e[0] >= before}
        return held - len(self._entries)

    def snapshot(self) -> bytes:
        clocks, *fields = self._transposed(list(self._entries.values()))
        columns = [pa.array(list(self._entries), pa.large_string()), pa.array(clocks, pa.int64())]
        columns += [pa.array(field, pa.large_string()) for field in fields]
        numbers = [str(index) for index in range(len(fields))]
        sections = {
            "entries": pa.table(columns, ["key", "clock", *numbers]),
            "types": pa.schema(zip(numbers, self._types, strict=True)).empty_table(),
        }
        return Saved(
            self.kind, {}, {name: snapshots.pack(table) for name, table in sections.items()}
        ).to_bytes()

    def restore(self, snapshot: bytes) -> None:
        with snapshots.reading(snapshot, self.kind) as saved:
            table = snapshots.unpack(saved.section("entries"))
            types = snapshots.unpack(saved.section("types")).schema.types
            expected = [pa.large_string(), pa.int64(), *[pa.large_string()] * len(self._types)]
            if table.schema.types != expected or len(types) != len(self._types):
                raise ModelFileError(f"it is the state of a {self.kind!r} step with other columns")
            for field, kind in zip(table.columns[2:], types, strict=True):
                _from_text(field, kind)
        keys, *rest = (column.to_pylist() for column in table.columns)
        self._entries = dict(zip(keys, zip(*rest, strict=True), strict=True))
        self._types, self._undo = types, None

    def _advance(self, table: pa.Table, fields: list[pa.ChunkedArray]) -> list[tuple[pa.Array, pa.Array]]:
        """Takes in a slice. Gives each field's values, and for each row its key's value before that row."""
        groups = _Groups(table, self.key)
        entries = list(map(self._entries.get, groups.keys, repeat(self._unknown)))
        self._check_room(groups.keys)
        traced, last, types = [], [], []
        for field, held, kind in zip(fields, self._transposed(entries)[1:], self._types, strict=True):
            values = _followed_by(field, pa.array(held, pa.large_string()), kind)
            before, at_end = groups.trace(np.asarray(field.is_valid()))
            traced.append((values[: len(table)], values.take(pa.array(before, mask=before < 0))))
            last.append(as_text(values.take(at_end), "").to_pylist())
            types.append(values.type if values.null_count < len(values) else kind)
        self._undo, self._types = _Undo(groups.keys, entries, self._types), types
        self._entries.update(zip(groups.keys, zip(repeat(self.clock), *last), strict=True))
        return traced

    def _check_room(self, keys: list[str]) -> None:
        if len(self._entries) + len(keys) > self.max_keys:
            needed = len(self._entries) + len(keys) - sum(map(self._entries.__contains__, keys))
            if needed > self.max_keys:
                raise LimitError(
                    f"the step {self.kind!r} would hold {needed:,} keys, but its max_keys is "
                    f"{self.max_keys:,}: raise it, or forget silent keys"
                )

    def _transposed(self, entries: list[Entry]) -> list[Entry]:
        return list(zip(*entries, strict=True)) or [()] * len(self._unknown)


class Changes(_Remembering):
    """Keeps a row only if its value differs from its key's previous one, since sensors repeat their state.

    `column` may be `Bins`, so that only a change of level counts, or a list, so that any change does.
    A row that has no value, or no key, is kept and changes nothing.

    >>> changes = Changes("state", key="device")
    >>> changes({"device": ["a", "b", "a", "a"], "state": ["on", "on", "on", "off"]}).to_pydict()
    {'device': ['a', 'b', 'a'], 'state': ['on', 'on', 'off']}
    >>> changes({"device": ["a", "b"], "state": ["off", "off"]}).to_pydict()
    {'device': ['b'], 'state': ['off']}
    """

    kind = "changes"

    def __init__(self, column: classifiers.Symbol, *, key: Names | None, max_keys: int = MAX_KEYS) -> None:
        listed = column if isinstance(column, list | tuple) else [column]
        self._fields = [classifiers.resolve(field) for field in listed]
        if any(field.function for field in self._fields):
            raise OptionError("Changes takes columns and Bins: let an earlier step add the callable's column")
        super().__init__(len(self._fields), key, max_keys)
        self.reads = tuple(dict.fromkeys([*self.key, *(name for f in self._fields for name in f.reads)]))

    @property
    def ids(self) -> tuple[str, ...]:
        return (*self.key, *(name for field in self._fields for name in field.ids))

    def options(self) -> dict[str, Any]:
        return {
            "column": [f.config() for f in self._fields],
            "key": list(self.key),
            "max_keys": self.max_keys,
        }

    def apply(self, table: pa.Table) -> pa.Table:
        self._undo = None
        fields = [plain(field.classify(table)) for field in self._fields]
        repeated, changed = np.zeros(len(table), bool), np.zeros(len(table), bool)
        for values, earlier in self._advance(table, fields):
            same = np.asarray(pc.equal(values, earlier).fill_null(False))
            repeated |= same
            changed |= ~same & np.asarray(values.is_valid())
        keep = changed | ~repeated
        return table if keep.all() else table.filter(keep)


class Carry(_Remembering):
    """Fills a field that a row lacks with its key's latest value, so that two topics can form one symbol.

    `initial` gives a field's value for a key that has had none yet. A column that a slice lacks is all null.

    >>> carry = Carry(["state", "celsius"], key="device")
    >>> carry([{"device": "a", "state": "run"}, {"device": "a", "celsius": 91}]).to_pydict()
    {'device': ['a', 'a'], 'state': ['run', 'run'], 'celsius': [None, 91]}
    >>> carry([{"device": "a", "state": "stop"}]).to_pylist()
    [{'device': 'a', 'state': 'stop', 'celsius': 91}]
    """

    kind = "carry"

    def __init__(
        self,
        column: Names,
        *,
        key: Names | None,
        initial: Mapping[str, Any] | None = None,
        max_keys: int = MAX_KEYS,
    ) -> None:
        self.writes = column_names(column, "column")
        super().__init__(len(self.writes), key, max_keys)
        self.reads = tuple(dict.fromkeys((*self.key, *self.writes)))
        initial = {} if initial is None else initial
        if not isinstance(initial, Mapping) or not set(initial) <= set(self.writes):
            raise OptionError(f"initial must map carried columns to values, not {quoted(initial)}")
        self._initial = {name: json_values([value], name)[0] for name, value in initial.items()}

    def options(self) -> dict[str, Any]:
        options = {"column": list(self.writes), "key": list(self.key), "initial": dict(self._initial)}
        return {**options, "max_keys": self.max_keys}

    def apply(self, table: pa.Table) -> pa.Table:
        self._undo = None
        fields = [_carriable(or_nulls(table, name), name) for name in self.writes]
        for name, (values, earlier) in zip(self.writes, self._advance(table, fields), strict=True):
            filled = pc.coalesce(values, earlier) if earlier.null_count < len(earlier) else values
            if name in self._initial and filled.null_count:
                both = stack_columns([filled, to_array([self._initial[name]])])
                filled = both[:-1].fill_null(both[-1]) if both[-1].is_valid else filled
            table = with_column(table, name, filled)
        return table


def _carriable(column: pa.ChunkedArray, name: str) -> pa.ChunkedArray:
    """The column in a type that comes back from text unchanged, with NaN as null."""
    column = plain(column)
    kind = column.type
    if pa.types.is_floating(kind):
        return pc.if_else(pc.is_nan(column), None, column)
    exact = (pa.types.is_integer, pa.types.is_boolean, pa.types.is_timestamp, pa.types.is_null)
    if is_text(kind) or kind == pa.date32() or pa.types.is_decimal(kind) or any(test(kind) for test in exact):
        return column
    return as_text(column, name)


def _from_text(text: Any, kind: pa.DataType) -> Any:
    return text.cast(kind) if text.null_count < len(text) else pa.nulls(len(text), kind)


def _followed_by(field: pa.ChunkedArray, held: pa.Array, kind: pa.DataType) -> pa.Array:
    """A slice's values and then held ones, in a type that also suits the keys that are not in this slice."""
    if field.null_count == len(field) and kind != pa.null():
        field = chunked(pa.nulls(len(field), kind))
    try:
        kind = common_type([field.type, kind])
        field, held = field.cast(kind), _from_text(held, kind)
    except pa.ArrowException:
        field = as_text(field, "").cast(held.type)
    return pa.concat_arrays([*field.chunks, held])
