"""What commands say on standard error, which leaves standard output to results."""

import io
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from ettflow.errors import Error, ReadingWarning
from ettflow.support.wording import not_installed, printable

_BAD_INPUT = 2
_CLOSED_PIPE = 141  # what a shell reports of a program that SIGPIPE ended


def note(text: str) -> None:
    print("\n".join(map(printable, text.split("\n"))), file=sys.stderr)


@contextmanager
def noting_warnings() -> Iterator[None]:
    """Warnings become notes, with no line of source."""
    with warnings.catch_warnings(action="always", category=ReadingWarning):
        warnings.showwarning = lambda message, *_, **__: note(f"warning: {message}")
        yield


@contextmanager
def reporting() -> Iterator[None]:
    """The one place where bad input becomes a message. Any other exception is a bug and keeps its trace."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # the locale may lack a symbol's letters
    try:
        yield
        sys.stdout.flush()
        return
    except BrokenPipeError:
        # Python flushes once more as it exits, and would complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(_CLOSED_PIPE)
    except Error as error:
        note(f"error: {error}")
    except ModuleNotFoundError as error:
        note(f"error: {not_installed(error.name)}")
    except OSError as error:
        note(f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error}")
    sys.exit(_BAD_INPUT)
