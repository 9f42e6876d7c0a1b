"""Reports, and what a notebook shows, in a real browser."""

import pytest
from browser_rig import CHROMIUM, browsing
from playwright.sync_api import expect

import ettflow

KEY = "</bdi><script>window.ran = 1</script>"
SYMBOL = '"><img src=x onerror=ran=1>'
USUAL = ["placed", "</svg></style>", "sent"]


def orders(runs):
    return [
        {"order": key, "step": step, "ts": 600 * number + 90 * at**2}
        for number, (key, steps) in enumerate(runs.items())
        for at, step in enumerate(steps)
    ]


TODAY = orders(
    {f"new-{n}": USUAL for n in range(40)} | {KEY: [USUAL[0], SYMBOL, *USUAL[1:]], "cut": USUAL[:2]}
)


@pytest.fixture
def model():
    detector = ettflow.Detector("step", "order", "ts")
    detector.learn(orders({f"old-{n}": USUAL for n in range(200)}), complete=True)
    return detector


@pytest.fixture
def page(installed, tmp_path):
    installed(CHROMIUM, "Chromium")
    with browsing(tmp_path.as_uri(), offline=True) as page:
        yield page


def test_an_analysts_visit(page, model, tmp_path):
    ettflow.report(TODAY, model, complete=True, title=KEY).save(tmp_path / "report.html")
    page.goto((tmp_path / "report.html").as_uri())
    expect(page.locator("h1")).to_have_text(KEY)
    expect(page.locator("script, img")).to_have_count(0)
    ids = page.locator("[id]").evaluate_all("parts => parts.map(part => part.id)")
    assert len(ids) == len(set(ids))

    picture = page.locator("#process svg:visible")
    expect(picture.locator(".start")).to_have_text("Start")
    expect(picture.locator(".end")).to_have_text("End")
    expect(picture.locator(".transition text", has_text="41")).to_have_count(2)
    places = [state.bounding_box()["x"] for state in picture.locator(".state").all()]
    page.get_by_label("By time").check()
    expect(picture.locator(".transition text", has_text="41")).to_have_count(0)
    expect(picture.locator(".transition text", has_text="90 s")).to_have_count(2)
    assert [state.bounding_box()["x"] for state in picture.locator(".state").all()] == places

    findings = page.locator("article:visible")
    expect(findings).to_have_count(2)
    expect(findings.first).to_contain_text(KEY)
    expect(findings.first.locator(".found bdi")).to_have_text(SYMBOL)
    page.locator(".timeline a[href]").last.click()
    expect(page.locator("article:target")).to_contain_text("cut")
    page.get_by_label("1 unexpected").uncheck()
    expect(findings).to_have_count(1)

    page.set_viewport_size({"width": 380, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 380


def test_a_notebook(page, model, tmp_path):
    model.set_output(SYMBOL, symbol="sent")
    rules = ettflow.Rules(
        "define stream S (step string); @info(name='<i>') from S select step insert into Seen;"
    )
    shown = {
        "detector": model,
        "empty": ettflow.Detector(KEY),
        "alerts": model.detect(TODAY),
        "findings": model.copy().monitor(TODAY, complete=True),
        "nothing": model.end_runs(),
        "rules": rules,
        "rows": rules.process(TODAY[-6:], time="ts"),
        "report": ettflow.report(TODAY, model),
    }
    cells = "".join(f'<div id="{name}">{each._repr_html_()}</div>' for name, each in shown.items())
    (tmp_path / "notebook.html").write_text(f'<meta charset="utf-8">{cells}', "utf-8")
    page.goto((tmp_path / "notebook.html").as_uri())

    expect(page.locator("script, img, i")).to_have_count(0)
    expect(page.locator("#detector svg .state")).to_have_count(3)
    expect(page.locator("#empty")).to_contain_text(KEY)
    expect(page.locator("#alerts")).to_contain_text("alerts: 40 rows, the first 10 shown")
    expect(page.locator("#alerts td", has_text=SYMBOL)).to_have_count(10)
    expect(page.locator("#findings")).to_contain_text(f"{KEY}: {SYMBOL} after placed")
    expect(page.locator("#nothing")).to_have_text("Result: 0 events, 0 alerts, 0 findings")
    expect(page.locator("#rules td").first).to_have_text("<i>")
    expect(page.locator("#rows td", has_text=SYMBOL)).to_have_count(1)
    frame = page.frame_locator("#report iframe")
    frame.get_by_role("link", name="Slowest steps").click()
    expect(frame.locator("#steps:target")).to_be_visible()
