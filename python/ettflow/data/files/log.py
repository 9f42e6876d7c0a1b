"""One or more files, read as one log."""

import os
import re
import sys
import warnings
import weakref
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial as bind
from itertools import islice, pairwise
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa

from ettflow import _core
from ettflow.data.arrays import Ints
from ettflow.data.columns import Columns
from ettflow.data.files import deriving, formats, xes
from ettflow.data.files.compression import copied
from ettflow.data.files.ordering import Block, Direction, Spool, Stored, blocks_of, merged, nanos_of
from ettflow.data.files.part import PLACE, ROW, Part, as_string
from ettflow.data.files.source import Batch, Request
from ettflow.errors import CellError, DataError, OptionError, ReadingWarning
from ettflow.support.ahead import ahead
from ettflow.support.atomic import PathLike
from ettflow.support.checks import some_text, some_texts

Progress = Callable[[float], object]
"""Is told the share of the work that is done, from 0 to 1."""

_EVERYTHING = Columns()
_EVENTS_SAMPLED = 1000


@dataclass(frozen=True)
class Slice:
    """Rows in time order, none of them earlier than those of the slice before."""

    table: pa.Table
    rows: Ints
    """The number of each in `Log.table`."""
    _places: Ints
    _parts: Sequence[Part]

    def locate(self, error: CellError) -> DataError:
        """An error about a row of this slice, reworded to name its file and line."""
        part = next(part for part in self._parts if self.rows[error.row] < part.offset + part.rows)
        return DataError(f"{part.name}: {part.describe(error, self._places[error.row])}")


class Log:
    """Files to read as one log, wherever `data` is taken. A plain path stands for `Log(path)`.

    Args:
        paths: CSV, TSV, JSON, JSON lines, Parquet, Arrow, spreadsheet, XES or Influx files, or raw logs,
            perhaps compressed. "-" is standard input.
        paired: Join the start and complete events of XES into activities with a `time` and an `end`.
            By default they are joined when the column `end` is asked for as a time.
        sheet: The sheet to read, where several have the named columns.
        encoding: For text that is not in UTF-8, UTF-16 or Windows-1252.
        separator: The character between cells, if it is not a comma, semicolon, tab or bar, or is mistaken.
        decimal: "." or ",", where numbers such as 1,234 leave it open.
        explode: The dotted path of a list in each JSON message, whose elements are the events.
        skip: A text, or several. A row that has one is passed over.
    """

    def __init__(
        self,
        *paths: PathLike,
        paired: bool | None = None,
        sheet: str | None = None,
        encoding: str | None = None,
        separator: str | None = None,
        decimal: str | None = None,
        explode: str | None = None,
        skip: str | Sequence[str] | None = None,
    ) -> None:
        if not paths:
            raise OptionError("a log needs at least one file")
        if decimal not in (None, ".", ","):
            raise OptionError(f"decimal must be '.' or ',', not {decimal!r}")
        separator = "\t" if separator == r"\t" else separator
        if separator is not None and not re.fullmatch(r"[\x01\t\x1f !#-~]", separator):
            raise OptionError(f"separator must be one ASCII character other than a quote, not {separator!r}")
        try:
            "".encode(encoding or "utf-8")
        except LookupError:
            raise OptionError(f"encoding {encoding!r} is unknown") from None
        self.paths = tuple(os.fspath(path) for path in paths)
        self._paired, self._sheet, self._encoding, self._decimal = paired, sheet, encoding, decimal
        self._separator = separator
        self._explode = None if explode is None else some_text(explode, "explode")
        self._skip = some_texts(skip, "skip")
        self._pipes: dict[str, IO[bytes]] = {}
        self._opened: set[str] = set()

    def __repr__(self) -> str:
        return f"Log({', '.join(map(repr, self.paths))})"

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        return self.table().__arrow_c_stream__(requested_schema)

    def table(self, columns: Columns = _EVERYTHING, *, partial: bool = False) -> pa.Table:
        """All the rows in the files' order, which is turned round where it runs newest-first.

        Named times come as timestamps. With `partial`, named columns other than the time may be missing.
        """
        parts = self._survey(columns, partial, lambda table: lambda: table, lambda _: None)
        pieces = {part: list(part.converted()) for part in parts}
        schema = _common_schema(parts)
        tables = [schema.empty_table()]
        for part in _arranged(parts):
            for piece in reversed(pieces[part]) if part.backwards else pieces[part]:
                piece = piece.take(np.arange(piece.num_rows)[::-1]) if part.backwards else piece
                tables.append(_conformed(piece, schema))
        return pa.concat_tables(tables[1:] or tables).drop_columns([PLACE, ROW])

    def slices(
        self, columns: Columns = _EVERYTHING, progress: Progress = lambda _: None, *, partial: bool = False
    ) -> Iterator[Slice]:
        """The rows of `table` in time order, in bounded memory. All are checked before the first is given.

        A log with no rows gives one empty slice, so that what is made of it has its columns.
        """
        time = columns.times[0] if columns.times else None
        with Spool() as spool:
            stored = []
            with Spool() as first_pass:
                parts = self._survey(columns, partial, first_pass.put, lambda share: progress(share / 2))
                total, done = sum(part.rows for part in parts), 0
                for part in parts:
                    with ahead(part.converted()) as converted:
                        for block in blocks_of(converted, time):
                            rows, start = block[ROW].to_numpy(), int(nanos_of(block[:1], time)[0])
                            stored.append((part, start, (int(rows.min()), int(rows.max())), spool.put(block)))
                            progress(0.5 + (done := done + block.num_rows) / total / 4)
            schema, parts, done = _common_schema(parts), _arranged(parts), 0
            blocks = [
                Block(start, min(map(part.log_row, ends)), bind(_numbered, load, part, schema))
                for part, start, ends, load in stored
            ]
            with ahead(merged(blocks, time, ROW) if blocks else iter([schema.empty_table()])) as tables:
                for table in tables:
                    rows, places = table[ROW].to_numpy(), table[PLACE].to_numpy()
                    yield Slice(table.drop_columns([PLACE, ROW]), rows, places, parts)
                    progress(0.75 + (done := done + table.num_rows) / max(total, 1) / 4)

    def standard_columns(self, unless: Sequence[str] = ()) -> dict[str, str]:
        """The `key`, `symbol`, `time` and `end` that the format defines, as only XES does.

        None are given if the log has all the columns in `unless`.
        """
        request = self._request(Columns(text=tuple(unless)), paired=self._paired or xes.END in unless)
        present: set[str] = set()
        for path in self.paths:
            with self._content(path) as (_, stream, format):
                if format != formats.XES:
                    return {}
                with closing(xes.events(stream, request)) as events:
                    present.update(name for _, event in islice(events, _EVENTS_SAMPLED) for name in event)
        if unless and present.issuperset(unless) and (xes.END in unless or not self._paired):
            return {}
        times = {"time": xes.TIME, "end": xes.END} if xes.TIME in present else {}
        return {"key": xes.CASE, "symbol": xes.ACTIVITY} | {o: n for o, n in times.items() if n in present}

    def _request(self, columns: Columns, *, paired: bool, partial: bool = False) -> Request:
        return Request(
            columns, partial, self._encoding, self._separator, self._sheet, paired, self._explode, self._skip
        )

    def _survey(
        self, columns: Columns, partial: bool, put: Callable[[pa.Table], Stored], progress: Progress
    ) -> list[Part]:
        paired = xes.END in columns.times[1:] if self._paired is None else self._paired
        request = self._request(columns, paired=paired, partial=partial)
        parts: list[Part] = []

        def watched(batches: Iterator[Batch], file: IO[bytes], format: str) -> Generator[Batch, None, None]:
            size = max(os.fstat(file.fileno()).st_size, 1)
            placed = ((batch, file.tell()) for batch in batches)
            # Other formats can take long over one batch.
            with ahead(placed) if format == formats.DELIMITED else nullcontext(placed) as read:
                for batch, place in read:
                    yield batch
                    progress((len(parts) + place / size) / len(self.paths))

        for path in self.paths:
            part = Part(_name(path), columns, self._decimal)
            with self._content(path) as (file, stream, format):
                if columns.pattern and format in (formats.DELIMITED, formats.INFLUX):
                    format = formats.RAW_LOG
                if self._paired and format != formats.XES:
                    raise DataError("it is not XES, so it has no start and complete events to pair")
                if self._explode and format != formats.JSON:
                    _note(part.name, "it is not JSON, so it has no messages to explode")
                noting = replace(request, note=bind(_note, part.name))
                with (
                    closing(formats.reader(format)(stream, noting)) as batches,
                    closing(watched(deriving.completed(batches, request), file, format)) as completed,
                ):
                    part.survey(completed, put)
            parts.append(part)
        for name in columns.times:
            _core.Survey.agree([part.times[name] for part in parts])
        return parts

    @contextmanager
    def _content(self, path: str) -> Iterator[tuple[IO[bytes], IO[bytes], str]]:
        """The file, what it unpacks to, and its format. How far it unpacks is checked only once."""
        check = path not in self._opened
        with self._open(path) as file, formats.unpacked(file, _name(path), check=check) as (stream, format):
            self._opened.add(path)
            yield file, stream, format

    @contextmanager
    def _open(self, path: str) -> Iterator[IO[bytes]]:
        """The file, or a copy of all that came through a pipe, which is kept for as long as the log is."""
        if path not in self._pipes:
            try:
                file = nullcontext(sys.stdin.buffer) if path == "-" else Path(path).expanduser().open("rb")
            except (OSError, ValueError) as error:
                raise DataError(f"{path}: {getattr(error, 'strerror', error)}") from error
            with file as stream:
                if path != "-" and stream.seekable():
                    yield stream
                    return
                self._pipes[path] = copied(stream)
                weakref.finalize(self, self._pipes[path].close)
        yield self._pipes[path]


def _name(path: str) -> str:
    return "standard input" if path == "-" else path


def _note(name: str, text: str) -> None:
    warnings.warn(f"{name}: {text}", ReadingWarning, stacklevel=1)


def _arranged(parts: list[Part]) -> list[Part]:
    """Sets each file's direction and offset, and gives the files in the order that settles tied times."""
    overall = Direction(sum(p.direction.forward for p in parts), sum(p.direction.backward for p in parts))
    for part in parts:
        part.backwards = (part.direction if part.direction.is_known else overall).is_newest_first
    parts = parts[::-1] if all(part.backwards for part in parts) else parts
    spans = {part: (part.direction.first or 0, part.direction.last or 0) for part in parts}
    by_time = sorted(parts, key=spans.__getitem__)
    if all(spans[one][1] <= spans[other][0] for one, other in pairwise(p for p in by_time if p.rows)):
        parts = by_time  # pieces of one log, in whatever order they were named
    offset = 0
    for part in parts:
        part.offset, offset = offset, offset + part.rows
    return parts


def _common_schema(parts: list[Part]) -> pa.Schema:
    """Every column of any file. One whose types do not go together is text."""
    kinds: dict[str, list[pa.Schema]] = {}
    for part in [part for part in parts if part.rows] or parts:
        for field in part.schema:
            kinds.setdefault(field.name, []).append(pa.schema([field]))
    fields = []
    for name, schemas in kinds.items():
        try:
            fields.append(pa.unify_schemas(schemas, promote_options="permissive").field(0))
        except (pa.ArrowTypeError, pa.ArrowInvalid):
            fields.append(pa.field(name, pa.string()))
    return pa.schema(fields)


def _conformed(table: pa.Table, schema: pa.Schema) -> pa.Table:
    if table.schema == schema:
        return table
    columns = []
    for field in schema:
        cells = table[field.name] if field.name in table.column_names else pa.nulls(table.num_rows)
        cells = as_string(cells, field.name) if field.type == pa.string() else cells
        columns.append(cells.cast(field.type, safe=False))
    return pa.Table.from_arrays(columns, schema=schema)


def _numbered(load: Stored, part: Part, schema: pa.Schema) -> pa.Table:
    table = _conformed(load(), schema)
    return table.set_column(schema.get_field_index(ROW), ROW, pa.array(part.log_row(table[ROW].to_numpy())))
