"""`ettflow report`."""

from pathlib import Path
from typing import Annotated

import typer

from ettflow.cli import options as o
from ettflow.cli.console import note
from ettflow.cli.feeding import Feed, decay_of, given, log_of, new_detector, steps_of
from ettflow.cli.models import load
from ettflow.cli.options import option
from ettflow.errors import OptionError
from ettflow.reports import Study
from ettflow.support.atomic import replacing

app = typer.Typer()

_MOST_NAMED = 3


@app.command()
def report(
    logs: o.Logs,
    output: Annotated[Path, option(None, "FILE", "The page to write: an .html file.", "--output", "-o")],
    model: Annotated[
        Path | None,
        option(None, "MODEL", "Add what departs from this model, and use its options.", "--model"),
    ] = None,
    max_transitions: o.MaxTransitions = None,
    key: o.Key = None,
    symbol: o.Symbol = None,
    time: o.Time = None,
    end: o.End = None,
    pattern: o.Pattern = None,
    step: o.Steps = None,
    final: o.Final = None,
    decay_time: o.DecayTime = None,
    complete: o.Complete = False,
    rare_below: o.RareBelow = 0,
    false_alarms: o.FalseAlarms = None,
    late: o.Late = None,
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
) -> None:
    """Write one page about logs: the process, its variants, its slowest steps, and a model's findings."""
    o.protect([*logs, *filter(None, [model])], output)
    if output.suffix.lower() not in (".html", ".htm"):
        raise OptionError(f"{output}: the name must end in .html")
    if not model and (rare_below or false_alarms is not None):
        raise OptionError("--rare-below and --false-alarms need a --model")
    log = log_of(logs, paired, sheet, encoding, separator, decimal, explode, skip)
    options = given(key=key, symbol=symbol, time=time, end=end, preprocess=steps_of(pattern, symbol, step))
    options |= given(final=final, decay=decay_of(None, None, decay_time, False), false_alarms=false_alarms)
    options |= given(time_unit=time_unit, time_format=time_format, timezone=timezone, late=late)
    detector = load(model, log, **options) if model else new_detector(log, options)
    study = Study(detector, is_model=model is not None, complete=complete, rare_below=rare_below)
    with replacing(output) as scratch:  # first, so that a bad path is told before the work is done
        for _ in Feed(log, detector).results(study.take, "Reading"):
            pass
        page = study.report(_title(logs), max_transitions)
        scratch.write_bytes(page.html.encode())
    note(f"{output}: {page.summary}")


def _title(logs: list[str]) -> str:
    """Without their folders, since the page is made to be passed on."""
    names = ["standard input" if log == "-" else Path(log).name for log in logs]
    return ", ".join(names) if len(names) <= _MOST_NAMED else f"{names[0]} and {len(names) - 1:,} more"
