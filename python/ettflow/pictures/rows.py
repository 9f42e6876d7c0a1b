"""The rows of a detector's listings that a picture needs."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, TypeVar

Listing = Sequence[Mapping[str, Any]]
"""The rows of one of a detector's tables."""

_Row = TypeVar("_Row", "Machine", "State", "Transition")


@dataclass(frozen=True)
class Machine:
    id: int
    kind: str
    parents: list[int]


@dataclass(frozen=True)
class State:
    id: int
    machine: int
    symbol: str
    count: int
    outputs: list[str]
    tokens: int
    ends: int = 0


@dataclass(frozen=True)
class Transition:
    id: int
    machine: int
    count: int
    hits: int
    outputs: list[str]
    source_state: int | None
    target_state: int
    seconds: float | None = None
    """How long it usually takes, where that was measured."""

    @property
    def states(self) -> tuple[int, ...]:
        return (self.target_state,) if self.source_state is None else (self.source_state, self.target_state)


def rows(kind: type[_Row], listing: Iterable[Mapping[str, Any]]) -> list[_Row]:
    names = [field.name for field in fields(kind)]
    return [kind(**{name: row[name] for name in names if name in row}) for row in listing]
