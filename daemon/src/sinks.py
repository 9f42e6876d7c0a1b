"""Where alerts go. A sink says how many it took, or raises to say whether trying again can help."""

import asyncio
import json
import os
import stat
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from itertools import takewhile
from pathlib import Path
from threading import Thread
from typing import BinaryIO

import aiohttp
import aiomqtt

from ettflow.daemon import config, topics
from ettflow.daemon.backoff import Backoff
from ettflow.daemon.mqtt.connection import Broker
from ettflow.wording import printable

# Takes alerts as JSON, delivers the first one or more, and gives their number.
Send = Callable[[Sequence[str]], Awaitable[int]]

_ALERT_START = b'{"id": "'
_LONGEST_TORN_LINE = 2**16
_MAX_PUBLISHING = 20
# The answers that fault this one alert. Any other, such as 401 or 404, would meet every alert alike.
_REFUSALS = (400, 413, 422)
# Proxies give those answers in passing too. This many tries take three to six seconds.
_TRIES_WHEN_REFUSED = 7


class UnavailableError(Exception):
    """Worth trying again."""


class RefusedError(Exception):
    """The first alert will never be taken."""


def connect(name: str, options: config.Sink, broker: Broker | None) -> AbstractAsyncContextManager[Send]:
    match options:
        case config.FileSink():
            return _lines(lambda lines: _append(options.path, lines))
        case config.StdoutSink():
            return _lines(_print, _readable if options.format == "text" else str)
        case config.WebhookSink():
            return _webhook(options)
        case config.MqttSink():
            assert broker, "the configuration was checked"
            return _mqtt(name, options, broker)


@asynccontextmanager
async def _lines(write: Callable[[bytes], None], line: Callable[[str], str] = str) -> AsyncIterator[Send]:
    def attempt(lines: bytes, outcome: Future[None]) -> None:
        if outcome.set_running_or_notify_cancel():
            try:
                write(lines)
                outcome.set_result(None)
            except OSError as error:
                outcome.set_exception(UnavailableError(str(error)))

    async def send(alerts: Sequence[str]) -> int:
        # A thread of its own, so that a full pipe or a dead mount cannot hold up our exit.
        outcome: Future[None] = Future()
        Thread(
            target=attempt, args=("\n".join([*map(line, alerts), ""]).encode(), outcome), daemon=True
        ).start()
        await asyncio.wrap_future(outcome)
        return len(alerts)

    yield send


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
            os.fsync(file.fileno())


def _mend_last_line(path: Path, file: BinaryIO) -> None:
    """An alert that a crash tore is about to be written again. Anybody else's text is kept."""
    with path.open("rb") as reader:
        reader.seek(max(file.tell() - _LONGEST_TORN_LINE, 0))
        torn = reader.read().rpartition(b"\n")[2]
    if torn and _ALERT_START.startswith(torn[: len(_ALERT_START)]) and not torn.endswith(b"}}"):
        file.truncate(file.tell() - len(torn))
    elif torn:
        file.write(b"\n")


@asynccontextmanager
async def _webhook(options: config.WebhookSink) -> AsyncIterator[Send]:
    headers = {"Content-Type": "application/json"}
    if options.token:
        headers["Authorization"] = f"Bearer {options.token}"
    timeout = aiohttp.ClientTimeout(total=options.timeout / config.SECOND)

    async def post(alert: str) -> int:
        own = {"Idempotency-Key": json.loads(alert)["id"]}
        try:
            async with session.post(options.target, data=alert, headers=own, allow_redirects=False) as answer:
                return answer.status
        except aiohttp.ClientConnectorError as error:
            raise UnavailableError(f"no connection: {error.os_error}") from None
        except (aiohttp.ClientError, TimeoutError) as error:
            # Its text may quote the URL, which may be secret.
            raise UnavailableError(f"no answer: {type(error).__name__}") from None

    async def send(alerts: Sequence[str]) -> int:
        backoff, tries = Backoff(longest=5), 1
        while (status := await post(alerts[0])) in _REFUSALS:
            if tries == _TRIES_WHEN_REFUSED:
                raise RefusedError(f"it answered {status}, the last of {tries} refusals")
            tries += 1
            await backoff.wait()
        if not 200 <= status < 300:
            raise UnavailableError(f"it answered {status}")
        return 1

    async with aiohttp.ClientSession(headers=headers, timeout=timeout) as session:
        yield send


@asynccontextmanager
async def _mqtt(name: str, options: config.MqttSink, broker: Broker) -> AsyncIterator[Send]:
    template = topics.Template(options.topic)

    async def send(alerts: Sequence[str]) -> int:
        messages = ((template.fill(json.loads(alert)), alert) for alert in alerts[:_MAX_PUBLISHING])
        if not (fitting := list(takewhile(lambda message: connection.fits(*message), messages))):
            raise RefusedError("the broker takes no packet so large")
        published = await asyncio.gather(
            *(connection.publish(topic, alert, qos=1, retain=options.retain) for topic, alert in fitting),
            return_exceptions=True,
        )
        if fault := next(filter(None, published), connection.refusal):
            raise UnavailableError(str(fault))
        return len(published)

    try:
        async with broker.connect(suffix=f"-{name}") as connection:
            yield send
    except aiomqtt.MqttError as error:
        raise UnavailableError(str(error)) from None
