"""The ledger: what the engine has made of the journal.

Alerts and dead letters are committed together with the turns that led to them. After a crash, replaying the
committed turns from the checkpoint rebuilds the engine exactly, and says nothing twice. A turn that was not
committed had no effect that anyone saw, so its messages are simply handled anew.
"""

import base64
import json
import secrets
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from ettflow._core import Checkpoint, Outputs
from ettflow.daemon.settings.sections import Limits
from ettflow.daemon.settings.values import MEGABYTE
from ettflow.daemon.state import versions
from ettflow.daemon.state.database import Database
from ettflow.daemon.system.clock import iso
from ettflow.errors import ModelFileError
from ettflow.support.atomic import replacing

MAX_ALERT_BYTES = 1024 * MEGABYTE
MAX_DEAD_LETTER_BYTES = 256 * MEGABYTE
MAX_READ_BYTES = 4 * MEGABYTE

_KEPT_AT_HAND = 100
_LETTER = "stream, topic, payload, reason, detail, source"


class Turn(NamedTuple):
    """All that the wall clock decided about one turn of the engine."""

    seq: int  # the last journal entry that it takes in
    now: int
    unheard: tuple[str, ...]  # the streams that nobody was listening to, whose silence does not count
    catching_up: bool = False  # whether what waited for those streams meanwhile is still coming in


class Position(NamedTuple):
    """How far the engine has come."""

    turns: int = 0  # how many it has ever taken
    seq: int = 0
    now: int = 0


class DeadLetter(NamedTuple):
    stream: str
    topic: str
    payload: bytes
    reason: str
    detail: str
    source: str | None  # the detector or rules that could not use it. None: it reached none of them


class Alert(NamedTuple):
    seq: int
    source: str
    json: str


class Ledger:
    def __init__(self, folder: Path) -> None:
        self._folder, self._database = folder, Database(folder / "ledger.db", versions.LEDGER)
        number, *position = next(iter(self._database.read("SELECT * FROM checkpoint")), (0,))
        self.latest: Sequence[Alert] = ()
        """The alerts of the last commit that had any, so that a sink that keeps up reads no file."""
        self._checkpoints: int = number
        self.checkpointed = Position(*position)
        # Part of every alert's id, so that two gateways, or two lives of one, never share an id.
        self.instance: str = self.setting("instance") or secrets.token_hex(6)
        if not self.setting("instance"):
            self.set("instance", self.instance)
        self.last_alert: int = self._database.read(
            "SELECT coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = 'alerts'"
        )[0][0]

    def setting(self, name: str) -> Any:
        found = self._database.read("SELECT value FROM settings WHERE name = ?", name)
        return json.loads(found[0][0]) if found else None

    def set(self, name: str, value: object) -> None:
        self._database.write("INSERT OR REPLACE INTO settings VALUES (?, ?)", name, json.dumps(value))

    def checkpoint(self) -> bytes | None:
        try:
            return self._checkpoint_file(self._checkpoints).read_bytes() if self._checkpoints else None
        except OSError as error:
            raise ModelFileError(f"{error.filename}: {error.strerror}") from None

    def turns(self) -> list[Turn]:
        """Those that are committed, and that the checkpoint does not cover."""
        try:
            return [
                Turn(int(seq), int(now), tuple(unheard), bool(flag))
                for last, text in self._database.read("SELECT last, turns FROM turns ORDER BY last")
                for seq, now, unheard, flag in json.loads(text)[self.checkpointed.turns - last :]
            ]
        except (TypeError, ValueError) as error:
            raise ModelFileError("it is corrupted: its turns do not decode") from error

    def commit(self, outputs: Outputs, turns: Sequence[Turn], reached: Position) -> None:
        """Stores outputs, with the turns since the last commit."""
        with self._storing(outputs) as database:
            database.execute("INSERT INTO turns VALUES (?, ?)", (reached.turns, json.dumps(turns)))

    def commit_checkpoint(self, checkpoint: Checkpoint, reached: Position, outputs: Outputs | None) -> None:
        """Stores a checkpoint, with any outputs that it covers. Later turns may be committed meanwhile."""
        number = self._checkpoints + 1
        with replacing(path := self._checkpoint_file(number)) as scratch:
            checkpoint.write(scratch)
        with self._storing(outputs) as database:
            database.execute("DELETE FROM checkpoint")
            database.execute("INSERT INTO checkpoint VALUES (?, ?, ?, ?)", (number, *reached))
            database.execute("DELETE FROM turns WHERE last <= ?", (reached.turns,))
        self._checkpoints, self.checkpointed = number, reached
        with suppress(OSError):  # what a crash left half written goes too
            for old in {*self._folder.glob("checkpoint.*.ett"), *self._folder.glob(".*.checkpoint.*.ett")} - {
                path
            }:
                if old.name.split(".")[-2].isdecimal():
                    old.unlink()

    def _checkpoint_file(self, number: int) -> Path:
        return self._folder / f"checkpoint.{number}.ett"

    @contextmanager
    def _storing(self, outputs: Outputs | None) -> Iterator[sqlite3.Connection]:
        now, alerts = time.time_ns(), outputs.alerts if outputs else []
        with self._database.transaction() as database:
            yield database
            added = self._add_alerts(database, alerts, now) if alerts else []
            if outputs and (letters := outputs.dead_letters):
                size = _size(database, "dead_letters")
                database.executemany(
                    f"INSERT INTO dead_letters (stored, bytes, {_LETTER}) VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                    ((now, size := size + len(letter[2]), *letter) for letter in letters),
                )
            if outputs and outputs.replayed:
                database.executemany(
                    "DELETE FROM dead_letters WHERE seq = ?", ((seq,) for seq in outputs.replayed)
                )
        if added:  # only the engine's thread has any
            self.latest, self.last_alert = added[:_KEPT_AT_HAND], added[-1].seq

    def _add_alerts(
        self, database: sqlite3.Connection, alerts: list[tuple[str, str]], now: int
    ) -> list[Alert]:
        size, rows = _size(database, "alerts"), []
        for seq, (source, alert) in enumerate(alerts, self.last_alert + 1):
            text = json.dumps({"id": f"{self.instance}-{seq}", **json.loads(alert)})
            size += len(text)
            rows.append((seq, now, size, source, text))
        database.executemany("INSERT INTO alerts VALUES (?, ?, ?, ?, ?)", rows)
        return [Alert(seq, source, text) for seq, _, _, source, text in rows]

    def alerts(self, after: int | None, limit: int) -> list[Alert]:
        """The first alerts after a number, or else the latest. Oldest first."""
        return [Alert._make(row) for row in self._page("alerts", "seq, source, json", after, limit)]

    def alert(self, id: str) -> dict[str, Any] | None:
        seq = self.alert_seq(id)
        found = self._database.read("SELECT json FROM alerts WHERE seq = ?", seq)
        return json.loads(found[0][0]) if found else None

    def alert_seq(self, id: str) -> int | None:
        instance, _, seq = id.partition("-")
        return int(seq) if instance == self.instance and seq.isdecimal() and len(seq) < 19 else None

    def dead_letters(self, after: int | None, limit: int) -> list[dict[str, Any]]:
        """As `alerts`, for people to read."""
        listed = []
        for seq, stored, *rest in self._page("dead_letters", f"seq, stored, {_LETTER}", after, limit):
            letter = DeadLetter(*rest)
            try:
                payload = {"payload": letter.payload.decode()}
            except UnicodeError:
                payload = {"payload": base64.b64encode(letter.payload).decode(), "encoding": "base64"}
            listed.append({"id": seq, "time": iso(stored), **letter._asdict(), **payload})
        return listed

    def dead_letters_to_replay(self, after: int, last: int) -> dict[int, DeadLetter]:
        page = self._page("dead_letters", f"seq, {_LETTER}", after, min(last - after, 10_000))
        return {seq: DeadLetter(*rest) for seq, *rest in page if seq <= last}

    def last_dead_letter(self) -> int:
        return int(self._database.read("SELECT coalesce(max(seq), 0) FROM dead_letters")[0][0])

    def _page(self, table: str, columns: str, after: int | None, limit: int) -> list[Any]:
        """Up to `limit` rows, and fewer if they are large."""
        if after is None:
            edge = f"bytes >= (SELECT bytes FROM {table} ORDER BY seq DESC LIMIT 1) - {MAX_READ_BYTES}"
            first = f"(SELECT min(seq) FROM (SELECT seq FROM {table} ORDER BY seq DESC LIMIT ?1))"
            return self._database.read(
                f"SELECT {columns} FROM {table} WHERE seq >= {first} AND {edge} ORDER BY seq", limit
            )
        rows = f"FROM {table} WHERE seq > ?1 ORDER BY seq"
        edge = f"bytes <= (SELECT bytes {rows} LIMIT 1) + {MAX_READ_BYTES}"
        return self._database.read(
            f"SELECT {columns} FROM (SELECT * {rows} LIMIT ?2) WHERE {edge}", after, limit
        )

    def expire(self, limits: Limits) -> int:
        """Drops the alerts and dead letters that are past their retention, and counts the latter."""
        self._expire("alerts", limits.keep_alerts, limits.max_alerts, MAX_ALERT_BYTES)
        return self._expire(
            "dead_letters", limits.keep_dead_letters, limits.max_dead_letters, MAX_DEAD_LETTER_BYTES
        )

    def _expire(self, table: str, age: int, count: int, size: int) -> int:
        ends = self._database.read(f"SELECT seq, bytes FROM {table} ORDER BY seq DESC LIMIT 1")
        if not ends:
            return 0
        last, total = ends[0]
        query = f"SELECT seq FROM {table} WHERE stored >= ? AND seq > ? AND bytes > ? ORDER BY seq LIMIT 1"
        kept = self._database.read(query, time.time_ns() - age, last - count, total - size)
        with self._database.transaction() as database:
            return database.execute(
                f"DELETE FROM {table} WHERE seq < ?", kept[0] if kept else (last + 1,)
            ).rowcount

    def enrol(self, sinks: Sequence[str]) -> None:
        """Starts new sinks at the next alert, and forgets the sinks that are gone."""
        with self._database.transaction() as database:
            database.execute(f"DELETE FROM sinks WHERE name NOT IN ({', '.join('?' * len(sinks))})", sinks)
            database.executemany(
                "INSERT OR IGNORE INTO sinks VALUES (?, ?, 0)", [(name, self.last_alert) for name in sinks]
            )

    def place(self, sink: str) -> tuple[int, int]:
        """The last alert that a sink is done with, and how many it has missed."""
        done, missed = self._database.read("SELECT done, missed FROM sinks WHERE name = ?", sink)[0]
        return done, missed

    def move(self, sink: str, done: int, missed: int) -> None:
        self._database.write("UPDATE sinks SET done = ?, missed = ? WHERE name = ?", done, missed, sink)

    def empty_log(self) -> None:
        self._database.empty_log()

    def close(self) -> None:
        self._database.close()


def _size(database: sqlite3.Connection, table: str) -> int:
    last = database.execute(f"SELECT bytes FROM {table} ORDER BY seq DESC LIMIT 1").fetchone()
    return last[0] if last else 0
