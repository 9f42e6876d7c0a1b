"""Finding the columns that the user named among those that a file has."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ettflow._core import find_column, folded, no_such_column
from ettflow.data.arrays import Mask
from ettflow.data.files.source import Request
from ettflow.errors import DataError
from ettflow.support.wording import listed

ROWS_SEARCHED = 200


@dataclass(frozen=True)
class Header:
    """The row of a grid that is likeliest to be its header."""

    row: int
    cells: Sequence[str]
    found: int
    """How many of the named columns it holds."""

    @classmethod
    def find(cls, rows: Sequence[Sequence[str]], names: Iterable[str]) -> "Header":
        """The first row that holds most of `names`, or failing any, that is too wide for a title."""
        wanted = [folded(name) for name in names]
        found = [sum(map({folded(cell) for cell in row}.__contains__, wanted)) for row in rows]
        if any(found):
            row = found.index(max(found))
            return cls(row, rows[row], found[row])
        widths = [sum(bool(cell.strip()) for cell in row) for row in rows]
        usual = np.median([width for width in widths if width] or [0])
        return next((cls(row, rows[row], 0) for row, width in enumerate(widths) if width > usual / 2), _NONE)

    def is_data(self, cells: pa.Table, positions: dict[str, int]) -> Mask:
        """Which rows are not the header again, as in exports that were joined end to end."""
        if len(positions) < 2:
            return np.ones(cells.num_rows, bool)
        same = (pc.equal(cells[name], self.cells[position]) for name, position in positions.items())
        return ~np.asarray(reduce(pc.and_, same).fill_null(False))


_NONE = Header(0, (), 0)


def choose(present: Sequence[str], request: Request) -> dict[str, int]:
    """The position of each column to read, by the name that it will have. Those not present are left out."""
    chosen: dict[str, int] = {}
    stripped = [cell.strip() for cell in present]
    for name in request.columns.names:
        matches = find_column(name, stripped)
        if len(matches) > 1:
            raise DataError(f"{name!r} could be any of the columns {listed(present[at] for at in matches)}")
        if matches:
            chosen[name] = matches[0]
    if request.columns.all or not request.columns.names:
        taken = set(chosen.values())
        for position, name in enumerate(stripped):
            if position not in taken and name:
                chosen[f"{name} ({position + 1})" if name in chosen else name] = position
    return dict(sorted(chosen.items(), key=lambda item: item[1]))


def require(chosen: Iterable[str], present: Iterable[str], request: Request) -> None:
    """Refuses a file that lacks a named column. One stream of several needs only its time."""
    if request.columns.optional:
        return
    needed = request.columns.times[:1] if request.partial else request.columns.names
    if missing := [name for name in needed if name not in set(chosen)]:
        raise DataError(no_such_column(missing, list(filter(str.strip, present))))


def select(present: Sequence[str], request: Request) -> dict[str, int]:
    chosen = choose(present, request)
    require(chosen, present, request)
    return chosen
