"""The way from raw rows to symbols: the slicer, steps, classifiers and users' own code."""

from ettflow.shaping.classifiers import Bins, Joined
from ettflow.shaping.slicer import Slicer, Stream
from ettflow.shaping.steps import Carry, Changes, Keep, Lookup

__all__ = ["Bins", "Carry", "Changes", "Joined", "Keep", "Lookup", "Slicer", "Stream"]
