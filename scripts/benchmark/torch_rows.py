"""What vrampool adds to PyTorch.

A machine's speed drifts by more than that cost. So a process with the library and one without
run at the same time on the same core, where the drift hits both alike, and each gives its CPU time.
"""

from __future__ import annotations

import contextlib
import os
import statistics
import subprocess
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor

from . import peers
from .figures import Sheet, mean_with_error
from .rig import SOURCES, BenchError, Rig, run

Times = tuple[float, float]  # CPU seconds without vrampool, and with it
IMPORT, WARM_UP, STEP, TENSOR, RECORDED_TENSOR = PARTS = range(5)  # of torch_step.py


def environments(rig: Rig) -> list[dict[str, str]]:
    """As `vrampool run --simulate` sets it up, but on the instant driver: without us, and with."""
    listing = run(rig.command, "run", "--simulate", "--devices=1", "--", "env", "-0", env=rig.env)
    ours = dict(entry.split("=", 1) for entry in listing.split("\0") if entry)
    del ours["VPSIM_MACHINE"]
    ours["VPSIM_VALUES"] = "off"  # with them, a step would take five times as long
    ours["VPSIM_NOTES"] = os.devnull  # or each process would say that they are off
    ours |= {"LD_LIBRARY_PATH": rig.env["LD_LIBRARY_PATH"], "PYTHONHASHSEED": "0"}
    rest = [name for name in ours["LD_PRELOAD"].split(":") if not name.endswith(rig.library.name)]
    return [ours | {"LD_PRELOAD": ":".join(rest)}, ours]


def race(rig: Rig, envs: Sequence[dict[str, str]], parts: int, is_swapped: bool) -> list[Times]:
    """The times of the first so many parts of torch_step.py."""
    argv = [str(peers.torch_home() / "bin/python"), str(SOURCES / "torch_step.py")]
    argv.append("0.2" if rig.is_quick else "2")
    order = -1 if is_swapped else 1
    times = []
    with contextlib.ExitStack() as stack:
        pipe = subprocess.PIPE
        both = [
            stack.enter_context(subprocess.Popen(argv, env=env, stdin=pipe, stdout=pipe, bufsize=0))
            for env in envs[::order]
        ][::order]
        for part in range(parts):
            for process in both[::order] if part else []:
                assert process.stdin
                records = part == RECORDED_TENSOR and process is both[0]
                process.stdin.write(b"record\n" if records else b"\n")
            bare, ours = (process.stdout.readline() if process.stdout else b"" for process in both)
            if not bare or not ours:
                raise BenchError(f"{argv[1]} ended early")
            times.append((float(bare), float(ours)))
    return times


def show_slowdown(sheet: Sheet, label: str, times: Sequence[Times]) -> None:
    bare_ms, ours_ms = (1e3 * sum(column) / len(times) for column in zip(*times, strict=True))
    sheet.note(label, f"{bare_ms:,.2f} ms without, {ours_ms:,.2f} ms with, in {len(times)} races")
    added, error = mean_with_error([100 * (ours / bare - 1) for bare, ours in times])
    sheet.result(label, f"{added:+.2f}% ±{error:.2f}%")


def show_tensor(sheet: Sheet, races: Sequence[Sequence[Times]]) -> None:
    """The recorder races against vrampool, whose own race tells what neither would have taken."""
    bare_ns = 1e9 * statistics.mean(times[TENSOR][0] for times in races)
    ours = [times[TENSOR][1] / times[TENSOR][0] for times in races]
    theirs = [
        slowdown * times[RECORDED_TENSOR][0] / times[RECORDED_TENSOR][1]
        for slowdown, times in zip(ours, races, strict=True)
    ]
    ours_ns, theirs_ns = (bare_ns * (statistics.mean(side) - 1) for side in (ours, theirs))
    added = f"vrampool adds {ours_ns:,.0f} ns, PyTorch's recorder {theirs_ns:,.0f} ns"
    sheet.note("tensor", f"{bare_ns:,.0f} ns without; {added}")
    ratio, error = mean_with_error([(a - 1) / (b - 1) for a, b in zip(ours, theirs, strict=True)])
    sheet.result("tensor", f"{ratio:.3f} ±{error:.3f} x PyTorch's recorder")


def torch(rig: Rig, sheet: Sheet, chosen: Collection[str]) -> None:
    """the CPU time of PyTorch's import, training step and tensor, with the default settings"""
    if "pytorch" not in chosen:
        sheet.note("left out", "pytorch is not among --peers")
        return
    envs = environments(rig)
    cores = sorted(os.sched_getaffinity(0))[:2]
    races_a_core = 2 if rig.is_quick else 12

    def races_on(core: int) -> list[list[Times]]:
        os.sched_setaffinity(0, {core})  # of this thread, and so of its children
        return [race(rig, envs, len(PARTS), bool(turn % 2)) for turn in range(races_a_core)]

    race(rig, envs, 1, False)  # reads PyTorch's files from the disk
    with ThreadPoolExecutor(len(cores)) as pool:
        races = [times for share in pool.map(races_on, cores) for times in share]
    show_slowdown(sheet, "import torch", [times[IMPORT] for times in races])
    show_slowdown(sheet, "training step", [times[STEP] for times in races])
    show_tensor(sheet, races)
