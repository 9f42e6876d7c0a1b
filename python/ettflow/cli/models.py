"""The commands that show and reshape models."""

import json
import sys
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import typer

from ettflow import _core, engines, files
from ettflow.cli import options as o
from ettflow.cli.console import note
from ettflow.cli.options import option
from ettflow.engines import Detector
from ettflow.errors import ModelFileError, OptionError
from ettflow.support.atomic import write_atomically
from ettflow.support.wording import counted, printable

app = typer.Typer()

_PICTURES = ("svg", "png", "html")
_REGULAR_SHARE = 0.8


def load(path: Path, log: files.Log | None = None, **overrides: Any) -> Detector:
    """A saved detector. If `log` is XES and lacks the model's columns, it reads the standard ones."""
    detector = engines.load(path, **overrides)
    if not isinstance(detector, Detector):
        raise ModelFileError(f"{path} holds rules, not a detector")
    standard = log.standard_columns(unless=detector.columns(False).names) if log else {}
    return detector.copy(**(standard | overrides)) if standard else detector


def size(detector: Detector) -> str:
    tables = {
        "machine": detector.machines(),
        "state": detector.states(),
        "transition": detector.transitions(),
    }
    return ", ".join(counted(table.num_rows, thing) for thing, table in tables.items())


@app.command()
def show(
    model: o.Model,
    output: Annotated[
        Path | None,
        option(
            None, "FILE", "A picture (.svg .png .html .dot) or a table (.csv .json ...).", "--output", "-o"
        ),
    ] = None,
    format: Annotated[
        Literal["table", "csv", "json", "jsonl", "dot"] | None,
        option(None, None, "By default the file's ending decides, and standard output gets a table."),
    ] = None,
    listing: Annotated[
        Literal["transitions", "states", "machines", "tokens", "readiness", "timings", "changes"] | None,
        option(
            None, None, "What to list: by default the transitions, and as JSON the whole model.", "--list"
        ),
    ] = None,
    max_transitions: o.MaxTransitions = None,
) -> None:
    """List a model's transitions, or draw it."""
    o.protect([model], output)
    detector = load(model)
    style: dict[str, Any] = {} if max_transitions is None else {"max_transitions": max_transitions}
    kind = format or (output.suffix.lower().lstrip(".") if output else "table")
    if kind in _PICTURES:
        detector.plot(output, **style)
    elif kind == "dot":
        _emit(detector.plot(**style).dot, output)
    elif kind == "json" and listing is None:
        _emit(json.dumps(detector.to_dict()), output)
    elif kind == "table":
        files.write(getattr(detector, listing)() if listing else _readable(detector), output, kind)
        note(f"{model}: {size(detector)}")
    elif kind in ("csv", "json", "jsonl", "parquet"):
        files.write(getattr(detector, listing or "transitions")(), output, kind)
    else:
        raise OptionError(f"{output}: the name must end in .svg, .png, .html, .dot, .csv, .json or .jsonl")


@app.command()
def diff(
    old: Annotated[Path, typer.Argument(metavar="OLD", help="A model file.")],
    new: Annotated[Path, typer.Argument(metavar="NEW", help="A later one.")],
    output: o.Output = None,
    format: o.Format = None,
) -> None:
    """List what differs between two models: symbols, steps, times, options and what was accepted."""
    o.protect([old, new], output)
    differences = _core.differences(*map(_model_file, (old, new)))
    if output or format:
        files.write(differences, output, format)
    elif differences.num_rows:
        _emit("\n".join(map(printable, differences["message"].to_pylist())), None)
    note(counted(differences.num_rows, "difference"))


def _model_file(path: Path) -> bytes:
    """Unlike `load`, this needs none of the code that its options held."""
    try:
        if _core.kind_of(file := path.read_bytes()) != "detector":
            raise ModelFileError("it holds no detector")
    except ModelFileError as error:
        raise ModelFileError(f"cannot load {path}: {error}") from None
    return file


def _readable(detector: Detector) -> pa.Table:
    """The transitions, each with all that taking it gives: its own outputs and its target's."""
    states, table = detector.states(), detector.transitions()
    reached = states["outputs"].take(pc.index_in(table["target_state"], states["id"]))
    pairs = zip(table["outputs"].to_pylist(), reached.to_pylist(), strict=True)
    changed = {
        "source": table["source"].fill_null("(entry)"),
        "outputs": [sorted({*own, *targets}) for own, targets in pairs],
    }
    return pa.table({name: changed.get(name, table[name]) for name in table.column_names})


def _emit(text: str, output: Path | None) -> None:
    if output is None:
        sys.stdout.buffer.write(f"{text}\n".encode())
    else:
        write_atomically(output, f"{text}\n".encode())


@app.command()
def merge(
    models: Annotated[
        list[Path], typer.Argument(metavar="MODEL", help="Models learned from different keys.")
    ],
    output: o.ModelOutput,
) -> None:
    """Merge a model's machines where their states correspond.

    Several models are combined first.
    """
    detectors = [load(model) for model in models]
    detector = Detector.combine(detectors) if len(detectors) > 1 else detectors[0]
    detector.merge()
    _save(detector, output)


@app.command()
def project(
    model: o.Model,
    output: o.ModelOutput,
    threshold: Annotated[
        int | None,
        option(
            None, "N", "The least count of a regular transition. By default they carry 80% of events.", min=0
        ),
    ] = None,
    isolate: Annotated[bool, option(None, None, "Drop all but the regular part.", "--isolate")] = False,
) -> None:
    """Set the frequent transitions apart from the rare ones."""
    detector = load(model)
    if threshold is None:
        counts = np.sort(np.append(detector.transitions()["count"].to_numpy().astype(np.int64), 0))[::-1]
        threshold = int(counts[np.searchsorted(counts.cumsum(), _REGULAR_SHARE * counts.sum())])
        note(f"Projecting at --threshold {threshold}")
    detector.project(threshold, isolate=isolate)
    _save(detector, output)


@app.command()
def compress(
    model: o.Model,
    output: o.ModelOutput,
    ratio: Annotated[
        float, option(None, "SHARE", "The least share of a machine's states in a part: 0.5.")
    ] = 0.5,
) -> None:
    """Store once the parts that several machines have in common. No result changes."""
    detector = load(model)
    detector.compress(ratio=ratio)
    _save(detector, output)


def _save(detector: Detector, output: Path) -> None:
    detector.save(output)
    note(f"{output}: {size(detector)}")
