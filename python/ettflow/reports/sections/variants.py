"""The section that lists the commonest variants."""

from collections.abc import Sequence

from ettflow.reports.runs import Runs
from ettflow.reports.sections.parts import Palette, bar, gap, listing, name, note, sequence, share
from ettflow.reports.variants import STRETCH, Variant, Variants
from ettflow.support.markup import Markup, joined, tag
from ettflow.support.wording import duration

_FIRST_STOPS, _LAST_STOPS = 30, 10


def variants_section(found: Variants, runs: Runs, palette: Palette) -> Markup:
    plural = "stretches" if found.unit == "stretch" else f"{found.unit}s"
    listed, has_examples = found.commonest, runs.has_keys and found.unit == "run"
    covered = share(sum(each.count for each in listed), found.pieces)
    extent = f"{len(listed)} of {found.count:,} variants, which cover {covered} of {found.pieces:,} {plural}."
    columns: dict[str, Sequence[str]] = {
        plural.title(): [f"{each.count:,}" for each in listed],
        "Share": [bar(each.count, listed[0].count, share(each.count, found.pieces)) for each in listed],
        "Median time": [duration(each.seconds) for each in listed] if runs.has_times else [],
        "Sequence": [_sequence(each, palette) for each in listed],
        "Such as": [name(each.key) for each in listed] if has_examples else [],
    }
    return joined(
        note(
            _how_cut(found, runs),
            "A symbol that repeats counts once. " if runs.are_endless else None,
            extent if found.count > len(listed) else "Every variant is listed.",
        ),
        listing(columns, words=("Sequence", "Such as")),
    )


def _how_cut(found: Variants, runs: Runs) -> str | None:
    if found.unit == "stretch":
        return f"Runs here never end and show no cycle, so these are stretches of {STRETCH} symbols. "
    if found.unit == "cycle":
        ends = Markup(" or ".join(tag("b", name(symbol)) for symbol in runs.cycle_ends))
        return joined("Runs here never end, so they are cut into cycles that end with ", ends, ". ")
    return None


def _sequence(variant: Variant, palette: Palette) -> Markup:
    stays = variant.stays
    if len(middle := stays[_FIRST_STOPS:-_LAST_STOPS]) < 2:
        return sequence(palette.stop(*stay) for stay in stays)
    stops = [palette.stop(*stay) for stay in (*stays[:_FIRST_STOPS], *stays[-_LAST_STOPS:])]
    stops.insert(_FIRST_STOPS, gap(f"{sum(times for _, times in middle):,} more"))
    return sequence(stops)
