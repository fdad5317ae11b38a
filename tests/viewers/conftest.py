"""Fixtures for the tests that open reports in a viewer."""

import pytest
from browser import Browser


@pytest.fixture(scope="session")
def browser():
    """One Chromium for all tests; each starts with browser.open()."""
    chromium = Browser()
    yield chromium
    chromium.quit()
