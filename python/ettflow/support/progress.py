"""A progress bar on standard error."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

from rich.console import Console
from rich.markup import escape
from rich.progress import Progress


class Bar:
    """Call it with the share of the work that is done."""

    def __init__(self, display: Progress, label: str) -> None:
        self._display, self._task = display, display.add_task(escape(label), total=1)

    def __call__(self, share: float) -> None:
        self._display.update(self._task, completed=share)

    def tell(self, label: str, share: float | None) -> None:
        """With no share, the end is open."""
        self._display.update(self._task, description=escape(label), completed=share)
        if share is None:
            self._display.tasks[self._task].total = None  # which `update` would take for no change

    def make_way(self) -> None:
        """Clears the bar if results are about to be printed where it is."""
        if sys.stdout.isatty() and self._display.live.is_started:
            self._display.stop()


@contextmanager
def progress(label: str, *, shows: bool = True) -> Iterator[Bar]:
    """A progress bar that shows only on a terminal or in a notebook, and leaves no trace."""
    console = Console(stderr=True)
    can_show = find_spec("ipywidgets") if console.is_jupyter else console.is_terminal
    with Progress(
        console=console, transient=True, redirect_stdout=False, disable=not (shows and can_show)
    ) as display:
        yield Bar(display, label)
