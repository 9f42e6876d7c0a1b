"""A model as text for people."""

import pyarrow as pa
import pyarrow.compute as pc

from ettflow.support.wording import counted, printable

_MOST_TRANSITIONS = 60
_KINDS = {"regular": "the regular part of", "shared": "shared by"}


def printout(machines: pa.Table, states: pa.Table, transitions: pa.Table) -> str:
    """A summary, and then the transitions by machine. A large model is cut to its busiest."""
    totals = [
        counted(len(machines), "machine"),
        counted(len(states), "state"),
        counted(len(transitions), "transition"),
    ]
    lines = [f"Detector with {', '.join(totals)}"]
    shown = transitions.sort_by([("count", "descending")])[:_MOST_TRANSITIONS].sort_by("machine")
    targets = states.filter(pc.is_in(states["id"], shown["target_state"])).to_pylist()
    outputs_of = {state["id"]: state["outputs"] for state in targets}
    rows = shown.sort_by([("machine", "ascending"), ("id", "ascending")]).to_pylist()
    steps = [
        f"{'(entry)' if row['source'] is None else printable(row['source'])} -> {printable(row['symbol'])}"
        for row in rows
    ]
    width, machine = max(map(len, steps), default=0), None
    for row, step in zip(rows, steps, strict=True):
        if row["machine"] != machine:
            machine = row["machine"]
            lines.append(_heading(machines, machine))
        outputs = sorted({*row["outputs"], *outputs_of[row["target_state"]]})
        hits = f", {row['hits']:,} hits" if row["hits"] else ""
        alerts = f"  => {', '.join(map(printable, outputs))}" if outputs else ""
        lines.append(f"  {step:{width}}  x{row['count']:,}{hits}{alerts}")
    if hidden := len(transitions) - len(shown):
        lines.append(f"and {hidden:,} rarer transitions: see transitions()")
    return "\n".join(lines)


def _heading(machines: pa.Table, machine: int) -> str:
    row = machines.slice(machine, 1).to_pylist()[0]
    if not (parents := row["parents"]):
        return f"machine {machine}"
    named = ", ".join(map(str, parents[:5])) + (f" and {len(parents) - 5:,} more" if len(parents) > 5 else "")
    return f"machine {machine}, {_KINDS[row['kind']]} {named}"
