"""A report as one page, which has no script and fetches nothing."""

import html
from importlib.resources import files

import numpy as np

from ettflow.reports.findings import Findings
from ettflow.reports.runs import Runs
from ettflow.reports.sections.findings import findings_section
from ettflow.reports.sections.parts import Clock, Palette, note
from ettflow.reports.sections.process import process_section
from ettflow.reports.sections.steps import steps_section
from ettflow.reports.sections.variants import variants_section
from ettflow.reports.steps import steps_of
from ettflow.reports.variants import Variants
from ettflow.support.atomic import PathLike, write_atomically
from ettflow.support.markup import HEAD, Markup, joined, tag
from ettflow.support.wording import counted, duration


class Report:
    """What `ettflow.report` gives. A notebook shows it inline.

    Attributes:
        html: The whole page.
        summary: A line that says how much it tells of.
    """

    def __init__(
        self, title: str, runs: Runs, findings: Findings | None, notes: list[str], max_transitions: int | None
    ) -> None:
        steps, variants, palette, clock = steps_of(runs), Variants(runs), Palette(runs), Clock(runs)
        parts = {
            "Findings": None if findings is None else findings_section(findings, runs, palette, clock),
            "Process": process_section(runs, steps, max_transitions),
            "Commonest variants": variants_section(variants, runs, palette),
            "Slowest steps": steps_section(steps, runs),
        }
        shown = {heading: (heading.split()[-1].lower(), part) for heading, part in parts.items() if part}
        links = tag("nav", *(tag("a", heading, href=f"#{id}") for heading, (id, _) in shown.items()))
        main = tag(
            "main",
            _figures(runs, variants, findings),
            *map(note, [*_period(runs, clock), *notes]),
            *(tag("section", tag("h2", heading), part, id=id) for heading, (id, part) in shown.items()),
        )
        style = tag("style", Markup(files(__package__).joinpath("report.css").read_text("utf-8")))
        body = joined(tag("title", f"{title} - ettflow"), style, tag("header", tag("h1", title), links), main)
        self.html = f"{HEAD}{body}\n</html>\n"
        self.summary = f"{counted(len(runs), 'event')} in {counted(len(runs.bounds) - 1, 'run')}" + (
            "" if findings is None else f", {counted(len(findings), 'finding')}"
        )

    def save(self, path: PathLike) -> None:
        """The file is replaced whole or not at all."""
        write_atomically(path, self.html.encode())

    def _repr_html_(self) -> str:
        """In a frame, so that its styles and the notebook's stay apart."""
        # A frame's own links would otherwise lead to the notebook's address.
        page = self.html.replace("<title>", '<base href="about:srcdoc"><title>', 1)
        return (
            f'<iframe srcdoc="{html.escape(page)}" sandbox style="width:100%;height:720px;border:0"></iframe>'
        )

    def __repr__(self) -> str:
        return f"<Report: {self.summary}>"


def _figures(runs: Runs, variants: Variants, findings: Findings | None) -> Markup:
    has_pieces = variants.unit == "cycle" or not runs.are_endless
    counts = {
        "event": len(runs),
        "key": len(runs.key_names) if runs.has_keys and len(runs.key_names) != variants.pieces else None,
        variants.unit: variants.pieces if has_pieces else None,
        "symbol": len(runs.symbol_names),
        "variant": variants.count if has_pieces else None,
        "finding": None if findings is None else len(findings),
    }
    figures = [counted(count, thing).split(" ") for thing, count in counts.items() if count is not None]
    if runs.has_times and has_pieces:
        figures.append([duration(float(np.median(variants.seconds))), f"median {variants.unit}"])
    return tag("ul", *(tag("li", tag("b", figure), f" {what}") for figure, what in figures), class_="figures")


def _period(runs: Runs, clock: Clock) -> list[str]:
    first, last = int(runs.times.min()), int(runs.times.max())
    return [f"From {clock(first)} to {clock(last)}. Times are in {clock.zone}."] if runs.has_times else []
