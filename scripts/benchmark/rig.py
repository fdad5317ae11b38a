"""Runs programs of a build on the instant driver."""

from __future__ import annotations

import math
import os
import shlex
import shutil
import subprocess
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from .figures import Contender, Figure, Sample

ROOT = Path(__file__).resolve().parents[2]
SOURCES = ROOT / "tests/bench"
TIMEOUT_S = 600
PILOT_PAIRS = 20_000
RUN_NS = 1e8

Word = str | int | float | Path


class BenchError(Exception):
    """A row cannot be measured."""


def run(*argv: Word, env: Mapping[str, str] | None = None, cwd: Path | None = None) -> str:
    words = [str(word) for word in argv]
    try:
        done = subprocess.run(
            words,
            env=env,
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=TIMEOUT_S,
            check=False,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise BenchError(f"cannot run {words[0]}: {error}") from error
    if done.returncode:
        ending = f"{shlex.join(words)} ended with status {done.returncode}"
        raise BenchError("\n".join([ending, *done.stderr.splitlines()[-10:]]))
    return done.stdout


@dataclass(frozen=True)
class Side:
    """How one contender runs `pairs`."""

    env: Mapping[str, str] = field(default_factory=dict)
    flags: Sequence[Word] = ()
    program: Sequence[Word] = ()  # in the place of `pairs` itself


class Rig:
    def __init__(self, build: Path, scratch: Path, is_quick: bool, traces: list[Path]) -> None:
        self.is_quick = is_quick
        self.traces = traces
        self.rounds = 1 if is_quick else 7
        self.scratch = scratch
        self.output = scratch / "output"  # of the latest run of `pairs`
        # Through a link, because LD_PRELOAD cannot hold a path with a space or a colon.
        self.build = scratch / "build"
        self.build.symlink_to(build)
        self.command = self.build / "src/cli/vrampool"
        self.library = self.build / "src/preload/libvrampool.so"
        self.instant = self.build / "tests/bench/instant"
        unwanted = ("VRAMPOOL_", "VPSIM_", "LD_", "CUDA_VISIBLE", "PYTORCH_")
        self.env = {k: v for k, v in os.environ.items() if not k.startswith(unwanted)} | {
            "LD_LIBRARY_PATH": f"{self.instant}:{self.build}/src/sim",
            "VPSIM_DEVICES": "2",
            "VRAMPOOL_DIR": str(self.output),
            "VRAMPOOL_VERBOSITY": "quiet",
        }

    def ours(self, **settings: str) -> Side:
        env = {f"VRAMPOOL_{name.upper()}": value for name, value in settings.items()}
        return Side(env | {"LD_PRELOAD": str(self.library)})

    def peer(self, plugin: Path) -> Side:
        runtime = f"{self.instant}/libinstant_runtime.so:{self.build}/src/sim/libcudart.so.13"
        return Side({"LD_PRELOAD": runtime}, ["--peer", plugin])

    def clear_output(self) -> None:
        shutil.rmtree(self.output, ignore_errors=True)
        self.output.mkdir()

    def batches(self, side: Side, *flags: Word) -> Figure:
        """One run of `pairs`. A figure that it prints once holds for each of its batches."""
        program = side.program or [self.build / "tests/bench/pairs"]
        columns = defaultdict(list)
        for line in run(*program, *side.flags, *flags, env={**self.env, **side.env}).splitlines():
            name, value = line.split()
            columns[name].append(float(value))
        count = max(map(len, columns.values()))
        return Figure([{k: v[at % len(v)] for k, v in columns.items()} for at in range(count)])

    def pairs(self, side: Side, *flags: Word) -> Sample:
        self.clear_output()
        return self.batches(side, *flags).samples[0]

    def pairs_in_a_run(self, side: Side, *flags: Word) -> int:
        if self.is_quick:
            return PILOT_PAIRS
        return math.ceil(RUN_NS / self.pairs(side, *flags, "--pairs", PILOT_PAIRS)["ns"])

    def contender(self, side: Side, *flags: Word) -> Contender:
        count = self.pairs_in_a_run(side, *flags)
        return lambda: self.pairs(side, *flags, "--pairs", count)
