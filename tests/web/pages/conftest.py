import shutil

import pytest
from playwright.async_api import async_playwright, expect

from tests.web.serving import headers_of

PATIENCE_MS = 40_000


@pytest.fixture
async def browse():
    """Gives a page in the Chromium on PATH, for a person or for nobody.

    A script's error, or anything that the content security policy blocks, fails the test.
    """
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    assert chromium, "These tests need `chromium` on PATH. On Debian: apt-get install chromium"
    expect.set_options(timeout=PATIENCE_MS)
    faults = []

    def note(message):
        if "Content Security Policy" in message.text:
            faults.append(message.text)

    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=chromium)

        async def browse(*person, **options):
            headers = headers_of(*person) if person else {}
            page = await browser.new_page(extra_http_headers=headers, **options)
            page.set_default_timeout(PATIENCE_MS)
            page.on("pageerror", faults.append)
            page.on("console", note)
            return page

        yield browse
        await browser.close()
    assert faults == []
