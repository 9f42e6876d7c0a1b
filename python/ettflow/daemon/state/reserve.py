"""Room that is kept for a full disk, where making room takes some."""

import os
import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ettflow.daemon.settings.values import MEGABYTE

_MOST, _PIECE = 16 * MEGABYTE, 2**16
# This much is only for dropping alerts and for starting, or a disk full of alerts would stay so.
_LAST = MEGABYTE // 2


def give_up_if_full(folder: Path) -> None:
    """Opening a database takes a little room too."""
    if shutil.disk_usage(folder).free < _LAST:
        with suppress(OSError):
            os.truncate(path := folder / "reserve", max(path.stat().st_size - _LAST // 2, 0))


class Reserve:
    def __init__(self, folder: Path) -> None:
        self.is_lent = False
        self._path, self._lock = folder / "reserve", threading.Lock()
        self.top_up()

    @contextmanager
    def lent(self, *, wholly: bool = False) -> Iterator[None]:
        with self._lock:
            self.is_lent = True
            try:
                with suppress(OSError):
                    os.truncate(self._path, 0 if wholly else min(self._path.stat().st_size, _LAST))
                yield
            finally:
                self._fill()
                self.is_lent = False

    def top_up(self) -> None:
        with self._lock:
            self._fill()

    def _fill(self) -> None:
        """It takes half of the room that there is, or what the next turn and checkpoint need."""
        folder = self._path.parent
        with suppress(OSError), self._path.open("ab", buffering=0) as file:
            if file.tell() < _MOST:
                needed = 3 * MEGABYTE + max(
                    (path.stat().st_size for path in folder.glob("checkpoint.*")), default=0
                )
                size = min(max((shutil.disk_usage(folder).free + file.tell()) // 2, needed), _MOST)
                for _ in range((size - file.tell()) // _PIECE):
                    file.write(bytes(_PIECE))
