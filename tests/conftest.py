"""Fixtures for the tests that drive the built product from outside."""

from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness")

from harness import ROOT, Build, Sandbox  # noqa: E402


def pytest_addoption(parser):
    parser.addoption("--build-dir", default=str(ROOT / "build"), help="the Meson build to test")


@pytest.fixture(scope="session")
def build(request):
    return Build(Path(request.config.getoption("--build-dir")).resolve())


@pytest.fixture
def sandbox(build, tmp_path):
    return Sandbox(build, tmp_path)
