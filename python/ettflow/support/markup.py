"""HTML in which whatever is not `Markup` stays text."""

import html
import re
from collections.abc import Container, Iterable

HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
"""
"""The start of a page that can run no script and fetch nothing."""

_HIDDEN = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


class Markup(str):
    """HTML that is known to be safe."""


def visible(text: str) -> str:
    """The text with escapes for the characters that XML forbids, or that would reorder what follows."""
    return _HIDDEN.sub(lambda found: ascii(found[0])[1:-1], text)


def joined(*children: object) -> Markup:
    """One after another. None is left out."""
    return Markup("".join(_escaped(child) for child in children if child is not None))


def tag(name: str, /, *children: object, **attributes: object) -> Markup:
    """An element. In the name of an attribute, an underscore stands for a dash, and a last one is dropped.

    >>> tag("p", "a < b", tag("b", 1), class_='"x"', title=None)
    '<p class="&quot;x&quot;">a &lt; b<b>1</b></p>'
    """
    given = (
        f' {key.rstrip("_").replace("_", "-")}="{_escaped(str(value))}"'
        for key, value in attributes.items()
        if value is not None
    )
    closing = "" if name == "input" else f"</{name}>"
    return Markup(f"<{name}{''.join(given)}>{joined(*children)}{closing}")


def table(
    names: Iterable[str], rows: Iterable[Iterable[object]], *first: Markup, words: Container[str] = ()
) -> Markup:
    """The cells of the columns in `words` have that class, as against those that hold figures."""
    classes = {name: "words" if name in words else None for name in names}

    def row(kind: str, cells: Iterable[object]) -> Markup:
        pairs = zip(cells, classes.values(), strict=True)
        return tag("tr", *(tag(kind, cell, class_=look) for cell, look in pairs))

    body = tag("tbody", *(row("td", cells) for cells in rows))
    return tag("table", *first, tag("thead", row("th", classes)), body)


def _escaped(value: object) -> str:
    return value if isinstance(value, Markup) else html.escape(visible(str(value)))
