"""Wall-clock times as instants, across changes of daylight saving."""

import re
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ettflow.cells import Column, chunked, refuse
from ettflow.errors import OptionError
from ettflow.spellings import Ints

_DAY = 86_400 * 10**9


def check(zone: str) -> None:
    if zone == "UTC" or re.fullmatch(r"[+-]([01]\d|2[0-3]):[0-5]\d", str(zone)):
        return
    try:
        ZoneInfo(zone)
    except (ZoneInfoNotFoundError, ValueError, TypeError, OSError):
        raise OptionError(
            f"timezone {zone!r} is unknown: give a name such as 'Europe/Berlin' or an offset such as '+01:00'"
        ) from None


def to_utc(wall: pa.ChunkedArray, zone: str, source: Column, name: str, near: int | None) -> pa.ChunkedArray:
    """Nanoseconds on the clocks of `zone` as UTC. Errors quote `source`, the column as the user gave it."""
    if zone == "UTC":
        return wall
    local = wall.cast(pa.timestamp("ns"))
    try:
        return pc.assume_timezone(local, zone).cast(pa.int64())
    except pa.ArrowInvalid:
        early, late = (
            pc.assume_timezone(local, zone, ambiguous=side, nonexistent=side)
            for side in ("earliest", "latest")
        )
    fix = "Give times with their offsets, or a fixed offset such as '+01:00' as timezone (--timezone)"
    skipped = pc.not_equal(pc.local_timestamp(early), local)
    refuse(skipped, source, name, f"never happened in {zone}: the clocks went forward over it. {fix}")
    early, late = early.cast(pa.int64()), late.cast(pa.int64())
    if near is not None:
        return pc.if_else(pc.less_equal(pc.subtract(near, early), pc.subtract(late, near)), early, late)
    settled = _settle_by_order(early.drop_null().to_numpy(), late.drop_null().to_numpy())
    if settled is None:
        problem = f"happened twice in {zone}, as the clocks went back, and the rows' order does not say which"
        refuse(pc.not_equal(early, late), source, name, f"{problem}. {fix}")
    early = early.combine_chunks()
    return chunked(pc.replace_with_mask(early, early.is_valid(), pa.array(settled)))


def _settle_by_order(early: Ints, late: Ints) -> Ints | None:
    """The one reading that puts the rows in order, if there is one: their clock steps back once a night."""
    twice = np.flatnonzero(early != late)
    found = []
    for direction in (1, -1):
        rows, settled = twice[::direction], early.copy()
        for night in np.split(rows, np.flatnonzero(np.abs(np.diff(early[rows])) > _DAY) + 1):
            steps_back = np.flatnonzero(np.diff(early[night]) < 0)
            if len(steps_back) != 1:
                break
            second_pass = night[steps_back[0] + 1 :]
            settled[second_pass] = late[second_pass]
        else:
            if (np.diff(settled[::direction]) >= 0).all():
                found.append(settled)
    return found[0] if len(found) == 1 else None
