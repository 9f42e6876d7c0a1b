"""A picture that is cut to its busiest transitions holds together."""

import pygraphviz
from hypothesis import example, given, settings
from hypothesis import strategies as st

from ettflow import Detector
from ettflow.pictures import Picture, Scene

# Runs over overlapping alphabets, each with a loop that may be far busier than the way to it.
WORDS = st.sampled_from(["abcdef", "efghij", "klm", "abcdefghij"]).flatmap(
    lambda letters: st.builds(
        lambda start, loop, turns, end: start + loop * turns + end,
        *(st.text(letters, min_size=1, max_size=4) for _ in range(2)),
        st.sampled_from([1, 2, 30]),
        st.text(letters, max_size=3),
    )
)
LOGS = st.lists(WORDS, min_size=1, max_size=12)
RESHAPINGS = {
    "merge": Detector.merge,
    "project": lambda detector: detector.project(3),
    "isolate": lambda detector: detector.project(2, isolate=True),
    "compress": lambda detector: detector.compress(0.2),
}


def learned(words, **options):
    detector = Detector("symbol", "key", **options)
    detector.learn([{"key": key, "symbol": c} for key, word in enumerate(words) for c in word], complete=True)
    return detector


def scene_of(detector, most, **options):
    listings = (
        table.to_pylist() for table in (detector.machines(), detector.states(), detector.transitions())
    )
    return Scene(*listings, most, None, **options)


def drawn(scene):
    """The arrows as Graphviz gets them, each the way that it points."""
    graph = pygraphviz.AGraph(string=Picture(scene).dot)
    return [tuple(map(str, edge[::-1] if edge.attr["dir"] == "back" else edge)) for edge in graph.edges()]


def reached(arrows, starts):
    seen = set(starts)
    while found := {target for source, target in arrows if source in seen} - seen:
        seen |= found
    return seen


def turned(arrows):
    return [(target, source) for source, target in arrows]


def between_states(arrows):
    inner = [arrow for arrow in arrows if all(end[0] == "s" and end[1:].isdigit() for end in arrow)]
    return inner + turned(inner)


def steps_of(detector):
    return [(f"s{t['source_state']}", f"s{t['target_state']}") for t in detector.transitions().to_pylist()]


@settings(max_examples=150)
@given(
    LOGS,
    st.booleans(),
    st.lists(st.sampled_from(list(RESHAPINGS)), max_size=2),
    st.integers(1, 25) | st.none(),
)
@example(["aa"] * 9 + ["a" * 31, "k" + "lkll" * 30], True, ["isolate"], 7)
def test_every_state_is_reached_from_an_entry_and_what_was_joined_stays_so(words, reuse, reshapings, most):
    detector = learned(words, reuse_states=reuse)
    for name in reshapings:
        RESHAPINGS[name](detector)
    scene, whole = scene_of(detector, most), steps_of(detector)
    arrows, states = drawn(scene), {f"s{id}" for id in scene.states}

    assert bool(whole) <= len(scene.transitions) <= (most or 100)
    entered = reached(arrows, [source for source, _ in arrows if source[0] == "e"])
    assert states & entered == states & reached(whole, ["sNone"])
    for state in states:
        assert reached(between_states(arrows), [state]) == states & reached(between_states(whole), [state])


@settings(max_examples=100)
@given(LOGS, st.integers(1, 25))
def test_every_state_of_a_process_lies_between_its_start_and_its_end(words, most):
    detector = learned(words)
    detector.merge()
    scene = scene_of(detector, most, is_process=True)
    arrows, states = drawn(scene), {f"s{id}" for id in scene.states}

    assert 1 <= len(scene.transitions) <= most
    assert states <= reached(arrows, ["start"])
    if most >= len(set("".join(words))) + 5:  # room for whole runs
        assert states <= reached(turned(arrows), ["end"])


def test_a_busy_loop_is_shown_with_the_rare_way_to_it():
    detector = learned(["ab" + "cd" * 50, "xy", "xy", "xz", "xz"])
    scene = scene_of(detector, 5)
    assert "".join(sorted(state.symbol for state in scene.states.values())) == "abcd"


def test_a_process_too_long_for_the_picture_is_shown_from_its_start():
    detector = learned([list(range(150))] * 9 + [[0]])
    assert len(scene_of(detector, None, is_process=True).states) == 100


def test_two_busy_parts_keep_the_rare_step_that_joins_them():
    detector = learned(["ab" * 50, "xy" * 50] * 3 + ["aa", "aa", "abx"])
    detector.merge()
    scene = scene_of(detector, 7)
    assert reached(between_states(drawn(scene)), ["s0"]) == {f"s{id}" for id in scene.states}
    assert len(scene.states) == 4
