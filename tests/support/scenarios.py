"""Runs tests/support/scenarios under the preload, and the command on what it leaves."""

import json
import signal
import subprocess
from contextlib import contextmanager

from harness import TIMEOUT_S


class Scenarios:
    def __init__(self, sandbox):
        self.sandbox = sandbox
        self.program = sandbox.build.program("support/scenarios")
        self.logs = sandbox.log_dir

    def play(self, *steps, **environment):
        status = -signal.SIGKILL if "die" in steps else 0
        environment = {"VRAMPOOL_VERBOSITY": "quiet"} | environment
        return self.sandbox.run(self.program, *steps, status=status, **environment)

    @contextmanager
    def running(self, *steps, **environment):
        with subprocess.Popen(
            [self.program, *steps],
            env=self.sandbox.environment(VRAMPOOL_VERBOSITY="quiet", **environment),
            cwd=self.sandbox.folder,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        ) as process:
            try:
                assert "hold" not in steps or process.stdout.readline() == "holding\n"
                yield process
            finally:
                process.kill()
                process.wait(TIMEOUT_S)

    def command(self, *argv, status=0, **environment):
        argv = [self.sandbox.build.command, *argv]
        return self.sandbox.run(*argv, status=status, preload=False, LC_ALL="C", **environment)

    def report(self, *argv, **options):
        return json.loads(self.command("report", "--json", *argv, **options).stdout)

    def device(self, *argv):
        (process,) = self.report(*argv)["processes"]
        (device,) = process["devices"]
        return device

    def trace(self):
        (path,) = self.logs.glob("*.trace")
        return path


def held_by(function, holders):
    """Bytes and count, over the holders with that function in their stack."""
    mine = [h for h in holders if any(frame.startswith(f"{function} (") for frame in h["stack"])]
    return sum(holder["bytes"] for holder in mine), sum(holder["count"] for holder in mine)


def total(holders):
    return sum(holder["bytes"] for holder in holders)


def highest(series):
    """Of one of the page's series, in which a run of equal values is [value, count]."""
    return max(each[0] if isinstance(each, list) else each for each in series)
