"""Logging that a flood of bad events cannot flood."""

import logging
import sys
import time
from dataclasses import dataclass

from ettflow.support.wording import printable

log = logging.getLogger("ettflow.daemon")


@dataclass
class _Minute:
    began: float
    lines: int = 0


class RateLimit(logging.Filter):
    """Lets through a few warnings a minute of each wording and subject.

    The subject is the first argument, unless the record was given one as `extra`.
    """

    LINES = 10
    SUBJECTS = 1000

    def __init__(self) -> None:
        super().__init__()
        self._minutes: dict[str, _Minute] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        if record.levelno < logging.WARNING:
            return True
        if len(self._minutes) > self.SUBJECTS:
            self._minutes.clear()
        subject = (
            record.args[:1] if isinstance(record.args, tuple) and record.name.startswith(log.name) else ()
        )
        now = time.monotonic()
        minute = self._minutes.setdefault(f"{record.msg}{getattr(record, 'subject', subject)}", _Minute(now))
        if now - minute.began >= 60:
            if minute.lines > self.LINES:
                record.msg = f"{record.msg} (and {minute.lines - self.LINES} more like this before it)"
            minute.began, minute.lines = now, 0
        minute.lines += 1
        return minute.lines <= self.LINES


class _Formatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        return "\n    ".join(map(printable, super().formatMessage(record).split("\n")))


def start(level: int = logging.INFO) -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.addFilter(RateLimit())
    handler.setFormatter(_Formatter("%(asctime)s %(levelname)s %(message)s"))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    log.setLevel(level)
    logging.raiseExceptions = False  # the log may lie on the disk that is full
    # aiohttp quotes requests that it cannot parse, headers and all, and aiomqtt repeats what we say.
    for name in ("aiohttp.server", "mqtt"):
        logging.getLogger(name).disabled = True
