"""The busiest ways through a model."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from ettflow.pictures.rows import Transition

Place = int | None
"""A state, or None for where runs come from and go to."""


class Way(NamedTuple):
    """A step from a state towards the root of a tree. The end of a run is no transition."""

    transition: Transition | None
    towards: Place


Tree = dict[int, Way]


class Ways:
    """Grows trees, always by the busiest step that reaches a new state."""

    def __init__(self, steps: Iterable[tuple[Place, int, Transition | None]]) -> None:
        """Each step leads from a place to a state, and the busiest come first."""
        self._steps = list(steps)
        self._leaving: dict[Place, list[int]] = defaultdict(list)
        for rank, (place, _, _) in enumerate(self._steps):
            self._leaving[place].append(rank)

    def tree(self, root: Place) -> Tree:
        tree: Tree = {}
        ranks, best = list(self._leaving[root]), dict[int, int]()
        while ranks:
            place, state, transition = self._steps[heapq.heappop(ranks)]
            if state in tree or state == root:
                continue
            tree[state] = Way(transition, place)
            for rank in self._leaving[state]:
                if rank < best.get(onward := self._steps[rank][1], len(self._steps)):
                    best[onward] = rank
                    heapq.heappush(ranks, rank)
        return tree


def ways_in(busiest_first: Sequence[Transition]) -> Tree:
    """For each state that an entry leads to, the last step of the busiest way there."""
    return Ways((t.source_state, t.target_state, t) for t in busiest_first).tree(None)


def ways_out(busiest_first: Sequence[Transition], ends: Mapping[int, int]) -> Tree:
    """For each state that leads to an end, the first step of the busiest way there."""
    steps: list[tuple[int, Place, int, Transition | None]] = [
        (count, None, state, None) for state, count in ends.items()
    ]
    steps += [
        (t.count, t.target_state, t.source_state, t) for t in busiest_first if t.source_state is not None
    ]
    return Ways(step[1:] for step in sorted(steps, key=lambda step: -step[0])).tree(None)


def either_way(busiest_first: Sequence[Transition]) -> Ways:
    """Steps between states, with the arrows and against them."""
    return Ways(
        (one, other, t)
        for t in busiest_first
        if t.source_state is not None
        for one, other in ((t.source_state, t.target_state), (t.target_state, t.source_state))
    )
