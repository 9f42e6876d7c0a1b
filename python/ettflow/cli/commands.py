"""The table of commands."""

from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from ettflow._core import VERSION
from ettflow.cli.console import reporting

# The commands of each module, which is loaded only when one of them is asked for.
_MODULES = {
    "learning": ("learn",),
    "watching": ("detect", "monitor"),
    "models": ("show", "diff", "merge", "project", "compress"),
    "ruling": ("accept", "reject", "limit"),
    "query": ("query",),
    "service": ("run", "check", "unit", "demo"),
}


class _Commands(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        return [name for names in _MODULES.values() for name in names]

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        # A mistyped name loads them all, so that the nearest can be suggested.
        for module in [module for module, names in _MODULES.items() if cmd_name in names] or _MODULES:
            self.commands.update(typer.main.get_group(import_module(f"{__package__}.{module}").app).commands)
        return self.commands.get(cmd_name)

    def invoke(self, ctx: Any) -> Any:
        with reporting():
            return super().invoke(ctx)


app = typer.Typer(
    cls=_Commands,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"ettflow {VERSION}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    """Find sequences in event streams."""
