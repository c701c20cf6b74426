"""A real Chromium, and its pages."""

import os
import re
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
needs_chromium = pytest.mark.skipif(not CHROMIUM, reason="needs `chromium` on the PATH")
PHONE = {"width": 390, "height": 780}
LAPTOP = {"width": 1366, "height": 650}
expect.set_options(timeout=60_000)


@contextmanager
def chromium(*flags):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=CHROMIUM, args=flags, chromium_sandbox=os.geteuid() != 0
        )
        yield browser
        browser.close()


@contextmanager
def page_at(browser, url, **options):
    """A page that raises no error, and asks nothing of any other site."""
    page, faults = browser.new_page(**options), []
    origin = re.match(r"http://[^/]+", url)[0]
    page.on("pageerror", faults.append)
    page.on("request", lambda r: origin in r.url or faults.append(r.url))
    page.goto(url)
    yield page
    page.close()
    assert not faults


def translations(page):
    return page.locator("#captions .target")
