"""Runs the command as a user does, and writes logs with chosen figures."""

import json
import subprocess
from contextlib import contextmanager

import pytest

from harness import GIB, TIMEOUT_S


class Command:
    def __init__(self, sandbox):
        self.sandbox = sandbox
        self.build = sandbox.build
        self.folder = sandbox.folder
        self.path = sandbox.build.command
        self.workload = sandbox.build.program("cli/workload")
        self.scratch = sandbox.folder / "tmp"
        self.scratch.mkdir()

    def variables(self, **extra):
        plain = {"preload": False, "simulate": False, "TMPDIR": self.scratch, "LC_ALL": "C"}
        if self.build.sanitizer_runtime:
            plain["LD_PRELOAD"] = self.build.sanitizer_runtime[0]
        return plain | extra

    def __call__(self, *argv, status=0, stdin=None, **extra):
        variables = self.variables(**extra)
        return self.sandbox.run(self.path, *argv, status=status, stdin=stdin, **variables)

    def json(self, name, *argv, **extra):
        return json.loads(self(name, "--json", *argv, **extra).stdout)

    def child_environment(self, *flags, **extra):
        """What a program that `run` starts finds in its environment."""
        listing = self("run", *flags, "--", "printenv", "-0", **self.foreign(**extra)).stdout
        return dict(entry.split("=", 1) for entry in listing.split("\0") if entry)

    @staticmethod
    def foreign(**extra):
        """For the system's programs, whose leaks are not ours."""
        return {"ASAN_OPTIONS": "detect_leaks=0"} | extra

    @contextmanager
    def holding(self, *argv):
        """The command, running a workload that has reached its `hold` step."""
        with subprocess.Popen(
            [self.path, *argv],
            env=self.sandbox.environment(**self.variables()),
            cwd=self.folder,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        ) as process:
            try:
                assert process.stdout.readline() == "holding\n"
                yield process
            finally:
                process.kill()
                process.wait(TIMEOUT_S)

    def write(self, name, *records):
        """A file of records; one given as bytes is written as it is."""
        path = self.folder / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(b"".join(r if isinstance(r, bytes) else line(r) for r in records))
        return path


def line(record):
    return json.dumps(record).encode() + b"\n"


def start(**fields):
    return {
        "type": "start",
        "format": 1,
        "run_id": "job",
        "time": "2020-01-01T00:00:00.000Z",
        "host": "elsewhere.invalid",
        "pid": 42,
        "program": "train",
        "command": ["train", "--fast"],
        "driver_version": 13000,
    } | fields


def device(**fields):
    card = {"name": "A card", "total_bytes": 16 * GIB, "simulated": False}
    return {"type": "device", "device": 0} | card | fields


def sample(time_s, held=0, peak=None, **fields):
    record = {"type": "sample", "device": 0, "time_s": time_s, "window_s": 1}
    for gauge in ("live", "owned", "mapped"):
        record[f"{gauge}_bytes"] = held
        record[f"peak_{gauge}_bytes"] = record[f"window_peak_{gauge}_bytes"] = peak or held
    return record | {"alloc_count": 1, "pool_hits": 0, "oom_count": 0} | fields


def only_device(report):
    (process,) = report["processes"]
    (only,) = process["devices"]
    return only


def flowing(text):
    """Text with its wrapping and alignment undone."""
    return " ".join(text.split())


def compile_or_skip(source, output, *flags):
    command = ["cc", "-x", "c", "-", "-o", output, *flags]
    if subprocess.run(command, input=source, text=True, check=False).returncode:
        pytest.skip(f"cc cannot build with {flags}")
    return output
