"""The table of commands."""

from collections import Counter
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from ettflow._core import VERSION
from ettflow.cli.console import noting_warnings, reporting
from ettflow.errors import Error, OptionError
from ettflow.support.wording import not_installed

# The commands of each module, which is loaded only when one of them is asked for.
_MODULES = {
    "learning": ("learn",),
    "watching": ("detect", "monitor"),
    "reporting": ("report",),
    "models": ("show", "diff", "merge", "project", "compress"),
    "ruling": ("accept", "reject", "limit"),
    "mining": ("mine",),
    "query": ("query",),
    "traffic": ("init", "record"),
    "replaying": ("replay",),
    "service": ("run", "check", "unit", "demo"),
}


class _Commands(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        return [name for names in _MODULES.values() for name in names]

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        # A mistyped name loads them all, so that the nearest can be suggested.
        for module in [module for module, names in _MODULES.items() if cmd_name in names] or _MODULES:
            self.commands.update(typer.main.get_group(_load(module)).commands)
        return self.commands.get(cmd_name)

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        name, command, rest = super().resolve_command(ctx, args)
        if command is not None:
            _refuse_repeats(command, ctx, rest)
        return name, command, rest

    def invoke(self, ctx: Any) -> Any:
        with reporting(), noting_warnings():
            return super().invoke(ctx)


def _load(module: str) -> typer.Typer:
    """Where a package is missing, its commands say so, and the help and all others still work."""
    try:
        commands: typer.Typer = import_module(f"{__package__}.{module}").app
    except ModuleNotFoundError as error:
        commands, why = typer.Typer(), not_installed(error.name)

        def refuse() -> None:
            raise Error(why)

        for name in _MODULES[module]:
            any_arguments = {"allow_extra_args": True, "ignore_unknown_options": True}
            commands.command(name, help=f"Not available: {why}.", context_settings=any_arguments)(refuse)
    return commands


def _refuse_repeats(command: Any, parent: Any, args: list[str]) -> None:
    """The parser would keep the last value, and say nothing. It tells of other mistakes itself, later."""
    parser = command.make_parser(command.context_class(command, parent, resilient_parsing=True))
    for option, count in Counter(parser.parse_args(list(args))[2]).items():
        if count > 1 and not option.multiple:
            names = " or ".join((*option.opts, *option.secondary_opts))
            raise OptionError(f"{names} is given {count} times, and may be given only once")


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
