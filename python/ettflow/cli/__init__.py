"""The `ettflow` command."""

import typer

from ettflow.cli import models, query, service

app = typer.Typer(help="Find sequences in event streams.", no_args_is_help=True, add_completion=False)
for commands in (models, query, service):
    app.add_typer(commands.app)


def main() -> None:
    app()
