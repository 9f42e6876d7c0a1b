import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from ettflow import Bins, DataError, Detector, Joined, OptionError
from ettflow.shaping.kinds import revived

TABLE = pa.table({"state": ["a|b", "c", None], "heat": [20.0, 95.5, 50.0]})
HEAT = Bins("heat", edges=[80], names=["cool", "hot"])


@pytest.mark.parametrize(
    ("options", "values", "symbols"),
    [
        ({"count": 10, "min": 0, "max": 1}, [-1, 0, 0.3, 0.6, 0.7, 1, np.inf], "1 1 4 7 8 10 10"),
        ({"count": 4, "min": 0.1, "max": 0.5}, [0.2, 0.3, 0.39], "2 3 3"),
        ({"count": 1, "min": 0, "max": 1}, [-5, 5], "1 1"),
        ({"min": 0, "max": 10, "names": ["low", "high"]}, [4, 5], "low high"),
        ({"edges": [1, 2], "names": ["out", "in", "out"]}, [0, 1, 2], "out in out"),
        ({"edges": np.array([0, 5, 10]), "names": [10, 20]}, [-1, 5, 11], "10 20 20"),
        ({"edges": [20.5]}, ["20", " 20.5 ", "1e3", "", "nan", None], "1 2 2 None None None"),
        ({"edges": [1]}, pa.array([np.nan, None, 2]), "None None 2"),
        ({"edges": [1]}, pl.Series(["0", "3"], dtype=pl.Categorical), "1 2"),
        ({"edges": [1]}, [2**63 - 1], "2"),
        ({"edges": [1]}, [None], "None"),
        ({"edges": [1]}, [], ""),
    ],
)
def test_bins(options, values, symbols):
    bins = Bins("v", **options)
    for classifier in (bins, revived(json.loads(json.dumps(bins.config())))):
        assert [str(symbol) for symbol in classifier({"v": values}).to_pylist()] == symbols.split()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "either count, min and max, or edges"),
        ({"count": 3, "edges": [1]}, "either"),
        ({"count": 10**9, "min": 0, "max": 1}, "1 to 100,000"),
        ({"count": 2, "min": 1, "max": 1}, "min must be below max"),
        ({"count": 2, "min": 0, "max": np.inf}, "max must be a finite number"),
        ({"edges": [2, 1]}, "rising"),
        ({"edges": "high"}, "edges must be a finite number"),
        ({"edges": [1, 2], "names": ["a", "b"]}, "must hold 3 names"),
    ],
)
def test_bad_bins_are_named(options, message):
    with pytest.raises(OptionError, match=message):
        Bins("v", **options)


@pytest.mark.parametrize(
    ("values", "message"), [(["1", "20,5"], "row 1: '20,5' is not"), ([[1]], "is a list")]
)
def test_what_is_not_a_number_is_named(values, message):
    with pytest.raises(DataError, match=message):
        Bins("v", edges=[1])({"v": values})


@pytest.mark.parametrize(
    ("symbol", "symbols"),
    [
        ("heat", ["20", "95.5", "50"]),
        (["state", HEAT], ["a\\|b|cool", "c|hot", None]),
        (Joined(["state", "heat"], " at "), ["a|b at 20", "c at 95.5", None]),
    ],
)
def test_built_in_classifiers_come_back_from_their_configuration(symbol, symbols):
    classifier = Joined([symbol])
    for again in (
        revived(json.loads(json.dumps(classifier.config()))),
        pickle.loads(pickle.dumps(classifier)),
    ):
        assert again == classifier
        assert again(TABLE).to_pylist() == symbols


@pytest.mark.parametrize("form", [list, iter, np.array, pd.Series, pl.Series, pa.array])
def test_a_callable_may_give_any_kind_of_column(form):
    classifier = Joined([lambda table: form([1.0, 2.5, float("nan")])])
    assert classifier(TABLE).to_pylist() == ["1", "2.5", None]


@pytest.mark.parametrize(
    ("result", "message"),
    [(["a"], "1 symbols for 3 rows"), ("abc", "not a str"), (None, "NoneType"), (TABLE, "not a Table")],
)
def test_a_callable_that_gives_no_column_is_named(result, message):
    with pytest.raises(DataError, match=message):
        Detector(lambda table: result).learn(TABLE)


def test_a_callable_raises_its_own_exception_with_context():
    with pytest.raises(KeyError, match=r"Raised by .* as a classifier"):
        Detector(lambda table: table["absent"]).learn(TABLE)
