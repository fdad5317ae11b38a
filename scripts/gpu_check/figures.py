"""The log's figures, held against what the program knows, its own events and NVML."""

from __future__ import annotations

import json
from collections.abc import Mapping

from .machine import is_shared, reason_not_to_pool
from .process import Outcome, Process, Record
from .runner import Runner
from .summary import MIB, mib

LEAST_HIT_RATE = 0.9
# Page tables, and pages that small blocks share, are the driver's and not ours.
NVML_TOLERANCE_BYTES = 12 * MIB
# Our events lie inside the program's, so our rate may be higher by their cost, and hardly lower.
COPY_RATE_RANGE = (0.95, 1.2)
TIME_TOLERANCE = 0.05
LEAST_UTILIZATION_PERCENT = 50
GAUGES = ("live", "owned", "mapped", "driver_idle", "pinned_host", "managed")


def nvml_bytes(runner: Runner, figures: Mapping[str, float]) -> float | None:
    """What NVML counts for the program, but for a constant. None if it cannot tell."""
    if figures["nvml_process_bytes"] >= 0:
        return figures["nvml_process_bytes"]
    known = figures["nvml_device_bytes"] >= 0 and not is_shared(runner)
    return figures["nvml_device_bytes"] if known else None


def check_hits(runner: Runner, pool: str) -> None:
    summary, name = runner.summary, f"The {pool} pool"
    if reason := pool == "cache" and reason_not_to_pool(runner):
        summary.skip(f"{name} keeps nothing here: {reason}")
        return
    outcome = runner.probe("churn_and_read_back", env={"VRAMPOOL_POOL": pool})
    if not outcome or not outcome.totals:
        return
    totals, own = outcome.totals, outcome.figures
    summary.check(
        not own["wrong"] and not own["dirty"],
        f"{name} gave {own['wrong']:.0f} blocks that lost their data, and "
        f"{own['dirty']:.0f} large ones that were not zero",
    )
    summary.check(
        totals["alloc_count"] == totals["free_count"] == own["allocations"]
        and LEAST_HIT_RATE <= totals["pool_hits"] / own["allocations"] < 1,
        f"{name} served {totals['pool_hits']} of a loop's {own['allocations']:.0f} allocations; "
        f"the log counts {totals['alloc_count']}, and {totals['free_count']} frees",
        *([totals["pool_off_reason"]] if totals["pool_off_reason"] else []),
        *outcome.warnings,
    )


class Gauges:
    """Looks at each step of a program that takes one kind of memory after another."""

    def __init__(self, runner: Runner) -> None:
        self.runner = runner
        self.last: tuple[float, float] | None = None  # NVML's bytes, and the owned ones
        self.peaks = dict.fromkeys(("live", "owned", "mapped"), 0)
        self.blind = False
        self.untracked_is_wrong = False

    def __call__(self, process: Process, step: str) -> None:
        sample = None if self.blind else process.sample()
        if not sample:
            if not self.blind:
                self.runner.summary.fail(f"With {step}: the log has no sample")
            self.blind = True
            return
        self.check_step(process.figures, sample, step)
        for gauge, peak in self.peaks.items():
            self.peaks[gauge] = max(peak, sample[f"{gauge}_bytes"])
        if step in ("a context", "pinned and managed memory") and not self.untracked_is_wrong:
            self.check_untracked(process, step)
        if step == "a loop's block freed" and not reason_not_to_pool(self.runner):
            idle = sample["cached_bytes"]
            self.runner.summary.check(
                idle >= 96 * MIB, f"With {step}: the pool keeps {mib(idle)}, for that 96 MiB block"
            )

    def check_step(self, own: Mapping[str, float], sample: Record, step: str) -> None:
        wrong = []
        for gauge in GAUGES:
            idle = sample["cached_bytes"] if gauge in ("owned", "mapped") else 0
            logged, true = sample[f"{gauge}_bytes"], int(own[f"{gauge}_bytes"]) + idle
            if logged != true:
                wrong.append(f"{gauge}_bytes is {logged:,}, and should be {true:,}")

        line = f"With {step}: {mib(sample['owned_bytes'])} owned"
        counted = nvml_bytes(self.runner, own)
        if counted is not None and self.last:
            theirs, ours = counted - self.last[0], sample["owned_bytes"] - self.last[1]
            line += f", a change of {mib(ours)}; NVML's figure changed by {mib(theirs)}"
            if abs(theirs - ours) > NVML_TOLERANCE_BYTES:
                wrong.append("owned_bytes and NVML's figure did not change alike")
        self.last = None if counted is None else (counted, sample["owned_bytes"])
        self.runner.summary.check(not wrong, line, *wrong)

    def check_untracked(self, process: Process, step: str) -> None:
        summary, own = self.runner.summary, process.figures
        if nvml_bytes(self.runner, own) is None:
            summary.skip(f"With {step}: NVML cannot say what this process uses")
            return

        def counted(sample: Record) -> float:
            return own.get(f"nvml_{sample['untracked_scope']}_bytes", -1)

        def agrees(sample: Record) -> bool:
            if sample["untracked_bytes"] is None:
                return False
            ours = sample["owned_bytes"] + sample["untracked_bytes"]
            return bool(abs(ours - counted(sample)) <= NVML_TOLERANCE_BYTES)

        # The library asks NVML rarely where that is slow, so the first samples may be out of date.
        sample = process.sample(agrees)
        if not sample:
            summary.fail(f"With {step}: the log's samples stopped")
            return
        self.untracked_is_wrong = not summary.check(
            agrees(sample),
            f"With {step}: {mib(sample['owned_bytes'])} owned and {mib(sample['untracked_bytes'])} "
            f"untracked; NVML counts {mib(counted(sample))} for the {sample['untracked_scope']}",
            f"Of the untracked, contexts are {mib(sample['context_bytes'])} and code "
            f"{mib(sample['code_bytes'])}.",
        )


def read_report(runner: Runner, outcome: Outcome) -> Record | None:
    """What `vrampool report` says of the run's first device."""
    report = runner.command("report", "--json", outcome.folder / "vrampool-logs")
    if report.status != 0:
        runner.summary.fail(f"vrampool report {report.ending()}", *report.last_words())
        return None
    device: Record = json.loads(report.stdout)["processes"][0]["devices"][0]
    return device


def check_gauges(runner: Runner) -> None:
    gauges = Gauges(runner)
    # No idle block may go back between the program's reading of NVML and our reading of the log.
    outcome = runner.probe("hold_each_kind_of_memory", True, {"VRAMPOOL_DECAY": "1h"}, gauges)
    if not outcome or not outcome.totals:
        return
    logged = {gauge: outcome.totals[f"peak_{gauge}_bytes"] for gauge in gauges.peaks}
    # The driver's pool may have reserved a step more, and given it back before the sample.
    slack = {"live": 0, "owned": 32 * MIB, "mapped": 32 * MIB}
    wrong = [
        name for name, peak in gauges.peaks.items() if not 0 <= logged[name] - peak <= slack[name]
    ]
    runner.summary.check(
        not wrong,
        "The peaks are " + ", ".join(f"{mib(peak)} {gauge}" for gauge, peak in logged.items()),
        *(f"The samples' highest {gauge} was {mib(gauges.peaks[gauge])}" for gauge in wrong),
    )
    if device := read_report(runner, outcome):
        held = sum(holder["bytes"] for holder in device["at_peak"])
        named = any("hold_each_kind" in str(holder["stack"]) for holder in device["at_peak"])
        runner.summary.check(
            held == gauges.peaks["live"] and named,
            f"The report's holders at the peak add up to {mib(held)}, and "
            f"{'name' if named else 'do not name'} the function that allocated",
        )


def check_copies(runner: Runner) -> None:
    outcome = runner.probe("copy_each_way")
    if not outcome or not outcome.totals:
        return
    for direction in ("h2d", "d2h", "d2d"):
        logged = outcome.totals["transfers"][direction]
        size, seconds = (outcome.figures[f"{direction}_{unit}"] for unit in ("bytes", "s"))
        ours, theirs = logged["gb_s"] or 0, size / seconds / 1e9
        runner.summary.check(
            logged["bytes"] == size and COPY_RATE_RANGE[0] <= ours / theirs <= COPY_RATE_RANGE[1],
            f"Copies {direction}: the log has {mib(logged['bytes'])} at {ours:,.1f} GB/s, and the "
            f"program's own events {mib(size)} at {theirs:,.1f} GB/s",
        )


def check_busy_time(runner: Runner) -> None:
    outcome = runner.probe("spin_with_gaps", env={"VRAMPOOL_TIMING": "all"})
    if not outcome or not outcome.totals:
        return
    # Our events lie around the kernels, and inside the program's.
    least, most = outcome.figures["asked_s"], outcome.figures["events_s"]
    ours = outcome.totals["total_duration_s"] or 0
    runner.summary.check(
        least * (1 - TIME_TOLERANCE) <= ours <= most * (1 + TIME_TOLERANCE),
        f"Kernels that spin for {least * 1e3:.1f} ms: the log has {ours * 1e3:.1f} ms busy, and "
        f"the program's own events {most * 1e3:.1f} ms",
    )


def check_utilization(runner: Runner) -> None:
    def is_busy(sample: Record) -> bool:
        return bool((sample["utilization_percent"] or 0) >= LEAST_UTILIZATION_PERCENT)

    def look(process: Process, _: str) -> None:
        sample = process.sample(is_busy)
        if not sample or sample["utilization_percent"] is None:
            runner.summary.skip("The log has no utilization from NVML, which some cards lack")
        else:
            percent = sample["utilization_percent"]
            line = f"While a kernel spins, the log has NVML's utilization at {percent:.0f}%"
            runner.summary.check(is_busy(sample), line)

    if runner.card["nvml_device_bytes"] < 0:
        runner.summary.skip("Utilization: NVML does not answer for this card")
    else:
        runner.probe("stay_busy", at_pause=look)


def check_figures(runner: Runner) -> None:
    check_hits(runner, "cache")
    check_gauges(runner)
    check_copies(runner)
    check_busy_time(runner)
    check_utilization(runner)
    if runner.card["vmm"]:
        check_hits(runner, "vmm")
