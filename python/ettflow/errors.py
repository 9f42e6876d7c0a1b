"""Everything that ettflow raises or warns of."""


class Error(Exception):
    """The base of ettflow's errors. A call that raises one leaves its object as it was."""


class OptionError(Error, ValueError):
    """An option or argument has a value that cannot be used."""


class DataError(Error, ValueError):
    """The input cannot be read: a missing column, a wrong type, or a bad value."""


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
