"""Find sequences in event streams: by example, by learning what is normal, or by rule."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ettflow.errors import (
    DataError,
    Error,
    LateError,
    LimitError,
    MemorisingWarning,
    ModelFileError,
    OptionError,
    ReadingWarning,
    RuleError,
    SkippedRowsWarning,
)

if TYPE_CHECKING:
    from ettflow import files, signals, tables
    from ettflow.engines import Decay, Detector, Found, Result, RuleResult, Rules, load, loads, mine
    from ettflow.reports import Report, report
    from ettflow.shaping import (
        Bins,
        Carry,
        Changes,
        Joined,
        Keep,
        Lookup,
        Pattern,
        Pivot,
        Runs,
        Slicer,
        Stream,
        Template,
        TimeOfDay,
        Unpivot,
    )

__all__ = [
    "Bins",
    "Carry",
    "Changes",
    "DataError",
    "Decay",
    "Detector",
    "Error",
    "Found",
    "Joined",
    "Keep",
    "LateError",
    "LimitError",
    "Lookup",
    "MemorisingWarning",
    "ModelFileError",
    "OptionError",
    "Pattern",
    "Pivot",
    "ReadingWarning",
    "Report",
    "Result",
    "RuleError",
    "RuleResult",
    "Rules",
    "Runs",
    "SkippedRowsWarning",
    "Slicer",
    "Stream",
    "Template",
    "TimeOfDay",
    "Unpivot",
    "files",
    "load",
    "loads",
    "mine",
    "report",
    "signals",
    "tables",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        """Loads a name on first use, since pyarrow and NumPy would more than double the daemon's memory."""
        if name in ("files", "signals", "tables"):
            return import_module(f"ettflow.{name}")
        packages = ("ettflow.shaping", "ettflow.engines", "ettflow.reports")
        for package in map(import_module, packages if name in __all__ else ()):
            if name in package.__all__:
                return globals().setdefault(name, getattr(package, name))
        raise AttributeError(f"module 'ettflow' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
