"""Three rules on two million readings, beside Polars counting the steps of the fleet."""

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
from harness import CALL_MICROS, call_micros, in_turns, report, report_ceiling
from workloads import RULES, fleet, polars_learn, readings

from ettflow import Rules

TARGET = 1.2


def rule_speed(name: str, table: pa.Table, frame: pl.DataFrame) -> None:
    text, rows = RULES[name]
    if name == "peak":
        streams = {"A": table}
    else:
        streams = {stream: table.filter(pc.field("stream") == stream) for stream in "AB"}

    def run() -> None:
        found = Rules(text).process(streams, time="time")["O"].num_rows
        assert found == rows, f"{name} gave {found} rows, not {rows}"

    ours, peer = in_turns(5, run, lambda: polars_learn(frame))
    report(f"rules: {name}", len(table) / ours, len(frame) / peer, TARGET, "events/s")


def small_call_micros(waiting: int) -> float:
    """The mean time of a call with one event, while so many runs wait."""
    rules = Rules("define stream A (k long); from every a=A -> A[k == a.k] select a.k insert into O;")
    rules.process(pa.table({"k": range(waiting), "time": pa.repeat(0, waiting)}), time="time")
    event = {"A": pa.table({"k": [0], "time": [0]})}
    rules.process(event, time="time")
    return call_micros(lambda: rules.process(event, time="time"))


def main() -> None:
    frame, table = pl.DataFrame(fleet()), readings()
    for name in RULES:
        rule_speed(name, table, frame)
    few, many = small_call_micros(10), small_call_micros(500_000)
    report_ceiling("rules: a call of one event", few, CALL_MICROS, "µs")
    report_ceiling("the same, 500,000 runs waiting", many, min(round(2 * few), CALL_MICROS), "µs")


if __name__ == "__main__":
    main()
