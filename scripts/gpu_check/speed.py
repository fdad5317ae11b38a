"""Times the pool against the bare driver and cuMemAllocAsync."""

from __future__ import annotations

from .runner import Runner, Section

CONTENDERS: dict[str, tuple[str, bool, dict[str, str]]] = {
    "driver": ("plain", False, {}),
    "pool": ("plain", True, {}),
    "no fill": ("plain", True, {"VRAMPOOL_FILL": "none"}),
    "vmm": ("plain", True, {"VRAMPOOL_POOL": "vmm"}),
    "async": ("async", False, {}),
}


def time_pairs(runner: Runner) -> Section:
    section = Section("Is a hit faster? Median microseconds for an allocation and its free")
    rows: dict[int, dict[str, str]] = {}
    for name, (mode, preload, settings) in CONTENDERS.items():
        outcome = runner.run([runner.program("bench/alloc_free"), mode], preload, **settings)
        if outcome.status != 0 and preload:
            section.fail(f"{name}: {outcome.trouble()}")
        elif outcome.status != 0:
            section.lines.append(f"{name}: {outcome.trouble()}")
        for line in outcome.stdout.splitlines()[1:]:
            size, microseconds = line.split()
            rows.setdefault(int(size), {})[name] = microseconds
    runner.take_logs()

    section.lines.append("".join(f"{name:>10}" for name in ["KiB", *CONTENDERS]))
    for size_bytes, times in rows.items():
        cells = [str(size_bytes >> 10), *(times.get(name, "-") for name in CONTENDERS)]
        section.lines.append("".join(f"{cell:>10}" for cell in cells))
    return section
