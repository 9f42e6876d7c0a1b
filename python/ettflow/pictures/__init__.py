"""Pictures of a model: SVG, PNG, DOT and a self-contained page."""

from __future__ import annotations

from typing import TYPE_CHECKING, Protocol

from ettflow.pictures.picture import Picture
from ettflow.pictures.scene import Direction, Scene
from ettflow.support.atomic import PathLike

if TYPE_CHECKING:
    import pyarrow as pa

__all__ = ["Direction", "Picture", "Scene", "draw", "plot"]


class Model(Protocol):
    def machines(self) -> pa.Table: ...
    def states(self) -> pa.Table: ...
    def transitions(self) -> pa.Table: ...


def plot(
    detector: Model,
    path: PathLike | None = None,
    max_transitions: int | None = None,
    direction: Direction | None = None,
) -> Picture:
    """A picture of the detector's busiest transitions, which is also written to `path` if there is one.

    With no `max_transitions`, it shows as many as can be read at a glance.
    It flows "down" or "right". With no `direction`, short sequences go right and long ones down.
    """
    picture = draw(detector.machines(), detector.states(), detector.transitions(), max_transitions, direction)
    if path is not None:
        picture.save(path)
    return picture


def draw(
    machines: pa.Table,
    states: pa.Table,
    transitions: pa.Table,
    max_transitions: int | None = None,
    direction: Direction | None = None,
) -> Picture:
    """As `plot`, from a detector's three listings, which may first be filtered."""
    return Picture(
        Scene(machines.to_pylist(), states.to_pylist(), transitions.to_pylist(), max_transitions, direction)
    )
