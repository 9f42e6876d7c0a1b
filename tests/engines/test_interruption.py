"""Ctrl-C, and two threads on one model."""

import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest

import ettflow

ROWS = 4_000_000
PATTERN = "define stream s (k long, v long); from every a=s -> b=s[v < 0] select a.v insert into Never;"


@pytest.fixture(scope="module")
def table():
    chance = np.random.default_rng(1)
    columns = {"k": chance.integers(0, 500_000, ROWS), "v": chance.integers(0, 50, ROWS)}
    return pa.table(columns | {"t": chance.permutation(ROWS) + 100})


def interrupted(model, call):
    """Has Ctrl-C pressed once the call has the model, which shows as its being busy."""
    has_ended = threading.Event()

    def press():
        while not has_ended.wait(0.001):
            try:
                _ = model.live_keys
            except ettflow.Error:
                signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
                return

    with ThreadPoolExecutor(1) as other:
        other.submit(press)
        try:
            with pytest.raises(KeyboardInterrupt):
                call()
        finally:
            has_ended.set()


@pytest.mark.parametrize("call", ["learn", "detect", "monitor"])
def test_a_detector_is_left_as_it_was(table, call):
    detector = ettflow.Detector(key="k", symbol="v", time="t", preprocess=[ettflow.Changes("v", key="k")])
    detector.learn([{"k": 1, "v": v, "t": v} for v in range(50)])
    before = detector.to_dict()
    interrupted(detector, lambda: getattr(detector, call)(table))
    assert detector.to_dict() == before
    getattr(detector, call)(table[:1000])


def test_so_is_one_that_is_being_compressed(table):
    detector = ettflow.Detector(key="k", symbol="v", reuse_states=False)
    detector.learn(table[:600_000])
    before = detector.states()
    interrupted(detector, lambda: detector.compress(0.5))
    assert detector.states() == before


@pytest.mark.parametrize("kind", [ettflow.Changes, ettflow.Carry])
def test_so_is_a_step(table, kind):
    step = kind("v", key="k")
    step(table[:10])
    before = step.snapshot()
    interrupted(step, lambda: step(table))
    assert step.snapshot() == before


def test_rules_that_would_take_hours_are_left_as_they_were(table):
    rules = ettflow.Rules(PATTERN, max_partial_matches=10**9)
    rules.process([{"k": 1, "v": 1, "t": 1}], time="t")
    before = rules.to_bytes()
    interrupted(rules, lambda: rules.process(table, time="t"))
    assert rules.to_bytes() == before


def test_a_second_thread_is_told_that_the_model_is_in_use():
    has_begun, may_end = threading.Event(), threading.Event()

    def classify(table):
        has_begun.set()
        may_end.wait()
        return table["v"]

    detector = ettflow.Detector(symbol=classify)
    with ThreadPoolExecutor(1) as other:
        learning = other.submit(detector.learn, [{"v": "a"}])
        has_begun.wait()
        try:
            for call in (
                detector.states,
                detector.merge,
                detector.copy,
                lambda: detector.detect([{"v": "a"}]),
            ):
                with pytest.raises(ettflow.Error, match="in use by another call"):
                    call()
        finally:
            may_end.set()
        learning.result()
    assert len(detector.states()) == 1
