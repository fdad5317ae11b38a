import json

import pytest

from harness import ROOT, SHARED


class Files:
    """Gives the command a file with chosen content, under a name that says nothing."""

    def __init__(self, scenarios):
        self.command = scenarios.command
        self.folder = scenarios.sandbox.folder

    def write(self, content, name="input"):
        (self.folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return name

    def report(self, content):
        done = self.command("report", "--json", self.write(content))
        assert done.stderr == ""
        return json.loads(done.stdout)

    def device(self, content):
        (process,) = self.report(content)["processes"]
        (device,) = process["devices"]
        return device

    def refusal(self, content):
        done = self.command("report", self.write(content), status=1)
        assert done.stdout == ""
        return done.stderr

    @staticmethod
    def sample(name):
        return (ROOT / "tests/samples" / name).read_bytes()

    @staticmethod
    def shared(name):
        """Other people's recordings, which are not in the repository."""
        if not SHARED.is_dir():
            pytest.skip(f"{SHARED} is absent")
        return (SHARED / name).read_bytes()


@pytest.fixture
def files(scenarios):
    return Files(scenarios)
