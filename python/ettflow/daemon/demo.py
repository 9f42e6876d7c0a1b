"""Simulated presses that post to a daemon of their own."""

import asyncio
import heapq
import itertools
import json
import math
import random
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import aiohttp

from ettflow.daemon import service
from ettflow.daemon.system.clock import iso

# The time, the press, its state, and the fault that begins with it, if any.
_Event = tuple[float, str, str, str]

_PRESSES = 12
# Each step of the cycle, and about how many seconds it takes.
_CYCLE = {"load": 0.10, "clamp": 0.06, "press": 0.16, "open": 0.06, "unload": 0.10}
_JAM = ["press", "back", "press", "back"]
_FAULTY = {
    "jammed": ["load", "clamp", *_JAM, "press", "open", "unload"],
    "skipped": ["load", "clamp", "open", "unload"],
    "foreign": ["load", "clamp", "alarm", "press", "open", "unload"],
    "swapped": ["load", "press", "clamp", "open", "unload"],
}
# How many times longer the pressing takes.
_DELAYS = {"slow": 5, "stalled": 40}
_FAULT_EVERY = 1.0
# This many seconds of sound running are posted at once, for the monitor to learn from.
_HISTORY = 60

_CONFIGURATION = """
state_dir = "state"
http.listen = "127.0.0.1:{port}"

[streams.presses]
time = "ts"
lateness = "200ms"

[detectors.health]
streams = ["presses"]
key = "device"
symbol = "state"
learn_for = "{history}s"
cooldown = "400ms"

[detectors.jams]
streams = ["presses"]
key = "device"
symbol = "state"
teach = [{{ sequence = {jam}, output = "jam" }}]

[sinks.screen]
type = "stdout"
format = "text"
"""


def run(seconds: float | None, port: int) -> None:
    async def companion(daemon: service.Service) -> None:
        print(
            f"{_PRESSES} presses have run well for a minute, and now begin to fail. Watch: {daemon.url}",
            file=sys.stderr,
        )
        try:
            async with asyncio.timeout(seconds):
                await _simulate(f"{daemon.url}v1/streams/presses/events")
        except (TimeoutError, aiohttp.ClientError):
            daemon.stopping.set()

    with tempfile.TemporaryDirectory(prefix="ettflow-demo-") as folder:
        path = Path(folder, "ettflow.toml")
        path.write_text(_CONFIGURATION.format(port=port, history=_HISTORY - 1, jam=json.dumps(_JAM)))
        service.run(path, companion)


def sound_history() -> list[dict[str, object]]:
    """What the demo's monitor learns from."""
    events = itertools.takewhile(lambda event: event[0] < _HISTORY, _presses(0, _Faults(math.inf)))
    return [{"device": device, "state": state, "ts": round(at, 3)} for at, device, state, _ in events]


async def _simulate(url: str) -> None:
    began = time.time()
    async with aiohttp.ClientSession(raise_for_status=True) as session:
        due: list[dict[str, object]] = []
        for at, device, state, fault in _presses(began - _HISTORY, _Faults(began)):
            if at > time.time() + 0.05 and due:
                await asyncio.sleep(at - time.time())
                async with session.post(url, json=due):
                    due = []
            if fault:
                print(
                    f"{iso(round(at * 1e9)):.19}Z  {'(injected)':<10} {fault:<12} {device}\n",
                    end="",
                    flush=True,
                )
            due.append({"device": device, "state": state, "ts": round(at, 3)})


def _presses(began: float, faults: "_Faults") -> Iterator[_Event]:
    return iter(heapq.merge(*(_press(f"press-{number + 1}", began, faults) for number in range(_PRESSES))))


class _Faults:
    """Hands out each kind of fault in turn, to whichever press asks when one is due."""

    def __init__(self, first_at: float) -> None:
        self._next_at = first_at
        self._kinds = itertools.cycle([*_FAULTY, *_DELAYS])

    def take(self, now: float) -> str:
        if now < self._next_at:
            return ""
        self._next_at = now + _FAULT_EVERY
        return next(self._kinds)


def _press(name: str, at: float, faults: _Faults) -> Iterator[_Event]:
    jitter = random.Random(name)
    while True:
        fault = faults.take(at)
        for state in _FAULTY.get(fault, _CYCLE):
            yield at, name, state, fault if state == "load" else ""
            delay = _DELAYS.get(fault, 1) if state == "press" else 1
            at += _CYCLE.get(state, 0.05) * jitter.uniform(0.8, 1.2) * delay
