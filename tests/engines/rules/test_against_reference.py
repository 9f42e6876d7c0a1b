"""Random patterns and sequences must give the same rows in `ettflow.Rules` and in the plain reference.

For a longer search, set ETTFLOW_SEEDS to a range such as 1000:5000.
"""

import os
import random
from itertools import groupby

import pyarrow as pa
import pytest
from reference.rules_cases import feed, random_events, random_query
from reference.rules_reference import Reference

import ettflow

SEEDS = range(*map(int, os.environ.get("ETTFLOW_SEEDS", "0:100").split(":")))
QUERIES_PER_SEED = 15
MILLISECOND = 10**6


def expected_rows(query, events, end):
    reference = Reference(query)
    for event in events:
        reference.process(event)
    reference.advance(end)
    return reference.rows


def actual_rows(query, events, end):
    rules = ettflow.Rules(str(query))
    results = [rules.advance(0)]
    results += [feed(rules, burst) for _, burst in groupby(events, key=lambda event: event.stream)]
    results.append(rules.advance(end / 1000))
    *columns, times = pa.concat_tables(result["Out"] for result in results).columns
    millis = [nanos // MILLISECOND for nanos in times.cast("int64").to_pylist()]
    return list(zip(*(column.to_pylist() for column in columns), millis, strict=True))


@pytest.mark.filterwarnings("ignore:.*skipped")
@pytest.mark.parametrize("seed", SEEDS)
def test_rules_agree_with_the_reference(seed):
    rng = random.Random(seed)
    for _ in range(QUERIES_PER_SEED):
        query, events = random_query(rng), random_events(rng)
        end = events[-1].time // 1000 * 1000 + 2000
        assert actual_rows(query, events, end) == expected_rows(query, events, end), f"{query}\n{events}"
