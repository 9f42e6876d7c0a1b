"""`Rules` as an object: its input, its limits and its saved state."""

import copy
import pickle
import random
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from rules_rig import STREAMS, feed, parse, rows

import ettflow
from ettflow import (
    DataError,
    LateError,
    LimitError,
    ModelFileError,
    OptionError,
    RuleError,
    Rules,
    SkippedRowsWarning,
)
from ettflow._core import seal, unseal

PAIRS = f"{STREAMS} @info(name='pairs') from every a=A -> b=B select a.t as a, b.t as b insert into Out;"
ECHO = "define stream S (n long, x float, on bool, id string); from S insert into Out;"


@pytest.mark.parametrize(
    "form", [dict, pa.table, pd.DataFrame, pl.DataFrame, lambda c: pa.table(c).to_pylist()]
)
@pytest.mark.parametrize("named", [True, False])
def test_columns_are_matched_by_name_and_cast(form, named):
    data = form(
        {
            "ts": [2, 1],
            "id": [5.0, 7.0],
            "on": ["True", "0"],
            "x": ["1.5", ""],
            "n": [3.0, None],
            "more": [0, 0],
        }
    )
    result = Rules(ECHO).process({"S": data} if named else data, time="ts")
    assert rows(result) == [(None, None, False, "7", 1), (3, 1.5, True, "5", 2)]


def test_a_file_keeps_its_ids_and_a_time_that_is_a_field(tmp_path):
    (tmp_path / "s.csv").write_text("n,x,on,id\n1700000000,1,true,007\n")
    assert rows(Rules(ECHO).process(tmp_path / "s.csv", time="n")) == [
        (1700000000, 1, True, "007", 1700000000)
    ]


def test_long_numbers_in_text_and_timestamps_stay_exact():
    rules = Rules("define stream S (n long); from S insert into Out")
    assert rows(rules.process({"n": ["9007199254740993", " 2.0"], "ts": [0, 0]}, "ts")) == [
        (2**53 + 1, 0),
        (2, 0),
    ]
    assert rows(rules.process({"n": [datetime(1970, 1, 2, tzinfo=UTC)], "ts": [0]}, "ts")) == [
        (86_400_000, 0)
    ]


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("n", 1.5, "'n', row 0: 1.5 is not a long"),
        ("n", 1e30, "is not a long"),
        ("x", "warm", "'warm' is not a number"),
        ("x", [1], "is not a number"),
        ("on", "maybe", "is not true or false"),
    ],
)
def test_a_bad_value_is_named_and_changes_nothing(column, value, message):
    rules = Rules(ECHO)
    with pytest.raises(DataError, match=message):
        rules.process([{"n": 1, "x": 1, "on": True, "id": "a", "ts": 5} | {column: value}], time="ts")
    assert rules.reached is None


def test_unknown_streams_and_missing_columns_are_named():
    with pytest.raises(DataError, match="no stream 'E'; their inputs are 'A', 'B'"):
        Rules(PAIRS).process({"E": []}, time="t")
    with pytest.raises(DataError, match="no column 'v'"):
        Rules(PAIRS).process({"A": {"t": [1], "k": ["x"]}}, time="t")
    with pytest.raises(DataError, match="a table for each stream"):
        Rules(PAIRS).process([{"t": 1}], time="t")


def test_events_of_one_time_follow_the_order_of_the_dict():
    assert rows(feed(Rules(PAIRS), parse("A1 B1"))) == [(1, 1, 1)]
    assert rows(feed(Rules(PAIRS), parse("B1 A1"))) == []


def test_late_events_are_refused_or_retimed():
    rules = Rules(PAIRS)
    feed(rules, parse("A5"))
    with pytest.raises(LateError, match="stream 'B': row 1 is at 1970-01-01 00:00:04"):
        feed(rules, parse("B9 B4"))
    rules.advance(2)
    assert rules.reached == 5 * 10**9
    result = feed(ettflow.loads(rules.to_bytes(), late="retime"), parse("B4"))
    assert (rows(result), result.retimed) == ([(5, 4, 5)], 1)


def test_events_with_no_time_or_key_are_counted():
    rules = Rules(f"{STREAMS} partition with (k of A) begin from A select count() as n insert into Out; end")
    events = {"t": [1, None, 2], "v": [0, 0, 0], "k": [None, "x", "x"]}
    with pytest.raises(SkippedRowsWarning):  # these tests make errors of warnings
        rules.process(events, time="t")
    with pytest.warns(SkippedRowsWarning, match="skipped 2"):
        result = rules.process(events, time="t")
    assert (rows(result), result.skipped) == ([(1, 2)], 2)


def test_each_row_has_its_key_and_its_place_among_all():
    rules = Rules(
        f"{STREAMS} from B insert into Out; partition with (v of A) begin from A insert "
        "into Out; end; from C insert into Other"
    )
    result = feed(rules, parse("B1 C2 A3:7 B4"))
    assert result.origins("Out").to_pydict() == {"key": [None, "7", None], "order": [0, 2, 3]}
    assert result.counts == {"Out": 3, "Other": 1}
    assert rules.advance(9)["Out"].schema == result["Out"].schema


def test_at_the_limit_of_partial_matches_it_raises_or_drops_the_oldest():
    rules = Rules(PAIRS, max_partial_matches=2)
    feed(rules, parse("A1"))
    with pytest.raises(LimitError, match=r"'pairs' \(line 1, into Out\) has more than max_partial_matches=2"):
        feed(rules, parse("A2 A3"))
    assert rules.partial_matches == {"pairs": 1}
    result = feed(ettflow.loads(rules.to_bytes(), overflow="drop"), parse("A2 A3 A4 B5"))
    assert (rows(result), result.dropped) == ([(3, 5, 5), (4, 5, 5)], {"pairs": 2})


def test_the_lists_of_few_partial_matches_are_limited_too():
    text = "define stream A (v int); from every a=A+ -> A[v > 0] select a.v insert into Out"
    events = {"v": [0] * 4600, "t": [0] * 4600}
    with pytest.raises(LimitError, match="more than 10000000 values"):
        Rules(text).process(events, time="t")
    rules = Rules(text, overflow="drop")
    # Runs that hold 1, 2, ..., 4471 values come to just under ten million.
    assert rules.process(events, time="t").dropped == {"query 1": 4600 - 4471}


def test_expired_runs_are_freed_whichever_stream_moves_time():
    rules = Rules(f"{STREAMS} from every A -> B within 2 sec select 1 as n insert into Out")
    feed(rules, parse("A1 A2 D4"))
    assert rules.partial_matches == {"query 1": 1}


def test_the_limits_of_keys_and_of_bursts():
    text = (
        f"{STREAMS} partition with (k of A) begin from every not A for 1 sec select 1 as "
        "n insert into Out; end"
    )
    with pytest.raises(LimitError, match="max_keys=1"):
        feed(Rules(text, max_keys=1), parse("A1@x A1@y"))
    rules = Rules(text, max_keys=1, overflow="drop", max_burst=100)
    assert feed(rules, parse("A1@x A1@y")).turned_away == 1
    with pytest.raises(LimitError, match="max_burst=100"):
        rules.advance("2026-01-01")
    assert rows(rules.advance(3)) == [(1, 2), (1, 3)]


@pytest.mark.parametrize("source", ["A", "A#window.length(9)", "every a=A"])
def test_groups_are_bounded_by_max_keys(source):
    key = "a.k" if "=" in source else "k"
    text = f"{STREAMS} @info(name='tally') from {source} select count() as n group by {key} insert into Out"
    rules = Rules(text, max_keys=2)
    feed(rules, parse("A1@x A2@y"))
    with pytest.raises(LimitError, match=r"tally.* max_keys=2 `group by` groups"):
        feed(rules, parse("A3@x A4@z"))
    assert rules.live_keys == 2

    dropping = ettflow.loads(rules.to_bytes(), overflow="drop")
    result = feed(dropping, parse("A3@z A4@x A5@z"))
    assert (rows(result), result.turned_away, dropping.live_keys) == ([(2, 4)], 2, 2)

    raised = Rules(text, max_keys=3)
    raised.adopt(dropping)
    assert (rows(feed(raised, parse("A6@z"))), raised.live_keys) == ([(1, 6)], 3)


def test_groups_count_over_all_keys_and_make_room_when_they_go():
    query = "from A#window.time(5 sec) select count() as n group by v insert into Out;"
    rules = Rules(f"{STREAMS} partition with (k of A) begin {query} end", max_keys=2, overflow="drop")
    result = feed(rules, parse("A1:1@x A2:1@y A3:2@x A9:3@x"))
    assert (rows(result), result.turned_away, rules.live_keys) == ([(1, 1), (1, 2), (1, 9)], 1, 4)
    assert (rules.forget(before=5), rules.live_keys) == (1, 2)


def test_undoing_does_not_depend_on_the_callers_buffers():
    rules = Rules(
        "define stream S (v long); from every a=S -> S[v == -a.v] select a.v insert into O",
        max_partial_matches=501,
    )
    rules.process({"v": range(1, 501), "t": [0] * 500}, time="t")
    buffer = np.array([777])
    rules.process(pa.table({"v": buffer, "t": [0]}), time="t")
    buffer[0] = 1
    with pytest.raises(LimitError):
        rules.process({"v": [900], "t": [0]}, time="t")
    rules = ettflow.loads(rules.to_bytes(), max_partial_matches=999)
    assert rules.process({"v": [-777], "t": [0]}, time="t")["O"]["v"].to_pylist() == [777]


def test_forget_frees_only_keys_with_nothing_under_way():
    rules = Rules(
        f"""{STREAMS} partition with (k of A, k of B) begin
              from every (a=A -> B) select a.k, count() as n insert into Out; end;
            from A select count() as n group by k insert into Groups"""
    )
    feed(rules, parse("A1@done B2@done A3@waiting A8@recent B9@recent"))
    assert (rules.forget(before=5), rules.live_keys) == (3, 3)
    result = feed(rules, parse("B10@waiting A11@recent B12@recent A13@done B14@done"))
    assert rows(result) == [("waiting", 1, 10), ("recent", 2, 12), ("done", 1, 14)]


def test_an_edit_keeps_the_state_of_unchanged_queries():
    block = "partition with (k of A, k of B) begin {} end;"
    pairs = "from every a=A -> B select a.t insert into Out;"
    old = Rules(STREAMS + block.format(pairs) + "from A select sum(v) as total insert into Sum;")
    feed(old, parse("A1:5@x"))
    new = Rules(
        STREAMS
        + "from A select sum(v + 0) as total insert into Sum;"
        + block.format(
            "from not A for 2 sec select 1 as n insert into Quiet; @info(name='kept') /**/ "
            f"{pairs.replace('every', 'EVERY')}"
        )
    )
    assert new.adopt(old) == ("kept",)
    result = feed(new, parse("B4@x A5:1@x"))
    assert [rows(result, stream=name) for name in ("Out", "Quiet", "Sum")] == [[(1, 4)], [(1, 3)], [(1, 5)]]
    assert Rules(old.text.replace("k of B", "v of B")).adopt(old) == ("query 2",)
    assert Rules(old.text.replace("v int", "v long")).adopt(old) == ()


@pytest.mark.parametrize(
    "twin_of", [Rules.copy, copy.copy, copy.deepcopy, lambda r: pickle.loads(pickle.dumps(r))]
)
def test_copies_are_independent(twin_of):
    rules = Rules(PAIRS, time_unit="ms")
    feed(rules, parse("A1"))
    for each in (twin_of(rules), rules):
        assert rows(feed(each, parse("B2"))) == [(1, 2, 0.002)]


def test_damaged_state_is_refused_or_runs():
    text = f"""{STREAMS} partition with (k of A, k of B) begin
        from every a=A<2:> -> not B[v == a[0].v] for 9 sec and c=C within 30 sec select a.t insert into Out;
        from every a=A, B* , not C for 5 sec select a.t insert into Seq;
        from A#timeseries:regress(1, 4, 0.9, v, t)#window.length(3)
        select max(v) as m, avg(beta1) as b insert into W;
    end"""
    rules = Rules(text, max_burst=1000)
    feed(rules, parse("A1:1 A2:3 A3:2 A4:5@y A5:7 B6"))
    (_, header, sections), rng, refused = unseal(rules.to_bytes(), "rules"), random.Random(1), 0
    for _ in range(1500):
        state = bytearray(sections["state"])
        state[rng.randrange(len(state))] = rng.choice([0, 1, 2, 3, 70, 250, rng.randrange(256)])
        try:
            damaged = Rules.from_bytes(
                seal("rules", header, {**sections, "state": bytes(state)}), late="retime"
            )
            dict(feed(damaged, parse("A7 B8:1 C9 A10@y C11@y")))
            damaged.advance(99)
            damaged.forget(50)
        except ModelFileError:
            refused += 1
    assert 100 < refused < 1500


@pytest.mark.parametrize(
    "option", [{"max_partial_matches": 0}, {"max_keys": 1.5}, {"overflow": "ignore"}, {"late": None}]
)
def test_bad_options_are_named(option):
    with pytest.raises(OptionError, match=next(iter(option))):
        Rules(PAIRS, **option)


def test_a_file_of_rules_is_utf8_and_is_named_in_errors(tmp_path):
    path = tmp_path / "app.siddhi"
    path.write_text(PAIRS.replace(";", ";\r\n"), encoding="utf-8-sig")
    assert Rules.from_file(path).queries == ("pairs",)
    path.write_text("-- x\n-- 20 °C\n" + PAIRS, encoding="cp1252")
    with pytest.raises(RuleError, match=r"app\.siddhi: line 2 is not text in UTF-8"):
        Rules.from_file(path)
