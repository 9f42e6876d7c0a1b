"""With late="retime", a key whose events come behind the others' is judged by its own clock."""

import pytest
from logs import column, detector

import ettflow
from ettflow import Decay

LAG = 600
COPIES = {
    "same": lambda model: model,
    "file": lambda model: ettflow.loads(model.to_bytes()),
    "dict": lambda model: ettflow.Detector.from_dict(model.to_dict()),
}


def event(symbol, time):
    return [{"key": "slow", "symbol": symbol, "time": time}]


@pytest.mark.parametrize("copied", COPIES.values(), ids=COPIES)
def test_its_tokens_decay_by_its_own_clock(copied):
    model = detector(decay=Decay(time="1m"), late="retime")
    model.teach(["a", "b"], "jam")
    for now, pause, alerts in [(1000, 50, 1), (2000, 70, 0)]:
        model.advance(now)
        model.detect(event("a", now - LAG))
        model = copied(model)
        model.advance(now + pause)
        assert len(model.tokens()) == alerts
        assert len(model.detect(event("b", now + pause - LAG)).alerts) == alerts


@pytest.mark.parametrize("copied", COPIES.values(), ids=COPIES)
def test_it_stalls_only_when_it_falls_silent(copied):
    model = detector(late="retime")
    model.learn([row for time in range(900) for row in event("abc"[time % 3], time)])
    for now in range(2000, 2009):
        assert not len(model.advance(now).anomalies)
        assert not len(model.monitor(event("abc"[now % 3], now - LAG)).anomalies)
        model = copied(model)
    assert column(model.advance(2100).anomalies, "kind") == ["stalled", "silent"]
