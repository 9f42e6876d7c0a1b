"""The section that charts and lists a model's findings."""

from itertools import islice

from ettflow.reports.findings import Finding, Findings
from ettflow.reports.runs import Runs
from ettflow.reports.sections.parts import Clock, Palette, choice, gap, name, note, sequence
from ettflow.reports.sections.timeline import timeline
from ettflow.support.markup import Markup, joined, tag
from ettflow.support.wording import counted, duration, shortened

_MOST_FINDINGS, _MOST_BYTES = 1000, 2_000_000
_LONGEST_MESSAGE = 500
_MOST_NOTES, _MOST_KEYS = 12, 8


def findings_section(found: Findings, runs: Runs, palette: Palette, clock: Clock) -> Markup:
    if not len(found):
        return joined(tag("p", "There are no findings."), _caveats(found.notes))
    listed = _listed(found, palette, clock)
    part = (
        f"{len(listed):,} of the {len(found):,} findings are listed, drawn from each reason in turn. "
        "The chart counts them all, and ettflow monitor lists them all."
    )
    return joined(
        _kinds(found),
        timeline(found, int(runs.times.min()), int(runs.times.max()), clock, listed),
        _keys(found, runs),
        note(part) if len(listed) < len(found) else None,
        tag("div", *(listed[number] for number in sorted(listed)), class_="list", tabindex=0),
        _caveats(found.notes),
    )


def _kinds(found: Findings) -> Markup:
    """The chart's legend, whose boxes hide each kind."""
    boxes = (
        choice("checkbox", joined(tag("i", class_=kind), f"{count:,} {kind}"), f"show-{kind}")
        for kind, count in found.by_kind.most_common()
    )
    hiding = "".join(
        f"#findings:has(#show-{kind}:not(:checked)) :is(.timeline, .list) .{kind} {{ display: none }}"
        for kind in found.by_kind
    )
    return joined(tag("style", Markup(hiding)), tag("p", *boxes, class_="choices"))


def _listed(found: Findings, palette: Palette, clock: Clock) -> dict[int, Markup]:
    listed, size = {}, 0
    for finding in islice(found.foremost(), _MOST_FINDINGS):
        listed[finding.number] = article = _finding(finding, palette, clock)
        if (size := size + len(article.encode())) > _MOST_BYTES:
            break
    return listed


def _finding(finding: Finding, palette: Palette, clock: Clock) -> Markup:
    heading = tag(
        "p",
        tag("time", clock(finding.time)),
        tag("span", tag("i", class_=finding.kind), finding.kind, class_="kind"),
        None if finding.key is None else tag("b", name(finding.key)),
        tag("bdi", shortened(finding.message, _LONGEST_MESSAGE), class_="message", dir="ltr"),
    )
    run = note("The log has no event of this key.")
    if excerpt := finding.excerpt:
        stops = (
            palette.stop(
                stay.symbol,
                stay.times,
                None if stay.seconds is None else f"+{duration(stay.seconds)}",
                is_found=stay.is_found,
            )
            for stay in excerpt.stays
        )
        earlier = gap(f"{excerpt.earlier:,} earlier") if excerpt.earlier else None
        run = sequence([earlier, *stops, gap(f"{excerpt.later:,} later") if excerpt.later else None])
    return tag("article", heading, run, id=f"finding-{finding.number}", class_=finding.kind)


def _keys(found: Findings, runs: Runs) -> Markup | None:
    if not found.by_key:
        return None
    most = [
        joined(name(key), f" ({count:,})") for key, count in found.by_key.most_common(_MOST_KEYS) if count > 1
    ]
    return note(
        f"{counted(len(found.by_key), 'key')} with findings, of {len(runs.key_names):,} in the log.",
        joined(" The most: ", Markup(", ".join(most)), ".") if most else None,
    )


def _caveats(notes: list[str]) -> Markup | None:
    shown = [shortened(text, _LONGEST_MESSAGE) for text in notes[:_MOST_NOTES]]
    shown += [f"and {len(notes) - len(shown):,} more"] if len(notes) > len(shown) else []
    return tag("ul", *(tag("li", text) for text in shown), class_="note caveats") if shown else None
