"""The journal's files. docs/formats.md has their layout.

They are not SQLite's, because each commit to its log touches two pages of the card where one will do.
"""

import os
import struct
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from ettflow.daemon.system.clock import Lapses
from ettflow.support.atomic import PRIVATE, flush, flush_folder

_MARK = b"\x89EJ2"
_FRAME = struct.Struct("<4sI")
_HEADER = struct.Struct("<Q5q3I")
EMPTY_SIZE = _FRAME.size + _HEADER.size
_PAGE = 4096
# A flush that lengthens a file writes the file system's own journal too, so zeros are laid this far ahead.
_PADDING = 16 * _PAGE


class Entry(NamedTuple):
    """Messages that arrived together."""

    seq: int
    arrival: int  # of the first. Each next one came a nanosecond later
    ended: int
    lapses: Lapses
    receipts: bytes
    note: bytes  # what the source needs to go on from here, if that has changed
    messages: bytes

    def packed(self) -> bytes:
        sizes = len(self.receipts), len(self.note), len(self.messages)
        head = _HEADER.pack(*self[:3], *self.lapses, *sizes) + self.receipts + self.note
        return b"".join(
            (_FRAME.pack(_MARK, zlib.crc32(self.messages, zlib.crc32(head))), head, self.messages)
        )


def unpacked(data: bytes, start: int = 0) -> tuple[Entry, int] | None:
    """The entry at a place and where it ends, if it is whole."""
    body = start + _FRAME.size + _HEADER.size
    if body > len(data):
        return None
    seq, arrival, ended, *lapses, receipts, note, messages = _HEADER.unpack_from(data, start + _FRAME.size)
    end = (payload := body + receipts + note) + messages
    check = zlib.crc32(memoryview(data)[start + _FRAME.size : end]) if end <= len(data) else None
    if _FRAME.unpack_from(data, start) != (_MARK, check):
        return None
    parts = data[body : body + receipts], data[body + receipts : payload], data[payload:end]
    return Entry(seq, arrival, ended, Lapses(*lapses), *parts), end


def path_of(folder: Path, first: int) -> Path:
    return folder / f"journal.{first}.log"


def listed(folder: Path) -> list[int]:
    """The number of each file's first entry."""
    names = (path.name.split(".")[1] for path in folder.glob("journal.*.log"))
    return sorted(int(name) for name in names if name.isdecimal())


def scan(path: Path) -> Iterator[tuple[Entry, int, int]]:
    """Each whole entry, with where it starts and ends. Those of a file's earlier use have lower numbers."""
    data, start = path.read_bytes(), 0
    while (start := data.find(_MARK, start)) >= 0:
        if found := unpacked(data, start):
            yield found[0], start, found[1]
        start = found[1] if found else start + 1


class Writer:
    def __init__(self, path: Path, spare: Path | None = None) -> None:
        """Writing over a `spare` file is quicker than growing a new one."""
        if spare:
            spare.replace(path)
        self.end = 0
        self._descriptor = os.open(path, os.O_WRONLY | os.O_CREAT, PRIVATE)
        try:
            self._size = os.fstat(self._descriptor).st_size
            flush_folder(path.parent)
        except OSError:
            self.close()
            raise

    def append(self, packed: Sequence[bytes]) -> int:
        """Gives where they start, once they are on disk."""
        data, start = b"".join(packed), self.end
        if _PAGE - start % _PAGE < len(data) <= _PAGE:
            start += -start % _PAGE
        end = start + len(data)
        try:
            if end > self._size and len(data) < _PADDING:
                # By pages, or the system may cache them as one block, and write it all each time.
                for page in range(end + -end % _PAGE, end + _PADDING, _PAGE):
                    self._write(bytes(_PAGE), page)
            self._write(data, start)
            flush(self._descriptor)
        except OSError:
            os.ftruncate(self._descriptor, self.end)  # or what was refused could turn up after a crash
            self._size = self.end
            raise
        self.end = end
        return start

    def _write(self, data: bytes, at: int) -> None:
        while data:
            written = os.pwrite(self._descriptor, data, at)
            data, at = data[written:], at + written
        self._size = max(self._size, at)

    def close(self) -> None:
        os.close(self._descriptor)
