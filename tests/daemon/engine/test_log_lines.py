"""Templates stay with the model, wherever the daemon takes that."""

import pytest
from engine_rig import T
from presses import HEALTH, RECORDED

import ettflow

# One kind of line, whose symbol is the text of whichever comes first.
ANN, BOB = "session opened for ann", "session opened for bob"
STEP = 'preprocess = [{ type = "template" }]\n'
LEARNER = (
    '[detectors.health]\nstreams = ["s"]\nkey = "host"\nsymbol = "template"\nlearn_for = "1000s"\n' + STEP
)


def sessions(opening, start, end, field="message"):
    lines = [opening, "job 1 done"]
    return [{"host": "h", field: lines[time // 10 % 2], "ts": T + time} for time in range(start, end, 10)]


def model(opening):
    detector = ettflow.Detector(symbol="template", key="host", time="ts", preprocess=[ettflow.Template()])
    detector.learn(sessions(opening, -2000, 0))
    return detector


def symbol_in(file, line):
    detector = ettflow.loads(file, preprocess=[ettflow.Template()])
    return detector.monitor(sessions(line, 0, 10)).table["template"][0].as_py()


@pytest.mark.parametrize(
    ("steps", "field"),
    [("", "message"), (STEP, "message"), ('preprocess = [{ type = "template", column = "m" }]\n', "m")],
)
def test_a_model_file_brings_its_templates(bench, tmp_path, steps, field):
    model(ANN).save(tmp_path / "normal.ett")
    engine = bench(RECORDED + HEALTH + steps)
    assert engine.turn(s=sessions(BOB, 0, 200, field)) == []
    assert ("h", "unexpected") in engine.turn(s=sessions("disk 3 is on fire", 200, 240, field))
    assert "disk <*> is on fire" in engine.alerts[0]["message"]
    assert symbol_in(engine.pipeline.model("health"), BOB) == ANN


def test_templates_outlast_learning_restarts_and_reloads(bench):
    engine = bench(RECORDED + LEARNER)
    engine.turn(s=sessions(ANN, 0, 1000))
    assert engine.turn(s=sessions(BOB, 1000, 1200)) == []
    assert engine.summary("health")["mode"] == "monitor"
    engine.configure(RECORDED + LEARNER)
    assert engine.turn(s=sessions(BOB, 1200, 1400)) == []
    assert symbol_in(engine.pipeline.model("health"), BOB) == ANN
    engine.revise("relearn", "health", None)
    engine.turn(s=sessions(BOB, 1400, 1600))
    assert symbol_in(engine.pipeline.next_model("health"), BOB) == ANN


def test_another_model_and_an_earlier_one_come_with_their_own_templates(bench, tmp_path):
    model(ANN).save(tmp_path / "normal.ett")
    engine = bench(RECORDED + HEALTH + STEP)
    assert engine.turn(s=sessions(BOB, 0, 200)) == []
    earlier = engine.pipeline.model("health")
    model(BOB).save(tmp_path / "normal.ett")
    engine.configure(RECORDED + HEALTH + STEP)
    assert engine.turn(s=sessions(ANN, 200, 400)) == []
    engine.revise("restore", "health", earlier)
    assert engine.turn(s=sessions(BOB, 400, 600)) == []
    assert symbol_in(engine.pipeline.model("health"), BOB) == ANN


def test_a_step_of_a_stream_keeps_its_templates_over_restarts(bench):
    engine = bench(RECORDED + STEP + LEARNER.removesuffix(STEP))
    engine.turn(s=sessions(ANN, 0, 1000))
    assert engine.turn(s=sessions(BOB, 1000, 1200)) == []
    assert ("h", "unexpected") in engine.turn(s=sessions("disk 3 is on fire", 1200, 1240))


def test_a_rejected_event_leaves_no_template(bench):
    engine = bench(RECORDED + LEARNER)
    engine.turn(s=[{"host": "h" * 600, "message": BOB, "ts": T}, *sessions(ANN, 0, 100)])
    assert engine.reasons() == ["too_large"]
    assert symbol_in(engine.pipeline.model("health"), BOB) == ANN
