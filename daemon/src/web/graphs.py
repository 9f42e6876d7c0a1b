"""Draws detectors for the page, without slowing ingestion."""

import asyncio
import sys
import time
from typing import NamedTuple

from ettflow import pictures
from ettflow.daemon.worker import Worker
from ettflow.errors import Error

_MAX_TRANSITIONS = 60
# However many pages are open, listing models takes at most this share of the engine's time,
_ENGINE_SHARE = 0.01
# and laying them out this share of one core.
_LAYOUT_SHARE = 0.25
# Graphviz holds the interpreter for up to a second, so it runs in a process that yields to all others.
_LAYOUT = """
import os, sys
os.nice(19)
import pygraphviz
graph = pygraphviz.AGraph(string=sys.stdin.buffer.read().decode())
sys.stdout.buffer.write(graph.draw(format="svg", prog="dot"))
"""


class _Drawn(NamedTuple):
    dot: str
    svg: bytes
    stale_at: float


class Graphs:
    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self._drawn: dict[str, _Drawn] = {}
        self._turn = asyncio.Lock()

    async def svg(self, detector: str) -> bytes:
        async with self._turn:
            last = self._drawn.get(detector)
            if last and time.monotonic() < last.stale_at:
                return last.svg
            dot, listing = await self._worker.call(lambda: self._dot(detector))
            began = time.monotonic()
            svg = last.svg if last and last.dot == dot else await _laid_out(dot)
            rest = max(listing / _ENGINE_SHARE, min(time.monotonic() - began, 1) / _LAYOUT_SHARE)
            self._drawn[detector] = _Drawn(dot, svg, began + rest * len(self._worker.engine.detections))
            return svg

    def _dot(self, detector: str) -> tuple[str, float]:
        began = time.thread_time()
        picture = pictures.plot(self._worker.engine.detections[detector].detector, None, _MAX_TRANSITIONS)
        return picture.dot, time.thread_time() - began


async def _laid_out(dot: str) -> bytes:
    pipe = asyncio.subprocess.PIPE
    child = await asyncio.create_subprocess_exec(
        sys.executable, "-P", "-c", _LAYOUT, stdin=pipe, stdout=pipe, stderr=pipe
    )
    try:
        svg, complaint = await child.communicate(dot.encode())
    except asyncio.CancelledError:
        child.kill()
        await child.wait()
        raise
    if child.returncode:
        raise Error(f"Graphviz failed: {complaint.decode(errors='replace')[-300:]}")
    return svg
