"""A norm for each product or kind of device."""

import pytest
from logs import column, detector, in_turn, kinds, log, messages
from plants import Plant

import ettflow


def of(product, events):
    return [row | {"product": product} for row in events]


@pytest.fixture
def model():
    model = detector(by="product")
    model.learn(
        of("A", in_turn(["abcd"] * 100, name="a")) + of("B", in_turn(["abxd"] * 100, name="b")), complete=True
    )
    return model


def test_each_value_has_its_own_norm(model):
    events = of("A", log(k="abxd", m="abcd")) + of("B", log(n="abxd"))
    (finding,) = model.copy().monitor(events, complete=True).anomalies.to_pylist()
    assert (finding["message"], finding["by"]) == ("k: x after b; expected c (100%)", "A")
    assert kinds(model.copy(by=None).monitor(events, complete=True)) == []
    assert set(column(model.readiness(), "by")) == set(column(model.timings(), "by")) == {"A", "B"}


def test_accepting_holds_for_one_value(model):
    model.accept(model.monitor(of("A", log(k="abd")), complete=True).anomalies.to_pylist()[0])
    assert column(
        model.monitor(of("A", log(k="abd")) + of("B", log(m="abd")), complete=True).anomalies, "by"
    ) == ["B"]


def test_a_new_value_is_announced_once_and_learned(model):
    model = model.copy(final=["z"])
    found = model.monitor(of("C", in_turn(["pqrz"] * 200)), from_start=True)
    assert messages(found) == ["case-0: changed: product C is new, and is being learned"]
    model = ettflow.loads(model.to_bytes())
    model.reset_tokens()
    assert messages(model.monitor(of("C", log(k="prz", m="pqrz")))) == ["k: r after p; expected q (100%)"]


def test_a_new_value_is_learned_from_whole_logs_too(model):
    assert kinds(model.monitor(of("C", in_turn(["pqrz"] * 60)), complete=True)) == ["changed"]
    assert kinds(model.monitor(of("C", log(k="pqr", m="pqrz")), complete=True)) == ["incomplete"]


def test_machines_that_change_over_are_timed_by_their_product():
    plant, model = Plant(machines=2, jitter=0.03), detector(by="product")

    def batch(product, seconds):
        plant.steps["press"] = seconds
        return plant.run(20, product=product)

    model.learn([row for _ in range(10) for row in batch("thin", 9) + batch("thick", 30)], complete=True)
    assert kinds(model.monitor(batch("thick", 30) + batch("thin", 9) + batch("thick", 30))) == []
    assert kinds(model.monitor(batch("thick", 9)))[0] == "fast"


def test_an_event_with_no_value_has_that_of_its_key(model):
    events = of("A", log(k="a")) + of(None, log(1, k="bxd"))
    assert messages(model.monitor(events, complete=True)) == ["k: x after b; expected c (100%)"]


def test_a_column_of_ids_is_refused(model):
    before = model.to_bytes()
    with pytest.raises(ettflow.LimitError, match="Does it hold ids"):
        model.learn([row | {"product": row["key"]} for row in in_turn(["ab"] * 2000)])
    assert model.to_bytes() == before


def test_models_of_different_values_combine(model):
    other = detector(by="product")
    other.learn(of("C", in_turn(["pqz"] * 100, name="c")), complete=True)
    whole = ettflow.Detector.combine([other, model])
    assert kinds(whole.monitor(of("C", log(k="pz")) + of("B", log(m="abxd")), complete=True)) == [
        "unexpected"
    ]


def test_accepting_a_stall_holds_for_one_value(model):
    def stalls():
        model.reset_tokens()
        model.monitor(of("A", log(k="ab")) + of("B", log(m="ab")))
        return model.advance(1000).anomalies.to_pylist()

    model.accept(stalls()[0])
    assert [finding["by"] for finding in stalls()] == ["B"]


def test_new_values_leave_room_for_the_learned_ones(model):
    model.monitor([row | {"product": row["key"]} for row in in_turn(["a"] * 1024)], complete=True)
    assert kinds(ettflow.loads(model.to_bytes()).monitor(of("A", log(k="abcd")), complete=True)) == []
