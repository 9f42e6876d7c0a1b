import random

import pytest
from logs import column, counts, detector, log

import ettflow


def taught(*words):
    model = detector()
    for word in words:
        model.teach(list(word), word)
    return model


def test_merging_gives_the_directly_follows_graph():
    model = detector()
    model.learn(log(k="abc", m="bc", n="abb"))
    assert len(model.machines()) == 2
    model.merge()
    assert counts(model) == {(None, "a"): 2, (None, "b"): 1, ("a", "b"): 2, ("b", "c"): 2, ("b", "b"): 1}


@pytest.mark.parametrize(
    "operation", [("merge",), ("compress",), ("project", 1), ("project", 1, True)], ids=str
)
def test_tokens_in_flight_follow_their_states(operation):
    model = taught("pabcx", "qabcy")
    model.detect(log(k="qab"))
    getattr(model, operation[0])(*operation[1:])
    assert column(model.detect(log(10, k="cy")).alerts, "output") == ["qabcy"]


def test_a_projected_child_finds_a_regular_stretch_by_itself():
    model = detector()
    model.learn(log(k="x" + "ab" * 10 + "y"), complete=True)
    model.project(5)
    assert model.machines().select(["kind", "parents", "states"]).to_pylist() == [
        {"kind": "machine", "parents": [], "states": 2},
        {"kind": "regular", "parents": [0], "states": 2},
    ]
    model.set_output("cycle", symbol="b", machine=1)
    assert column(model.detect(log(m="ab")).alerts, "output") == ["cycle"]
    model.merge()
    assert (None, "a") not in counts(model)


def test_a_shared_part_is_listed_once_with_summed_counts():
    model = taught("pabcx", "qabcy", "rabcz")
    model.compress()
    assert model.machines().to_pylist()[-1] == {
        "id": 3,
        "kind": "shared",
        "parents": [0, 1, 2],
        "states": 3,
        "transitions": 2,
    }
    assert counts(model)["a", "b"] == 3
    assert len(model.states()) == 9


def test_a_part_below_the_ratio_is_not_shared():
    model = taught("pqabx", "rsaby")
    model.compress(0.5)
    assert len(model.machines()) == 2
    model.compress(0.4)
    assert len(model.machines()) == 3


def test_children_have_children():
    model = taught("pabcdefx", "qabcdefy", "rcdez")
    model.compress()
    model = ettflow.loads(model.to_bytes())
    assert len(model.states()) == 12
    assert max(max(parents, default=0) for parents in column(model.machines(), "parents")) > 2


def test_compressing_again_adds_callers_to_the_same_child():
    model = detector()
    for number in range(5):
        model.teach([f"first {number}", *"abcd", f"last {number}"], number)
        model.compress()
    assert column(ettflow.loads(model.to_bytes()).machines(), "parents")[5:] == [[0, 1, 2, 3, 4]]


def test_an_output_for_one_caller_leaves_the_others_alone():
    model = taught("pabcx", "qabcy", "rabcz")
    model.compress()
    model.set_output("early", symbol="b", machine=1)
    assert column(model.detect(log(k="pab", m="qab")).alerts, "key") == ["m"]
    assert column(model.machines(), "parents")[-1] == [0, 2]


def test_outputs_go_on_states_or_transitions():
    model = detector()
    model.learn(log(k="abcb"))
    back = next(row["id"] for row in model.transitions().to_pylist() if row["source"] == "c")
    model.set_output("again", transition=back)
    model.set_output("b!", state=1)
    assert column(model.detect(log(k="abcb")).events, "outputs") == [[], ["b!"], [], ["again", "b!"]]


@pytest.mark.parametrize(
    "choice", [{}, {"symbol": "z"}, {"state": 9}, {"symbol": "a", "state": 0}, {"symbol": "a", "machine": 5}]
)
def test_an_output_needs_something_to_go_on(choice):
    with pytest.raises(ettflow.OptionError):
        taught("ab").set_output("x", **choice)


@pytest.mark.parametrize("merged", [False, True])
@pytest.mark.parametrize("reuse_states", [False, True])
@pytest.mark.parametrize("seed", range(10))
def test_models_of_different_keys_combine_into_that_of_the_whole(seed, reuse_states, merged):
    rng = random.Random(seed)
    runs = {f"k{n}": rng.choices("abcd", k=rng.randint(1, 6)) for n in range(30)}

    def learned(keys):
        model = detector(reuse_states=reuse_states)
        model.learn(log(**{key: runs[key] for key in keys}), complete=True)
        if merged and reuse_states:
            model.merge()
        return model

    whole, combined = learned(runs), ettflow.Detector.combine(learned(list(runs)[n::3]) for n in range(3))
    if merged and not reuse_states:
        whole.merge()
        combined.merge()

    def structure(model):
        rows = model.transitions().to_pylist()
        return sorted((row["source"] or "", row["symbol"], row["count"]) for row in rows), len(
            model.machines()
        )

    assert structure(combined) == structure(whole)
    assert combined.readiness() == whole.readiness()


def test_combining_keeps_taught_sequences_whole():
    combined = ettflow.Detector.combine([taught("abab"), taught("ac")])
    assert column(combined.detect(log(k="ab", m="abab", n="abac")).alerts, "output") == ["abab", "ac"]


def test_the_print_out_shows_steps_and_outputs_as_text():
    model = detector()
    model.teach(["run", "\x1b[2J"], "jam")
    assert str(model).splitlines() == [
        "Detector with 1 machine, 2 states, 2 transitions",
        "machine 0",
        "  (entry) -> run    x1",
        "  run -> \\u001b[2J  x1  => jam",
    ]
    assert repr(model) == "Detector(symbol='symbol', key='key', time='time')"
