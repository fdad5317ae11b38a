"""The rows that `pairs` measures. Each docstring's first line is its row's title."""

from __future__ import annotations

import dataclasses
import functools
import sys
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor

from . import peers, traces
from .figures import Contender, Figure, Sample, Sheet, interleave
from .rig import SOURCES, BenchError, Rig, Side, Word

POOLS = ("cache", "vmm")
# Single steps are so slow that the library's timers would fire in every count.
NO_TIMERS = {"decay": "1h", "interval": "1h"}
# Larger blocks would be calls of mmap, whose noise hides what heaptrack adds.
MALLOC_RING = ("--live", 256)


def time_all(
    rig: Rig, sheet: Sheet, label: str, sides: dict[str, Side], *flags: Word
) -> dict[str, Figure]:
    contenders = {name: rig.contender(side, *flags) for name, side in sides.items()}
    figures = interleave(contenders, rig.rounds)
    for name, figure in figures.items():
        sheet.time(f"{label}, {name}", figure)
    return figures


def with_flags(side: Side, *flags: Word) -> Side:
    return dataclasses.replace(side, flags=[*side.flags, *flags])


def at_depth(rig: Rig, sheet: Sheet, side: Side, native: int, python: int) -> int:
    """The --depth at which the trace shows just these frames, whatever the compiler inlined."""

    def seen(depth: int) -> tuple[int, int]:
        rig.pairs(side, "--depth", depth, "--pairs", 1)
        return traces.depths(rig.output)[-1]

    depth = 2 * native - seen(native)[0]
    found = seen(depth)
    text = f"{found[0]} native and {found[1]} Python frames"
    if found != (native, python):
        raise BenchError(f"the trace has {text}, not {native} and {python}")
    sheet.note("in the trace", text)
    return depth


def under_heaptrack(rig: Rig) -> Side:
    """It writes to a file, as we do, and so never waits for its interpreter."""
    heaptrack = peers.heaptrack()
    env = {
        "LD_PRELOAD": str(heaptrack.preload),
        "LD_LIBRARY_PATH": ":".join(
            filter(None, [rig.env["LD_LIBRARY_PATH"], heaptrack.library_path])
        ),
        "DUMP_HEAPTRACK_OUTPUT": str(rig.output / "heaptrack.raw"),
    }
    return Side(env, ["--peer", peers.plugin("malloc"), *MALLOC_RING])


def warm(rig: Rig, sheet: Sheet, chosen: Collection[str]) -> None:
    """a warm pair, with trace and fill off"""
    others = {name: rig.peer(plugin) for name, plugin in peers.allocators(chosen).items()}
    sides = {pool: rig.ours(pool=pool, trace="off", fill="none") for pool in POOLS} | others
    workloads: dict[str, list[Word]] = {"ring": []}
    workloads |= {file.name: ["--trace", file] for file in rig.traces}
    for label, flags in workloads.items():
        figures = time_all(rig, sheet, label, sides, *flags)
        if others:
            peer_ns, peer = min((figures[name]["ns"], name) for name in others)
            for pool in POOLS:
                sheet.ratio(f"{label}, {pool}", figures[pool]["ns"] / peer_ns, peer)


def stacks(rig: Rig, sheet: Sheet, chosen: Collection[str]) -> None:
    """a warm pair with stacks of 16 native frames, and fill off"""
    sides = {pool: rig.ours(pool=pool, fill="none") for pool in POOLS}
    depth = at_depth(rig, sheet, sides["cache"], 16, 0)
    if "pytorch" in chosen:
        sides["pytorch"] = rig.peer(peers.plugin("pytorch"))
    if "heaptrack" in chosen:
        traced = under_heaptrack(rig)
        sides |= {"malloc": Side(flags=traced.flags), "malloc under heaptrack": traced}
    figures = time_all(rig, sheet, "ring", sides, "--depth", depth)
    ns = {name: figure["ns"] for name, figure in figures.items()}
    for pool in POOLS:
        if "pytorch" in chosen:
            sheet.ratio(pool, ns[pool] / ns["pytorch"], "pytorch")
        if "heaptrack" in chosen:
            added = ns["malloc under heaptrack"] - ns["malloc"]
            sheet.ratio(pool, ns[pool] / added, "what heaptrack adds")


def default(rig: Rig, sheet: Sheet, chosen: Collection[str]) -> None:
    """a warm pair with the default settings, called from Python"""
    module = rig.build / "tests/bench/libpairs_module.so"
    program: list[Word] = [sys.executable, SOURCES / "under_python.py", 30, module]
    ours = dataclasses.replace(rig.ours(), program=program)
    sides = {"default": with_flags(ours, "--depth", at_depth(rig, sheet, ours, 45, 30))}
    if "pytorch" in chosen:
        sides["pytorch"] = rig.peer(peers.plugin("pytorch"))
    figures = time_all(rig, sheet, "ring", sides)
    if "pytorch" in chosen:
        sheet.ratio("default", figures["default"]["ns"] / figures["pytorch"]["ns"], "pytorch")


def count(rig: Rig, sheet: Sheet, label: str, side: Side, *flags: Word) -> Figure:
    """The median of five batches, so that a rare slow step does not swamp so short a count."""
    figure = rig.batches(side, *flags, "--instructions", "--pairs", 5 if rig.is_quick else 100)
    most = max(batch["instructions"] for batch in figure.samples)
    sheet.note(
        label,
        f"{figure['instructions']:7,.1f} instructions (worst batch {most:,.1f}), "
        f"{figure['atomics']:.1f} atomic, {figure['locks']:.1f} locks, "
        f"{figure['calls'] - figure['slow_calls']:.2f} instant calls, "
        f"{figure['misses']:.2f} misses",
    )
    return figure


def live(rig: Rig, sheet: Sheet, chosen: Collection[str]) -> None:
    """a warm pair among many live blocks, with trace and fill off"""
    few, many = 1000, 20_000 if rig.is_quick else 1_000_000
    for pool in POOLS:
        side = rig.ours(pool=pool, trace="off", fill="none", **NO_TIMERS)
        low, high = (
            count(rig, sheet, f"{pool}, {blocks:,} blocks", side, "--live", blocks)["instructions"]
            for blocks in (few, many)
        )
        sheet.ratio(f"{pool}, {many:,} blocks", high / low, f"the instructions at {few:,}")


def two_processes(rig: Rig, side: Side, *flags: Word) -> Contender:
    def contender() -> Sample:
        rig.clear_output()
        with ThreadPoolExecutor(2) as pool:
            both = pool.map(lambda _: rig.batches(side, *flags).samples[0], range(2))
            return max(both, key=lambda sample: sample["ns"])

    return contender


def threads(rig: Rig, sheet: Sheet, chosen: Collection[str]) -> None:
    """two threads on two devices; two processes show what this machine allows"""
    sides = {f"{p}, trace and fill off": rig.ours(pool=p, trace="off", fill="none") for p in POOLS}
    for label, side in (sides | {"default": rig.ours()}).items():
        pairs = rig.pairs_in_a_run(side) * 2
        contenders: dict[str, Contender] = {
            "1 thread": functools.partial(rig.pairs, side, "--pairs", pairs),
            "2 threads": functools.partial(rig.pairs, side, "--pairs", pairs, "--threads", 2),
            "2 processes": two_processes(rig, side, "--pairs", pairs),
        }
        figures = interleave(contenders, rig.rounds)
        for name, figure in figures.items():
            sheet.time(f"{label}, {name}", figure)
        one, two, apart = (figure["ns"] for figure in figures.values())
        result = f"{2 * one / two:.2f} x one thread (2 processes {2 * one / apart:.2f} x)"
        sheet.result(label, result)


def launch(rig: Rig, sheet: Sheet, chosen: Collection[str]) -> None:
    """a kernel launch, with the default settings"""
    bare = count(rig, sheet, "without vrampool", Side(), "--launch")
    for pool in POOLS:
        for contexts, words in ((1, "1 context"), (2, "2 contexts")):
            label, side = f"{pool}, {words}", rig.ours(pool=pool, **NO_TIMERS)
            ours = count(rig, sheet, label, side, "--launch", "--contexts", contexts)
            added, locks = (ours[name] - bare[name] for name in ("instructions", "locks"))
            result = f"{added:.0f} instructions and {locks:g} locks added"
            sheet.result(label, result)
