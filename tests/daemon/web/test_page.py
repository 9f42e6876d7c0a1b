"""The live page, in a real browser."""

import shutil

import pytest
from daemon_rig import PAIRS, PATIENCE, events
from playwright.sync_api import expect, sync_playwright

import ettflow

KEY = "<script>window.ran = 1</script>"
SYMBOL = '<img src=x onerror="window.ran = 1">'
CONFIGURATION = f"""
http.token_env = "TOKEN"
[streams.s]
{PAIRS}
[detectors.health]
streams = ["s"]
key = "device"
symbol = "state"
mode = "monitor"
teach = [{{ sequence = ["a", "b"], output = "done" }}]
[streams.t]
[detectors.line]
streams = ["t"]
key = "device"
symbol = "state"
mode = "monitor"
model = "line.ett"
[sinks.screen]
type = "stdout"
"""


@pytest.fixture
def page(daemon, installed):
    chromium = installed(
        shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome"),
        "Chromium",
    )
    line = ettflow.Detector("state", "device")
    line.learn(events("m0", "abc" * 100))
    line.save(daemon.folder / "line.ett")
    daemon.headers = {"Authorization": "Bearer sesame"}
    daemon.start(CONFIGURATION, env={"TOKEN": "sesame"})
    expect.set_options(timeout=PATIENCE * 1000)
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium) as browser:
        page = browser.new_page(http_credentials={"username": "anyone", "password": "sesame"})
        faults, requested = [], []
        page.on("pageerror", lambda error: faults.append(error))
        page.on(
            "console",
            lambda message: "Content Security Policy" in message.text and faults.append(message.text),
        )
        page.on("request", lambda request: requested.append(request.url))
        page.goto(daemon.url)
        yield page
        assert (faults, page.evaluate("window.ran")) == ([], None)
        assert all(url.startswith(daemon.url) for url in requested)


def test_an_operators_visit(daemon, page):
    graph = page.locator("[data-source=pairs] svg")
    expect(graph.locator(".state")).to_have_count(2)
    expect(graph.locator(".live")).to_have_count(0)
    expect(page.locator("#health")).to_have_text("running")

    daemon.post("s", events(KEY, "ab"))
    alert = page.locator("#alerts details", has_text=f"{KEY}: pair")
    expect(graph.locator(".live")).to_contain_text("1 live")
    alert.click()
    expect(alert.locator(".stop")).to_contain_text(["a", "b"])
    expect(page.locator("#streams td").nth(1)).to_have_text("2")
    expect(page.locator("#sinks tr")).to_contain_text("ok")

    daemon.post("s", events("m2", ["a", SYMBOL]))
    finding = page.locator("#alerts details", has_text=f"m2: {SYMBOL} after a")
    finding.click()
    finding.get_by_role("button", name="Accept as normal").click()
    expect(finding.get_by_role("button")).to_have_text("Accepted")
    expect(page.locator("[data-source=health] svg")).to_contain_text("<img src=x")

    page.get_by_label("Key").fill(KEY)
    page.get_by_label("Key").press("Enter")
    expect(page.locator("#lookup-key")).to_have_text(KEY)
    expect(page.locator("#lookup article").first).to_contain_text("now at b")
    expect(graph.locator(".found")).to_have_count(1)

    daemon.post("s", {"note": KEY * 20})
    letter = page.locator("#letters details", has_text="it has no key").first
    letter.click()
    expect(letter.locator("pre")).to_contain_text(KEY)

    page.set_viewport_size({"width": 360, "height": 740})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360

    daemon.kill()
    expect(page.locator("#faults")).to_contain_text("does not answer")


def test_a_failing_sink_shows_with_its_answer_and_can_be_sent_to_again(daemon, page, webhook):
    webhook.answer = lambda alert: (400, {}, SYMBOL) if alert["key"] == "m1" else 200
    assert daemon.reload(f'{CONFIGURATION}[sinks.hook]\ntype = "webhook"\nurl = "{webhook.url}"')
    daemon.post("s", events("m1", "ab"))
    expect(page.locator("#health")).to_have_text("a sink is failing")
    expect(page.locator("#faults")).to_contain_text(f"it answered 400: {SYMBOL}")
    daemon.post("s", events("m2", "ab"))
    expect(again := page.get_by_role("button", name="Send again")).to_be_visible()
    webhook.answer = lambda alert: 200
    again.click()
    expect(again).to_have_count(0)
    assert [alert["key"] for alert in webhook.received] == ["m2", "m1"]


def test_a_muted_change_is_shown_until_it_is_rejected(daemon, page):
    cycle = ["a", SYMBOL, "b", "c"]
    daemon.post("t", events(KEY, cycle * 20))
    muted = page.locator("[data-source=line] .changes li")
    expect(muted).to_contain_text(f"the new symbol {SYMBOL}")
    change = page.locator("#alerts details", has_text="it is now muted")
    change.click()
    change.get_by_role("button", name="Reject").click()
    expect(muted).to_have_count(0)
    before = len(daemon.alerts(10))
    daemon.post("t", events(KEY, cycle * 20))
    assert len(daemon.alerts(before + 20)) >= before + 20
