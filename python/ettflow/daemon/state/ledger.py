"""The ledger: what the engine has made of the journal.

Alerts and dead letters are committed together with the turns that led to them. After a crash, replaying the
committed turns from the checkpoint rebuilds the engine exactly, and says nothing twice. A turn that was not
committed had no effect that anyone saw, so its messages are simply handled anew.
"""

import base64
import json
import secrets
import sqlite3
import zlib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ettflow._core import Checkpoint, Outputs
from ettflow.daemon.settings.sections import Limits
from ettflow.daemon.settings.values import MEGABYTE
from ettflow.daemon.state import history, versions
from ettflow.daemon.state.alarms import Alarms
from ettflow.daemon.state.checkpoints import Checkpoints
from ettflow.daemon.state.database import Database
from ettflow.daemon.state.places import Places
from ettflow.daemon.state.salvage import salvage
from ettflow.daemon.state.shelf import Shelf
from ettflow.daemon.system.clock import Lapses, iso
from ettflow.daemon.system.logs import log
from ettflow.errors import ModelFileError

MAX_ALERT_BYTES = 1024 * MEGABYTE
MAX_DEAD_LETTER_BYTES = 256 * MEGABYTE
MAX_READ_BYTES = 4 * MEGABYTE

_KEPT_AT_HAND = _KEPT_ON_A_FULL_DISK = 100
_DROPPED_AT_ONCE = 500
_LETTER = "stream, topic, payload, reason, detail, source"


class Turn(NamedTuple):
    """All that the wall clock decided about one turn of the engine."""

    seq: int  # the last journal entry that it takes in
    now: int
    unheard: tuple[str, ...]  # the streams that nobody was listening to, whose silence does not count
    catching_up: bool = False  # whether what waited for those streams meanwhile is still coming in
    lapses: Lapses = Lapses()


class Position(NamedTuple):
    """How far the engine has come."""

    turns: int = 0  # how many it has ever taken
    seq: int = 0
    now: int = 0
    lapses: Lapses = Lapses()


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
    severity: str
    json: str


def with_id(alert: str, id: str) -> str:
    """The pipeline's JSON as sinks get it."""
    return json.dumps({"id": id, **json.loads(alert)})


class Ledger:
    def __init__(self, folder: Path) -> None:
        self.was_mended = False
        """Until the next checkpoint, which makes up for any turns that were lost."""
        self.latest: Sequence[Alert] = ()
        """The alerts of the last commit that had any, so that a sink that keeps up reads no file."""
        self.folder, self._path, self._checkpoints = folder, folder / "ledger.db", Checkpoints(folder)
        if any(folder.glob("journal.*")) or any(folder.glob("checkpoint.*.ett")):
            self._expect_file()
        self._database = Database(self._path, versions.LEDGER, self._mend)
        self._settings = {
            name: json.loads(text) for name, text in self._database.read("SELECT * FROM settings")
        }
        number, turns, seq, now, *lapses = (self._database.read("SELECT * FROM checkpoint") or [(0,) * 4])[0]
        self._number: int = number
        self._checkpoints.drop_unfinished(number)
        self.checkpointed = Position(turns, seq, now, Lapses(*lapses))
        # The turns that the checkpoint did not cover when the ledger was opened, and where they led.
        self.turns, self.handled = self._committed_turns()
        # Part of every alert's id, so that two gateways, or two lives of one, never share an id.
        self.instance: str = self.setting("instance") or secrets.token_hex(6)
        self.set("instance", self.instance)
        self.last_alert: int = self._database.read(
            "SELECT coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = 'alerts'"
        )[0][0]
        self.places, self.alarms = Places(self._database), Alarms(self._database)
        self.shelf = Shelf(folder, self._database)

    def _expect_file(self) -> None:
        if not self._path.exists():
            raise ModelFileError(
                f"{self._path} is missing, though the directory has been used. Restore it from a backup. To "
                "go on from the checkpoint without its alerts and dead letters, put an empty file in its "
                "place: alerts since then come again, with new ids. To start afresh, "
                "move the whole directory away"
            )
        if not self._path.stat().st_size:
            try:
                self._mend()
            except ModelFileError as error:
                raise ModelFileError(f"{self._path} cannot be opened: {error}") from None

    def _mend(self) -> None:
        salvage(self._path)
        self.was_mended = True

    def setting(self, name: str) -> Any:
        return self._settings.get(name)

    def set(self, name: str, value: object) -> None:
        if value != self.setting(name):
            self._database.write("INSERT OR REPLACE INTO settings VALUES (?, ?)", name, json.dumps(value))
            self._settings = self._settings | {name: value}

    def checkpoint(self) -> bytes | None:
        return self._checkpoints.read(self._number) if self._number else None

    def _committed_turns(self) -> tuple[list[Turn], Position]:
        turns, reached = [], self.checkpointed
        for last, packed in self._database.read(
            "SELECT * FROM turns WHERE last > ?", self.checkpointed.turns
        ):
            try:
                rows = json.loads(zlib.decompress(packed))[self.checkpointed.turns - last :]
                turns += [
                    Turn(seq, now, (*unheard,), flag, Lapses(*lapses))
                    for seq, now, unheard, flag, lapses in rows
                ]
                reached = Position(last, turns[-1].seq, turns[-1].now, turns[-1].lapses)
            except (TypeError, ValueError, zlib.error):
                log.error(
                    "%s is damaged: alerts since the checkpoint may come again with new ids", self._path
                )
        return turns, reached

    def commit(self, outputs: Outputs, turns: Sequence[Turn], reached: Position) -> None:
        """Stores outputs, with the turns since the last commit."""
        row = reached.turns, zlib.compress(json.dumps(turns).encode(), 1)
        self._store(outputs, reached, lambda ledger: ledger.execute("REPLACE INTO turns VALUES (?, ?)", row))

    def commit_checkpoint(self, checkpoint: Checkpoint, reached: Position, outputs: Outputs | None) -> None:
        """Stores a checkpoint, with any outputs that it covers. Later turns may be committed meanwhile."""
        row = (self._number + 1, *reached[:3], *reached.lapses)
        facts = {"settings": self._settings, "sinks": self.places.all, "last_alert": self.last_alert}
        self._checkpoints.write(row[0], checkpoint, {"checkpoint": row, **facts})

        def point_to_it(ledger: sqlite3.Connection) -> None:
            ledger.execute("DELETE FROM checkpoint")
            ledger.execute("INSERT INTO checkpoint VALUES (?, ?, ?, ?, ?, ?, ?)", row)
            ledger.execute("DELETE FROM turns WHERE last <= ?", (reached.turns,))

        self._store(outputs, reached, point_to_it)
        self._number, self.checkpointed = row[0], reached
        self._checkpoints.keep_only(self._number)

    def _store(
        self, outputs: Outputs | None, reached: Position, also: Callable[[sqlite3.Connection], object]
    ) -> None:
        steady, alerts = reached.lapses.steady(reached.now), outputs.alerts if outputs else []
        alarms = outputs.alarms if outputs else []

        def store(ledger: sqlite3.Connection) -> list[Alert]:
            also(ledger)
            if outputs and (letters := outputs.dead_letters):
                size = _size(ledger, "dead_letters")
                ledger.executemany(
                    f"INSERT INTO dead_letters (stored, time, bytes, {_LETTER}) VALUES (?{', ?' * 8})",
                    ((steady, reached.now, size := size + len(letter[2]), *letter) for letter in letters),
                )
            if outputs and outputs.replayed:
                ledger.executemany("DELETE FROM dead_letters WHERE seq = ?", zip(outputs.replayed))
            self.alarms.store(ledger, alarms, self.last_alert + 1, steady)
            return self._add_alerts(ledger, alerts, steady) if alerts else []

        if added := self._database.transact(store):  # only the engine's thread has any
            self.latest, self.last_alert = added[:_KEPT_AT_HAND], added[-1].seq
        if alarms:
            self.alarms.count_notices()

    def _add_alerts(
        self, database: sqlite3.Connection, alerts: list[tuple[str, str, str]], now: int
    ) -> list[Alert]:
        size, rows = _size(database, "alerts"), []
        for seq, (source, severity, alert) in enumerate(alerts, self.last_alert + 1):
            text = with_id(alert, self.id_of(seq))
            size += len(text)
            rows.append((seq, now, size, source, text, severity))
        database.executemany("INSERT INTO alerts VALUES (?, ?, ?, ?, ?, ?)", rows)
        return [Alert(seq, source, severity, text) for seq, _, _, source, text, severity in rows]

    def alerts(self, after: int | None, limit: int) -> list[Alert]:
        """The first alerts after a number, or else the latest. Oldest first."""
        while rows := self._page("alerts", "seq, source, severity, json", after, limit):
            # SQLite cannot tell when a page that holds only the end of a long one is zeroed.
            if not (torn := [seq for seq, *_, text in rows if not text.endswith("}")]):
                break
            log.error("%s is damaged, and alert %d is lost", self._path, torn[0])
            self._database.write("DELETE FROM alerts WHERE seq = ?", torn[0])
        return list(map(Alert._make, rows))

    def set_aside(self, sink: str, after: int, limit: int) -> list[tuple[Alert, str]]:
        """The first alerts after a number that a sink has refused, each with its answer."""
        query = "FROM set_aside JOIN alerts USING (seq) WHERE sink = ? AND seq > ? ORDER BY seq LIMIT ?"
        rows = self._database.read(f"SELECT seq, source, severity, json, answer {query}", sink, after, limit)
        return [(Alert(*row[:-1]), row[-1]) for row in rows]

    def alert(self, id: str) -> dict[str, Any] | None:
        seq = self.seq_of(id)
        found = self._database.read("SELECT json FROM alerts WHERE seq = ?", seq)
        return json.loads(found[0][0]) if found else None

    def search(
        self, filters: Mapping[str, str], after: int | None, before: int | None, limit: int
    ) -> list[str]:
        return history.search(
            self._database, filters, after, min(before or 2**62, self.last_alert + 1), limit, MAX_READ_BYTES
        )

    def id_of(self, seq: int, letter: str = "") -> str:
        """The letter tells what it is of, if not of an alert."""
        return f"{self.instance}-{letter}{seq}"

    def seq_of(self, id: str, letter: str = "") -> int | None:
        seq = id.removeprefix(f"{self.instance}-{letter}")
        return int(seq) if seq != id and seq.isdecimal() and len(seq) < 19 else None

    def dead_letters(self, after: int | None, limit: int) -> list[dict[str, Any]]:
        """As `alerts`, for people to read."""
        listed = []
        for seq, stored, *rest in self._page(
            "dead_letters", f"seq, coalesce(time, stored), {_LETTER}", after, limit
        ):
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

    def expire(self, limits: Limits, reached: Position) -> int:
        """Drops the alerts and dead letters that are past their retention, and counts the latter."""
        now = reached.lapses.steady(reached.now)
        if self._expire("alerts", now - limits.keep_alerts, limits.max_alerts, MAX_ALERT_BYTES):
            self.places.forget_expired()
        self.alarms.expire(now - limits.keep_alerts, limits.max_alarms)
        oldest = now - limits.keep_dead_letters
        return self._expire("dead_letters", oldest, limits.max_dead_letters, MAX_DEAD_LETTER_BYTES)

    def _expire(self, table: str, oldest: int, count: int, size: int) -> int:
        ends = self._database.read(f"SELECT seq, bytes FROM {table} ORDER BY seq DESC LIMIT 1")
        if not ends:
            return 0
        last, total = ends[0]
        query = f"SELECT seq FROM {table} WHERE stored >= ? AND seq > ? AND bytes > ? ORDER BY seq LIMIT 1"
        (kept,) = next(iter(self._database.read(query, oldest, last - count, total - size)), (last + 1,))
        if not self._database.read(f"SELECT seq FROM {table} WHERE seq < ? LIMIT 1", kept):
            return 0
        return self._database.write(f"DELETE FROM {table} WHERE seq < ?", kept)

    def make_room(self) -> None:
        """For a full disk: drops the older half of the alerts that every sink has, and of past alarms."""
        self._database.empty_log()
        told = self.places.taken_by_all(self.alarms.last_notice, of_alarms=True)
        self._drop_half("notices", f"seq <= {told}")
        self._drop_half(
            "alarms", f"cleared IS NOT NULL AND seq <= (SELECT max(seq) FROM alarms) - {_KEPT_ON_A_FULL_DISK}"
        )
        last = min(self.places.taken_by_all(self.last_alert), self.last_alert - _KEPT_ON_A_FULL_DISK)
        if dropped := self._drop_half("alerts", f"seq <= {last} AND seq NOT IN (SELECT seq FROM set_aside)"):
            log.warning(
                "the disk is full, so the oldest %d alerts that every sink has are dropped",
                dropped,
                extra={"subject": ()},
            )
        self._database.shrink()

    def _drop_half(self, table: str, where: str) -> int:
        rows = f"SELECT seq FROM {table} WHERE {where}"
        due: int = (self._database.read(f"SELECT count(*) FROM ({rows})")[0][0] + 1) // 2
        for done in range(0, due, _DROPPED_AT_ONCE):
            count = min(due - done, _DROPPED_AT_ONCE)
            self._database.write(f"DELETE FROM {table} WHERE seq IN ({rows} ORDER BY seq LIMIT ?)", count)
            self._database.empty_log()
        return due

    def empty_log(self) -> None:
        self._database.empty_log()

    def settle(self) -> None:
        self._database.settle()

    def close(self) -> None:
        self._database.close()


def _size(database: sqlite3.Connection, table: str) -> int:
    last = database.execute(f"SELECT bytes FROM {table} ORDER BY seq DESC LIMIT 1").fetchone()
    return last[0] if last else 0
