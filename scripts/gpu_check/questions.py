"""What NVIDIA does not document, asked of the bare driver. The answers are findings, not checks."""

from __future__ import annotations

import difflib
import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from .clients import find_packages
from .compare import agree, judge
from .conformance import run_bare, simulated_outputs
from .machine import reason_not_to_fill
from .process import Outcome
from .runner import Runner

ONE_QUEUE = {"CUDA_DEVICE_MAX_CONNECTIONS": "1"}
BESIDE = ["beside_a_lone_kernel", "beside_a_kernel_and_one_queue", "beside_a_kernel_and_32_queues"]


@dataclass
class Question:
    text: str
    assumption: str
    cases: list[str]
    env: dict[str, str] = field(default_factory=dict)
    both_ways: list[str] = field(default_factory=list)  # those that the preload must not change
    fills_the_card: bool = False
    computes: bool = False  # its kernels do nothing on the simulator


RETRIES = ["launch_that_needs_a_larger_stack", "launch_that_loads_its_code", "load_of_a_module"]
# The default pool rests on the sixth, so it goes first. The fifth is the section "speed".
QUESTIONS = [
    Question(
        "6. Do the pools' own calls return beside a kernel that waits?",
        "the clear, and cuMemFreeAsync with a synchronize, do not wait, and the memory comes back. "
        "The other calls may wait",
        BESIDE,
        both_ways=BESIDE[:1],
    ),
    Question(
        "6. And under CUDA_DEVICE_MAX_CONNECTIONS=1?",
        "any of them may wait, so it keeps nothing there",
        BESIDE[:2],
        ONE_QUEUE,
        both_ways=BESIDE[:1],
    ),
    Question(
        "6. Does a wait for our stream trim the program's own stream-ordered pools?",
        "it may, and the gauges then follow the driver's figure",
        ["what_trims_the_programs_pool"],
    ),
    Question(
        "1. What does cuMemFree wait for?",
        "every stream and host function of the block's context, whatever the size, and peers. "
        "Beside a second context it leaves frees to the driver",
        [
            "free_waits_for_every_stream",
            "free_waits_for_a_host_function",
            "free_waits_for_peers_alone",
            "free_beside_a_second_context",
        ],
    ),
    Question(
        "2. What do allocation and free do during a capture?",
        "no answer, since it leaves both to the driver while any stream captures",
        ["capture_modes_on_the_capturing_thread", "capture_modes_on_another_thread"],
    ),
    Question(
        "3. What do cuMemFree(0) and the pointer attributes give?",
        "a block's range is the size that was asked for, and a freed block is an unknown pointer",
        ["values_of_pointer_attributes"],
        both_ways=["values_of_pointer_attributes"],
    ),
    Question(
        "4. Does a launch that failed for memory succeed after a free?",
        "the failed call has no effect, and can be repeated",
        RETRIES,
        both_ways=RETRIES,
        fills_the_card=True,
    ),
    Question(
        "7. Do kernels, atomics and cuBLAS work on a handle in the host's memory, and how fast?",
        "no answer, since it puts no block on the host",
        ["handle_on_the_device", "handle_on_a_numa_node", "handle_on_the_host"],
        computes=True,
    ),
]


def beside_the_simulator(answer: str, simulated: str) -> Iterator[str]:
    """Each line of the answer. Where the simulator's differs, that follows it."""
    ours, theirs = answer.splitlines(), simulated.splitlines()
    matcher = difflib.SequenceMatcher(None, ours, theirs, autojunk=False)
    for kind, start, end, their_start, their_end in matcher.get_opcodes():
        for offset in range(max(end - start, their_end - their_start)):
            if start + offset < end:
                yield ("  " if kind == "equal" else "! ") + ours[start + offset]
            if kind != "equal" and their_start + offset < their_end:
                yield f"    simulator: {theirs[their_start + offset]}"


def show_answer(runner: Runner, case: str, bare: Outcome, simulated: str | None) -> None:
    if bare.status != 0:
        runner.summary.skip(
            f"{case} {bare.ending()}", *bare.result.splitlines(), *bare.last_words()
        )
    elif simulated is None:
        speeds = [f"{name}: {value:,g}" for name, value in bare.figures.items()]
        title = f"{case}: the simulator computes none of this"
        runner.summary.note(title, *bare.result.splitlines(), *speeds)
    else:
        verdict = "agrees" if bare.result == simulated else "DIFFERS, at each !"
        runner.summary.surprises += [case] * (bare.result != simulated)
        lines = beside_the_simulator(bare.result, simulated)
        runner.summary.note(f"{case}: the simulator {verdict}", *lines)


def without_waits_of(bare: Outcome, result: str) -> str:
    """The preload may spare a call its wait, as by loading the driver's own kernels earlier."""
    for call in re.findall(r"^(.* waited): yes$", bare.result, re.M):
        result = result.replace(f"{call}: no", f"{call}: yes")
    return result


def ask(runner: Runner, question: Question, case: str) -> None:
    recorded = simulated_outputs()
    if case in recorded:
        show_answer(runner, case, run_bare(runner, case), recorded[case])
        return
    argv, env = [runner.layout.probes, case], dict(question.env)
    if question.computes:
        env["PROBES_CUBLAS"] = find_packages(runner).get("cublas", "")
    run_once = functools.partial(runner.run, argv, False, env)
    bare = run_once()
    simulated = None if question.computes else runner.run(argv, False, env, simulate=True).result
    show_answer(runner, case, bare, simulated)
    if bare.status == 0 and case in question.both_ways:
        compared = functools.partial(without_waits_of, bare)
        ours = runner.run(argv, True, env)
        # Which calls wait is a matter of time, so one stall of the host must not count.
        if ours.status == 0 and not agree(bare, ours, compared):
            ours = runner.run(argv, True, env)
        judge(runner, case, bare, ours, run_once, compared)


def answer_questions(runner: Runner) -> None:
    for question in QUESTIONS:
        runner.summary.say("", question.text, f"The pool assumes: {question.assumption}.")
        if reason := question.fills_the_card and reason_not_to_fill(runner):
            runner.summary.skip(f"This would fill the card, and {reason}")
            continue
        for case in question.cases:
            ask(runner, question, case)
