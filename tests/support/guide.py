"""Reads the examples of the manual's guide, and runs them as a user would."""

import contextlib
import os
import re
import signal
import subprocess
from dataclasses import dataclass

from harness import ROOT, fetched

GUIDE = (ROOT / "docs/guide.md").read_text()
TASKS = dict(re.findall(r"^## (.*?)\n(.*?)(?=^## |\Z)", GUIDE, re.M | re.S))
TASK_TIMEOUT_S = 900  # only ends a hang


@dataclass
class Example:
    command: str
    status: int
    excerpts: list[str]  # of the output, which the page separates by "..."


def blocks(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.M | re.S)


def examples(text):
    found = []
    for entry in re.split(r"^\$ ", "".join(blocks(text, "console")), flags=re.M)[1:]:
        line, _, output = entry.partition("\n")
        command, _, status = line.partition("  # exits with ")
        excerpts = [" ".join(part.split()) for part in output.split("...") if part.strip()]
        found.append(Example(command, int(status or 0), excerpts))
    return found


def run_task(title, command_folder, folder):
    """Runs a task's commands in one shell, and checks each one's status and output."""
    folder.mkdir()
    for script in blocks(GUIDE, "python"):
        (folder / re.search(r"# (\w+\.py)\n", script)[1]).write_text(script)
    task = examples(TASKS[title])
    assert task
    lines = [
        f"{{ {example.command}\n}} >output.{at} 2>&1; echo $? >status.{at}"
        for at, example in enumerate(task)
    ]
    # PyTorch's folder comes first, since the command's may have a Python without it.
    path = f"{fetched('torch-cu12')}/bin:{command_folder}:/usr/bin:/bin"
    env = {"PATH": path, "HOME": folder, "TMPDIR": folder, "LANG": "C.UTF-8"}
    argv = ["bash", "-c", "\n".join(lines)]
    with subprocess.Popen(argv, cwd=folder, env=env, start_new_session=True) as shell:
        try:
            shell.wait(TASK_TIMEOUT_S)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)
    for at, example in enumerate(task):
        output = (folder / f"output.{at}").read_text()
        shown = f"$ {example.command}\n{output}"
        assert int((folder / f"status.{at}").read_text()) == example.status, shown
        for excerpt in example.excerpts:
            assert excerpt in " ".join(output.split()), f"{shown}\nlacks: {excerpt}"
