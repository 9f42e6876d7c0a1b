"""Patterns and sequences, written in Siddhi's language."""

from ettflow.rules.engine import Rules
from ettflow.rules.result import TIME_COLUMN, RuleResult

__all__ = ["TIME_COLUMN", "RuleResult", "Rules"]
