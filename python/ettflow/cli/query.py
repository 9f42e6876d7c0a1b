"""The command that runs rules over logs."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pyarrow as pa
import typer

from ettflow import files
from ettflow.cli import options as o
from ettflow.cli.console import note
from ettflow.cli.feeding import given
from ettflow.cli.options import option
from ettflow.data.derived import joined_name
from ettflow.data.times import TimeReader
from ettflow.engines import RuleResult, Rules
from ettflow.engines.rule_result import TIME_COLUMN
from ettflow.errors import CellError, OptionError, SkippedRowsWarning
from ettflow.support.progress import progress
from ettflow.support.wording import counted, listed

app = typer.Typer()

_STREAM_COLUMN = "_stream"


@app.command()
def query(
    file: Annotated[Path, typer.Argument(metavar="RULES", help="An app in Siddhi's language.")],
    inputs: Annotated[
        list[str],
        typer.Argument(
            metavar="STREAM=FILE...", help="A stream's events. With one input, FILE alone will do."
        ),
    ],
    times: Annotated[
        list[str],
        option(o.COLUMNS, "COL", "When each event happened. Repeat it to join a date and a clock.", "--time"),
    ],
    output: o.Output = None,
    format: o.Format = None,
    stream: Annotated[
        list[str] | None,
        option(None, "NAME", "A stream to write, in place of the outputs. It may be repeated."),
    ] = None,
    until: o.Until = None,
    time_unit: o.TimeUnit = None,
    time_format: o.TimeFormat = None,
    timezone: o.Timezone = None,
    sheet: o.Sheet = None,
    encoding: o.Encoding = None,
    decimal: o.DecimalMark = None,
    explode: o.Explode = None,
    skip: o.Skip = None,
    max_partial_matches: Annotated[
        int | None, option(o.LIMITS, "N", "The most partial matches that a query may hold.", min=1)
    ] = None,
    max_keys: o.MaxKeys = None,
    max_burst: Annotated[
        int | None, option(o.LIMITS, "N", "The most timers and rows with no event between them.", min=1)
    ] = None,
) -> None:
    """Run written rules over logs, and list the rows of their output streams."""
    time = joined_name(times)
    limits = given(max_partial_matches=max_partial_matches, max_keys=max_keys, max_burst=max_burst)
    rules = Rules.from_file(
        file, **limits, **given(time_unit=time_unit, time_format=time_format, timezone=timezone)
    )
    paths = _paths_by_stream(inputs, rules)
    o.protect([file, *(path for each in paths.values() for path in each)], output)
    end = None if until is None else TimeReader.of(rules.options).instant(until)
    logs = {
        name: files.Log(*each, sheet=sheet, encoding=encoding, decimal=decimal, explode=explode, skip=skip)
        for name, each in paths.items()
    }
    nothing = rules.process_shaped({})
    wanted = tuple(dict.fromkeys(stream or rules.outputs))
    if unknown := [name for name in wanted if name not in nothing]:
        raise OptionError(f"no query inserts into {listed(unknown)}, only into {listed(nothing)}")

    events = skipped = 0
    with files.writing(output, format) as writer, progress("Matching") as bar, warnings.catch_warnings():
        warnings.simplefilter("ignore", SkippedRowsWarning)
        shares = dict.fromkeys(logs, 0.0)

        def advanced(name: str, share: float) -> None:
            shares[name] = share
            bar(sum(shares.values()) / len(shares))

        pieces = {name: _read(log, rules, name, time, partial(advanced, name)) for name, log in logs.items()}
        for streams in _in_step(pieces):
            result = rules.process_shaped(streams)
            events, skipped = events + sum(map(len, streams.values())), skipped + result.skipped
            bar.make_way()
            writer.write(_rows(result, wanted))
        writer.write(_rows(nothing if end is None else rules.advance_nanos(end), wanted))

    note(f"{counted(events, 'event')}, {counted(writer.rows, 'row')}")
    if skipped:
        note(f"warning: skipped {counted(skipped, 'event')} with no time or no partition key")
    if absent := [name for name in rules.inputs if name not in logs]:
        note(f"warning: no file was given for {listed(absent)}")
    if waiting := sum(rules.partial_matches.values()):
        hint = "; --until lets their timers run on" if end is None else ""
        note(f"partial matches left when time stopped: {waiting:,}{hint}")


def _paths_by_stream(inputs: list[str], rules: Rules) -> dict[str, list[str]]:
    paths: dict[str, list[str]] = {}
    for argument in inputs:
        name, equals, path = argument.partition("=")
        if not equals or (name not in rules.streams and Path(argument).exists()):
            if len(rules.inputs) != 1:
                raise OptionError(
                    f"say whose events {argument} holds, as STREAM={argument}: the inputs are "
                    f"{listed(rules.inputs)}"
                )
            name, path = next(iter(rules.inputs)), argument
        if name not in rules.streams:
            raise OptionError(f"the rules have no stream {name!r}; their inputs are {listed(rules.inputs)}")
        paths.setdefault(name, []).append(path)
    return paths


def _read(
    log: files.Log, rules: Rules, stream: str, time: str, progress: Callable[[float], Any]
) -> Iterator[pa.Table]:
    """A stream's events in time order, in its declared types, with their times in `_time`."""
    columns = rules.columns(stream, time)

    def typed(piece: files.Slice) -> pa.Table:
        try:
            return rules.shape(stream, piece.table, time)
        except CellError as error:
            raise piece.locate(error) from None

    pieces = map(typed, log.slices(columns, progress))
    if columns.times:
        yield from pieces
    elif whole := list(pieces):  # the time is one of the fields, so the log has not ordered it
        yield pa.concat_tables(whole).sort_by(TIME_COLUMN)


def _in_step(pieces: Mapping[str, Iterator[pa.Table]]) -> Iterator[dict[str, pa.Table]]:
    """Slices of all the streams, cut so that the events of one time are always in the same slice."""
    held: dict[str, pa.Table] = {}
    reached = dict.fromkeys(pieces, np.iinfo(np.int64).min)
    while reached:
        name = min(reached, key=reached.__getitem__)
        if (piece := next(pieces[name], None)) is None:
            del reached[name]
        else:
            if piece[TIME_COLUMN].null_count:
                yield {name: piece.filter(piece[TIME_COLUMN].is_null())}
                piece = piece.filter(piece[TIME_COLUMN].is_valid())
            held[name] = pa.concat_tables([held[name], piece]) if name in held else piece
            reached[name] = piece[TIME_COLUMN][-1].value if len(piece) else reached[name]
        horizon = min(reached.values(), default=np.iinfo(np.int64).max)
        ready = {}
        for name in filter(held.__contains__, pieces):
            if count := int(held[name][TIME_COLUMN].cast(pa.int64()).to_numpy().searchsorted(horizon)):
                ready[name], held[name] = held[name][:count], held[name][count:]
        if ready:
            yield ready


def _rows(result: RuleResult, streams: tuple[str, ...]) -> pa.Table:
    """One stream's rows as they are, or those of several in the order made, each after its stream's name."""
    if len(streams) == 1:
        return result[streams[0]]
    found = {stream: result[stream] for stream in streams}
    kinds: dict[str, set[pa.DataType]] = {_STREAM_COLUMN: {pa.null()}}
    for field in (field for table in found.values() for field in table.schema):
        kinds.setdefault(field.name, set()).add(field.type)
    parts = []
    for stream, table in found.items():
        # Streams share a column only if they agree on its type.
        names = [name if len(kinds[name]) == 1 else f"{stream}.{name}" for name in table.column_names]
        parts.append(table.rename_columns(names).add_column(0, _STREAM_COLUMN, pa.repeat(stream, len(table))))
    rows = pa.concat_tables(parts, promote_options="default")
    order = np.concatenate([result.origins(stream)["order"].to_numpy() for stream in streams]).argsort()
    return rows.select(sorted(rows.column_names, key=lambda name: name == TIME_COLUMN)).take(order)
