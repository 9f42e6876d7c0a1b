"""What every built-in step offers."""

from collections.abc import Sequence
from typing import Any, ClassVar

import pyarrow as pa

from ettflow import tables
from ettflow.classifiers import column_name
from ettflow.errors import OptionError

Names = str | Sequence[str]
"""One column, or several."""


class Step:
    """A table-to-table step that is saved with its model. A call that raises leaves its state as it was.

    A step takes rows in the order given, and how they are cut into calls does not change its output.
    """

    kind: ClassVar[str]
    """Its "type" in model files and in the daemon's configuration."""
    key: tuple[str, ...] | None = None
    """The columns by which its state is split: () for one state over all rows, None for no state."""
    reads: tuple[str, ...] = ()
    """The columns that it needs."""
    writes: tuple[str, ...] = ()
    """The columns that it adds or replaces."""
    clock: int | None = None
    """The time, in nanoseconds, of the latest row given to it. Whoever knows that sets it, for `forget`."""

    @property
    def ids(self) -> tuple[str, ...]:
        """Those of `reads` that it takes as text, so that a file's "007" must not become 7."""
        return self.key or ()

    def __call__(self, data: tables.Data) -> pa.Table:
        if not isinstance(data, pa.Table):
            data = tables.to_table(data, tables.Columns(text=self.ids, all=True))
        return self.apply(tables.selectable(data))

    def apply(self, table: pa.Table) -> pa.Table:
        raise NotImplementedError

    def options(self) -> dict[str, Any]:
        """The constructor's arguments, as JSON data."""
        raise NotImplementedError

    def snapshot(self) -> bytes:
        """Its state, for `restore`."""
        return b""

    def restore(self, snapshot: bytes) -> None:
        """Goes on from the snapshot of a step with the same options."""

    def undo(self) -> None:
        """Takes back the latest call, at a cost in proportion to that call's rows."""

    def forget(self, before: int) -> int:
        """Frees the keys that were last seen when `clock` was below `before`, and gives their number."""
        return 0

    def __reduce__(self) -> tuple[Any, ...]:
        return _revived, (type(self), self.options(), self.snapshot())

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{k}={v!r}' for k, v in self.options().items())})"


def column_names(names: Names | None, option: str) -> tuple[str, ...]:
    """An option that names no column, one or several, as a tuple."""
    if names is None:
        return ()
    listed = tuple(
        column_name(name, option) for name in (names if isinstance(names, list | tuple) else [names])
    )
    if len(set(listed)) < len(listed):
        raise OptionError(f"{option} names a column twice: {tables.listed(listed)}")
    return listed


def _revived(kind: type[Step], options: dict[str, Any], snapshot: bytes) -> Step:
    step = kind(**options)
    step.restore(snapshot)
    return step
