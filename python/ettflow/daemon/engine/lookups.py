"""Reads the file that a lookup names. Another process does it, so that ours never loads pyarrow."""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

from ettflow.errors import Error, OptionError
from ettflow.support.wording import not_installed


def written_out(step: dict[str, Any], folder: Path) -> dict[str, Any]:
    """The step, with the content of any file that it names as its table."""
    if step.get("type") != "lookup" or not isinstance(step["table"], str):
        return step
    given = json.dumps([step["column"], str(folder / step["table"]), step["into"]])
    child = subprocess.run([sys.executable, "-P", "-m", __name__], input=given.encode(), capture_output=True)
    if child.returncode:
        raise OptionError(child.stderr.decode(errors="replace").strip() or f"{step['table']} cannot be read")
    return step | {"table": json.loads(child.stdout)}


def _main() -> None:
    column, path, into = json.load(sys.stdin)
    try:
        from ettflow.shaping import Lookup

        json.dump(Lookup(column, path, into=into).options()["table"], sys.stdout)
    except Error as error:
        sys.exit(str(error))
    except ModuleNotFoundError as error:
        sys.exit(f"{path} cannot be read: {not_installed(error.name)}")


if __name__ == "__main__":
    _main()
