"""`ettflow mine`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from ettflow import engines
from ettflow.cli import options as o
from ettflow.cli.console import note
from ettflow.cli.feeding import given, log_of, shaping_of
from ettflow.cli.options import option
from ettflow.errors import OptionError
from ettflow.files import Log
from ettflow.support.atomic import replacing
from ettflow.support.wording import counted

app = typer.Typer()

_LABELS = "Labels"


@app.command()
def mine(
    logs: o.Logs,
    output: Annotated[Path | None, option(None, "FILE", "Where to save the rules.", "--output", "-o")] = None,
    key: o.Key = None,
    symbol: o.Symbol = None,
    time: o.Time = None,
    pattern: o.Pattern = None,
    label: Annotated[
        str | None, option(_LABELS, "COL", "It says what went wrong, and is empty elsewhere.")
    ] = None,
    before: Annotated[
        str | None,
        option(_LABELS, "DURATION", "How far ahead a warning counts. Without it, labels are of whole runs."),
    ] = None,
    labels: Annotated[
        str | None, option(_LABELS, "FILE", "A second table with a row for each failure: its key and time.")
    ] = None,
    labels_sheet: Annotated[str | None, option(_LABELS, "NAME", "Its sheet, if that is not --sheet.")] = None,
    labels_key: Annotated[list[str] | None, option(_LABELS, "COL", "Its key, if not named as --key.")] = None,
    labels_time: Annotated[
        list[str] | None, option(_LABELS, "COL", "Its time, if not named as --time.")
    ] = None,
    labels_time_format: Annotated[
        str | None, option(_LABELS, "FORMAT", "The format of that time, if it is not --time-format.")
    ] = None,
    normal: Annotated[
        list[str] | None,
        option(_LABELS, "LABEL", "It means that all is well: by default 0, false, no, ok and the like."),
    ] = None,
    min_precision: Annotated[
        float | None, option(None, "SHARE", "Comment out a pattern that is right less often: 0.3 by default.")
    ] = None,
    step: o.Steps = None,
    bins: o.Bins = None,
    edges: o.Edges = None,
    bin_names: o.BinNames = None,
    time_unit: o.TimeUnit = None,
    time_format: o.TimeFormat = None,
    timezone: o.Timezone = None,
    paired: o.Paired = False,
    sheet: o.Sheet = None,
    encoding: o.Encoding = None,
    separator: o.Separator = None,
    decimal: o.DecimalMark = None,
    explode: o.Explode = None,
    skip: o.Skip = None,
    threads: o.Threads = None,
) -> None:
    """Find the patterns that lead to a label, and write them as rules."""
    o.protect([*logs, *([labels] if labels else [])], output)
    log = log_of(logs, paired, sheet, encoding, separator, decimal, explode, skip)
    options: dict[str, Any] = {role: name for role, name in log.standard_columns().items() if role != "end"}
    options |= given(
        key=key,
        time=time,
        **shaping_of(symbol, pattern, step, bins, edges, bin_names),
        label=label,
        before=before,
        labels=labels and Log(labels, sheet=labels_sheet or sheet, encoding=encoding),
        labels_key=labels_key,
        labels_time=labels_time,
        labels_time_format=labels_time_format,
        normal=normal,
        min_precision=min_precision,
        time_unit=time_unit,
        time_format=time_format,
        timezone=timezone,
        threads=threads,
    )
    for role, meaning in {"symbol": "what happened", "time": "when it happened"}.items():
        if role not in options:
            raise OptionError(f"--{role} must name the column that says {meaning}")
    if output is None:
        print(engines.mine(log, **options))
        return
    with replacing(output) as scratch:  # first, so that a bad path is told before the work is done
        found = engines.mine(log, **options)
        scratch.write_bytes(found.text.encode())
    print(found)
    note(f"{output}: {counted(sum(found.patterns()['active'].to_pylist()), 'pattern')} in use")
