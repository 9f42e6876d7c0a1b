"""Silences: times, by the gateway's clock, in which nobody is told of some alarms."""

import sqlite3
from typing import NamedTuple

from ettflow.daemon.state.database import Database
from ettflow.errors import LimitError

MOST_SILENCES = 1000
# A key that has stopped has one alarm, whichever of these found it.
STOPS = ("stalled", "silent")

# The reason of one that covers a row of `alarms` at the time `:now`, or else null.
COVERING = f"""(
    SELECT reason FROM silences WHERE starts <= :now AND ends > :now
    AND silences.key IN ('', alarms.key) AND silences.source IN ('', alarms.source)
    AND (silences.output IN ('', alarms.output) OR (alarms.subject = '' AND silences.output IN {STOPS}))
    ORDER BY ends DESC LIMIT 1
)"""


class Silence(NamedTuple):
    """An empty key, source or output stands for any."""

    key: str
    source: str
    output: str
    starts: int
    ends: int
    reason: str


class Silences:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, silence: Silence) -> int:
        def store(ledger: sqlite3.Connection) -> int | None:
            if ledger.execute("SELECT count(*) FROM silences").fetchone()[0] >= MOST_SILENCES:
                raise LimitError(
                    f"there may be at most {MOST_SILENCES:,} silences: end some, or silence a source"
                )
            return ledger.execute("INSERT INTO silences VALUES (NULL, ?, ?, ?, ?, ?, ?)", silence).lastrowid

        return int(self._database.transact(store))

    def end(self, seq: int | None) -> bool:
        return bool(self._database.write("DELETE FROM silences WHERE seq = ?", seq))

    def listed(self, now: int) -> dict[int, Silence]:
        """Those that are in force or to come."""
        rows = self._database.read("SELECT * FROM silences WHERE ends > ? ORDER BY seq", now)
        return {seq: Silence(*row) for seq, *row in rows}

    def begun(self, now: int) -> list[tuple[int, bool]]:
        """Each with whether it has ended too."""
        return self._database.read("SELECT seq, ends <= ?1 FROM silences WHERE starts <= ?1", now)
