"""The command that runs the daemon's configuration over past traffic."""

import heapq
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ettflow._core import Outputs
from ettflow.cli import options as o
from ettflow.cli.console import note
from ettflow.cli.options import option
from ettflow.errors import DataError, OptionError
from ettflow.support.atomic import replacing
from ettflow.support.progress import progress
from ettflow.support.wording import listed

if TYPE_CHECKING:
    from ettflow.daemon.config import Config
    from ettflow.daemon.replay.logs import LoggedStream

app = typer.Typer()

_ID = "replay-"


@app.command()
def replay(
    configuration: Annotated[
        Path, typer.Argument(metavar="ETTFLOW.TOML", help="The daemon's configuration.")
    ],
    inputs: Annotated[
        list[str],
        typer.Argument(
            metavar="RECORDING | STREAM=FILE...", help="Recordings, or any logs of streams' events."
        ),
    ],
    output: Annotated[
        Path | None,
        option(None, "FILE", "A file of JSON lines, in place of standard output.", "--output", "-o"),
    ] = None,
    learn_for: Annotated[
        str | None, option(None, "DURATION", "In place of the learn_for of each detector that has one.")
    ] = None,
    until: o.Until = None,
    times: Annotated[
        list[str] | None,
        option(
            o.TIMES,
            "COL",
            "A log's time, in place of its stream's. Repeat it to join a date and a clock.",
            "--time",
        ),
    ] = None,
    time_unit: o.TimeUnit = None,
    time_format: o.TimeFormat = None,
    timezone: o.Timezone = None,
    sheet: o.Sheet = None,
    encoding: o.Encoding = None,
    separator: o.Separator = None,
    decimal: o.DecimalMark = None,
    skip: o.Skip = None,
) -> None:
    """Run the daemon's configuration over a recording or logs, and list its alerts. It changes no state."""
    from ettflow.daemon import config
    from ettflow.daemon.engine.host import Host
    from ettflow.daemon.replay.player import Arrival, Player, routed
    from ettflow.daemon.replay.summary import Summary
    from ettflow.daemon.sinks.lines import readable
    from ettflow.daemon.state.ledger import with_id
    from ettflow.daemon.traffic import recording

    if learn_for is not None:
        o.seconds(learn_for, "--learn-for")
    options = config.read(configuration, offline=True)
    recordings, paths = _sorted_out(inputs, options)
    o.protect([configuration, *recordings, *(path for each in paths.values() for path in each)], output)
    o.refuse_other_formats(output)
    _spare_all_but_a_replay(output)
    reading = {"time_unit": time_unit, "time_format": time_format, "timezone": timezone}
    files = {"sheet": sheet, "encoding": encoding, "separator": separator, "decimal": decimal, "skip": skip}
    logs = [_logged(name, each, options, times, reading, files) for name, each in paths.items()]
    for log in (log for log in logs if not log.time):
        if len(logs) + len(recordings) > 1:
            raise OptionError(
                f"the stream {log.name} has no time, to join its log to the others by. Give --time"
            )
        note(f"warning: the stream {log.name} has no time, so all its rows arrive at once. Give --time")
    if recordings and (both := [log.name for log in logs if log.misreads_messages]):
        raise OptionError(
            f"{listed(both)} cannot be read from a log and from a recording at once. "
            "Replay each by itself, or remove the stream's topics"
        )
    options = _adapted(options, logs, learn_for)
    end = None if until is None else _instant(until, time_unit, timezone)
    pipeline, summary, numbers = (
        Host(configuration.absolute().parent).build(options.spec),
        Summary(),
        count(1),
    )

    with ExitStack() as stack:
        file = sys.stdout.buffer
        if output and output != Path("-"):
            file = stack.enter_context(stack.enter_context(replacing(output)).open("wb"))
        bar, shown = stack.enter_context(progress("Replaying")), readable if file.isatty() else str
        shares = [0.0] * (len(logs) + bool(recordings))

        def advanced(number: int, share: float) -> None:
            shares[number] = share
            bar(sum(shares) / len(shares))

        def take(outputs: Outputs, now: int) -> None:
            for alert in summary.add(outputs, now):
                if file.isatty():
                    bar.make_way()
                file.write(f"{shown(with_id(alert, f'{_ID}{next(numbers)}'))}\n".encode())

        sources: list[Iterator[Arrival]] = [
            log.arrivals(pipeline, summary, partial(advanced, number)) for number, log in enumerate(logs)
        ]
        if recordings:
            advice = f". Give a log as STREAM=FILE, where the streams are {listed(options.streams)}"
            heard = recording.read(recordings, partial(advanced, -1), advice)
            sources.append(routed(heard, options, summary))
        player = Player(pipeline, options, take)
        player.play(heapq.merge(*sources, key=lambda arrival: arrival.time), end)
        file.flush()
        if player.first is None:
            raise DataError(f"there is nothing to replay in {listed(inputs)}")
        summary.refuse_keyless(pipeline, paths)
    for step in player.steps:
        note(f"warning: tst goes back to {step}, which is taken for a step of the clock")
    for line in summary.lines(pipeline, player.first, player.now):
        note(line)


def _instant(time: str, unit: str | None, zone: str | None) -> int:
    from ettflow.data.times import TimeReader  # it loads pyarrow, which a recording does not need

    return TimeReader(unit or "s", None, zone or "UTC").instant(time)


def _spare_all_but_a_replay(output: Path | None) -> None:
    """Only what a replay wrote can be made again."""
    from ettflow.daemon.sinks.lines import ALERT_START

    if not output or output == Path("-") or not output.is_file():
        return
    with output.open("rb") as file:
        while start := file.read(len(own := ALERT_START + _ID.encode())):
            if start != own:
                held = "a daemon's alerts" if start.startswith(ALERT_START) else "what no replay wrote"
                raise OptionError(f"{output} holds {held}, which would be lost. Give -o another name")
            file.readline()


def _sorted_out(inputs: list[str], options: "Config") -> tuple[list[str], dict[str, list[str]]]:
    """The recordings, and the logs of each stream."""
    recordings, logs = [], dict[str, list[str]]()
    for argument in inputs:
        name, equals, path = argument.partition("=")
        if equals and name in options.streams:
            logs.setdefault(name, []).append(path)
        elif equals and not Path(argument).exists():
            raise OptionError(f"there is no stream {name!r}; the streams are {listed(options.streams)}")
        else:
            recordings.append(argument)
    if recordings and not options.filters:
        name = next(iter(options.streams))
        raise OptionError(
            f"no stream has topics, to take a recording by. Give a log as {name}={recordings[0]}"
        )
    return recordings, logs


def _logged(
    name: str,
    paths: list[str],
    options: "Config",
    times: list[str] | None,
    reading: dict[str, str | None],
    files: dict[str, Any],
) -> "LoggedStream":
    from ettflow.daemon.replay.logs import LoggedStream
    from ettflow.data.derived import joined_name
    from ettflow.data.times import TimeReader
    from ettflow.files import Log

    stream = options.streams[name]
    detectors = [each for each in options.detectors.values() if each["streams"] in (name, [name])]
    time = joined_name(times) if times else stream["fields"].get(stream["time"], stream["time"])
    reader = TimeReader.of(stream | {key: value for key, value in reading.items() if value})
    return LoggedStream(
        name, stream, Log(*paths, explode=stream["explode"], **files), time, reader, detectors
    )


def _adapted(options: "Config", logs: "list[LoggedStream]", learn_for: str | None) -> "Config":
    streams = options.streams | {log.name: log.section() for log in logs}
    detectors = {
        name: detector | {"learn_for": learn_for} if learn_for and detector["learn_for"] else detector
        for name, detector in options.detectors.items()
    }
    return replace(options, streams=streams, detectors=detectors)
