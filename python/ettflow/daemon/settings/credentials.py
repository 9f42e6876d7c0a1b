"""Files that systemd hands to the service by `LoadCredential`, which only the running service can read."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

_ROOT = Path("/run/credentials")
_VARIABLE = "CREDENTIALS_DIRECTORY"

# It does for any secret that cannot be read, a URL included.
STAND_IN = "https://credential.invalid"

_excused: ContextVar[list[Path] | None] = ContextVar("excused", default=None)


def located(text: str) -> Path:
    """Finds a credential whatever the unit is called. Any other path stays as it is."""
    path, folder = Path(text), os.environ.get(_VARIABLE)
    if path.parts[:-1] in ((f"${_VARIABLE}",), (f"${{{_VARIABLE}}}",)):
        return Path(folder or _ROOT / "ettflow.service", path.name)
    return (
        Path(folder, path.name)
        if folder and path.parent.parent == _ROOT and not os.access(path, os.R_OK)
        else path
    )


def is_out_of_reach(path: Path) -> bool:
    is_credential = path.parent.parent == _ROOT or str(path.parent) == os.environ.get(_VARIABLE)
    return is_credential and not os.access(path, os.R_OK)


@contextmanager
def excusing() -> Iterator[list[Path]]:
    """For a check from outside the service. It lists the credentials that were passed over."""
    passed_over: list[Path] = []
    token = _excused.set(passed_over)
    try:
        yield passed_over
    finally:
        _excused.reset(token)


def is_excused(path: Path | None) -> bool:
    if path and (passed_over := _excused.get()) is not None and is_out_of_reach(path):
        passed_over.append(path)
        return True
    return False
