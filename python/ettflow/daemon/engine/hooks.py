"""Users' Python classifiers and preprocessors."""

import errno
import sys
import threading
import traceback
import types
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import pyarrow as pa

from ettflow.daemon.engine.watch import Watch
from ettflow.daemon.system.logs import log
from ettflow.errors import Error, OptionError
from ettflow.shaping.hooks import Given, Hook, Made

# What the process or the machine has run out of, whichever event is at hand.
_SHORTAGES = (errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.ENOSPC, errno.EDQUOT)


class HookError(Error):
    """A hook raised."""


class WatchedHook(Hook):
    """Nothing that it raises stops the daemon.

    A fault in saving or restoring is logged, as raising it would stop every checkpoint or start.
    """

    def __init__(self, function: Any, reference: str, watch: Watch) -> None:
        super().__init__(function, reference)
        self._watch = watch
        self._state = super().snapshot() if self.has_state else b""

    def join(self, given: Given) -> Made:
        return self._patiently(super().join, given)

    def transform(self, given: Given) -> Made:
        return self._patiently(super().transform, given)

    def classify(self, given: Given) -> Made:
        return self._patiently(super().classify, given)

    def test(self, given: Given) -> Made:
        return self._patiently(super().test, given)

    def _patiently(self, call: Callable[[Given], Made], given: Given) -> Made:
        """A shortage is no event's fault, so it is waited out."""
        while True:
            try:
                made, self._watch.fault = call(given), None
                return made
            except Exception as error:
                if not (shortage := _shortage_behind(error)):
                    self._watch.fault = None
                    raise
                if not self._watch.fault:
                    log.error(
                        "%s cannot run, so events stay in the journal until it can: %s", self.name, shortage
                    )
                self._watch.fault = f"the hook {self.name} cannot run: {shortage}"
            threading.Event().wait(0.2)
            if self.has_state:
                self.restore(self._state)

    def run(self, function: Callable[..., Any], /, *arguments: object, **keywords: object) -> Any:
        with self._watch.over(self.name):
            try:
                return function(*arguments, **keywords)
            except BaseException as error:
                raise HookError(f"{self.name} raised {_described(error)}") from error

    def snapshot(self) -> bytes:
        try:
            self._state = super().snapshot()
        except Error as error:
            log.error("%s: its last good snapshot stands in: %s", self.name, error)
        return self._state

    def restore(self, snapshot: bytes) -> None:
        try:
            super().restore(snapshot)
            self._state = snapshot
        except HookError as error:
            log.error("%s: it goes on without its saved state: %s", self.name, error)


def load(reference: str, folder: Path, watch: Watch) -> Hook:
    """The hook that "file.py:name" names. The file is run anew for each use, so that no two share state."""
    file, _, name = reference.rpartition(":")
    if not file.endswith(".py"):
        raise OptionError(f"a hook is named like 'hooks.py:classify', not {reference!r}")
    path = folder / file
    module = sys.modules[f"ettflow_hook_{path.stem}"] = types.ModuleType(f"ettflow_hook_{path.stem}")
    module.__file__ = str(path)
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    _prepare_arrow()
    try:
        watch.loaded(reference, path.stat().st_mtime_ns)
        with watch.over(reference):
            exec(compile(path.read_bytes(), path, "exec"), vars(module))
            if not hasattr(module, name):
                raise AttributeError(f"{file} has no attribute {name!r}")
            found = getattr(module, name)
            function = found() if isinstance(found, type) else found
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        raise OptionError(f"the hook {reference} cannot be loaded: {_described(error)}") from error
    if not callable(function):
        raise OptionError(f"the hook {reference} is not callable")
    if hasattr(function, "snapshot") != hasattr(function, "restore"):
        raise OptionError(f"the hook {reference} must have both snapshot() and restore(bytes), or neither")
    try:
        return WatchedHook(function, reference, watch)
    except HookError as error:
        raise OptionError(str(error)) from error


def _shortage_behind(error: BaseException | None) -> OSError | None:
    while error:
        if isinstance(error, OSError) and error.errno in _SHORTAGES:
            return error
        error = error.__cause__ or error.__context__
    return None


def _described(error: BaseException) -> str:
    frames = traceback.extract_tb(error.__traceback__)[1:]
    line = f" (line {frames[0].lineno})" if frames and frames[0].filename.endswith(".py") else ""
    return f"{type(error).__name__}: {error}{line}"


class _NoPandas:
    def find_spec(self, name: str, *_: object) -> None:
        if name == "pandas":
            raise ImportError


@cache
def _prepare_arrow() -> None:
    # pyarrow imports pandas (45 MB) at its first conversion, if it can. A hook may still ask for it.
    sys.meta_path.insert(0, _NoPandas())
    try:
        pa.scalar(0)
    finally:
        del sys.meta_path[0]
    # One allocator for Arrow, Rust and SQLite, so that each can use what another has freed.
    pa.set_memory_pool(pa.system_memory_pool())
