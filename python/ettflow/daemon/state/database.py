"""The state directory, and the SQLite files in it."""

import fcntl
import sqlite3
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from ettflow.errors import ModelFileError, OptionError

Migration = Callable[[sqlite3.Connection, Path], None]
"""From one format version to the next, within a transaction. It is given the state directory too."""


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
        yield


class Database:
    """A file that any thread may use. A commit is on disk when it returns, and readers never wait for one."""

    def __init__(self, path: Path, migrations: Sequence[Migration]) -> None:
        """The first migration makes version 1 of an empty file, and so on."""
        self._writing, self._reading = threading.Lock(), threading.Lock()
        self._writer, self._reader = (
            sqlite3.connect(path, isolation_level=None, check_same_thread=False) for _ in range(2)
        )
        try:
            (version,) = self._writer.execute("PRAGMA user_version").fetchone()
            if version > len(migrations):
                raise sqlite3.DatabaseError(f"it has format version {version}: upgrade ettflow")
            self._writer.executescript(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA journal_size_limit = 8388608;"
                # So that freeing space needs next to none: it writes no zeros, and no temporary file.
                "PRAGMA secure_delete = FAST; PRAGMA temp_store = MEMORY;"
            )
            for connection in (self._writer, self._reader):  # the system's cache has the pages too
                connection.execute("PRAGMA cache_size = -256")
            for reached, migrate in enumerate(migrations[version:], version + 1):
                with self.transaction() as database:
                    migrate(database, path.parent)
                    database.execute(f"PRAGMA user_version = {reached}")
        except (sqlite3.Error, ModelFileError) as error:
            self.close()
            raise ModelFileError(f"{path} cannot be opened: {error}") from None

    @property
    def is_writing(self) -> bool:
        return self._writing.locked()

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        with self._making_room(), self._writer:
            self._writer.execute("BEGIN IMMEDIATE")
            yield self._writer

    def write(self, statement: str, *values: object) -> None:
        with self._making_room():
            self._writer.execute(statement, values)

    def empty_log(self) -> None:
        """Gives the space of SQLite's log back to the disk, if the main file can take its pages."""
        with self._writing, suppress(sqlite3.Error):
            self._writer.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    @contextmanager
    def _making_room(self) -> Iterator[None]:
        """The turn to write. SQLite empties its log only after a write that works, so never a full one."""
        try:
            with self._writing:
                yield
        except sqlite3.Error:
            self.empty_log()
            raise

    def read(self, query: str, *values: object) -> list[Any]:
        with self._reading:
            return self._reader.execute(query, values).fetchall()

    def close(self) -> None:
        with self._writing, self._reading:
            self._reader.close()
            self._writer.close()
