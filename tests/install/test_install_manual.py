"""The man page in a formatter, and the completions in their shells."""

import os
import pty
import re
import subprocess

import pytest
from install_support import run

from harness import TIMEOUT_S

pytestmark = pytest.mark.install

# What is typed before Tab, and what its last word becomes.
CASES = {
    "repo": "report",
    "--lib": "--library",
    "help pro": "probe",
    "run --run-": "--run-id",
    "run --pool v": "vmm",
    "run --limit 0=8G --pool=c": "--pool=cache",
    "run --simulate=rtx4": "--simulate=rtx4090",
    "run --dir some": "some-folder",
    "run --simulate --pool off a-prog": "a-program",
    "run -- a-prog": "a-program",
    "run --pool=off a-program some-fi": "some-file",
    "report --json some-fi": "some-file",
    "export -o some-fi": "some-file",
    "export --format prom": "prometheus",
    "export --table h": "holders",
    "diff --metric oom_c": "oom_count",
}


@pytest.fixture
def manual(build):
    return build.root / "src/cli/manual"


@pytest.fixture
def home(tmp_path):
    (tmp_path / "some-folder").mkdir()
    (tmp_path / "some-file").touch()
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/a-program").touch(0o755)
    (tmp_path / "bin/vrampool").write_text('#!/bin/sh\necho "$*" >>completed\n')
    (tmp_path / "bin/vrampool").chmod(0o755)
    return tmp_path


def environment(home):
    return {"HOME": str(home), "PATH": f"{home}/bin:/usr/bin:/bin", "TERM": "dumb"}


def bare(word):
    """Shells differ in what they put after a folder or a flag."""
    return word.rstrip("/=")


def test_the_man_page_says_all_that_the_help_does(build, manual):
    lint = run("mandoc", "-T", "lint", "-W", "warning", manual / "vrampool.1", status=2)
    assert [line for line in lint.stdout.splitlines() if "missing date" not in line] == []
    shown = run("mandoc", "-T", "ascii", "-O", "width=999", manual / "vrampool.1").stdout
    shown = " ".join(re.sub(".\b", "", shown).split())
    overview = run(build.command, "--help").stdout
    for name in re.findall(r"^  ([a-z]+)  +\w", overview, re.M):
        page = run(build.command, "help", name).stdout
        assert " ".join(page.split()[1:]) in shown or name == "help"


@pytest.mark.parametrize(
    ("shell", "start"),
    [
        (["bash", "--norc", "-i"], "source '{}/vrampool'"),
        (["zsh", "-fi"], "fpath+=('{}'); autoload compinit; compinit -uD"),
    ],
    ids=["bash", "zsh"],
)
def test_tab_completes_on_a_terminal(manual, home, shell, start):
    lines = [start.format(manual), *(f"vrampool {typed}\t" for typed in CASES), "exit\n"]
    keyboard, terminal = pty.openpty()
    with os.fdopen(keyboard, "wb", buffering=0) as keys:
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
        argv = ["setsid", "--wait", "--ctty", *shell]
        process = subprocess.Popen(argv, cwd=home, env=environment(home), **streams)
        os.close(terminal)
        try:
            keys.write("\n".join(lines).encode())
            process.wait(TIMEOUT_S)
        finally:
            process.kill()
    completed = (home / "completed").read_text().splitlines()
    assert [bare(line.split()[-1]) for line in completed] == list(CASES.values())


def test_fish_completes(manual, home):
    asks = [f"complete -C 'vrampool {typed}' | head -n 1" for typed in CASES]
    script = "\n".join([f"source '{manual}/vrampool.fish'", *asks])
    done = run("fish", "-c", script, cwd=home, **environment(home))
    assert [bare(line.split("\t")[0]) for line in done.stdout.splitlines()] == list(CASES.values())
