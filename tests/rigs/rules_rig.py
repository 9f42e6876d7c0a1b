"""Runs rules on short scripts of events, such as "A1 B2:7 A4@x"."""

import re

import pyarrow as pa

from ettflow import Rules

STREAMS = "".join(f"define stream {name} (t int, v int, k string);" for name in "ABCD")
SCHEMA = pa.schema({"t": pa.int32(), "v": pa.int32(), "k": pa.string()})


def parse(script):
    """Each word is a stream and a time in seconds, then perhaps `:value` and `@key`."""
    words = (re.fullmatch(r"([A-D])(\d+)(?::(\d+))?(?:@(\w+))?", word).groups() for word in script.split())
    return [(stream, {"t": int(t), "v": int(v or 0), "k": key or "x"}) for stream, t, v, key in words]


def feed(rules, events):
    """One call with all the events."""
    streams = {}
    for stream, row in events:
        streams.setdefault(stream, []).append(row)
    return rules.process(
        {name: pa.Table.from_pylist(rows, SCHEMA) for name, rows in streams.items()}, time="t"
    )


def rows(*results, stream="Out"):
    """Each row as a tuple that ends with its time in seconds."""
    found = (row.values() for result in results for row in result[stream].to_pylist())
    return [(*values, time.timestamp()) for *values, time in found]


def run(text, script, until=100, stream="Out"):
    """The rows of an app that starts at time 0 and gets one event at a time."""
    rules = Rules(STREAMS + text)
    results = [rules.advance(0), *(feed(rules, [event]) for event in parse(script)), rules.advance(until)]
    return rows(*results, stream=stream)
