"""From a configuration, as the core spells it, to the object that it describes."""

from collections.abc import Mapping
from typing import Any

from ettflow.shaping.classifiers import Bins, Joined, TimeOfDay
from ettflow.shaping.signals import Forecast, Outlier, PredicateWindow, Regression
from ettflow.shaping.steps import Carry, Changes, Keep, Lookup, Pattern, Pivot, Runs, Template, Unpivot

_CLASSES = (
    Bins,
    Joined,
    Keep,
    Changes,
    Lookup,
    Carry,
    Regression,
    Forecast,
    Outlier,
    PredicateWindow,
    TimeOfDay,
    Pattern,
    Pivot,
    Unpivot,
    Runs,
    Template,
)
_KINDS = {each.kind: each for each in _CLASSES}


def revived(config: Any) -> Any:
    """A classifier, a step or a list of steps. A column's name or a callable is itself."""
    if isinstance(config, list):
        return list(map(revived, config))
    if isinstance(config, Mapping) and config.get("type") in _KINDS:
        return _KINDS[config["type"]].from_config(config)
    return config
