"""JSON lines and JSON documents."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import IO, Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ettflow import _core
from ettflow.data import derived
from ettflow.data.arrays import with_column
from ettflow.data.files import headers
from ettflow.data.files.source import (
    BATCH_CHARACTERS,
    BATCH_ROWS,
    LONGEST_RECORD,
    Batch,
    Batches,
    Request,
    decoded,
    whole_lines,
)
from ettflow.errors import DataError
from ettflow.support.wording import listed, quoted

_SPACE = re.compile(r"\s*")
_MESSAGES_SEARCHED = 50_000

Unit = Literal["line", "record"]
Placed = tuple[int, str]
"""The place of a record, and its JSON."""


def batches(records: Iterable[Placed], unit: Unit, request: Request) -> Batches:
    """The core flattens the records, as it does the daemon's events."""
    columns = request.columns
    reader = _core.Records(list(columns.names), list(columns.times), columns.all or not columns.names)
    derivers = [derived.Deriver(name) for name in columns.names if derived.may_be_derived(name)]
    made: dict[str, None] = {}
    for some in _gathered(_unskipped(records, request) if request.skip else records):
        places, texts = zip(*some, strict=True)
        table = reader.read(texts, unit, places)
        for deriver in derivers:
            table = _with_derived(table, deriver, reader.present(), texts, unit, places)
        made.update(dict.fromkeys(table.column_names))
        yield Batch(table, np.array(places), unit)
    # A field may first appear in any record, so only the end shows one missing.
    if present := reader.present():
        inner = (path for deriver in derivers for path in deriver.met)
        headers.require(made, dict.fromkeys([*present, *inner]), request)


def read(stream: IO[bytes], request: Request) -> Batches:
    try:
        with decoded(stream, request.encoding) as text:
            unit: Unit = "line" if _is_lines(text.read(BATCH_CHARACTERS)) else "record"
        try:
            with decoded(stream, request.encoding) as text:
                records = _records(text, unit, request, unwraps=not request.explode)
                records = _exploded(records, unit, request) if request.explode else records
                yield from batches(records, unit, request)
        except headers.MissingColumnsError as error:
            with decoded(stream, request.encoding) as text:
                messages = islice(_records(text, unit, request, unwraps=False), _MESSAGES_SEARCHED)
                advice = _advice(messages, error.missing)
            raise DataError(f"{error}{advice}") from None
    except RecursionError:
        raise DataError("its JSON is nested too deeply") from None


def _records(text: IO[str], unit: Unit, request: Request, *, unwraps: bool) -> Iterator[Placed]:
    if unit == "record":
        return enumerate(_Document(text, request).records(unwraps=unwraps), 1)
    lines = (line for block in whole_lines(text) for line in block[:-1].split("\n"))
    return (pair for pair in enumerate(lines, 1) if pair[1].strip())


def _exploded(messages: Iterable[Placed], unit: Unit, request: Request) -> Iterator[Placed]:
    path, is_met = str(request.explode), None
    for place, text in messages:
        try:
            events = _core.exploded(text, path)
        except DataError as error:
            raise DataError(f"{unit} {place} {error}") from None
        is_met = is_met or events != [text.strip()]
        yield from ((place, event) for event in events)
    if is_met is False:
        request.note(f"no message has a list at {path!r} to explode")


def _advice(messages: Iterable[Placed], missing: Sequence[str]) -> str:
    for path, names in filter(None, (_core.list_with(text, missing) for _, text in messages)):
        cure = f"for an event from each of its elements, give explode (--explode {path})"
        return f". The list {path!r} has {listed(names)}: {cure}"
    return ""


def _exact(number: str) -> float | str:
    """A number that may be a time stays text, if a float would round its last digits."""
    return number if len(number) > 16 and abs(float(number)) > 1e8 else float(number)


def _unskipped(records: Iterable[Placed], request: Request) -> Iterator[Placed]:
    skipped = 0
    for record in records:
        if request.skips(record[1]):
            skipped += 1
        else:
            yield record
    request.note_skipped(skipped)


def _gathered(records: Iterable[Placed]) -> Iterator[list[Placed]]:
    """Batches are bounded in characters too, since each element of a list repeats its message."""
    some: list[Placed] = []
    size = 0
    for record in records:
        some.append(record)
        if (size := size + len(record[1])) > 4 * BATCH_CHARACTERS or len(some) == BATCH_ROWS // 4:
            yield some
            some, size = [], 0
    if some:
        yield some


def _with_derived(
    table: pa.Table,
    deriver: derived.Deriver,
    present: list[str],
    texts: Sequence[str],
    unit: Unit,
    places: Sequence[int],
) -> pa.Table:
    """Fills the gaps in a named field from the fields that it joins, or from JSON inside a string."""
    name = deriver.name
    if name in table.column_names and not table[name].null_count:
        return table
    present = [path for path in present if path != name]
    if not (sources := list({present[at] for at, _ in derived.sources(name, present)})):
        return table
    cells = _core.Records(sources, sources, False).read(texts, unit, places)
    if (column := deriver.column(cells, unit, np.array(places))) is None:
        return table
    return with_column(
        table, name, pc.coalesce(table[name], column) if name in table.column_names else column
    )


def _is_lines(head: str) -> bool:
    first, _, rest = head.lstrip().partition("\n")
    return first.startswith("{") and first.rstrip().endswith("}") and bool(rest.strip())


class _Document:
    """The records of an array, read a piece at a time, or those inside one or more objects."""

    def __init__(self, text: IO[str], request: Request) -> None:
        self._text, self._request = text, request
        self._buffer, self._at, self._lines_before = "", 0, 0
        self._decode = json.JSONDecoder(parse_float=_exact).raw_decode

    def records(self, *, unwraps: bool) -> Iterator[str]:
        while mark := self._peek():
            if mark != "[":
                value, text = self._value()
                yield from map(json.dumps, self._unwrap(value, text)) if unwraps else [text]
                continue
            self._at += 1
            while self._peek() != "]":
                value, text = self._value()
                is_series = isinstance(value, list) and all(isinstance(item, dict) for item in value)
                yield from map(json.dumps, self._series(value)) if is_series else [text]
                if self._peek() == ",":
                    self._at += 1
                elif self._peek() != "]":
                    raise self._error("Expecting ',' or ']'", self._at)
            self._at += 1

    def _series(self, records: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
        """An array in the array is one thing's history, and its first record may name the thing for all."""
        own = {_core.folded(name) for name in self._request.columns.times}
        later = {name for record in records[1:] for name in record}
        shared = {
            name: value
            for name, value in (records[0].items() if records else ())
            if name not in later
            and isinstance(value, str | int)
            and name.isprintable()
            and _core.folded(name) not in own
        }
        return (shared | record for record in records)

    def _is_one_event(self, value: dict[str, Any], text: str) -> bool:
        """Whether it has every named field, and some lie inside it, as `values.0.v` does."""
        names = self._request.columns.names
        if not any("." in name and name not in value for name in names):
            return False
        return bool(_core.Records(names, [], False).read([text], "record", [1]).num_columns == len(names))

    def _unwrap(self, value: Any, text: str) -> list[Any]:
        """The events in `{"events": [...]}` or in an object of columns; any other object is one event."""
        if not isinstance(value, dict) or not value or self._is_one_event(value, text):
            return [value]
        named = {_core.folded(name) for name in self._request.columns.names}
        if not named & {_core.folded(name) for name in value}:
            lists = [item for item in value.values() if isinstance(item, list) and item]
            if len(lists := [item for item in lists if isinstance(item[0], dict)]) == 1:
                return lists[0]
        columns = list(value.values())
        if all(isinstance(column, list) and len(column) == len(columns[0]) for column in columns):
            return [dict(zip(value, row, strict=True)) for row in zip(*columns, strict=True)]
        if all(isinstance(column, dict) and column.keys() == columns[0].keys() for column in columns):
            return [
                {name: column[row] for name, column in value.items()} for row in columns[0]
            ]  # pandas' way
        return [value]

    def _peek(self) -> str:
        while True:
            self._at = _SPACE.match(self._buffer, self._at).end()  # type: ignore[union-attr]
            if self._at < len(self._buffer) or not self._read_more():
                return self._buffer[self._at : self._at + 1]

    def _value(self) -> tuple[Any, str]:
        """The next value, and its text."""
        self._peek()
        while True:
            try:
                value, end = self._decode(self._buffer, self._at)
            except json.JSONDecodeError as error:
                # Far from the buffer's end, only a long string can be a value that is merely cut.
                cut = error.pos > len(self._buffer) - 16 or self._buffer[error.pos] == '"'
                if not (cut and self._read_more()):
                    raise self._error(error.msg, error.pos) from None
            except ValueError as error:  # a number of thousands of digits
                raise self._error(str(error), self._at) from None
            else:
                start, self._at = self._at, end
                return value, self._buffer[start:end]

    def _read_more(self) -> bool:
        held = len(self._buffer) - self._at
        if held >= LONGEST_RECORD:
            raise DataError(f"it has a value of over {LONGEST_RECORD:,} characters: save it as JSON lines")
        if more := self._text.read(max(BATCH_CHARACTERS, held)):
            self._lines_before += self._buffer.count("\n", 0, self._at)
            self._buffer, self._at = self._buffer[self._at :] + more, 0
        return bool(more)

    def _error(self, why: str, at: int) -> DataError:
        line = self._lines_before + self._buffer.count("\n", 0, at) + 1
        found = quoted(self._buffer[at : at + 40].partition("\n")[0]) if at < len(self._buffer) else "the end"
        return DataError(f"line {line} is not JSON ({why}) at {found}")
