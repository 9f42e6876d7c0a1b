"""`ettflow detect` and `ettflow monitor`."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Annotated, Literal

import pyarrow as pa
import typer

from ettflow.cli import options as o
from ettflow.cli.console import note
from ettflow.cli.feeding import Feed, decay_of, given, log_of, stops_of
from ettflow.cli.models import load
from ettflow.cli.options import option
from ettflow.data.arrays import Ints
from ettflow.engines import Detector
from ettflow.engines.readiness import caveats
from ettflow.files import Writer, writing
from ettflow.support.atomic import replacing
from ettflow.support.wording import counted

app = typer.Typer()

Save = Annotated[
    Path | None, option(None, "MODEL", "Save the model with its live tokens, to go on from with a later log.")
]


@app.command()
def detect(
    model: o.Model,
    logs: o.Logs,
    output: o.Output = None,
    format: o.Format = None,
    listing: Annotated[
        Literal["alerts", "events"], option(None, None, "List alerts, or each event's outcome.", "--list")
    ] = "alerts",
    threshold: Annotated[int, option(None, "N", "Ignore transitions learned fewer than N times.", min=0)] = 0,
    save: Save = None,
    key: o.Key = None,
    symbol: o.Symbol = None,
    time: o.Time = None,
    end: o.End = None,
    time_unit: o.TimeUnit = None,
    time_format: o.TimeFormat = None,
    timezone: o.Timezone = None,
    ties: o.Ties = None,
    late: o.Late = None,
    decay_key_events: o.KeyEvents = None,
    decay_stream_events: o.StreamEvents = None,
    decay_time: o.DecayTime = None,
    no_decay: o.NoDecay = False,
    paired: o.Paired = False,
    sheet: o.Sheet = None,
    encoding: o.Encoding = None,
    separator: o.Separator = None,
    decimal: o.DecimalMark = None,
    explode: o.Explode = None,
    skip: o.Skip = None,
    max_keys: o.MaxKeys = None,
    threads: o.Threads = None,
) -> None:
    """Find learned sequences in logs.

    Options that are not given are the model's.
    """
    log = log_of(logs, paired, sheet, encoding, separator, decimal, explode, skip)
    decay = decay_of(decay_key_events, decay_stream_events, decay_time, no_decay)
    columns = given(key=key, symbol=symbol, time=time, end=end)
    times = given(time_unit=time_unit, time_format=time_format, timezone=timezone, ties=ties, late=late)
    detector = load(model, log, **columns, **times, **given(decay=decay, max_keys=max_keys, threads=threads))
    feed, alerts = Feed(log, detector), 0
    with _outputs(feed, output, format, save) as writer:
        for result, rows in feed.results(lambda table: detector.detect(table, threshold), "Detecting"):
            alerts += result.alerts.num_rows
            writer.write(_renumbered(getattr(result, listing), rows))
    note(f"{counted(alerts, 'alert')} in {counted(feed.events, 'event')}")
    if not alerts and not _has_outputs(detector):
        note("note: the model has no outputs to alert on. Learn it with --label, or try `ettflow monitor`")


@app.command()
def monitor(
    model: o.Model,
    logs: o.Logs,
    output: o.Output = None,
    format: o.Format = None,
    listing: Annotated[
        Literal["anomalies", "runs", "events"],
        option(None, None, "List anomalies, each ended run's verdict, or each event's outcome.", "--list"),
    ] = "anomalies",
    complete: o.Complete = False,
    rare_below: o.RareBelow = 0,
    final: o.Final = None,
    false_alarms: o.FalseAlarms = None,
    vetted: o.Vetted = None,
    by: o.By = None,
    silent_after: o.SilentAfter = None,
    working_hours: o.WorkingHours = None,
    pause_when: o.PauseWhen = None,
    save: Save = None,
    key: o.Key = None,
    symbol: o.Symbol = None,
    time: o.Time = None,
    end: o.End = None,
    time_unit: o.TimeUnit = None,
    time_format: o.TimeFormat = None,
    timezone: o.Timezone = None,
    ties: o.Ties = None,
    late: o.Late = None,
    decay_key_events: o.KeyEvents = None,
    decay_stream_events: o.StreamEvents = None,
    decay_time: o.DecayTime = None,
    no_decay: o.NoDecay = False,
    paired: o.Paired = False,
    sheet: o.Sheet = None,
    encoding: o.Encoding = None,
    separator: o.Separator = None,
    decimal: o.DecimalMark = None,
    explode: o.Explode = None,
    skip: o.Skip = None,
    max_keys: o.MaxKeys = None,
    threads: o.Threads = None,
) -> None:
    """Report what departs from the model.

    Options that are not given are the model's.
    """
    log = log_of(logs, paired, sheet, encoding, separator, decimal, explode, skip)
    decay = decay_of(decay_key_events, decay_stream_events, decay_time, no_decay)
    columns = given(key=key, symbol=symbol, time=time, end=end, final=final)
    columns |= given(false_alarms=false_alarms, vetted=vetted, by=by, silent_after=silent_after)
    columns |= stops_of(working_hours, pause_when)
    times = given(time_unit=time_unit, time_format=time_format, timezone=timezone, ties=ties, late=late)
    detector = load(model, log, **columns, **times, **given(decay=decay, max_keys=max_keys, threads=threads))
    feed, findings = Feed(log, detector), 0
    with _outputs(feed, output, format, save) as writer:
        for result, rows in feed.results(
            lambda table: detector.monitor(table, rare_below=rare_below, from_start=complete), "Monitoring"
        ):
            findings += result.anomalies.num_rows
            writer.write(_renumbered(getattr(result, listing), rows))
        if complete:
            result = detector.end_runs()
            findings += result.anomalies.num_rows
            writer.write(getattr(result, listing))
    note(f"{counted(findings, 'finding')} in {counted(feed.events, 'event')}")
    for text in caveats(detector.readiness(rare_below)):
        note(f"note: {text}")
    if changes := detector.changes().num_rows:
        note(f"note: {counted(changes, 'change')} muted at the end of the log")


@contextmanager
def _outputs(feed: Feed, output: Path | None, format: str | None, save: Path | None) -> Iterator[Writer]:
    """The model is saved last, so that a failure can repeat results but never lose them."""
    o.protect(feed.log.paths, output, save)
    with ExitStack() as stack:
        scratch = stack.enter_context(replacing(save)) if save else None
        yield stack.enter_context(writing(output, format))
        if scratch:
            scratch.write_bytes(feed.detector.to_bytes())


def _renumbered(table: pa.Table, rows: Ints) -> pa.Table:
    """With `row` counted through the whole log, not through one slice."""
    if "row" not in table.column_names:
        return table
    numbers = pa.array(rows).take(table["row"]).cast(table["row"].type)
    return table.set_column(table.column_names.index("row"), "row", numbers)


def _has_outputs(detector: Detector) -> bool:
    return any(any(table["outputs"].to_pylist()) for table in (detector.states(), detector.transitions()))
