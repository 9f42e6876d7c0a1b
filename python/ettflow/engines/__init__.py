"""The two engines, with their results and their files: detectors and written rules."""

from ettflow.engines.decay import Decay
from ettflow.engines.detector import Detector
from ettflow.engines.loading import load, loads
from ettflow.engines.result import Result
from ettflow.engines.rule_result import RuleResult
from ettflow.engines.rules import Rules

__all__ = ["Decay", "Detector", "Result", "RuleResult", "Rules", "load", "loads"]
