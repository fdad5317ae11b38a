"""One program's run: what it prints, what the library logs of it, and its end, come what may.

A program prints three kinds of line. "# NAME NUMBER" is a figure. "# pause STEP" says that it
waits for a byte on its input, so that its figures can be held against the log. The rest is its
result, which must be the same with and without the preload.
"""

from __future__ import annotations

import contextlib
import json
import os
import re
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

SKIPPED = 77
POLL_S = 0.01
SAMPLE_WAIT_S = 10
LAST_WORDS = 12
FIGURE = re.compile(r"^# (\S+) (-?(?:\d[\d.e+-]*|inf|nan))$", re.M)

Record = dict[str, Any]


def read_figures(text: str) -> dict[str, float]:
    return {name: float(value) for name, value in FIGURE.findall(text)}


@dataclass
class Outcome:
    status: int | None  # None if we ended it
    seconds: float
    stdout: str
    stderr: str
    records: list[Record]
    folder: Path

    @property
    def result(self) -> str:
        return re.sub(r"^# .*\n", "", self.stdout, flags=re.M)

    @property
    def figures(self) -> dict[str, float]:
        return read_figures(self.stdout)

    @property
    def totals(self) -> Record | None:
        """The log's summary of the first device."""
        return next((r for r in self.records if r["type"] == "summary" and not r["device"]), None)

    @property
    def warnings(self) -> list[str]:
        return sorted({line for line in self.stderr.splitlines() if line.startswith("vrampool:")})

    def ending(self) -> str:
        if self.status is None:
            return f"hung, and was ended after {self.seconds:.0f} s"
        if self.status == SKIPPED:
            return self.result.strip().rpartition("\n")[2]
        if self.status < 0:
            return f"died of signal {-self.status} ({signal.strsignal(-self.status)})"
        return f"ended with status {self.status}"

    def last_words(self) -> list[str]:
        if self.status in (0, SKIPPED):
            return []
        lines = [line for line in self.stderr.splitlines() if line.strip()]
        # An exception's cause comes last, and a native stack's comes first.
        frames = [at for at, line in enumerate(lines) if re.search(r"\[0x[0-9a-f]+\]$", line)]
        start = max(frames[0] - 4, 0) if frames else -LAST_WORDS // 2
        return lines[start:][: LAST_WORDS + 4]


class Process:
    """It has its own folder and session, so that ending it ends its children and nothing else."""

    def __init__(
        self, argv: Sequence[str], env: Mapping[str, str], folder: Path, pauses: bool
    ) -> None:
        self.folder = folder
        self.figures: dict[str, float] = {}
        self._started = time.monotonic()
        self._looking_s = 0.0
        self._records: dict[Path, list[Record]] = {}
        with (folder / "stdout").open("ab") as stdout, (folder / "stderr").open("ab") as stderr:
            self._child = subprocess.Popen(
                argv,
                bufsize=0,
                env=env,
                cwd=folder,
                stdin=subprocess.PIPE if pauses else subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                start_new_session=True,
            )
        self.pid = self._child.pid

    def _read(self, name: str) -> str:
        return (self.folder / name).read_text(encoding="utf-8", errors="replace")

    def records(self) -> list[Record]:
        for path in sorted(self.folder.glob("vrampool-logs/*.jsonl")):
            known = self._records.setdefault(path, [])
            known += map(json.loads, path.read_bytes().split(b"\n")[len(known) : -1])
        return [record for records in self._records.values() for record in records]

    def sample(self, wanted: Callable[[Record], bool] = lambda _: True) -> Record | None:
        """A sample taken after this call: the first that is wanted, or else the last in time."""

        def samples() -> list[Record]:
            return [r for r in self.records() if r["type"] == "sample" and not r["device"]]

        stale = len(samples()) + 1  # one may be on its way
        fresh: list[Record] = []
        start = time.monotonic()
        while self._child.poll() is None and time.monotonic() < start + SAMPLE_WAIT_S:
            fresh = samples()[stale:]
            if found := next(filter(wanted, fresh), None):
                return found
            if not self._records and time.monotonic() > start + SAMPLE_WAIT_S / 5:
                break  # no log is coming
            time.sleep(3 * POLL_S)
        return fresh[-1] if fresh else None

    def steps(self, timeout_s: float, deadline: float) -> Iterator[str]:
        """Yields each pause, until the program ends or its time is up. Pauses do not count."""
        answered = 0
        while time.monotonic() < min(deadline, self._started + self._looking_s + timeout_s):
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._child.wait(POLL_S if self._child.stdin else 10 * POLL_S)
                return
            pauses = list(re.finditer(r"^# pause (.*)\n", self._read("stdout"), re.M))
            if self._child.stdin and len(pauses) > answered:
                pause, start = pauses[answered], time.monotonic()
                self.figures = read_figures(pause.string[: pause.start()])
                yield pause[1]
                self._looking_s += time.monotonic() - start
                answered += 1
                with contextlib.suppress(OSError):
                    self._child.stdin.write(b"\n")

    def kill(self) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, signal.SIGKILL)

    def end(self) -> Outcome:
        status, seconds = self._child.poll(), time.monotonic() - self._started
        if status is None:
            self._child.send_signal(signal.SIGABRT)  # for its stack
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._child.wait(2)
        # A partner left behind would keep the card full for the next case.
        self.kill()
        # One that is stuck in the kernel driver cannot be killed, and is left.
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._child.wait(5)
        if self._child.stdin:
            self._child.stdin.close()
        stdout, stderr = self._read("stdout"), self._read("stderr")
        return Outcome(status, seconds, stdout, stderr, self.records(), self.folder)
