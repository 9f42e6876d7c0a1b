"""The saved state of slicers and steps: Arrow tables inside the envelope of a model file."""

from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa

from ettflow.errors import ModelFileError
from ettflow.storage import Saved


def pack(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table.combine_chunks())
    return bytes(sink.getvalue())


def unpack(section: bytes) -> pa.Table:
    table = pa.ipc.open_stream(section).read_all()
    table.validate(full=True)
    return table


@contextmanager
def reading(snapshot: bytes, kind: str) -> Iterator[Saved]:
    """Opens a snapshot of one kind. Whatever does not fit while it is being read is a `ModelFileError`."""
    saved = Saved.from_bytes(snapshot)
    if saved.kind != kind:
        raise ModelFileError(f"it holds the state of {saved.kind!r}, not of {kind!r}")
    try:
        yield saved
    except ModelFileError:
        raise
    except (pa.ArrowException, OSError, LookupError, AttributeError, TypeError, ValueError) as error:
        raise ModelFileError(f"it is corrupted: the state of {kind!r} does not decode") from error
