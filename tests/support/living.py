"""For tests that act on a program of `scenarios` while it runs."""

import os
import signal
import time
from contextlib import suppress
from pathlib import Path

from harness import TIMEOUT_S


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_S
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def go_on(process):
    process.stdin.write("\n")
    process.stdin.flush()
    assert process.stdout.readline() == "holding\n"


def finish(process):
    """Its lines on standard error."""
    errors = process.communicate("\n", TIMEOUT_S)[1]
    assert process.returncode == 0
    return errors.splitlines()


def only_device(report, ended):
    (process,) = report["processes"]
    assert (process["ended"], report["problems"]) == (ended, [])
    return process["devices"][0]


def journals_of(process):
    paths = []
    for descriptor in Path(f"/proc/{process.pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            paths.append(descriptor.readlink())
    return [path for path in paths if path.suffix in (".tail", ".recent")]


def stop(process):
    process.send_signal(signal.SIGSTOP)
    os.waitpid(process.pid, os.WUNTRACED)


def kill(process, request):
    """Gives the journals in shared memory, which go when the test ends."""
    stop(process)
    shared = [path for path in journals_of(process) if path.parent == Path("/dev/shm")]
    process.kill()
    request.addfinalizer(lambda: [path.unlink(missing_ok=True) for path in shared])
    return shared
