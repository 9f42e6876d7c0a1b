import re
import runpy
import sys

import pytest
from project import ROOT

EXAMPLES = ROOT / "examples"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    def run_example(name, *arguments):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        return capsys.readouterr().out

    return run_example


def test_hospital_finds_just_the_neglected_patients(run, tmp_path):
    output = run("hospital.py")
    assert set(re.findall(r"Patient (\d+)", output)) == {"2013", "2048"}
    assert "home after lactate critical; expected intensive care" in output
    assert "needed intensive care" in (tmp_path / "hospital.svg").read_text(encoding="utf-8")


def test_discovery_draws_the_regular_part_of_a_log(run, tmp_path):
    cases = [["order", "pay", "ship"]] * 30 + [["order", "cancel"]]
    rows = (f"{case},{step},{day}" for case, steps in enumerate(cases) for day, step in enumerate(steps))
    (tmp_path / "log.csv").write_text("\n".join(["case,activity,time", *rows]))
    output = run("discovery.py", "log.csv", "-o", "log.dot")
    assert "92 events of 31 cases" in output
    assert "30  order > pay > ship" in output
    assert "ship" in (drawn := (tmp_path / "log.dot").read_text(encoding="utf-8"))
    assert "cancel" not in drawn
    with pytest.raises(SystemExit, match="no column 'id'"):
        run("discovery.py", "log.csv", "--key", "id")


def test_discovery_on_sepsis(run, real_data):
    output = run("discovery.py", real_data("sepsis.csv"), "--key", "case_id", "--time", "timestamp")
    assert "15,214 events of 1,050 cases" in output


@pytest.mark.parametrize("file", [None, "sales_transactions.csv"])
def test_fewer_weeks_of_sales_match_as_the_threshold_rises(run, real_data, file):
    output = run("sales.py", *([real_data(file)] if file else []))
    shares = [float(share) for share in re.findall(r"([\d.]+)%", output)]
    assert len(set(shares)) == 5
    assert shares == sorted(shares, reverse=True)
    assert shares[0] > 90
