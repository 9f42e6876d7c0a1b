"""Holding rows off, escapes, and steps before a stream."""

import pytest
from rules_rig import STREAMS, feed, parse, rows, run

import ettflow
from ettflow import Rules

FIRST = "from A select k output first every 5 sec insert into Out;"
SCRIPT = "A1 A2@y A5 A6 A7@y A10 A11"
CHANGES = """
@step('{"type": "changes", "column": "state", "key": "device"}')
@step('{"classifier": {"type": "bins", "column": "celsius", "edges": [50], "names": ["cold", "hot"]}}')
define stream S (device string, symbol string);
from S[symbol == 'hot'] select device insert into Out;
"""


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (FIRST, [("x", 1), ("x", 6), ("x", 11)]),
        (FIRST.replace("output", "group by k output"), [("x", 1), ("y", 2), ("x", 6), ("y", 7), ("x", 11)]),
        (f"partition with (k of A) begin {FIRST} end;", [("x", 1), ("y", 2), ("x", 6), ("y", 7), ("x", 11)]),
        (FIRST.replace("output", "having k == 'y' output"), [("y", 2), ("y", 7)]),
        ("insert into Out select a.k from every a=A -> A output first every 8 sec", [("x", 2), ("y", 10)]),
    ],
)
def test_output_first_every(text, expected):
    assert run(text, SCRIPT) == expected


def test_a_hold_outlasts_saving_forgetting_and_editing():
    text = STREAMS + f"partition with (k of A) begin {FIRST} end;"
    rules = Rules(text)
    feed(rules, parse("A0@old A8"))
    assert rules.forget(9) == 1
    edited = Rules(text + "from B insert into Other;")
    edited.adopt(ettflow.loads(rules.to_bytes()))
    assert rows(feed(edited, parse("A9@new A12 A13"))) == [("new", 9), ("x", 13)]


def test_any_text_can_be_quoted():
    rules = Rules(
        r"""define stream S (e`a\`b` string); from S[e`a\`b` == e'\'"\n\u{e9}\\'] insert into Out;"""
    )
    events = {"a`b": ["'\"\né\\", "'\""], "t": [1, 2]}
    assert rows(rules.process(events, time="t")) == [("'\"\né\\", 1)]


def states(*told):
    return [{"device": "a", "state": state, "celsius": celsius, "t": t} for t, state, celsius in told]


def test_steps_remember_across_calls_copies_and_edits():
    rules = Rules(CHANGES)
    assert rows(rules.process(states((1, "on", 90), (2, "on", 90)), time="t")) == [("a", 1)]
    edited = Rules(CHANGES + "from S insert into All;")
    edited.adopt(rules)
    for later in (rules.copy(), ettflow.loads(rules.to_bytes()), edited, rules):
        assert rows(later.process(states((3, "on", 90), (4, "off", 90), (5, "on", 9)), time="t")) == [
            ("a", 4)
        ]


def test_a_failed_call_leaves_the_steps_as_they_were():
    rules = Rules(CHANGES)
    rules.advance(5)
    with pytest.raises(ettflow.LateError):
        rules.process(states((1, "on", 90)), time="t")
    assert rows(rules.process(states((6, "on", 90)), time="t")) == [("a", 6)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (r"from A[k == e'a\qb'] insert into O", "this is no escape"),
        (r"from A[k == e'\u{d800}'] insert into O", "this is no escape"),
        (r"from A[k == e'a\'] insert into O", "this quote is not closed"),
        ("@step('{}') from A insert into O", "belongs before a stream's definition"),
        ("@step('{') define stream S (k string); from S insert into O", "a @step of 'S': it is not JSON"),
        (
            """@step('{"type": "kep"}') define stream S (k string); from S insert into O""",
            "a step's type must",
        ),
        (
            """@step('{"hook": "os.system"}') define stream S (k string); from S insert into O""",
            "a @step of 'S'",
        ),
        (
            "@step('{}') define stream S (k string); from A select k insert into S",
            "must all come from outside",
        ),
    ],
)
def test_mistakes(text, message):
    with pytest.raises(ettflow.RuleError, match=message):
        Rules(STREAMS + text)
