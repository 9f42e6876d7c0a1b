"""A chart of findings over time."""

from collections import Counter
from collections.abc import Collection
from datetime import datetime, timedelta
from itertools import count, pairwise

import numpy as np

from ettflow.reports.findings import Findings
from ettflow.reports.sections.parts import Clock
from ettflow.support.markup import Markup, tag
from ettflow.support.wording import counted

_MOST_BARS, _MOST_LABELS = 80, 7
_MINUTE, _HOUR, _DAY, _MONTH = 60, 3600, 86_400, 31 * 86_400
_WIDTHS = (
    *((seconds, "%H:%M:%S") for seconds in (1, 5, 15)),
    *((minutes * _MINUTE, "%d %b %H:%M") for minutes in (1, 5, 15, 30, 60, 180, 360, 720)),
    *((days * _DAY, "%d %b %Y") for days in (1, 7)),
    *((months * _MONTH, "%b %Y") for months in (1, 3, 12, 120)),
)

_Axis = tuple[list[int], list[str], range]
"""Where each bar begins, the same in words, and which bars are labelled."""


def timeline(findings: Findings, first: int, last: int, clock: Clock, listed: Collection[int]) -> Markup:
    """A bar for each stretch of time, stacked by kind, which links to the first of its listed findings."""
    first, last = min(first, int(findings.times[0])), max(last, int(findings.times[-1]))
    edges, labels, marked = _of_times(first, last, clock) if clock.has_times else _of_rows(first, last)
    cuts = [0, *np.searchsorted(findings.times, edges[1:]).tolist(), len(findings)]
    tallest, bars = int(np.diff(cuts).max()), []
    for number, (label, (start, stop)) in enumerate(zip(labels, pairwise(cuts), strict=True)):
        kinds = Counter(findings.kinds[start:stop])
        own = [(kind, kinds[kind]) for kind, _ in findings.by_kind.most_common() if kind in kinds]
        target = min((each for each in listed if start <= each < stop), default=None)
        bars.append(
            tag(
                "a",
                *(tag("i", class_=kind, style=f"height:{100 * many / tallest:.2f}%") for kind, many in own),
                tag("span", label) if number in marked else None,
                href=None if target is None else f"#finding-{target}",
                title=f"From {label}: {', '.join(f'{many:,} {kind}' for kind, many in own) or 'none'}",
            )
        )
    return tag("div", *bars, class_="timeline", data_most=counted(tallest, "finding"))


def _of_rows(first: int, last: int) -> _Axis:
    widths = (factor * 10**power for power in count() for factor in (1, 2, 5))
    width = next(width for width in widths if last - first < width * _MOST_BARS)
    edges = list(range(first - first % width, last + 1, width))
    return edges, [f"row {edge:,}" for edge in edges], _marked(first // width, len(edges), (1, 2, 5, 10, 20))


def _of_times(first: int, last: int, clock: Clock) -> _Axis:
    """Bars begin on the hour, at midnight, on Monday or with the month, by the local clock."""
    width, spelling = next(each for each in _WIDTHS if last - first < each[0] * 10**9 * _MOST_BARS)
    start, monday = clock.local(first), datetime(2001, 1, 1, tzinfo=clock.zone)

    step, months = timedelta(seconds=width), width // _MONTH
    number = (12 * start.year + start.month - 1) // months if months else (start - monday) // step

    def edge(number: int) -> datetime:
        year, month = divmod(number * months, 12)
        return monday.replace(year=year, month=month + 1) if months else monday + number * step

    # The hour that is skipped in spring has no bars of its own.
    times = map(edge, range(number, number + 2 * _MOST_BARS))
    edges = {round(time.timestamp()) * 10**9: time for time in times}
    shown = sorted(nanos for nanos in edges if nanos <= last)
    labels = [f"{edges[nanos]:{spelling}}" for nanos in shown]
    return shown, labels, _marked(number, len(shown), (1, 2, 4, 6, 12, 24))


def _marked(first: int, bars: int, strides: tuple[int, ...]) -> range:
    """A few of the bars, at round numbers. The last have no room for a label."""
    stride = next(stride for stride in strides if bars <= stride * _MOST_LABELS)
    return range(-first % stride, bars - stride // 2, stride)
