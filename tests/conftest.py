"""Fixtures for the tests that drive the built product from outside."""

from pathlib import Path

import pytest
from harness import Build, Sandbox

ROOT = Path(__file__).resolve().parent.parent


def pytest_addoption(parser):
    parser.addoption("--build-dir", default=str(ROOT / "build"), help="the Meson build to test")


@pytest.fixture(scope="session")
def build(request):
    return Build(Path(request.config.getoption("--build-dir")).resolve())


@pytest.fixture
def sandbox(build, tmp_path):
    return Sandbox(build, tmp_path)
