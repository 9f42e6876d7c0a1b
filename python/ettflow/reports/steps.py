"""How long each step takes."""

from dataclasses import dataclass

import numpy as np

from ettflow.reports.runs import Runs


@dataclass(frozen=True)
class Step:
    """Times are in seconds."""

    after: str
    symbol: str
    count: int
    median: float
    ninth_decile: float
    longest: float
    longest_key: str | None
    total: float


def steps_of(runs: Runs) -> list[Step]:
    """Each pair of symbols that follow each other in a run, from the start of one to that of the other.

    A key that never ends tells its state, perhaps again and again. So its steps run from the first telling.
    """
    if not runs.has_times or not len(places := np.flatnonzero(~runs.begins)):
        return []
    since = places - 1
    if runs.are_endless:
        arrived = np.maximum.accumulate(np.where(runs.arrives, np.arange(len(runs)), 0))
        since = np.where(runs.arrives[places], arrived[since], since)
    gaps, names = runs.seconds(since, places), runs.symbol_names
    pairs = runs.symbols[since].astype(np.int64) * len(names) + runs.symbols[places]
    order = np.lexsort((gaps, pairs))
    gaps, places = gaps[order], places[order]
    pairs, firsts, counts = np.unique(pairs[order], return_index=True, return_counts=True)
    lasts = firsts + counts - 1
    columns = (
        [names[code] for code in pairs // len(names)],
        [names[code] for code in pairs % len(names)],
        counts.tolist(),
        ((gaps[firsts + (counts - 1) // 2] + gaps[firsts + counts // 2]) / 2).tolist(),
        gaps[lasts - counts // 10].tolist(),
        gaps[lasts].tolist(),
        runs.key_names.take(runs.keys[places[lasts]]).to_pylist(),
        np.add.reduceat(gaps, firsts).tolist(),
    )
    return [Step(*row) for row in zip(*columns, strict=True)]
