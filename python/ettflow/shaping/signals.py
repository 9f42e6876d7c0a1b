"""The steps that work on numbers."""

from typing import Any

from ettflow.shaping.steps import Names, Step


class _LeastSquares(Step):
    def __init__(self, y: str, x: Names, **options: Any) -> None:
        super().__init__(y=y, x=x, **options)


class Regression(_LeastSquares):
    """Fits `y` to one or more `x` by least squares, and adds `stderr`, `beta0` (the intercept), `beta1`...

    A beta that is not significant is reported as 0. The results are null until there are more points than
    betas, while the x are collinear, and for a row with no y, x or key. NaN and infinity count as null.

    >>> line = Regression("litres", "minute", window=100)
    >>> fits = line({"minute": [0, 1, 2, 3], "litres": [50.0, 48.1, 45.9, 44.0]})
    >>> [beta and round(beta, 2) for beta in fits["beta1"].to_pylist()]
    [None, None, -2.05, -2.02]

    Args:
        y: The column to explain.
        x: The column or columns that explain it. A timestamp counts in seconds since 1970.
        key: The column or columns for each of whose values there is a separate model.
        interval: A fit is made at every so many events of a key, and only those give a row.
        window: How many of a key's latest events are fitted.
        confidence: That of the two-sided t-test of each beta.
        max_keys: The most keys that it may hold.
    """

    kind = "regression"


class Forecast(_LeastSquares):
    """As `Regression`, with a row for every event, and `forecastY`: the latest fit's value further on.

    It extends a straight line, so it does badly on a signal that turns within the window.

    >>> tank = Forecast("litres", "minute", ahead=10)
    >>> forecasts = tank({"minute": [0, 1, 2], "litres": [50, 48, 46]})["forecastY"]
    >>> [litres and round(litres, 6) for litres in forecasts.to_pylist()]
    [None, None, 26.0]

    Args:
        ahead: How far beyond the row's x to look, or one such number for each x.
        next_x: In place of `ahead`, an expression for where to look, such as "minute + lead_time", or
            one for each x.
    """

    kind = "forecast"


class Outlier(_LeastSquares):
    """As `Regression`, with a row for every event, and `outlier`: whether y is far from the fit before it.

    An outlier joins the window like any event, and widens the band until it leaves. A fit to only a few
    points is often too narrow, so expect some false outliers among the first events of a key.

    >>> spikes = Outlier("celsius", "second", range=4)
    >>> readings = {"second": [0, 1, 2, 3, 4, 5], "celsius": [20.1, 19.8, 20.2, 19.9, 27.0, 20.0]}
    >>> spikes(readings)["outlier"].to_pylist()
    [False, False, False, False, True, False]

    Args:
        range: How many times `stderr` counts as far.
    """

    kind = "outlier"


class PredicateWindow(Step):
    """Keeps the rows at which a condition holds, and adds to each what the signals did just before.

    A row's window is its key's events less than `duration` before it, itself included. For a signal `rpm`
    it adds the list `rpm_values`, and `rpm_mean` and so on for the statistics asked for. Those skip
    nulls, NaN and infinity. A call's rows are taken, and given back, in time order.

    >>> spikes = PredicateWindow(
    ...     "rpm", duration="3s", time="ts", condition="rpm > limit", parameters={"limit": 400},
    ...     statistics=["mean"],
    ... )
    >>> spikes({"ts": [0, 1, 2, 3, 4], "rpm": [100, 100, 200, 600, 300]}).to_pylist()
    [{'ts': 3, 'rpm': 600, 'rpm_values': [100.0, 200.0, 600.0], 'rpm_mean': 300.0}]

    Args:
        signals: The column or columns of numbers to keep.
        duration: The length of the window.
        time: The column that holds each event's time. `time_unit`, `time_format` and `timezone` say how
            to read it, as for a `Detector`.
        condition: An expression over columns and parameters, or a callable from a slice's table to a
            column of booleans. With none, every row gives a result.
        parameters: Constants that the expression can name, or keyword arguments for the callable.
        statistics: Any of "count", "sum", "mean", "min", "max", "std" (of a sample) and "std_population".
        values: Whether to give the lists. Each is as long as its window, so turn them off if many rows
            meet the condition and the statistics are enough.
        key: The column or columns for each of whose values there is a separate window.
        late: For an event before its key's latest, "raise" a `LateError`, or "retime" it to that time.
        max_keys: The most keys that it may hold.
    """

    kind = "predicate_window"

    def __init__(self, signals: Names, **options: Any) -> None:
        super().__init__(signals=signals, **options)
