"""The conformance cases both ways, and where the bare driver differs from the simulator."""

from __future__ import annotations

import functools
import re
from collections import Counter

from .compare import agree, differences, judge
from .layout import ROOT
from .machine import reason_not_to_fill
from .process import SKIPPED, Outcome
from .runner import SIMULATED_MACHINE, Runner, SectionEnded

__all__ = ["SIMULATED_MACHINE", "SKIPPED", "compared", "settings_for", "simulated_outputs"]

SETTINGS: dict[str, dict[str, str]] = {
    "defaults": {},
    "pool off": {"VRAMPOOL_POOL": "off"},
    "restless": {"VRAMPOOL_TIMING": "all", "VRAMPOOL_INTERVAL": "10ms", "VRAMPOOL_DECAY": "20ms"},
    "keeping": {"VRAMPOOL_CACHE": "256M"},
    "deferred": {"VRAMPOOL_FREE": "deferred"},
    "retain": {"VRAMPOOL_RETAIN": "256M"},
    "vmm": {"VRAMPOOL_POOL": "vmm"},
    "vmm deferred": {"VRAMPOOL_POOL": "vmm", "VRAMPOOL_FREE": "deferred", "VRAMPOOL_DECAY": "20ms"},
}
# These use a free as a host barrier: to read a kernel's result, or to learn of its failure.
BARRIER_CASES = {"free_is_a_host_barrier", "sticky_error_found_by_a_free"}
# The cases, by the start of their names, that a setting is documented not to match.
EXEMPT = {
    "vmm": (
        "collective_in_two_processes",  # no legacy IPC
        "ipc_handles_never_repeat",
        "deep_bound_free",  # the driver cannot free a suballocated block
        "capture_begins_while_a_free_waits",  # before driver 12.5
        "room_for_a_neighbour",  # it keeps pages after a first free
    ),
    "keeping": ("room_for_a_neighbour",),
}
LEGACY_IPC_ATTRIBUTE = re.compile(r"^  10: .*\n", re.M)
# The driver logs such a fault, and a cluster's health checks may take the machine out for it.
GPU_FAULT = re.compile(r"ILLEGAL_ADDRESS|ILLEGAL_INSTRUCTION|MISALIGNED_ADDRESS|LAUNCH_FAILED")
# In case time runs out, those go first under which every case meets a pool.
FIRST_SETTINGS = ("keeping", "vmm")
OTHER_SETTINGS = sorted(list(SETTINGS)[1:], key=lambda label: label not in FIRST_SETTINGS)


@functools.cache
def simulated_outputs() -> dict[str, str]:
    record = (ROOT / "tests/conformance/simulated.txt").read_text()
    parts = re.split(r"^== (\w+)\n", record, flags=re.M)
    return {parts[at]: parts[at + 1] for at in range(1, len(parts), 2)}


def settings_for(case: str) -> dict[str, dict[str, str]]:
    return {
        label: settings
        for label, settings in SETTINGS.items()
        if not any(word in label and case.startswith(cases) for word, cases in EXEMPT.items())
    }


def compared(case: str, label: str, output: str) -> str:
    """The part of a case's output that must not change under those settings."""
    if "vmm" in label:
        output = LEGACY_IPC_ATTRIBUTE.sub("", output)
    if "deferred" not in label:
        return output
    return "" if case in BARRIER_CASES else output.replace("free waited: yes", "free waited: no")


def run_bare(runner: Runner, case: str) -> Outcome:
    if case not in runner.bare_outcomes:
        runner.bare_outcomes[case] = runner.run([runner.layout.conformance, case])
    return runner.bare_outcomes[case]


def fills_the_card(runner: Runner, case: str) -> bool:
    """The simulator can tell, at no risk."""
    argv = [runner.layout.conformance, case]
    records = runner.run(argv, True, simulate=True).records
    total = max((record.get("total_bytes", 0) for record in records), default=0)
    return any(record.get("peak_owned_bytes", 0) > total / 2 for record in records)


def reason_to_skip(runner: Runner, case: str) -> str | None:
    if GPU_FAULT.search(simulated_outputs()[case]) and not runner.faults:
        return "makes the GPU fault on purpose, so it needs --faults"
    reason = reason_not_to_fill(runner)
    return f"would fill the card, and {reason}" if reason and fills_the_card(runner, case) else None


def chosen_cases(runner: Runner) -> list[str]:
    """The first of each family, such as free_ and context_, come before the second of any."""
    families: Counter[str] = Counter()
    ranks = {}
    for case in filter(runner.wants, simulated_outputs()):
        family = case.partition("_")[0]
        families[family] += 1
        ranks[case] = families[family]
    return sorted(ranks, key=ranks.__getitem__)


def run_ours(runner: Runner, case: str, label: str) -> Outcome:
    return runner.run([runner.layout.conformance, case], True, SETTINGS[label])


def judge_case(runner: Runner, case: str, label: str, ours: Outcome) -> None:
    name = case if label == "defaults" else f"{case}, {label}"
    again = functools.partial(runner.run, [runner.layout.conformance, case])
    bare = run_bare(runner, case)
    judge(runner, name, bare, ours, again, functools.partial(compared, case, label))


def check_case(runner: Runner, case: str) -> None:
    summary = runner.summary
    if reason := reason_to_skip(runner, case):
        summary.skip(f"{case} {reason}")
        return
    bare, simulated = run_bare(runner, case), simulated_outputs()[case]
    if bare.status == SKIPPED:
        summary.skip(f"{case} {bare.ending()}")
        return
    # A case that fails on the bare driver shows a wrong guess of ours, and no fault of the pool.
    if bare.status != 0 or bare.result != simulated:
        summary.surprises.append(case)
        summary.note(
            f"{case}: the simulator (-) DIFFERS from this driver (+)",
            *[f"Without the preload, it {bare.ending()}."] * (bare.status != 0),
            *differences(simulated, bare.result),
            *bare.last_words(),
        )
    if bare.status is not None:
        ours = run_ours(runner, case, "defaults")
        judge_case(runner, case, "defaults", ours)
        if takes_little(runner, ours):
            runner.small_cases.add(case)


def check_conformance(runner: Runner) -> None:
    cases = chosen_cases(runner)
    for done, case in enumerate(cases):
        try:
            check_case(runner, case)
        except SectionEnded as ended:
            raise SectionEnded(f"{ended}, after {done} of {len(cases)} cases") from None


def takes_little(runner: Runner, outcome: Outcome) -> bool:
    """Whether the run left room for the others that may share the card."""
    peaks = [
        record["peak_owned_bytes"] for record in outcome.records if record["type"] == "summary"
    ]
    return bool(peaks) and sum(peaks) < runner.card["free_bytes"] / (4 * runner.jobs)


def check_setting(runner: Runner, label: str, cases: list[str]) -> None:
    """Small cases share the card to save time. One that then differs is run again alone."""
    matched, retried = [], []

    def matches(case: str, ours: Outcome) -> bool:
        same = agree(run_bare(runner, case), ours, functools.partial(compared, case, label))
        return same and bool(ours.records)

    def try_beside_others(case: str) -> None:
        ours = run_ours(runner, case, label)
        if matches(case, ours):
            matched.append(case)
        elif ours.status is None or ours.status < 0:
            judge_case(runner, case, label, ours)
        else:
            retried.append(case)

    try:
        runner.each(try_beside_others, [case for case in cases if case in runner.small_cases])
        for case in retried + [case for case in cases if case not in runner.small_cases]:
            ours = run_ours(runner, case, label)
            if matches(case, ours):
                matched.append(case)
            else:
                judge_case(runner, case, label, ours)
    finally:
        if matched:
            alone = [f"{case} only when it ran alone" for case in retried if case in matched]
            line = f"{label}: {len(matched)} of {len(cases)} cases are the same both ways"
            runner.summary.check(True, line, *alone)


def check_other_settings(runner: Runner) -> None:
    cases = [case for case in chosen_cases(runner) if not reason_to_skip(runner, case)]
    cases = [case for case in cases if run_bare(runner, case).status not in (SKIPPED, None)]
    for label in OTHER_SETTINGS:
        check_setting(runner, label, [case for case in cases if label in settings_for(case)])
