"""The `ettflow` command."""

import sys
from pathlib import Path

from ettflow.cli.console import reporting


def main() -> None:
    match sys.argv[1:]:
        case ["run", configuration] if not configuration.startswith("-"):
            # Past the parser, whose libraries would stay in the daemon's memory and take a tenth of it.
            from ettflow.daemon import service

            with reporting():
                service.serve(Path(configuration))
        case _:
            from ettflow.cli.commands import app

            app(prog_name="ettflow")
