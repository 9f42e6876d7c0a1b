"""The two engines, with their results and their files: detectors and written rules, which may be mined."""

from ettflow.engines.decay import Decay
from ettflow.engines.detector import Detector
from ettflow.engines.found import Found
from ettflow.engines.loading import load, loads
from ettflow.engines.mining import mine
from ettflow.engines.result import Result
from ettflow.engines.rule_result import RuleResult
from ettflow.engines.rules import Rules

__all__ = ["Decay", "Detector", "Found", "Result", "RuleResult", "Rules", "load", "loads", "mine"]
