"""Runs soak.c, samples it after each round, and judges the samples. scripts/soak calls main."""

import json
import os
import re
import select
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

from harness import KIB, MIB, TIMEOUT_S, Build, Sandbox

ROUNDS = 100
DEFAULT_DISK = 256 * MIB
PUT_OFF = re.compile(r".*vrampool_sleep: a stream capture is under way\n")
BYTE_GAUGES = {"anonymous pages", "file pages", "heap", "trace", "disk"}


def disk_for(operations):
    """The default, or so much less that the trace fills its share during the warm-up."""
    return min(max(operations * 3 // MIB, 1) * MIB, DEFAULT_DISK)


def allowances(disk):
    """How far each gauge's median may rise. The mapped segment fills and starts again."""
    segment = disk * 3 // 16
    return {
        "anonymous pages": 8 * MIB,  # malloc's arenas each keep their high-water mark
        "heap": 4 * MIB,
        "file pages": segment + MIB,
        "trace": segment,
        "descriptors": 0,
        "threads": 0,
        "mappings": 16,
        "events": 4,
        "streams": 2,
    }


def sizes_of(folder, pattern):
    """The sampler may rotate a file away meanwhile."""
    for path in folder.glob(pattern):
        try:
            yield path.stat().st_size
        except FileNotFoundError:
            continue


def gauges_of(pid, log_dir):
    proc = Path(f"/proc/{pid}")
    rows = re.findall(r"^(\w+):\s+(\d+)", (proc / "status").read_text(), re.M)
    status = {name: int(value) for name, value in rows}
    user, system = (proc / "stat").read_text().rpartition(")")[2].split()[11:13]
    disk = sum(sizes_of(log_dir, "*"))
    return {
        "anonymous pages": status["RssAnon"] * KIB,
        "file pages": (status["RssFile"] + status["RssShmem"]) * KIB,
        "descriptors": len(os.listdir(proc / "fd")),
        "threads": status["Threads"],
        "mappings": (proc / "maps").read_bytes().count(b"\n"),
        "trace": disk - sum(sizes_of(log_dir, "*.jsonl*")),
        "disk": disk,
        "cpu_s": (int(user) + int(system)) / os.sysconf("SC_CLK_TCK"),
    }


def soak(sandbox, pool, operations):
    """Returns the samples. The program must end well, and the library must have no warning."""
    settings = {"VRAMPOOL_POOL": pool, "VRAMPOOL_DISK": disk_for(operations)}
    environment = sandbox.environment(VPSIM_DEVICES=2, VRAMPOOL_VERBOSITY="quiet", **settings)
    sleeps = ["sleep"] if pool == "vmm" else []
    samples, errors = [], sandbox.folder / "stderr"
    with (
        errors.open("w") as stderr,
        subprocess.Popen(
            [sandbox.build.program("soak/soak"), str(operations), str(ROUNDS), *sleeps],
            env=environment,
            cwd=sandbox.folder,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=stderr,
            text=True,
        ) as program,
    ):
        try:
            timeout_s = TIMEOUT_S + operations / ROUNDS / 10_000
            while True:
                ready, _, _ = select.select([program.stdout], [], [], timeout_s)
                assert ready, f"it hangs after round {len(samples)}\n{errors.read_text()}"
                if not (line := program.stdout.readline()):
                    break
                samples.append(json.loads(line) | gauges_of(program.pid, sandbox.log_dir))
                print(file=program.stdin, flush=True)
            status, said = program.wait(TIMEOUT_S), PUT_OFF.sub("", errors.read_text())
        finally:
            program.kill()
    assert (status, said) == (0, ""), f"status {status} after round {len(samples)}\n{said}"
    return samples


def early_and_late(samples, gauge):
    """The medians of the second quarter and of the last. The first is the warm-up."""
    values, quarter = [sample[gauge] for sample in samples], len(samples) // 4
    return median(values[quarter : 2 * quarter]), median(values[-quarter:])


def growing(samples, disk):
    """The gauges that are not flat. The log takes hours to fill its share, so the disk as a whole
    is held to its bound."""
    found = ["disk"] if max(sample["disk"] for sample in samples) > disk else []
    for gauge, allowance in allowances(disk).items():
        early, late = early_and_late(samples, gauge)
        if late - early > allowance:
            found.append(gauge)
    return found


def print_table(pool, samples, disk):
    print(
        "{pool}: {operations:,} operations, {captures:,} captures, {resets:,} resets and "
        "{sleeps:,} sleeps in {cpu_s:.0f} s of CPU".format(pool=pool, **samples[-1])
    )
    print(f"  {'':<22}{'2nd quarter':>12}{'4th quarter':>12}{'highest':>12}")
    for gauge in [*allowances(disk), "disk"]:
        figures = [*early_and_late(samples, gauge), max(sample[gauge] for sample in samples)]
        if gauge in BYTE_GAUGES:
            row = f"{gauge + ', MiB':<22}" + "".join(f"{value / MIB:12.1f}" for value in figures)
        else:
            row = f"{gauge:<22}" + "".join(f"{value:12.0f}" for value in figures)
        print(f"  {row}{'  GROWS' if gauge in growing(samples, disk) else ''}", flush=True)


def main(build, operations):
    disk, flat = disk_for(operations), True
    for pool in ("cache", "vmm"):
        with tempfile.TemporaryDirectory() as folder:
            samples = soak(Sandbox(build, Path(folder)), pool, operations)
        (build.root / f"soak-{pool}.json").write_text(json.dumps(samples))
        print_table(pool, samples, disk)
        flat &= not growing(samples, disk)
    print(f"{'flat' if flat else 'NOT FLAT'}, with VRAMPOOL_DISK={disk // MIB}M")
    return int(not flat)


if __name__ == "__main__":
    sys.exit(main(Build(Path(sys.argv[1])), int(sys.argv[2])))
