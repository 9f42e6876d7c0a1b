"""A line for each alert, in a file or on standard output."""

import json
import os
import stat
import sys
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, BinaryIO

from ettflow.daemon.mqtt.connection import Broker
from ettflow.daemon.settings.values import File, one_of
from ettflow.daemon.sinks.base import Outlet, Send, UnavailableError
from ettflow.daemon.system.threads import own_thread
from ettflow.support.atomic import flush
from ettflow.support.wording import printable

ALERT_START = b'{"id": "'
_LONGEST_TORN_LINE = 2**16


@dataclass(kw_only=True)
class FileSink(Outlet):
    path: File

    def connect(self, name: str, broker: Broker | None) -> AbstractAsyncContextManager[Send]:
        return _lines(lambda lines: _append(self.path, lines))


@dataclass(kw_only=True)
class StdoutSink(Outlet):
    format: Annotated[str, one_of("json", "text")] = "json"

    def connect(self, name: str, broker: Broker | None) -> AbstractAsyncContextManager[Send]:
        return _lines(_print, readable if self.format == "text" else str)


@asynccontextmanager
async def _lines(write: Callable[[bytes], None], line: Callable[[str], str] = str) -> AsyncIterator[Send]:
    async def send(alerts: Sequence[str]) -> list[None]:
        lines = "\n".join([*map(line, alerts), ""]).encode()
        try:
            await run(lambda: write(lines))
        except Exception as error:
            raise UnavailableError(str(error)) from None
        return [None] * len(alerts)

    with own_thread("sink") as run:
        yield send


def readable(alert: str) -> str:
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
    if torn and ALERT_START.startswith(torn[: len(ALERT_START)]) and not torn.endswith(b"}}"):
        file.truncate(file.tell() - len(torn))
    elif torn:
        file.write(b"\n")
