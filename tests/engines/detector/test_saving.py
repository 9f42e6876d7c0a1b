import copy
import json
import pickle
import random
from datetime import timedelta

import pyarrow.compute as pc
import pytest
from logs import column, detector, log

import ettflow
from ettflow._core import seal, unseal
from ettflow.support.atomic import replacing


def shouted(table):
    return pc.utf8_upper(table["symbol"])


def halfway(**options):
    model = detector(decay=ettflow.Decay(key_events=1, time=timedelta(hours=1)), **options)
    model.teach(list("ABC"), "jam")
    model.detect(log(k="AAB"))
    return model


def through_a_file(model, folder):
    model.save(folder / "model.ett")
    return ettflow.load(folder / "model.ett")


COPIES = {
    "file": through_a_file,
    "copy": lambda model, _: model.copy(),
    "copy.copy": lambda model, _: copy.copy(model),
    "deepcopy": lambda model, _: copy.deepcopy(model),
    "pickle": lambda model, _: pickle.loads(pickle.dumps(model)),
    "dict": lambda model, _: ettflow.Detector.from_dict(json.loads(json.dumps(model.to_dict()))),
}


@pytest.mark.parametrize("make_copy", COPIES.values(), ids=COPIES)
def test_a_copy_has_the_tokens_and_steps_and_is_independent(make_copy, tmp_path):
    model = halfway(preprocess=[ettflow.Changes("symbol", key="key")])
    twin = make_copy(model, tmp_path)
    assert (twin.to_dict(), twin.options["decay"]) == (model.to_dict(), model.options["decay"])
    for each in (twin, model):
        assert column(each.detect(log(10, k="BC")).events, "outputs") == [["jam"]]


def test_a_callable_is_passed_again(tmp_path):
    model = halfway(symbol=shouted)
    with pytest.raises(ettflow.OptionError, match=r"ettflow.load\(path, symbol=...\)"):
        through_a_file(model, tmp_path)
    for twin in (ettflow.load(tmp_path / "model.ett", symbol=shouted), pickle.loads(pickle.dumps(model))):
        assert len(twin.detect(log(10, k="c")).alerts) == 1


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda file: b"", "cut short"),
        (lambda file: file[:-9], "cut short"),
        (lambda file: b"case,activity\n" * 9, "not an ettflow file"),
        (lambda file: file[:8] + b"\x63" + file[9:], "version 99.*upgrade"),
        (lambda file: file[:50] + bytes([file[50] ^ 1]) + file[51:], "checksum"),
        (lambda file: seal("detector", "{}", {}), "corrupted"),
    ],
)
def test_a_damaged_file_is_refused_by_name(damage, message, tmp_path):
    (tmp_path / "bad.ett").write_bytes(damage(halfway().to_bytes()))
    with pytest.raises(ettflow.ModelFileError, match=f"bad.ett.*{message}"):
        ettflow.load(tmp_path / "bad.ett")


def test_damage_behind_a_good_checksum_is_mostly_refused_and_never_a_panic():
    (_, header, sections), rng, refused = unseal(halfway().to_bytes(), "detector"), random.Random(1), 0
    for _ in range(500):
        engine = bytearray(sections["engine"])
        engine[rng.randrange(len(engine))] = rng.choice([0, 1, 7, 251, 252, 253, 255])
        try:
            model = ettflow.loads(seal("detector", header, {"engine": bytes(engine)}), late="skip")
        except ettflow.ModelFileError:
            refused += 1
        else:
            model.detect(log(10, k="CABC"))
    assert refused > 150


@pytest.mark.parametrize("data", [{}, {"format": 99}, {"format": 1, "sections": {}, "model": 3}, []])
def test_a_foreign_dict_is_refused(data):
    with pytest.raises(ettflow.ModelFileError):
        ettflow.Detector.from_dict(data)


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (tmp_path / "model.ett").write_text("old")
    with pytest.raises(OSError, match="full"), replacing(tmp_path / "model.ett") as scratch:
        scratch.write_text("half")
        raise OSError("the disk is full")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"model.ett": "old"}


def test_a_copy_has_its_own_window_though_the_condition_is_a_callable():
    window = ettflow.signals.PredicateWindow(
        "time", duration="1h", time="time", condition=lambda table: pc.is_valid(table["time"])
    )
    model = detector(preprocess=[window])
    model.copy().detect(log(k="abc"))
    assert column(model.detect(log(10, k="a")).table, "time_values") == [[10]]
