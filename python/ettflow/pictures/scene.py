"""What a picture shows of a model, and which way it flows."""

from collections import Counter, defaultdict
from graphlib import TopologicalSorter
from typing import Literal

from ettflow.errors import OptionError
from ettflow.pictures.cut import cut
from ettflow.pictures.rows import Listing, Machine, State, Transition, rows
from ettflow.pictures.ways import ways_in, ways_out
from ettflow.support.checks import whole_number
from ettflow.support.wording import counted

Direction = Literal["down", "right"]

_MOST_STATES_ACROSS = 7
_MAIN_SHARE = 0.25


class Scene:
    """The busiest transitions of a model, busiest first, with the states and machines that they touch."""

    def __init__(
        self,
        machines: Listing,
        states: Listing,
        transitions: Listing,
        max_transitions: int | None,
        direction: Direction | None,
        *,
        is_process: bool = False,
    ) -> None:
        """A process is the merged model of one log, and is drawn between one start and one end."""
        most = None if max_transitions is None else whole_number(max_transitions, "max_transitions", 1)
        if direction not in (None, "down", "right"):
            raise OptionError(f"direction must be 'down' or 'right', not {direction!r}")
        self.is_process = is_process
        # Ties go machine by machine, so that of many taught sequences a few are shown whole.
        busiest = sorted(rows(Transition, transitions), key=lambda t: (-t.count, -t.hits, t.machine, t.id))
        ends = {state["id"]: state["ends"] for state in states if is_process and state["ends"]}
        self.transitions = cut(busiest, most, ends)
        touched = [state for transition in self.transitions for state in transition.states]
        self.states = {state.id: state for state in rows(State, _with_ids(states, touched))}
        owners = [state.machine for state in self.states.values()]
        self.machines = {machine.id: machine for machine in rows(Machine, _with_ids(machines, owners))}
        self.projected = {
            id for child in self.machines.values() if child.kind == "regular" for id in child.parents
        }
        self.has_several_machines = not is_process and sum(row["kind"] == "machine" for row in machines) > 1
        self.side_entries = self._side_entries(busiest if is_process else self.transitions)
        """The counts, by state, of entries that are only a mark on it, since their arrows would clutter."""
        self.arrows = [
            t
            for t in self.transitions
            if t.source_state is not None or t.target_state not in self.side_entries
        ]
        self.ends = self._main_ends({id: count for id, count in ends.items() if id in self.states})
        """The states with an arrow to the end. At any other, the runs that end are only a mark."""
        self.caption = self._caption(len(states), transitions)
        self.backward, length = _flow(self.transitions)
        """The ids of the transitions that run against the flow."""
        self.direction = direction or ("right" if length <= _MOST_STATES_ACROSS else "down")

    def _side_entries(self, known: list[Transition]) -> dict[int, int]:
        """All but each machine's busiest, the best way to a state, much of its count, or one with outputs."""
        entries = [transition for transition in self.transitions if transition.source_state is None]
        busiest, ways = {entry.machine: entry for entry in reversed(entries)}, ways_in(self.transitions)
        main = {
            entry.target_state
            for entry in entries
            if (entry is busiest[entry.machine] and entry.count)
            or ways[entry.target_state].transition is entry
            or entry.outputs
            or entry.count >= _MAIN_SHARE * self.states[entry.target_state].count
        }
        others = self.states.keys() - main
        side: Counter[int] = Counter()
        for entry in known:
            if entry.source_state is None and entry.target_state in others:
                side[entry.target_state] += entry.count
        return side

    def _main_ends(self, ends: dict[int, int]) -> list[int]:
        ways = ways_out(self.transitions, ends)
        return [
            id
            for id, count in ends.items()
            if ways[id].towards is None or count >= _MAIN_SHARE * self.states[id].count
        ]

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


def _with_ids(listing: Listing, ids: list[int]) -> Listing:
    wanted = set(ids)
    return [row for row in listing if row["id"] in wanted]


def _flow(busiest_first: list[Transition]) -> tuple[set[int], int]:
    """Which transitions to turn round so that no loop is left, and the longest path's number of states.

    The busiest way from an entry to each state goes forward, so that the main path reads in one direction.
    Of the other transitions, the rarest of each loop goes back.
    """
    onward: dict[int, set[int]] = defaultdict(set)
    backward = set()
    main = [way.transition for way in ways_in(busiest_first).values() if way.transition]
    for transition in (*main, *busiest_first):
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


def _reaches(onward: dict[int, set[int]], start: int, goal: int) -> bool:
    seen, waiting = {start}, [start]
    while waiting and goal not in seen:
        found = onward.get(waiting.pop(), set()) - seen
        seen |= found
        waiting += found
    return goal in seen
