"""Least squares over the latest events of each key."""

from collections.abc import Sequence
from typing import Any, ClassVar

import pyarrow as pa
import pyarrow.compute as pc

from ettflow._core.rules import Signal
from ettflow.checks import finite, whole_number
from ettflow.classifiers import column_name
from ettflow.errors import OptionError
from ettflow.rules.options import MAX_KEYS
from ettflow.signals.base import Expression, SignalStep, numbers
from ettflow.steps.base import Names, column_names

WINDOW = 1_000_000_000
CONFIDENCE = 0.95


class _LeastSquares(SignalStep):
    _answer: ClassVar[tuple[str, ...]] = ()

    def __init__(
        self,
        y: str,
        x: Names,
        *,
        key: Names | None = None,
        interval: int = 1,
        window: int = WINDOW,
        confidence: float = CONFIDENCE,
        max_keys: int = MAX_KEYS,
    ) -> None:
        super().__init__(key, max_keys)
        self.y, self.x = column_name(y, "y"), column_names(x, "x")
        self.interval, self.window = (
            whole_number(interval, "interval", 1, 10**18),
            whole_number(window, "window", 1, 10**18),
        )
        self.confidence = finite(confidence, "confidence")
        self._signal = Signal.regression(
            self.kind, len(self.x), self.interval, self.window, self.confidence, self.max_keys
        )
        self.reads = tuple(dict.fromkeys((*self.key, self.y, *self.x)))
        self.writes = ("stderr", *(f"beta{at}" for at in range(len(self.x) + 1)), *self._answer)

    def options(self) -> dict[str, Any]:
        fit = {"interval": self.interval, "window": self.window, "confidence": self.confidence}
        return {"y": self.y, "x": list(self.x), "key": list(self.key), **fit, "max_keys": self.max_keys}

    def _shape(self) -> dict[str, Any]:
        return {"regressors": len(self.x), "window": self.window}

    def _transform(self, table: pa.Table) -> pa.Table:
        y, *x = (numbers(table, name) for name in (self.y, *self.x))
        return self._extended(table, self._keys(table), [*self._question(table, x), y, *x])

    def _question(self, table: pa.Table, x: list[pa.Array]) -> list[pa.Array]:
        """The arguments that come before y."""
        return []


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
    _answer = ("forecastY",)

    def __init__(
        self,
        y: str,
        x: Names,
        *,
        ahead: float | Sequence[float] | None = None,
        next_x: str | Sequence[str] | None = None,
        key: Names | None = None,
        interval: int = 1,
        window: int = WINDOW,
        confidence: float = CONFIDENCE,
        max_keys: int = MAX_KEYS,
    ) -> None:
        super().__init__(
            y, x, key=key, interval=interval, window=window, confidence=confidence, max_keys=max_keys
        )
        if (ahead is None) == (next_x is None):
            raise OptionError("a forecast needs either ahead or next_x")
        self._ahead = [finite(distance, "ahead") for distance in self._for_each_x(ahead, "ahead")]
        self._next_x = self._for_each_x(next_x, "next_x")
        self._places = [Expression(text, {}, "next_x", is_condition=False) for text in self._next_x]
        self.reads = tuple(
            dict.fromkeys((*self.reads, *(name for place in self._places for name in place.reads)))
        )

    def options(self) -> dict[str, Any]:
        return super().options() | (
            {"ahead": list(self._ahead)} if self._ahead else {"next_x": list(self._next_x)}
        )

    def _for_each_x(self, given: Any, option: str) -> list[Any]:
        if given is None:
            return []
        listed = list(given) if isinstance(given, list | tuple) else [given]
        if len(listed) != len(self.x):
            raise OptionError(f"{option} needs one value for each x: {len(self.x)}, not {len(listed)}")
        return listed

    def _question(self, table: pa.Table, x: list[pa.Array]) -> list[pa.Array]:
        return [place(table) for place in self._places] or list(map(pc.add, x, self._ahead))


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
    _answer = ("outlier",)

    def __init__(
        self,
        y: str,
        x: Names,
        *,
        range: float = 3,
        key: Names | None = None,
        interval: int = 1,
        window: int = WINDOW,
        confidence: float = CONFIDENCE,
        max_keys: int = MAX_KEYS,
    ) -> None:
        super().__init__(
            y, x, key=key, interval=interval, window=window, confidence=confidence, max_keys=max_keys
        )
        self.range = finite(range, "range")
        if self.range < 0:
            raise OptionError(f"range must be 0 or more, not {range}")

    def options(self) -> dict[str, Any]:
        return super().options() | {"range": self.range}

    def _question(self, table: pa.Table, x: list[pa.Array]) -> list[pa.Array]:
        return [pa.repeat(self.range, len(table))]
