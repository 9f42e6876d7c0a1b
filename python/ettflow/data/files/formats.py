"""Opening a file, and telling its format from its first bytes, since a pipe has no name and names mislead."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from importlib import import_module
from typing import IO

import pyarrow as pa

from ettflow.data.files.compression import copied, decompressed, head
from ettflow.data.files.source import Batches, Request

Reader = Callable[[IO[bytes], Request], Batches]

XES, JSON, DELIMITED = "xes.read", "records.read", "delimited.read"
INFLUX, RAW_LOG = "lines.read_influx", "lines.read_log"

_BINARY = {
    b"PAR1\x15": "columnar.read_parquet",
    b"ARROW1": "columnar.read_arrow_file",
    b"\xff\xff\xff\xff": "columnar.read_arrow_stream",
    b"PK\x03\x04": "sheets.read",
    b"\xd0\xcf\x11\xe0": "sheets.read",
}
# A measurement, its tags, and a field with a value of one of the protocol's types.
_POINT = rb'N(,N=N)* N=("|[-+.\deE]+[iu]?\b|(?i:t|f|true|false)\b)'.replace(b"N", rb"(\\.|[^\s,=\\])+")
_TEXT = {rb'\{\s*["}]|\[[\s\[]*[{\]]': JSON, rb"<[?!]|<(\w+:)?log\b": XES}


@contextmanager
def unpacked(file: IO[bytes], name: str, *, check: bool) -> Iterator[tuple[IO[bytes], str]]:
    """The file's content and its format. Whatever goes wrong in reading it is told with the file's name."""
    with decompressed(file, name, pa.ArrowException, check=check) as stream:
        format = _format(head(stream), name)
        is_copied = stream is not file and format in _BINARY.values()  # these are read out of order
        with copied(stream) if is_copied else nullcontext(stream) as content:
            yield content, format


def reader(format: str) -> Reader:
    """Imported on demand, so that reading a CSV does not load the Parquet and spreadsheet libraries."""
    module, function = format.split(".")
    found: Reader = getattr(import_module(f"ettflow.data.files.{module}"), function)
    return found


def _format(head: bytes, name: str) -> str:
    for magic, format in _BINARY.items():
        if head.startswith(magic):
            return format
    text = head.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n")  # in any encoding, less its mark
    for start, format in _TEXT.items():
        if re.match(start, text):
            return format
    if text and re.search(r"(?i)\.(nd)?jsonl?(\.\w+)?$", name):
        return JSON
    lines = [line for line in text.splitlines() if line.strip() and not line.startswith(b"#")]
    is_influx = lines and all(re.match(_POINT, line) for line in lines[:-1] or lines)  # the last may be cut
    return INFLUX if is_influx else DELIMITED
