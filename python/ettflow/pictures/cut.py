"""Which transitions of a large model to show: the busiest, and those that hold them together."""

from collections.abc import Mapping, Sequence
from functools import partial

from ettflow.pictures.rows import Transition
from ettflow.pictures.ways import Place, Tree, Ways, either_way, ways_in, ways_out

_ALWAYS_WHOLE, _MOST_TRANSITIONS = 60, 100
# A hundred transitions along a few paths are easy to read, but not between a dozen states.
_MOST_DETOURS = 25


def cut(busiest_first: Sequence[Transition], most: int | None, ends: Mapping[int, int]) -> list[Transition]:
    """At most so many, or with None as many as can be read at a glance.

    Each state is shown with a way to it from an entry, and states that are joined in the model stay joined.
    Each also has a way on to one of `ends`, unless runs are so long that little could then be shown.
    """
    if len(busiest_first) <= (most or _ALWAYS_WHOLE):
        return list(busiest_first)
    growing = partial(_Cut, busiest_first, most, ways_in(busiest_first), either_way(busiest_first))
    shown = growing({}).grown()
    whole_runs = growing(ways_out(busiest_first, ends)).grown() if ends else []
    return whole_runs if 2 * sum(t.count for t in whole_runs) > sum(t.count for t in shown) else shown


class _Cut:
    def __init__(
        self, busiest_first: Sequence[Transition], most: int | None, into: Tree, either_way: Ways, out: Tree
    ) -> None:
        self._all, self._most = busiest_first, most or _MOST_TRANSITIONS
        self._most_detours = most or _MOST_DETOURS
        self._in, self._out, self._either_way = into, out, either_way
        self._links: Tree = {}
        """For each state that the model joins to one that is shown, the first step there."""
        self._shown: dict[int, Transition] = {}
        self._states: set[int] = set()

    def grown(self) -> list[Transition]:
        """Takes each transition in turn, with all that it needs, if there is room for that."""
        for transition in self._all:
            if len(self._shown) == self._most:
                break
            if transition.id in self._shown or not (piece := self._piece(transition)):
                continue
            shown, states = self._shown | piece, self._states | _states_of(piece)
            if sum(t.source_state is not None for t in shown.values()) - len(states) > self._most_detours:
                break
            if self._states.isdisjoint(_states_of(piece)):
                self._links |= self._either_way.tree(transition.target_state)
            self._shown, self._states = shown, states
        return [transition for transition in self._all if transition.id in self._shown]

    def _piece(self, transition: Transition) -> dict[int, Transition] | None:
        piece: dict[int, Transition] = {}
        if not self._take(transition, piece):
            return None
        if self._states.isdisjoint(_states_of(piece)):
            for link in self._path(self._links, transition.target_state):
                if link.id not in piece and not self._take(link, piece):
                    return None
        return piece

    def _take(self, transition: Transition, piece: dict[int, Transition]) -> bool:
        """Adds it with its ways in and out, and says whether the piece still fits."""
        way_in = self._path(self._in, transition.source_state)
        way_out = self._path(self._out, transition.target_state)
        piece |= {t.id: t for t in (*way_in, transition, *way_out)}
        # A projection can leave states that no entry leads to. A step from one is no way in.
        for step in (transition, *way_out):
            if step.source_state is not None and step.source_state not in self._in:
                piece |= {t.id: t for t in self._path(self._in, step.target_state)}
        return len(piece) <= self._room

    def _path(self, tree: Tree, place: Place) -> list[Transition]:
        """Towards the root, up to a state that is shown. One that cannot fit is not followed to its end."""
        path: list[Transition] = []
        while place is not None and place in tree and place not in self._states and len(path) <= self._room:
            transition, place = tree[place]
            path += [transition] if transition else []
        return path

    @property
    def _room(self) -> int:
        return self._most - len(self._shown)


def _states_of(piece: Mapping[int, Transition]) -> set[int]:
    return {state for transition in piece.values() for state in transition.states}
