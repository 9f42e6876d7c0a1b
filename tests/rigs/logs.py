"""Small logs for the detector's tests."""

import ettflow


def log(start=0, **runs):
    """`log(k="abc")` gives key k the symbols a, b and c, a second apart."""
    return [
        {"key": key, "symbol": symbol, "time": start + at}
        for key, symbols in runs.items()
        for at, symbol in enumerate(symbols)
    ]


def detector(**options):
    return ettflow.Detector(**{"symbol": "symbol", "key": "key", "time": "time", **options})


def counts(model):
    return {(row["source"], row["symbol"]): row["count"] for row in model.transitions().to_pylist()}


def column(table, name):
    return table[name].to_pylist()


def cases(*counted):
    """`cases((3, "ab"))` is three keys that each have a and then b."""
    return log(**{f"{'-'.join(run)}-{n}": run for count, run in counted for n in range(count)})


def in_turn(runs, start=0, name="case"):
    """A key for each of these runs, one after the other."""
    return [row for n, run in enumerate(runs) for row in log(start + 100 * n, **{f"{name}-{n}": run})]


def timed(key="k", **times):
    return [{"key": key, "symbol": symbol.rstrip("_"), "time": time} for symbol, time in times.items()]


def kinds(result):
    return column(result.anomalies, "kind")


def messages(result):
    return column(result.anomalies, "message")
