"""Users' Python classifiers and preprocessors."""

import sys
import time
import traceback
import types
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ettflow.daemon.engine.outputs import PAYLOAD, TOPIC
from ettflow.daemon.logs import log
from ettflow.errors import Error, OptionError
from ettflow.preprocess import Stateful

# Not "007", nor more digits than a float holds: those are ids.
_NUMBER = r"^[+-]?(0|[1-9]\d{0,14})(\.\d+)?([eE][+-]?\d{1,3})?$"


class HookError(Error):
    """A hook raised."""


class Watch:
    """Which hook is running, and since when, for another thread to notice one that hangs."""

    running: tuple[str, float] | None = None


class Hook:
    """Calls a user's function with columns of numbers where the stream has text that spells them."""

    def __init__(
        self, reference: str, function: Callable[[Any], Any], text: Collection[str], watch: Watch
    ) -> None:
        self.__qualname__ = reference
        self._function, self._text, self._watch = function, text, watch

    def __call__(self, given: pa.Table | Mapping[str, pa.Table]) -> Any:
        if isinstance(given, Mapping):
            return self._run(self._function, {name: self._typed(table) for name, table in given.items()})
        return self._run(self._function, self._typed(given))

    def _run(self, function: Callable[..., Any], *arguments: object) -> Any:
        self._watch.running = self.__qualname__, time.monotonic()
        try:
            return function(*arguments)
        except (Exception, SystemExit) as error:
            raise HookError(f"{self.__qualname__} raised {_described(error)}") from error
        finally:
            self._watch.running = None

    def _typed(self, table: pa.Table) -> pa.Table:
        columns = [(name, table[name]) for name in table.column_names if name not in (PAYLOAD, TOPIC)]
        return pa.table({name: column if name in self._text else _typed(column) for name, column in columns})


class StatefulHook(Hook):
    """A fault in saving or restoring is logged, as raising it would stop every checkpoint or start."""

    _function: Any

    def __init__(self, reference: str, function: Any, text: Collection[str], watch: Watch) -> None:
        super().__init__(reference, function, text, watch)
        self._state = self._snapshot()

    def _snapshot(self) -> bytes:
        if not isinstance(state := self._run(self._function.snapshot), bytes):
            raise HookError(f"{self.__qualname__}: snapshot() must give bytes, not {type(state).__name__}")
        return state

    def snapshot(self) -> bytes:
        try:
            self._state = self._snapshot()
        except HookError as error:
            log.error("%s: its last good snapshot stands in: %s", self.__qualname__, error)
        return self._state

    def restore(self, snapshot: bytes, /) -> None:
        try:
            self._run(self._function.restore, snapshot)
        except HookError as error:
            log.error("%s: it goes on without its saved state: %s", self.__qualname__, error)


def load(reference: str, folder: Path, text: Collection[str], watch: Watch) -> Hook:
    """The hook that "file.py:name" names. The file is run anew for each use, so that no two share state."""
    file, _, name = reference.rpartition(":")
    if not file.endswith(".py"):
        raise OptionError(f"a hook is named like 'hooks.py:classify', not {reference!r}")
    path = folder / file
    module = sys.modules[f"ettflow_hook_{path.stem}"] = types.ModuleType(f"ettflow_hook_{path.stem}")
    module.__file__ = str(path)
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    watch.running = reference, time.monotonic()
    try:
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
        found = getattr(module, name)
        function = found() if isinstance(found, type) else found
    except (Exception, SystemExit) as error:
        raise OptionError(f"the hook {reference} cannot be loaded: {_described(error)}") from error
    finally:
        watch.running = None
    if not callable(function):
        raise OptionError(f"the hook {reference} is not callable")
    if hasattr(function, "snapshot") != hasattr(function, "restore"):
        raise OptionError(f"the hook {reference} must have both snapshot() and restore(bytes), or neither")
    return (StatefulHook if isinstance(function, Stateful) else Hook)(reference, function, text, watch)


def _described(error: BaseException) -> str:
    frames = traceback.extract_tb(error.__traceback__)[1:]
    line = f" (line {frames[0].lineno})" if frames and frames[0].filename.endswith(".py") else ""
    return f"{type(error).__name__}: {error}{line}"


def _typed(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if column.type != pa.string():
        return column
    if column.null_count == len(column):  # the null type compares with numbers and with text alike
        return pa.chunked_array([pa.nulls(len(column))])
    if pc.all(pc.match_substring_regex(column, _NUMBER)).as_py():
        return column.cast(pa.float64())
    return (
        column.cast(pa.bool_())
        if pc.all(pc.match_substring_regex(column, "^(true|false)$")).as_py()
        else column
    )
