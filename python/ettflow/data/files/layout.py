"""The rows of a grid that are no events: units under the header, and the tops of exports joined below it."""

import re
from collections.abc import Sequence
from itertools import takewhile, zip_longest

import pyarrow as pa

from ettflow._core import folded
from ettflow.data.derived import sources
from ettflow.data.files import headers
from ettflow.data.files.headers import Header
from ettflow.data.files.source import Request
from ettflow.errors import DataError
from ettflow.support.wording import counted, quoted

Row = Sequence[str]

_MOST_UNIT_ROWS, _ROWS_COMPARED = 4, 30
_NUMBER_OR_TIME = re.compile(r"^\s*[-+]?[.,]?\d[\d.,\s]*$|\d[-/.:]\d|\d{4}")


class Layout:
    """The columns of the export that is being read, and what is known of the rows around its header."""

    def __init__(self, rows: Sequence[Row], header: Header, request: Request, unit: str) -> None:
        self._request, self._unit = request, unit
        self._names: set[str] = set()
        self.positions: dict[str, int] = {}
        self.spellings: set[str] = set()
        """A row with none of these cells is no header."""
        self._adopt(header.cells)
        above, below = rows[: header.row], rows[header.row + 1 :][:_ROWS_COMPARED]
        self._titles = {_filled(row) for row in above} - {()}
        self._openings = {title[0] for title in self._titles}
        self._shapes = {(title[:1], len(title)) for title in self._titles}
        self.has_annotations = any(opening.startswith("#") for opening in self._openings)
        own = takewhile(lambda row: not self.is_header(row), filter(_filled, below))
        self._units = self._units_due = self._count_units(
            [row for row in own if not self.opens_as_title(row)]
        )
        self.is_bare = not self._titles and not self._units
        """Whether an export of this kind has nothing at its top but its header."""
        if self._units:
            first = quoted(", ".join(next(filter(None, map(_filled, below)))))
            request.note(f"passed over {counted(self._units, 'row')} of units under the header: {first}")
        if lacking := next((row for row in above if headers.held(row, request.columns.names)[1] > 1), None):
            request.note(
                f"passed over {counted(len(above), 'row')} above the header, though "
                f"{quoted(', '.join(lacking))} has some of the named columns"
            )

    @property
    def expects_units(self) -> bool:
        return self._units_due > 0

    def places_of(self, names: Sequence[str]) -> set[int]:
        """The positions of the columns that give these names."""
        chosen = list(self.positions)
        return {self.positions[chosen[at]] for name in names for at, _ in sources(name, chosen)}

    def is_header(self, row: Row) -> bool:
        """Whether it has all the named columns or mostly known ones, and nothing new that is like a value."""
        if self.spellings.isdisjoint(row):
            return False
        cells = set(map(folded, _filled(row)))
        new, names = cells - self._names, self._request.columns.names
        if len(cells) - len(new) < 2 or any(map(_NUMBER_OR_TIME.search, new)):
            return False
        return 2 * len(new) < len(cells) or headers.held(row, names)[0] == len(names) > 1

    def begin(self, header: Row, place: int) -> None:
        """Goes on to an export with this header."""
        self._units_due = self._units
        try:
            if list(header) != self.cells:
                self._adopt(header)
        except DataError as error:
            raise DataError(f"{self._unit} {place} is the header of another export, where {error}") from None

    def passes_over(self, row: Row) -> bool:
        """Whether this, the next row that is not empty, holds units, a title again, or an annotation."""
        if self._units_due and not any(map(_NUMBER_OR_TIME.search, row)):
            self._units_due -= 1
            return True
        self._units_due = 0
        return self._is_title_again(row)

    def opens_as_title(self, row: Row) -> bool:
        return bool(self._openings) and next(filter(None, map(str.strip, row)), "") in self._openings

    def is_title(self, row: Row) -> bool:
        """For a row just above a header. It has one cell, or is like a title of the first export."""
        cells = _filled(row)
        is_alike = len(cells) < len(self.cells) and (cells[:1], len(cells)) in self._shapes
        return len(cells) == 1 < len(self.positions) or is_alike or self._is_title_again(row)

    def _is_title_again(self, row: Row) -> bool:
        return self.opens_as_title(row) and (row[0].startswith("#") or _filled(row) in self._titles)

    def _adopt(self, header: Row) -> None:
        chosen = headers.select(header, self._request)
        # A column keeps the name that it had in the export before, in whatever case this one spells it.
        earlier = {folded(name): name for name in self.positions if name not in chosen}
        self.positions = {
            name if name in self.positions else earlier.pop(folded(name), name): at
            for name, at in chosen.items()
        }
        self.cells = list(header)
        self._names.update(map(folded, _filled(header)))
        for name in filter(str.strip, (*header, *self._request.columns.names)):
            for word in (name.strip(), name.strip().replace("_", " "), name.strip().replace(" ", "_")):
                self.spellings.update((name, word, word.lower(), word.upper(), word.title()))
        self.spelled = pa.array(self.spellings, pa.string())
        """The same, for Arrow."""

    def _count_units(self, rows: list[Row]) -> int:
        """Units are words above numbers and times, in rows that share no value with those below."""
        wordy = list(takewhile(lambda row: not any(map(_NUMBER_OR_TIME.search, row)), rows))
        if not 0 < len(wordy) <= _MOST_UNIT_ROWS:
            return 0
        columns = [_filled(column) for column in zip_longest(*rows[len(wordy) :], fillvalue="")]
        valued = {
            at
            for at, cells in enumerate(columns)
            if 2 * sum(bool(_NUMBER_OR_TIME.search(cell)) for cell in cells) > len(cells)
        }
        named = self.places_of(self._request.columns.names) or set(range(len(columns)))
        times = valued & self.places_of(self._request.columns.times[:1])

        def is_units(row: Row) -> bool:
            words = {at: cell.strip() for at, cell in enumerate(row) if cell.strip(" -")}
            if any(at < len(columns) and words[at] in columns[at] for at in named & words.keys()):
                return False
            # With no time to tell by, a word above text may be an event's.
            return bool(times & words.keys()) or (len(valued) > 1 and words.keys() <= valued)

        return len(list(takewhile(is_units, wordy)))


def _filled(cells: Row) -> tuple[str, ...]:
    return tuple(filter(None, map(str.strip, cells)))
