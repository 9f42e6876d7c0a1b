"""Saves what can be read of a damaged ledger."""

import json
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from ettflow.daemon.state import versions
from ettflow.daemon.state.checkpoints import Checkpoints
from ettflow.daemon.state.database import connect, is_damage
from ettflow.daemon.system.logs import log
from ettflow.errors import ModelFileError
from ettflow.support.atomic import replacing

_LAST_ROW = 2**62
# Where the last alert's number is lost, the next is this much past the last known, so that no id comes twice.
_NUMBERS_SKIPPED = 10**7
_LOSSES = {
    "alerts": "alerts",
    "dead_letters": "dead letters",
    "alarms": "alarms, so active ones may be told again",
    "notices": "notices of alarms that sinks had yet to get",
    "silences": "silences",
    "set_aside": "the list of alerts that sinks refused",
    "sinks": "the sinks' places, so they may get alerts again",
    "turns": "the record of what was handled since the checkpoint, so alerts may come again with new ids",
}


def salvage(path: Path) -> None:
    """Replaces the file, and keeps the old one beside it."""
    facts, damaged = Checkpoints(path.parent).facts(), path.with_name(f"{path.name}.damaged")
    with replacing(path, private=True) as scratch, closing(connect(scratch)) as new:
        new.executescript("PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = OFF; BEGIN")
        with closing(connect(path)) as old:
            version = next(iter(_query(old, "PRAGMA user_version") or ()), (0,))[0] or len(versions.LEDGER)
            for migrate in versions.LEDGER[:version]:
                migrate(new, path.parent)
            tables = [name for (name,) in new.execute("SELECT name FROM sqlite_schema WHERE type = 'table'")]
            # Last, as the others' rows add to it.
            tables.sort(key=lambda name: name == "sqlite_sequence")
            lost = {table: gaps for table in tables if (gaps := _copy(table, old, new))}
        if facts:
            _restore(new, facts, lost)
        elif lost.keys() & {"settings", "checkpoint", "sections", "sqlite_sequence"}:
            raise ModelFileError(
                "it is damaged, and no longer says what its checkpoint is. Restore the directory from a "
                "backup, or move it away to start afresh"
            )
        new.executescript(f"PRAGMA user_version = {version}")
        with suppress(OSError):
            damaged.unlink(missing_ok=True)
            os.link(path, damaged)
        for ending in ("-wal", "-shm"):
            path.with_name(path.name + ending).unlink(missing_ok=True)
    losses = [
        f"{_LOSSES[table]}{' numbered ' + ', '.join(gaps) if table in ('alerts', 'dead_letters') else ''}"
        for table, gaps in lost.items()
        if table in _LOSSES
    ]
    log.error(
        "%s was damaged, and what could be read of it is saved. Lost: %s. The damaged file is %s",
        *(path, "; ".join(losses) or "nothing", damaged.name),
    )


def _query(database: sqlite3.Connection, query: str, *values: object) -> list[Any] | None:
    """None for what cannot be read."""
    try:
        return database.execute(query, values).fetchall()
    except sqlite3.Error as error:
        if is_damage(error) or any(words in str(error) for words in ("no such table", "decode")):
            return None
        raise


def _copy(table: str, old: sqlite3.Connection, new: sqlite3.Connection) -> list[str]:
    """Gives the ranges of rows that are lost."""
    gaps: list[str] = []
    for _, *row in _rows(table, old, gaps):
        if table == "sqlite_sequence":
            new.execute("DELETE FROM sqlite_sequence WHERE name = ?", row[:1])
        new.execute(f"INSERT OR IGNORE INTO {table} VALUES ({', '.join('?' * len(row))})", row)
    return gaps


def _rows(table: str, database: sqlite3.Connection, gaps: list[str]) -> Iterator[Any]:
    def first(start: int, limit: int = 1) -> list[Any] | None:
        query = f"SELECT rowid, * FROM {table} WHERE rowid >= ? ORDER BY rowid LIMIT ?"
        return _query(database, query, start, limit)

    start = 1
    while (rows := first(start, 100) or first(start)) != []:
        if rows:
            yield from rows
            start = rows[-1][0] + 1
            continue
        # Leaps ever further until a row can be read, and then closes in on the first such.
        bad, leap = start, 1
        while (good := start + leap) < _LAST_ROW and first(good) is None:
            bad, leap = good, 2 * leap
        if good >= _LAST_ROW:
            gaps.append(f"from {start}")
            return
        while good - bad > 1:
            middle = (bad + good) // 2
            bad, good = (middle, good) if first(middle) is None else (bad, middle)
        gaps.append(f"{start} to {bad}")
        start = good


def _restore(ledger: sqlite3.Connection, facts: dict[str, Any], lost: dict[str, list[str]]) -> None:
    """Fills in what is lost, as it stood at the checkpoint."""
    settings = [(name, json.dumps(value)) for name, value in facts["settings"].items()]
    ledger.executemany("INSERT OR IGNORE INTO settings VALUES (?, ?)", settings)
    if not ledger.execute("SELECT * FROM checkpoint").fetchall():
        ledger.execute("INSERT INTO checkpoint VALUES (?, ?, ?, ?, ?, ?, ?)", facts["checkpoint"])
    if "sinks" in lost:
        places = [(name, *place) for name, place in facts["sinks"].items()]
        ledger.executemany("INSERT OR IGNORE INTO sinks VALUES (?, ?, ?)", places)
    if "sqlite_sequence" in lost:
        (known,) = ledger.execute("SELECT max(seq) FROM alerts").fetchone()
        (done,) = ledger.execute("SELECT max(done) FROM sinks WHERE name NOT LIKE '%:%'").fetchone()
        last = max(known or 0, done or 0, facts["last_alert"])
        last += _NUMBERS_SKIPPED if "alerts" in lost or not known else 0
        ledger.execute("DELETE FROM sqlite_sequence WHERE name = 'alerts'")
        ledger.execute("INSERT INTO sqlite_sequence VALUES ('alerts', ?)", (last,))
        if not known:
            ledger.execute("UPDATE sinks SET done = ? WHERE name NOT LIKE '%:%'", (last,))
        # A sink that is past the last notice would pass over the next ones.
        last_notice = "SELECT coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = 'notices'"
        ledger.execute(f"UPDATE sinks SET done = min(done, ({last_notice})) WHERE name LIKE '%:%'")
        ledger.execute("DELETE FROM memories")
