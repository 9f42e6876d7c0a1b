"""Files with an event on each line that is not JSON: raw logs, and Influx's line protocol."""

import json
from collections.abc import Iterator
from typing import IO

from ettflow import _core
from ettflow.data.files import records
from ettflow.data.files.source import Batches, Request, decoded, whole_lines
from ettflow.errors import DataError
from ettflow.support.wording import counted, quoted


def read_influx(stream: IO[bytes], request: Request) -> Batches:
    def events() -> Iterator[records.Placed]:
        for number, line, event, fault in _decoded(stream, request, {"format": "influx"}):
            if fault and not request.skips(line):
                raise DataError(f"line {number}: {fault}")
            if event:
                yield number, event

    return records.batches(events(), "line", request)


def read_log(stream: IO[bytes], request: Request) -> Batches:
    def events() -> Iterator[records.Placed]:
        matches, misses, example = 0, 0, ""
        for number, line, event, fault in _decoded(stream, request, {"pattern": request.columns.pattern}):
            if event:
                matches += 1
                # The step matches the line again, though a group may have its name.
                yield number, f'{{"value":{json.dumps(line)},{event[1:]}'
            elif fault:
                misses, example = misses + 1, example or f"line {number}: {quoted(line)}"
        if misses and not matches:
            raise DataError(f"no line matches the pattern, such as {example}")
        if misses:
            request.note(
                f"passed over {counted(misses, 'line')} that the pattern does not match, such as {example}"
            )

    return records.batches(events(), "line", request)


def _decoded(
    stream: IO[bytes], request: Request, options: dict[str, str | None]
) -> Iterator[tuple[int, str, str | None, str | None]]:
    """Each line with its number, and its event or its fault. The daemon would make the same of it."""
    decoder, number = _core.Decoder(json.dumps(options | {"clock": "recorded", "time": "time"})), 0
    with decoded(stream, request.encoding) as text:
        for block in whole_lines(text):
            lines = block[:-1].split("\n")
            for line, (event, fault) in zip(lines, decoder.each(lines), strict=True):
                yield (number := number + 1), line, event, fault
