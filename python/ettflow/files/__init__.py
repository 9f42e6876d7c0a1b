"""Logs in files, as people have them, and results written to files."""

from ettflow.files.log import Log, Slice
from ettflow.files.writers import Writer, write, writing

__all__ = ["Log", "Slice", "Writer", "write", "writing"]
