"""JSON lines and JSON documents."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import IO, Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.json

from ettflow.cells import quoted
from ettflow.errors import DataError
from ettflow.files import headers
from ettflow.files.source import (
    BATCH_CHARACTERS,
    BATCH_ROWS,
    LONGEST_RECORD,
    Batch,
    Batches,
    Request,
    decoded,
    whole_lines,
)
from ettflow.text import as_text
from ettflow.values import to_text_array

_ARROW_TYPES = {str: pa.string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_()}
_SPACE = re.compile(r"\s*")


class Records:
    """Turns dicts into batches. A field may first appear in any record, so only the end shows one missing."""

    def __init__(self, request: Request, unit: Literal["line", "record"]) -> None:
        self._request, self._unit = request, unit
        self._present: dict[str, None] = {}
        self._chosen: set[str] = set()

    def batches(self, records: Iterable[tuple[int, Any]]) -> Iterator[Batch]:
        """From pairs of a place and a record."""
        records = iter(records)
        while some := list(islice(records, BATCH_ROWS // 4)):
            rows = [self._flat(record, place) for place, record in some]
            fields = self.choose(list(dict.fromkeys(field for row in rows for field in row)))
            columns = {
                name: to_text_array([row.get(field) for row in rows]) for name, field in fields.items()
            }
            yield Batch(pa.table(columns), np.array([place for place, _ in some]), self._unit)

    def choose(self, fields: list[str]) -> dict[str, str]:
        chosen = {name: fields[at] for name, at in headers.choose(fields, self._request).items()}
        self._present |= dict.fromkeys(fields)
        self._chosen |= chosen.keys()
        return chosen

    def finish(self) -> None:
        if self._present:
            headers.require(self._chosen, self._present, self._request)

    def _flat(self, record: Any, place: int) -> dict[str, Any]:
        """Nested objects become fields such as `device.id`."""
        if not isinstance(record, dict):
            raise DataError(f"{self._unit} {place} is {quoted(json.dumps(record))}, not an object")
        if dict not in map(type, record.values()):
            return record
        flat: dict[str, Any] = {}
        for name, value in record.items():
            if isinstance(value, dict):
                flat |= {f"{name}.{inner}": item for inner, item in self._flat(value, place).items()}
            else:
                flat[name] = value
        return flat


def read(stream: IO[bytes], request: Request) -> Batches:
    try:
        with decoded(stream, request.encoding) as text:
            is_lines = _is_lines(text.read(BATCH_CHARACTERS))
        with decoded(stream, request.encoding) as text:
            records = Records(request, "line" if is_lines else "record")
            if is_lines:
                yield from _lines(text, records, request)
            else:
                yield from records.batches(enumerate(_Document(text, request).records(), 1))
        records.finish()
    except RecursionError:
        raise DataError("its JSON is nested too deeply") from None


def _is_lines(head: str) -> bool:
    first, _, rest = head.lstrip().partition("\n")
    return first.startswith("{") and first.rstrip().endswith("}") and bool(rest.strip())


def _lines(text: IO[str], records: Records, request: Request) -> Batches:
    first = 1
    for block in whole_lines(text):
        count = block.count("\n")
        table = _uniform_lines(block, records, request)
        if table is not None and table.num_rows == count:
            yield Batch(table, np.arange(first, first + count))
        else:
            lines = enumerate(block.split("\n"), first)
            yield from records.batches((place, _parse(line, place)) for place, line in lines if line.strip())
        first += count


def _uniform_lines(block: str, records: Records, request: Request) -> pa.Table | None:
    """Arrow's reading, which is many times quicker, if the wanted fields keep the first line's types."""
    with suppress(ValueError, KeyError, TypeError):
        sample = json.loads(block[: block.index("\n")])
        fields = records.choose([name for name, value in dict(sample).items() if not isinstance(value, dict)])
        if not fields.keys() >= set(request.columns.names):
            return None
        schema = pa.schema({field: _ARROW_TYPES[type(sample[field])] for field in fields.values()})
        everything = request.columns.all or not request.columns.names
        table = pyarrow.json.read_json(
            pa.BufferReader(content := block.encode()),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(content) + 1),
            pyarrow.json.ParseOptions(
                explicit_schema=schema, unexpected_field_behavior="error" if everything else "ignore"
            ),
        )

        for column in table.columns:  # a float would round a long id
            if column.type == pa.float64() and (np.abs(column.to_numpy()) >= 2**53).any():
                return None
        return pa.table({name: as_text(table[field], name) for name, field in fields.items()})
    return None


def _parse(line: str, place: int) -> Any:
    try:
        return json.loads(line)
    except ValueError as error:
        why = f"{error.msg} at character {error.colno}" if isinstance(error, json.JSONDecodeError) else error
        raise DataError(f"line {place} is not JSON ({why}): {quoted(line.strip())}") from None


class _Document:
    """The records of an array, read a piece at a time, or those inside one or more objects."""

    def __init__(self, text: IO[str], request: Request) -> None:
        self._text, self._request = text, request
        self._buffer, self._at, self._lines_before = "", 0, 0
        self._decode = json.JSONDecoder().raw_decode

    def records(self) -> Iterator[Any]:
        while mark := self._peek():
            if mark != "[":
                yield from self._unwrap(self._value())
                continue
            self._at += 1
            while self._peek() != "]":
                yield self._value()
                if self._peek() == ",":
                    self._at += 1
                elif self._peek() != "]":
                    raise self._error("Expecting ',' or ']'", self._at)
            self._at += 1

    def _unwrap(self, value: Any) -> list[Any]:
        """The events in `{"events": [...]}` or in an object of columns; any other object is one event."""
        if not isinstance(value, dict) or not value:
            return [value]
        named = {headers.folded(name) for name in self._request.columns.names}
        if not named & {headers.folded(name) for name in value}:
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

    def _value(self) -> Any:
        self._peek()
        while True:
            try:
                value, self._at = self._decode(self._buffer, self._at)
            except json.JSONDecodeError as error:
                # Far from the buffer's end, only a long string can be a value that is merely cut.
                cut = error.pos > len(self._buffer) - 16 or self._buffer[error.pos] == '"'
                if not (cut and self._read_more()):
                    raise self._error(error.msg, error.pos) from None
            except ValueError as error:  # a number of thousands of digits
                raise self._error(str(error), self._at) from None
            else:
                return value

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
