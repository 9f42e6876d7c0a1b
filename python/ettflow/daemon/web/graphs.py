"""Draws detectors for the page, without slowing ingestion."""

import asyncio
import sys
import time
from importlib.util import find_spec
from typing import NamedTuple

from ettflow.daemon.engine.worker import Worker
from ettflow.errors import Error
from ettflow.support.wording import not_installed

# However many pages are open, listing models takes at most this share of the engine's time,
_ENGINE_SHARE = 0.01
# and laying them out this share of one core.
_LAYOUT_SHARE = 0.25
# Graphviz holds the interpreter for up to a second, so it runs in a process that yields to all others.
_LAYOUT = """
import json, os, sys
os.nice(19)
import pygraphviz
from ettflow.pictures import Picture, Scene
dot = Picture(Scene(*json.load(sys.stdin.buffer), max_transitions=60, direction=None)).dot
sys.stdout.buffer.write(pygraphviz.AGraph(string=dot).draw(format="svg", prog="dot"))
"""


class _Drawn(NamedTuple):
    digest: int
    svg: bytes
    stale_at: float


class Graphs:
    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self._drawn: dict[str, _Drawn] = {}
        self._turn = asyncio.Lock()

    async def svg(self, detector: str, among: int) -> bytes:
        """`among` is the number of detectors, which share the time."""
        if not find_spec("pygraphviz"):
            raise Error(f"no graph is drawn: {not_installed('pygraphviz')}")
        async with self._turn:
            last = self._drawn.get(detector)
            if last and time.monotonic() < last.stale_at:
                return last.svg
            listings, listing = await self._worker.call(lambda: self._listings(detector))
            began = time.monotonic()
            svg = last.svg if last and last.digest == hash(listings) else await _laid_out(listings)
            rest = max(listing / _ENGINE_SHARE, min(time.monotonic() - began, 1) / _LAYOUT_SHARE)
            self._drawn[detector] = _Drawn(hash(listings), svg, began + rest * among)
            return svg

    def _listings(self, detector: str) -> tuple[str, float]:
        began = time.thread_time()
        return self._worker.pipeline.listings(detector), time.thread_time() - began


async def _laid_out(listings: str) -> bytes:
    pipe = asyncio.subprocess.PIPE
    child = await asyncio.create_subprocess_exec(
        sys.executable, "-P", "-c", _LAYOUT, stdin=pipe, stdout=pipe, stderr=pipe
    )
    try:
        svg, complaint = await child.communicate(listings.encode())
    except asyncio.CancelledError:
        child.kill()
        await child.wait()
        raise
    if child.returncode:
        cause = complaint.decode(errors="replace").strip().rpartition("\n")[2]
        raise Error(f"Graphviz failed: {cause[-300:]}")
    return svg
