"""What a model found in a log, and where in its run each finding lies."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ettflow.data.arrays import Ints
from ettflow.reports.runs import Runs

# How many changes of symbol are shown of a run: all of most cases, and a cycle or two of a device.
_OF_A_CASE, _OF_A_DEVICE = 30, 14
# How many events back the subject of a finding is looked for.
_REACH = 1000


@dataclass(frozen=True)
class Stay:
    symbol: int
    times: int
    seconds: float | None
    """Since the stay before it began."""
    is_found: bool


@dataclass(frozen=True)
class Excerpt:
    """A part of a run, with how many of its events come before and after."""

    earlier: int
    stays: list[Stay]
    later: int


@dataclass(frozen=True)
class Finding:
    number: int
    """Its place among all, by time."""
    key: str | None
    time: int
    kind: str
    message: str
    excerpt: Excerpt | None
    """None for a key that the model had saved, and that has no event in the log."""


class Findings:
    def __init__(self, table: pa.Table, runs: Runs, notes: list[str]) -> None:
        self._table, self._runs, self.notes = table.sort_by("time"), runs, notes
        self.times: Ints = self._table["time"].cast(pa.int64()).to_numpy()
        self.kinds: list[str] = self._table["kind"].to_pylist()
        self.by_kind = Counter(self.kinds)
        self.by_key: Counter[str] = Counter(self._table["key"].drop_null().to_pylist())

    def __len__(self) -> int:
        return len(self.times)

    def foremost(self) -> Iterator[Finding]:
        """The first of each reason, then the second of each and so on, so that a flood hides no other."""
        seen: Counter[tuple[str, ...]] = Counter()
        turns = np.empty(len(self), np.int64)
        reasons = zip(
            self.kinds, *(self._table[name].to_pylist() for name in ("after", "symbol")), strict=True
        )
        for number, reason in enumerate(reasons):
            seen[reason] = turns[number] = seen[reason] + 1
        of_kind = np.array([self.by_kind[kind] for kind in self.kinds])
        for number in np.lexsort((-self._table["score"].to_numpy(), of_kind, turns)).tolist():
            row = self._table.slice(number, 1).drop_columns("time").to_pylist()[0]
            place = self._place(number, row)
            excerpt = None if place is None else self._excerpt(place)
            message = row["message"].removeprefix(f"{row['key']}: ")
            yield Finding(number, row["key"], int(self.times[number]), row["kind"], message, excerpt)

    @cached_property
    def _keys(self) -> Ints:
        names = self._runs.key_names
        return np.asarray(pc.index_in(self._table["key"].cast(names.type), names).fill_null(-1))

    @cached_property
    def _places(self) -> Ints:
        """By row."""
        places = np.full(self._runs.rows.max() + 1, -1)
        places[self._runs.rows] = np.arange(len(self._runs))
        return places

    @cached_property
    def _arrivals(self) -> Ints:
        return np.append(np.flatnonzero(self._runs.arrives), len(self._runs))

    def _place(self, number: int, found: dict[str, Any]) -> int | None:
        """That of its event. With none, it is looked for among the key's events up to its time."""
        runs, row = self._runs, found["row"]
        if row is not None and row < len(self._places) and self._places[row] >= 0:
            return int(self._places[row])
        key = runs.keys.dtype.type(self._keys[number])
        start, stop = runs.keys.searchsorted(key), runs.keys.searchsorted(key, "right")
        if start == stop:
            return None
        last = int(max(start, start + runs.times[start:stop].searchsorted(self.times[number], "right") - 1))
        if found["kind"] == "changed" or not found["fact"]:
            return last
        shape, *symbols = json.loads(found["fact"])[0]
        return self._subject(shape, symbols, last)

    def _subject(self, shape: str, symbols: list[str], last: int) -> int:
        """The event that a fact is about, which later ones up to `last` may have confirmed."""
        runs = self._runs
        if shape not in ("step", "new", "lacks", "follows", "often") or not symbols[-1]:
            return last
        sought = [symbol for symbol in symbols if symbol] if shape == "step" else symbols[:1]
        first = max(runs.run_of(last)[0], last - _REACH)
        seen = [runs.symbol_names[symbol] for symbol in runs.symbols[first : last + 1].tolist()]
        ends = [end for end in range(len(sought), len(seen) + 1) if seen[end - len(sought) : end] == sought]
        if not ends:
            return last
        return first + ends[-1 if runs.are_endless or shape == "often" else 0] - 1

    def _excerpt(self, place: int) -> Excerpt:
        runs, arrivals = self._runs, self._arrivals
        start, stop = runs.run_of(place)
        first, last = arrivals.searchsorted([start, stop]).tolist()
        most = _OF_A_DEVICE if runs.are_endless else _OF_A_CASE
        own = int(arrivals.searchsorted(place, "right")) - 1
        first = max(first, min(own - most * 2 // 3, last - most))
        shown = arrivals[first : min(last, first + most) + 1].tolist()
        stays = [
            Stay(
                int(runs.symbols[at]),
                until - at,
                float(runs.seconds(arrivals[number - 1], at)) if runs.has_times and at > start else None,
                number == own,
            )
            for number, (at, until) in enumerate(pairwise(shown), first)
        ]
        return Excerpt(shown[0] - start, stays, stop - shown[-1])
