"""Parquet and Arrow files, whose types and text are taken as they are."""

from collections.abc import Iterable
from itertools import chain
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from ettflow.data.files import headers
from ettflow.data.files.source import BATCH_ROWS, Batch, Batches, Request


def read_parquet(stream: IO[bytes], request: Request) -> Batches:
    file = pyarrow.parquet.ParquetFile(stream, pre_buffer=False, buffer_size=2**20)
    schema = file.schema_arrow
    names = {name: schema.names[at] for name, at in headers.select(schema.names, request).items()}
    batches = file.iter_batches(2 * BATCH_ROWS, columns=list(set(names.values())), use_threads=False)
    return _numbered(schema, batches, names)


def read_arrow_file(stream: IO[bytes], request: Request) -> Batches:
    file = pa.ipc.open_file(stream, options=pa.ipc.IpcReadOptions(use_threads=False))
    batches = map(file.get_batch, range(file.num_record_batches))
    return _numbered(file.schema, batches, headers.select(file.schema.names, request))


def read_arrow_stream(stream: IO[bytes], request: Request) -> Batches:
    batches = pa.ipc.open_stream(stream)
    return _numbered(batches.schema, batches, headers.select(batches.schema.names, request))


def _numbered(
    schema: pa.Schema, batches: Iterable[pa.RecordBatch], sources: dict[str, str] | dict[str, int]
) -> Batches:
    row = 1
    for batch in chain([schema.empty_table()], batches):
        table = pa.table({name: batch.column(source) for name, source in sources.items()})
        table.validate(full=True)  # Arrow trusts a file's offsets, and a damaged one would crash it
        for start in range(0, max(table.num_rows, 1), 2 * BATCH_ROWS):
            piece = table.slice(start, 2 * BATCH_ROWS)
            yield Batch(piece, np.arange(row, row + piece.num_rows), "row", typed=True)
            row += piece.num_rows
