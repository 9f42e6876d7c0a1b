"""The `ettflow` command."""

import os
import sys
from importlib.metadata import version as installed_version
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from ettflow.cli import learning, models, query, service, watching
from ettflow.cli.console import note
from ettflow.errors import Error

_BAD_INPUT = 2
_CLOSED_PIPE = 141  # what a shell reports of a program that SIGPIPE ended


class _Commands(TyperGroup):
    """The one place where bad input becomes a message. Any other exception is a bug and keeps its trace."""

    def invoke(self, ctx: Any) -> Any:
        try:
            result = super().invoke(ctx)
            sys.stdout.flush()
            return result
        except BrokenPipeError:
            # Python flushes once more as it exits, and would complain.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            raise typer.Exit(_CLOSED_PIPE) from None
        except Error as error:
            note(f"error: {error}")
        except OSError as error:
            note(f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error}")
        raise typer.Exit(_BAD_INPUT)


app = typer.Typer(
    cls=_Commands,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for commands in (learning, watching, models, query, service):
    app.add_typer(commands.app)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"ettflow {installed_version('ettflow')}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    """Find sequences in event streams."""


def main() -> None:
    app(prog_name="ettflow")
