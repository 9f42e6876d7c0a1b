"""JSON lines and JSON documents."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import IO, Any, Literal

import numpy as np

from ettflow import _core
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
from ettflow.support.wording import quoted

_SPACE = re.compile(r"\s*")


def batches(records: Iterable[tuple[int, str]], unit: Literal["line", "record"], request: Request) -> Batches:
    """From the place and the JSON of each record. The core flattens them, as it does the daemon's events."""
    columns, records = request.columns, iter(records)
    reader = _core.Records(list(columns.names), list(columns.times), columns.all or not columns.names)
    while some := list(islice(records, BATCH_ROWS // 4)):
        places, texts = zip(*some, strict=True)
        yield Batch(reader.read(texts, unit, places), np.array(places), unit)
    # A field may first appear in any record, so only the end shows one missing.
    if present := reader.present():
        headers.require(present, present, request)


def read(stream: IO[bytes], request: Request) -> Batches:
    try:
        with decoded(stream, request.encoding) as text:
            is_lines = _is_lines(text.read(BATCH_CHARACTERS))
        with decoded(stream, request.encoding) as text:
            if is_lines:
                lines = (line for block in whole_lines(text) for line in block[:-1].split("\n"))
                yield from batches((pair for pair in enumerate(lines, 1) if pair[1].strip()), "line", request)
            else:
                yield from batches(enumerate(_Document(text, request).records(), 1), "record", request)
    except RecursionError:
        raise DataError("its JSON is nested too deeply") from None


def _is_lines(head: str) -> bool:
    first, _, rest = head.lstrip().partition("\n")
    return first.startswith("{") and first.rstrip().endswith("}") and bool(rest.strip())


class _Document:
    """The records of an array, read a piece at a time, or those inside one or more objects."""

    def __init__(self, text: IO[str], request: Request) -> None:
        self._text, self._request = text, request
        self._buffer, self._at, self._lines_before = "", 0, 0
        self._decode = json.JSONDecoder().raw_decode

    def records(self) -> Iterator[str]:
        while mark := self._peek():
            if mark != "[":
                yield from map(json.dumps, self._unwrap(self._value()[0]))
                continue
            self._at += 1
            while self._peek() != "]":
                yield self._value()[1]
                if self._peek() == ",":
                    self._at += 1
                elif self._peek() != "]":
                    raise self._error("Expecting ',' or ']'", self._at)
            self._at += 1

    def _unwrap(self, value: Any) -> list[Any]:
        """The events in `{"events": [...]}` or in an object of columns; any other object is one event."""
        if not isinstance(value, dict) or not value:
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
