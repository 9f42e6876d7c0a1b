"""Which columns to read from a file, and as what."""

from dataclasses import dataclass, field, replace
from functools import cached_property

from ettflow.data.times import TimeReader


@dataclass(frozen=True)
class Columns:
    """The columns that the user named, by which a file's header is found and its cells are read."""

    text: tuple[str, ...] = ()
    """Ids, which stay as they are written."""
    times: tuple[str, ...] = ()
    """The time that orders the rows, and perhaps the time at which each ends."""
    other: tuple[str, ...] = ()
    """Columns whose types are inferred."""
    reader: TimeReader = field(default_factory=TimeReader)
    all: bool = False
    """Whether the columns that are not named are read too."""
    key: tuple[str, ...] = ()
    """Those of `text` that form the key: a file may run newest-first within each."""
    optional: bool = False
    """Whether a file may lack any of them, as when a user's callable may be the one to make them."""
    required: tuple[str, ...] = ()
    """Those that a file must have even where it may lack others."""
    keeps_names: bool = False
    """Whether a column stays text if a number would respell any of its cells, as it would `1.10`."""
    pattern: str | None = None
    """With one, a text file is a raw log, whose columns are the pattern's groups and the line as `value`."""
    written_time: str | None = None
    """The name of a further column, in which the first of `times` stays as it is written."""

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*self.key, *self.text, *self.times, *self.other)))

    @cached_property
    def with_all(self) -> "Columns":
        return replace(self, all=True)
