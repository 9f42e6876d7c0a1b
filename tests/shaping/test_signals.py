import json
import pickle
import runpy
import sys
from datetime import timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from project import ROOT
from statsmodels.regression.linear_model import OLS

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
from ettflow.shaping.kinds import revived
from ettflow.signals import Forecast, Outlier, PredicateWindow, Regression

EPOCH = 1_700_000_000


def near(numbers, rel=1e-6):
    return [None if number is None else pytest.approx(number, rel=rel) for number in numbers]


def reference_fit(y, x, confidence=0.95):
    """statsmodels' fit, with x measured from its first point so that the reference itself is accurate."""
    fit = OLS(y, np.column_stack([np.ones(len(y)), x - x[0]])).fit()
    test = fit.t_test(np.vstack([[1, *-x[0]], np.eye(x.shape[1] + 1)[1:]]))
    betas = np.where(test.pvalue <= 1 - confidence, test.effect, 0)
    return [np.sqrt(fit.mse_resid), *betas], lambda at: fit.params @ [1, *(at - x[0])]


@pytest.mark.parametrize("seed", range(12))
def test_fits_agree_with_statsmodels(seed):
    rng = np.random.default_rng(seed)
    count, regressors = 45, int(rng.integers(1, 4))
    x = rng.normal(size=(count, regressors))
    x[:, 0] = rng.choice([0, EPOCH]) + np.cumsum(rng.uniform(1, 60, count))
    y = (
        5
        + (x - x[0]) @ (rng.normal(size=regressors) * rng.choice([0, 1], regressors))
        + rng.normal(size=count)
    )
    names = [f"x{at}" for at in range(regressors)]
    options = {
        "window": int(rng.choice([6, 17, 10**9])),
        "interval": int(rng.choice([1, 3])),
        "confidence": rng.uniform(0.5, 0.99),
    }
    table = pa.table({"y": y, **dict(zip(names, x.T, strict=True))})
    forecasts = Forecast("y", names, ahead=[2] * regressors, **options)(table).to_pylist()
    outliers = Outlier("y", names, range=1.5, **options)(table)["outlier"].to_pylist()
    fits = iter(Regression("y", names, **options)(table).to_pylist())

    results, predict = [None] * (regressors + 2), None
    for row in range(count):
        assert outliers[row] == (predict is not None and abs(y[row] - predict(x[row])) > 1.5 * results[0])
        if (row + 1) % options["interval"] == 0:
            window = slice(max(0, row + 1 - options["window"]), row + 1)
            if row > regressors:
                results, predict = reference_fit(y[window], x[window], options["confidence"])
            assert list(next(fits).values())[regressors + 1 :] == near(results)
        expected = [*results, predict and predict(x[row] + 2)]
        assert list(forecasts[row].values())[regressors + 1 :] == near(expected)
    assert next(fits, None) is None


def test_results_are_accurate_after_ten_million_events():
    count, window, rng = 1_000_000, 50, np.random.default_rng(0)
    sliding = Regression("y", "x", window=window, interval=count)
    growing = Regression("y", "x", interval=count)
    spread = PredicateWindow(
        "y", duration="50s", time="x", condition="x % 1000000 == 999999", statistics="std"
    )
    for start in range(0, 10 * count, count):
        x = EPOCH + start + np.arange(count)
        table = pa.table({"x": x, "y": 3.0 * x + rng.normal(0, 0.5, count)})
        slid, grown, spreads = sliding(table), growing(table), spread(table)
    y = table["y"].to_numpy()[-window:]
    expected, _ = reference_fit(y - y[0], x[-window:, None])
    assert [slid["stderr"][0].as_py(), slid["beta1"][0].as_py()] == pytest.approx(expected[::2], rel=1e-6)
    assert spreads["y_std"][0].as_py() == pytest.approx(np.std(y - y[0], ddof=1), rel=1e-9)
    assert grown["stderr"][0].as_py() == pytest.approx(0.5, rel=1e-3)
    assert len(growing.snapshot()) < 20_000


def test_a_huge_value_leaves_no_trace_once_it_has_left():
    rng = np.random.default_rng(2)
    y = rng.normal(20, 0.1, 40)
    spoiled = {"t": np.arange(40), "y": np.where(np.arange(40) == 3, 1e300, y)}
    for step, column in [
        (lambda: Regression("y", "t", window=8), "stderr"),
        (lambda: PredicateWindow("y", duration="8s", time="t", statistics="std"), "y_std"),
    ]:
        clean = step()({"t": np.arange(40), "y": y})[column][11:].to_pylist()
        assert step()(spoiled)[column][11:].to_pylist() == pytest.approx(clean, rel=1e-9)


@pytest.mark.parametrize("column", ["x", "y"])
@pytest.mark.parametrize("huge", [1e300, -1.3e154])
def test_a_value_too_large_to_square_joins_nothing(column, huge):
    good = {"x": [0.0, 1, 2, 3, 4, 5], "y": [1.0, 2.2, 2.9, 4.1, 5.0, 6.2]}
    spoiled = {name: [huge if name == column else 1.0] * 2 + values for name, values in good.items()}
    found = Outlier("y", "x")(pa.table(spoiled))["beta1"].to_pylist()
    assert found == [None, None, *Outlier("y", "x")(pa.table(good))["beta1"].to_pylist()]
    assert found[-1] == pytest.approx(1, abs=0.05)


def test_nan_infinity_and_null_join_nothing():
    good = {"x": [0, 1, 2, 3, 4, 5], "y": [1.0, 2.2, 2.9, 4.1, 5.0, 6.2]}
    mixed = pa.table(
        {"x": [0, 1, 9, 2, 3, np.inf, 4, 9, 5], "y": [1.0, 2.2, np.nan, 2.9, 4.1, 0, 5.0, None, 6.2]}
    )
    result = Outlier("y", "x", interval=2, window=4)(mixed)
    assert result["outlier"].null_count == 3
    assert (
        result.filter(result["outlier"].is_valid())["beta1"]
        == Outlier("y", "x", interval=2, window=4)(good)["beta1"]
    )
    window = PredicateWindow("y", duration="9s", time="t", statistics=["count", "mean", "max"])
    last = window(pa.table({"t": [0, 1, 2, 3], "y": [1, np.nan, np.inf, 3]})).to_pylist()[-1]
    assert list(last.values())[2:] == [[1, None, None, 3], 2, 2, 3]


def test_collinear_regressors_give_no_fit():
    x = EPOCH + np.arange(20) * 0.7
    for other in (np.ones(20), 0.1 * x, 3 - 2 * (x - EPOCH)):
        assert Regression("y", ["x", "z"])({"y": np.sin(x), "x": x, "z": other})["stderr"].null_count == 20


def test_an_exact_line_has_no_outliers_until_it_is_left():
    x = EPOCH + np.arange(5000) * 0.1
    for y in (np.full(5000, 20.1), 0.3 * np.arange(5000), x / 3):
        y[-1] += 0.01
        assert np.flatnonzero(Outlier("y", "x", range=2)({"x": x, "y": y})["outlier"]).tolist() == [4999]


@pytest.mark.parametrize("window", [50_000, 10**9])
@pytest.mark.parametrize("slope", [0.7, 2])
def test_a_long_counter_has_no_outliers(slope, window):
    x = np.arange(200_000.0)
    assert not pc.any(Outlier("y", "x", window=window)({"x": x, "y": slope * x})["outlier"]).as_py()


def readings(seed=0, count=300):
    rng = np.random.default_rng(seed)
    times = EPOCH + np.cumsum(rng.integers(0, 3, count))
    values = pa.array(rng.normal(20, 3, count), mask=rng.random(count) < 0.1)
    return pa.table({"k": rng.choice(["a", "b", "c"], count), "t": times, "v": values})


STEPS = [
    lambda: Regression("v", "t", key="k", window=9, interval=2),
    lambda: Forecast("v", "t", key="k", next_x="t + 2 * v"),
    lambda: Outlier("v", "t", range=1, window=20),
    lambda: PredicateWindow(
        "v",
        duration=timedelta(seconds=9),
        time="t",
        key="k",
        condition="v > limit and k != 'c'",
        parameters={"limit": 20},
        statistics=["count", "sum", "mean", "min", "max", "std", "std_population"],
    ),
]


@pytest.mark.parametrize("make", STEPS)
def test_slicing_saving_and_undoing_change_no_row(make):
    table, step, rng, parts = readings(), make(), np.random.default_rng(1), []
    for start in range(0, len(table), 7):
        if rng.random() < 0.3:
            step(table[start:])
            step.undo()
            step.undo()
        parts.append(step(table[start : start + 7]))
        rebuilt = revived(json.loads(json.dumps(step.config())))
        rebuilt.restore(step.snapshot())
        step = [step, step, rebuilt, pickle.loads(pickle.dumps(step))][rng.integers(4)]
    assert pa.concat_tables(parts).to_pylist() == make()(table).to_pylist()


def test_windows_agree_with_a_recount_and_with_rules():
    table = readings()
    found, events = STEPS[3]()(table).to_pylist(), table.to_pylist()
    expected = []
    for at, event in enumerate(events):
        if (event["v"] or 0) > 20 and event["k"] != "c":
            values = [e["v"] for e in events[: at + 1] if e["k"] == event["k"] and event["t"] - e["t"] < 9]
            v = np.array([value for value in values if value is not None])
            expected.append(
                [
                    values,
                    len(v),
                    v.sum(),
                    v.mean(),
                    v.min(),
                    v.max(),
                    v.std(ddof=1) if len(v) > 1 else None,
                    v.std(),
                ]
            )
    rules = Rules(
        """define stream S (k string, v double); partition with (k of S) begin
           from S#window.predicate(9 sec, v > 20 and k != 'c')
           select collect(v) as a, count(v) as b, sum(v) as c, avg(v) as d, min(v) as e, max(v) as f,
                  stdDevSample(v) as g, stdDev(v) as h insert into Out; end"""
    )
    by_rules = rules.process(table, time="t")["Out"].to_pylist()
    assert len(expected) > 50
    for step_row, rule_row, (values, *statistics) in zip(found, by_rules, expected, strict=True):
        for listed, *computed in (list(step_row.values())[3:], list(rule_row.values())[:-1]):
            assert (listed, computed) == (values, near(statistics, 1e-9))


def test_conditions_read_text_as_they_use_it_and_can_be_callables():
    data = {
        "t": [0, 1, 2],
        "v": ["1", "9", "9"],
        "on": ["true", "true", "false"],
        "a": ["x", "y", "z"],
        "b": ["x", "y", "q"],
    }
    for condition in (
        "v > limit and on",
        "a == b and a != 'x'",
        lambda table, limit: pc.equal(table["t"], limit - 4),
    ):
        step = PredicateWindow("v", duration="5s", time="t", condition=condition, parameters={"limit": 5})
        assert step(data)["v_values"].to_pylist() == [[1, 9]]
    with pytest.raises(DataError, match=r"condition .* must give a column"):
        PredicateWindow("v", duration="5s", time="t", condition=lambda table: True)(data)


def test_a_window_orders_a_call_and_refuses_or_retimes_what_is_late():
    step = PredicateWindow("v", duration="2s", time="t", key="k", max_keys=2)
    assert step({"t": [5, 4], "v": [2, 1], "k": ["a", "a"]})["v_values"].to_pylist() == [[1], [1, 2]]
    with pytest.raises(LateError, match="row 0"):
        step({"t": [3, 1], "v": [0, 0], "k": ["a", "b"]})
    with pytest.raises(LimitError, match="max_keys=2"):
        step({"t": [6, 6, 6], "v": [0, 0, 0], "k": ["a", "b", "c"]})
    lenient = revived(step.config() | {"late": "retime"})
    lenient.restore(step.snapshot())
    with pytest.warns(SkippedRowsWarning, match="skipped 2"):
        result = lenient({"t": [3, None, 9], "v": [3, 0, 0], "k": ["a", "a", None]})
    assert (result["v_values"].to_pylist(), lenient.live_keys) == ([[1, 2, 3]], 1)


def test_silent_keys_are_forgotten():
    step = Regression("v", "t", key="k")
    for step.clock, key in [(1, "a"), (5, "b")]:
        step({"k": [key] * 2, "t": [0, 1], "v": [0, 1]})
    assert step.forget(before=3) == 1
    assert step({"k": ["a", "b"], "t": [2, 2], "v": [3, 3]})["stderr"].is_valid().to_pylist() == [False, True]


def test_a_step_is_saved_with_its_detector():
    table = readings().drop_null()
    detector = ettflow.Detector(
        key="k", time="t", symbol="outlier", preprocess=[Outlier("v", "t", key="k", range=1)]
    )
    detector.learn(table[:100])
    symbols = ettflow.loads(detector.to_bytes()).learn(table[100:]).events["symbol"].to_pylist()
    assert (
        symbols == Outlier("v", "t", key="k", range=1)(table)["outlier"][100:].cast(pa.string()).to_pylist()
    )


def test_the_state_of_another_step_is_refused():
    with pytest.raises(ModelFileError, match="window"):
        Regression("v", "t", window=9).restore(Regression("v", "t").snapshot())


@pytest.mark.parametrize(
    ("make", "named"),
    [
        (lambda: Regression("y", "x", window=2), "window"),
        (lambda: Regression("y", "x", interval=0), "interval"),
        (lambda: Regression("y", "x", confidence=95), "confidence"),
        (lambda: Regression("y", "x", confidence=10**400), "confidence"),
        (lambda: Forecast("y", "x", next_x="eventTimestamp()"), "time column"),
        (lambda: Regression("y", []), "values of x"),
        (lambda: Forecast("y", "x"), "ahead or next_x"),
        (lambda: Forecast("y", "x", ahead=float("nan")), "ahead"),
        (lambda: Forecast("y", "x", next_x="x +"), "next_x"),
        (lambda: Outlier("y", "x", range=-1), "range"),
        (lambda: PredicateWindow("v", time="t", duration="0s"), "duration"),
        (lambda: PredicateWindow("v", time="t", duration="1s", statistics="median"), "statistics"),
        (lambda: PredicateWindow("v", time="t", duration="1s", condition="v + 1"), "condition"),
        (lambda: PredicateWindow("v", time="t", duration="1s", parameters={"limit": [1]}), "limit"),
    ],
)
def test_bad_options_are_named(make, named):
    with pytest.raises((OptionError, RuleError), match=named):
        make()


@pytest.mark.parametrize(
    ("file", "days"),
    [(None, {"2026-03-18", "2026-03-31"}), ("machine_temperature.csv", {"2013-12-16", "2014-02-08"})],
)
def test_the_temperature_example(file, days, real_data, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(
        sys, "argv", ["", *([str(real_data(file))] if file else []), "-o", str(tmp_path / "t.png")]
    )
    runpy.run_path(str(ROOT / "examples" / "temperature.py"), run_name="__main__")
    findings = capsys.readouterr().out.splitlines()[:-1]
    assert days <= {line[:10] for line in findings}
    assert len(findings) < 100
    assert (tmp_path / "t.png").read_bytes().startswith(b"\x89PNG")
