"""A new user's steps: a repository to clone, a plain environment, and the main job."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from guide import TASKS, run_task
from harness import MIB, ROOT

BUILD_TIMEOUT_S = 1800  # only ends a hang
UNOPTIMIZED = {"CFLAGS": "-O0 -g0"}  # halves a build whose code is not what is under test
INSTALLED = [
    "bin/vrampool",
    "include/vrampool.h",
    "share/man/man1/vrampool.1*",
    "share/bash-completion/completions/vrampool",
    "share/zsh/*/_vrampool",
    "share/fish/vendor_completions.d/vrampool.fish",
]


def run(*argv, cwd=None, status=0, **extra):
    ours = ("VRAMPOOL_", "VPSIM_", "LD_", "GIT_", "DEB", "CUDA_VISIBLE")
    env = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
    done = subprocess.run(
        [str(arg) for arg in argv],
        cwd=cwd,
        env=env | {name: str(value) for name, value in extra.items()},
        capture_output=True,
        text=True,
        timeout=BUILD_TIMEOUT_S,
        check=False,
    )
    assert done.returncode == status, f"{argv}\n{done.stdout}{done.stderr}"
    return done


def publish(folder):
    """Commits the working tree, changes included, to a new repository. Returns its URL."""
    listed = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in listed.stdout.split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    run(*git, "init")
    run(*git, "add", ".")
    run(*git, "commit", "--no-gpg-sign", "--no-verify", "--message", "Test")
    return folder.as_uri()


def check_fit(folder, user):
    """The job's Python is not the one in which vrampool is installed, if there is one."""
    checkpoint = folder / "last.pt"
    checkpoint.write_text("real")
    script = (
        "import os, sys; assert 'vrampool_sim.fit' in sys.modules; "
        "os.system('./workload alloc=4'); open('last.pt', 'w')"
    )
    answer = json.loads(
        run("vrampool", "fit", "--json", sys.executable, "-c", script, **user).stdout
    )
    assert (answer["peak_reserved_bytes"], checkpoint.read_text()) == (4 * MIB, "real")


def check_main_job(prefix, build, folder):
    """Runs and reports from a new folder, with only what is under the prefix."""
    assert [pattern for pattern in INSTALLED if not list(prefix.glob(pattern))] == []
    folder.mkdir()
    program = shutil.copy(build.program("cli/workload"), folder)
    # The pool keeps a block once its size has been asked for again, so the third is a hit.
    job = [program, "alloc=4", "free", "alloc=4", "free", "alloc=4"]
    user = {"cwd": folder, "PATH": f"{prefix}/bin:/usr/bin:/bin", "TMPDIR": folder}
    user["VRAMPOOL_DECAY"] = "1h"

    def check_report(logs):
        report = json.loads(run("vrampool", "report", "--json", logs, **user).stdout)
        (process,) = report["processes"]
        (device,) = process["devices"]
        (holder,) = device["at_peak"]
        assert (device["pool_hits"], holder["bytes"]) == (1, 4 * MIB)
        assert "workload.c" in holder["stack"][0]  # through libdw

    run("vrampool", "run", "--simulate", "--", *job, **user)
    check_report("vrampool-logs")
    assert "workload" in run("vrampool", "report", **user).stdout

    shim = [sys.executable, "-c", "import vrampool_sim.notes as n; print(n.__file__)"]
    found = run("vrampool", "run", "--simulate", "--", *shim, **user).stdout
    assert Path(found.rstrip("\n")).resolve().is_relative_to(prefix)

    check_fit(folder, user)

    library = Path(run("vrampool", "--library", **user).stdout.rstrip("\n"))
    assert library.resolve().is_relative_to(prefix)
    simulator = {"LD_LIBRARY_PATH": library.parent / "vrampool/sim", "VPSIM_MACHINE": folder / "m"}
    run(*job, LD_PRELOAD=library, VRAMPOOL_DIR="plain", **simulator, **user)
    check_report("plain")


def check_guide(prefix, folder):
    """The guide's first two tasks, with PyTorch from an environment that lacks vrampool."""
    for number, title in enumerate(list(TASKS)[:2]):
        run_task(title, prefix / "bin", folder / f"task-{number}")


def check_here_and_moved(prefix, build, folder):
    check_main_job(prefix, build, folder / "first")
    check_main_job(prefix.rename(folder / "moved elsewhere"), build, folder / "second")
