"""Timing and reporting for the benchmarks, each of which runs beside its peer."""

import gc
import time
import timeit
from collections.abc import Callable

CALL_MICROS = 15
"""The most that a call with one event should take."""


def best_of(runs: int, work: Callable[[], object]) -> float:
    """The seconds that the quickest of several runs took."""
    return in_turns(runs, work)[0]


def call_micros(call: Callable[[], object], calls: int = 2000) -> float:
    """The mean time of a short call, in the quickest of several series."""
    return min(timeit.repeat(call, "gc.enable()", number=calls, repeat=10, globals={"gc": gc})) / calls * 1e6


def in_turns(runs: int, *works: Callable[[], object]) -> list[float]:
    """`best_of` for each. They take turns, so that a slow spell of the machine falls on all alike."""

    def timed(work: Callable[[], object]) -> float:
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    return [min(times) for times in zip(*([timed(work) for work in works] for _ in range(runs)), strict=True)]


def report(name: str, ours: float, peer: float, target: float, unit: str) -> None:
    """Prints our rate beside the peer's. `target` is the least ratio of the two that we aim for."""
    ratio = ours / peer
    verdict = "met" if ratio >= target else "MISSED"
    print(
        f"{name:48} {ours:>13,.0f} {unit}, peer {peer:>13,.0f}: {ratio:6.2f}x, target {target:g}x {verdict}"
    )


def report_ceiling(name: str, value: float, ceiling: float, unit: str) -> None:
    """Prints a figure that must stay at or under `ceiling`."""
    verdict = "met" if value <= ceiling else "MISSED"
    print(f"{name:48} {value:>13,.2f} {unit}, at most {ceiling:g} {verdict}")
