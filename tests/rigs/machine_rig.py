"""A disk that really fills, and a clock that really steps. Only the daemon sees either."""

import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

from daemon_rig import Process, wait_for

FAKETIME = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None)


def can_mount():
    command = ["unshare", "-rm", "mount", "-t", "tmpfs", "none", "/tmp"]
    return shutil.which("unshare") and not subprocess.run(command, capture_output=True).returncode


class SmallDisk(Process):
    """It holds a daemon's state directory, in a mount namespace that outlives the daemon."""

    def __init__(self, daemon, megabytes):
        (state := daemon.folder / "state").mkdir()
        script = f'mount -t tmpfs -o size={megabytes}m none "$0" && touch "$0/mounted" && exec sleep infinity'
        self.launch(["unshare", "-rm", "sh", "-c", script, state], daemon.folder / "mount.log")
        self.folder = Path(f"/proc/{self.process.pid}/root{state}")
        wait_for((self.folder / "mounted").exists)
        daemon.prefix = ["nsenter", "-t", str(self.process.pid), "-U", "-m", "--preserve-credentials"]

    def fill(self):
        """As another program would."""
        with suppress(OSError), (self.folder / "filler").open("ab", buffering=0) as file:
            while file.write(bytes(2**16)):
                pass

    def free(self):
        (self.folder / "filler").unlink()


class SteppedClock:
    def __init__(self, folder):
        self._file = folder / "faketime"
        self.env = {
            "LD_PRELOAD": str(FAKETIME),
            "FAKETIME_TIMESTAMP_FILE": str(self._file),
            "FAKETIME_NO_CACHE": "1",
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
            "FAKETIME_FORCE_MONOTONIC_FIX": "0",  # it would end every timed wait at once
        }
        self.set(0)

    def set(self, seconds_ahead):
        (scratch := self._file.with_suffix(".new")).write_text(f"{seconds_ahead:+d}\n")
        scratch.replace(self._file)
