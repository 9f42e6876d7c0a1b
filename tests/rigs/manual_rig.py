"""Somebody who follows a page of the manual, block by block."""

import os
import pty
import re
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from daemon_rig import PATIENCE, wait_for
from project import ROOT

FENCED = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)


class Reader:
    """Works in the daemon's folder, which has the recipes as a clone does.

    `replacing` maps the ports, hosts and waits of the page and the recipes to those of the test.
    """

    def __init__(self, page, daemon, replacing=(), section=None):
        self.text, self.folder, self._daemon = (ROOT / page).read_text(), daemon.folder, daemon
        if section:
            self.text = self.text.split(f"\n## {section}\n")[1].split("\n## ")[0]
        self.unread = FENCED.findall(self.text)
        self._replacing = {"[mqtt]": f'http.listen = "127.0.0.1:{daemon.port}"\n[mqtt]', **dict(replacing)}
        self._env = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
        for recipe in shutil.copytree(ROOT / "daemon/recipes", self.folder / "daemon/recipes").iterdir():
            recipe.write_text(self._local(recipe.read_text()))

    def _local(self, text):
        """In one pass, and the longest first, so that nothing is replaced twice."""
        written = sorted(self._replacing, key=len, reverse=True)
        return re.sub("|".join(map(re.escape, written)), lambda found: self._replacing[found[0]], text)

    def block(self, language):
        found, code = self.unread.pop(0)
        assert found == language, code
        return code

    def inline(self, start):
        """The one command in the prose that begins so."""
        (command,) = re.findall(f"`({re.escape(start)}[^`]*)`", self.text)
        return command

    def _script(self, commands):
        script = self._local(commands or self.block("sh"))
        assert all(re.match(r"127\.0\.0\.1:\d{5}\b", url) for url in script.split("://")[1:]), script
        self._env |= re.findall(r"^export (\w+)='?([^'\n]*)", script, re.MULTILINE)
        return script

    def types(self, commands=None):
        """Runs the next block with its results on a terminal. Gives those, and then its notes."""
        command, results = ["bash", "-eo", "pipefail", "-c", self._script(commands)], b""
        screen, terminal = pty.openpty()
        notes = self.folder / "notes"
        with os.fdopen(screen, "rb", buffering=0) as shown, notes.open("wb") as errors:
            process = subprocess.Popen(
                command, cwd=self.folder, env=self._env, stdout=terminal, stderr=errors
            )
            os.close(terminal)
            with suppress(OSError):  # how Linux ends a terminal's output
                while more := shown.read(4096):
                    results += more
        assert process.wait(PATIENCE) == 0, notes.read_text()
        return results.decode().replace("\r\n", "\n") + notes.read_text()

    def starts_the_daemon(self, command=None):
        line = ["bash", "-c", f"exec {self._script(command)}"]
        with (self.folder / "stdout").open("wb") as stdout:
            self._daemon.launch(line, self.folder / "log", cwd=self.folder, env=self._env, stdout=stdout)
        wait_for(lambda: self._daemon.answers("/readyz"))

    def adds_to(self, name):
        with (self.folder / name).open("a") as file:
            file.write(f"\n{self._local(self.block('toml'))}")

    def sees(self, output, language="text"):
        """The next block is in the output, line for line. An ellipsis is some lines, or the rest of one."""
        shown = self.block(language)
        lines = (
            r"(?:.*\n)+" if line == "…" else re.escape(line).replace("…", ".+") + r"\n"
            for line in shown.splitlines()
        )
        assert re.search("^" + "".join(lines), f"{output}\n", re.MULTILINE), f"{shown}\nis not in\n\n{output}"
