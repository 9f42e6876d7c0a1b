"""A log's events, run by run."""

from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ettflow.data.arrays import Ints, Mask
from ettflow.engines import Detector
from ettflow.engines.readiness import judged_unit


class Runs:
    """Arrays with a place for each event, by key and then by time. Keys and symbols are numbered.

    A detector learns them, and so says where runs begin, whether keys never end, and what their cycle is.
    """

    def __init__(self, events: pa.Table, rows: Ints, reader: Detector, is_model: bool) -> None:
        """`rows` has each event's number among all that `reader` gave."""
        options = reader.options
        self.has_keys, self.has_times = bool(options["key"]), options["time"] is not None
        self.zone: str = options["timezone"]
        self.process = Detector(
            "symbol",
            "key" if self.has_keys else None,
            "time" if self.has_times else None,
            **{name: options[name] for name in ("final", "decay", "max_states", "max_keys", "threads")},
        )
        """Its model is the graph of what directly follows what."""
        outcomes = self.process.learn(events, complete=True).events["outcome"]
        self.process.merge()

        keys, symbols = (events[name].combine_chunks() for name in ("key", "symbol"))
        keys, symbols = keys.dictionary_encode("encode"), symbols.dictionary_encode()
        self.key_names: pa.Array = keys.dictionary
        self.symbol_names: list[str] = symbols.dictionary.to_pylist()
        times = events["time"].cast(pa.int64()).to_numpy()
        order = np.lexsort((times, keys.indices.to_numpy()))
        self.keys: Ints = keys.indices.to_numpy()[order]
        self.symbols: Ints = symbols.indices.to_numpy()[order]
        self.times: Ints = times[order]
        """In nanoseconds, or else the number of the row."""
        self.rows: Ints = rows[order].astype(np.int64)
        self.begins: Mask = pc.equal(outcomes, "entered").to_numpy()[order]

        judged = judged_unit(reader) if is_model else None
        self.unit, self.cycle_ends = judged or judged_unit(self.process) or ("run", [])

    def __len__(self) -> int:
        return len(self.symbols)

    @property
    def are_endless(self) -> bool:
        return self.unit != "run"

    @cached_property
    def bounds(self) -> Ints:
        """The place at which each run begins, and then the end of the last."""
        return np.append(np.flatnonzero(self.begins), len(self))

    @cached_property
    def arrives(self) -> Mask:
        """Whether each event is more than a repeat of the one before it."""
        return np.logical_or(self.begins, np.diff(self.symbols, prepend=-1))

    def run_of(self, place: int) -> tuple[int, int]:
        """Where it begins and stops."""
        run = self.bounds.searchsorted(place, "right")
        return int(self.bounds[run - 1]), int(self.bounds[run])

    def key_at(self, place: int) -> str | None:
        key: str | None = self.key_names[int(self.keys[place])].as_py()
        return key

    def seconds(self, start: Ints | int, end: Ints | int) -> NDArray[np.float64]:
        """Without sign, since centuries between two bad times do not fit with one."""
        times = self.times.view(np.uint64)
        return np.asarray(np.subtract(times[end], times[start]) / 1e9)
