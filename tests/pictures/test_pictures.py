import random
import re
import struct
import sys
from html.parser import HTMLParser
from xml.etree import ElementTree

import pygraphviz
import pytest
from typer.testing import CliRunner

from ettflow import Detector, OptionError
from ettflow.cli.commands import app

SVG = "{http://www.w3.org/2000/svg}"
HOSTILE = [
    'say "hi"',
    "it's <b>bold</b>",
    "</svg><script>x</script>",
    "a &amp; b &#60; &nbsp;",
    "\\N \\G \\n \\l end\\",
    '"]; a -> b [href="x',
    "--> ]]> <!--",
    'charset="latin1"',
    "{a|b} 温度 é",
]


def groups(picture):
    return {group.get("id"): group for group in ElementTree.fromstring(picture.svg).iter(f"{SVG}g")}


def texts(group):
    return [text.text.replace("\xa0", " ").strip() for text in group.iter(f"{SVG}text")]


def heights(picture):
    """How far down each symbol is drawn."""
    labels = (group.find(f"{SVG}text") for id, group in groups(picture).items() if id.startswith("state-"))
    return {label.text: float(label.get("y")) for label in labels}


def learned(words):
    detector = Detector("symbol", "key")
    rows = [{"key": key, "symbol": symbol} for key, word in enumerate(words) for symbol in word]
    detector.learn(rows, complete=True)
    detector.merge()
    return detector


def test_counts_entries_outputs_and_tokens_are_shown():
    detector = learned(["abc"] * 1200 + ["ac"] * 30 + ["bc"] * 5)
    detector.set_output("done", symbol="c")
    ids = {(t["source"], t["symbol"]): t["id"] for t in detector.transitions().to_pylist()}
    detector.set_output("shortcut", transition=ids["a", "c"])
    detector.detect({"key": [1, 2], "symbol": ["a", "a"]})
    drawn = groups(detector.plot())
    a, b, c = (drawn[f"state-{id}"] for id in detector.states().sort_by("symbol")["id"].to_pylist())
    entry, busy, rare = (drawn[f"transition-{ids[ends]}"] for ends in [(None, "a"), ("a", "b"), ("a", "c")])

    assert [texts(state) for state in (a, b, c)] == [
        ["a", "1,230", "2 live"],
        ["b", "1,205", "● 5"],
        ["c", "1,235", "done"],
    ]
    assert [texts(arrow) for arrow in (entry, busy, rare)] == [["1,230"], ["1,200"], ["30", "shortcut"]]
    assert "live" in a.get("class").split()
    busy_width, rare_width = (float(arrow.find(f"{SVG}path").get("stroke-width")) for arrow in (busy, rare))
    assert busy_width > 3 * rare_width


@pytest.mark.parametrize("text", HOSTILE)
def test_quotes_and_markup_stay_text(text, capfd):
    detector = Detector("symbol")
    detector.teach(["first", text], text)
    picture = detector.plot()
    assert texts(groups(picture)["state-1"]) == [text, "1", text]
    graph = pygraphviz.AGraph(string=picture.dot)
    assert (graph.number_of_nodes(), graph.number_of_edges()) == (3, 2)
    assert picture.png.startswith(b"\x89PNG")

    tags, cells = set(), []
    page = HTMLParser()
    page.handle_starttag = lambda tag, attributes: tags.add(tag)
    page.handle_data = cells.append
    page.feed(picture.html)
    assert text in cells
    assert not tags & {"script", "b", "a", "img", "link"}
    assert not re.search("^(Error|Warning)", capfd.readouterr().err, re.MULTILINE)


@pytest.mark.parametrize(
    ("symbol", "shown"),
    [
        ("a\nb\x00\u202e", ["a\\nb\\x00\\u202e"]),
        ("x" * 100_000, ["x" * 24, "x" * 24, "x" * 24 + "…"]),
    ],
    ids=["controls", "long"],
)
def test_awkward_text_is_made_visible(symbol, shown):
    assert texts(groups(learned([[symbol]]).plot())["state-0"]) == [*shown, "1"]


def test_children_are_boxed_and_their_callers_named():
    detector = Detector("symbol")
    for number in range(6):
        detector.teach([f"start {number}", *"abcd", f"end {number}"], number)
    detector.compress()
    picture = detector.plot()
    assert texts(groups(picture)["machine-6"]) == ["machine 6: shared by 0, 1, 2, and 3 more"]
    graph = pygraphviz.AGraph(string=picture.dot)  # which must outlive its subgraphs
    [box] = graph.subgraphs()
    inside = {f"s{state['id']}" for state in detector.states().to_pylist() if state["symbol"] in "abcd"}
    assert set(box.nodes()) == inside
    [way_out] = (t["id"] for t in detector.transitions().to_pylist() if t["symbol"] == "end 4")
    assert texts(groups(picture)[f"transition-{way_out}"]) == ["1", "machine 4"]


def test_rare_transitions_of_a_projected_model_are_dashed():
    detector = learned(["abc"] * 10 + ["ac"])
    detector.project(5)
    drawn = groups(detector.plot())
    assert texts(drawn["machine-1"]) == ["machine 1: the regular part of 0"]
    arrows = (group for id, group in drawn.items() if id.startswith("transition-"))
    assert [texts(arrow) for arrow in arrows if arrow.find(f"{SVG}path").get("stroke-dasharray")] == [["1"]]


def test_the_main_path_reads_from_the_entry_although_a_loop_is_busier():
    y = heights(learned(["ab" + "cdb" * 9 + "e", "acdbcde"] * 3).plot(direction="down"))
    assert y["a"] < y["b"] < y["c"] < y["d"]


def test_a_large_model_is_cut_to_its_busiest_transitions_and_says_so():
    rng = random.Random(1)
    detector = learned([rng.choices(range(50), [0.9**n for n in range(50)], k=20_000)])
    listed = detector.transitions().to_pylist()
    for limit, sizes in [(None, range(25, 60)), (7, [7])]:
        picture = detector.plot(max_transitions=limit)
        drawn = groups(picture)
        shown = [t["count"] for t in listed if f"transition-{t['id']}" in drawn]
        assert len(shown) in sizes
        # The one entry, which was taken once, and the way from it leave room for most of the busiest.
        assert sorted(shown)[3:] == sorted(t["count"] for t in listed)[3 - len(shown) :]
        assert picture.caption.startswith(f"Cut to the busiest {len(shown)} of {len(listed):,} transitions")
        assert picture.caption in texts(drawn["graph0"])


@pytest.mark.parametrize("seed", range(25))
def test_any_reshaped_model_is_drawn_whole(seed, capfd):
    rng = random.Random(seed)
    detector = Detector("symbol", "key", reuse_states=rng.random() < 0.5)
    parts = [rng.choices("abcdefgh", k=rng.randint(2, 4)) for _ in range(3)]
    for key in range(rng.randint(1, 7)):
        word = [f"start {key}", *(symbol for part in rng.sample(parts, 2) for symbol in part)]
        detector.learn({"key": [key] * len(word), "symbol": word})
    for _ in range(2):
        rng.choice([detector.merge, lambda: detector.project(2), lambda: detector.compress(0.2)])()
    drawn = groups(detector.plot(max_transitions=200))
    assert {f"state-{id}" for id in detector.states()["id"].to_pylist()} <= drawn.keys()
    assert {
        f"transition-{t['id']}" for t in detector.transitions().to_pylist() if t["source"]
    } <= drawn.keys()
    assert not re.search("^(Error|Warning)", capfd.readouterr().err, re.MULTILINE)


def test_each_format_is_chosen_by_its_name(tmp_path):
    detector = learned(["ab"])
    for name, start in {
        "m.SVG": b"<svg",
        "m.png": b"\x89PNG",
        "m.dot": b"digraph",
        "m.html": b"<!doctype",
    }.items():
        picture = detector.plot(tmp_path / name)
        assert (tmp_path / name).read_bytes().startswith(start)
    assert picture._repr_svg_() == picture.svg
    with pytest.raises(OptionError, match=r"must end with .svg, .png, .dot or .html, not 'm.jpg'"):
        detector.plot(tmp_path / "m.jpg")
    assert not (tmp_path / "m.jpg").exists()


def test_a_long_model_gives_a_png_of_bounded_size():
    detector = Detector("symbol")
    detector.teach(range(100), "end")
    assert max(struct.unpack(">II", detector.plot().png[16:24])) <= 5760


def test_a_system_that_lacks_graphvizs_libraries_is_told_so(tmp_path, monkeypatch):
    (tmp_path / "pygraphviz.py").write_text("raise ImportError('libXext.so.6: cannot open shared object')")
    (tmp_path / "log.csv").write_text("state\nrun\nstop\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "pygraphviz")
    monkeypatch.chdir(tmp_path)
    (detector := Detector("state")).save("m.ett")
    for line in ("show m.ett -o m.svg", "report log.csv --symbol state -o r.html"):
        result = CliRunner().invoke(app, line, catch_exceptions=False)
        assert result.exit_code == 2
        assert re.search("error: Graphviz cannot be loaded: libXext.*apt install", result.stderr)
    assert "libXext" in detector._repr_html_()


def test_an_empty_model_says_so():
    assert texts(groups(Detector("symbol").plot())["graph0"]) == ["The model is empty."]


@pytest.mark.parametrize("option", [{"max_transitions": 0}, {"direction": "up"}])
def test_bad_options_are_named(option):
    with pytest.raises(OptionError, match=next(iter(option))):
        Detector("symbol").plot(**option)


def test_sepsis_reads_from_registration_to_return(real_data):
    detector = Detector("activity", "case_id", "timestamp")
    detector.learn(real_data("sepsis.csv"), complete=True)
    detector.merge()
    detector.project(75)
    y = heights(detector.plot())
    path = ["ER Registration", "ER Triage", "IV Antibiotics", "Admission NC", "Release A", "Return ER"]
    assert sorted(path, key=y.get) == path
    assert len(y) == 11
