"""The live page, in a real browser."""

import pytest
from browser_rig import CHROMIUM, browsing
from daemon_rig import PAIRS, PATIENCE, events
from playwright.sync_api import expect

import ettflow

KEY = "<script>window.ran = 1</script>"
SYMBOL = '<img src=x onerror="window.ran = 1">'
RED = "rgb(179, 38, 30)"
CONFIGURATION = f"""
http.token_env = "TOKEN"
[streams.s]
{PAIRS}
[detectors.health]
streams = ["s"]
key = "device"
symbol = "state"
mode = "monitor"
severity = "critical"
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
    installed(CHROMIUM, "Chromium")
    line = ettflow.Detector("state", "device")
    line.learn(events("m0", "abc" * 100))
    line.save(daemon.folder / "line.ett")
    daemon.headers = {"Authorization": "Bearer sesame"}
    daemon.start(CONFIGURATION, env={"TOKEN": "sesame"})
    expect.set_options(timeout=PATIENCE * 1000)
    with browsing(daemon.url, http_credentials={"username": "anyone", "password": "sesame"}) as page:
        page.goto(daemon.url)
        yield page


def test_it_says_why_there_is_no_graph(page):
    page.route("**/graph", lambda route: route.fulfill(status=409, json={"error": "no graph is drawn"}))
    page.reload()
    expect(page.locator("[data-source=pairs] figure")).to_have_text("no graph is drawn")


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
    finding.get_by_role("button", name="Accept for all").click()
    expect(finding.get_by_role("button")).to_have_text(["Undo"])
    expect(page.locator("[data-source=health] svg")).to_contain_text("<img src=x")

    page.get_by_label("Key to look up").fill(KEY)
    page.get_by_label("Key to look up").press("Enter")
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
    expect(page.locator("#sinks tr", has_text="hook").locator("td").first).to_have_css("color", RED)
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


@pytest.mark.parametrize("width", [360, 1400])
def test_an_operator_works_through_the_alarms(daemon, page, width):
    page.set_viewport_size({"width": width, "height": 740})
    daemon.post("s", events(KEY * 3, "ab") + events("m2", ["a", SYMBOL]))
    alarms = page.locator("#alarms article")
    expect(alarms.locator(".badge")).to_have_text(["critical", "warning"])
    expect(alarms.first).to_be_in_viewport()
    expect(page.locator("#rate")).to_contain_text("2 alarms in the last 10 minutes")
    expect(page.locator("#noisiest tr")).to_have_count(2)
    finding, pair = alarms.filter(has_text="m2"), alarms.filter(has_text=KEY)

    pair.get_by_role("button", name="Acknowledge").click()
    expect(pair).to_contain_text("acknowledged")
    pair.get_by_role("button", name="Silence").click()
    page.get_by_label("Reason").fill(SYMBOL)
    assert page.evaluate("document.querySelector('dialog').scrollWidth") <= width
    page.get_by_label("Reason").press("Enter")
    expect(pair).to_contain_text(f"silenced: {SYMBOL}")
    assert [(it["key"], it["source"]) for it in daemon.get("/v1/silences").json()] == [(KEY * 3, "pairs")]
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    page.locator("#silences").get_by_role("button", name="End").click()
    expect(pair).not_to_contain_text("silenced")

    finding.get_by_role("button", name="Accept or clear").click()
    finding.get_by_role("button", name="Accept for this key").click()
    expect(finding).to_contain_text("cleared: accepted as normal")
    page.locator("[data-source=health]").get_by_role("button", name="Undo").click()
    expect(page.locator("[data-source=health] .rulings li")).to_have_count(0)

    history, form = page.locator("#alerts details"), page.locator("#filter")
    expect(history).to_have_count(2)
    form.get_by_label("Key").fill("m2")
    form.get_by_role("button", name="Filter").click()
    expect(history).to_have_count(1)
    daemon.post("s", events("m3", "ab") + events("m2", ["b", "x"]))
    expect(history.locator(".message")).to_contain_text(["m2: x", "m2: <img"])
    form.get_by_role("button", name="Show all").click()
    expect(history).to_have_count(4)


def test_a_model_is_learned_again_compared_and_brought_back(daemon, page):
    card = page.locator("[data-source=line]")
    card.get_by_label("How long to learn again").fill("2s")
    card.get_by_role("button", name="Learn again for").click()
    expect(card).to_contain_text("Learning again")
    daemon.post("t", events("m1", ["a", SYMBOL] * 20))
    expect(card).to_contain_text("another model was learned")
    card.get_by_role("button", name="What differs").click()
    expect(card.locator(".differences")).to_contain_text(f"new symbol: {SYMBOL}")
    card.get_by_role("button", name="Go back").click()
    expect(card).to_contain_text("an earlier model was brought back")


def test_a_missing_field_shows(daemon, page):
    daemon.post("s", {"device": "m1", "stat": "a"})
    expect(page.locator("#health")).to_have_text("a field is missing")
    expect(page.locator("#warnings")).to_contain_text("The nearest name that was seen is 'stat'")
