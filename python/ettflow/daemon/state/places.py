"""How far each sink has come in the ledger's alerts or notices, and which it has refused."""

import json
import sqlite3
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ettflow.daemon.state.database import Database


class Place(NamedTuple):
    done: int  # the last alert that it is done with
    missed: int


_OF_ALARMS = ":alarms"


def place_name(sink: str, gets_alarms: bool) -> str:
    """Notices are numbered apart from alerts, so a sink that changes over has another place."""
    return sink + _OF_ALARMS * gets_alarms


class Places:
    def __init__(self, database: Database) -> None:
        self._database = database
        self.all = {name: Place(*place) for name, *place in database.read("SELECT * FROM sinks")}
        self._count()

    def enrol(self, sinks: Sequence[str], last_alert: int, last_notice: int = 0) -> None:
        """Starts new sinks at the next alert or notice, and forgets the sinks that are gone."""
        last = {name: last_notice if name.endswith(_OF_ALARMS) else last_alert for name in sinks}
        places = {name: self.all.get(name, Place(last[name], 0)) for name in sinks}

        def store(ledger: sqlite3.Connection) -> None:
            ledger.execute("DELETE FROM sinks")
            ledger.executemany(
                "INSERT INTO sinks VALUES (?, ?, ?)", [(name, *at) for name, at in places.items()]
            )
            for table in ("set_aside", "memories"):
                ledger.execute(f"DELETE FROM {table} WHERE sink NOT IN (SELECT name FROM sinks)")

        if places.keys() != self.all.keys():
            self._database.transact(store)
            self.all = places
            self._count()

    def move(self, sink: str, place: Place) -> None:
        """It is known here even if it cannot be stored, so that a full disk can drop what is delivered."""
        self.all = self.all | {sink: place}
        self._database.write("REPLACE INTO sinks VALUES (?, ?, ?)", sink, *place)

    def taken_by_all(self, last: int, *, of_alarms: bool = False) -> int:
        """It is stored first, or after a crash the alerts that are dropped would count as missed."""
        places = [(name, *place) for name, place in self.all.items()]
        self._database.transact(
            lambda ledger: ledger.executemany("REPLACE INTO sinks VALUES (?, ?, ?)", places)
        )
        return min((done for name, done, _ in places if name.endswith(_OF_ALARMS) == of_alarms), default=last)

    def memory(self, sink: str) -> dict[str, Any]:
        rows = self._database.read("SELECT memory FROM memories WHERE sink = ?", sink)
        return dict(json.loads(rows[0][0])) if rows else {}

    def remember(self, sink: str, memory: Mapping[str, Any]) -> None:
        self._database.write("REPLACE INTO memories VALUES (?, ?)", sink, json.dumps(memory))

    def note_answers(self, sink: str, answers: Mapping[int, str | None]) -> None:
        """Sets the alerts with an answer aside, and takes those with none off that list."""

        def store(ledger: sqlite3.Connection) -> None:
            for seq, answer in answers.items():
                ledger.execute("DELETE FROM set_aside WHERE sink = ? AND seq = ?", (sink, seq))
                if answer:
                    ledger.execute("INSERT INTO set_aside VALUES (?, ?, ?)", (sink, seq, answer))

        self._database.transact(store)
        self._count()

    def forget_expired(self) -> None:
        if self.set_aside:
            self._database.write("DELETE FROM set_aside WHERE seq NOT IN (SELECT seq FROM alerts)")
            self._count()

    def _count(self) -> None:
        self.set_aside = Counter(
            dict(self._database.read("SELECT sink, count(*) FROM set_aside GROUP BY sink"))
        )
