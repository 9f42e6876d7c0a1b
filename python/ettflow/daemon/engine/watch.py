"""Which hook is running, since when, and on which events. That outlives the process, as a hook may end it."""

import faulthandler
import json
import os
import struct
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from ettflow.daemon.system.logs import log
from ettflow.support.atomic import PRIVATE, write_atomically

# The first death may be of a whole slice. The others are of the event alone.
_DEATHS = 3
_MOST_CONDEMNED = 1000
_SIZES = struct.Struct("<II")


class _Suspect(NamedTuple):
    hook: str
    version: int
    deaths: int


class Watch:
    def __init__(self, folder: Path | None = None) -> None:
        """With no state directory, it remembers nothing."""
        self.running: tuple[str, float] | None = None
        self.fault: str | None = None
        """What the machine lacks for a hook to run."""
        self._digests = b""
        self._fuse: float | None = None
        self._versions: dict[str, int] = {}
        self._suspects: dict[int, _Suspect] = {}
        self._folder = folder
        self._marker: int | None = None
        if folder:
            self._recall(folder / "hook.running", folder / "hook.suspects")

    def _recall(self, marker: Path, suspects: Path) -> None:
        with suppress(OSError, ValueError, TypeError):
            self._suspects = {digest: _Suspect(*rest) for digest, *rest in json.loads(suspects.read_bytes())}
        earlier = self._suspects
        condemned = [each for each in earlier.items() if each[1].deaths >= _DEATHS]
        self._suspects = dict(condemned[-_MOST_CONDEMNED:])
        with suppress(OSError, ValueError, TypeError, struct.error):
            named, count = _SIZES.unpack_from(content := marker.read_bytes())
            hook, version = json.loads(content[_SIZES.size : _SIZES.size + named])
            for digest in set(struct.unpack_from(f"{count}Q", content, _SIZES.size + named)):
                deaths = (
                    earlier[digest].deaths
                    if count == 1 and earlier.get(digest, ())[:2] == (hook, version)
                    else 0
                )
                self._suspects[digest] = _Suspect(hook, version, deaths + 1)
            log.error("the last run ended within the hook %s. Its %d events are now tried alone", hook, count)
        with suppress(OSError):
            if self._suspects != earlier:
                rows = [(digest, *suspect) for digest, suspect in self._suspects.items()]
                write_atomically(suspects, json.dumps(rows).encode(), private=True)
            marker.unlink(missing_ok=True)

    def renew_fuse(self, seconds: float | None) -> None:
        """A hook that hangs with the GIL stops every thread. So the process ends unless this is called."""
        faulthandler.cancel_dump_traceback_later()
        self._fuse = seconds
        if seconds and self.running and self._digests:
            faulthandler.dump_traceback_later(seconds, exit=True)

    def loaded(self, hook: str, version: int) -> None:
        """A hook whose file has changed is given every event again."""
        self._versions[hook] = version

    def admit(self, digests: bytes) -> list[int] | str | None:
        """Of events that are about to be handled: the places of those to try alone, or why not to try one."""
        self._digests, listed = digests, memoryview(digests).cast("Q")
        if not self._suspects or self._suspects.keys().isdisjoint(listed):
            return None
        suspects = ((place, self._suspects.get(digest)) for place, digest in enumerate(listed))
        found = {at: each for at, each in suspects if each and self._versions.get(each.hook) == each.version}
        if found and len(listed) > 1:
            return list(found)
        if found and found[0].deaths >= _DEATHS:
            self._digests = b""
            return (
                f"the hook {found[0].hook} crashed the daemon or hung on this event, {_DEATHS} times. "
                "It gets it again once its file has changed"
            )
        return None

    @contextmanager
    def over(self, hook: str) -> Iterator[None]:
        self.running = hook, time.monotonic()
        if digests := self._digests:
            if self._fuse:
                faulthandler.dump_traceback_later(self._fuse, exit=True)
                self._fuse = None
            named = json.dumps([hook, self._versions.get(hook)]).encode()
            self._mark(_SIZES.pack(len(named), len(digests) // 8) + named + digests)
        try:
            yield
        finally:
            self.running = None
            if digests:
                self._mark(bytes(_SIZES.size))

    def _mark(self, content: bytes) -> None:
        """With no flush: a hook cannot take the system's cache down with it."""
        if self._folder:
            with suppress(OSError):
                if self._marker is None:
                    self._marker = os.open(self._folder / "hook.running", os.O_WRONLY | os.O_CREAT, PRIVATE)
                os.pwrite(self._marker, content, 0)
