"""The journal: every message, as it came, from before it is acknowledged until a checkpoint covers it."""

import shutil
import struct
import time
from collections import deque
from contextlib import suppress
from pathlib import Path

from ettflow.daemon.settings.values import MEGABYTE
from ettflow.daemon.state import versions
from ettflow.daemon.state.database import Database

_HEADER = struct.Struct("<BBHI")
# Bytes of SQLite's log: a little under the size at which it would empty it itself, and hide a failure.
_CHECK_ROOM_EVERY = 3 * MEGABYTE
_LOG_BYTES_PER_ENTRY = 8192
# New entries wait while old ones are dropped, so that is done this many bytes at a time.
_TRIMMED_AT_ONCE = MEGABYTE
_BYTES_PER_ROW = 1024
# An engine that keeps up reads no file.
_ENTRIES_AT_HAND, _LARGEST_AT_HAND = 8, MEGABYTE // 8
_RESERVE_BYTES, _PIECE = 16 * MEGABYTE, 2**16


def pack(stream: bytes, topic: bytes, payload: bytes, cut: bool = False) -> bytes:
    """One message of an entry. rust/pipeline/src/decode/messages.rs reads it."""
    return b"".join((_HEADER.pack(cut, len(stream), len(topic), len(payload)), stream, topic, payload))


class Journal:
    def __init__(self, folder: Path) -> None:
        self._database = Database(folder / "journal.db", versions.JOURNAL)
        last = self._database.read("SELECT seq, ended, receipted FROM entries ORDER BY seq DESC LIMIT 1")
        self.last_seq, self.ended, self._receipted = map(int, last[0] if last else (0, 0, 0))
        self._unchecked = 0
        self._latest: deque[tuple[int, int, bytes]] = deque(maxlen=_ENTRIES_AT_HAND)
        self._reserve = folder / "reserve"
        self._make_reserve()

    @property
    def is_busy(self) -> bool:
        """Whether an entry may have to wait for more than its own flush."""
        return self._database.is_writing

    def append(self, arrival: int, messages: list[bytes], receipts: list[bytes]) -> None:
        """Stores an entry. One that failed may yet have reached the disk, so the next replaces it."""
        seq, ended, receipted = self.last_seq + 1, arrival + len(messages), self._receipted + len(receipts)
        row = (seq, arrival, ended, receipted, b"".join(receipts), b"".join(messages))
        if self._unchecked > _CHECK_ROOM_EVERY:
            # This fails once the main file cannot grow, while the log still has room for `shrink`.
            self._database.write("PRAGMA wal_checkpoint(PASSIVE)")
            self._unchecked = 0
        self._database.write("INSERT OR REPLACE INTO entries VALUES (?, ?, ?, ?, ?, ?)", *row)
        if len(row[-1]) < _LARGEST_AT_HAND:
            self._latest.append((seq, arrival, row[-1]))
        self.last_seq, self.ended, self._receipted = seq, ended, receipted
        self._unchecked += len(row[-1]) + _LOG_BYTES_PER_ENTRY
        if not self._reserved:
            self._make_reserve()

    def entries(self, after: int, last: int) -> list[tuple[int, bytes]]:
        """The arrival time and the messages of each entry in a range."""
        at_hand = [
            (arrival, messages) for seq, arrival, messages in self._latest.copy() if after < seq <= last
        ]
        if len(at_hand) >= last - after:
            return at_hand
        query = "SELECT arrival, messages FROM entries WHERE seq > ? AND seq <= ? ORDER BY seq"
        return self._database.read(query, after, last)

    def sizes(self, after: int) -> list[tuple[int, int, int]]:
        """The number, the time of the last message and the size of each entry from one on."""
        return self._database.read(
            "SELECT seq, ended, length(messages) FROM entries WHERE seq > ? ORDER BY seq", after
        )

    def receipts(self) -> bytes:
        return b"".join(row[0] for row in self._database.read("SELECT receipts FROM entries ORDER BY seq"))

    def trim(self, last: int, keep_receipts: int) -> None:
        """Drops the messages up to an entry. Its row stays, to number the next, as do recent receipts."""
        rows = self._database.read("SELECT seq, length(messages) FROM entries WHERE seq <= ?", last)
        first, size = 0, 0
        for seq, length in rows:
            size += length + _BYTES_PER_ROW
            if size < _TRIMMED_AT_ONCE and seq < rows[-1][0]:
                continue
            with self._database.transaction() as database:
                database.execute(
                    "DELETE FROM entries WHERE seq BETWEEN ? AND ? "
                    "AND (receipted <= ? OR length(receipts) = 0)",
                    (first, min(seq, last - 1), self._receipted - keep_receipts),
                )
                database.execute(
                    "UPDATE entries SET messages = x'' WHERE seq BETWEEN ? AND ? AND length(messages) > 0",
                    (first, seq),
                )
            first, size = seq, 0
            time.sleep(0.001)  # locks are not fair

    def shrink(self, last: int, keep_receipts: int) -> None:
        """Trims, and gives the space back to the disk rather than keeping it for later entries."""
        self.trim(last, keep_receipts)
        self._database.write("VACUUM")
        self._database.empty_log()

    def release_reserve(self) -> None:
        """On a full disk, this is the room for the checkpoint that lets the journal shrink."""
        self._reserved = False
        with suppress(OSError):
            self._reserve.unlink()

    def _make_reserve(self) -> None:
        """It takes at most half of the room that there is."""
        self._reserved = True
        with suppress(OSError), self._reserve.open("ab") as file:
            size = min(_RESERVE_BYTES, (shutil.disk_usage(self._reserve).free + file.tell()) // 2)
            for _ in range((size - file.tell()) // _PIECE):
                file.write(bytes(_PIECE))

    def close(self) -> None:
        self._database.close()
