"""Weekly sales in ten levels: learn how 20 products move, and seek those movements in 20 others.

    python examples/sales.py [Sales_Transactions_Dataset_Weekly.csv]

The file has a row for each product: its code, then its sales in the columns W0, W1 and so on, as in the
"Sales Transactions Dataset Weekly" of S. C. Tan and J. P. San Lau, in the UCI repository.
With no file, sales are made up.
"""

import re
import sys

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import ettflow
from ettflow.tables import to_table

PRODUCTS = 20
THRESHOLDS = (1, 5, 10, 20, 40)


def read_sales(path: str) -> np.ndarray:
    """A row for each product and a column for each week."""
    table = to_table(path)
    weeks = [table[name].to_numpy() for name in table.column_names if re.fullmatch(r"W\d+", name)]
    if not weeks or len(table) < 2 * PRODUCTS:
        raise SystemExit(f"{path} needs {2 * PRODUCTS} products, and the columns W0, W1 and so on")
    return np.column_stack(weeks)


def made_up_sales() -> np.ndarray:
    rng = np.random.default_rng(1)
    season = 1 + 0.4 * np.sin(np.linspace(0, 2 * np.pi, 52))
    return rng.poisson(rng.uniform(3, 35, (2 * PRODUCTS, 1)) * season)


def as_events(sales: np.ndarray, first_product: int) -> pa.Table:
    product, week = np.indices(sales.shape).reshape(2, -1)
    monday = np.datetime64("2024-01-01") + 7 * week
    return pa.table({"product": first_product + product, "week": monday, "sales": sales.ravel()})


def main(path: str | None = None) -> None:
    sales = read_sales(path) if path else made_up_sales()
    known, others = sales[:PRODUCTS], sales[PRODUCTS : 2 * PRODUCTS]
    levels = ettflow.Bins("sales", count=10, min=known.min(), max=known.max())
    detector = ettflow.Detector(symbol=levels, key="product", time="week")
    detector.learn(as_events(known, 1), complete=True)
    detector.merge()

    print("threshold  weeks that followed a learned move  mean weeks in a chain")
    for threshold in THRESHOLDS:
        detector.reset_tokens()  # the same weeks are read again
        result = detector.detect(as_events(others, PRODUCTS + 1), threshold=threshold)
        followed = pc.mean(pc.equal(result.events["outcome"], "advanced")).as_py()
        print(f"{threshold:9}  {followed:34.1%}  {pc.mean(result.chains['length']).as_py() or 0:21.1f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
