"""A scene in Graphviz's language. Users' text only ever enters it through `_text`."""

import html
import math
import textwrap
from collections.abc import Iterator, Sequence

from ettflow.pictures.rows import Machine, State, Transition
from ettflow.pictures.scene import Scene
from ettflow.support.markup import visible
from ettflow.support.wording import duration

INK, GREY, PALE, BLUE = "#1c2733", "#5b6773", "#c0cad4", "#173f66"
RED, AMBER, GREEN = "#b3261e", "#ffc94d", "#1e7a46"
_FILLS = ("#f7fafd", "#a9cbec")
_FONT = "Helvetica,Arial,sans-serif"
_QUICK, _SLOW = "#dcd8d0", "#d13c00"
_ENTRY, _GAINED_ENTRY, _END = "●", "○", "■"
_LINE_WIDTH, _MOST_LINES, _MOST_LISTED = 24, 3, 4


def to_dot(scene: Scene, by_time: bool = False) -> str:
    """By time, the labels and colours of arrows tell how long steps take, and all lies as by count."""
    graph = _attributes(
        rankdir="TB" if scene.direction == "down" else "LR",
        fontname=_FONT,
        fontcolor=GREY,
        fontsize=11,
        label="" if scene.is_process else _legend(scene),
        nodesep=0.3,
        ranksep=0.3 if scene.direction == "down" else 0.5,
        pad=0.2,
        newrank=str(not scene.is_process).lower(),
        nslimit=200,  # bounds the time that placing a tangle may take
    )
    node = _attributes(shape="box", style="rounded,filled", fontname=_FONT, fontsize=13, margin="0.12,0.05")
    edge = _attributes(fontname=_FONT, fontsize=11, arrowsize=0.7)
    most = max((transition.count for transition in scene.transitions), default=0)
    lines = [f"graph {graph}", f"node {node}", f"edge {edge}", *_nodes(scene)]
    longest = max((transition.seconds or 0 for transition in scene.arrows), default=0) if by_time else None
    lines += [_edge(scene, transition, most, longest) for transition in scene.arrows]
    lines += _start_and_end(scene, most) if scene.is_process else []
    return "digraph model {\n" + "".join(f"  {line}\n" for line in lines) + "}\n"


def _nodes(scene: Scene) -> Iterator[str]:
    """Every state and entry, with each child machine's in a box, inside its parent's if that has one."""
    most = max((state.count for state in scene.states.values()), default=0)
    boxed = {id: machine for id, machine in scene.machines.items() if machine.kind != "machine"}
    contents: dict[int | None, list[str]] = {id: [] for id in (None, *boxed)}
    for transition in scene.arrows:
        if transition.source_state is None and not scene.is_process:
            contents[transition.machine if transition.machine in boxed else None].append(_entry(transition))
    for state in scene.states.values():
        contents[state.machine if state.machine in boxed else None].append(_state(scene, state, most))
    inside: dict[int | None, list[Machine]] = {id: [] for id in contents}
    for machine in boxed.values():
        inside[
            machine.parents[0] if len(machine.parents) == 1 and machine.parents[0] in boxed else None
        ].append(machine)

    def lines(box: int | None) -> Iterator[str]:
        yield from contents[box]
        for child in inside[box]:
            yield f"subgraph cluster_{child.id} {{"
            yield from (f"  {line}" for line in (_box(child), *lines(child.id)))
            yield "}"

    return lines(None)


def _box(child: Machine) -> str:
    parents = _few([str(parent) for parent in child.parents])
    of = "the regular part of" if child.kind == "regular" else "shared by"
    return "graph " + _attributes(
        f"machine-{child.id}",
        "machine",
        label=f"machine {child.id}: {of} {', '.join(parents)}",
        labeljust="l",
        labelloc="t",
        style="rounded,filled,dashed",
        color=GREY,
        fillcolor="#faf8f2",
        margin=12,
    )


def _entry(transition: Transition) -> str:
    fill = GREEN if transition.count else "white"
    style = _attributes(
        f"entry-{transition.id}", "entry", label="", shape="circle", width=0.14, color=GREEN, fillcolor=fill
    )
    return f"e{transition.id} {style}"


def _start_and_end(scene: Scene, most: int) -> Iterator[str]:
    def mark(name: str, colour: str) -> str:
        look = {"color": colour, "fillcolor": colour, "fontcolor": "white", "fontsize": 12, "height": 0.3}
        return f"{name} {_attributes(name, name, label=name.title(), **look)}"

    yield mark("start", GREEN)
    if scene.ends:
        yield f"{{ rank=sink; {mark('end', INK)} }}"
    for id in scene.ends:
        count = scene.states[id].ends
        label, weight = _table([f"<td> {count:,} </td>"]), min(_weight(count, most), 1)
        look = {"color": GREY, "style": "dotted", "penwidth": 1.4, "weight": 1 + round(20 * weight)}
        yield f"s{id} -> end {_attributes(f'end-{id}', 'ending', label=label, fontcolor=GREY, **look)}"


def _state(scene: Scene, state: State, most: int) -> str:
    counts = _small(f"{state.count:,}", INK)
    if (entered := scene.side_entries.get(state.id)) is not None:
        counts += _small(f"  {_ENTRY} {entered:,}" if entered else f"  {_GAINED_ENTRY}", GREEN)
    if scene.is_process and state.ends and state.id not in scene.ends:
        counts += _small(f"  {_END} {state.ends:,}", GREY)
    rows = [f"<td>{_text(state.symbol)}</td>", f"<td>{counts}</td>"]
    rows += [_badge(_text(output), RED, "white") for output in _few(state.outputs)]
    if state.tokens:
        rows.append(_badge(f"{state.tokens:,} live", AMBER, INK))
    style = _attributes(
        f"state-{state.id}",
        "state" + " output" * bool(state.outputs) + " live" * bool(state.tokens),
        label=_table(rows),
        fontcolor=INK,
        fillcolor=_between(*_FILLS, _weight(state.count, most)),
        color=RED if state.outputs else BLUE,
        penwidth=2 if state.outputs else 1,
    )
    return f"s{state.id} {style}"


def _edge(scene: Scene, transition: Transition, most: int, longest: float | None) -> str:
    is_entry, entry = transition.source_state is None, "start" if scene.is_process else f"e{transition.id}"
    ends = [entry if is_entry else f"s{transition.source_state}", f"s{transition.target_state}"]
    weight = _weight(transition.count, most)
    cell, figure, colour = "<td>", f"{transition.count:,}", _between(PALE, BLUE, weight)
    if transition.seconds is not None:
        took = duration(transition.seconds)
        cell = f'<td width="{12 + 6.5 * max(len(figure), len(took)):.0f}">'  # room for either
        if longest is not None:
            figure, colour = took, _between(_QUICK, _SLOW, math.sqrt(_weight(transition.seconds, longest)))
    rows = [f"{cell} {figure} </td>"] if transition.count else []
    if _needs_machine(scene, transition):
        rows.append(f"<td>{_small(f'machine {transition.machine}', GREY)}</td>")
    rows += [_badge(_text(output), RED, "white") for output in _few(transition.outputs)]
    backward = transition.id in scene.backward
    style = _attributes(
        f"transition-{transition.id}",
        "transition" + " output" * bool(transition.outputs),
        label=_table(rows) if rows else "",
        fontcolor=INK,
        color=RED if transition.outputs else GREEN if is_entry else colour,
        # Where every count is small, as in a taught model, no line is heavy.
        penwidth=round(
            (0.8 if longest is None else 1.5) + weight * min(6, 0.5 + math.log2(max(most, 1)) / 2), 2
        ),
        weight=1 + round(20 * weight),
        style="dashed" if _is_rare(scene, transition) else "solid",
        dir="back" if backward else "forward",
    )
    return f"{' -> '.join(ends[::-1] if backward else ends)} {style}"


def _is_rare(scene: Scene, transition: Transition) -> bool:
    """Whether projection left it in a parent, or added it to stand for those."""
    return transition.machine in scene.projected or not transition.count


def _needs_machine(scene: Scene, transition: Transition) -> bool:
    """Entries name their machine, and so do the ways in and out of a shared child, which must match."""
    if transition.source_state is None:
        return scene.has_several_machines and transition.count > 0
    owners = {scene.states[end].machine for end in (transition.source_state, transition.target_state)}
    return any(scene.machines[owner].kind == "shared" for owner in owners - {transition.machine})


def _legend(scene: Scene) -> str:
    states, transitions = scene.states.values(), scene.transitions
    entries = [transition for transition in transitions if transition.source_state is None]
    marks = {
        (_ENTRY, GREEN, "entry"): any(entry.count for entry in entries),
        (_GAINED_ENTRY, GREEN, "entry from a rare path"): not all(entry.count for entry in entries),
        ("- -", GREY, "rare"): any(_is_rare(scene, t) and t.source_state is not None for t in transitions),
        ("■", RED, "output"): any(s.outputs for s in states) or any(t.outputs for t in transitions),
        ("■", AMBER, "live tokens"): any(state.tokens for state in states),
    }
    key = [
        f'<font color="{colour}">{mark}</font> {text}' for (mark, colour, text), used in marks.items() if used
    ]
    lines = [scene.caption, "    ".join([*key, "numbers are counts"])] if transitions else [scene.caption]
    return _table(['<td height="8"></td>', *(f"<td>{line}</td>" for line in lines)])


def _text(text: str) -> str:
    """Users' text in a label, wrapped and cut. Graphviz reads a backslash there as an escape."""
    shown = visible(text[: 2 * _LINE_WIDTH * _MOST_LINES])
    if shown != shown.strip() or not shown:
        shown = f"“{shown}”"
    lines = textwrap.wrap(shown, _LINE_WIDTH)
    if len(lines) > _MOST_LINES:
        lines[_MOST_LINES - 1 :] = [f"{lines[_MOST_LINES - 1]}…"]
    return "<br/>".join(html.escape(line).replace("\\", "\\\\") for line in lines)


def _few(names: Sequence[str]) -> Sequence[str]:
    if len(names) <= _MOST_LISTED:
        return names
    return [*names[: _MOST_LISTED - 1], f"and {len(names) - _MOST_LISTED + 1:,} more"]


def _small(markup: str, colour: str) -> str:
    return f'<font point-size="10" color="{colour}">{markup}</font>'


def _badge(markup: str, fill: str, colour: str) -> str:
    return f'<td bgcolor="{fill}" cellpadding="3">{_small(markup, colour)}</td>'


def _table(cells: Sequence[str]) -> str:
    """A label with one cell in each row."""
    rows = "".join(f"<tr>{cell}</tr>" for cell in cells)
    return f'<<table border="0" cellspacing="1" cellpadding="1">{rows}</table>>'


def _attributes(id: str | None = None, classes: str | None = None, **others: object) -> str:
    given = {"id": id, "class": classes, **others}
    spelled = {name: str(value) for name, value in given.items() if value is not None}
    return "[" + " ".join(f"{n}={v}" if v.startswith("<") else f'{n}="{v}"' for n, v in spelled.items()) + "]"


def _weight(count: float, most: float) -> float:
    """From 0 to 1. The curve keeps a tenth of the busiest count visibly apart from a hundredth."""
    return math.pow(count / most, 0.7) if most else 0


def _between(light: str, dark: str, share: float) -> str:
    channels = zip(bytes.fromhex(light[1:]), bytes.fromhex(dark[1:]), strict=True)
    return "#" + bytes(round(a + (b - a) * share) for a, b in channels).hex()
