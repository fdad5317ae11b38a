"""Runs programs with or without the preload, on the GPU or the simulator, within a deadline."""

from __future__ import annotations

import functools
import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from .layout import Layout
from .process import Outcome, Process
from .summary import Summary

SIMULATED_MACHINE = {
    "VPSIM_MODEL": "4G",
    "VPSIM_DEVICES": "2",
    "VPSIM_CONTEXT_BYTES": "64M",
    "VPSIM_CODE_BYTES": "8M",
}
# Each of these would change what a check measures.
IGNORED = (
    *("VRAMPOOL_", "LD_PRELOAD", "CUDA_DEVICE_MAX_CONNECTIONS", "CUDA_LAUNCH_BLOCKING"),
    *("CUDA_MODULE_", "PYTORCH_ALLOC_", "PYTORCH_CUDA_ALLOC_", "PYTORCH_NO_CUDA_", "XLA_PYTHON_"),
)
ALWAYS = {
    "VRAMPOOL_VERBOSITY": "quiet",
    "CONFORMANCE_LONGEST_GATE_MS": "3000",
    "PYTHONFAULTHANDLER": "1",
    "PYTHONUNBUFFERED": "1",
}
WATCHED = {"VRAMPOOL_INTERVAL": "50ms"}
MOST_HANGS = 3
MOST_KEPT_CHARACTERS = 20_000
MOST_KEPT_RECORDS = 40

Settings = Mapping[str, str]
AtPause = Callable[[Process, str], None]
Item = TypeVar("Item")


class SectionEnded(Exception):
    """The rest of the section cannot run, for the reason that this holds."""


@dataclass
class Card:
    name: str = ""
    figures: dict[str, float] = field(default_factory=dict)

    def __getitem__(self, name: str) -> int:
        return int(self.figures[name])


@dataclass
class Runner:
    layout: Layout
    summary: Summary
    scratch: Path
    simulate: bool
    python: str
    timeout_s: float
    faults: bool
    cases: Sequence[str]
    card: Card = field(default_factory=Card)
    jobs: int = 1  # how many programs may share the card
    deadline: float = float("inf")
    hangs: int = 0
    # What one section learns and a later one uses.
    bare_outcomes: dict[str, Outcome] = field(default_factory=dict)
    small_cases: set[str] = field(default_factory=set)
    packages: dict[str, str] | None = None
    _running: set[Process] = field(default_factory=set)

    def __post_init__(self) -> None:
        self._real = {n: v for n, v in os.environ.items() if not n.startswith(IGNORED)}
        self.version = self._ask("--version").strip()
        self._library = self._ask("--library").rstrip("\n")
        # Through a link, because LD_PRELOAD cannot hold a path with a space or a colon.
        self._backtrace = self.scratch / "libbacktrace.so"
        self._backtrace.symlink_to(self.layout.backtrace)

    @functools.cached_property
    def _simulated(self) -> dict[str, str]:
        """The environment that `vrampool run --simulate` makes, without vrampool itself."""
        listing = self._ask("run", "--simulate", "--", "/usr/bin/env", "-0")
        pairs = (entry.partition("=") for entry in listing.split("\0"))
        unwanted = ("VRAMPOOL_", "VPSIM_", "CUDA_VISIBLE_DEVICES")
        env = {name: value for name, _, value in pairs if name and not name.startswith(unwanted)}
        others = [each for each in env["LD_PRELOAD"].split(":") if each != self._library]
        return {**env, **SIMULATED_MACHINE, "LD_PRELOAD": ":".join(others)}

    def _ask(self, *arguments: str) -> str:
        argv = [str(self.layout.command), *arguments]
        done = subprocess.run(argv, env=self._real, capture_output=True, timeout=60, check=True)
        return os.fsdecode(done.stdout)

    def wants(self, case: str) -> bool:
        return not self.cases or case in self.cases

    def start(
        self, argv: Sequence[object], preload: bool, env: Settings, simulate: bool, pauses: bool
    ) -> Process:
        folder = Path(tempfile.mkdtemp(dir=self.scratch))
        whole = dict(self._simulated if simulate else self._real, **ALWAYS)
        if simulate:
            whole["VPSIM_MACHINE"] = str(folder / "machine")
        whole.update(WATCHED if pauses else {}, **env)
        preloads = [self._library if preload else "", whole.get("LD_PRELOAD"), self._backtrace]
        whole["LD_PRELOAD"] = ":".join(str(each) for each in preloads if each)
        process = Process([str(word) for word in argv], whole, folder, pauses)
        self._running.add(process)
        return process

    def run(
        self,
        argv: Sequence[object],
        preload: bool = False,
        env: Settings | None = None,
        *,
        at_pause: AtPause | None = None,
        simulate: bool | None = None,
        slowness: float = 1,
    ) -> Outcome:
        """`slowness` multiplies the timeout. `simulate` overrides the run's own choice."""
        if self.hangs >= MOST_HANGS:
            raise SectionEnded(f"{MOST_HANGS} programs hung")
        if time.monotonic() >= self.deadline:
            raise SectionEnded("its time is up")
        simulate = self.simulate if simulate is None else simulate
        timeout_s = self.timeout_s * slowness
        process = self.start(argv, preload, env or {}, simulate, bool(at_pause))
        try:
            for step in process.steps(timeout_s, self.deadline):
                if at_pause:
                    at_pause(process, step)
            cut_short = time.monotonic() >= self.deadline
        finally:
            outcome = process.end()
            self._running.discard(process)
            words = [Path(str(word)).name for word in argv]
            records = outcome.records
            self.summary.keep(
                {
                    "program": words,
                    "preload": preload,
                    "simulated": simulate,
                    "settings": env or {},
                    "status": outcome.status,
                    "seconds": round(outcome.seconds, 3),
                    "stdout": outcome.stdout[-MOST_KEPT_CHARACTERS:],
                    "stderr": outcome.stderr[-MOST_KEPT_CHARACTERS:],
                    "log": records[:2] + records[2:][-MOST_KEPT_RECORDS:],
                }
            )
        if outcome.status != 0 and cut_short:
            way = "with" if preload else "without"
            program = f"{' '.join(words)}, {way} the preload"
            raise SectionEnded(f"its time ran out {outcome.seconds:.0f} s into {program}")
        self.hangs += outcome.status is None
        return outcome

    def probe(
        self,
        case: str,
        preload: bool = True,
        env: Settings | None = None,
        at_pause: AtPause | None = None,
    ) -> Outcome | None:
        """Runs one of our measuring programs. Gives None, and says why, unless it ended well."""
        outcome = self.run([self.layout.probes, case], preload, env, at_pause=at_pause)
        if outcome.status != 0:
            self.summary.fail(f"{case} {outcome.ending()}", *outcome.last_words())
        elif preload and not outcome.totals:
            self.summary.fail(f"{case}: the preload wrote no summary", *outcome.warnings)
        else:
            return outcome
        return None

    def command(self, *arguments: object, slowness: float = 1) -> Outcome:
        return self.run([self.layout.command, *arguments], simulate=False, slowness=slowness)

    def each(self, work: Callable[[Item], None], items: Iterable[Item]) -> None:
        """Does the work on several items at a time."""
        with ThreadPoolExecutor(self.jobs) as pool:
            try:
                for future in [pool.submit(work, item) for item in items]:
                    future.result()
            except KeyboardInterrupt:
                self.stop()
                raise

    def stop(self) -> None:
        self.deadline = 0
        for process in list(self._running):
            process.kill()
