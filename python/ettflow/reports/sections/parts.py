"""What the sections share: names, times, tables and sequences."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime, tzinfo
from zoneinfo import ZoneInfo

import numpy as np

from ettflow.reports.runs import Runs
from ettflow.support.markup import Markup, table, tag
from ettflow.support.wording import shortened

_LONGEST_NAME, _LONGEST_HINT = 48, 240
_COLOURS = 12


def name(text: str | None) -> Markup:
    """A key or symbol, which cannot turn the text around it. Pointing at a long one shows more."""
    shown = shortened(text or "", _LONGEST_NAME)
    return tag("bdi", shown, title=shortened(text, _LONGEST_HINT) if text and shown != text else None)


def note(*text: object) -> Markup:
    return tag("p", *text, class_="note")


def share(part: float, whole: float) -> str:
    """
    >>> share(1, 3), share(1, 30), share(1, 3000), share(2999, 3000), share(3, 3)
    ('33%', '3.3%', '<0.1%', '>99%', '100%')
    """
    percent = 100 * part / whole
    if 0 < percent < 0.1 or 99 < percent < 100:
        return "<0.1%" if percent < 1 else ">99%"
    return f"{percent:.{int(percent < 10)}f}%"


def bar(part: float, whole: float, text: str) -> Markup:
    return tag("span", text, class_="bar", style=f"--share:{100 * part / (whole or 1):.1f}%")


def choice(type: str, label: str, id: str, is_on: bool = True, **more: str) -> Markup:
    return tag("label", tag("input", type=type, id=id, checked="" if is_on else None, **more), label)


def listing(columns: Mapping[str, Sequence[str]], words: Sequence[str]) -> Markup:
    """A table of the columns that have cells."""
    shown = {heading: cells for heading, cells in columns.items() if cells}
    return tag("div", table(shown, zip(*shown.values(), strict=True), words=words), class_="scrolls")


class Palette:
    """Gives each of the commonest symbols a colour, so that sequences can be compared at a glance."""

    def __init__(self, runs: Runs) -> None:
        self._names = runs.symbol_names
        commonest = np.argsort(-np.bincount(runs.symbols), kind="stable")[:_COLOURS].tolist()
        self._classes = {symbol: f"c{rank}" for rank, symbol in enumerate(commonest)}

    def stop(self, symbol: int, times: int, below: str | None = None, *, is_found: bool = False) -> Markup:
        label = [
            name(self._names[symbol]),
            tag("b", f" \N{MULTIPLICATION SIGN}{times:,}") if times > 1 else None,
        ]
        look = "found" if is_found else self._classes.get(symbol)
        return tag("li", *label, below and tag("small", below), class_=look)


def gap(text: str) -> Markup:
    """Stands in a sequence for what is left out."""
    return tag("li", text, class_="gap")


def sequence(stops: Iterable[Markup | None]) -> Markup:
    return tag("ol", *stops, class_="path")


class Clock:
    """Shows times in the zone that the log was read in, or else the numbers of rows."""

    def __init__(self, runs: Runs) -> None:
        self.has_times = runs.has_times
        self.zone: tzinfo = UTC
        with suppress(ValueError, KeyError):  # the page says which zone it has
            is_offset = runs.zone[0] in "+-"
            self.zone = (
                (datetime.strptime(runs.zone, "%z").tzinfo or UTC) if is_offset else ZoneInfo(runs.zone)
            )

    def local(self, time: int) -> datetime:
        return datetime.fromtimestamp(time // 10**9, self.zone)

    def __call__(self, time: int) -> str:
        return f"{self.local(time):%Y-%m-%d %H:%M:%S}" if self.has_times else f"row {time:,}"
