"""The checks that count, on cases."""

import json
import random

import accuracy
import pytest
from logs import cases, column, detector, in_turn, kinds, log, messages

import ettflow

CYCLE = ["load", "clamp", "press", "open", "eject"]
UNCLAMPED = ["load", "press", "open", "eject"]


def learned(*counted, **options):
    model = detector(**options)
    model.learn(cases(*counted), complete=True)
    return model


def judged(model, run):
    found = model.copy().monitor(log(k=run), complete=True).anomalies
    return list(zip(column(found, "kind"), column(found, "message"), strict=True))


def rows(model, check):
    return [row for row in model.readiness().to_pylist() if row["check"] == check]


@pytest.fixture(scope="module")
def dirty():
    return learned((2992, CYCLE), (2, UNCLAMPED))


def test_a_fault_in_the_history_is_still_a_fault(dirty):
    assert judged(dirty, UNCLAMPED) == [("order", "k: press with no clamp before it (2 of 2,994 runs)")]
    assert judged(dirty, CYCLE) == judged(dirty.copy(vetted=True), UNCLAMPED) == []


def test_a_step_that_no_run_took_says_what_was_expected(dirty):
    assert judged(dirty, ["load", "clamp", "open", "eject"]) == [
        ("unexpected", "k: open after clamp; expected press (100%)")
    ]


def test_each_fault_is_one_finding(dirty):
    for at in range(len(CYCLE)):
        before, (own, *after) = CYCLE[:at], CYCLE[at:]
        faults = [
            before + after,
            [*before, own, own, *after],
            [*before, "smoke", own, *after],
            [own, *before, *after],
        ]
        for run in [*faults, [*before, *after[:1], own, *after[1:]], [*before, *after, own]]:
            assert len(judged(dirty, run)) == (run != CYCLE), run


def test_two_faults_in_one_run_are_two_findings():
    assert [kind for kind, _ in judged(learned((200, "abcdefghij")), "acdefgij")] == ["unexpected"] * 2


def test_a_step_after_two_symbols():
    model = learned((100, "axbcxd"), (100, "cxdaxb"), (100, "axbd"), (100, "abd"))
    assert judged(model, "axd") == [("unexpected", "k: d after a, then x (0 of 300 runs)")]


def test_what_must_come_before_what():
    model = learned((300, "aqmnoz"), (300, "amnoy"))
    assert judged(model, "amnoz") == [("order", "k: z with no q before it (0 of 300 runs)")]


def test_counts_and_their_balance():
    model = learned(*((100, "s" + "pq" * times + "e") for times in (2, 3, 4)))
    assert judged(model, "s" + "pq" * 8 + "e") == [("count", "k: p 8 times in a run (0 of 300 runs)")]
    model = learned(*((100, "s" + "o" * times + "m" + "c" * times + "e") for times in (3, 4, 5)))
    ((kind, message),) = judged(model, "sooooomccce")
    assert (kind, message) == ("count", "k: o more often than c (0 of 300 runs)")


def test_a_set_that_no_pair_gives_away():
    model = learned(*((100, run) for run in ("amnbopz", "amnopcz", "mnbopcz", "mnopz")))
    ((kind, message),) = judged(model, "amnbopcz")
    assert kind == "incomplete"
    assert message.startswith("k: an unusual set of symbols, with ") and message.endswith("(0 of 400 runs)")


@pytest.mark.parametrize("vetted", [False, True])
def test_an_unknown_symbol_that_repeats_is_one_finding(vetted):
    model = learned((50, "abc"), vetted=vetted, time=None)
    assert kinds(model.monitor(log(k="ab" + "?" * 20 + "c"), complete=True)) == ["unexpected"]


@pytest.mark.parametrize("vetted", [False, True])
def test_a_run_with_a_finding_is_not_regular(vetted):
    result = learned((50, "abc"), vetted=vetted).monitor(log(k="ab", m="abc"), complete=True)
    assert (kinds(result), column(result.runs, "anomalies")) == (["incomplete"], [1, 0])
    assert column(result.runs, "verdict") == ["irregular", "regular"]


def varied(seed, count):
    chance = random.Random(seed)
    return in_turn(chance.choices("abcdefghijklmnop", k=chance.randrange(4, 12)) for _ in range(count))


@pytest.mark.parametrize("false_alarms", [0.002, 0.01, 0.05])
def test_the_knob_holds_where_the_checks_are_noise(false_alarms):
    model = detector(false_alarms=false_alarms, time=None)
    model.learn(varied(1, 3000), complete=True)
    flagged = len(set(column(model.monitor(varied(2, 5000), complete=True).anomalies, "key"))) / 5000
    (expected,) = rows(model, "all")
    assert false_alarms / 4 < flagged < 4 * false_alarms
    assert flagged == pytest.approx(expected["false_alarm_rate"], rel=0.75)


def test_readiness_says_when_runs_are_too_varied(dirty):
    model = detector()
    model.learn(varied(1, 1000), complete=True)
    (quiet,), (ready,) = rows(model, "all"), rows(dirty, "all")
    assert (quiet["active"], ready["active"]) == (False, True)
    assert quiet["note"].startswith("the checks have little to say, since the 1,000 runs are too varied")


def test_suspects_are_listed_with_their_reasons_to_accept(dirty):
    model = dirty.copy()
    (suspect,) = rows(model, "suspect")
    assert suspect["note"] == "press with no clamp before it (2 of 2,994 runs)"
    assert suspect["keys"] == ["load-press-open-eject-0", "load-press-open-eject-1"]
    assert suspect["false_alarm_rate"] == rows(model, "all")[0]["false_alarm_rate"] == 2 / 2994
    model.accept(suspect)
    assert (rows(model, "suspect"), judged(model, UNCLAMPED)) == ([], [])
    assert judged(model, ["load", "clamp", "eject"])


@pytest.mark.parametrize(
    "run",
    [UNCLAMPED, ["smoke", *CYCLE], ["load", "smoke", *CYCLE[1:]], CYCLE[:2], [*CYCLE, "eject"], CYCLE[::-1]],
)
def test_accepted_findings_do_not_come_again(dirty, run):
    model = dirty.copy()
    found = model.monitor(log(k=run), complete=True).anomalies.drop_columns("time").to_pylist()
    assert found
    for finding in json.loads(json.dumps(found)):
        model.accept(finding)
    assert judged(ettflow.loads(model.to_bytes()), run) == []
    assert judged(model, ["load", "clamp", "press", "eject"])


def test_a_row_that_tells_of_nothing_cannot_be_accepted(dirty):
    with pytest.raises(ettflow.OptionError, match="no `fact`"):
        dirty.copy().accept(rows(dirty, "all")[0])
    with pytest.raises(ettflow.OptionError, match="fact must be"):
        dirty.copy().accept({"fact": "[[1]]"})


@pytest.mark.parametrize("share", [0, -0.1, 1, "1%"])
def test_false_alarms_is_a_share(share):
    with pytest.raises(ettflow.OptionError, match="false_alarms must be"):
        detector(false_alarms=share)


def test_a_history_too_long_to_keep_adds_up_the_same_in_any_order():
    chance = random.Random(1)
    runs = [chance.choices([CYCLE, [*CYCLE, "audit"], UNCLAMPED], [90, 9, 1])[0] for _ in range(40_000)]
    events, parts = in_turn(runs), [detector() for _ in range(3)]
    whole = detector()
    whole.learn(events, complete=True)
    for at, part in enumerate(parts):
        part.learn([row for row in events if int(row["key"][5:]) % 3 == at], complete=True)
    combined = ettflow.Detector.combine(parts[::-1])
    combined.merge()
    assert combined.readiness() == whole.readiness()
    assert messages(combined.monitor(log(k=UNCLAMPED))) == messages(whole.monitor(log(k=UNCLAMPED))) != []
    assert len(whole.to_bytes()) < 1_500_000


def test_learning_more_leaves_open_runs_judged_rightly():
    model = learned((50, "mnop"))
    assert kinds(model.monitor(log(k="mn"), from_start=True)) == []
    model.learn(cases((50, "abc")), complete=True)
    assert kinds(model.monitor(log(2, k="op"), complete=True)) == []


def test_hdfs_blocks(real_data):
    scores = accuracy.on_hdfs_as_it_comes(real_data("hdfs_train.parquet"), real_data("hdfs_test.parquet"))
    assert scores["F1"] >= 0.84


@pytest.mark.parametrize("learned", [9, 13, 18])
@pytest.mark.parametrize("phase", range(4))
def test_a_few_cycles_of_history_give_no_finding_but_the_fault(learned, phase):
    model, cycles = detector(), "abcd" * 30
    model.learn(log(m=cycles[:learned]))
    model.reset_tokens()
    assert messages(model.monitor(log(learned, m=cycles[phase:80] + "abd" + cycles))) == [
        "m: d after b; expected c (100%)"
    ]
