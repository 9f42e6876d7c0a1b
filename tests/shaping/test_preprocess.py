import warnings
from datetime import UTC, datetime

import pyarrow as pa
import pytest

import ettflow
from ettflow import Carry, Changes, DataError, Detector, Keep, LateError, Lookup, ModelFileError, OptionError


def preprocessor(preprocess=None, time="ts"):
    return Detector(lambda table: ["any"] * len(table), time=time, preprocess=preprocess, late="skip")


def run(prepare, data):
    with warnings.catch_warnings(action="ignore", category=ettflow.SkippedRowsWarning):
        return prepare.detect(data).table.to_pydict()


class Numbering:
    """Numbers rows on across calls, and fails on request."""

    count = 0

    def __call__(self, table):
        self.count += len(table)
        if "fail" in table.column_names:
            raise ZeroDivisionError
        return table.append_column("n", pa.array(range(self.count - len(table), self.count), pa.int64()))

    def snapshot(self):
        return str(self.count).encode()

    def restore(self, snapshot):
        self.count = int(snapshot)


def test_a_lone_table_with_nothing_to_do_is_untouched():
    table = pa.table({"ts": [2, 1]})
    assert Detector("ts", time="ts").learn(table).table is table


def test_streams_join_in_time_order_whatever_their_types():
    streams = {
        "a": {"ts": [3, 1], "id": [7, 8]},
        "b": {
            "ts": ["1970-01-01T00:00:01Z", None, "1970-01-01T00:00:02Z"],
            "id": ["x", "y", "z"],
            "v": [1, 2, 3],
        },
        "c": pa.table({}),
    }
    assert run(preprocessor(), streams) == {
        "ts": [*(datetime.fromtimestamp(second, UTC) for second in (1, 1, 2, 3)), None],
        "id": ["8", "x", "z", "7", "y"],
        "stream": ["a", "b", "b", "a", "b"],
        "v": [None, 1, 3, None, 2],
    }


def test_with_no_time_streams_follow_each_other_and_keep_their_own_stream_column():
    streams = {"a": [{"stream": 1}], "b": [{"v": 2}]}
    assert run(preprocessor(time=None), streams) == {"stream": [1, None], "v": [None, 2]}


@pytest.mark.parametrize(("row", "message"), [({"at": 1}, "no column 'ts'"), ({"ts": "noon"}, "noon")])
def test_a_stream_with_a_bad_time_is_named(row, message):
    with pytest.raises(DataError, match=f"stream 'b'.*{message}"):
        run(preprocessor(), {"a": [{"ts": 1}], "b": [row]})


def test_steps_see_rows_in_time_order_and_none_without_a_time():
    prepare = preprocessor([Changes("v", key=None)])
    assert run(prepare, {"ts": [3, None, 1, 2], "v": list("bcaa")}) == {"ts": [1, 3, None], "v": list("abc")}
    assert run(prepare, {"ts": [0, 4], "v": list("bc")}) == {"ts": [4], "v": ["c"]}


def test_rows_are_put_in_order_again_after_a_users_step():
    prepare = preprocessor([lambda table: table.to_pandas()[::-1], Carry("v", key=None)])
    assert run(prepare, {"ts": [1, 2], "v": ["a", None]}) == {"ts": [1, 2], "v": ["a", "a"]}


def test_a_slice_may_hold_only_some_of_the_streams():
    prepare = preprocessor([Changes("state", key="id"), Carry(["state", "heat"], key="id")])
    run(prepare, {"heats": [{"ts": 1, "id": "a", "heat": 90}]})
    row = run(prepare, {"states": [{"ts": 2, "id": "a", "state": "run"}]})
    assert (row["state"], row["heat"]) == (["run"], [90])


def test_a_callable_gets_the_named_streams():
    prepare = preprocessor(lambda streams: streams["a"].join(streams["b"], "ts").to_pylist())
    assert run(prepare, {"a": [{"ts": 1, "x": 2}], "b": [{"ts": 1, "y": 3}]}) == {
        "ts": [1],
        "x": [2],
        "y": [3],
    }


def test_a_failed_call_leaves_every_state_as_it_was():
    prepare = Detector("v", time="ts", preprocess=[Changes("v", key=None), Numbering()])
    prepare.learn({"ts": [1], "v": ["a"]})
    before = prepare.to_bytes()
    with pytest.raises(ZeroDivisionError, match="Raised by Numbering in preprocess"):
        prepare.learn({"ts": [2], "v": ["b"], "fail": [True]})
    assert prepare.to_bytes() == before
    with pytest.raises(LateError):
        prepare.learn({"ts": [0], "v": ["b"]})
    assert prepare.to_bytes() == before


def test_state_is_restored_into_the_same_kinds_of_step():
    prepare = Detector("v", time="ts", preprocess=[Changes("v", key=None), Numbering()])
    run(prepare, {"ts": [1], "v": ["a"]})
    again = ettflow.loads(prepare.to_bytes(), preprocess=[Changes("v", key=None), Numbering()])
    assert run(again, {"ts": [2, 3], "v": ["a", "b"]}) == {"ts": [3], "v": ["b"], "n": [1]}
    with pytest.raises(ModelFileError, match="changes"):
        ettflow.loads(prepare.to_bytes(), preprocess=[Numbering()])


def test_two_preprocessors_share_no_built_in_step():
    steps = [Changes("v", key=None)]
    for prepare in (preprocessor(steps), preprocessor(steps)):
        assert run(prepare, {"ts": [1], "v": ["a"]})["v"] == ["a"]


def test_built_in_steps_come_back_from_their_configuration():
    steps = [Lookup("id", {"a": "hall"}, into="room"), Keep("room", "hall"), Carry("v", key="room")]
    again = Detector.from_dict(Detector("v", "room", "ts", preprocess=steps).to_dict())
    assert run(again, {"ts": [1, 2, 3], "id": list("aba"), "v": [1, 2, None]})["v"] == [1, 1]
    assert (again.columns(False).names, again.writes) == (("id", "v", "ts"), ["room", "v"])


def test_silent_keys_are_forgotten_by_the_time_of_their_last_slice():
    prepare = preprocessor([Changes("v", key="id")])
    run(prepare, {"ts": [1, 2], "id": ["a", "b"], "v": [0, 0]})
    run(prepare, {"ts": [50], "id": ["b"], "v": [0]})
    prepare.forget(10)
    assert run(prepare, {"ts": [60, 60], "id": ["a", "b"], "v": [0, 0]})["id"] == ["a"]


def test_mistakes_are_named():
    with pytest.raises(OptionError, match="a callable or a list of steps"):
        preprocessor("changes")
    with pytest.raises(OptionError, match="a step must be a callable"):
        preprocessor(["changes"])
    with pytest.raises(DataError, match="in preprocess must give a table"):
        run(preprocessor([lambda table: None]), {"ts": [1]})


@pytest.mark.parametrize("data", [{}, [], {"a": pa.table({})}])
def test_no_data_at_all_reaches_no_step_or_callable(data):
    for preprocess in (lambda streams: streams["b"], [Keep("v", 1), Changes("v", key="id")]):
        assert run(preprocessor(preprocess), data) == {}
