"""What the machine is, and how much may run on it at once."""

from __future__ import annotations

import os
import platform
from pathlib import Path

from .runner import IGNORED, Card, Runner
from .summary import GIB, mib

LEAST_FREE_BYTES = 3 * GIB
BYTES_A_JOB = 6 * GIB
MOST_JOBS = 6
KERNEL_MODULE = Path("/proc/driver/nvidia/version")


def describe_machine(runner: Runner) -> bool:
    """Gives False if no check can run."""
    summary = runner.summary
    processors = len(os.sched_getaffinity(0))
    summary.note(f"{platform.platform()}, {processors} CPUs, Python {platform.python_version()}")
    if ignored := sorted(name for name in os.environ if name.startswith(IGNORED)):
        summary.note(f"These variables are ignored: {', '.join(ignored)}")
    if not runner.simulate:
        if KERNEL_MODULE.exists():
            summary.note(KERNEL_MODULE.read_text().partition("\n")[0])
        keeper = [runner.layout.probes, "keep_the_driver_open"]
        runner.start(keeper, preload=False, env={}, simulate=False, pauses=True)

    # The first start of an idle card can take many seconds.
    argv = [runner.layout.probes, "describe_the_machine"]
    found = runner.run(argv, slowness=max(60 / runner.timeout_s, 1))
    if found.status != 0 or not found.figures["kernels_work"]:
        trouble = found.ending() if found.status != 0 else "got a wrong result from its kernel"
        advice = "It needs compute capability 7.0 and a driver for CUDA 12.0, or --simulate."
        summary.fail(f"No usable GPU: a plain CUDA program {trouble}", *found.last_words(), advice)
        return False

    card = runner.card = Card(found.result.strip(), found.figures)
    summary.note(
        f"{card.name}, 1 of {card['devices']} visible; compute capability "
        f"{card['major']}.{card['minor']}, {card['processors']} multiprocessors",
        f"The driver is for CUDA {card['driver'] // 1000}.{card['driver'] % 1000 // 10}. "
        f"Beside one context, {mib(card['free_bytes'])} of {mib(card['total_bytes'])} are free.",
    )
    if "Simulated" in card.name:
        summary.note("This GPU is SIMULATED: nothing below says how a real one behaves")
    if card["free_bytes"] < LEAST_FREE_BYTES:
        summary.fail(f"The checks need {mib(LEAST_FREE_BYTES)} free on the first GPU")
        return False
    if reason := reason_not_to_fill(runner):
        summary.note(f"The cases that fill the card will be skipped: {reason}")

    runner.jobs = max(1, min(MOST_JOBS, processors // 2, card["free_bytes"] // BYTES_A_JOB))
    if runner.simulate:
        runner.jobs = min(MOST_JOBS, processors)  # each program has cards of its own
    elif card["exclusive"]:
        runner.jobs = 1
    return True


def is_shared(runner: Runner) -> bool:
    return runner.card["nvml_processes"] > 0


def reason_not_to_fill(runner: Runner) -> str | None:
    if runner.card["integrated"]:
        return "its memory is the host's own"
    return "other processes use it" if is_shared(runner) else None


def reason_not_to_pool(runner: Runner) -> str | None:
    """The default pool keeps nothing on such a machine, by design."""
    if runner.card["driver"] < 12050:
        return "the driver is older than CUDA 12.5"
    return None if runner.card["pools"] else "the card has no stream-ordered frees"
