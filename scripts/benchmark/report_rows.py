"""The row that measures `vrampool report`: many events, many samples and many processes."""

from __future__ import annotations

import json
import random
import re
import resource
import shutil
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from . import peers, traces
from .figures import Contender, Figure, Sample, Sheet, interleave
from .rig import BenchError, Rig, Word, run
from .rows import MALLOC_RING, under_heaptrack

WEEK_S = 7 * 24 * 3600
DIFFERENT_SAMPLES = 1000
PROCESSES = 640


def children_cpu_s() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def cpu_time(*argv: Word, env: Mapping[str, str]) -> Contender:
    def contender() -> Sample:
        start = children_cpu_s()
        run(*argv, env=env)
        return {"ms": (children_cpu_s() - start) * 1e3}

    return contender


def show_times(sheet: Sheet, figures: Mapping[str, Figure]) -> None:
    for name, figure in figures.items():
        sheet.note(name, f"{figure['ms']:9,.1f} ms ±{figure.spread('ms'):5.1%}")


def many_events(rig: Rig, sheet: Sheet, chosen: Collection[str]) -> None:
    flags: list[Word] = ["--depth", 16, "--stacks", 1024]
    flags += ["--pairs", 10_000 if rig.is_quick else 1_000_000]
    rig.pairs(rig.ours(), *MALLOC_RING, *flags)
    logs = rig.output.rename(rig.scratch / "logs")
    (process,) = json.loads(run(rig.command, "report", "--json", logs, env=rig.env))["processes"]
    depths = traces.depths(logs)
    made = f"{process['devices'][0]['alloc_count']:,} allocations from {len(depths):,} stacks"
    sheet.note("in the trace", f"{made} of {max(depths)[0]} frames")
    contenders = {"vrampool report": cpu_time(rig.command, "report", logs, env=rig.env)}

    if "heaptrack" in chosen:
        heaptrack, side = peers.heaptrack(), under_heaptrack(rig)
        rig.pairs(side, *flags)
        env = rig.env | {"LD_LIBRARY_PATH": side.env["LD_LIBRARY_PATH"]}
        raw, data = side.env["DUMP_HEAPTRACK_OUTPUT"], rig.scratch / "heaptrack.data"
        # Its table of sizes and stacks can grow until the machine has no memory left.
        script = 'ulimit -d 4000000; exec "$0" <"$1" >"$2"'
        run("sh", "-c", script, heaptrack.interpret, raw, data, env=env)
        text = run(heaptrack.print, data, env=env)
        (calls,) = re.findall(r"^calls to allocation functions: (\d+)", text, re.M)
        sheet.note("in heaptrack's", f"{int(calls):,} allocations")
        contenders["heaptrack_print"] = cpu_time(heaptrack.print, data, env=env)

    figures = interleave(contenders, rig.rounds)
    show_times(sheet, figures)
    if "heaptrack" in chosen:
        ours, theirs = (figure["ms"] for figure in figures.values())
        sheet.ratio("vrampool report", ours / theirs, "heaptrack_print")


def busy_sample(real: Mapping[str, Any], chance: random.Random) -> dict[str, Any]:
    """The fields of a real sample, with figures such as a training job gives."""

    def figure(name: str, value: object) -> object:
        if isinstance(value, dict):
            return {key: figure(key, each) for key, each in value.items()}
        if name.endswith(("bytes", "hits", "count")) and not name.startswith("oom"):
            return chance.randrange(1 << (36 if name.endswith("bytes") else 12))
        if name.endswith("_percent"):
            return chance.randrange(101)
        if name.endswith("_s"):
            return round(chance.random(), 6)
        return value

    sample: dict[str, Any] = {name: figure(name, value) for name, value in real.items()}
    sample["transfers"] |= {way: real["transfers"][way] for way in ("p2p", "memset")}
    return sample | {"time_s": "TIME", "window_s": 1}


def write_long_log(real_log: Path, path: Path, seconds: int) -> None:
    lines = real_log.read_text().splitlines(keepends=True)
    real = next(record for record in map(json.loads, lines) if record["type"] == "sample")
    chance = random.Random(1)
    samples = [busy_sample(real, chance) for _ in range(DIFFERENT_SAMPLES)]
    halves = [json.dumps(each, separators=(",", ":")).split('"TIME"') for each in samples]
    with path.open("w") as log:
        log.writelines(lines[:2])
        for second in range(1, seconds + 1):
            before, after = halves[second % DIFFERENT_SAMPLES]
            log.write(f"{before}{second}.000123456{after}\n")


def many_samples(rig: Rig, sheet: Sheet, real: Path) -> None:
    seconds = 1000 if rig.is_quick else WEEK_S
    log = rig.scratch / "week.jsonl"
    write_long_log(next(real.glob("*.jsonl")), log, seconds)
    report = json.loads(run(rig.command, "report", "--json", log, env=rig.env))
    count = report["processes"][0]["devices"][0]["sample_count"]
    if count != seconds or report["problems"]:
        raise BenchError(f"{count:,} of {seconds:,} samples were read: {report['problems']}")
    sheet.note("in the log", f"{count:,} samples in {log.stat().st_size >> 20:,} MiB")
    label, rounds = "a week's samples", min(rig.rounds, 3)
    figures = interleave({label: cpu_time(rig.command, "report", log, env=rig.env)}, rounds)
    log.unlink()
    show_times(sheet, figures)
    taken_s = figures[label]["ms"] / 1e3
    sheet.result(label, f"{taken_s:.1f} s")


def many_processes(rig: Rig, sheet: Sheet, real: Path) -> None:
    count = 8 if rig.is_quick else PROCESSES
    job, peak = rig.scratch / "job", rig.scratch / "peak"
    job.mkdir()
    for number in range(count):
        for file in real.glob("[!.]*"):
            shutil.copy(file, job / f"rank{number}.host.{number + 1}{file.suffix}")

    def measure(*flags: str) -> tuple[float, str]:
        # A child of this process would start with the peak that this process has reached.
        timed: list[Word] = ["/usr/bin/time", "--format=%M", f"--output={peak}"]
        output = run(*timed, rig.command, "report", *flags, job, env=rig.env)
        return int(peak.read_text()) / 1024, output

    (text_mib, _), (json_mib, document) = measure(), measure("--json")
    found = len(json.loads(document)["processes"])
    if found != count:
        raise BenchError(f"the report has {found} processes, not {count}")
    sheet.note(f"{count} processes, text", f"{text_mib:9,.1f} MiB resident at most")
    sheet.note(f"{count} processes, --json", f"{json_mib:9,.1f} MiB resident at most")
    sheet.ratio(f"{count} processes, --json", json_mib / text_mib, "the text's memory")


def report(rig: Rig, sheet: Sheet, chosen: Collection[str]) -> None:
    """the report of a busy run, of a long one and of many processes"""
    many_events(rig, sheet, chosen)
    rig.pairs(rig.ours(), *MALLOC_RING, "--depth", 16, "--stacks", 32, "--pairs", 100)
    many_samples(rig, sheet, rig.output)
    many_processes(rig, sheet, rig.output)
