"""Arguments and options that several commands take."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from ettflow._core import duration_nanos
from ettflow.errors import OptionError

COLUMNS, TIMES, FILES, DECAY, LIMITS = "Columns", "Times", "Reading files", "Decay", "Limits"
MONITORING, SYMBOLS = "Monitoring", "Symbols from numbers"

_NOT_JSON_LINES = (
    *(".gz", ".bz2", ".xz", ".zst", ".zip"),
    *(".csv", ".tsv", ".parquet", ".arrow", ".feather", ".xlsx", ".xls", ".ods", ".xes", ".html"),
)


def option(panel: str | None, metavar: str | None, help: str, *names: str, **more: Any) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, rich_help_panel=panel, show_default=False, **more)


Logs = Annotated[
    list[str],
    typer.Argument(
        metavar="LOG",
        help="CSV, JSON, Parquet, Arrow, xlsx, XES, Influx or a raw log, perhaps gzipped; - is stdin.",
    ),
]
Model = Annotated[Path, typer.Argument(metavar="MODEL", help="A model file.")]
ModelOutput = Annotated[Path, option(None, "FILE", "Where to save the model.", "--output", "-o")]
Output = Annotated[
    Path | None,
    option(
        None, "FILE", "A .csv, .jsonl, .json or .parquet file, in place of standard output.", "--output", "-o"
    ),
]
Format = Annotated[
    Literal["table", "csv", "jsonl", "json", "parquet"] | None,
    option(None, None, "By default the file's ending decides; a terminal gets a table, and a pipe CSV."),
]

Key = Annotated[list[str] | None, option(COLUMNS, "COL", "The device or case. Repeat it to join columns.")]
Symbol = Annotated[list[str] | None, option(COLUMNS, "COL", "What happened. Repeat it to join columns.")]
Time = Annotated[
    list[str] | None,
    option(COLUMNS, "COL", "When it happened or began. Repeat it to join a date and a clock."),
]
End = Annotated[str | None, option(COLUMNS, "COL", "When it ended, for activities that last and overlap.")]
Pattern = Annotated[
    str | None,
    option(
        COLUMNS,
        "REGEX",
        "For a raw log: its named groups are the columns. Or syslog, apache or apache_error.",
    ),
]
Steps = Annotated[
    list[str] | None,
    option(None, "JSON", 'A preprocess step, such as \'{"type": "changes", ...}\'. It may be repeated.'),
]
Bins = Annotated[str | None, option(SYMBOLS, "COUNT:MIN:MAX", "Bins of equal width for --symbol.")]
Edges = Annotated[str | None, option(SYMBOLS, "X,Y,...", "Or the edges between the bins.")]
BinNames = Annotated[str | None, option(SYMBOLS, "A,B,...", "The bins' names: 1, 2, ... by default.")]

TimeUnit = Annotated[
    Literal["s", "ms", "us", "ns"] | None,
    option(TIMES, None, "The unit of times that are numbers: s by default."),
]
TimeFormat = Annotated[
    str | None, option(TIMES, "FORMAT", "A strptime format such as '%d/%m/%Y %H:%M', or 'excel' or 'epoch'.")
]
Timezone = Annotated[
    str | None,
    option(TIMES, "ZONE", "The zone of times that have none, such as Europe/Berlin: UTC by default."),
]
Until = Annotated[
    str | None, option(TIMES, "TIME", "Let time run on to this after the last event, for timers to fire.")
]

Paired = Annotated[
    bool, option(FILES, None, "Pair XES start and complete events into activities.", "--paired")
]
Sheet = Annotated[str | None, option(FILES, "NAME", "The sheet to read, where several have the columns.")]
Encoding = Annotated[str | None, option(FILES, "NAME", "For text that is not UTF-8, UTF-16 or Windows-1252.")]
Separator = Annotated[
    str | None, option(FILES, "CHAR", r"The character between cells, where it is not found. A tab is \t.")
]
DecimalMark = Annotated[
    str | None, option(FILES, "MARK", "The decimal mark, . or , where numbers such as 1,234 leave it open.")
]
Explode = Annotated[
    str | None, option(FILES, "PATH", "A list in each JSON message, whose elements are the events.")
]
Skip = Annotated[
    list[str] | None, option(FILES, "TEXT", "Pass over the rows that have this text. It may be repeated.")
]

KeyEvents = Annotated[
    int | None, option(DECAY, "N", "A run survives at most N other events of its key between steps.", min=0)
]
StreamEvents = Annotated[
    int | None, option(DECAY, "N", "A run survives at most N events of any key between steps.", min=0)
]
DecayTime = Annotated[
    str | None, option(DECAY, "DURATION", "A run survives at most this gap, such as 1h10m.")
]
NoDecay = Annotated[bool, option(DECAY, None, "A run survives any noise and any gap.", "--no-decay")]

Complete = Annotated[
    bool, option(None, None, "The logs hold whole runs: check how each begins and ends.", "--complete")
]
RareBelow = Annotated[int, option(None, "N", "Report transitions learned fewer than N times.", min=0)]
FalseAlarms = Annotated[
    float | None,
    option(MONITORING, "SHARE", "The share of normal runs that may be flagged: 0.01 by default."),
]
Vetted = Annotated[
    bool | None,
    option(
        MONITORING,
        None,
        "The history holds no fault, so all that is in it is normal.",
        "--vetted/--no-vetted",
    ),
]
By = Annotated[str | None, option(MONITORING, "COL", "Keep a norm for each value, such as each product.")]
SilentAfter = Annotated[
    str | None,
    option(MONITORING, "DURATION", "Report a key that is unheard for this long. By default it is learned."),
]

WorkingHours = Annotated[
    str | None,
    option(MONITORING, "JSON", 'Such as \'{"days": "mon-fri", "times": "06:00-22:00", "timezone": "CET"}\'.'),
]
PauseWhen = Annotated[
    list[str] | None,
    option(MONITORING, "SYMBOL", 'It pauses its key, as may \'{"field": "service"}\'. It may be repeated.'),
]

Final = Annotated[list[str] | None, option(None, "SYMBOL", "A symbol that ends a run. It may be repeated.")]
Ties = Annotated[
    Literal["sequential", "concurrent"] | None,
    option(TIMES, None, "Whether events with one time follow each other, as by default, or overlap."),
]
Late = Annotated[
    Literal["raise", "skip", "retime"] | None,
    option(TIMES, None, "What to do with an event from before the tokens saved in the model."),
]
MaxTransitions = Annotated[int | None, option(None, "N", "Draw at most N transitions: the busiest.", min=1)]
MaxKeys = Annotated[int | None, option(LIMITS, "N", "The most keys that may be live at once.", min=1)]
Threads = Annotated[int | None, option(LIMITS, "N", "How many threads to use: all cores by default.", min=1)]


def seconds(duration: str, name: str) -> float:
    if not (nanos := duration_nanos(json.dumps(duration), name)):
        raise OptionError(f"{name} must be above 0")
    return nanos / 1e9


def refuse_other_formats(output: Path | None) -> None:
    """For a command that writes only plain JSON lines."""
    if output and output.suffix.lower() in _NOT_JSON_LINES:
        raise OptionError(f"{output} would hold plain JSON lines. Give -o a name that ends in .jsonl")


def protect(inputs: Iterable[str | Path], *outputs: Path | None) -> None:
    """Refuses to write over a file that is being read."""
    for output in outputs:
        if output and output.is_file() and any(Path(p).exists() and output.samefile(p) for p in inputs):
            raise OptionError(f"{output} is an input, and would be overwritten")
