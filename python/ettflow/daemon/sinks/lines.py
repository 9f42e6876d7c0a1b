"""A line for each alert, in a file or on standard output."""

import asyncio
import json
import os
import stat
import sys
from collections.abc import AsyncIterator, Callable, Sequence
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from queue import SimpleQueue
from threading import Thread
from typing import Annotated, BinaryIO

from ettflow.daemon.mqtt.connection import Broker
from ettflow.daemon.settings.values import File, one_of
from ettflow.daemon.sinks.base import Send, Sink, UnavailableError
from ettflow.support.atomic import flush
from ettflow.support.wording import printable

_ALERT_START = b'{"id": "'
_LONGEST_TORN_LINE = 2**16


@dataclass(kw_only=True)
class FileSink(Sink):
    path: File

    def connect(self, name: str, broker: Broker | None) -> AbstractAsyncContextManager[Send]:
        return _lines(lambda lines: _append(self.path, lines))


@dataclass(kw_only=True)
class StdoutSink(Sink):
    format: Annotated[str, one_of("json", "text")] = "json"

    def connect(self, name: str, broker: Broker | None) -> AbstractAsyncContextManager[Send]:
        return _lines(_print, _readable if self.format == "text" else str)


@asynccontextmanager
async def _lines(write: Callable[[bytes], None], line: Callable[[str], str] = str) -> AsyncIterator[Send]:
    due: SimpleQueue[tuple[bytes, Future[None]] | None] = SimpleQueue()

    def work() -> None:
        for lines, outcome in iter(due.get, None):
            if outcome.set_running_or_notify_cancel():
                try:
                    write(lines)
                    outcome.set_result(None)
                except Exception as error:
                    outcome.set_exception(UnavailableError(str(error)))

    async def send(alerts: Sequence[str]) -> list[None]:
        outcome: Future[None] = Future()
        due.put(("\n".join([*map(line, alerts), ""]).encode(), outcome))
        await asyncio.wrap_future(outcome)
        return [None] * len(alerts)

    # A thread of its own, so that a full pipe or a dead mount cannot hold up our exit.
    Thread(target=work, name="sink", daemon=True).start()
    try:
        yield send
    finally:
        due.put(None)


def _readable(alert: str) -> str:
    return printable("{time:.19}Z  {source:<10} {output:<12} {message}".format_map(json.loads(alert)))


def _print(lines: bytes) -> None:
    while lines:
        lines = lines[os.write(sys.stdout.fileno(), lines) :]


def _append(path: Path, lines: bytes) -> None:
    """The file is opened each time, so it may be rotated at any moment."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as file:
        regular = stat.S_ISREG(os.fstat(file.fileno()).st_mode)
        if regular:
            _mend_last_line(path, file)
        file.write(lines)
        file.flush()
        if regular:
            flush(file.fileno())


def _mend_last_line(path: Path, file: BinaryIO) -> None:
    """An alert that a crash tore is about to be written again. Anybody else's text is kept."""
    with path.open("rb") as reader:
        reader.seek(max(file.tell() - _LONGEST_TORN_LINE, 0))
        torn = reader.read().rpartition(b"\n")[2]
    if torn and _ALERT_START.startswith(torn[: len(_ALERT_START)]) and not torn.endswith(b"}}"):
        file.truncate(file.tell() - len(torn))
    elif torn:
        file.write(b"\n")
