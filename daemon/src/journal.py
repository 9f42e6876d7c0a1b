"""The journal: every message, as it came, from before it is acknowledged until a checkpoint covers it."""

import struct
from pathlib import Path

from ettflow.daemon.database import Database

_SCHEMA = """
CREATE TABLE entries (
    seq INTEGER PRIMARY KEY,
    arrival INTEGER NOT NULL,  -- of the first message. Each next one came a nanosecond later
    ended INTEGER NOT NULL,    -- the arrival of the last
    receipted INTEGER NOT NULL,  -- how many receipts this entry and all before it hold
    receipts BLOB NOT NULL,
    messages BLOB NOT NULL
);
"""
_HEADER = struct.Struct("<BBHI")


def pack(stream: bytes, topic: bytes, payload: bytes, cut: bool = False) -> bytes:
    """One message of an entry. rust/edge/src/messages.rs reads it."""
    return b"".join((_HEADER.pack(cut, len(stream), len(topic), len(payload)), stream, topic, payload))


class Journal:
    def __init__(self, folder: Path) -> None:
        self._database = Database(folder / "journal.db", _SCHEMA)
        last = self._database.read("SELECT seq, ended, receipted FROM entries ORDER BY seq DESC LIMIT 1")
        self.last_seq, self.ended, self._receipted = map(int, last[0] if last else (0, 0, 0))

    def append(self, arrival: int, messages: list[bytes], receipts: list[bytes]) -> None:
        """Stores an entry. One that failed may yet have reached the disk, so the next replaces it."""
        seq, ended, receipted = self.last_seq + 1, arrival + len(messages), self._receipted + len(receipts)
        row = (seq, arrival, ended, receipted, b"".join(receipts), b"".join(messages))
        self._database.write("INSERT OR REPLACE INTO entries VALUES (?, ?, ?, ?, ?, ?)", *row)
        self.last_seq, self.ended, self._receipted = seq, ended, receipted

    def entries(self, after: int, last: int) -> list[tuple[int, bytes]]:
        """The arrival time and the messages of each entry in a range."""
        query = "SELECT arrival, messages FROM entries WHERE seq > ? AND seq <= ? ORDER BY seq"
        return self._database.read(query, after, last) if last > after else []

    def sizes(self, after: int) -> list[tuple[int, int, int]]:
        """The number, the time of the last message and the size of each entry from one on."""
        return self._database.read(
            "SELECT seq, ended, length(messages) FROM entries WHERE seq > ? ORDER BY seq", after
        )

    def receipts(self) -> bytes:
        return b"".join(row[0] for row in self._database.read("SELECT receipts FROM entries ORDER BY seq"))

    def trim(self, last: int, keep_receipts: int) -> None:
        """Drops the messages up to an entry. Its row stays, to number the next, as do recent receipts."""
        with self._database.transaction() as database:
            database.execute(
                "DELETE FROM entries WHERE seq < ? AND (receipted <= ? OR length(receipts) = 0)",
                (last, self._receipted - keep_receipts),
            )
            database.execute(
                "UPDATE entries SET messages = x'' WHERE seq <= ? AND length(messages) > 0", (last,)
            )

    def close(self) -> None:
        self._database.close()
