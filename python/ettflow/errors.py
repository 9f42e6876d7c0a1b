"""Everything that ettflow raises or warns of."""


class Error(Exception):
    """The base of ettflow's errors. A call that raises one leaves its object as it was."""


class OptionError(Error, ValueError):
    """An option or argument has a value that cannot be used."""


class DataError(Error, ValueError):
    """The input cannot be read: a missing column, a wrong type, or a bad value."""


class CellError(DataError):
    """One value cannot be used. `row` counts from 0, as the `row` of a result does."""

    def __init__(
        self, column: str, row: int, quote: str, problem: str, stream: str = "", is_traced: bool = True
    ) -> None:
        super().__init__(column, row, quote, problem, stream, is_traced)
        self.column, self.row, self.quote, self.problem, self.stream = column, row, quote, problem, stream
        self.is_traced = is_traced
        """Whether the row is one of the input, and not of what a user's callable made of it."""

    def __str__(self) -> str:
        return (f"stream {self.stream!r}: " if self.stream else "") + self.at(f"row {self.row}")

    def at(self, place: str) -> str:
        """The message, with the row's place in other words, such as its line in a file."""
        return f"column {self.column!r}, {place}: {self.quote} {self.problem}"


class LateError(DataError):
    """An event is earlier than one that has already been handled."""


class LimitError(Error):
    """A stated, adjustable limit has been reached."""


class ModelFileError(Error, ValueError):
    """Saved state is cut, corrupted, of another kind, or from a newer release."""


class RuleError(Error, ValueError):
    """The text of a rule or an expression is wrong."""


class SkippedRowsWarning(UserWarning):
    """Rows with no key, symbol or time were left out."""


class ReadingWarning(UserWarning):
    """Part of a file was passed over, or was read in a way that its user may not expect."""


class MemorisingWarning(UserWarning):
    """Nearly every sequence that was learned with a label occurs only once."""
