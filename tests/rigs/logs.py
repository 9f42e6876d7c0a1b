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
