"""Process discovery: the directly-follows graph of an event log, cut down to its regular part.

    python examples/discovery.py sepsis.csv --key case_id --time timestamp --at-least 75 -o sepsis.svg

An XES log needs no column names.
"""

import argparse
from collections import Counter

import pyarrow.compute as pc

import ettflow


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("log", help="a CSV, Excel, Parquet, JSON lines or XES file")
    parser.add_argument("--key", default="case")
    parser.add_argument("--symbol", default="activity")
    parser.add_argument("--time", default="time")
    parser.add_argument("--at-least", type=int, help="the count of a regular step; by default 7%% of cases")
    parser.add_argument("-o", "--output", default="process.svg")
    args = parser.parse_args()

    detector = ettflow.Detector(symbol=args.symbol, key=args.key, time=args.time)
    events = detector.learn(args.log, complete=True).events
    cases = pc.count_distinct(events["key"].cast("string")).as_py()
    detector.merge()  # each first activity began a machine of its own
    print(f"{len(events):,} events of {cases:,} cases took {len(detector.transitions()):,} transitions.")

    at_least = args.at_least or max(1, round(0.07 * cases))
    detector.project(at_least, isolate=True)
    print(
        f"Drew those taken {at_least:,} times or more in {args.output}: {detector.plot(args.output).caption}"
    )

    chains = detector.detect(args.log).chains
    print("The commonest unbroken stretches of the regular process:")
    for symbols, count in Counter(map(tuple, chains["symbols"].to_pylist())).most_common(5):
        print(f"{count:8,}  {' > '.join(symbols)}")


if __name__ == "__main__":
    try:
        main()
    except (ettflow.Error, OSError) as error:
        raise SystemExit(str(error)) from None
