"""The daemon's commands. They import it only when run, as it is slow to load and needs Unix."""

import asyncio
import logging
import sys
from pathlib import Path
from typing import Annotated

import typer

from ettflow.errors import Error

app = typer.Typer()

Configuration = Annotated[Path, typer.Argument(metavar="ETTFLOW.TOML", help="The daemon's configuration.")]


@app.command()
def run(configuration: Configuration) -> None:
    """Run the daemon. SIGHUP reloads the configuration, and SIGTERM stops."""
    from ettflow.daemon import service

    service.serve(configuration)


@app.command()
def check(
    configuration: Configuration,
    send_test: Annotated[
        bool, typer.Option("--send-test", help="Send a test through every sink, and say what each answered.")
    ] = False,
) -> None:
    """Check the daemon's configuration, with its models, rules and hooks, without starting."""
    from ettflow.daemon import service

    options, warnings = service.check(configuration)
    for warning in warnings:
        typer.echo(f"warning: {warning}", err=True)
    typer.echo(f"{configuration} is valid.")
    for group in ("streams", "detectors", "rules", "sinks"):
        typer.echo(f"  {group}: {', '.join(getattr(options, group)) or 'none'}")
    if send_test:
        from ettflow.daemon.sinks.trial import try_out

        answers = asyncio.run(try_out(options.sinks, options.mqtt))
        for name, (is_taken, answer) in answers.items():
            typer.echo(f"sink {name}: {'ok' if is_taken else 'FAILED'}: {answer}")
        if failed := [name for name, (is_taken, _) in answers.items() if not is_taken]:
            raise Error(f"the test did not reach {', '.join(failed)}")


@app.command()
def unit(configuration: Configuration = Path("/etc/ettflow/ettflow.toml")) -> None:
    """Print a systemd unit that runs the daemon from this installation."""
    from ettflow.daemon.system import systemd

    typer.echo(
        systemd.unit([sys.executable, "-P", "-m", "ettflow", "run", str(configuration.absolute())]), nl=False
    )


@app.command()
def demo(
    seconds: Annotated[float | None, typer.Option(min=0, help="Stop after this long.")] = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="The page's port. 0 takes any free one.")] = 0,
) -> None:
    """Run the daemon on simulated machines, and print its alerts. It needs no broker."""
    from ettflow.daemon import demo
    from ettflow.daemon.system import logs

    logs.start(logging.WARNING)
    demo.run(seconds, port)
