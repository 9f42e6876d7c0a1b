"""The section that draws the process."""

import re

from ettflow.pictures import Picture, Scene
from ettflow.reports.runs import Runs
from ettflow.reports.sections.parts import choice, note
from ettflow.reports.steps import Step
from ettflow.support.markup import Markup, joined, tag

_ARROWS = {
    "count": "how often one directly follows another",
    "time": "the median time from one to the next, the redder the longer",
}


def process_section(runs: Runs, steps: list[Step], max_transitions: int | None) -> Markup:
    """Each view is drawn, and the style sheet shows the one that is chosen."""
    scene, views = _scene(runs, steps, max_transitions), list(_ARROWS) if steps else ["count"]
    switch = [choice("radio", f"By {view}", f"by-{view}", view == "count", name="view") for view in views]
    fit = choice("checkbox", "Fit to the window", "fit")
    marks = "where the log first and last shows each key" if runs.are_endless else "where runs start and end"
    return joined(
        tag("p", *(switch if steps else ()), fit, class_="choices"),
        *(tag("figure", _drawn(scene, view), class_=f"by-{view}") for view in views),
        note(
            f"{scene.caption} A box is a symbol, with its count. An arrow tells ",
            *(tag("span", _ARROWS[view], class_=f"by-{view}") for view in views),
            f". Start and End tell {marks}. Rarer starts and ends are marked ● and ■ in their box.",
        ),
    )


def _scene(runs: Runs, steps: list[Step], max_transitions: int | None) -> Scene:
    medians, model = {(step.after, step.symbol): step.median for step in steps}, runs.process
    transitions = model.transitions().to_pylist()
    for row in transitions:
        row["seconds"] = medians.get((row["source"], row["symbol"]))
    listings = model.machines().to_pylist(), model.states().to_pylist(), transitions
    return Scene(*listings, max_transitions, None, is_process=True)


def _drawn(scene: Scene, view: str) -> Markup:
    """With no ids, which the views would share."""
    return Markup(re.sub('<g id="[^"]*"', "<g", Picture(scene, by_time=view == "time").svg))
