import pytest
from puppet import Puppet
from watch import WATCHED


@pytest.fixture
def launch(sandbox):
    """Starts a program that has not called the driver yet. Keywords go to its environment."""
    launched = []

    def launch_one(argv=("puppet",), **environment):
        errors = sandbox.folder / f"stderr.{len(launched)}"
        launched.append(Puppet(sandbox, errors, argv, WATCHED | environment))
        return launched[-1]

    yield launch_one
    for program in launched:
        program.close()


@pytest.fixture
def start(launch):
    """As `launch`, with the driver started and device 0 current."""
    return lambda *argv, **environment: launch(*argv, **environment).begin()
