"""Checks vrampool on a real GPU, and writes a summary to paste into a bug report.

It needs no network, only Python 3.8 and a build: run `scripts/setup && scripts/build demo` here, or
on another machine and copy the checkout. It fills the first GPU's memory for moments at a time, so
choose an idle one with CUDA_VISIBLE_DEVICES. The status is 1 if any check failed.
"""

from __future__ import annotations

import argparse
import platform
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from . import conformance
from .frameworks import check_frameworks
from .runner import ROOT, Runner, Section
from .speed import time_pairs

NEEDED = ["src/preload/libvrampool.so", "tests/conformance/conformance", "tests/bench/alloc_free"]


def read_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "scripts/gpu-check", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("cases", nargs="*", metavar="CASE", help="only these conformance cases")
    parser.add_argument("--simulate", action="store_true", help="use the simulator")
    parser.add_argument("--build", type=Path, help="the build; by default build-demo or build")
    parser.add_argument("--python", default=sys.executable, help="a Python that has PyTorch")
    parser.add_argument("--output", type=Path, help="also write the summary to this file")
    arguments = parser.parse_args()

    builds = [arguments.build] if arguments.build else [ROOT / "build-demo", ROOT / "build"]
    whole = [build for build in builds if all((build / file).exists() for file in NEEDED)]
    if not whole:
        parser.error(f"{builds[0]} holds no build: run scripts/setup && scripts/build demo")
    arguments.build = whole[0].resolve()
    python = shutil.which(arguments.python)
    if not python:
        parser.error(f"there is no program {arguments.python}")
    arguments.python = str(Path(python).absolute())
    known = list(conformance.simulated_outputs())
    for case in set(arguments.cases) - set(known):
        parser.error(f"there is no case {case}; tests/conformance/simulated.txt lists them")
    arguments.cases = arguments.cases or known
    return arguments


def describe_machine(runner: Runner) -> Section:
    section = Section("Machine (simulated: times say nothing of a GPU)")
    if not runner.machine:
        section.title = "Machine"
        kernel_module = Path("/proc/driver/nvidia/version")
        section.lines += (
            kernel_module.read_text().splitlines()[:1] if kernel_module.exists() else []
        )
    section.lines.append(platform.platform())
    device = runner.run([runner.program("bench/alloc_free"), "plain"], preload=False)
    if device.status == 0:
        section.lines.append(device.stdout.splitlines()[0])
    else:
        section.fail(f"no usable GPU: a plain CUDA program {device.trouble()}", "try --simulate")
    return section


def run_checks(runner: Runner, arguments: argparse.Namespace) -> Iterator[Section]:
    machine = describe_machine(runner)
    yield machine
    if machine.failures:
        return
    section, bare = conformance.check_cases(runner, arguments.cases)
    yield section
    yield time_pairs(runner)
    yield check_frameworks(runner, arguments.python)
    yield conformance.compare_with_simulator(bare)
    yield conformance.answer_questions(bare)


def main() -> int:
    arguments = read_arguments()
    try:
        copies = [sys.stdout, *([arguments.output.open("w")] if arguments.output else [])]
    except OSError as error:
        sys.exit(f"gpu-check: cannot write {arguments.output}: {error.strerror}")

    def say(*lines: str) -> None:
        for copy in copies:
            print(*lines, sep="\n", file=copy, flush=True)

    failures = 0
    with tempfile.TemporaryDirectory() as scratch:
        machine = {}
        if arguments.simulate:
            machine = dict(conformance.SIMULATED_MACHINE, VPSIM_MACHINE=f"{scratch}/machine")
            machine["LD_LIBRARY_PATH"] = str(arguments.build / "src/sim")
        for section in run_checks(Runner(arguments.build, Path(scratch), machine), arguments):
            say(f"## {section.title}", *section.lines, "")
            failures += section.failures
    say(f"Result: {failures} checks failed" if failures else "Result: no check failed")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
