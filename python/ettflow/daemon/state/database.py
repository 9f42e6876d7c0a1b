"""The state directory, and the SQLite files in it."""

import errno
import fcntl
import os
import sqlite3
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from ettflow.errors import ModelFileError, OptionError
from ettflow.support.atomic import PRIVATE

Migration = Callable[[sqlite3.Connection, Path], None]
"""From one format version to the next, within a transaction. It is given the state directory too."""

STORAGE_ERRORS = (sqlite3.Error, OSError)

_OURS = ("journal.*", "ledger.db*", "checkpoint.*", "*.replaced*.ett")
_COMMITS_BETWEEN_SETTLINGS = 64
_PAGES_FREED_AT_ONCE = 64


@contextmanager
def owning(folder: Path) -> Iterator[None]:
    """Keeps any other daemon out of a state directory. The system frees the lock however this one ends."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with (folder / "lock").open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise OptionError(
                f"the state directory {folder} is in use: another daemon is already running on it"
            ) from None
        for path in (path for pattern in _OURS for path in folder.glob(pattern)):
            with suppress(OSError):  # some file systems have no modes
                path.chmod(PRIVATE)
        yield


def is_damage(error: BaseException) -> bool:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def is_full(error: BaseException) -> bool:
    """SQLite calls it an error of writing when a quota or a limit of size is met."""
    code, number = getattr(error, "sqlite_errorcode", None), getattr(error, "errno", None)
    of_sqlite = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_WRITE, sqlite3.SQLITE_IOERR_SHMSIZE)
    return code in of_sqlite or number in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def connect(path: Path) -> sqlite3.Connection:
    """SQLite gives its log the mode of the main file."""
    if not path.exists():  # closing a file that SQLite has open would drop its locks
        os.close(os.open(path, os.O_CREAT, PRIVATE))
    return sqlite3.connect(path, isolation_level=None, check_same_thread=False)


class Database:
    """A file that any thread may use. A commit is on disk when it returns, and readers never wait for one."""

    def __init__(
        self, path: Path, migrations: Sequence[Migration], mend: Callable[[], None] | None = None
    ) -> None:
        """The first migration makes version 1 of an empty file. `mend` replaces a damaged one."""
        self._path, self._migrations, self._mend = path, migrations, mend
        self._writing, self._reading = threading.Lock(), threading.Lock()
        self._commits = self._openings = 0
        try:
            try:
                self._open()
            except sqlite3.Error as error:
                if not (mend and is_damage(error)):
                    raise
                self._mended(self._openings)
        except (sqlite3.Error, ModelFileError) as error:
            self.close()
            raise ModelFileError(f"{path} cannot be opened: {error}") from error

    def _open(self) -> None:
        self._writer, self._reader = connect(self._path), connect(self._path)
        self._openings += 1
        (version,) = self._writer.execute("PRAGMA user_version").fetchone()
        if version > len(self._migrations):
            raise sqlite3.DatabaseError(f"it has format version {version}: upgrade ettflow")
        if not version:
            self._writer.execute("PRAGMA auto_vacuum = INCREMENTAL")
        self._writer.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA journal_size_limit = 8388608;"
            # On macOS, a plain flush ends in the drive's cache.
            "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;"
            # So that freeing space needs next to none: it writes no zeros, and no temporary file.
            "PRAGMA secure_delete = FAST; PRAGMA temp_store = MEMORY;"
        )
        for connection in (self._writer, self._reader):  # the system's cache has the pages too
            connection.execute("PRAGMA cache_size = -256")
        for reached, migrate in enumerate(self._migrations[version:], version + 1):
            with self._writer:
                self._writer.execute("BEGIN IMMEDIATE")
                migrate(self._writer, self._path.parent)
                self._writer.execute(f"PRAGMA user_version = {reached}")

    def _mended(self, opening: int) -> None:
        with self._writing, self._reading:
            if self._mend and opening == self._openings:  # or another thread has done it
                self._reader.close()
                self._writer.close()
                try:
                    self._mend()
                finally:
                    self._open()

    def transact(self, work: Callable[[sqlite3.Connection], Any]) -> Any:
        def in_transaction() -> Any:
            with self._writing, self._writer:
                self._writer.execute("BEGIN IMMEDIATE")
                self._commits += 1
                return work(self._writer)

        try:
            return self._despite_damage(in_transaction)
        except sqlite3.Error:
            self.empty_log()  # SQLite does that only after a write that works, so never to a full one
            raise

    def write(self, statement: str, *values: object) -> int:
        """Gives the number of rows that it changed."""
        return int(self.transact(lambda database: database.execute(statement, values).rowcount))

    def read(self, query: str, *values: object) -> list[Any]:
        def rows() -> list[Any]:
            with self._reading:
                return self._reader.execute(query, values).fetchall()

        return list(self._despite_damage(rows))

    def _despite_damage(self, use: Callable[[], Any]) -> Any:
        opening = self._openings
        try:
            return use()
        except sqlite3.Error as error:
            if not (self._mend and is_damage(error)):
                raise
        self._mended(opening)
        return use()

    def settle(self) -> None:
        """Moves a grown log into the main file. SQLite would do it within a commit, and hide a failure."""
        if self._commits >= _COMMITS_BETWEEN_SETTLINGS:
            with self._writing:
                self._writer.execute("PRAGMA wal_checkpoint(PASSIVE)")
                self._commits = 0

    def empty_log(self) -> None:
        """Gives the space of SQLite's log back to the disk, if the main file can take its pages."""
        with self._writing, suppress(sqlite3.Error):
            self._writer.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def shrink(self) -> None:
        """Gives free pages back to the disk, a few at a time, since moving them takes room."""
        while self.read("PRAGMA freelist_count")[0][0]:
            with self._writing:
                is_gradual = self._writer.execute("PRAGMA auto_vacuum").fetchone()[0]
                self._writer.executescript(
                    f"PRAGMA incremental_vacuum({_PAGES_FREED_AT_ONCE})"
                    if is_gradual
                    else "PRAGMA auto_vacuum = INCREMENTAL; VACUUM"  # a file that version 1 made
                )
            self.empty_log()

    def close(self) -> None:
        with self._writing, self._reading:
            self._reader.close()
            self._writer.close()
