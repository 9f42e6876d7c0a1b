"""`ettflow learn`."""

import warnings
from pathlib import Path
from typing import Annotated

import typer

from ettflow.cli import options as o
from ettflow.cli.console import note
from ettflow.cli.feeding import Feed, decay_of, given, log_of, new_detector, shaping_of, stops_of
from ettflow.cli.models import load, size
from ettflow.cli.options import option
from ettflow.engines.memorising import warn_if_memorised
from ettflow.errors import DataError, MemorisingWarning
from ettflow.support.atomic import replacing
from ettflow.support.wording import counted

app = typer.Typer()


@app.command()
def learn(
    logs: o.Logs,
    output: o.ModelOutput,
    key: o.Key = None,
    symbol: o.Symbol = None,
    time: o.Time = None,
    end: o.End = None,
    label: Annotated[
        str | None, option(o.COLUMNS, "COL", "Its values become the outputs that detect reports.")
    ] = None,
    pattern: o.Pattern = None,
    merge: Annotated[
        bool, option(None, None, "Merge the learned machines into one graph.", "--merge")
    ] = False,
    reuse_states: Annotated[
        bool | None,
        option(
            None,
            None,
            "One state for each symbol, or a tree of only the sequences shown. On unless there is a label.",
            "--reuse-states/--no-reuse-states",
        ),
    ] = None,
    final: o.Final = None,
    false_alarms: o.FalseAlarms = None,
    vetted: o.Vetted = None,
    by: o.By = None,
    silent_after: o.SilentAfter = None,
    working_hours: o.WorkingHours = None,
    pause_when: o.PauseWhen = None,
    step: o.Steps = None,
    start_from: Annotated[
        Path | None, option(None, "MODEL", "Add to this model, with its options.", "--from")
    ] = None,
    keep_tokens: Annotated[
        bool, option(None, None, "Leave runs open, for a later --from to go on with.", "--keep-tokens")
    ] = False,
    bins: o.Bins = None,
    edges: o.Edges = None,
    bin_names: o.BinNames = None,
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
    max_states: Annotated[
        int | None, option(o.LIMITS, "N", "The most states that the model may have.", min=1)
    ] = None,
    max_keys: o.MaxKeys = None,
    threads: o.Threads = None,
) -> None:
    """Learn the sequences in logs, each of whose runs is taken to be complete."""
    o.protect(logs, output)
    log = log_of(logs, paired, sheet, encoding, separator, decimal, explode, skip)
    options = given(
        key=key,
        **shaping_of(symbol, pattern, step, bins, edges, bin_names),
        time=time,
        end=end,
        label=label,
        reuse_states=reuse_states,
        final=final,
        false_alarms=false_alarms,
        vetted=vetted,
        by=by,
        silent_after=silent_after,
        **stops_of(working_hours, pause_when),
        time_unit=time_unit,
        time_format=time_format,
        timezone=timezone,
        ties=ties,
        late=late,
        decay=decay_of(decay_key_events, decay_stream_events, decay_time, no_decay),
        max_states=max_states,
        max_keys=max_keys,
        threads=threads,
    )
    detector = load(start_from, log, **options) if start_from else new_detector(log, options)
    with replacing(output) as scratch:  # first, so that a bad path is told before the work is done
        feed = Feed(log, detector, learning=True)
        # Only the whole log shows whether sequences recur.
        with warnings.catch_warnings(action="ignore", category=MemorisingWarning):
            for _ in feed.results(detector.learn, "Learning"):
                pass
        if detector.options["label"]:
            warn_if_memorised(detector.states())
        if not feed.events:
            raise DataError("there are no events to learn from")
        if not keep_tokens:
            detector.end_runs()
            detector.reset_tokens()
        if merge:
            detector.merge()
        scratch.write_bytes(detector.to_bytes())
    note(f"Learned {counted(feed.events, 'event')}. {output}: {size(detector)}")
