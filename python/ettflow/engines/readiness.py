"""What a detector's `readiness()` comes to."""

import re
from collections.abc import Iterator

import pyarrow as pa

from ettflow.engines.detector import Detector
from ettflow.support.wording import counted, listed

_MOST_NAMED = 5


def judged_unit(detector: Detector) -> tuple[str, list[str]] | None:
    """Whether monitoring judges each "run", "cycle" or "window", and the symbols that end a cycle.

    None if it does not say, as when vetted, or if there are several answers, as with `by`.
    """
    rows = [row for row in detector.readiness().to_pylist() if row["check"] == "all"]
    if len(rows) != 1:
        return None
    # Only the note names them, and a symbol may itself hold "or".
    rest, ends = (rows[0]["note"] or "").partition(" cycles that end with ")[2], []
    named = {symbol for symbol in detector.states()["symbol"].to_pylist() if symbol in rest}
    choice = "|".join(map(re.escape, sorted(named, key=len, reverse=True)))
    while rest and (found := re.match(f"({choice})( or |; with a step| are too varied|$)", rest)):
        ends.append(found[1])
        rest = rest[found.end() :] if found[2] == " or " else ""
    return rows[0]["per"], ends


def caveats(readiness: pa.Table) -> Iterator[str]:
    """What keeps monitoring from finding things, once for all values of `by` that share it."""
    values: dict[str, list[str]] = {}
    rows = readiness.to_pylist()
    # A value of which nothing is known yet has one reason for every check.
    reasons = {row["by"]: row["note"] for row in rows if row["check"] == "all" and not row["active"]}
    unknown = {row["by"] for row in rows if row["check"] == "unexpected" and not row["active"]}
    for value, why in reasons.items():
        values.setdefault(why, []).append(value)
    for row in rows:
        if not row["active"] and row["check"] not in ("all", "rare") and row["by"] not in unknown:
            values.setdefault(f"the {row['check']} check is off: {row['note']}", []).append(row["by"])
    for text, these in values.items():
        whose = counted(len(these), "value") if len(these) > _MOST_NAMED else listed(filter(None, these))
        yield f"for {whose}, {text}" if any(these) else text
