"""Find sequences in event streams."""

from ettflow.errors import (
    DataError,
    Error,
    LateError,
    LimitError,
    ModelFileError,
    OptionError,
    RuleError,
    SkippedRowsWarning,
)

__all__ = [
    "DataError",
    "Error",
    "LateError",
    "LimitError",
    "ModelFileError",
    "OptionError",
    "RuleError",
    "SkippedRowsWarning",
]
