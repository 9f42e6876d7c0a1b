"""What the reader of a format is given, and what it gives."""

import io
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO, Literal

import pyarrow as pa

from ettflow.data.arrays import Ints
from ettflow.data.columns import Columns
from ettflow.errors import DataError
from ettflow.support.wording import counted, listed

BATCH_ROWS = 32_768
BATCH_CHARACTERS = 2**21
LONGEST_RECORD = 2**26
SKIP_ADVICE = "If such rows are no events, give skip a text that only they have (--skip)"

# Left to choose among all one-byte encodings, a detector often takes the wrong one, and nothing shows it.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")


@dataclass(frozen=True)
class Request:
    """What to read from a file. With `partial`, it need not have every named column."""

    columns: Columns
    partial: bool = False
    encoding: str | None = None
    separator: str | None = None
    sheet: str | None = None
    paired: bool = False
    explode: str | None = None
    skip: tuple[str, ...] = ()
    note: Callable[[str], object] = lambda _: None
    """Tells the user of something in the file that is no error."""

    def skips(self, text: str) -> bool:
        return any(map(text.__contains__, self.skip))

    def note_skipped(self, rows: int) -> None:
        if rows:
            self.note(f"passed over {counted(rows, 'row')} with {listed(self.skip)}")


@dataclass(frozen=True)
class Batch:
    """Some of a file's rows, in its order, under the names that the user gave."""

    table: pa.Table
    places: Ints
    """Where each row is, counted in `unit`s from 1."""
    unit: Literal["line", "row", "record"] = "line"
    typed: bool = False
    """Whether the format has types. If not, every column is text."""
    decimal: str | None = "."
    """The decimal mark to assume unless the file shows otherwise; None where a comma is as likely."""


Batches = Generator[Batch, None, None]


@contextmanager
def decoded(stream: IO[bytes], encoding: str | None) -> Iterator[IO[str]]:
    """The stream as text from its start, with no byte-order mark, and any line ending as a line feed."""
    import chardet  # slow to load, and a frame never needs it

    encoding = (
        encoding or chardet.detect(_sample(stream), include_encodings=_ENCODINGS)["encoding"] or "utf-8"
    )
    stream.seek(0)
    text = io.TextIOWrapper(stream, encoding)
    try:
        if text.read(1) != "\ufeff":
            text.seek(0)
        yield text
    except UnicodeError as error:
        raise DataError(f"it is not all in {encoding} ({error}): give its encoding (--encoding)") from None
    finally:
        text.detach()


def _sample(stream: IO[bytes]) -> bytes:
    """The first stretch that is not plain ASCII, which may lie far down, with its last character whole."""
    stream.seek(0)
    blocks = iter(lambda: stream.read(2**16), b"")
    return next((block + stream.read(4) for block in blocks if not block.isascii() or 0 in block), b"")


def whole_lines(text: IO[str]) -> Iterator[str]:
    """The rest of the text, a batch at a time, each ending in a line feed."""
    while block := text.read(BATCH_CHARACTERS):
        if not block.endswith("\n"):
            block += next_line(text)
        yield block if block.endswith("\n") else f"{block}\n"


def next_line(text: IO[str]) -> str:
    line = text.readline(LONGEST_RECORD)
    if len(line) == LONGEST_RECORD:
        raise DataError(f"it has a line of over {LONGEST_RECORD:,} characters")
    return line
