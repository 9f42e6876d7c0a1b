"""The section that ranks the slowest steps."""

from collections.abc import Sequence

from ettflow.reports.runs import Runs
from ettflow.reports.sections.parts import bar, listing, name, note
from ettflow.reports.steps import Step
from ettflow.support.markup import Markup, joined, tag
from ettflow.support.wording import duration

_LISTED = 10
# Rare steps would crowd the usual ones out of the list by median. In a small log, none is rare.
_RARE_SHARE, _NEVER_RARE = 0.01, 100
_TIMES = {"Median": "median", "In all": "total", "90% within": "ninth_decile", "Longest": "longest"}


def steps_section(steps: list[Step], runs: Runs) -> Markup:
    if not runs.has_times:
        return note("With no time column, steps have no times.")
    if not steps:
        return note("No run has a second event.")
    moves, span = [step for step in steps if step.after != step.symbol], "one event to the next"
    if runs.are_endless and moves:  # their times already hold those of the repeats
        steps, span = moves, "the first event of a symbol to the first of the next"
    least = min(_NEVER_RARE, int(_RARE_SHARE * max((step.count for step in moves), default=0)))
    rare = f" Steps that were taken fewer than {least} times are only in the second list."
    return joined(
        note(f"A step lasts from {span}, by the clock.", rare if least > 1 else None),
        tag("h3", "Longest each time"),
        _ranking([step for step in steps if step.count >= least], "median", runs),
        tag("h3", "Most time in all"),
        _ranking(steps, "total", runs),
    )


def _ranking(steps: list[Step], by: str, runs: Runs) -> Markup:
    listed = sorted(steps, key=lambda step: -getattr(step, by))[:_LISTED]

    def times(measure: str) -> list[str]:
        values = [getattr(step, measure) for step in listed]
        return [bar(each, values[0], duration(each)) if measure == by else duration(each) for each in values]

    columns: dict[str, Sequence[str]] = {
        "Step": [joined(name(step.after), " → ", name(step.symbol)) for step in listed],
        "Count": [f"{step.count:,}" for step in listed],
        **{heading: times(measure) for heading, measure in _TIMES.items()},
        "Longest in": [name(step.longest_key) for step in listed] if runs.has_keys else [],
    }
    return listing(columns, words=("Step", "Longest in"))
