"""A scene in each format."""

from functools import cached_property
from pathlib import Path
from xml.dom import minidom

from ettflow.errors import Error, OptionError
from ettflow.pictures.dot import GREY, INK, PALE, to_dot
from ettflow.pictures.rows import Transition
from ettflow.pictures.scene import Scene
from ettflow.support.atomic import PathLike, write_atomically
from ettflow.support.markup import HEAD, table, tag, visible
from ettflow.support.wording import counted, duration, not_installed

_FORMATS = {".svg": "svg", ".png": "png", ".dot": "dot", ".gv": "dot", ".html": "html", ".htm": "html"}
_PNG_OPTIONS = "-Gdpi=144 -Gsize=40,40"  # at most 5,760 pixels each way
_LONGEST_HINT = 500
_LIBRARY_ADVICE = "On Debian, add its libraries with: apt install libglib2.0-0 libxext6 libxrender1"
_PAGE = f"""{HEAD}<title>ettflow model</title>
<style>
  body {{ font: 15px system-ui, sans-serif; color: {INK}; background: white; margin: 1.5rem }}
  figure {{ margin: 1rem 0; overflow: auto; text-align: center }}
  #fit:checked ~ figure svg {{ max-width: 100%; height: auto }}
  .transition:hover path {{ stroke: black }}
  .transition:hover text {{ font-weight: bold }}
  table {{ border-collapse: collapse; margin: auto }}
  caption {{ color: {GREY}; padding: .5rem }}
  th, td {{ padding: .2rem .8rem; border-bottom: 1px solid {PALE}; text-align: left }}
  :is(th, td):nth-child(-n+4) {{ text-align: right; font-variant-numeric: tabular-nums; white-space: nowrap }}
</style>
<input id="fit" type="checkbox" checked> <label for="fit">Fit to the window</label>
"""


class Picture:
    """A picture of a model as it was when plotted. A notebook shows it inline."""

    def __init__(self, scene: Scene, *, by_time: bool = False) -> None:
        self._scene, self._by_time = scene, by_time

    @property
    def caption(self) -> str:
        """How much of the model it shows."""
        return self._scene.caption

    @cached_property
    def dot(self) -> str:
        return to_dot(self._scene, self._by_time)

    @cached_property
    def svg(self) -> str:
        """One `svg` element. Its parts have the ids `state-ID`, `transition-ID` and `machine-ID`."""
        document = minidom.parseString(self._render("svg"))
        hints = self._process_hints() if self._scene.is_process else self._hints()
        for title in document.getElementsByTagName("title"):
            group = title.parentNode
            assert isinstance(group, minidom.Element)
            if hint := hints.get(group.getAttribute("id")):
                title.childNodes[:] = [document.createTextNode(visible(hint[:_LONGEST_HINT]))]
            else:
                group.removeChild(title)
        assert document.documentElement is not None
        return document.documentElement.toxml()

    @property
    def png(self) -> bytes:
        return self._render("png", _PNG_OPTIONS)

    @property
    def html(self) -> str:
        """A page with the picture and a table of its transitions. It has no script and fetches nothing."""
        names = ("Transition", "Machine", "Count", "Hits", "From", "To", "Outputs")
        rows = []
        for t in self._scene.transitions:
            outputs = sorted({*t.outputs, *self._scene.states[t.target_state].outputs})
            rows.append((t.id, t.machine, f"{t.count:,}", f"{t.hits:,}", *self._ends(t), ", ".join(outputs)))
        listed = table(names, rows, tag("caption", "Transitions in the picture"))
        return f"{_PAGE}<figure>{self.svg}</figure>\n{listed}\n</html>\n"

    def save(self, path: PathLike) -> None:
        """Writes it in the format that the name ends with: .svg, .png, .dot or .html."""
        if (suffix := Path(path).suffix.lower()) not in _FORMATS:
            raise OptionError(
                f"a picture's name must end with .svg, .png, .dot or .html, not {Path(path).name!r}"
            )
        content = getattr(self, _FORMATS[suffix])
        write_atomically(path, content if isinstance(content, bytes) else content.encode())

    def _repr_svg_(self) -> str:
        return self.svg

    def __repr__(self) -> str:
        return f"<Picture: {self.caption}>"

    def _render(self, format: str, options: str = "") -> bytes:
        try:
            import pygraphviz  # slow to load, and most programs never draw
        except ModuleNotFoundError as error:
            raise Error(not_installed(error.name)) from None
        except ImportError as error:
            raise Error(f"Graphviz cannot be loaded: {error}. {_LIBRARY_ADVICE}") from None

        return bytes(pygraphviz.AGraph(string=self.dot).draw(format=format, prog="dot", args=options))

    def _ends(self, transition: Transition) -> tuple[str, str]:
        states, source = self._scene.states, transition.source_state
        return "(entry)" if source is None else states[source].symbol, states[transition.target_state].symbol

    def _hints(self) -> dict[str, str]:
        """What pointing at each part shows: the ids that `set_output` takes, and text that was cut."""
        hints = {}
        for s in self._scene.states.values():
            hints[f"state-{s.id}"] = "; ".join(
                [f"state {s.id} of machine {s.machine}: {s.symbol}", *s.outputs]
            )
        for t in self._scene.transitions:
            about = f"transition {t.id}: {' → '.join(self._ends(t))}; count {t.count:,}; hits {t.hits:,}"
            hints[f"transition-{t.id}"] = "; ".join([about, *t.outputs])
        return hints

    def _process_hints(self) -> dict[str, str]:
        """Its ids mean nothing outside the picture."""
        hints = {
            f"state-{s.id}": f"{counted(s.count, 'time')}: {s.symbol}" for s in self._scene.states.values()
        }
        for t in self._scene.transitions:
            took = "" if t.seconds is None else f", usually in {duration(t.seconds)}"
            hints[f"transition-{t.id}"] = f"{counted(t.count, 'time')}{took}: {' → '.join(self._ends(t))}"
        return hints
