import pytest

from scripted import ScriptedProgram
from watch import KEEPING, WATCHED


@pytest.fixture
def launch(sandbox):
    """Starts a program that has not called the driver yet. Keywords go to its environment."""
    launched = []

    def launch_one(**environment):
        errors = sandbox.folder / f"stderr.{len(launched)}"
        launched.append(ScriptedProgram(sandbox, errors, ["scripted"], WATCHED | environment))
        launched[-1].pid = launched[-1].process.pid
        launched[-1].ask("image")
        return launched[-1]

    yield launch_one
    for program in launched:
        program.close()


@pytest.fixture
def program(launch):
    """With device 0 in use, and a sampler that touches no descriptor meanwhile."""
    started = launch(VRAMPOOL_INTERVAL="1h", **KEEPING).begin()
    started.alloc(512)
    return started


@pytest.fixture
def vrampool(build, sandbox):
    return lambda *argv, status=0: sandbox.run(build.command, *argv, status=status, preload=False)
