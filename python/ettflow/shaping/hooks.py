"""A user's callable, as the core calls it. rust/bindings/src/hooks.rs has the other side."""

from collections.abc import Callable, Mapping
from typing import Any, Protocol, runtime_checkable

import pyarrow as pa

from ettflow import tables
from ettflow.data.arrays import alone, selectable, to_batch
from ettflow.data.frames import to_array
from ettflow.errors import DataError, OptionError

Given = list[tuple[str, pa.Table]]
Made = list[tuple[str, pa.RecordBatch]]


@runtime_checkable
class Stateful(Protocol):
    """A callable whose state is saved with the model, and rolled back when a call fails."""

    def snapshot(self) -> bytes: ...
    def restore(self, snapshot: bytes, /) -> None: ...


def name_of(function: object) -> str:
    return str(getattr(function, "__qualname__", type(function).__qualname__))


class Hook:
    """It has a method for each role that a callable may play."""

    def __init__(self, function: Any, name: str, keywords: Mapping[str, Any] | None = None) -> None:
        self.function, self.name, self._keywords = function, name, keywords or {}
        self.has_state = isinstance(function, Stateful)

    def join(self, given: Given) -> Made:
        streams = {name: selectable(table) for name, table in given}
        return self._streams(
            self._call(streams, f"in preprocess, given a dict of the streams {list(streams)}")
        )

    def transform(self, given: Given) -> Made:
        return self._streams(self._call(selectable(given[0][1]), "in preprocess, given a pyarrow table"))

    def classify(self, given: Given) -> Made:
        return self._column(given[0][1], "classifier", "symbol")

    def test(self, given: Given) -> Made:
        return self._column(given[0][1], "condition", "boolean")

    def snapshot(self) -> bytes:
        if not isinstance(state := self.run(self.function.snapshot), bytes):
            raise OptionError(f"{self.name}.snapshot() must give bytes, not {type(state).__name__}")
        return state

    def restore(self, snapshot: bytes) -> None:
        self.run(self.function.restore, snapshot)

    def run(self, function: Callable[..., Any], /, *arguments: object, **keywords: object) -> Any:
        """All of the user's code runs through here."""
        return function(*arguments, **keywords)

    def _call(self, given: object, where: str) -> Any:
        try:
            return self.run(self.function, given, **self._keywords)
        except Exception as error:
            error.add_note(f"Raised by {self.name} {where}.")
            raise

    def _streams(self, made: Any) -> Made:
        try:
            return [(name, to_batch(table)) for name, table in tables.to_streams(made).items()]
        except DataError as error:
            raise DataError(f"{self.name} in preprocess must give a table: {error}") from None

    def _column(self, table: pa.Table, role: str, item: str) -> Made:
        made = self._call(selectable(table), f"as a {role}, given a pyarrow table of {len(table)} rows")
        is_table = isinstance(made, Mapping) or len(getattr(made, "shape", ())) > 1
        if is_table or isinstance(made, str | bytes | pa.Scalar) or not hasattr(made, "__iter__"):
            raise DataError(f"the {role} {self.name} must give a column, not a {type(made).__name__}")
        if len(column := to_array(made)) != len(table):
            raise DataError(f"the {role} {self.name} gave {len(column)} {item}s for {len(table)} rows")
        return [("", alone(column, item if role == "classifier" else f"the {role} {self.name}"))]
