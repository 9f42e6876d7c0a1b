"""The commands that tell a model what is normal: `accept`, `reject` and `limit`."""

import re
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from ettflow.cli import options as o
from ettflow.cli.console import note
from ettflow.cli.models import load
from ettflow.cli.options import option
from ettflow.engines import Detector
from ettflow.errors import DataError
from ettflow.files import Log
from ettflow.support.wording import counted
from ettflow.tables import Columns

app = typer.Typer()

Rows = Annotated[
    str,
    typer.Argument(
        metavar="ROWS",
        help="A file of rows from monitor, or from show --list readiness or changes. - is standard input.",
    ),
]

_COLUMNS = Columns(text=("fact", "key", "kind", "symbol", "after", "by", "check"), other=("gap",))


@app.command()
def accept(
    model: o.Model,
    rows: Rows,
    output: o.ModelOutput,
    for_key: Annotated[bool, option(None, None, "Each is normal only for its own key.", "--for-key")] = False,
) -> None:
    """Teach a model that these findings, changes or suspects are normal."""
    note(f"Accepted {_rule(partial(Detector.accept, for_key=for_key), model, rows, output)}. Saved {output}")


@app.command()
def reject(model: o.Model, rows: Rows, output: o.ModelOutput) -> None:
    """Have these findings or changes reported every time, and never muted."""
    note(f"Rejected {_rule(Detector.reject, model, rows, output)}. Saved {output}")


def _rule(rule: Callable[[Detector, Mapping[str, Any]], None], model: Path, rows: str, output: Path) -> str:
    o.protect([rows], output)
    detector = load(model)
    # The checks that readiness lists beside its suspects have no fact.
    chosen = [row for row in Log(rows).table(_COLUMNS, partial=True).to_pylist() if row.get("fact")]
    if not chosen:
        raise DataError(f"{rows} has no row with a `fact`: give rows of findings, changes or suspects")
    for row in chosen:
        rule(detector, {name: _unguarded(cell) for name, cell in row.items()})
    detector.save(output)
    return counted(len(chosen), "row")


def _unguarded(cell: object) -> object:
    """Without the apostrophes that keep a spreadsheet from running the text of a CSV file."""
    return re.sub(r"(^|;)'(?= *[-=+@])", r"\1", cell) if isinstance(cell, str) else cell


@app.command()
def limit(
    model: o.Model,
    after: Annotated[str, typer.Argument(metavar="AFTER", help="The symbol that the step is timed from.")],
    symbol: Annotated[str, typer.Argument(metavar="SYMBOL", help="The symbol that ends it.")],
    output: o.ModelOutput,
    most: Annotated[
        str | None, option(None, "DURATION", "The longest that it may take, such as 90s.")
    ] = None,
    least: Annotated[str | None, option(None, "DURATION", "The shortest.")] = None,
) -> None:
    """Set how long a step may take. With no bound, the learned ones hold again."""
    detector = load(model)
    detector.set_limit(after, symbol, most, least)
    detector.save(output)
    note(f"Saved {output}")
