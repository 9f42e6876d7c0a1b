"""Monitoring by a history that holds no fault."""

import json
import random
import subprocess
import sys
from functools import partial

import accuracy
import logs
import numpy as np
import pytest
from logs import cases, column, kinds, log, timed

import ettflow

CYCLE = ["load", "clamp", "press", "open", "eject"]
detector = partial(logs.detector, vetted=True)


def learned(*counted, **options):
    model = detector(**options)
    model.learn(cases(*counted), complete=True)
    return model


@pytest.fixture
def press():
    return learned((49, CYCLE), (1, ["load", "clamp", "abort"]), (1, ["load", "check", "clamp", "abort"]))


def test_an_unexpected_step_is_one_finding_that_an_operator_understands():
    model = learned((49, CYCLE), (1, ["load", "clamp", "abort"]))
    before = model.transitions().drop_columns("hits")
    (finding,) = model.monitor(log(**{"press-7": ["load", "clamp", "open", "eject"]})).anomalies.to_pylist()
    assert finding["message"] == "press-7: open after clamp; expected press (98%) or abort (2%)"
    assert (finding["kind"], finding["symbol"], finding["expected"]) == (
        "unexpected",
        "open",
        ["press", "abort"],
    )
    assert model.transitions().drop_columns("hits") == before
    assert sum(column(model.transitions(), "hits")) == 3


def test_a_foreign_symbol_leaves_the_run_where_it_was(press):
    assert kinds(
        press.monitor(log(k=["load", "clamp", "smoke", "press", "open", "eject"]), complete=True)
    ) == ["unexpected"]


def test_a_key_joins_in_mid_cycle_unless_its_run_is_complete(press):
    assert kinds(press.monitor(log(k=CYCLE[2:]))) == kinds(press.end_runs()) == []
    assert kinds(press.monitor(log(k=CYCLE[2:]), complete=True))[0] == "unexpected"


def test_machines_are_read_as_if_merged():
    model = learned((1, "abc"), (1, "xbd"))
    assert kinds(model.monitor(log(k="abd"))) == []
    assert len(model.machines()) == 2


def test_stranger_findings_score_higher(press):
    runs = log(a=["load", "clamp", "abort"], b=["load", "clamp", "open"], c=["load", "clamp", "smoke"])
    found = press.monitor(runs, rare_below=5).anomalies
    assert column(found, "kind") == ["rare", "unexpected", "unexpected"]
    assert column(found, "score") == sorted(set(column(found, "score")))


def test_verdicts():
    model = learned((20, "abc"), (1, "ad"), (1, "xy"))
    runs = model.monitor(log(k="abc", m="ad", n="xy", o="??"), complete=True, rare_below=2).runs
    assert column(runs, "verdict") == ["irregular", "anomalous", "anomalous", "regular"]
    assert (column(runs, "key"), column(runs, "events"), column(runs, "anomalies")) == (
        list("mnok"),
        [2, 2, 2, 3],
        [1, 2, 1, 0],
    )


def test_a_slow_step(press):
    (finding,) = press.monitor(timed(load=0, clamp=1, press=61)).anomalies.to_pylist()
    assert (finding["kind"], finding["gap"]) == ("slow", 60)
    assert finding["message"].startswith("k: press after clamp took 60 s")


def test_a_stall_is_noticed_once_and_not_where_runs_end(press):
    press.monitor(timed(load=0, clamp=1) + log(-4, done=CYCLE))
    assert kinds(press.advance(2)) == []
    (finding,) = ettflow.loads(press.to_bytes()).advance(100).anomalies.to_pylist()
    assert (finding["key"], finding["kind"], finding["symbol"]) == ("k", "stalled", "clamp")
    assert kinds(press.advance(100)) == ["stalled"]
    assert kinds(press.advance(1000)) == []


def test_a_machine_that_repeats_its_state_is_stalled_too():
    model = learned((30, "abbbc"), (30, "abbc"))
    assert kinds(model.monitor(log(k="a" + "b" * 50))) == ["stalled"]


def test_where_one_long_log_happens_to_stop_is_no_resting_place():
    model = learned((1, "abc" * 500 + "ab"))
    model.monitor(log(k="ab"))
    assert kinds(model.advance(1000)) == ["stalled"]


def test_repeats_that_were_never_learned_are_one_finding_and_a_stall():
    assert kinds(learned((30, "abc")).monitor(log(k="a" + "b" * 50))) == ["unexpected", "stalled"]


def test_repeats_that_a_step_drops_still_show_a_stall():
    model = learned((30, "abbbc"), preprocess=[ettflow.Changes("symbol", key="key")])
    assert kinds(model.monitor(log(k="a" + "b" * 50))) == ["stalled"]


def test_one_learned_pause_hides_only_its_like():
    model = detector()
    model.learn(log(k="abc" * 500) + log(5000, k="abc" * 500))
    model = model.copy(silent_after="1d")
    assert kinds(model.monitor(timed(a=0, b=1, c=2, a_=3600))) == []
    assert kinds(model.monitor(timed(b=3601, c=3602, a=3700))) == ["slow"]


def test_after_a_final_symbol_the_next_run_is_judged_from_its_start():
    model = learned((30, "abc"), final=["c"])
    result = model.monitor(log(k="bcabcbc"))
    assert column(result.anomalies, "message")[0] == "k: b at the start; expected a (100%)"
    assert (column(result.runs, "verdict"), len(model.end_runs().runs)) == (
        ["regular", "regular", "irregular"],
        0,
    )


def test_case_ids_that_ended_are_not_remembered_for_good():
    model = learned((30, "c"), final=["c"], max_keys=100_000)
    keys = np.arange(300_000)
    assert len(model.monitor({"key": keys, "symbol": np.full(len(keys), "c"), "time": keys}).runs) == len(
        keys
    )
    assert model.live_keys <= 100_000


def test_a_heartbeat_stalls_by_silence():
    model = detector()
    model.learn(log(k="h" * 500))
    assert kinds(model.monitor(log(1000, k="h" * 100))) == []
    (finding,) = model.advance(1200).anomalies.to_pylist()
    assert finding["kind"] == "stalled"
    assert finding["message"] == "k: silent for over 2.1 s after h; it usually reports every 1016 ms"


def test_there_is_no_timing_without_a_time_column():
    model = learned((30, "abc"), time=None)
    assert kinds(model.monitor(log(k="a") + cases((50, "abc")) + log(k="bc"), complete=True)) == []
    assert "no time column" in column(model.readiness(), "note")[2]


@pytest.mark.parametrize("how", ["complete", "final", "decay"])
def test_a_run_that_ends_too_early_is_incomplete(how):
    options = {"final": {"final": ["c", "off"]}, "decay": {"decay": ettflow.Decay(time="1s")}}.get(how, {})
    model = learned((5, "abc"), **options)
    result = model.monitor(log(k=["a", "b", "off"] if how == "final" else "ab"), complete=how == "complete")
    result = model.advance(100) if how == "decay" else result
    assert column(result.anomalies, "message")[-1] == "k: ended after b; expected c (100%)"
    assert column(result.runs, "key") == ["k"]


def test_a_new_set_of_symbols_is_incomplete():
    model = learned((20, "axbyc"), (20, "abc"))
    assert column(model.monitor(log(k="axbc"), complete=True).anomalies, "message") == [
        "k: ended after c, with x: no learned run had this set of symbols"
    ]


def test_the_set_check_is_silent_where_sets_vary():
    rng = random.Random(1)
    model = detector()
    model.learn(log(**{f"k{n}": [*rng.choices("abcdefghijkl", k=6), "z"] for n in range(300)}), complete=True)
    check = model.readiness().to_pylist()[-1]
    assert (check["check"], check["active"]) == ("symbol_set", False)
    assert check["false_alarm_rate"] > 0.3
    assert "would flag" in check["note"]
    assert "incomplete" not in kinds(model.monitor(log(k="abcdefghijklz"), complete=True))


def test_timing_is_silent_until_enough_is_learned():
    model = learned((3, "abc"))
    assert kinds(model.monitor(timed(a=0, b=1000))) == []
    assert column(model.readiness(), "active") == [True, False, False, False, True, False]


@pytest.mark.parametrize(
    "operation", [("merge",), ("compress",), ("project", 2), ("project", 2, True)], ids=str
)
def test_what_was_learned_survives_reshaping(operation):
    model = learned((20, "pabxcyd"), (20, "pabcd"), (20, "qabxcyd"), (1, "qz"))
    faults = log(end="pab", set="pabxcd") + timed("slow", p=0, a=50)
    expected = kinds(model.copy().monitor(faults, complete=True))
    getattr(model, operation[0])(*operation[1:])
    assert {"slow", "stalled", "incomplete"} <= set(expected)
    assert kinds(ettflow.loads(model.to_bytes()).monitor(faults, complete=True)) == expected


@pytest.mark.parametrize(
    "events",
    [
        log(k=["load", "clamp", "open", "eject"]),
        log(k=["load", "clamp", "smoke", "press", "open", "eject"]),
        log(k=["smoke", *CYCLE]),
        log(k=["load", "smoke", "press", "open", "eject"]),
        log(k=["load", "clamp", "abort"]),
        log(k=["load", "clamp"]),
        timed(load=0, clamp=1, press=100, open=101, eject=102) + log(50, other=CYCLE),
    ],
)
def test_accepted_findings_do_not_come_again(events):
    model = learned((200, CYCLE), (2, ["load", "clamp", "abort"]))
    found = model.monitor(events, complete=True, rare_below=3).anomalies.drop_columns("time").to_pylist()
    assert found
    for finding in json.loads(json.dumps(found)):
        model.accept(finding)
    assert kinds(ettflow.loads(model.to_bytes()).monitor(events, complete=True, rare_below=3)) == []
    assert kinds(model.monitor(log(k=["load", "eject"]))) == ["unexpected"]


def test_a_finding_may_come_back_from_pandas(press):
    events = log(k=["smoke", "load", "press"])
    for finding in press.copy().monitor(events).anomalies.to_pandas().to_dict("records"):
        press.accept(finding)
    assert kinds(press.monitor(events)) == []


def test_injected_faults_are_found_and_clean_cycles_are_left_alone():
    shares = accuracy.on_simulated_machines()
    assert shares.pop("clean") < 0.005
    assert min(shares.values()) >= 0.99


def test_hdfs_blocks(real_data):
    assert accuracy.on_hdfs(real_data("hdfs_train.parquet"), real_data("hdfs_test.parquet"))["F1"] >= 0.97


def test_findings_are_plain_python_without_pandas():
    program = """
import random, sys
class NoPandas:
    def find_spec(self, name, *_):
        if name == "pandas":
            raise ImportError
sys.meta_path.insert(0, NoPandas())
import ettflow
chance, detector = random.Random(1), ettflow.Detector("state", "device", "ts", vetted=True)
cycles = [{"device": n, "state": s, "ts": round(at + chance.random(), 3)}
          for n in range(999) for at, s in enumerate("abc")]
detector.learn(cycles, complete=True)
detector.monitor([{"device": "x", "state": "a", "ts": 10}])
print(*(finding["kind"] for finding in detector.advance(10**6).anomalies.to_pylist()))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == ["stalled"]
