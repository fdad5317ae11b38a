"""The limit, and sleep and wake, held against NVML."""

from __future__ import annotations

from .figures import NVML_TOLERANCE_BYTES, nvml_bytes
from .process import Process
from .runner import Runner
from .summary import GIB, mib

LIMIT_BYTES = GIB


def check_limit(runner: Runner) -> None:
    counted = {}

    def look(process: Process, step: str) -> None:
        counted[step] = nvml_bytes(runner, process.figures)

    limit = {"VRAMPOOL_LIMIT": str(LIMIT_BYTES)}
    outcome = runner.probe("allocate_until_refused", env=limit, at_pause=look)
    if not outcome or not outcome.totals:
        return
    own = outcome.figures
    runner.summary.check(
        own["total_bytes"] == own["taken_bytes"] == LIMIT_BYTES
        and own["refused"] == own["served_after_a_free"] == outcome.totals["oom_count"] == 1,
        f"Under a limit of {mib(LIMIT_BYTES)} a program sees a card of {mib(own['total_bytes'])}, "
        f"and gets {mib(own['taken_bytes'])}; the log counts {outcome.totals['oom_count']} refusal",
    )
    empty, full = counted["empty"], counted["full"]
    if empty is not None and full is not None:
        runner.summary.check(
            abs(full - empty - LIMIT_BYTES) <= NVML_TOLERANCE_BYTES,
            f"At that limit, NVML counts {mib(full - empty)} more than with nothing allocated",
        )


def send(runner: Runner, request: str, process: Process, name: str) -> bool:
    done = runner.command(request, process.pid)
    return runner.summary.check(
        done.status == 0,
        f"{name}: vrampool {request} "
        + (f"took {done.seconds:.2f} s" if done.status == 0 else done.ending()),
        *done.result.splitlines(),
        *done.last_words(),
    )


def check_sleep(runner: Runner) -> None:
    counted = {}

    def look(process: Process, step: str) -> None:
        counted[step] = nvml_bytes(runner, process.figures)
        send(runner, "sleep" if step == "awake" else "wake", process, "A CUDA program")

    outcome = runner.probe("hold_data_through_a_sleep", True, {"VRAMPOOL_POOL": "vmm"}, look)
    if not outcome:
        return
    wrong, held = outcome.figures["wrong"], outcome.figures["held_bytes"]
    runner.summary.check(not wrong, f"After the wake, it reads {wrong:.0f} wrong values")
    awake, asleep = counted["awake"], counted["asleep"]
    if awake is not None and asleep is not None:
        runner.summary.check(
            awake - asleep >= held - NVML_TOLERANCE_BYTES,
            f"It holds {mib(held)}, and NVML counts {mib(awake - asleep)} less while it sleeps",
        )


def check_controls(runner: Runner) -> None:
    check_limit(runner)
    if runner.card["vmm"]:
        check_sleep(runner)
    else:
        runner.summary.skip("Sleep and wake: the card has no virtual memory management")
