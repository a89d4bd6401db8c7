"""A real Chromium on a server with keys. Any complaint in the browser's console fails the test."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.deployments import embedded

KEY = "dashboard-key"
PATIENCE_MS = 120_000


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        pytest.skip("chromium is not installed (on Debian: apt install chromium)")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=program, args=["--disable-gpu", "--disable-quic"]
        )


@pytest.fixture(scope="module")
def api(browser, tmp_path_factory):
    with embedded(tmp_path_factory.mktemp("dashboard"), api_keys=f"team:{KEY}") as client:
        client.headers["Authorization"] = f"Bearer {KEY}"
        yield client


@pytest.fixture
def refusals():
    """What Chromium logs of the failed requests that a test provokes."""
    return {"status of 401"}


@pytest.fixture
def page(browser, api, refusals):
    """A tab. Violations of the content security policy reach the console too."""
    base = str(api.base_url)
    complaints, addresses = [], []
    # Chromium does not know the authority that the tests make for nginx.
    with browser.new_context(base_url=base, ignore_https_errors=True) as context:
        context.set_default_timeout(PATIENCE_MS)
        tab = context.new_page()
        tab.on("console", lambda message: complaints.append(message.text))
        tab.on("pageerror", lambda error: complaints.append(str(error)))
        tab.on("request", lambda request: addresses.append(request.url))
        yield tab
    assert [text for text in complaints if not any(words in text for words in refusals)] == []
    assert [url for url in addresses if KEY in url or not url.startswith(base)] == []


@pytest.fixture
def visit(page):
    """Open a page in a tab that has the key already, which is quicker than typing it."""
    page.add_init_script(f"sessionStorage.setItem('qprune-api-key', '{KEY}')")
    return page.goto
