"""Runs one program, with or without the preload, and never hangs."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SKIPPED = 77
TIMEOUT_S = 300


@dataclass(frozen=True)
class Outcome:
    status: int | None  # None if it hung
    stdout: str
    stderr: str = field(compare=False)

    def trouble(self) -> str:
        ending = "hung" if self.status is None else f"ended with status {self.status}"
        return ": ".join([ending, *self.stderr.strip().splitlines()[-1:]])


@dataclass
class Section:
    title: str
    lines: list[str] = field(default_factory=list)
    failures: int = 0

    def fail(self, line: str, *details: str) -> None:
        self.failures += 1
        self.lines += [f"FAILED {line}", *(f"    {detail}" for detail in details)]


@dataclass
class Runner:
    build: Path
    scratch: Path
    machine: Mapping[str, str]  # empty on a GPU

    def program(self, name: str) -> str:
        return str(self.build / "tests" / name)

    def run(self, argv: Sequence[str], preload: bool, **extra: str) -> Outcome:
        ours = ("VRAMPOOL_", "VPSIM_", "LD_PRELOAD")
        env = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
        env.update(self.machine, VRAMPOOL_VERBOSITY="quiet", **extra)
        if preload:
            # Through a link, because LD_PRELOAD cannot hold a path with a space or a colon.
            link = self.scratch / "libvrampool.so"
            if not link.is_symlink():
                link.symlink_to(self.build / "src/preload/libvrampool.so")
            env["LD_PRELOAD"] = str(link)
        with subprocess.Popen(
            argv,
            env=env,
            cwd=self.scratch,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            errors="replace",
            start_new_session=True,
        ) as process:
            try:
                stdout, stderr = process.communicate(timeout=TIMEOUT_S)
                return Outcome(process.returncode, stdout, stderr)
            except subprocess.TimeoutExpired:
                return Outcome(None, "", "")
            finally:
                # A partner left behind would keep the card full for the next case.
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)

    def take_logs(self) -> int:
        """How many logs were written since the last call."""
        logs = list(self.scratch.glob("vrampool-logs/*.jsonl"))
        for log in logs:
            log.unlink()
        return len(logs)
