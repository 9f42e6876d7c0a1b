"""What a picture shows of a model, and which way it flows."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from graphlib import TopologicalSorter
from typing import Any, Literal, TypeVar

from ettflow.errors import OptionError
from ettflow.support.checks import whole_number
from ettflow.support.wording import counted

Direction = Literal["down", "right"]
Listing = Sequence[Mapping[str, Any]]
"""The rows of one of a detector's tables."""

_ALWAYS_WHOLE, _MOST_TRANSITIONS, _MOST_DETOURS = 60, 100, 25
_MOST_STATES_ACROSS = 7
_MAIN_ENTRY_SHARE = 0.25
_Row = TypeVar("_Row", "Machine", "State", "Transition")


@dataclass(frozen=True)
class Machine:
    id: int
    kind: str
    parents: list[int]


@dataclass(frozen=True)
class State:
    id: int
    machine: int
    symbol: str
    count: int
    outputs: list[str]
    tokens: int


@dataclass(frozen=True)
class Transition:
    id: int
    machine: int
    count: int
    hits: int
    outputs: list[str]
    source_state: int | None
    target_state: int


class Scene:
    """The busiest transitions of a model, busiest first, with the states and machines that they touch."""

    def __init__(
        self,
        machines: Listing,
        states: Listing,
        transitions: Listing,
        max_transitions: int | None,
        direction: Direction | None,
    ) -> None:
        most = (
            _MOST_TRANSITIONS
            if max_transitions is None
            else whole_number(max_transitions, "max_transitions", 1)
        )
        if direction not in (None, "down", "right"):
            raise OptionError(f"direction must be 'down' or 'right', not {direction!r}")
        # Ties go machine by machine, so that of many taught sequences a few are shown whole.
        busiest = heapq.nsmallest(
            most, transitions, lambda t: (-t["count"], -t["hits"], t["machine"], t["id"])
        )
        self.transitions = _rows(Transition, busiest)
        if max_transitions is None and len(transitions) > _ALWAYS_WHOLE:
            self.transitions = list(_until_tangled(self.transitions))
        ends = [end for t in self.transitions for end in (t.source_state, t.target_state) if end is not None]
        self.states = {state.id: state for state in _rows(State, _with_ids(states, ends))}
        owners = [state.machine for state in self.states.values()]
        self.machines = {machine.id: machine for machine in _rows(Machine, _with_ids(machines, owners))}
        self.projected = {
            id for child in self.machines.values() if child.kind == "regular" for id in child.parents
        }
        self.has_several_machines = sum(machine["kind"] == "machine" for machine in machines) > 1
        self.side_entries = self._side_entries()
        """The counts, by state, of entries that are only a mark on it, since their arrows would clutter."""
        self.arrows = [
            t
            for t in self.transitions
            if t.source_state is not None or t.target_state not in self.side_entries
        ]
        self.caption = self._caption(len(states), transitions)
        self.backward, length = _flow(self.transitions)
        """The ids of the transitions that run against the flow."""
        self.direction = direction or ("right" if length <= _MOST_STATES_ACROSS else "down")

    def _side_entries(self) -> dict[int, int]:
        """All but each machine's busiest, those with outputs, and those that give much of a state's count."""
        entries = [transition for transition in self.transitions if transition.source_state is None]
        busiest = {entry.machine: entry for entry in reversed(entries)}
        main = {
            entry.target_state
            for entry in entries
            if (entry is busiest[entry.machine] and entry.count)
            or entry.outputs
            or entry.count >= _MAIN_ENTRY_SHARE * self.states[entry.target_state].count
        }
        side: Counter[int] = Counter()
        for entry in entries:
            if entry.target_state not in main:
                side[entry.target_state] += entry.count
        return side

    def _caption(self, states: int, transitions: Listing) -> str:
        shown = len(self.transitions)
        if not shown:
            return "The model is empty."
        if shown == len(transitions):
            return f"{counted(len(self.states), 'state')}, {counted(shown, 'transition')}."
        total = sum(transition["count"] for transition in transitions)
        share = 100 * sum(transition.count for transition in self.transitions) // max(total, 1)
        return (
            f"Cut to the busiest {shown:,} of {len(transitions):,} transitions ({share}% of all counts) "
            f"and {len(self.states):,} of {states:,} states."
        )


def _rows(kind: type[_Row], listing: Listing) -> list[_Row]:
    return [kind(**{field.name: row[field.name] for field in fields(kind)}) for row in listing]


def _with_ids(listing: Listing, ids: list[int]) -> Listing:
    wanted = set(ids)
    return [row for row in listing if row["id"] in wanted]


def _until_tangled(busiest_first: Iterable[Transition]) -> Iterator[Transition]:
    """A hundred transitions along a few paths are easy to read, but not between a dozen states."""
    states: set[int] = set()
    arrows = 0
    for transition in busiest_first:
        states.add(transition.target_state)
        if transition.source_state is not None:
            states.add(transition.source_state)
            arrows += 1
        if arrows - len(states) > _MOST_DETOURS:
            return
        yield transition


def _flow(busiest_first: list[Transition]) -> tuple[set[int], int]:
    """Which transitions to turn round so that no loop is left, and the longest path's number of states.

    The busiest way from an entry to each state goes forward, so that the main path reads in one direction.
    Of the other transitions, the rarest of each loop goes back.
    """
    onward: dict[int, set[int]] = defaultdict(set)
    backward = set()
    for transition in (*_busiest_ways(busiest_first), *busiest_first):
        source, target = transition.source_state, transition.target_state
        if source is None or source == target:
            continue
        if _reaches(onward, target, source):
            backward.add(transition.id)
        else:
            onward[source].add(target)
    length: dict[int, int] = {}
    for state in TopologicalSorter(onward).static_order():
        length[state] = 1 + max((length[after] for after in onward.get(state, ())), default=0)
    return backward, max(length.values(), default=0)


def _busiest_ways(busiest_first: list[Transition]) -> Iterator[Transition]:
    """A tree that grows from the entries, always by the busiest transition that reaches a new state."""
    leaving: dict[int | None, list[int]] = defaultdict(list)
    for rank, transition in enumerate(busiest_first):
        leaving[transition.source_state].append(rank)
    reached, ranks = set(), leaving[None]
    while ranks:
        transition = busiest_first[heapq.heappop(ranks)]
        if transition.target_state not in reached:
            reached.add(transition.target_state)
            yield transition
            for rank in leaving[transition.target_state]:
                heapq.heappush(ranks, rank)


def _reaches(onward: dict[int, set[int]], start: int, goal: int) -> bool:
    seen, waiting = {start}, [start]
    while waiting and goal not in seen:
        found = onward.get(waiting.pop(), set()) - seen
        seen |= found
        waiting += found
    return goal in seen
