"""The unit, and talk with systemd if it started us."""

import os
import re
import socket
from contextlib import suppress
from pathlib import Path


def unit(command: list[str]) -> str:
    text = Path(__file__).with_name("ettflow.service").read_text("utf-8")
    return re.sub(r"(?m)^ExecStart=.*", lambda _: f"ExecStart={' '.join(map(_quoted, command))}", text)


def _quoted(word: str) -> str:
    escaped = re.sub(r"[%$\\]", r"\g<0>\g<0>", word).replace('"', r"\"").replace("\n", r"\n")
    return word if re.fullmatch(r"[\w./-]+", word) else f'"{escaped}"'


def notify(*lines: str) -> None:
    """Sends lines such as "READY=1", as sd_notify(3) does."""
    if address := os.environ.get("NOTIFY_SOCKET"):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel, suppress(OSError):
            channel.setblocking(False)
            channel.sendto("\n".join(lines).encode(), "\0" + address[1:] if address[0] == "@" else address)


def watchdog_seconds() -> float | None:
    """How long systemd waits for a sign of life."""
    micros = os.environ.get("WATCHDOG_USEC", "")
    return int(micros) / 1e6 if micros.isdecimal() and int(micros) else None
