"""Rules in the daemon."""

import pytest
from daemon_rig import PAIRS, events
from engine_rig import DEFINED, RULES, TIMED, UNANSWERED, T, at

pytestmark = pytest.mark.filterwarnings("ignore::ettflow.SkippedRowsWarning")


FOLLOWED = """
from every a=s[state == 'a'] -> s[state == '%s' and device == a.device] select a.device insert into Followed;
"""


def test_timers_fire_by_the_watermark_with_no_event(bench, tmp_path):
    (tmp_path / "r.siddhi").write_text(DEFINED + UNANSWERED)
    engine = bench(TIMED + RULES)
    engine.turn(1, s=[at(0, "m1"), at(0, "m2"), at(1, "m2", "b")])
    assert engine.turn(31) == []
    assert engine.turn(33) == [("m1", "Unanswered")]
    [alert] = engine.alerts
    assert (alert["kind"], alert["data"], engine.times()) == ("rule", {"state": "a"}, [("m1", 30)])


def test_an_edit_keeps_the_state_of_unchanged_queries(bench, tmp_path):
    (tmp_path / "r.siddhi").write_text(DEFINED + UNANSWERED + FOLLOWED % "c")
    engine = bench("[streams.s]\n" + RULES)
    engine.turn(0, s=events("m1", "a"))
    (tmp_path / "r.siddhi").write_text(DEFINED + FOLLOWED % "d" + UNANSWERED)
    engine.configure("[streams.s]\n" + RULES)
    assert engine.turn(1, s=events("m1", "cd")) == []
    assert engine.turn(31) == [("m1", "Unanswered")]


def test_a_rules_stream_feeds_a_detector(bench, tmp_path):
    (tmp_path / "r.siddhi").write_text(
        DEFINED + FOLLOWED.replace("a.device insert", "a.device, 'c' as state insert") % "b"
    )
    detector = PAIRS.replace('["s"]', '["r.Followed", "t"]').replace('["a", "b"]', '["c", "x"]')
    engine = bench(TIMED + TIMED.replace(".s]", ".t]") + RULES + detector)
    engine.turn(5, t=[at(2, state="x"), at(5, "other")])
    assert engine.turn(6, s=[at(0), at(1, state="b"), at(6, "other")]) == [(None, "Followed"), ("m1", "pair")]


def test_matches_never_vanish_silently(bench, tmp_path):
    (tmp_path / "r.siddhi").write_text(DEFINED + FOLLOWED % "b")
    engine = bench(f"[streams.s]\n{RULES}max_partial_matches = 3")
    assert "every" in engine.pipeline.warnings()[0]
    assert engine.turn(0, s=events("m1", "a" * 5)) == [(None, "overflow")]
    assert engine.turn(1, s=events("m1", "a" * 4)) == []
    assert engine.turn(61) == [(None, "overflow")]
    assert [alert["data"]["count"] for alert in engine.alerts] == [2, 4]
    assert engine.figures["partial_matches", "r"] == 3


def test_partial_matches_are_bounded_in_bytes_too(bench, tmp_path):
    kept = "from every a=s[state != 'b'] -> s[state == 'b'] select a.device, a.state insert into Followed;"
    (tmp_path / "r.siddhi").write_text(DEFINED + kept)
    engine = bench(f"[streams.s]\n{RULES}")
    outputs = [engine.turn(s=events("m1", ["x" * 2**20] * 20)) for _ in range(4)]
    assert (outputs, engine.figures["partial_matches", "r"]) == ([[], [], [], [(None, "overflow")]], 64)


def test_a_jump_in_time_does_not_jam_the_rules(bench, tmp_path):
    (tmp_path / "r.siddhi").write_text(
        DEFINED + "from every not s for 1 sec select 1 as one insert into Quiet;"
    )
    engine = bench("[streams.s]\n" + RULES)
    engine.turn(0)
    assert engine.turn(10**8) == [(None, "overflow")]
    assert engine.turn(10**8 + 1.5) == [(None, "Quiet")]


def test_a_value_of_the_wrong_type_spoils_only_its_own_event(bench, tmp_path):
    (tmp_path / "r.siddhi").write_text(
        "define stream s (ts long, v double); from s[v > 1] select ts, v insert into O;"
    )
    engine = bench(TIMED + RULES)
    engine.turn(9, s=[at(0, v=2), at(1, v="high"), at(2, v="2.5"), at(9)])
    assert [alert["data"] for alert in engine.alerts] == [{"ts": T, "v": 2}, {"ts": T + 2, "v": 2.5}]
    assert engine.reasons() == ["bad_value"]


def test_a_float_that_rules_produce_keeps_its_name(bench, tmp_path):
    (tmp_path / "r.siddhi").write_text(
        "define stream s (device string, state float); from s insert into Made;"
    )
    engine = bench(f"[streams.s]\n{RULES}" + PAIRS.replace('"s"', '"Made"').replace('"a", "b"', '"0.1"'))
    assert ("m1", "pair") in engine.turn(s={"device": "m1", "state": 0.1})
