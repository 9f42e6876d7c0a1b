"""Putting any number of rows in time order: an external merge sort that costs little on ordered input."""

import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from ettflow import _core
from ettflow.data.arrays import Ints, Mask, to_batch

Stored = Callable[[], pa.Table]
"""Gives back a table that was put away."""

NO_TIME = np.iinfo(np.int64).min

# A merge holds about one block of each sorted stretch that overlaps the time it has reached.
_BLOCK_ROWS = 4096
_SLICE_ROWS = 2**17
_SPOOL_IN_MEMORY = 2**24


class Spool:
    """Holds tables, compressed: the first few megabytes in memory, and then in a temporary file."""

    def __enter__(self) -> Self:
        self._file = tempfile.SpooledTemporaryFile(_SPOOL_IN_MEMORY)
        self._options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def put(self, table: pa.Table) -> Stored:
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, table.schema, options=self._options) as writer:
            writer.write_table(table)
        start = self._file.seek(0, 2)
        size = self._file.write(sink.getvalue())

        def get() -> pa.Table:
            self._file.seek(start)
            options = pa.ipc.IpcReadOptions(use_threads=False)
            return pa.ipc.open_stream(self._file.read(size), options=options).read_all()

        return get


@dataclass
class Direction:
    """Counts the steps that time takes from row to row, within each key where the rows are mixed."""

    forward: int = 0
    backward: int = 0
    first: int | None = None
    last: int | None = None
    _previous: int | None = None

    def add(self, table: pa.Table, times: Ints, key: Sequence[str]) -> None:
        timed = times != NO_TIME
        if not len(times := times[timed]):
            return
        least, most = int(times.min()), int(times.max())
        self.first = least if self.first is None else min(self.first, least)
        self.last = most if self.last is None else max(self.last, most)
        run = times if self._previous is None else np.append(self._previous, times)
        self._previous = int(times[-1])
        up, down = run[1:] > run[:-1], run[1:] < run[:-1]
        if key and up.any() and down.any():
            codes = _core.names(to_batch(table.select(key))).dictionary_encode(null_encoding="encode")
            keys = codes.indices.to_numpy()[timed]
            order = np.argsort(keys, kind="stable")
            same, run = np.diff(keys[order]) == 0, times[order]
            up, down = same & (run[1:] > run[:-1]), same & (run[1:] < run[:-1])
        self.forward += int(up.sum())
        self.backward += int(down.sum())

    @property
    def is_known(self) -> bool:
        return self.forward + self.backward > 0

    @property
    def is_newest_first(self) -> bool:
        """Real logs have a few rows out of place; a shuffled one has as many steps each way."""
        return self.backward > 9 * self.forward


@dataclass(frozen=True)
class Block:
    """Rows that are near in time. None sorts before (`time`, `row`)."""

    time: int
    row: int
    load: Stored


def nanos_of(table: pa.Table, time: str | None) -> Ints:
    if time is None:
        return np.zeros(table.num_rows, np.int64)
    return np.asarray(table[time].cast(pa.int64()).fill_null(NO_TIME))


def blocks_of(tables: Iterable[pa.Table], time: str | None) -> Iterator[pa.Table]:
    """The rows in small blocks, sorted a slice's worth at a time."""
    for table in _gathered(tables):
        times = nanos_of(table, time)
        if not (times[1:] >= times[:-1]).all():
            table = table.take(np.argsort(times, kind="stable"))
        yield from (table.slice(start, _BLOCK_ROWS) for start in range(0, table.num_rows, _BLOCK_ROWS))


def _gathered(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    held: list[pa.Table] = []
    for table in tables:
        held.append(table)
        if sum(map(len, held)) >= _SLICE_ROWS:
            yield pa.concat_tables(held)
            held.clear()
    if held:
        yield pa.concat_tables(held)


def merged(blocks: Iterable[Block], time: str | None, row: str) -> Iterator[pa.Table]:
    """The blocks' rows in slices, in order of the column `time` and then of the column `row`."""
    waiting = sorted(blocks, key=lambda block: (block.time, block.row), reverse=True)
    held: list[pa.Table] = []
    while waiting:
        wanted = max(_SLICE_ROWS, held[0].num_rows if held else 0)  # so that no row is sorted over and over
        while waiting and wanted > 0:
            held.append(waiting.pop().load())
            wanted -= held[-1].num_rows
        table = pa.concat_tables(held).combine_chunks()
        times, rows = nanos_of(table, time), table[row].to_numpy()
        if not _before(times[:-1], rows[:-1], times[1:], rows[1:]).all():
            table = table.take(np.lexsort((rows, times)))
        due = int(_before(times, rows, waiting[-1].time, waiting[-1].row).sum()) if waiting else len(rows)
        held = [table.slice(due)]
        if due:
            yield table.slice(0, due)


def _before(times: Ints, rows: Ints, time: Ints | int, row: Ints | int) -> Mask:
    return np.where(times == time, rows < row, times < time)
