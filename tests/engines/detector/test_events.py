import datetime as dt
import multiprocessing
import random
import subprocess
import sys

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from logs import column, counts, detector, log

import ettflow
from ettflow import Decay


def at(seconds):
    return dt.datetime.fromtimestamp(seconds, dt.UTC)


@pytest.fixture
def jams():
    model = detector()
    model.teach(["a", "b", "c"], "jam")
    return model


ROWS = log(k="xabc", m="abx")
TABLE = pa.Table.from_pylist(ROWS)
FORMS = {
    "list of dicts": ROWS,
    "dict of columns": TABLE.to_pydict(),
    "table": TABLE,
    "batch": TABLE.to_batches()[0],
    "chunks": pa.concat_tables([TABLE[:2], TABLE[2:]]),
    "slice": pa.concat_tables([TABLE, TABLE]).combine_chunks()[len(TABLE) :],
    "pandas": pd.DataFrame(ROWS),
    "pandas categories": pd.DataFrame(ROWS).astype({"key": "category", "symbol": "category"}),
    "polars": pl.DataFrame(ROWS),
    "polars categories": pl.DataFrame(ROWS).cast({"key": pl.Categorical, "symbol": pl.Categorical}),
    "polars chunks": pl.concat([pl.DataFrame(ROWS[:3]), pl.DataFrame(ROWS[3:])], rechunk=False),
    "streams": {"one": ROWS[:4], "other": pl.DataFrame(ROWS[4:])},
}


@pytest.mark.parametrize("data", FORMS.values(), ids=FORMS)
def test_every_form_of_data_gives_the_same_tables(jams, data):
    result = jams.detect(data)
    assert result.alerts.drop_columns("row").to_pylist() == [
        {"key": "k", "time": at(3), "output": "jam", "symbol": "c", "started": at(1)}
    ]
    assert column(result.chains, "symbols") == [["a", "b"], ["a", "b", "c"]]
    assert result.events.schema.types[:2] == [pa.string(), pa.string()]


def test_events_are_in_input_order_and_alerts_in_time_order(jams):
    result = jams.detect(log(10, k="abc")[::-1] + log(m="abc"))
    assert column(result.events, "outcome") == [
        "advanced",
        "advanced",
        "entered",
        "entered",
        "advanced",
        "advanced",
    ]
    assert column(result.events, "outputs") == [["jam"], [], [], [], [], ["jam"]]
    assert column(result.alerts, "row") == [5, 0]


def test_a_chain_is_broken_only_by_an_unmatched_event(jams):
    assert jams.detect(log(k="ababxa")).chains.to_pylist() == [
        {"key": "k", "start": at(0), "end": at(3), "length": 4, "symbols": list("abab")},
        {"key": "k", "start": at(5), "end": at(5), "length": 1, "symbols": ["a"]},
    ]


@pytest.mark.parametrize("verb", ["learn", "detect", "monitor"])
def test_no_events_give_empty_tables(jams, verb):
    result = getattr(jams, verb)([])
    assert [len(t) for t in (result.events, result.alerts, result.chains, result.anomalies, result.runs)] == [
        0
    ] * 5


def test_with_no_key_or_time_rows_are_numbered_on_across_calls():
    model = ettflow.Detector("symbol")
    model.teach([1, 2.0], 5)
    model.detect({"symbol": [9, 1.0]})
    assert model.detect({"symbol": ["2"]}).alerts.to_pylist() == [
        {"key": None, "time": 2, "output": "5", "symbol": "2", "started": 1, "row": 0}
    ]


def test_a_label_turns_reuse_off():
    rows = log(k="abac")
    rows[-1]["label"] = "X"
    for options, alerts in [({}, 0), ({"reuse_states": True}, 1)]:
        model = detector(label="label", **options)
        assert column(model.learn(rows).events, "outputs") == [[], [], [], ["X"]]
        assert len(model.detect(log(m="ac")).alerts) == alerts


def test_overlapping_activities_fork_and_join():
    spans = {"admit": (0, 1), "blood": (2, 6), "x-ray": (3, 5), "decide": (7, None)}
    rows = [{"key": "k", "symbol": name, "time": start, "end": end} for name, (start, end) in spans.items()]
    model = detector(end="end")
    assert column(model.learn(rows).events, "outcome") == ["entered", "advanced", "forked", "advanced"]
    assert set(counts(model)) == {
        (None, "admit"),
        ("admit", "blood"),
        ("admit", "x-ray"),
        ("blood", "decide"),
        ("x-ray", "decide"),
    }


def test_incomplete_rows_are_skipped_with_one_warning(jams):
    rows = log(k="a???bc")
    rows[1]["key"] = rows[2]["symbol"] = rows[3]["time"] = None
    with pytest.warns(ettflow.SkippedRowsWarning, match="3 of 6") as caught:
        result = jams.detect(rows)
    assert [warning.filename for warning in caught] == [__file__]
    assert column(result.events, "outcome")[1:4] == ["skipped"] * 3
    assert (result.skipped, len(result.alerts)) == (3, 1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"time": "soon"}, "'time', row 2: 'soon'"),
        ({"end": -5}, "'end', row 2: -5 is before its start"),
        ({"time": 1e30}, "time_unit"),
    ],
)
def test_a_bad_value_is_named_and_changes_nothing(change, message):
    model = detector(end="end")
    rows = [row | {"end": None} for row in log(k="abc")]
    rows[2] |= change
    before = model.to_dict()
    with pytest.raises(ettflow.DataError, match=message):
        model.learn(rows)
    assert model.to_dict() == before


def test_a_column_of_the_wrong_type_is_named():
    with pytest.raises(ettflow.DataError, match=r"'symbol', row 0: \[1, 2\]"):
        detector().learn(log(k=[[1, 2]]))


def test_a_missing_column_lists_those_present():
    with pytest.raises(
        ettflow.DataError, match="no column 'device'; the columns are 'key', 'symbol', 'time'"
    ):
        detector(key="device").learn(log(k="a"))


def test_a_late_event_raises_and_changes_nothing(jams):
    jams.detect(log(10, k="ab"))
    before = jams.to_dict()
    with pytest.raises(ettflow.LateError, match=r"row 1: 5 is before .* key 'k'.*reset_tokens"):
        jams.detect(log(0, other="a") + log(5, k="c"))
    assert jams.to_dict() == before
    jams.reset_tokens()
    assert len(jams.detect(log(k="abc")).alerts) == 1


@pytest.mark.parametrize(("late", "outcome", "time"), [("skip", "late", 5), ("retime", "advanced", 20)])
def test_a_late_event_can_be_skipped_or_retimed(jams, late, outcome, time):
    model = jams.copy(late=late)
    model.detect(log(10, k="ab"))
    model.advance(20)
    events = model.detect(log(5, k="c")).events
    assert (column(events, "outcome"), column(events, "time")) == ([outcome], [at(time)])


@pytest.mark.parametrize(("limit", "unique"), [("max_states", "symbol"), ("max_keys", "key")])
def test_unique_ids_are_refused_at_the_limit_and_steps_are_put_back(limit, unique):
    model = detector(**{limit: 1000}, preprocess=[ettflow.Changes("symbol", key="key")])
    model.learn(log(k="ab"))
    before = model.to_dict()
    with pytest.raises(ettflow.LimitError, match=f"{limit}=1000"):
        model.learn([row | {unique: row["time"]} for row in log(10, k="cd" * 5000)])
    assert model.to_dict() == before


def test_silent_keys_are_freed_by_decay_or_on_request():
    model = detector(decay=Decay(time="10s"))
    for start in range(0, 1000, 10):
        model.learn(log(start, **{f"k{start}": "ab"}))
    assert model.live_keys <= 3
    assert column(model.tokens(), "key") == ["k980", "k990"]
    model.forget(before=990)
    assert model.tokens().select(["key", "mode", "symbol"]).to_pylist() == [
        {"key": "k990", "mode": "learn", "symbol": "b"}
    ]
    model.advance(2000)
    assert model.live_keys == 0


def test_each_mode_has_its_own_steps():
    model = detector(preprocess=[ettflow.Changes("symbol", key="key")])
    model.learn(log(k="aabba"))
    assert column(model.detect(log(k="aab")).events, "symbol") == ["a", "b"]


@pytest.mark.parametrize(
    "options",
    [
        {"ties": "parallel"},
        {"late": "ignore"},
        {"decay": 3},
        {"time": None, "end": "end"},
        {"time": None, "decay": Decay(time="1s")},
        {"max_keys": 0},
        {"threads": 1.5},
        {"timezone": "Mars"},
        {"symbol": None},
    ],
    ids=str,
)
def test_a_bad_option_is_named(options):
    with pytest.raises(ettflow.OptionError, match=list(options)[-1]):
        detector(**options)


def count_transitions():
    model = detector()
    model.learn(log(k="ab" * 5000))
    return len(model.transitions())


@pytest.mark.filterwarnings("ignore:.*fork")
def test_threads_work_in_a_forked_child():
    assert count_transitions() == 3
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(count_transitions).get(30) == 3


def test_importing_loads_no_frame_library_and_no_daemon():
    heavy = "{'pandas', 'polars', 'pygraphviz', 'aiohttp', 'ettflow.daemon'}"
    code = f"import sys, ettflow.cli; print(sorted({heavy} & sys.modules.keys()))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


@pytest.mark.parametrize("preprocess", [None, [ettflow.Changes("state", key="device")]])
def test_the_table_has_a_files_other_columns(tmp_path, preprocess):
    (tmp_path / "log.csv").write_text("ts,device,state,operator,dose\n1,m1,a,x,1.5\n2,m1,a,y,2\n3,m1,b,z,3\n")
    model = ettflow.Detector("state", "device", "ts", preprocess=preprocess)
    model.teach(["a", "b"], "pair")
    result = model.detect(tmp_path / "log.csv")
    assert result.table.column_names == ["ts", "device", "state", "operator", "dose"]
    assert result.table.take(result.alerts["row"]).select(["operator", "dose"]).to_pylist() == [
        {"operator": "z", "dose": 3}
    ]


@pytest.mark.parametrize(
    "options", [{}, {"reuse_states": False}, {"end": "end"}, {"ties": "concurrent"}], ids=str
)
def test_a_call_fails_at_max_states_just_when_it_would_pass_it(options):
    chance = random.Random(1)
    for limit in range(3, 40):
        options |= {"key": "key", "symbol": "symbol", "time": "time", "decay": ettflow.Decay(key_events=2)}
        bounded, refused = ettflow.Detector(**options, max_states=limit), 0
        for time in range(60):
            call = [
                {
                    "key": chance.randrange(4),
                    "symbol": chance.randrange(9),
                    "time": time,
                    "end": time + chance.randrange(3),
                }
                for _ in range(chance.randint(1, 3))
            ]
            free, before = ettflow.loads(bounded.to_bytes(), max_states=10**6), bounded.to_dict()
            free.learn(call)
            if len(free.states()) > limit:
                with pytest.raises(ettflow.LimitError):
                    bounded.learn(call)
                assert bounded.to_dict() == before
                refused += 1
            else:
                bounded.learn(call)
        assert refused or limit > 8
