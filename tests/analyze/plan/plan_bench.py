"""Usage: python3 tests/analyze/plan/plan_bench.py VRAMPOOL [COUNT]

Prints the cost and quality of the first plan for each shape, with a million buffers by default.
"""

import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import plan_shapes


def generate(path, shape, count):
    plan_shapes.write(path, plan_shapes.rows(shape, count))


def measure(command, path):
    with tempfile.TemporaryFile("w+") as out:
        child = subprocess.Popen([command, "plan", path, "--seconds=0", "--json"], stdout=out)
        _, status, usage = os.wait4(child.pid, 0)
        assert status == 0
        out.seek(0)
        figures = dict(re.findall(r'"(\w+)_bytes": (\d+)', out.read(4096)))
    ratio = int(figures["packed"]) / int(figures["lower_bound"])
    return f"{usage.ru_utime + usage.ru_stime:.1f} s | {usage.ru_maxrss // 1024} MiB | {ratio:.4f}"


def main(command, count=10**6):
    print("| Shape | CPU time | Memory | Packed / bound |\n|---|---|---|---|")
    # A child's peak memory starts at its parent's, so another process makes the files.
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1) as maker:
        path = Path(folder) / "workload.csv"
        for shape in plan_shapes.SHAPES:
            maker.submit(generate, path, shape, int(count)).result()
            print(f"| `{shape}` | {measure(command, path)} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
