"""Fixtures for the tests that open reports in a viewer."""

import pytest
from browser import Browser
from pages import BUNDLER


@pytest.fixture(scope="session")
def browser():
    """One Chromium for all tests; each starts with browser.open()."""
    chromium = Browser()
    yield chromium
    chromium.quit()


@pytest.fixture
def show(browser, tmp_path):
    """Opens a page of the given data. The test fails if the page logs an error."""

    def open_page(data, **options):
        path = tmp_path / "report.html"
        path.write_text(BUNDLER["build_page"](data), encoding="utf-8")
        return browser.open(path, **options)

    yield open_page
    assert browser.console_errors() == []
