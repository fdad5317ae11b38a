"""Fixtures for the tests that drive the built product from outside."""

import shlex
import subprocess
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness", "scenarios", "scripted", "watch")

from harness import ROOT, Build, Sandbox  # noqa: E402
from scenarios import Scenarios  # noqa: E402
from scripted import ScriptedProgram  # noqa: E402
from watch import WATCHED  # noqa: E402


def pytest_addoption(parser):
    parser.addoption("--build-dir", default=str(ROOT / "build"), help="the Meson build to test")
    parser.addoption("--emulator", default="", help="QEMU's command line, for a cross build")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Sends the tests that share a module's fixture to one worker, so that it is made once."""
    for item in items:
        fixtures = item._fixtureinfo.name2fixturedefs
        if shared := [name for name, found in fixtures.items() if found[-1].scope == "module"]:
            variants = item.callspec.indices if hasattr(item, "callspec") else {}
            name = min(shared)
            variant = variants.get(name, 0) if fixtures[name][-1].params else 0
            item.add_marker(pytest.mark.xdist_group(f"{item.path.stem}.{name}.{variant}"))


@pytest.fixture(scope="session")
def build(request):
    option = request.config.getoption
    return Build(Path(option("--build-dir")).resolve(), shlex.split(option("--emulator")))


@pytest.fixture
def sandbox(build, tmp_path):
    return Sandbox(build, tmp_path)


@pytest.fixture
def scenarios(sandbox):
    return Scenarios(sandbox)


@pytest.fixture
def launch(sandbox):
    """Starts a program that has not called the driver yet. Keywords go to its environment."""
    launched = []

    def launch_one(argv=("scripted",), **environment):
        errors = sandbox.folder / f"stderr.{len(launched)}"
        launched.append(ScriptedProgram(sandbox, errors, argv, WATCHED | environment))
        return launched[-1]

    yield launch_one
    for program in launched:
        program.close()


@pytest.fixture
def start(launch):
    """As `launch`, with the driver started and device 0 current."""
    return lambda *argv, **environment: launch(*argv, **environment).begin()


@pytest.fixture(scope="session")
def german(tmp_path_factory):
    """The environment of a locale whose decimal mark is a comma."""
    folder, name = tmp_path_factory.mktemp("locales"), "de_DE.UTF-8"
    subprocess.run(["localedef", "-i", "de_DE", "-f", "UTF-8", folder / name], check=True)
    return {"LOCPATH": folder, "LC_ALL": name}
