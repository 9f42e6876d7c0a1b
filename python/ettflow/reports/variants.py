"""The different ways that runs go."""

from dataclasses import dataclass
from itertools import groupby

import numpy as np

from ettflow.data.arrays import Ints
from ettflow.reports.runs import Runs

STRETCH = 4
_MOST_LISTED, _LEAST_LISTED = 12, 5


@dataclass(frozen=True)
class Variant:
    stays: list[tuple[int, int]]
    """Each symbol, and how many times it comes in a row."""
    count: int
    seconds: float
    """The median."""
    key: str | None
    """Of the first that went so."""


class Variants:
    """Of whole runs. For keys that never end they are of cycles or else of short stretches, repeats aside."""

    def __init__(self, runs: Runs) -> None:
        places = np.flatnonzero(runs.arrives) if runs.are_endless else np.arange(len(runs))
        self.unit, starts, stops = _pieces(runs, places)
        symbols = runs.symbols[places].astype(np.int32)
        spelled, width, numbers = symbols.tobytes(), symbols.itemsize, dict[bytes, int]()
        spans = zip((starts * width).tolist(), (stops * width).tolist(), strict=True)
        kinds = np.array([numbers.setdefault(spelled[a:b], len(numbers)) for a, b in spans], np.int64)
        # A cycle lasts from the end of the one before, so that cycles add up to all of the time.
        self.seconds = runs.seconds(places[starts - (self.unit == "cycle")], places[stops - 1])
        self.pieces, self.count = len(kinds), len(numbers)
        self.commonest: list[Variant] = []
        counts = np.bincount(kinds)
        # Of many that came only once, none is commoner than another.
        recurring = (
            len(counts) if len(counts) <= _MOST_LISTED else max(_LEAST_LISTED, int((counts > 1).sum()))
        )
        for kind in np.argsort(-counts, kind="stable")[: min(recurring, _MOST_LISTED)]:
            own = np.flatnonzero(kinds == kind)
            start, stop = starts[own[0]], stops[own[0]]
            stays = [(symbol, len(list(same))) for symbol, same in groupby(symbols[start:stop].tolist())]
            seconds = float(np.median(self.seconds[own]))
            self.commonest.append(Variant(stays, len(own), seconds, runs.key_at(places[start])))


def _pieces(runs: Runs, places: Ints) -> tuple[str, Ints, Ints]:
    """What is compared, and where among `places` each begins and stops."""
    run = np.cumsum(runs.begins[places])
    if runs.unit == "cycle":
        last = [runs.symbol_names.index(symbol) for symbol in runs.cycle_ends if symbol in runs.symbol_names]
        ends = np.flatnonzero(np.isin(runs.symbols[places], last))
        is_whole = run[ends[:-1]] == run[ends[1:]]
        if is_whole.any():
            return "cycle", ends[:-1][is_whole] + 1, ends[1:][is_whole] + 1
    if runs.are_endless and len(starts := np.flatnonzero(run[: 1 - STRETCH] == run[STRETCH - 1 :])):
        return "stretch", starts, starts + STRETCH
    starts = np.flatnonzero(runs.begins[places])
    return "run", starts, np.append(starts[1:], len(places))
