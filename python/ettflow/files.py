"""Logs in files, as people have them, and results written to files."""

from ettflow.data.files.log import Log, Slice
from ettflow.data.files.writers import Writer, write, writing

__all__ = ["Log", "Slice", "Writer", "write", "writing"]
