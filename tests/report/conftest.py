"""A real browser, which is started once."""

import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.support.pages import report_html

QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="module")
def browser():
    found = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if found is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs Chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=found, args=QUIET)


@pytest.fixture(scope="module")
def tab(browser):
    """One for all tests, since a new one costs more than most of them. It lists what goes wrong."""
    page, problems = browser.new_context(offline=True).new_page(), []
    page.on("pageerror", lambda error: problems.append(error))
    page.on("console", lambda message: problems.append(message.text))
    page.on("request", lambda request: request.url.startswith(("file:", "blob:")) or problems.append(request.url))
    return page, problems


@pytest.fixture
def opened(tab, tmp_path):
    """Opens some HTML, or else the report of some studies."""
    page, problems = tab

    def open_page(*studies, html=None, fragment="", **options):
        (tmp_path / "r.html").write_text(html or report_html(*studies or ["study"], **options), encoding="utf-8")
        page.goto("about:blank")
        page.goto((tmp_path / "r.html").as_uri() + fragment)
        page.wait_for_selector("body[data-ready]")
        return page

    problems.clear()
    page.set_viewport_size({"width": 1200, "height": 900})
    page.emulate_media(media="screen", color_scheme="light")
    yield open_page
    assert not problems, problems
