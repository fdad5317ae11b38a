"""A real training job: what the preload costs it, and how well `vrampool fit` predicts it."""

from __future__ import annotations

import json
import re

from .clients import SLOWNESS, find_packages, run_client
from .layout import CLIENTS
from .process import Outcome, Process, Record
from .runner import Runner
from .summary import MIB, mib

MODELS = {"large": "a GPT of 55 million parameters", "small": "a tiny GPT, which the host limits"}
# The docs claim 1% on published recipes. Real libraries also take workspaces from PyTorch.
PEAK_TOLERANCES = {"tensor": 0.03, "reserved": 0.05}
OVERHEAD_TOLERANCE_BYTES = 512 * MIB
CARD_TOLERANCE = 0.02
OTHER_CARDS_WORKSPACES_BYTES = 64 * MIB  # a size stands for an H100, whose cuBLAS takes the most


def report_slowdown(runner: Runner, bare: list[Outcome], ours: Outcome) -> None:
    for model, meaning in MODELS.items():
        before = [outcome.figures[f"{model}_step_ms"] for outcome in bare]
        after = ours.figures[f"{model}_step_ms"]
        runner.summary.note(
            f"A training step of {meaning}: {after * len(before) / sum(before) - 1:+.1%}",
            f"The median is {after:.2f} ms with the preload, and "
            f"{' and '.join(f'{each:.2f}' for each in before)} ms without it.",
        )


def card_for_fit(runner: Runner) -> tuple[str, bool]:
    """The value for --card, and whether it names this model. A size gets no allowance."""
    total = runner.card["total_bytes"]
    name = re.sub(r"rtx\W*", "rtx", runner.card.name.lower())
    model = re.search(r"[a-z]+\d+[a-z]*", name)
    sizes = [f"-{size}" for size in re.findall(r"\d+gb", name)]
    for card in [model[0] + size for size in [*sizes, ""]] if model else []:
        probe = [runner.layout.probes, "describe_the_machine"]
        found = runner.command("run", f"--simulate={card}", "--disable", "--", *probe)
        # A slice of a card, or a variant with more memory, has the same name.
        if abs(found.figures.get("total_bytes", 0) / total - 1) < 5 * CARD_TOLERANCE:
            return card, True
    return str(total), False


def check_fit(runner: Runner, real: Outcome, sample: Record | None) -> None:
    summary, own = runner.summary, real.figures
    card, is_named = card_for_fit(runner)
    job = [runner.python, CLIENTS / "train.py"]
    done = runner.command("fit", "--json", "--card", card, "--", *job, slowness=SLOWNESS)
    if done.status not in (0, 1) or not done.stdout.startswith("{"):
        summary.fail(f"vrampool fit {done.ending()}", *done.last_words())
        return
    predicted = json.loads(done.stdout)
    answer = {True: "fits", False: "does not fit", None: "may or may not fit"}[predicted["fits"]]
    line = f"The job ran, and fit --card {card} says that it {answer}"
    summary.check(predicted["fits"] is True, line, *predicted["caveats"])
    for kind, tolerance in PEAK_TOLERANCES.items():
        ours, true = predicted[f"peak_{kind}_bytes"] or 0, own[f"peak_{kind}_bytes"]
        summary.check(
            abs(ours - true)
            <= tolerance * true + (0 if is_named else OTHER_CARDS_WORKSPACES_BYTES),
            f"fit's peak_{kind}_bytes is {mib(ours)}, and PyTorch's on this GPU {mib(true)}: "
            f"{ours / true - 1:+.2%}",
        )

    overhead = None
    if sample and sample["untracked_bytes"] is not None:
        overhead = sample["owned_bytes"] + sample["untracked_bytes"] - own["reserved_bytes"]
    if not is_named:
        summary.note(f"fit has no such card. Beyond PyTorch's cache, the job took {mib(overhead)}")
        return
    total, assumed = runner.card["total_bytes"], predicted["card_bytes"]
    line = f"fit's card has {mib(assumed)}, and this one {mib(total)}"
    summary.check(abs(assumed / total - 1) <= CARD_TOLERANCE, line)
    allowance = predicted["overhead_bytes"]
    line = f"fit allows {mib(allowance)} beyond PyTorch's cache, and the job took {mib(overhead)}"
    if overhead is None or not sample or sample["untracked_scope"] != "process":
        summary.note(f"{line}, which may include other processes")
    else:
        summary.check(abs(allowance - overhead) <= OVERHEAD_TOLERANCE_BYTES, line)


def check_training(runner: Runner) -> None:
    summary, samples = runner.summary, []
    if "torch" not in find_packages(runner):
        summary.skip("torch is not installed; --python names another Python")
        return

    def look(process: Process, _: str) -> None:
        # The reading must come after the libraries have been loaded, and NVML is asked rarely.
        first = process.sample()
        late_s = first["time_s"] + 2 if first else 0
        samples.append(
            process.sample(lambda s: s["time_s"] >= late_s and s["untracked_bytes"] is not None)
        )

    bare = run_client(runner, "train.py", False, {})
    if bare.status != 0:
        summary.skip(f"Without the preload, the job {bare.ending()}", *bare.last_words())
        return
    # With the default interval, since this run gives what the defaults cost.
    ours = run_client(runner, "train.py", True, {"VRAMPOOL_INTERVAL": "1s"}, look, bare)
    if ours.status != 0 or not ours.totals:
        trouble = ours.ending() if ours.status != 0 else "wrote no log"
        summary.fail(f"With the preload, the job {trouble}", *ours.last_words())
        return
    runs = [bare]
    try:
        # Once more, to show how much two runs differ anyway.
        if not runner.simulate:
            again = run_client(runner, "train.py", False, {})
            runs += [again] * (again.status == 0)
    finally:
        report_slowdown(runner, runs, ours)
    check_fit(runner, bare, samples[0])
