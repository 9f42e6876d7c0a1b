"""The recent past of some signals, at each event that meets a condition."""

import warnings
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ettflow import tables
from ettflow._core.rules import Signal
from ettflow.cells import quoted
from ettflow.checks import one_of
from ettflow.classifiers import column_name, name_of
from ettflow.errors import DataError, LateError, OptionError, SkippedRowsWarning
from ettflow.rules.casting import cast, one_array
from ettflow.rules.options import MAX_KEYS, Late, too_late
from ettflow.signals.base import Expression, Parameters, SignalStep, checked_parameters, numbers
from ettflow.steps.base import Names, column_names
from ettflow.times import TimeReader, duration_nanos
from ettflow.values import to_array

STATISTICS = ("count", "sum", "mean", "min", "max", "std", "std_population")


class PredicateWindow(SignalStep):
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

    def __init__(
        self,
        signals: Names,
        *,
        duration: timedelta | str,
        time: str,
        condition: str | Callable[..., Any] | None = None,
        parameters: Parameters | None = None,
        statistics: str | Sequence[str] = (),
        values: bool = True,
        key: Names | None = None,
        late: Late = "raise",
        time_unit: str = "s",
        time_format: str | None = None,
        timezone: str = "UTC",
        max_keys: int = MAX_KEYS,
    ) -> None:
        super().__init__(key, max_keys)
        self.signals, self.time = column_names(signals, "signals"), column_name(time, "time")
        self.statistics = tuple(statistics) if isinstance(statistics, list | tuple) else (statistics,)
        for statistic in self.statistics:
            one_of(statistic, "statistics", *STATISTICS)
        one_of(late, "late", "raise", "retime")
        if not isinstance(values, bool):
            raise OptionError(f"values must be true or false, not {quoted(values)}")
        if not self.signals or not (values or self.statistics):
            raise OptionError("a predicate window needs signals, and either their values or statistics")
        self._nanos = duration_nanos(duration, "duration")
        if not self._nanos:
            raise OptionError("duration must be above zero")
        self._duration = duration if isinstance(duration, str) else f"{self._nanos}ns"
        self._reader, self._late, self._values = TimeReader(time_unit, time_format, timezone), late, values
        self.condition, self._parameters = condition, checked_parameters(parameters)
        self._expression = None
        if condition is not None and not callable(condition):
            self._expression = Expression(condition, self._parameters, "condition", is_condition=True)
        results = dict.fromkeys(("values",) * values + self.statistics)
        wanted = [(str(result), number) for number in range(len(self.signals)) for result in results]
        self._signal = Signal.predicate_window(self._nanos, wanted, late == "retime", self.max_keys)
        named = self._expression.reads if self._expression else ()
        self.reads = tuple(dict.fromkeys((*self.key, self.time, *self.signals, *named)))
        self.writes = tuple(f"{self.signals[number]}_{result}" for result, number in wanted)

    @property
    def ids(self) -> tuple[str, ...]:
        return (*self.key, *(self._expression.ids if self._expression else ()))

    def options(self) -> dict[str, Any]:
        """The constructor's arguments: JSON data, unless the condition is a callable."""
        return {
            "signals": list(self.signals),
            "duration": self._duration,
            "time": self.time,
            "condition": self.condition,
            "parameters": dict(self._parameters),
            "statistics": list(self.statistics),
            "values": self._values,
            "key": list(self.key),
            "late": self._late,
            "time_unit": self._reader.unit,
            "time_format": self._reader.format,
            "timezone": self._reader.timezone,
            "max_keys": self.max_keys,
        }

    def _shape(self) -> dict[str, Any]:
        return {"duration": self._nanos, "results": list(self.writes)}

    def _transform(self, table: pa.Table) -> pa.Table:
        times = one_array(self._reader.nanos(tables.column(table, self.time), self.time))
        keys = self._keys(table)
        inputs = [times, self._holds(table), *(numbers(table, name) for name in self.signals)]
        if times.null_count or (keys is not None and keys.null_count):
            lacking = times.is_null() if keys is None else pc.or_(times.is_null(), keys.is_null())
            message = (
                f"a predicate window skipped {lacking.true_count:,} of the rows, for lack of a time or a key"
            )
            warnings.warn(message, SkippedRowsWarning, stacklevel=4)
        order = None if _is_sorted(times) else pc.sort_indices(times)
        if order is not None:
            table, inputs = table.take(order), [column.take(order) for column in inputs]
            keys = None if keys is None else keys.take(order)
        try:
            return self._extended(table, keys, inputs)
        except LateError as error:
            _, row, time, reached = error.args
            raise LateError(too_late(row if order is None else order[row].as_py(), time, reached)) from None

    def _holds(self, table: pa.Table) -> pa.Array:
        if self._expression is not None:
            return self._expression(table)
        if not callable(self.condition):
            return pa.repeat(True, len(table))
        name = f"the condition {name_of(self.condition)}"
        result = self.condition(table, **self._parameters)
        if isinstance(result, str) or not hasattr(result, "__len__") or len(result) != len(table):
            raise DataError(f"{name} must give a boolean for each of {len(table)} rows, not {quoted(result)}")
        return cast(to_array(result), pa.bool_(), name)


def _is_sorted(times: pa.Array) -> bool:
    nanos = (times.drop_null() if times.null_count else times).to_numpy()
    return not (nanos[1:] < nanos[:-1]).any()
