"""Built-in steps for `preprocess`: each turns a table into a table, and is saved with its model."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ettflow.cells import quoted
from ettflow.classifiers import configured
from ettflow.errors import OptionError
from ettflow.steps.base import Step
from ettflow.steps.latest import Carry, Changes
from ettflow.steps.stateless import Keep, Lookup

__all__ = ["Carry", "Changes", "Keep", "Lookup", "Step", "build", "is_built_in"]


def build(config: Mapping[str, Any], folder: Path | None = None) -> Step:
    """The built-in step that `config` describes, as in model files and the daemon's configuration.

    A lookup's table may be the name of a file only if `folder` says where, so a model file reads no other.

    >>> build({"type": "keep", "column": "state", "values": ["on", "off"]})
    Keep(column='state', values=['on', 'off'])
    """
    if not isinstance(config, Mapping):
        raise OptionError(f"a step must be a table of its type and options, not {quoted(config)}")
    table = config.get("table")
    if isinstance(table, str) and folder is not None:
        config = {**config, "table": folder / table}
    elif isinstance(table, str) or (isinstance(table, list) and any(isinstance(row, str) for row in table)):
        raise OptionError(f"a lookup's table must be written out here, not named: {quoted(table)}")
    return configured(config, _kinds(), "step")


def is_built_in(step: object) -> bool:
    """Whether it is one of ours, and not a user's subclass or callable."""
    return type(step) in _kinds().values()


def _kinds() -> dict[str, type[Step]]:
    from ettflow.signals import Forecast, Outlier, PredicateWindow, Regression  # which build on this package

    kinds = (Keep, Changes, Lookup, Carry, Regression, Forecast, Outlier, PredicateWindow)
    return {step.kind: step for step in kinds}
