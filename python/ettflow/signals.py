"""From numbers towards symbols: regression, forecasts, outliers and predicate windows.

Each is a step from a table to a table that keeps its state between calls. Call it alone, list it in a
detector's `preprocess`, or name its `kind` in the daemon's configuration.
"""

from ettflow.shaping.signals import Forecast, Outlier, PredicateWindow, Regression

__all__ = ["Forecast", "Outlier", "PredicateWindow", "Regression"]
