"""Searches the ledger's alerts. An index would cost a write for each, so it reads through them."""

from collections.abc import Mapping

from ettflow.daemon.state.database import Database

# Sinks read between two stretches.
_STRETCH = 5000
_WHOLE = "SELECT json FROM alerts WHERE seq = ? AND json_valid(json)"


def _field(name: str) -> str:
    return f"CASE WHEN json_valid(json) THEN json_extract(json, '$.{name}') END"


# Times are written so that they sort as text.
FILTERS = {
    "source": "source = ?",
    "severity": "severity = ?",
    "key": f"{_field('key')} = ?",
    "output": f"{_field('output')} = ?",
    "since": f"{_field('time')} >= ?",
    "until": f"{_field('time')} <= ?",
}


def search(
    database: Database, filters: Mapping[str, str], after: int | None, before: int, limit: int, room: int
) -> list[str]:
    """The first that fit after a number, or else the latest, in at most about `room` bytes. Oldest first."""
    first = max((after or 0) + 1, database.read("SELECT coalesce(min(seq), ?) FROM alerts", before)[0][0])
    starts = range(first, before, _STRETCH)
    where = " AND ".join(["seq >= ? AND seq < ?", *(FILTERS[name] for name in filters)])
    query = f"SELECT seq FROM alerts WHERE {where} ORDER BY seq {'DESC' if after is None else ''} LIMIT ?"
    found: list[str] = []
    for start in reversed(starts) if after is None else starts:
        stretch = start, min(start + _STRETCH, before)
        for (seq,) in database.read(query, *stretch, *filters.values(), limit - len(found)):
            # One by one, as each may be large.
            for (text,) in database.read(_WHOLE, seq) if room >= 0 else ():
                found.append(text)
                room -= len(text)
        if len(found) == limit or room < 0:
            break
    return found[::-1] if after is None else found
