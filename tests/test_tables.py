import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from ettflow import DataError, Detector, Joined
from ettflow.data.arrays import as_names, selectable
from ettflow.data.frames import to_array
from ettflow.tables import Columns, to_streams, to_table

EVENTS = {"device": ["a", "b"], "ts": [1, 2]}
NAMED = Columns(text=("device",), times=("ts",))
FORMS = [
    EVENTS,
    {"device": pl.Series(["a", "b"]), "ts": np.array([1, 2])},
    {"device": pd.Series(["a", "b"]), "ts": range(1, 3)},
    [{"device": "a", "ts": 1}, {"ts": 2, "device": "b"}],
    pa.table(EVENTS),
    pa.record_batch(EVENTS),
    pd.DataFrame(EVENTS),
    pd.DataFrame(EVENTS).set_index("ts"),
    pl.DataFrame(EVENTS),
]


@pytest.mark.parametrize("columns", [NAMED, Columns()])
@pytest.mark.parametrize("data", FORMS)
def test_every_form_alone_and_as_a_stream(data, columns):
    assert to_streams(data, columns)[""].to_pydict() == EVENTS
    streams = to_streams({"one": data, "none": []}, columns)
    assert streams["one"].to_pydict() == EVENTS
    assert len(streams["none"]) == 0


def test_a_reader_is_a_table():
    assert to_table(pa.table(EVENTS).to_reader()).to_pydict() == EVENTS


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (5, "not int"),
        ([{"ts": 1}, 2], "row 1 is 2"),
        ({"device": "a", "ts": 1}, "one event"),
        ({"device": ["a"], "ts": [1, 2]}, "'ts' has 2 values"),
        (pa.chunked_array([[1]]), "cannot be read as a table"),
        ({"a": EVENTS, "b": EVENTS}, "one table"),
    ],
)
def test_what_is_no_table(data, message):
    with pytest.raises(DataError, match=message):
        to_table(data, NAMED)


def test_a_missing_column_lists_those_present():
    with pytest.raises(DataError, match="no column 'state'; the columns are 'device', 'ts'"):
        Detector("state").learn(EVENTS)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([5, 5.0, "5", "007", None, float("nan"), True], ["5", "5", "5", "007", None, None, "true"]),
        ([1.5, True], ["1.5", "true"]),
        ([123456789012.0, -0.0, 0.1], ["123456789012", "0", "0.1"]),
        ([2**60 + 1, 0.5], [str(2**60 + 1), "0.5"]),
        ([2**60 + 1, float("nan")], [str(2**60 + 1), None]),
        ([2**70], [str(2**70)]),
        ([Decimal("50.00"), Decimal("0.50"), Decimal(0)], ["50", "0.5", "0"]),
        ([uuid.UUID(int=1), None], [str(uuid.UUID(int=1)), None]),
        (pa.array([0.1, float("nan")], pa.float32()), ["0.1", None]),
        (pd.Series(["a", np.nan, pd.NA], dtype=object), ["a", None, None]),
        (pd.Series([1, None], dtype="Int64"), ["1", None]),
        (pd.Series([5.0, None], dtype="category"), ["5", None]),
        (pd.Series([1, "x", None], dtype="category"), ["1", "x", None]),
    ],
)
def test_as_names(values, expected):
    assert as_names(to_array(values), "id").to_pylist() == expected


@pytest.mark.parametrize("values", [[None, [1]], [b"ok", b"\xff"]])
def test_what_is_no_text(values):
    with pytest.raises(DataError, match="column 'id', row 1"):
        as_names(pa.array(values), "id")


def test_polars_strings_can_be_joined_and_taken():
    frame = pl.DataFrame(
        {"a": ["x\\", None], "b": pl.Series(["y", "z"], dtype=pl.Categorical), "c": [["p"], []]}
    )
    table = to_table(frame)
    assert Joined(["a", "b"])(table).to_pylist() == ["x\\\\|y", None]
    assert selectable(table).take([1]).to_pylist() == [{"a": None, "b": "z", "c": []}]


@pytest.mark.parametrize(
    ("offsets", "text"),
    [([0, 1, 2], b"a\xff"), ([0, 1, 2], "é".encode()), ([0, 9, 2], b"ab")],
    ids=["no UTF-8", "a split character", "an offset beyond the end"],
)
def test_a_broken_column_is_refused_before_it_is_read(offsets, text):
    buffers = [None, pa.array(offsets, pa.int32()).buffers()[1], pa.py_buffer(text)]
    broken = pa.table({"state": pa.Array.from_buffers(pa.string(), 2, buffers)})
    with pytest.raises(DataError, match="this table cannot be read"):
        Detector(symbol="state").learn(broken)
