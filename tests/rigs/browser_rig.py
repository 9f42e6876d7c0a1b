"""A real Chromium, which notes what a page should never do."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")


@contextmanager
def browsing(origin, **options):
    """A page that may fetch only from `origin`. Hostile text shows itself by setting `window.ran`."""
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=CHROMIUM) as browser:
        page = browser.new_page(**options)
        faults, requested = [], []
        page.on("pageerror", lambda error: faults.append(error))
        page.on(
            "console",
            lambda message: "Content Security Policy" in message.text and faults.append(message.text),
        )
        page.on("request", lambda request: requested.append(request.url))
        yield page
        assert (faults, page.evaluate("window.ran")) == ([], None)
        assert all(url.startswith(origin) for url in requested)
