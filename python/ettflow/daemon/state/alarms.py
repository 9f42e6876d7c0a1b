"""The ledger's alarms. The engine says what becomes of each, and people add what they know of it.

An alarm is shown while it is active and no silence covers it. Each time that begins or ends there is a
notice, and sinks for people read those.
"""

import json
import sqlite3
import time
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ettflow.daemon.settings.values import DAY, SECOND
from ettflow.daemon.state.database import Database
from ettflow.daemon.state.silences import COVERING, STOPS, Silences

# From the least.
SEVERITIES = ("info", "warning", "critical")

_NOISIEST = 10
_LATEST = "is_latest AND source = :source AND key = :key AND subject = :subject"
# What each event of the engine's does to the latest alarm of its subject.
_UPDATES = {
    "raised": "is_latest = 0, cleared = coalesce(cleared, :since)",
    "repeated": "latest = :latest, alerts = :count",
    "renewed": "latest = :latest, alerts = :count, severity = :severity, message = :message, "
    "alert = :alert, acknowledged = NULL",
    "cleared": "cleared = :time, why = :why",
    "superseded": "cleared = :time, why = :why, is_latest = 0",
}
_INSERT = """
INSERT INTO alarms (
    stored, source, key, subject, output, severity, since, latest, alerts, message, alert, waited,
    longest_wait, is_device
) VALUES (
    :stored, :source, :key, :subject, :output, :severity, :since, :latest, :count, :message, :alert, :waited,
    :longest_wait, :is_device
)"""
_UNSEEN = "is_latest AND acknowledged IS NULL"


class Alarm(NamedTuple):
    """The table `alarms` says what each means."""

    seq: int
    source: str
    key: str
    subject: str
    output: str
    severity: str
    since: int
    latest: int
    alerts: int
    message: str
    alert: int | None
    waited: float | None
    longest_wait: float | None
    is_device: bool
    cleared: int | None
    why: str | None
    acknowledged: int | None
    silenced: str | None
    was_shown: bool

    @property
    def is_stop(self) -> bool:
        return not self.subject

    @property
    def outputs(self) -> Sequence[str]:
        """All that it goes by."""
        return STOPS if self.is_stop else (self.output,)


class Notice(NamedTuple):
    seq: int
    event: str  # "raised", "cleared", or "hidden" where there is nothing to tell people
    time: int
    alarm: Alarm


_COLUMNS = ", ".join(Alarm._fields)


class Alarms:
    def __init__(self, database: Database) -> None:
        self._database = database
        self.silences = Silences(database)
        self.last_notice = 0
        self._begun: list[tuple[int, bool]] | None = None
        self.count_notices()

    def count_notices(self) -> None:
        """Comes after each commit that may have added some."""
        query = "SELECT coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = 'notices'"
        self.last_notice = max(self.last_notice, self._database.read(query)[0][0])

    def store(
        self, ledger: sqlite3.Connection, changes: Sequence[str], first_alert: int, steady: int
    ) -> None:
        """Within the transaction that stores their alerts, of which the first has this number."""
        for change in map(json.loads, changes):
            change["alert"] = None if change["alert"] is None else first_alert + change["alert"]
            _apply(ledger, change, steady)

    def agree_with(self, active: Sequence[str], now: int, steady: int) -> None:
        """Has just these alarms active, as they are in the engine under a new configuration or release."""

        def store(ledger: sqlite3.Connection) -> None:
            known = {alarm[1:4]: alarm for alarm in _select(ledger, "cleared IS NULL")}
            for change in map(json.loads, active):
                earlier = known.pop((change["source"], change["key"], change["subject"]), None)
                if earlier and earlier.severity != change["severity"]:
                    _notify(ledger, "hidden", now, earlier, steady)
                    _apply(ledger, change | {"event": "renewed", "alert": earlier.alert}, steady)
                elif not earlier:
                    _apply(ledger, change | {"event": "raised"}, steady)
            for alarm in known.values():
                ending = {"event": "cleared", "time": max(now, alarm.since), "why": "it is no longer watched"}
                _apply(ledger, alarm._asdict() | ending, steady)

        if active or self.active():
            self._database.transact(store)
            self.count_notices()

    def follow_silences(self, steady: int) -> None:
        """Hides the alarms that a silence now covers, and shows those whose silence has ended."""
        now = time.time_ns()

        def store(ledger: sqlite3.Connection) -> None:
            for alarm in _select(ledger, f"cleared IS NULL AND silenced IS NOT {COVERING}", {"now": now}):
                covered = _cover(ledger, alarm.seq, now)
                if (alarm.silenced is None) != (covered.silenced is None):
                    event = "raised" if covered.silenced is None else "hidden"
                    _notify(ledger, event, alarm.since, covered._replace(silenced=None), steady)
            ledger.execute("DELETE FROM silences WHERE ends <= ?", (now,))

        if (begun := self.silences.begun(now)) != self._begun:
            self._database.transact(store)
            self._begun = [(seq, has_ended) for seq, has_ended in begun if not has_ended]
            self.count_notices()

    def acknowledge(self, seqs: Sequence[int]) -> None:
        statement = "UPDATE alarms SET acknowledged = ? WHERE seq = ? AND acknowledged IS NULL"
        self._database.transact(
            lambda ledger: ledger.executemany(statement, [(time.time_ns(), seq) for seq in seqs])
        )

    def _read(self, where: str, *values: object) -> list[Alarm]:
        return list(
            map(Alarm._make, self._database.read(f"SELECT {_COLUMNS} FROM alarms WHERE {where}", *values))
        )

    def find(self, seq: int | None) -> Alarm | None:
        return next(iter(self._read("seq = ?", seq)), None)

    def active(self) -> list[Alarm]:
        return self._read("cleared IS NULL")

    def shown(self) -> list[Alarm]:
        return self._read("cleared IS NULL AND silenced IS NULL")

    def listed(self, filters: Mapping[str, str], limit: int, *, with_past: bool = False) -> list[Alarm]:
        """The active ones, worst first. Then the latest that have cleared: all, or those that nobody saw."""
        where = " AND ".join(
            f"(output = ?{at} OR (subject = '' AND ?{at} IN {STOPS}))"
            if name == "output"
            else f"{name} = ?{at}"
            for at, name in enumerate(filters, 1)
        )
        where, values = where or "1", filters.values()
        active = sorted(self._read(f"cleared IS NULL AND {where}", *values), key=_urgency)[:limit]
        past = f"cleared IS NOT NULL AND {1 if with_past else _UNSEEN} AND {where} ORDER BY seq DESC"
        return active + self._read(f"{past} LIMIT {limit - len(active)}", *values)

    def counts(self) -> list[tuple[str, str, int]]:
        """How many are shown, by source and severity."""
        shown = "FROM alarms WHERE cleared IS NULL AND silenced IS NULL"
        return self._database.read(f"SELECT source, severity, count(*) {shown} GROUP BY 1, 2")

    def load(self, steady: int) -> dict[str, Any]:
        """What the last day has asked of an operator."""
        # The latest are last, so this reads no further back than it needs.
        edge = "coalesce((SELECT seq FROM alarms WHERE stored < ?1 ORDER BY seq DESC LIMIT 1), 0)"
        raised = f"FROM alarms WHERE seq > {edge}"
        spans = {"last_10_minutes": 600 * SECOND, "last_hour": 3600 * SECOND, "last_day": DAY}
        rates = {
            name: self._database.read(f"SELECT count(*) {raised}", steady - span)[0][0]
            for name, span in spans.items()
        }
        noisiest = self._database.read(
            f"SELECT source, nullif(key, ''), count(*), sum(alerts) {raised} GROUP BY 1, 2 "
            f"ORDER BY 3 DESC, 4 DESC LIMIT {_NOISIEST}",
            steady - DAY,
        )
        return rates | {
            "noisiest": [
                dict(zip(("source", "key", "alarms", "alerts"), row, strict=True)) for row in noisiest
            ]
        }

    def notices(self, after: int, limit: int) -> list[Notice]:
        query = "SELECT seq, event, time, alarm FROM notices WHERE seq > ? ORDER BY seq LIMIT ?"
        rows = self._database.read(query, after, limit)
        return [Notice(seq, event, time, Alarm(*json.loads(alarm))) for seq, event, time, alarm in rows]

    def expire(self, oldest: int, most: int) -> None:
        """An active alarm never expires."""
        for table, count, is_past in (("alarms", most, "cleared IS NOT NULL"), ("notices", 2 * most, "1")):
            last = f"(SELECT max(seq) FROM {table})"
            kept = f"SELECT seq FROM {table} WHERE stored >= ?1 AND seq > {last} - ?2 ORDER BY seq LIMIT 1"
            expired = f"FROM {table} WHERE seq < coalesce(({kept}), {last} + 1) AND {is_past}"
            if self._database.read(f"SELECT seq {expired} LIMIT 1", oldest, count):
                self._database.write(f"DELETE {expired}", oldest, count)


def _urgency(alarm: Alarm) -> tuple[object, ...]:
    is_seen, is_silenced = alarm.acknowledged is not None, alarm.silenced is not None
    return is_silenced, -SEVERITIES.index(alarm.severity), is_seen, not alarm.is_stop, -alarm.since


def _select(ledger: sqlite3.Connection, where: str, values: Mapping[str, Any] | None = None) -> list[Alarm]:
    return list(
        map(Alarm._make, ledger.execute(f"SELECT {_COLUMNS} FROM alarms WHERE {where}", values or {}))
    )


def _apply(ledger: sqlite3.Connection, change: dict[str, Any], steady: int) -> None:
    event, when = change["event"], change["time"]
    before = _select(ledger, _LATEST, change) if event == "superseded" else []
    ledger.execute(f"UPDATE alarms SET {_UPDATES[event]} WHERE {_LATEST}", change)
    if event == "raised":
        seq = ledger.execute(_INSERT, change | {"stored": steady}).lastrowid
        _notify(ledger, event, when, _cover(ledger, seq, time.time_ns()), steady)
    elif event != "repeated":
        for alarm in before or _select(ledger, _LATEST, change):
            _notify(
                ledger, {"renewed": "raised", "superseded": "hidden"}.get(event, event), when, alarm, steady
            )


def _cover(ledger: sqlite3.Connection, seq: int | None, now: int) -> Alarm:
    covering = f"silenced = {COVERING}, was_shown = was_shown OR {COVERING} IS NULL"
    ledger.execute(f"UPDATE alarms SET {covering} WHERE seq = :seq", {"seq": seq, "now": now})
    return _select(ledger, "seq = :seq", {"seq": seq})[0]


def _notify(ledger: sqlite3.Connection, event: str, time: int, alarm: Alarm, steady: int) -> None:
    # Whoever was told of it should hear that it is over, though it has been silenced since.
    if alarm.silenced is None or (event == "cleared" and alarm.was_shown):
        row = steady, event, time, json.dumps(alarm)
        ledger.execute("INSERT INTO notices (stored, event, time, alarm) VALUES (?, ?, ?, ?)", row)
