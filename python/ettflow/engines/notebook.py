"""How detectors, rules and their results show themselves in a notebook."""

from collections.abc import Sequence

import pyarrow as pa

from ettflow.data.files.writers import as_shown
from ettflow.errors import Error
from ettflow.pictures import Picture
from ettflow.support.markup import Markup, joined, table, tag
from ettflow.support.wording import counted, shortened

_MOST_ROWS, _MOST_COLUMNS, _LONGEST_CELL = 10, 20, 200


def view(heading: str, about: str, *parts: Markup | None) -> str:
    """The classes keep a notebook from reading text between dollar signs as a formula."""
    first = tag("p", tag("b", heading), f": {shortened(about, 5 * _LONGEST_CELL)}")
    return tag("div", first, *parts, class_="tex2jax_ignore mathjax_ignore")


def head(name: str, rows: pa.Table, columns: Sequence[str] | None = None) -> Markup:
    """A table's first rows, under the name by which to ask for it."""
    part = f", the first {_MOST_ROWS} shown" if len(rows) > _MOST_ROWS else ""
    title = tag("p", tag("code", name), f": {counted(len(rows), 'row')}{part}")
    if not len(rows):
        return title
    first = rows.slice(0, _MOST_ROWS).select(columns or range(min(rows.num_columns, _MOST_COLUMNS)))
    filled = [place for place, column in enumerate(first.columns) if column.null_count < len(first)]
    first = first.select(filled)
    cells = ([shortened(cell, _LONGEST_CELL) for cell in as_shown(column)] for column in first.columns)
    return joined(title, table(first.column_names, zip(*cells, strict=True)))


def figure(picture: Picture) -> Markup:
    """Or why there is none, since nobody asked for it."""
    try:
        svg = picture.svg
    except Error as error:
        return tag("p", f"No picture is drawn: {error}")
    fitted = svg.replace("<svg", '<svg style="max-width:100%;height:auto"', 1)
    return tag("div", Markup(fitted), style="max-height:800px;overflow:auto")
