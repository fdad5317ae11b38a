"""Whether a hit is faster than the driver's own allocation and free. Times are findings."""

from __future__ import annotations

from .clients import find_packages, run_client
from .process import SKIPPED
from .runner import Runner

CONTENDERS: dict[str, tuple[str, bool, dict[str, str]]] = {
    "driver": ("time_plain_pairs", False, {}),
    "pool": ("time_plain_pairs", True, {}),
    "no fill": ("time_plain_pairs", True, {"VRAMPOOL_FILL": "none"}),
    "vmm": ("time_plain_pairs", True, {"VRAMPOOL_POOL": "vmm"}),
    "async": ("time_stream_ordered_pairs", False, {}),
}
SCENES = {
    "idle": "on an idle device",
    "crowded": "beside 10,000 live blocks",
    "busy": "beside those, and a 20 microsecond kernel on each of 8 streams",
}
LOOPS = {
    "numba": ("use_numba.py churn", "A Numba loop that makes its arrays anew"),
    "cupy": ("use_cupy.py churn", "A loop of Thrust sorts, through CuPy with its pool off"),
}


def time_pairs(runner: Runner) -> None:
    times: dict[str, dict[str, float]] = {}
    for name, (case, preload, settings) in CONTENDERS.items():
        outcome = runner.run([runner.layout.probes, case], preload, settings)
        times[name] = outcome.figures
        if outcome.status != 0:
            add = (
                runner.summary.fail
                if preload and outcome.status != SKIPPED
                else runner.summary.skip
            )
            add(f"{case}, {name}: it {outcome.ending()}", *outcome.last_words())

    for scene, meaning in SCENES.items():
        rows = [["KiB", *CONTENDERS]]
        for key in (key for key in times["driver"] if key.startswith(f"{scene}:")):
            cells = [f"{each[key]:,.1f}" if key in each else "-" for each in times.values()]
            rows.append([f"{int(key.partition(':')[2]) >> 10:,}", *cells])
        table = ["".join(cell.rjust(10) for cell in row) for row in rows]
        runner.summary.note(
            f"Median microseconds for an allocation and its free, {meaning}", *table
        )


def time_loop(runner: Runner, arguments: str, title: str) -> None:
    bare = run_client(runner, arguments, False, {})
    if bare.status != 0:
        runner.summary.skip(f"{title}: without the preload it {bare.ending()}", *bare.last_words())
        return
    ours = run_client(runner, arguments, True, {}, bare=bare)
    if ours.status != 0 or ours.result != bare.result or not ours.totals:
        trouble = ours.ending() if ours.status != 0 else "gave another result, or no log"
        runner.summary.fail(f"{title}: with the preload it {trouble}", *ours.last_words())
        return
    before, after = bare.figures["round_us"], ours.figures["round_us"]
    runner.summary.note(
        f"{title}: {before:,.0f} microseconds a round without the preload, {after:,.0f} with it",
        "The pool served {pool_hits:,} of {alloc_count:,} allocations.".format(**ours.totals),
    )


def check_speed(runner: Runner) -> None:
    runner.summary.say(
        "5. Is a hit, with its wait, faster than the driver's own allocation and free?",
        "The pool assumes: it is. The simulator's times say nothing of that.",
    )
    time_pairs(runner)
    for package, (arguments, title) in LOOPS.items():
        if package in find_packages(runner):
            time_loop(runner, arguments, title)
        else:
            runner.summary.skip(f"{title}: {package} is not installed")
