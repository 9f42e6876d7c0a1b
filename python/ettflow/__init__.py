"""Find sequences in event streams: by example, by learning what is normal, or by rule."""

from ettflow import files, signals
from ettflow.classifiers import Bins, Joined
from ettflow.detector import Detector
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
from ettflow.loading import load, loads
from ettflow.options import Decay
from ettflow.result import Result
from ettflow.rules import RuleResult, Rules
from ettflow.slicer import Slicer, Stream
from ettflow.steps import Carry, Changes, Keep, Lookup

__all__ = [
    "Bins",
    "Carry",
    "Changes",
    "DataError",
    "Decay",
    "Detector",
    "Error",
    "Joined",
    "Keep",
    "LateError",
    "LimitError",
    "Lookup",
    "ModelFileError",
    "OptionError",
    "Result",
    "RuleError",
    "RuleResult",
    "Rules",
    "SkippedRowsWarning",
    "Slicer",
    "Stream",
    "files",
    "load",
    "loads",
    "signals",
]
