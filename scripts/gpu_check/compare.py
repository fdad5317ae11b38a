"""Whether a program gives the same result with the preload as without it."""

from __future__ import annotations

import difflib
from collections.abc import Callable, Sequence

from .process import Outcome
from .runner import Runner

MOST_DIFFERING_LINES = 12

Filter = Callable[[str], str]


def differences(before: str, after: str) -> list[str]:
    lines = difflib.ndiff(before.splitlines(), after.splitlines())
    return [line for line in lines if line[0] in "-+"][:MOST_DIFFERING_LINES]


def agree(first: Outcome, second: Outcome, compared: Filter = str) -> bool:
    return (first.status, compared(first.result)) == (second.status, compared(second.result))


def judge(
    runner: Runner,
    name: str,
    bare: Outcome,
    ours: Outcome,
    bare_again: Callable[[], Outcome],
    compared: Filter = str,
    remarks: Sequence[str] = (),
) -> bool:
    """Adds the verdict to the summary. A difference counts only if the bare result is steady."""
    summary = runner.summary
    if agree(bare, ours, compared):
        if ours.status == 0 and not ours.records:
            return summary.check(False, f"{name}: the preload saw nothing", *ours.warnings)
        return summary.check(True, f"{name}: the same both ways", *remarks, *ours.warnings)

    details = [*differences(bare.result, ours.result), *ours.last_words()]
    if ours.status == bare.status and not agree(bare, bare_again(), compared):
        summary.skip(f"{name}: its result varies even without the preload", *details)
    elif ours.status == bare.status:
        summary.fail(f"{name}: the result differs without (-) and with (+) the preload", *details)
    elif ours.status == 0:
        summary.skip(f"{name}: it ends well only with the preload; without, it {bare.ending()}")
    else:
        summary.fail(f"{name}: with the preload it {ours.ending()}", *details)
    return False
