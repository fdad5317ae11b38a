"""How a client speaks to gpu-check, whose process.py describes the lines."""

import hashlib
import os
import sys
import time
import traceback

SIMULATED = "VPSIM_MODEL" in os.environ


def figure(name, value):
    print(f"# {name} {value}")


def pause(step):
    print(f"# pause {step}", flush=True)
    os.read(0, 1)


def skip(need):
    print(f"needs {need}")
    sys.exit(77)


def show(name, data):
    """Prints a digest of bytes that kernels computed. The simulator's kernels compute nothing."""
    digest = "not computed" if SIMULATED else hashlib.sha256(data).hexdigest()[:16]
    print(f"{name}: {len(data)} bytes, {digest}")


def time_rounds(work, wait):
    """Gives the mean time of a round, since a client may free in bursts."""
    for _ in range(30):
        work()
    wait()
    start = time.perf_counter()
    for _ in range(300):
        work()
    wait()
    figure("round_us", (time.perf_counter() - start) / 300 * 1e6)


def run_parts(parts):
    """Runs the functions that the arguments name. One that fails does not cost the others."""
    failures = 0
    for name in sys.argv[1:]:
        try:
            parts[name]()
        except Exception as error:
            traceback.print_exc()
            print(f"{name} raised {type(error).__name__}, so it checks nothing")
            failures += 1
    sys.exit(failures == len(sys.argv[1:]))
