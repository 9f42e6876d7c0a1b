"""Built-in steps for `preprocess`: each turns a table into a table, and is saved with its model."""

from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa

from ettflow import _core, tables
from ettflow.data.arrays import selectable, to_batch
from ettflow.shaping.classifiers import Symbol
from ettflow.shaping.specs import Configured, Translator, columns_for

Names = str | Sequence[str]
"""One column, or several."""


class Step(Configured):
    """A table-to-table step. A call that raises leaves its state as it was.

    A step takes rows in the order given, and how they are cut into calls does not change its output.
    """

    clock: int | None = None
    """The time, in nanoseconds, of the latest row given to it. Whoever knows that sets it, for `forget`."""

    def _build(self, config: Mapping[str, Any]) -> None:
        translator = Translator()
        self._core = _core.Step(translator.to_json(config), translator)
        self._config = translator.from_json(self._core.spec)

    def __call__(self, data: tables.Data) -> pa.Table:
        table = tables.to_table(data, columns_for(self._core.needs()))
        return self._core.apply(to_batch(selectable(table)), self.clock)

    @property
    def key(self) -> list[str] | None:
        """The columns by which its state is split: none for one state over all rows, None for no state."""
        return self._core.key

    @property
    def live_keys(self) -> int:
        """The number of keys that it holds a state for."""
        return self._core.live_keys

    def snapshot(self) -> bytes:
        """Its state, for `restore`."""
        return self._core.snapshot()

    def restore(self, snapshot: bytes) -> None:
        """Goes on from the snapshot of a step with the same options."""
        self._core.restore(snapshot)

    def undo(self) -> None:
        """Takes back the latest call, at a cost in proportion to that call's rows."""
        self._core.undo()

    def forget(self, before: int) -> int:
        """Frees the keys that were last seen when `clock` was below `before`, and gives their number."""
        return self._core.forget(before)

    def __reduce__(self) -> tuple[Any, ...]:
        return *super().__reduce__(), self.snapshot()

    def __setstate__(self, snapshot: bytes) -> None:
        self.restore(snapshot)


class Keep(Step):
    """Keeps the rows in which a column has one of `values`, compared as text. None stands for no value.

    >>> Keep("code", [5, "E7"])({"code": ["5", "6", "E7", None]}).to_pydict()
    {'code': ['5', 'E7']}
    """

    kind = "keep"

    def __init__(self, column: str, values: Any) -> None:
        super().__init__(column=column, values=values)


class Changes(Step):
    """Keeps a row only if its value differs from its key's previous one, since sensors repeat their state.

    `column` may be `Bins`, so that only a change of level counts, or a list, so that any change does.
    A row that has no value, or no key, is kept and changes nothing.

    >>> changes = Changes("state", key="device")
    >>> changes({"device": ["a", "b", "a", "a"], "state": ["on", "on", "on", "off"]}).to_pydict()
    {'device': ['a', 'b', 'a'], 'state': ['on', 'on', 'off']}
    >>> changes({"device": ["a", "b"], "state": ["off", "off"]}).to_pydict()
    {'device': ['b'], 'state': ['off']}
    """

    kind = "changes"

    def __init__(self, column: Symbol, *, key: Names | None, **options: Any) -> None:
        super().__init__(column=column, key=key, **options)


class Lookup(Step):
    """Adds what a table says about a column's value, such as the room of a device.

    `table` maps each value to what goes `into` the new column, or to a dict of several. It may also be any
    data that has `column`, such as a CSV file, whose other columns are added. It is saved with the model.
    A value that is not in it gets `default`.

    >>> Lookup("device", {"d1": "hall"}, into="room")({"device": ["d1", "d2"]}).to_pydict()
    {'device': ['d1', 'd2'], 'room': ['hall', None]}
    """

    kind = "lookup"

    def __init__(self, column: str, table: Any, *, into: str | None = None, default: Any = None) -> None:
        if not isinstance(table, Mapping):
            named = tuple(name for name in (column, into) if isinstance(name, str))
            table = tables.to_table(table, tables.Columns(text=named, all=True, keeps_names=True))
        super().__init__(column=column, table=table, into=into, default=default)

    def __repr__(self) -> str:
        return f"Lookup({self._config['column']!r}, <a table>)"


class Template(Step):
    """Turns a message into a symbol, by masking what varies in it. A line's symbol never changes.

    It begins with the templates in `known`, and learns other kinds of line as they come. In a detector, they
    are part of the model.

    >>> lines = ["connection from 10.0.0.7 closed", "connection from gateway closed", "disk 2 is full"]
    >>> Template()({"message": lines})["template"].to_pylist()
    ['connection from <*> closed', 'connection from <*> closed', 'disk <*> is full']
    """

    kind = "template"

    def __init__(self, column: str = "message", *, into: str = "template", known: Sequence[str] = ()) -> None:
        super().__init__(column=column, into=into, known=known)


class Carry(Step):
    """Fills a field that a row lacks with its key's latest value, so that two topics can form one symbol.

    `initial` gives a field's value for a key that has had none yet. A column that a slice lacks is all null.

    >>> carry = Carry(["state", "celsius"], key="device")
    >>> carry([{"device": "a", "state": "run"}, {"device": "a", "celsius": 91}]).to_pydict()
    {'device': ['a', 'a'], 'state': ['run', 'run'], 'celsius': [None, 91]}
    >>> carry([{"device": "a", "state": "stop"}]).to_pylist()
    [{'device': 'a', 'state': 'stop', 'celsius': 91}]
    """

    kind = "carry"

    def __init__(self, column: Names, *, key: Names | None, **options: Any) -> None:
        super().__init__(column=column, key=key, **options)


class Pivot(Step):
    """Makes a column of each tag that `into` names, from rows that hold a tag in `column` and its `value`.

    Each such row then has its key's latest value of every tag. Rows of other tags are dropped.

    >>> pivot = Pivot("tag", into=["state", "celsius"], key="device")
    >>> rows = {"device": ["a", "a"], "tag": ["state", "celsius"], "value": ["run", "71"]}
    >>> pivot(rows).select(["state", "celsius"]).to_pydict()
    {'state': ['run', 'run'], 'celsius': [None, '71']}
    """

    kind = "pivot"

    def __init__(self, column: str, *, into: Names, key: Names | None, **options: Any) -> None:
        super().__init__(column=column, into=into, key=key, **options)


class Unpivot(Step):
    """Makes a row of each value in a table with a column for each series, with its `name` and its `value`.

    The series are those in `column`, or else all but the time, those in `keep`, and those read later.

    >>> Unpivot(keep="t")({"t": [1, 2], "a": ["run", None], "b": ["idle", "run"]}).to_pydict()
    {'t': [1, 1, 2], 'name': ['a', 'b', 'b'], 'value': ['run', 'idle', 'run']}
    """

    kind = "unpivot"

    def __init__(self, column: Names = (), **options: Any) -> None:
        super().__init__(column=column, **options)


class Pattern(Step):
    """Takes columns from lines of text in `column`, by named groups. Lines that do not match are counted.

    `pattern` is a regular expression, or "syslog", "apache" or "apache_error".

    >>> Pattern(r"(?P<user>\\w+) logged (?P<way>in|out)")({"value": ["root logged in"]}).to_pylist()
    [{'value': 'root logged in', 'user': 'root', 'way': 'in'}]
    """

    kind = "pattern"

    def __init__(self, pattern: str, **options: Any) -> None:
        super().__init__(pattern=pattern, **options)


class Runs(Step):
    """Cuts each key's events into runs: `after` a pause, or `at` some values of `column`.

    It adds the column "run", which serves as a detector's key.

    >>> runs = Runs(key="device", column="state", at="start")
    >>> runs({"device": ["a", "a", "a"], "state": ["start", "stop", "start"]})["run"].to_pylist()
    ['a#1', 'a#1', 'a#2']
    """

    kind = "runs"

    def __init__(self, *, key: Names | None, **options: Any) -> None:
        super().__init__(key=key, **options)
