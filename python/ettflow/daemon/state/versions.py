"""Each format version of the two databases. Those that are released never change."""

import json
import sqlite3
from pathlib import Path

from ettflow._core import migrate_checkpoint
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
    number INTEGER NOT NULL, turns INTEGER NOT NULL, seq INTEGER NOT NULL, now INTEGER NOT NULL
);
-- A JSON list for each commit since the checkpoint, under the number of its last turn.
CREATE TABLE turns (last INTEGER PRIMARY KEY, turns TEXT NOT NULL);
"""


def _run(database: sqlite3.Connection, script: str) -> None:
    """A statement at a time, since `executescript` would commit."""
    for statement in script.split(";"):
        database.execute(statement)


def _journal_1(database: sqlite3.Connection, folder: Path) -> None:
    _run(database, _JOURNAL_1)


def _journal_2(database: sqlite3.Connection, folder: Path) -> None:
    """Its rows are as they were."""


def _ledger_1(database: sqlite3.Connection, folder: Path) -> None:
    _run(database, _LEDGER_1)


def _ledger_2(database: sqlite3.Connection, folder: Path) -> None:
    """The checkpoint moves to a file, to be written while the engine commits, and turns are numbered."""
    checkpoint = database.execute("SELECT seq, now FROM checkpoint").fetchone()
    if checkpoint:
        sections = dict(database.execute("SELECT name, content FROM sections"))
        write_atomically(folder / "checkpoint.1.ett", migrate_checkpoint(sections))
    try:
        commits = database.execute("SELECT steps FROM steps ORDER BY rowid")
        turns = [turn for (text,) in commits for turn in json.loads(text)]
    except (TypeError, ValueError) as error:
        raise ModelFileError("it is corrupted: its steps do not decode") from error
    _run(database, _LEDGER_2)
    if checkpoint:
        database.execute("INSERT INTO checkpoint VALUES (1, 0, ?, ?)", checkpoint)
    if turns:
        database.execute("INSERT INTO turns VALUES (?, ?)", (len(turns), json.dumps(turns)))


JOURNAL = (_journal_1, _journal_2)
LEDGER = (_ledger_1, _ledger_2)
