"""A log's process, variants, slowest steps and findings, as one page."""

from ettflow.reports.page import Report
from ettflow.reports.study import Study, report

__all__ = ["Report", "Study", "report"]
