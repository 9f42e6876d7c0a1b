"""When a detector's tokens die."""

from dataclasses import asdict, dataclass
from datetime import timedelta

from ettflow import _core
from ettflow.shaping.specs import to_json


@dataclass(frozen=True)
class Decay:
    """When a token dies. `Decay()` sets no limit.

    A token lives while at most `key_events` events of its key, and at most `stream_events` events of any key,
    lie between its event and the next, and while that starts at most `time` after its own ended.

    >>> Decay(key_events=2, time="1h10m")
    Decay(key_events=2, time='1h10m')
    """

    key_events: int | None = None
    stream_events: int | None = None
    time: timedelta | str | None = None

    def __post_init__(self) -> None:
        self._limits()

    def _limits(self) -> tuple[int, int, int]:
        return _core.decay_limits(to_json(asdict(self)))

    def __eq__(self, other: object) -> bool:
        return self._limits() == other._limits() if isinstance(other, Decay) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._limits())

    def __repr__(self) -> str:
        return f"Decay({', '.join(f'{k}={v!r}' for k, v in vars(self).items() if v is not None)})"
