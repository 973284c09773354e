import os
import shutil
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

# The first has no window to draw, and takes far less CPU time.
BROWSERS = ("chromium-headless-shell", "chromium", "chromium-browser")
QUIET = [
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
    *("--disable-quic", "--no-first-run"),
]
PATIENCE_MS = 30_000
COUNT_FETCHES = "{ const real = fetch; window.fetches = 0; fetch = (...all) => (window.fetches++, real(...all)); }"


@pytest.fixture(scope="module")
def browser():
    if not (chromium := next(filter(None, map(shutil.which, BROWSERS)), None)):
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop("NOT TESTED IN A BROWSER: install Chromium (apt-get install chromium)")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium, args=QUIET) as it:
        yield it


@pytest.fixture
def page(browser, server):
    """Its timers run only when told to, and its `complaints` fail the test unless the test clears them."""
    with browser.new_context(base_url=server.url, permissions=["clipboard-read", "clipboard-write"]) as context:
        context.set_default_timeout(PATIENCE_MS)
        context.clock.install(time=0)
        context.clock.pause_at(3_600)
        page = context.new_page()
        page.add_init_script(COUNT_FETCHES)
        page.complaints = []
        page.on("console", lambda it: it.type in ("error", "warning") and page.complaints.append(it.text))
        page.on("pageerror", lambda it: page.complaints.append(str(it)))
        page.on("request", lambda it: urlsplit(it.url).hostname == "127.0.0.1" or page.complaints.append(it.url))
        yield page
        assert not page.complaints
