"""Results as CSV, JSON, JSON lines, Parquet, or a table to read on a terminal."""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from rich.cells import cell_len

from ettflow.data.arrays import is_text, plain
from ettflow.errors import OptionError
from ettflow.support.atomic import PathLike, replacing
from ettflow.support.wording import printable

_SUFFIXES = {".csv": "csv", ".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "json", ".parquet": "parquet"}
_ROWS_AT_ONCE = 8192


class Writer:
    """Takes tables that have the same columns, one after another."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._is_terminal = file.isatty()
        self._started = False
        self.rows = 0

    def write(self, table: pa.Table) -> None:
        if not self._started:
            self._start(table)
            self._started = True
        for start in range(0, table.num_rows, _ROWS_AT_ONCE):
            self._write(piece := table.slice(start, _ROWS_AT_ONCE))
            self.rows += piece.num_rows

    def close(self) -> None:
        self._file.flush()

    def _start(self, table: pa.Table) -> None:
        pass

    def _write(self, table: pa.Table) -> None:
        raise NotImplementedError

    def _emit(self, text: str) -> None:
        if self._is_terminal:
            text = "\n".join(map(printable, text.split("\n")))
        self._file.write(text.encode())


class _Csv(Writer):
    def _start(self, table: pa.Table) -> None:
        names = _inert(pa.array(table.column_names, pa.string())).to_pylist()
        cells = (name if name.isidentifier() else '"' + name.replace('"', '""') + '"' for name in names)
        self._emit(",".join(cells) + "\n")

    def _write(self, table: pa.Table) -> None:
        columns = [_flat(column) for column in table.columns]
        columns = [_inert(column) if is_text(column.type) else column for column in columns]
        sink = pa.BufferOutputStream()
        pyarrow.csv.write_csv(
            pa.table(columns, table.column_names), sink, pyarrow.csv.WriteOptions(include_header=False)
        )
        self._emit(sink.getvalue().to_pybytes().decode())


class _JsonLines(Writer):
    def _write(self, table: pa.Table) -> None:
        self._emit("".join(f"{line}\n" for line in json_objects(table)))


class _Json(Writer):
    def _write(self, table: pa.Table) -> None:
        self._emit((",\n" if self.rows else "[\n") + ",\n".join(json_objects(table)))

    def close(self) -> None:
        self._emit("\n]\n" if self.rows else "[]\n")
        super().close()


class _Parquet(Writer):
    def write(self, table: pa.Table) -> None:
        from pyarrow.parquet import ParquetWriter  # slow to import, and seldom needed

        table = pa.table([plain(column) for column in table.columns], table.column_names)
        if not self._started:
            self._parquet = ParquetWriter(self._file, table.schema)
            self._started = True
        if table.num_rows:
            self._parquet.write_table(table.cast(self._parquet.schema))
        self.rows += table.num_rows

    def close(self) -> None:
        if self._started:
            self._parquet.close()
        super().close()


class _Aligned(Writer):
    """Columns are as wide as the first rows need, since later ones are not yet known."""

    def _write(self, table: pa.Table) -> None:
        columns = [as_shown(column) for column in table.columns]
        if not self.rows:
            columns = [
                [printable(name), *cells] for name, cells in zip(table.column_names, columns, strict=True)
            ]
            self._widths = [min(max(map(cell_len, cells)), 60) for cells in columns]
        for cells, width, kind in zip(columns, self._widths, table.schema.types, strict=True):
            right = pa.types.is_integer(kind) or pa.types.is_floating(kind)
            gaps = (" " * (width - cell_len(cell)) for cell in cells)
            cells[:] = [gap + cell if right else cell + gap for cell, gap in zip(cells, gaps, strict=True)]
        self._emit("".join("  ".join(row).rstrip() + "\n" for row in zip(*columns, strict=True)))


_WRITERS = {"csv": _Csv, "jsonl": _JsonLines, "json": _Json, "parquet": _Parquet, "table": _Aligned}


@contextmanager
def writing(path: PathLike | None = None, format: str | None = None) -> Iterator[Writer]:
    """A writer to `path`, which is replaced only if all goes well, or with no path or "-" to standard output.

    The format follows the path's ending. Standard output gets a table on a terminal, and otherwise CSV.
    """
    if format is not None and format not in _WRITERS:
        raise OptionError(f"format must be one of {', '.join(_WRITERS)}, not {format!r}")
    with ExitStack() as stack:
        if path is None or os.fspath(path) == "-":
            sys.stdout.flush()
            file, format = sys.stdout.buffer, format or ("table" if sys.stdout.isatty() else "csv")
        else:
            if not (format := format or _SUFFIXES.get(Path(path).suffix.lower())):
                raise OptionError(f"{os.fspath(path)}: the name must end in one of {', '.join(_SUFFIXES)}")
            file = stack.enter_context(stack.enter_context(replacing(path)).open("wb"))
        yield stack.enter_context(closing(_WRITERS[format](file)))


def write(table: pa.Table, path: PathLike | None = None, format: str | None = None) -> None:
    """Writes one table, as `writing` does."""
    with writing(path, format) as writer:
        writer.write(table)


def as_shown(column: pa.ChunkedArray) -> list[str]:
    """Each cell as text for people."""
    return [_shown(value) for value in _simple(column).to_pylist()]


def _simple(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Times as ISO 8601 text, and durations as seconds."""
    column = plain(column)
    kind = column.type
    if pa.types.is_timestamp(kind):
        text = column.cast(pa.timestamp(kind.unit)).cast(pa.string())
        if kind.unit != "s":
            text = pc.utf8_rtrim(pc.utf8_rtrim(text, "0"), ".")
        return pc.binary_join_element_wise(pc.replace_substring(text, " ", "T"), "Z" if kind.tz else "", "")
    if pa.types.is_duration(kind):
        return pc.divide(column.cast(pa.duration("ns")).cast(pa.int64()).cast(pa.float64(), safe=False), 1e9)
    return column


def _flat(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """As `_simple`, with lists and the like as JSON."""
    if not pa.types.is_nested((column := _simple(column)).type):
        return column
    return pa.chunked_array(
        [[None if item is None else _json(item) for item in column.to_pylist()]], pa.string()
    )


def _inert(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """Puts an apostrophe before what a spreadsheet would run as a formula. A negative number is none."""
    # Where the locale's separator is a semicolon, a spreadsheet splits there, quotes or not.
    text = pc.replace_substring_regex(text, r";( *[-=+@])", r";'\1")
    formula = pc.match_substring_regex(text, r"^(\s*[-=+@＝＋－＠]|[\t\r\n])")  # noqa: RUF001
    if not pc.any(formula).as_py():
        return text
    formula = pc.and_not(formula, pc.match_substring_regex(text, r"^-\d+(\.\d+)?$"))
    return pc.if_else(formula, pc.utf8_replace_slice(text, 0, 0, "'"), text)


def json_objects(table: pa.Table) -> Iterator[str]:
    columns = [_simple(column) for column in table.columns]
    finite = [pc.if_else(pc.is_finite(c), c, None) if pa.types.is_floating(c.type) else c for c in columns]
    return map(_json, pa.table(finite, table.column_names).to_pylist())


_json = json.JSONEncoder(ensure_ascii=False, default=str).encode


def _shown(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(_shown, value))
    if isinstance(value, float):
        return f"{value:.6g}" if abs(value) < 1e5 else f"{value:.15g}"
    return "" if value is None else printable(str(value))
