"""Each format version of the two databases. Those that are released never change."""

import json
import sqlite3
import zlib
from contextlib import closing
from pathlib import Path

from ettflow._core import migrate_checkpoint
from ettflow.daemon.state import segments
from ettflow.daemon.system.clock import Lapses
from ettflow.errors import ModelFileError
from ettflow.support.atomic import write_atomically

_JOURNAL_1 = """
CREATE TABLE entries (
    seq INTEGER PRIMARY KEY,
    arrival INTEGER NOT NULL,  -- of the first message. Each next one came a nanosecond later
    ended INTEGER NOT NULL,    -- the arrival of the last
    receipted INTEGER NOT NULL,  -- how many receipts this entry and all before it hold
    receipts BLOB NOT NULL,
    messages BLOB NOT NULL
);
"""
_JOURNAL_2 = """
DROP TABLE entries;
-- Those of the entries up to `seq`, and after the row before.
CREATE TABLE receipts (seq INTEGER PRIMARY KEY, receipts BLOB NOT NULL, note BLOB NOT NULL);
"""
_LEDGER_1 = """
CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE checkpoint (seq INTEGER NOT NULL, now INTEGER NOT NULL);
CREATE TABLE sections (name TEXT NOT NULL, content BLOB NOT NULL);  -- of the checkpoint
CREATE TABLE steps (steps TEXT NOT NULL);  -- a JSON list for each commit since the checkpoint
-- `bytes` is the size of this row and of all that were ever before it.
CREATE TABLE alerts (
    seq INTEGER PRIMARY KEY AUTOINCREMENT, stored INTEGER NOT NULL, bytes INTEGER NOT NULL,
    source TEXT NOT NULL, json TEXT NOT NULL
);
CREATE TABLE dead_letters (
    seq INTEGER PRIMARY KEY AUTOINCREMENT, stored INTEGER NOT NULL, bytes INTEGER NOT NULL,
    stream TEXT NOT NULL, topic TEXT NOT NULL, payload BLOB NOT NULL,
    reason TEXT NOT NULL, detail TEXT NOT NULL, source TEXT
);
CREATE TABLE sinks (name TEXT PRIMARY KEY, done INTEGER NOT NULL, missed INTEGER NOT NULL);
"""
_LEDGER_2 = """
DROP TABLE checkpoint;
DROP TABLE sections;
DROP TABLE steps;
-- It is in the file checkpoint.NUMBER.ett, and covers the turns up to the one numbered `turns`.
CREATE TABLE checkpoint (
    number INTEGER NOT NULL, turns INTEGER NOT NULL, seq INTEGER NOT NULL, now INTEGER NOT NULL,
    stepped INTEGER NOT NULL, away INTEGER NOT NULL, cut_off INTEGER NOT NULL
);
-- A deflated JSON list for each commit since the checkpoint, under the number of its last turn.
CREATE TABLE turns (last INTEGER PRIMARY KEY, turns BLOB NOT NULL);
-- `stored` is now on the steady clock, and `time` on the gateway's. It is null where they were the same.
ALTER TABLE dead_letters ADD COLUMN time INTEGER;
CREATE TABLE set_aside (
    sink TEXT NOT NULL, seq INTEGER NOT NULL, answer TEXT NOT NULL, PRIMARY KEY (sink, seq)
);
ALTER TABLE alerts ADD COLUMN severity TEXT NOT NULL DEFAULT 'warning';
CREATE TABLE alarms (
    seq INTEGER PRIMARY KEY AUTOINCREMENT, stored INTEGER NOT NULL, source TEXT NOT NULL,
    key TEXT NOT NULL,       -- empty for none
    subject TEXT NOT NULL,   -- its output, or empty for a key that has stopped
    output TEXT NOT NULL, severity TEXT NOT NULL, message TEXT NOT NULL,
    alert INTEGER,           -- the one that raised it
    since INTEGER NOT NULL, latest INTEGER NOT NULL, alerts INTEGER NOT NULL,
    waited REAL,             -- the seconds that it took to notice a stop
    longest_wait REAL,       -- and may take for another key
    is_device INTEGER NOT NULL,
    cleared INTEGER, why TEXT,
    acknowledged INTEGER,    -- on the gateway's clock, while the times above are those of events
    silenced TEXT,           -- the reason of a silence that covers it
    was_shown INTEGER NOT NULL DEFAULT 0,
    is_latest INTEGER NOT NULL DEFAULT 1  -- of its source, key and subject
);
CREATE UNIQUE INDEX latest_alarms ON alarms (source, key, subject) WHERE is_latest;
CREATE INDEX active_alarms ON alarms (seq) WHERE cleared IS NULL;
-- `alarm` is its row of that time, as a JSON list.
CREATE TABLE notices (
    seq INTEGER PRIMARY KEY AUTOINCREMENT, stored INTEGER NOT NULL,
    event TEXT NOT NULL, time INTEGER NOT NULL, alarm TEXT NOT NULL
);
CREATE TABLE silences (
    seq INTEGER PRIMARY KEY AUTOINCREMENT, key TEXT NOT NULL, source TEXT NOT NULL, output TEXT NOT NULL,
    starts INTEGER NOT NULL, ends INTEGER NOT NULL, reason TEXT NOT NULL
);
-- What a sink for people has been sent of late, as JSON.
CREATE TABLE memories (sink TEXT PRIMARY KEY, memory TEXT NOT NULL);
CREATE TABLE models (
    detector TEXT NOT NULL, version INTEGER NOT NULL, replaced INTEGER NOT NULL, why TEXT NOT NULL,
    PRIMARY KEY (detector, version)
);
"""


def _run(database: sqlite3.Connection, script: str) -> None:
    """A statement at a time, since `executescript` would commit."""
    for statement in script.split(";"):
        database.execute(statement)


def _journal_1(database: sqlite3.Connection, folder: Path) -> None:
    _run(database, _JOURNAL_1)


def _journal_2(database: sqlite3.Connection, folder: Path) -> None:
    """The entries move to files of their own, and leave their receipts."""
    rows = database.execute("SELECT seq, arrival, ended, messages FROM entries ORDER BY seq")
    while page := rows.fetchmany(64):
        entries = [
            segments.Entry(seq, first, last, Lapses(), b"", b"", data) for seq, first, last, data in page
        ]
        with closing(segments.Writer(segments.path_of(folder, entries[0].seq))) as writer:
            writer.append([entry.packed() for entry in entries])
    kept = database.execute("SELECT seq, receipts FROM entries ORDER BY seq").fetchall()
    _run(database, _JOURNAL_2)
    if kept:
        receipts = b"".join(receipts for _, receipts in kept)
        database.execute("INSERT INTO receipts VALUES (?, ?, x'')", (kept[-1][0], receipts))


def _ledger_1(database: sqlite3.Connection, folder: Path) -> None:
    _run(database, _LEDGER_1)


def _ledger_2(database: sqlite3.Connection, folder: Path) -> None:
    """The checkpoint moves to a file, to be written while the engine commits, and turns are numbered."""
    checkpoint = database.execute("SELECT seq, now FROM checkpoint").fetchone()
    if checkpoint:
        sections = dict(database.execute("SELECT name, content FROM sections"))
        write_atomically(folder / "checkpoint.1.ett", migrate_checkpoint(sections), private=True)
    try:
        commits = database.execute("SELECT steps FROM steps ORDER BY rowid")
        turns = [[*turn, Lapses()] for (text,) in commits for turn in json.loads(text)]
    except (TypeError, ValueError) as error:
        raise ModelFileError("it is corrupted: its steps do not decode") from error
    _run(database, _LEDGER_2)
    if checkpoint:
        database.execute("INSERT INTO checkpoint VALUES (1, 0, ?, ?, 0, 0, 0)", checkpoint)
    if turns:
        database.execute(
            "INSERT INTO turns VALUES (?, ?)", (len(turns), zlib.compress(json.dumps(turns).encode()))
        )


JOURNAL = (_journal_1, _journal_2)
LEDGER = (_ledger_1, _ledger_2)
