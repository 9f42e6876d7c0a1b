"""Finding the columns that the user named among those that a file has."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from ettflow._core import find_column, folded, no_such_column
from ettflow.data import derived
from ettflow.data.files.source import Request
from ettflow.errors import DataError
from ettflow.support.wording import listed

ROWS_SEARCHED = 200
"""At first. The search goes further only if these lack a named column."""


class MissingColumnsError(DataError):
    def __init__(self, message: str, missing: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.missing = missing


@dataclass(frozen=True)
class Header:
    """The row of a grid that is likeliest to be its header."""

    row: int
    cells: Sequence[str]
    found: int
    """How many of the named columns it holds."""

    @classmethod
    def find(cls, rows: Sequence[Sequence[str]], names: Sequence[str]) -> "Header":
        """The first row that holds most of `names`, or failing any, that is too wide for a title."""
        found = [held(row, names) for row in rows]
        if found and any(best := max(found)):
            return cls(row := found.index(best), rows[row], best[0])
        widths = [sum(bool(cell.strip()) for cell in row) for row in rows[:ROWS_SEARCHED]]
        usual = np.median([width for width in widths if width] or [0])
        return next((cls(row, rows[row], 0) for row, width in enumerate(widths) if width > usual / 2), _NONE)

    def suffices(self, request: Request) -> bool:
        """Whether there is no call to look further down."""
        may_lack = request.partial or request.columns.optional
        return self.found == len(request.columns.names) or (may_lack and self.found > 0)


_NONE = Header(0, (), 0)


def held(row: Sequence[str], names: Sequence[str]) -> tuple[int, int]:
    """How many of `names` a header with these cells would give, and how many of those it has itself."""
    cells = set(map(folded, row))
    lacked = [name for name in names if folded(name) not in cells]
    made = sum(
        any(cell and cell in folded(name) for cell in cells) and bool(derived.sources(name, row))
        for name in filter(derived.may_be_derived, lacked)
    )
    return len(names) - len(lacked) + made, len(names) - len(lacked)


def choose(present: Sequence[str], request: Request) -> dict[str, int]:
    """The position of each column to read, by the name that it will have. Those not present are left out.

    In place of a name that is to be derived, its sources are read.
    """
    chosen: dict[str, int] = {}
    sources: dict[str, int] = {}
    stripped = [cell.strip() for cell in present]
    for name in request.columns.names:
        matches = find_column(name, stripped)
        if len(matches) > 1:
            raise DataError(f"{name!r} could be any of the columns {listed(present[at] for at in matches)}")
        if matches:
            chosen[name] = matches[0]
        else:
            sources |= {stripped[at]: at for at, _ in derived.sources(name, stripped)}
    if request.columns.all or not request.columns.names:
        taken = set(chosen.values())
        for position, name in enumerate(stripped):
            if position not in taken and name:
                chosen[f"{name} ({position + 1})" if name in chosen else name] = position
    chosen |= {name: at for name, at in sources.items() if at not in chosen.values()}
    return dict(sorted(chosen.items(), key=lambda item: item[1]))


def require(chosen: Collection[str], present: Iterable[str], request: Request) -> None:
    """Refuses a file that lacks a named column. One stream of several needs its time and `required`."""
    if request.columns.optional:
        return
    columns = request.columns
    needed = (*columns.times[:1], *columns.required) if request.partial else columns.names
    if missing := [name for name in needed if name not in chosen]:
        raise MissingColumnsError(no_such_column(missing, list(filter(str.strip, present))), missing)


def select(present: Sequence[str], request: Request) -> dict[str, int]:
    chosen = choose(present, request)
    derivable = [name for name in request.columns.names if derived.sources(name, list(chosen))]
    require([*chosen, *derivable], present, request)
    return chosen
