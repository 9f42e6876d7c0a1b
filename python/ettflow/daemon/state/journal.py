"""The journal: every message, as it came, from before it is acknowledged until a checkpoint covers it."""

import shutil
import sqlite3
import struct
import threading
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ettflow.daemon.settings.values import MEGABYTE
from ettflow.daemon.state import segments, versions
from ettflow.daemon.state.database import Database, is_damage
from ettflow.daemon.state.segments import Entry
from ettflow.daemon.system.clock import Lapses, iso
from ettflow.daemon.system.logs import log
from ettflow.errors import ModelFileError

_HEADER = struct.Struct("<BBHI")
_FILE_BYTES = 4 * MEGABYTE
_SPARE_FILES = 8
# An engine that keeps up reads no file.
_ENTRIES_AT_HAND, _LARGEST_AT_HAND = 16, MEGABYTE // 8
# Those of a million messages: a broker that lost power may go back half an hour.
_RECEIPT_BYTES = 6 * 2**20


def pack(stream: bytes, topic: bytes, payload: bytes, cut: bool = False) -> bytes:
    """One message of an entry. rust/pipeline/src/decode/messages.rs reads it."""
    return b"".join((_HEADER.pack(cut, len(stream), len(topic), len(payload)), stream, topic, payload))


class Unread(NamedTuple):
    """An entry that the engine has yet to take."""

    seq: int
    ended: int
    lapses: Lapses
    file: int
    start: int
    size: int
    at_hand: Entry | None = None

    @property
    def is_empty(self) -> bool:
        return self.size == segments.EMPTY_SIZE


class Journal:
    """One thread appends, one takes, and any may trim."""

    def __init__(self, folder: Path, covered: int = 0, handled: int = 0) -> None:
        """The checkpoint has `covered` the entries up to one, and the engine has `handled` some more."""
        self.last_seq = covered
        self.unread: deque[Unread] = deque()
        self._folder = folder
        # A file goes only whole, so it must be a small part of the disk.
        self._file_bytes = min(_FILE_BYTES, shutil.disk_usage(folder).total // 64 or _FILE_BYTES)
        self._writer: segments.Writer | None = None
        self._writing, self._trimming = threading.Lock(), threading.Lock()
        try:
            self._database = Database(folder / "journal.db", versions.JOURNAL)
            kept = self._database.read("SELECT seq, receipts, note FROM receipts ORDER BY seq")
        except (ModelFileError, sqlite3.Error) as error:
            if not is_damage(error.__cause__ or error):
                raise
            raise ModelFileError(
                f"{folder / 'journal.db'} is damaged. To recover, move it out of the directory, with any "
                "journal.db-wal and journal.db-shm, and start again. Models and alerts are kept, and the log "
                "then says if events were lost"
            ) from None
        self._kept_to: int = kept[-1][0] if kept else 0
        self.note: bytes = kept[-1][2] if kept else b""
        """The source's latest."""
        # The receipts of later entries, which `trim` adds to those that are kept.
        self._receipts = bytearray()
        self._files = segments.listed(folder)
        self._read_files(handled)

    def _read_files(self, handled: int) -> None:
        found, receipts = {}, {}
        for file in self._files:
            for entry, start, end in segments.scan(segments.path_of(self._folder, file)):
                if entry.seq >= file:
                    found[entry.seq] = Unread(entry.seq, entry.ended, entry.lapses, file, start, end - start)
                    if entry.seq > self._kept_to:
                        receipts[entry.seq], self.note = entry.receipts, entry.note or self.note
        self._receipts += b"".join(receipts[seq] for seq in sorted(receipts))
        self.unread.extend(found[seq] for seq in sorted(found) if seq > self.last_seq)
        since = "the last checkpoint"
        for unread in self.unread:
            self._reach(unread.seq - 1, since, iso(unread.ended))
            self.last_seq, since = unread.seq, iso(unread.ended)
        self._reach(max(handled, self._kept_to, *(file - 1 for file in self._files)), since, "the last stop")

    def _reach(self, seq: int, since: str, until: str) -> None:
        if seq > self.last_seq:
            log.error(
                "the journal in %s is damaged: %d of its entries, which arrived between %s and %s, cannot be "
                "read. The daemon goes on without them. To recover, send again any events of that time that "
                "have not had their effect",
                *(self._folder, seq - self.last_seq, since, until),
            )
            self.last_seq = seq

    @property
    def is_busy(self) -> bool:
        """Whether an entry may have to wait for more than its own flush."""
        return self._writing.locked()

    def append(self, entries: Sequence[Entry]) -> None:
        """Stores entries that are numbered on from `last_seq`, with one flush."""
        packed = [entry.packed() for entry in entries]
        with self._writing:
            if not self._writer or self._writer.end >= self._file_bytes:
                self._writer = self._next_file()
            start = self._writer.append(packed)
            for entry, size in zip(entries, map(len, packed), strict=True):
                is_at_hand = size < _LARGEST_AT_HAND and len(self.unread) < _ENTRIES_AT_HAND
                place = self._files[-1], start, size, entry if is_at_hand else None
                self.unread.append(Unread(entry.seq, entry.ended, entry.lapses, *place))
                self._receipts += entry.receipts
                self.last_seq, self.note, start = entry.seq, entry.note or self.note, start + size

    def _next_file(self) -> segments.Writer:
        self._close_file()
        first = self.last_seq + 1
        writer = segments.Writer(segments.path_of(self._folder, first), next(iter(self._spares()), None))
        self._files = sorted({*self._files, first})
        return writer

    def _close_file(self) -> None:
        if writer := self._writer:
            self._writer = None
            writer.close()

    def _spares(self) -> list[Path]:
        return list(self._folder.glob("journal.*.spare"))

    def take(self, last: int) -> list[tuple[int, bytes]]:
        """The arrival time and the messages of the unread entries up to one. An error takes none."""
        entries: list[Entry | None] = []
        while len(entries) < len(self.unread) and (unread := self.unread[len(entries)]).seq <= last:
            entries.append(unread.at_hand or self._read(unread))
        for _ in entries:
            self.unread.popleft()
        return [(entry.arrival, entry.messages) for entry in entries if entry and entry.messages]

    def _read(self, unread: Unread) -> Entry | None:
        with (path := segments.path_of(self._folder, unread.file)).open("rb", buffering=0) as file:
            file.seek(unread.start)
            if found := segments.unpacked(file.read(unread.size)):
                return found[0]
        log.error(
            "%s is damaged: the entry that arrived at %s cannot be read. "
            "To recover its events, send them again",
            *(path, iso(unread.ended)),
        )
        return None

    def receipts(self) -> bytes:
        """Those of the latest messages, in order."""
        with self._trimming:
            try:
                kept = [row[0] for row in self._database.read("SELECT receipts FROM receipts ORDER BY seq")]
            except sqlite3.Error as error:
                log.error(
                    "journal.db cannot be read, so a message that comes again may count twice: %s", error
                )
                kept = []
            return b"".join([*kept, self._receipts])[-_RECEIPT_BYTES:]

    def holds(self, last: int) -> bool:
        """Whether a checkpoint up to this entry would let a file go."""
        return bool(self._files) and self._files[0] <= last

    def trim(self, last: int) -> None:
        """Drops the files that hold no entry after this one."""
        with self._trimming:
            with self._writing:
                if last >= self.last_seq:
                    self._close_file()
                seq, receipts, note = self.last_seq, bytes(self._receipts), self.note
                ends = [*self._files[1:], seq + 1 + bool(self._writer)]
                done = [file for file, end in zip(self._files, ends, strict=False) if end <= last + 1]
            try:
                self._keep(seq, receipts, note)
            except sqlite3.Error as error:
                log.error(
                    "journal.db cannot be written, so after a restart a message may count twice: %s", error
                )
                receipts = receipts[:-_RECEIPT_BYTES]
            with self._writing:
                del self._receipts[: len(receipts)]
                for file in done:
                    if file == self._files[-1] and self._writer:
                        continue
                    path = segments.path_of(self._folder, file)
                    with suppress(FileNotFoundError):
                        if len(self._spares()) < _SPARE_FILES and path.stat().st_size < 2 * _FILE_BYTES:
                            path.replace(path.with_suffix(".spare"))
                        else:
                            path.unlink()
                    self._files.remove(file)

    def _keep(self, seq: int, receipts: bytes, note: bytes) -> None:
        def store(database: sqlite3.Connection) -> None:
            database.execute("INSERT OR REPLACE INTO receipts VALUES (?, ?, ?)", (seq, receipts, note))
            database.execute(
                "DELETE FROM receipts WHERE ? <= "
                "(SELECT sum(length(receipts)) FROM receipts AS later WHERE later.seq > receipts.seq)",
                (_RECEIPT_BYTES,),
            )

        if receipts:
            self._database.transact(store)
            self._database.empty_log()

    def drop_spares(self) -> None:
        with self._writing, suppress(OSError):
            for path in self._spares():
                path.unlink()

    def close(self) -> None:
        with self._writing:
            self._close_file()
        self._database.close()
