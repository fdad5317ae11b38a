"""The conformance cases both ways, and what they show of the bare driver."""

from __future__ import annotations

import difflib
import re
from collections.abc import Mapping, Sequence

from .runner import ROOT, SKIPPED, Outcome, Runner, Section

__all__ = ["SIMULATED_MACHINE", "SKIPPED", "compared", "settings_for", "simulated_outputs"]

SETTINGS: dict[str, dict[str, str]] = {
    "defaults": {},
    "pool off": {"VRAMPOOL_POOL": "off"},
    "restless": {"VRAMPOOL_TIMING": "all", "VRAMPOOL_INTERVAL": "10ms", "VRAMPOOL_DECAY": "20ms"},
    "deferred": {"VRAMPOOL_FREE": "deferred"},
    "retain": {"VRAMPOOL_RETAIN": "256M"},
    "vmm": {"VRAMPOOL_POOL": "vmm"},
    "vmm deferred": {"VRAMPOOL_POOL": "vmm", "VRAMPOOL_FREE": "deferred", "VRAMPOOL_DECAY": "20ms"},
}
# These use a free as a host barrier: to read a kernel's result, or to learn of its failure.
BARRIER_CASES = {"free_is_a_host_barrier", "sticky_error_found_by_a_free"}
LEGACY_IPC_CASES = {"collective_in_two_processes", "ipc_handles_never_repeat"}
LEGACY_IPC_ATTRIBUTE = re.compile(r"^  10: .*\n", re.M)
SIMULATED_MACHINE = {
    "VPSIM_MODEL": "4G",
    "VPSIM_DEVICES": "2",
    "VPSIM_CONTEXT_BYTES": "64M",
    "VPSIM_CODE_BYTES": "8M",
}
QUESTIONS = {
    "What does cuMemFree wait for?": [
        "free_waits_for_every_stream",
        "free_waits_for_a_host_function",
        "free_waits_for_peers_alone",
        "free_beside_a_second_context",
    ],
    "What do allocation and free do during a capture?": [
        "capture_modes_on_the_capturing_thread",
        "capture_modes_on_another_thread",
    ],
    "What do cuMemFree(0) and the pointer attributes give?": [
        "free_takes_other_kinds_of_memory",
        "attributes_of_live_and_freed_blocks",
        "attributes_of_mapped_memory",
    ],
    "Can a launch that failed for memory be repeated?": ["launch_can_be_repeated_after_a_free"],
}
MOST_DIFFERING_LINES = 12


def simulated_outputs() -> dict[str, str]:
    record = (ROOT / "tests/conformance/simulated.txt").read_text()
    parts = re.split(r"^== (\w+)\n", record, flags=re.M)
    return {parts[at]: parts[at + 1] for at in range(1, len(parts), 2)}


def settings_for(case: str) -> dict[str, dict[str, str]]:
    """The vmm pool cannot offer legacy IPC."""
    return {
        label: settings
        for label, settings in SETTINGS.items()
        if "vmm" not in label or case not in LEGACY_IPC_CASES
    }


def compared(case: str, label: str, output: str) -> str:
    """The part of a case's output that must not change under those settings."""
    if "vmm" in label:
        output = LEGACY_IPC_ATTRIBUTE.sub("", output)
    if "deferred" not in label:
        return output
    return "" if case in BARRIER_CASES else output.replace("free waited: yes", "free waited: no")


def differences(before: str, after: str) -> list[str]:
    lines = difflib.ndiff(before.splitlines(), after.splitlines())
    return [line for line in lines if line[0] in "-+"][:MOST_DIFFERING_LINES]


def compare(
    runner: Runner, section: Section, name: str, argv: Sequence[str], **extra: str
) -> Outcome:
    """Runs it bare and then under each of SETTINGS. Returns the bare outcome."""
    bare = runner.run(argv, preload=False, **extra)
    if bare.status == SKIPPED:
        section.lines.append(f"skipped {name}: {bare.stdout.strip().splitlines()[-1]}")
    elif bare.status != 0:
        section.fail(f"{name}, without the preload: {bare.trouble()}")
    for label, settings in settings_for(name).items() if bare.status == 0 else ():
        ours = runner.run(argv, preload=True, **settings, **extra)
        logs = runner.take_logs()
        same = compared(name, label, ours.stdout) == compared(name, label, bare.stdout)
        if not same or ours.status != 0:
            what = "the output differs" if ours.status == 0 else ours.trouble()
            section.fail(f"{name}, {label}: {what}", *differences(bare.stdout, ours.stdout))
        elif not logs:
            section.fail(f"{name}, {label}: the preload saw nothing")
    return bare


def check_cases(runner: Runner, cases: Sequence[str]) -> tuple[Section, dict[str, Outcome]]:
    section = Section("Conformance")
    program = runner.program("conformance/conformance")
    bare, matched = {}, 0
    for case in cases:
        failures = section.failures
        bare[case] = compare(runner, section, case, [program, case])
        matched += bare[case].status == 0 and section.failures == failures
    section.lines.insert(0, f"{matched} of {len(cases)} cases match under {', '.join(SETTINGS)}")
    return section, bare


def answer_questions(bare: Mapping[str, Outcome]) -> Section:
    section = Section("The bare driver")
    for question, cases in QUESTIONS.items():
        section.lines.append(question)
        for case in (case for case in cases if case in bare):
            section.lines.append(f"  {case}")
            section.lines += [f"    {line}" for line in bare[case].stdout.splitlines()]
    return section


def compare_with_simulator(bare: Mapping[str, Outcome]) -> Section:
    section = Section("Where the simulator (-) differs from this driver (+)")
    recorded = simulated_outputs()
    for case, outcome in bare.items():
        if outcome.status == 0 and outcome.stdout != recorded[case]:
            section.lines.append(case)
            section.lines += [f"    {line}" for line in differences(recorded[case], outcome.stdout)]
    section.lines = section.lines or ["nowhere"]
    return section
