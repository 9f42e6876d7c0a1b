"""Columns that data lacks but can give: `payload.state` from inside one, and `Date+Time` from several."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ettflow import _core
from ettflow.data.arrays import Column, Ints, alone, as_names, is_text, plain
from ettflow.errors import DataError, OptionError
from ettflow.support.wording import quoted

_JOINT = "+"
# A spreadsheet or a frame pads a date with midnight, and a clock with the day that it counts from.
_PADDED_DATE = r"^(\S+)[ T]00:00:00(?:\.0+)?Z? (\d\d?:\d\d)"
_PADDED_CLOCK = r"^(?:1899-12-3[01]|1900-01-01|1904-01-01|1970-01-01)[ T](\d\d:)"


def joined_name(names: Any) -> Any:
    """The one name that stands for a list of columns. Anything else is left as it is.

    >>> joined_name(["Date", "Time"])
    'Date+Time'
    """
    if not isinstance(names, list | tuple):
        return names
    if not names or not all(isinstance(name, str) and name for name in names):
        raise OptionError(f"a time is a column's name, or a list of names to join, not {quoted(names)}")
    return _JOINT.join(names)


def may_be_derived(name: str) -> bool:
    return "." in name or _JOINT in name


def stems(name: str) -> list[str]:
    """Words that a header must have, if it is to give this name."""
    return [part.partition(".")[0] for part in name.split(_JOINT)]


def holder(path: str, present: Sequence[str]) -> tuple[int, str] | None:
    """The place of the name that is the longest start of a dotted path, and the rest of the path."""
    for head, rest in _cuts(path, "."):
        if found := _core.find_column(head, present):
            return found[0], rest
    return None


def sources(name: str, present: Sequence[str]) -> list[tuple[int, str]]:
    """For each part of a name, its column's place and the path inside that. None unless all are present."""
    found: list[tuple[int, str]] = []
    while name:
        held = ((holder(head, present), rest) for head, rest in _cuts(name, _JOINT))
        # `at.date+at.time` is two paths, not one to a field named `date+at`.
        source, name = next(((at, rest) for at, rest in held if at and _JOINT not in at[1]), (None, ""))
        if source is None:
            return []
        found.append(source)
    return found


def with_derived(table: pa.Table, names: Sequence[str]) -> pa.Table:
    """A table in memory, with those of `names` that it lacks and can give."""
    for name in filter(may_be_derived, names):
        if not _core.find_column(name, table.column_names):
            column = Deriver(name).column(table, "row", np.arange(table.num_rows))
            table = table if column is None else table.append_column(name, column)
    return table


class Deriver:
    """Makes one named column from others, a piece of the data at a time."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.met: dict[str, None] = {}
        """The other paths that were inside its sources, for an error to list."""

    def column(self, table: pa.Table, unit: str, places: Ints) -> Column | None:
        """None if no row has it. `unit` and `places` say where each row is, for an error."""
        parts = []
        for at, path in sources(self.name, table.column_names):
            if (part := self._inside(table.column(at), table.column_names[at], path, unit, places)) is None:
                return None
            parts.append(part)
        return _joined(parts, self.name) if len(parts) > 1 else next(iter(parts), None)

    def _inside(self, column: Column, name: str, path: str, unit: str, places: Ints) -> Column | None:
        while path:
            kind = (column := plain(column)).type
            step, _, rest = path.partition(".")
            if pa.types.is_struct(kind):
                fields = [field.name for field in kind]
                self.met.update(dict.fromkeys(f"{name}.{field}" for field in fields))
                if not (found := holder(path, fields)):
                    return None
                column, step, rest = pc.struct_field(column, [found[0]]), fields[found[0]], found[1]
            elif pa.types.is_map(kind) and is_text(kind.key_type):
                column = pc.map_lookup(column, pa.scalar(step, kind.key_type), "first")
            elif hasattr(kind, "value_field") and re.fullmatch("[0-9]{1,9}", step):
                column = _element(column, int(step))
            elif is_text(kind) or pa.types.is_binary(kind) or pa.types.is_large_binary(kind):
                return self._in_json(column, name, path, unit, places)
            else:
                return column if pa.types.is_null(kind) else None
            name, path = f"{name}.{step}", rest
        return column

    def _in_json(self, column: Column, name: str, path: str, unit: str, places: Ints) -> Column | None:
        """A cell that holds no JSON, such as a bare `online`, has no fields."""
        is_index = path.partition(".")[0].isdigit()
        has_fields = pc.match_substring_regex(column, r"^\s*[{\[]" if is_index else r"^\s*\{")
        outer = "list." if is_index else ""  # the core takes only objects
        reader = _core.Records([outer + path], [], False)
        found = []
        try:
            cells = pc.if_else(has_fields, column, None).cast(pa.large_string()).fill_null("{}")
            for start in range(0, len(cells), 2**15):
                texts = cells[start : start + 2**15].to_pylist()
                texts = [f'{{"list":{text}}}' for text in texts] if is_index else texts
                piece = reader.read(texts, unit, places[start : start + len(texts)].tolist())
                found.append(piece.column(0) if piece.num_columns else pa.nulls(len(texts)))
        except (DataError, pa.ArrowInvalid) as error:
            raise DataError(f"column {name!r}, {error}") from None
        self.met.update(dict.fromkeys(f"{name}.{met.removeprefix(outer)}" for met in reader.present()))
        if found and outer + path not in reader.present():
            return None
        chunks = [chunk for piece in found for chunk in plain(piece.cast(pa.large_string())).chunks]
        return pa.chunked_array(chunks, pa.large_string())


def _cuts(name: str, mark: str) -> Iterator[tuple[str, str]]:
    """The name whole, and then cut at each mark from the last, since a column's own name may have one."""
    yield name, ""
    for at in range(len(name) - 2, 0, -1):
        if name[at] == mark:
            yield name[:at], name[at + 1 :]


def _element(lists: Column, index: int) -> Column:
    """Null where a list is too short, which Arrow's `list_element` refuses."""
    lengths = np.asarray(pc.list_value_length(lists).fill_null(0), np.int64)
    places = pa.array(lengths.cumsum() - lengths + index, mask=lengths <= index)
    return plain(pc.list_flatten(lists)).take(places)


def _joined(parts: list[Column], name: str) -> Column:
    first, *later = (_spelled(plain(part), name) for part in parts)
    later = [pc.replace_substring_regex(part, _PADDED_CLOCK, r"\1") for part in later]
    whole = pc.binary_join_element_wise(first, *later, pa.scalar(" ", pa.large_string()))
    return pc.replace_substring_regex(whole, _PADDED_DATE, r"\1 \2")


def _spelled(part: Column, name: str) -> Column:
    if pa.types.is_duration(part.type):  # a clock, as the time since midnight
        part = part.cast(pa.duration("ns")).cast(pa.int64()).cast(pa.time64("ns"))
    if pa.types.is_temporal(part.type):
        # A `time_format` for whole seconds would not fit the zeros that Arrow writes.
        return pc.replace_substring_regex(part.cast(pa.large_string()), r"\.0+$", "")
    return (_core.tidy(alone(part, name)) if is_text(part.type) else as_names(part, name)).cast(
        pa.large_string()
    )
