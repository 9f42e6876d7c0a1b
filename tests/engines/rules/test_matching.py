"""The meaning of patterns and sequences, a sentence of the manual at a time."""

import re

import pytest
from rules_rig import run

_ = None

# A pattern, a script, and its rows: the time of each named step's event (all, for a count), then the row's.
PATTERNS = [
    ("a=A -> b=B", "A1 A2 B3 A4 B5", [(1, 3, 3)]),
    ("every a=A -> b=B", "A1 A2 B3 A4 B5", [(1, 3, 3), (2, 3, 3), (4, 5, 5)]),
    ("every (a=A -> b=B)", "A1 A2 B3 A4 B5", [(1, 3, 3), (4, 5, 5)]),
    ("a=A -> every b=B", "A1 A2 B3 A4 B5", [(1, 3, 3), (1, 5, 5)]),
    ("every a=A -> every b=A", "A1 A2 A3", [(1, 2, 2), (1, 3, 3), (2, 3, 3)]),
    ("a=A -> every (b=B -> c=C) -> d=D", "A1 B2 B3 C4 B5 C6 D7", [(1, 2, 4, 7, 7), (1, 5, 6, 7, 7)]),
    ("every a=A -> b=A -> c=A", "A1 A2 A3 A4", [(1, 2, 3, 3), (2, 3, 4, 4)]),
    ("a=A -> b=B -> c=C[v > b.v]", "A1 B2:9 B3:1 C4:5", []),
    ("A -> B[v > 0] -> c=C", "A1 B2 C3 B4:1 C5", [(5, 5)]),
    ("a=A", "A1 A2", [(1, 1)]),
    ("every a=A* -> b=B", "A1 A2 B3", [([1, 2], 3, 3), ([2], 3, 3), ([], 3, 3)]),
    ("every a=A* -> b=B", "B1 B2", [([], 1, 1), ([], 2, 2)]),
]
COUNTS = [
    ("a=A<2:3> -> b=B", "A1 B2 A3 A4 A5 B6", [([1, 3, 4], 6, 6)]),
    ("a=A+ -> b=A[v > 5]", "A1 A2 A3:9", [([1, 2], 3, 3)]),
    ("a=A -> b=B<2:5>", "A1 B2 B3 B4", [(1, [2, 3], 3)]),
    ("a=A -> b=B<:5>", "A1 B2", [(1, [], 1)]),
    ("a=A*", "A1", [([], 0)]),
    ("every a=A<2:> -> b=B", "A1 A2 A3 A4 B5", [([1, 2, 3, 4], 5, 5), ([3, 4], 5, 5)]),
    ("a=A+ -> not B for 5 sec", "A1 A3 A7", [([1, 3], 6)]),
    ("a=A+ -> not B for 2 sec -> c=C", "A1 A2 A5 C6", [([1, 2, 5], 6, 6)]),
    ("a=A+ -> b=A[v > 0]* -> c=C", "A1 A2 A3:1 A4 C5", [([1, 2], [3], 5, 5)]),
    ("a=A+ -> b=B and c=C", "A1 A2 B3 A4 C5", [([1, 2], 3, 5, 5)]),
    ("a=A+ -> every b=B", "A1 A2 B3 A4 B5", [([1, 2], 3, 3), ([1, 2], 5, 5)]),
    ("a=A[v >= a[0].v]<3>", "A1:5 A2:4 A3:6 A4:5", [([1, 3, 4], 4)]),
    ("a=A[a[last] is null or a.v > a[last].v]<3>", "A1:5 A2:4 A3:6 A4:6 A5:7", [([1, 3, 5], 5)]),
    ("a=A[a[1] is null or a[1].v == 7]<2>", "A1 A2 A3:7", [([1, 3], 3)]),
    ("a=A+ -> b=B[v == a.v]", "A1:1 A2:2 B3:1 B4:2", [([1, 2], 4, 4)]),
    ("a=A+ -> b=B[v == a[last-1].v]", "A1:1 A2:2 A3:3 B4:1 B5:2", [([1, 2, 3], 5, 5)]),
    ("a=A+ -> b=B[v == a.v]+ -> c=C[v == b.v]", "A1:1 A2:2 B3:1 B4:2 C5:1 C6:2", [([1, 2], [4], 6, 6)]),
    ("a=A+ -> b=B[v == a[1].v]", "A1:1 B2:1 A3:2 B4:2", [([1, 3], 4, 4)]),
]
LOGIC = [
    ("a=A and b=B and c=C", "C1 C2 A3 B4", [(3, 4, 1, 4)]),
    ("a=A[v > 1] and b=A[v > 2]", "A1:3", [(1, 1, 1)]),
    ("a=A[v > 5] or b=A or c=A", "A1", [(_, 1, _, 1)]),
    ("every a=A and b=B", "A1 B2 B3 A4", [(1, 2, 2), (4, 3, 4)]),
    ("(a=A and b=B) and c=C", "B1 C2 A3", [(3, 1, 2, 3)]),
]
ABSENCE = [
    ("a=A -> not B for 5 sec", "A1 B6", [(1, 6)]),
    ("a=A -> not B for 5 sec", "A1 B5", []),
    ("every a=A -> not A for 5 sec", "A1 A3 A9", [(3, 8), (9, 14)]),
    ("not A for 5 sec -> b=B", "A3 B7 B9", [(9, 9)]),
    ("not A for 5 sec", "A3 A7", [(12,)]),
    ("every not A for 30 sec", "A35", [(30,), (65,), (95,)]),
    ("every not A for 5 sec -> b=B", "B11 B12", [(11, 11), (11, 11)]),
    ("a=A -> every not B for 5 sec", "A1 B13", [(1, 6), (1, 11)]),
    ("every (a=A -> not B for 5 sec)", "A1 A2 B3 A4", [(4, 9)]),
    ("every (a=A -> not A for 5 sec)", "A1 A2", []),
    ("a=A -> not B and c=C", "A1 B2 C3", []),
    ("a=A -> not B and c=C", "A1 C2 B3", [(1, 2, 2)]),
    ("not B and c=C", "B1 C2", []),
    ("every (not B and c=C)", "B1 C2 C3", [(2, 2), (3, 3)]),
    ("a=A -> every (not B and c=C)", "A1 C2 B3 C4", [(1, 2, 2)]),
    ("a=A -> not B for 5 sec and c=C", "A1 C2", [(1, 2, 6)]),
    ("a=A -> not B for 5 sec and c=C", "A1 C2 B3", []),
    ("a=A -> not B for 5 sec and c=C", "A1 B7 C8", [(1, 8, 8)]),
    ("not B for 5 sec and c=C", "C1 B2", [(1, 7)]),
    ("not B for 5 sec and c=C", "B6 C7", [(7, 7)]),
    ("every (not B for 5 sec and c=C)", "C7 C8", [(7, 7), (8, 12)]),
    ("a=A -> not B for 5 sec or c=C", "A1", [(1, _, 6)]),
    ("a=A -> not B for 5 sec or c=C", "A1 C2", [(1, 2, 2)]),
    ("a=A -> not B for 5 sec or c=C", "A1 B2 C9", [(1, 9, 9)]),
    ("not B for 5 sec or c=C", "B2", [(_, 7)]),
    ("every (not B for 40 sec or c=C)", "C10", [(10, 10), (_, 50), (_, 90)]),
    ("a=A -> not B for 5 sec or not C for 8 sec", "A1 B2", [(1, 9)]),
    ("a=A -> not B for 5 sec or not C for 8 sec", "A1 B2 C3", []),
    ("a=A -> not B for 5 sec or not C for 5 sec", "A1", [(1, 6)]),
    ("a=A -> not B for 5 sec and not C for 8 sec", "A1 B7", [(1, 9)]),
    ("a=A -> not B for 5 sec and not C for 8 sec", "A1 C7", []),
    ("not A for 5 sec and not B for 5 sec", "A2 B6", [(7,)]),
    ("not A for 5 sec or not B for 5 sec", "A2 B3", [(7,)]),
    ("a=A -> not B for 2 sec -> not C for 3 sec", "A1 C2 B4", [(1, 6)]),
]
WITHIN = [
    ("every a=A -> b=B within 5 sec", "A1 A2 B7", [(2, 7, 7)]),
    ("a=A -> b=B within 5 sec", "A1 A8 B9", []),
    ("every (a=A -> b=B) within 5 sec", "A1 A8 B9", [(8, 9, 9)]),
    ("every (a=A and b=B) within 5 sec", "A1 B8 A9", [(9, 8, 9)]),
    ("a=A -> not B for 5 sec within 5 sec", "A1", [(1, 6)]),
    ("a=A -> b=B -> not C for 5 sec within 5 sec", "A1 B2", []),
    ("a=A -> every not B for 2 sec within 5 sec", "A1", [(1, 3), (1, 5)]),
    ("not C for 20 sec -> a=A -> b=B within 5 sec", "A30 B35", [(30, 35, 35)]),
    ("not C for 1 sec -> every a=A -> b=B within 5 sec", "A2 A20 B21", [(20, 21, 21)]),
]
SEQUENCES = [
    ("a=A, b=B", "B1 A2 B3", []),
    ("a=A, b=B", "C1 A2 C3 B4 A5 B6", [(2, 4, 4)]),
    ("every a=A, b=B[v > 0]", "A1 B2 B3:1", []),
    ("every a=A, b=A", "A1 A2 A3", [(1, 2, 2), (2, 3, 3)]),
    ("every a=A, b=A+, c=B", "A1 A2 A3 A4 B5", [(1, [2, 3, 4], 5, 5)]),
    ("every a=A, b=B<1:2>, c=C", "A1 B2 B3 B4 C5", []),
    ("every a=A*, b=B", "A1 A2 B3 B4", [([1, 2], 3, 3), ([], 4, 4)]),
    ("every a=A, b=B within 2 sec", "A1 B4 A5 B7", [(5, 7, 7)]),
    ("every (a=A and b=B), c=C", "A1 A2 B3 C4", [(2, 3, 4, 4)]),
    ("a=A, not B[v > 0] for 5 sec, c=C", "A1 B2 C7", [(1, 7, 7)]),
    ("a=A, not B for 5 sec, c=C", "A1 C2 C7", []),
    ("a=A, not B[v > 0] for 5 sec, c=C", "A1 B7 C8", []),
    ("not A for 5 sec, b=B", "B1 B7", [(7, 7)]),
    ("not A for 5 sec, b=B", "A1 B9", []),
    ("every not A for 5 sec, b=B", "A1 B5 B7", [(7, 7)]),
    ("every not A for 5 sec, b=B", "B16 B17", [(16, 16)]),
    ("not A for 5 sec and b=B, c=C", "A1 B2 B3 C5 C7", [(2, 7, 7)]),
    ("not A for 5 sec or b=B, c=C", "A1 C5 C7", [(_, 7, 7)]),
    ("not A for 5 sec and not B for 5 sec, c=C", "A1 B2 C6 C8", [(8, 8)]),
    ("every (not A for 5 sec or b=B), c=C", "B1 C2 C7", [(1, 2, 2), (_, 7, 7)]),
    ("not A[v > 0] and b=B, c=C", "A1 B2 C3", [(2, 3, 3)]),
    ("not A and b=B, c=C", "A1 B2 C3", []),
    ("a=A, not B for 5 sec or c=C", "A1 B2 C3", []),
    ("a=A, not B for 5 sec or not C for 5 sec", "A1 B2", []),
    ("a=A, not B for 5 sec and c=C", "A1 B7 C8", [(1, 8, 8)]),
    ("a=A, not B for 5 sec and c=C", "A1 C2", [(1, 2, 6)]),
    ("every not A for 30 sec, not B for 30 sec", "", [(60,), (90,)]),
    ("a=A+, not B for 5 sec", "A1 A2", [([1, 2], 6)]),
]


@pytest.mark.parametrize(
    ("pattern", "script", "rows"), PATTERNS + COUNTS + LOGIC + ABSENCE + WITHIN + SEQUENCES
)
def test_matches(pattern, script, rows):
    columns = "".join(f", {name}.t as {name}" for name in re.findall(r"(\w)=[A-D]", pattern))
    assert [
        row[1:] for row in run(f"from {pattern} select 0 as zero{columns} insert into Out", script)
    ] == rows


def test_indexes_count_from_either_end():
    picks = "a[0].t as p, a[2].t as q, a[3].t as r, a[last].t as s, a[last-2].t as u, a[last-3].t as w"
    assert run(f"from a=A+ -> B select {picks} insert into Out", "A1 A2 A3 B4") == [(1, 3, _, 3, 1, _, 4)]


def test_a_step_with_no_event_is_null():
    text = (
        "from every (a=A or b=B) select a is null as p, b[0] is null as q, "
        "eventTimestamp(a) as r insert into Out"
    )
    assert run(text, "A1 B2") == [(False, True, 1000, 1), (True, False, _, 2)]


def test_rows_follow_the_order_of_reaching_the_last_step():
    text = "from every a=A -> B[v == a.v] -> C select a.t insert into Out"
    assert run(text, "A1:1 A2:2 B3:2 B4:1 C5") == [(2, 5), (1, 5)]


def test_timers_of_all_queries_fire_by_deadline_and_then_by_start():
    text = """from every a=A -> not D for 3 sec select a.t insert into Out;
              from every b=B -> not D for 5 sec select b.t insert into Out;"""
    assert run(text, "B1 A2 A3 B4 A6") == [(2, 5), (1, 6), (3, 6), (4, 9), (6, 9)]


def test_a_keys_leading_timer_starts_when_it_is_first_seen():
    text = "partition with (k of A, k of B) begin from not A for 5 sec select 1 as n insert into Out; end"
    assert run(text, "B2@x A4@y A6@y") == [(1, 7), (1, 11)]


def test_a_stream_that_is_not_listed_goes_to_every_key_seen():
    text = "partition with (k of A) begin from every a=A -> b=B select a.k, b.t insert into Out; end"
    assert run(text, "B1 A2@x A3@y A4@x B5@z") == [("x", 5, 5), ("y", 5, 5), ("x", 5, 5)]


def test_keys_of_different_types_meet_as_text():
    text = "partition with (v * 1.0 of A, k of B) begin from every a=A -> B select a.t insert into Out; end"
    assert run(text, "A1:5 A2:6 B3@5") == [(1, 3)]


def test_inner_streams_stay_in_their_partition_and_key():
    block = """partition with (k of {}) begin
                 from {} select t, count() as n insert into #Counted;
                 from #Counted[n == 2] select t insert into Out;
               end;"""
    assert run(block.format("A", "A") + block.format("B", "B"), "A1@x A2@y B3@x A4@y B5@x") == [
        (4, 4),
        (5, 5),
    ]


def test_an_inserted_row_is_handled_before_the_next_query():
    text = """from A select 'first' as who insert into Middle;
              from A select 'second' as who insert into Out;
              from Middle insert into Out;"""
    assert run(text, "A1") == [("first", 1), ("second", 1)]


def test_aggregates_after_a_pattern_run_over_its_matches():
    text = "from every a=A -> b=B select a.k, sum(b.v) as total group by a.k having total > 2 insert into Out"
    assert run(text, "A1@x A2@y B3:2 A4@x B5:3") == [("x", 5, 5)]


def test_select_star_names_shared_fields_by_step():
    assert run("from a=A -> b=B insert into Out", "A1:2 B3:4@y") == [(1, 2, "x", 3, 4, "y", 3)]
    assert run(
        "from a=A -> b=B insert into M; from M select b_v - a_v as d insert into Out", "A1:2 B3:7"
    ) == [(5, 3)]


def test_the_event_that_ends_a_match_begins_the_next_with_a_count_that_may_be_empty():
    climbs = """from every up=A[up[last].v is null or v >= up[last].v]*, down=A[v < up[last].v]
        select up[0].v as foot, up[last].v as peak insert into Out;"""
    assert run(climbs, "A1:1 A2:5 A3:2 A4:7 A5:3 A6:1") == [(1, 5, 3), (2, 7, 5), (3, 3, 6)]
