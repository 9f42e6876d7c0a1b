"""What the reader of a format is given, and what it gives."""

import io
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO, Literal

import charset_normalizer
import pyarrow as pa

from ettflow.errors import DataError
from ettflow.spellings import Ints
from ettflow.tables import Columns

BATCH_ROWS = 32_768
BATCH_CHARACTERS = 2**21
LONGEST_RECORD = 2**26

# In order of trust: nearly any bytes are valid Windows-1252, but little is valid UTF-8 by chance.
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


@dataclass(frozen=True)
class Request:
    """What to read from a file. With `partial`, it need not have every named column."""

    columns: Columns
    partial: bool = False
    encoding: str | None = None
    sheet: str | None = None
    paired: bool = False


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
    encoding = encoding or _encoding(stream)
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


def _encoding(stream: IO[bytes]) -> str:
    stream.seek(0)
    while (sample := stream.read(2**16)).isascii():
        if not sample:
            return "utf_8"
    while sample[-1] > 127 and len(sample) < 2**17 and (more := stream.read(2)):  # not in mid-character
        sample += more
    matches = charset_normalizer.from_bytes(sample, cp_isolation=_ENCODINGS, threshold=float("inf"))
    possible = {name for match in matches for name in match.could_be_from_charset}
    return next((name for name in _ENCODINGS if name in possible), "utf_8")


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
