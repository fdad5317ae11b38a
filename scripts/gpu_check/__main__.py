"""Checks vrampool on a real GPU, and writes a summary that you can send to its authors.

It needs a driver and Python 3.9, and no network or compiler. It fills the first GPU's memory for
moments at a time, so choose an idle one with CUDA_VISIBLE_DEVICES. Each result is printed and saved
as it ends. The status is 1 if any check failed.
"""

from __future__ import annotations

import argparse
import math
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
import textwrap
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from .clients import JOBS, check_clients
from .conformance import check_conformance, check_other_settings, simulated_outputs
from .controls import check_controls
from .figures import check_figures
from .layout import ROOT, find_layout
from .machine import describe_machine
from .questions import answer_questions
from .runner import Runner, SectionEnded
from .speed import check_speed
from .summary import Summary
from .training import check_training


class Section(NamedTuple):
    title: str
    check: Callable[[Runner], None]
    share: float  # of the run's time, which earlier sections must leave for it


# The most valuable first.
SECTIONS = {
    "figures": Section("The log's figures, against NVML and the program's own", check_figures, 0),
    "questions": Section("What the driver does where NVIDIA does not say", answer_questions, 0.08),
    "controls": Section("The limit, and sleep and wake", check_controls, 0.03),
    "clients": Section("PyTorch, JAX, CuPy, Numba and Triton, both ways", check_clients, 0.2),
    "training": Section("A training step's slowdown, and fit's prediction", check_training, 0.15),
    "speed": Section("The pool's speed", check_speed, 0.08),
    "conformance": Section("The conformance cases, both ways", check_conformance, 0.25),
    "settings": Section("Those cases under the other settings", check_other_settings, 0),
}


def seconds(text: str) -> float:
    value = float(text)
    if not 0 < value < math.inf:
        raise ValueError
    return value


def read_arguments() -> argparse.Namespace:
    listing = "".join(f"\n  {name:13}{section.title}" for name, section in SECTIONS.items())
    parser = argparse.ArgumentParser(
        "gpu-check",
        description=__doc__,
        epilog=f"sections, in the order that they run:{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("cases", nargs="*", metavar="CASE", help="only these conformance cases or clients")
    add("--only", action="append", metavar="SECTION,...", help="only these sections")
    add("--output", type=Path, default="gpu-check.txt", metavar="FILE", help="default: %(default)s")
    add("--python", default=sys.executable, help="the Python that has PyTorch and other clients")
    add("--time", type=seconds, default=450, metavar="SECONDS", help="for the whole run; 450")
    add("--timeout", type=seconds, default=30, metavar="SECONDS", help="for one C program; 30")
    add("--faults", action="store_true", help="also run the cases that make the GPU fault")
    add("--simulate", action="store_true", help="use the simulator, and no GPU")
    add("--build", type=Path, help="in a checkout, the build; by default build-demo or build")
    arguments = parser.parse_args()

    arguments.layout = find_layout(arguments.build)
    if not arguments.layout:
        folder = arguments.build or ROOT
        parser.error(f"{folder} holds no build: run scripts/setup && scripts/build demo")
    python = shutil.which(arguments.python)
    if not python:
        parser.error(f"there is no program {arguments.python}")
    arguments.python = str(Path(python).absolute())

    named = {name for names in arguments.only or [] for name in names.split(",")}
    for name in named - set(SECTIONS):
        parser.error(f"there is no section {name}; there are {', '.join(SECTIONS)}")
    for case in arguments.cases:
        if case not in JOBS and case not in simulated_outputs():
            parser.error(
                f"there is no case {case}; tests/conformance/simulated.txt lists the conformance "
                f"cases, and the clients are {', '.join(JOBS)}"
            )
        if not arguments.only:
            named |= {"clients"} if case in JOBS else {"conformance", "settings"}
    arguments.sections = [name for name in SECTIONS if not named or name in named]
    return arguments


def run_sections(runner: Runner, names: list[str], total_s: float, unfinished: list[str]) -> None:
    """Takes each section out of `unfinished` once it has run to its end."""
    start, summary = time.monotonic(), runner.summary
    summary.say("", "## machine")
    runner.deadline = start + total_s
    if not describe_machine(runner):
        unfinished.clear()  # more time would not help
        return
    for at, name in enumerate(names):
        section = SECTIONS[name]
        summary.say("", f"## {name}, from {time.monotonic() - start:.0f} s: {section.title}")
        later = sum(SECTIONS[each].share for each in names[at + 1 :])
        runner.deadline, runner.hangs = start + total_s * (1 - later), 0
        try:
            section.check(runner)
            unfinished.remove(name)
        except SectionEnded as ended:
            summary.skip(f"The rest of {name}: {ended}")
        except Exception:
            # An answer that we did not foresee must not cost the sections after it.
            summary.fail(f"gpu-check itself failed in {name}", *traceback.format_exc().splitlines())


def conclude(summary: Summary, unfinished: list[str], elapsed_s: float) -> None:
    counts = summary.counts
    summary.say("", "## result", *(f"FAILED  {line}" for line in summary.failures))
    if summary.surprises:
        cases = ", ".join(dict.fromkeys(summary.surprises))
        summary.say(*textwrap.wrap(f"This driver differs from the simulator in {cases}.", 100))
    if unfinished:
        summary.say(f"Not finished; to run them: --only {','.join(unfinished)} --time SECONDS")
    summary.say(
        f"{counts['ok']} checks passed, {counts['FAILED']} failed and {counts['skipped']} were "
        f"skipped, in {elapsed_s:.0f} s.",
        f"Please send {summary.path.name}. {summary.details_path.name} has each program's output "
        "and log.",
    )


def main() -> int:
    start, arguments = time.monotonic(), read_arguments()
    try:
        summary = Summary(arguments.output)
    except (OSError, ValueError) as error:
        sys.exit(f"gpu-check: cannot write {arguments.output}: {error}")
    # A hung program is aborted, and the core of a CUDA process takes minutes to write.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    signal.signal(signal.SIGHUP, lambda *_: None)

    unfinished, status, runner = list(arguments.sections), 0, None
    scratch = Path(tempfile.mkdtemp(prefix="gpu-check-"))
    try:
        runner = Runner(
            arguments.layout,
            summary,
            scratch,
            simulate=arguments.simulate,
            python=arguments.python,
            timeout_s=arguments.timeout,
            faults=arguments.faults,
            cases=arguments.cases,
        )
        stamp = ROOT / "commit"
        commit = f" ({stamp.read_text().strip()})" if stamp.exists() else ""
        now = time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime())
        summary.say(f"# gpu-check of {runner.version}{commit}, {now}")
        run_sections(runner, arguments.sections, arguments.time, unfinished)
    except subprocess.CalledProcessError as error:
        words = error.stderr.decode(errors="replace").splitlines()
        summary.fail("The vrampool command does not run on this machine", *words)
    except (OSError, subprocess.TimeoutExpired, SectionEnded) as error:
        summary.fail(f"The checks could not go on: {error}")
    except KeyboardInterrupt:
        summary.say("", "The run was interrupted.")
        status = 130
    finally:
        if runner:
            runner.stop()
        shutil.rmtree(scratch, ignore_errors=True)
    conclude(summary, unfinished, time.monotonic() - start)
    return status or int(bool(summary.failures))


if __name__ == "__main__":
    sys.exit(main())
