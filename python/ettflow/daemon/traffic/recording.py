"""Recordings: JSON lines, as `mosquitto_sub -F %j` or `%J` writes them. docs/trying.md lists their quirks."""

import base64
import heapq
import io
import json
import os
import re
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple

from ettflow.daemon.settings.values import SECOND
from ettflow.daemon.system.clock import iso
from ettflow.data.files.compression import copied, decompressed, head
from ettflow.errors import DataError, ReadingWarning
from ettflow.support.wording import counted

_EPOCH, _MICROSECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)
_LAST_TIME = 2**62
_LONGEST_LINE = 2**28
# A file that has this many bad lines before its first message is no recording.
_BAD_AT_FIRST = 20
_PROGRESS_EVERY = 4096
_CONTROL = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f]")
# A line of mosquitto_sub. Some builds escape neither the topic nor, with %J, a payload that is no JSON.
_START = '{"tst":'
_UNESCAPED = re.compile(
    r'\{"tst":("[^"]*"|\d+),"topic":"(.*?)","qos":\d,"retain":(\d),"payloadlen":(\d+),.*?"payload":(.*)', re.S
)


class Heard(NamedTuple):
    """A message, at its time of arrival in nanoseconds."""

    arrival: int
    topic: str
    payload: bytes
    retained: bool = False
    qos: int = 0
    after_outage: bool = False
    """Whether nobody was listening for a while before it."""


def line_of(message: Heard) -> bytes:
    fields: dict[str, object] = {
        "tst": iso(message.arrival),
        "topic": message.topic,
        "qos": message.qos,
        "retain": int(message.retained),
        "payloadlen": len(message.payload),
    }
    if message.after_outage:
        fields["after_outage"] = True
    text = message.payload.decode(errors="replace")
    if "\ufffd" in text or _CONTROL.search(text):
        fields["encoding"], text = "base64", base64.b64encode(message.payload).decode()
    return json.dumps(fields | {"payload": text}, separators=(",", ":")).encode() + b"\n"


def read(
    paths: Sequence[str], progress: Callable[[float], object] = lambda _: None, advice: str = ""
) -> Iterator[Heard]:
    """The messages of one or more files, by time. Nobody was listening between one file and the next.

    `advice` ends the error for a file that is no recording.
    """
    shares, begun = [0.0] * len(paths), set[int]()

    def of_file(number: int) -> Iterator[tuple[int, int, Heard]]:
        def advanced(share: float) -> None:
            shares[number] = share
            progress(sum(shares) / len(shares))

        for message in _messages(paths[number], advanced, advice):
            yield message.arrival, number, message
        begun.discard(number)

    for _, number, message in heapq.merge(*map(of_file, range(len(paths)))):
        yield message if begun else message._replace(after_outage=True)
        begun.add(number)


def _messages(path: str, progress: Callable[[float], object], advice: str) -> Iterator[Heard]:
    with ExitStack() as stack:
        file: IO[bytes] = sys.stdin.buffer if path == "-" else stack.enter_context(Path(path).open("rb"))
        if path == "-" or not file.seekable():
            file = stack.enter_context(copied(file))
        size, lines = max(os.fstat(file.fileno()).st_size, 1), _Lines(advice)
        content = stack.enter_context(decompressed(file, path, check=False))
        encoding = json.detect_encoding(head(content))
        # mosquitto_sub writes a binary payload's bytes as they are.
        text = stack.enter_context(io.TextIOWrapper(content, encoding, errors="surrogateescape"))
        for count, message in enumerate(lines.messages(iter(partial(text.readline, _LONGEST_LINE), ""))):
            if not count % _PROGRESS_EVERY:
                progress(file.tell() / size)
            yield message
    for loss in lines.losses():
        warnings.warn(f"{path}: {loss}", ReadingWarning, stacklevel=1)


class _Lines:
    """Reads one file's lines, and counts what is wrong with them."""

    def __init__(self, advice: str) -> None:
        self._advice = advice
        self._good = self._bad = self._blank = self._cut = 0
        self._first_fault, self._has_bare_json = "", False

    def messages(self, lines: Iterator[str]) -> Iterator[Heard]:
        for number, entry in self._entries(lines):
            try:
                message = self._message(entry)
            except KeyError as error:
                self._fail(f"line {number} has no {error}")
            except (ValueError, TypeError, OverflowError, RecursionError) as error:
                self._fail(f"line {number}: {error}")
            else:
                self._good += 1
                yield message
        if self._bad and not self._good:
            raise self._no_recording()

    def losses(self) -> Iterator[str]:
        if self._bad:
            yield f"passed over {counted(self._bad, 'line')} with no message, such as {self._first_fault}"
        if self._blank and self._has_bare_json:
            yield (
                f"it has {counted(self._blank, 'empty line')}, which mosquitto_sub -F %J writes in place "
                "of a message that is no JSON. ettflow record keeps those"
            )
        if self._cut:
            yield (
                f"mosquitto_sub has cut {counted(self._cut, 'binary payload')} short. "
                "ettflow record keeps those whole"
            )

    def _entries(self, lines: Iterator[str]) -> Iterator[tuple[int, str]]:
        """An unescaped payload may go on over further lines, for as many bytes as `payloadlen` says."""
        held: list[str] = []
        first = lacking = 0
        for number, line in enumerate(lines, 1):
            if held and lacking > 0 and not line.startswith(_START):
                held.append(line)
                lacking -= len(line)
                continue
            if held:
                yield first, "".join(held)
                held = []
            if not line.strip():
                self._blank += 1
            elif not line.endswith('"}\n') and (found := _UNESCAPED.match(line)):
                held, first, lacking = [line], number, int(found[4]) + len("}\n") - len(found[5])
                if lacking > 0 and _is_json(line):  # other builds write JSON anew, and shorter
                    lacking = 0
            else:
                yield number, line
        if held:
            yield first, "".join(held)

    def _message(self, entry: str) -> Heard:
        try:
            fields = json.loads(entry)
        except ValueError:
            return _unescaped(entry)
        if not isinstance(fields, dict) or not isinstance(topic := fields["topic"], str):
            raise ValueError("it is no object with a topic")
        arrival, given, length = _arrival(fields["tst"]), fields["payload"], fields.get("payloadlen")
        if fields.get("encoding") == "base64":
            payload = base64.b64decode(given, validate=True)
        elif isinstance(given, str):
            payload = _bytes(given)
            self._cut += isinstance(length, int) and len(payload) < length and bool(_CONTROL.search(given))
        elif given is None and not length:
            payload = b""
        else:
            # As it is written, where that is sure to be found, since a bare 21.50 is not 21.5.
            self._has_bare_json, found = True, _UNESCAPED.match(entry)
            is_last = next(reversed(fields)) == "payload" and "properties" not in fields
            payload = _bytes(found[5].rstrip()[:-1] if found and is_last else json.dumps(given))
        retained, qos = fields.get("retain") in (1, "1", "true"), fields.get("qos", 0)
        return Heard(arrival, _text(topic), payload, retained, qos, bool(fields.get("after_outage")))

    def _fail(self, fault: str) -> None:
        self._bad, self._first_fault = self._bad + 1, self._first_fault or fault
        if self._bad == _BAD_AT_FIRST and not self._good:
            raise self._no_recording()

    def _no_recording(self) -> DataError:
        return DataError(
            f"it is no recording, which is JSON lines with tst, topic and payload: "
            f"{self._first_fault}{self._advice}"
        )


def _is_json(line: str) -> bool:
    try:
        json.loads(line)
    except (ValueError, RecursionError):
        return False
    return True


def _unescaped(entry: str) -> Heard:
    found = _UNESCAPED.match(entry.rstrip())
    if not found or not found[5].endswith("}"):
        raise ValueError("it is cut short, or no JSON")
    tst, topic, retain, length, written = found.groups()
    payload = _bytes(written[:-1])
    if len(payload) + payload.count(b"\n") < int(length):  # each line may have lost a carriage return
        raise ValueError("it is cut short")
    if len(payload) > int(length):
        payload = _bytes(str(json.loads(written[:-1])))
    return Heard(_arrival(json.loads(tst)), _text(topic), payload, retain == "1")


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _text(topic: str) -> str:
    return topic if topic.isascii() else _bytes(topic).decode(errors="replace")


def _arrival(tst: Any) -> int:
    """Mosquitto 1 writes seconds. Early releases of 2 write local time, with a Z before its offset.

    >>> _arrival("1970-01-01T01:00:02.500000Z+0100"), _arrival(2.5)
    (2500000000, 2500000000)
    """
    if isinstance(tst, str) and ":" in tst:
        time = datetime.fromisoformat(tst.replace("Z+", "+").replace("Z-", "-"))
        arrival = ((time if time.tzinfo else time.replace(tzinfo=UTC)) - _EPOCH) // _MICROSECOND * 1000
    else:
        arrival = round(float(tst) * 1e6) * (SECOND // 10**6)
    if not 0 <= arrival < _LAST_TIME:
        raise ValueError("its tst is neither ISO 8601 nor seconds, from 1970 to 2115")
    return arrival
