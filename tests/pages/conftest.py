import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.conftest import need
from tests.pages.analyst import Analyst


@pytest.fixture(scope="package")
def browser():
    path = need(shutil.which("chromium") or shutil.which("chromium-browser"), "Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=path, args=["--disable-gpu", "--disable-quic"]
        )


@pytest.fixture
def analysts(browser):
    """Makes browsers that may only talk to this machine, and whose scripts may not fail."""
    contexts, faults = [], []

    def note_stranger(request):
        if not request.url.startswith(("http://127.0.0.1", "data:", "blob:", "file:")):
            faults.append(request.url)

    def make(url, width=1280, by_keyboard=False, **options):
        contexts.append(browser.new_context(viewport={"width": width, "height": 800}, **options))
        contexts[-1].set_default_timeout(20_000)
        contexts[-1].grant_permissions(["clipboard-read", "clipboard-write"])
        page = contexts[-1].new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", note_stranger)
        return Analyst(page, url, by_keyboard)

    yield make
    for context in contexts:
        context.close()
    assert faults == []


@pytest.fixture
def analyst(analysts, server):
    return analysts(server.url)
