"""The way from raw rows to symbols: the slicer, steps, classifiers and users' own code."""

from ettflow.shaping.classifiers import Bins, Joined, TimeOfDay
from ettflow.shaping.slicer import Slicer, Stream
from ettflow.shaping.steps import Carry, Changes, Keep, Lookup, Pattern, Pivot, Runs, Template, Unpivot

__all__ = [
    "Bins",
    "Carry",
    "Changes",
    "Joined",
    "Keep",
    "Lookup",
    "Pattern",
    "Pivot",
    "Runs",
    "Slicer",
    "Stream",
    "Template",
    "TimeOfDay",
    "Unpivot",
]
