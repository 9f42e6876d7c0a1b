"""A `preprocess` option: built-in steps and hooks, each of which keeps its state while it is unchanged."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

import pyarrow as pa

from ettflow import classifiers, steps
from ettflow.daemon.config import Code
from ettflow.daemon.engine.hooks import Hook
from ettflow.daemon.engine.parts import Parts, Shelf
from ettflow.preprocess import Preprocessor, Stateful
from ettflow.stacking import with_column
from ettflow.times import TimeReader

SYMBOL = "symbol"


class Chain:
    def __init__(
        self,
        preprocess: str | list[Code],
        classifier: Code | None,
        time: str,
        text: Collection[str],
        parts: Parts,
        shelf: Shelf,
    ) -> None:
        """A hook outside a list takes the named streams. A classifier comes last, and writes "symbol"."""
        codes = [preprocess] if isinstance(preprocess, str) else list(preprocess)
        if shelf.exact:
            codes = shelf.get("codes")[: len(codes)]
        built = [parts.hook(c, text) if isinstance(c, str) else _step(c, time, parts) for c in codes]
        self._codes = [
            c if isinstance(s, Hook) else {"type": s.kind, **s.options()}
            for c, s in zip(codes, built, strict=True)
        ]
        self._reshapes = any(isinstance(code, str) for code in codes)
        self.has_hook = self._reshapes or isinstance(classifier, str)
        if classifier is not None:
            built.append(
                _Classify(parts.hook(classifier, text) if isinstance(classifier, str) else classifier)
            )
            self._codes.append({"classifier": classifier})
        self.preprocessor = Preprocessor(
            built[0] if isinstance(preprocess, str) else built, time, TimeReader()
        )
        self._parts = self.preprocessor.steps or built
        self._restore(shelf)

    def __bool__(self) -> bool:
        return bool(self._parts)

    def needs(self, afterwards: Iterable[str]) -> list[str]:
        """The fields that must be columns, null if a message lacks them, for some to be there afterwards."""
        passed_on = () if self._reshapes else afterwards
        return [
            *self.preprocessor.reads,
            *(name for name in passed_on if name not in self.preprocessor.writes),
        ]

    def save(self, shelf: Shelf) -> None:
        shelf.put(codes=self._codes)
        shelf.put(
            **{
                str(place): part.snapshot()
                for place, part in enumerate(self._parts)
                if isinstance(part, Stateful)
            }
        )

    def _restore(self, shelf: Shelf) -> None:
        earlier = shelf.get("codes", []).copy()
        for code, part in zip(self._codes, self._parts, strict=True):
            if code in earlier:
                place = earlier.index(code)
                earlier[place] = None
                if isinstance(part, Stateful) and (state := shelf.get(str(place))) is not None:
                    part.restore(state)


def _step(options: Mapping[str, Any], time: str, parts: Parts) -> Any:
    if options.get("type") == "predicate_window":
        options = {"late": "retime", **options, "time": time}
    return steps.build(options, parts.folder)


class _Classify(steps.Step):
    writes = (SYMBOL,)

    def __init__(self, symbol: classifiers.Symbol) -> None:
        self._classifier = classifiers.resolve(symbol)
        self.reads = self._classifier.reads
        function = self._classifier.function
        self._hook = function if isinstance(function, Stateful) else None
        self._before = b""

    def apply(self, table: pa.Table) -> pa.Table:
        self._before = self.snapshot()
        try:
            return with_column(table, SYMBOL, self._classifier.classify(table))
        except Exception:
            self.undo()
            raise

    def snapshot(self) -> bytes:
        return self._hook.snapshot() if self._hook else b""

    def restore(self, snapshot: bytes) -> None:
        if self._hook and snapshot:
            self._hook.restore(snapshot)

    def undo(self) -> None:
        self.restore(self._before)
