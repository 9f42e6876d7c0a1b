"""Values that real devices send are the same in a file, in a frame and in the daemon."""

import json

import pytest
from inputs import INPUTS, events
from seeing import seen, watching

import ettflow

pytestmark = pytest.mark.filterwarnings("ignore::ettflow.SkippedRowsWarning")


@pytest.mark.parametrize(
    ("name", "key", "sequence", "found"),
    [
        ("value-empty-and-nan.jsonl", "button-1", ["single", "single"], 1),
        ("value-empty-and-nan.jsonl", "tank-1", ["low", "nan", "high"], 1),
        ("value-padded-text.jsonl", None, ["RUN", "STOP"], 2),
        ("value-decomposed-accents.jsonl", "Küche", ["geo\u0308ffnet", "zu"], 1),
        ("value-field-case.jsonl", "press-1", ["run", "stop"], 1),
    ],
)
def test_a_sequence_is_found_all_three_ways(bench, tmp_path, name, key, sequence, found):
    detector = ettflow.Detector("state", "device")
    detector.teach(sequence, "o")
    detector.save(tmp_path / "m.ett")
    text = (INPUTS / name).read_text()
    engine = bench('[streams.s]\n[detectors.d]\nstreams = ["s"]\nmodel = "m.ett"')
    keys = [key for key, _ in engine.turn(s=text)]
    for data in (INPUTS / name, list(map(json.loads, text.splitlines()))):
        assert ettflow.load(tmp_path / "m.ett").detect(data).alerts["key"].to_pylist() == keys
    assert len(keys) == found
    assert key is None or set(keys) == {key}


def test_what_a_frame_wrote_is_what_it_held():
    found = events(INPUTS / "value-written-by-a-frame.csv", "device", ["mode", "open"])
    assert [each.split()[1] for each in found] == ["1|false", "2|true", "0|true", "0|false"]


def test_bare_codes_stay_as_sent_and_padding_goes(bench, tmp_path):
    engine, codes = (
        watching(bench, tmp_path, "", "value", "state"),
        (INPUTS / "value-codes-like-numbers.txt").read_text(),
    )
    for payload in (*codes.split(), (INPUTS / "value-nul-padded-payload.bin").read_bytes()):
        engine.turn(s=payload)
    assert seen(engine, 0, 0) == [*codes.split(), "RUN"]


def test_a_lookup_finds_codes_and_keeps_versions():
    table = ettflow.Lookup("code", INPUTS / "value-lookup-codes.csv")({"code": [1, 2, 3]})
    assert table["firmware"].to_pylist() == ["1.10", "1.1", "12E3"]
