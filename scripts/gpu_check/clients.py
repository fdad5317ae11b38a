"""Real frameworks both ways, where they are installed."""

from __future__ import annotations

import functools
import json
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field

from .compare import judge
from .controls import LIMIT_BYTES, send
from .figures import read_report
from .layout import CLIENTS
from .process import Outcome, Process
from .runner import AtPause, Runner
from .summary import mib

SLOWNESS = 5  # beside a C program: imports from a cold disk, and compilers
CACHES = ("TRITON_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "CUPY_CACHE_DIR", "NUMBA_CACHE_DIR")
ALWAYS = {
    "NCCL_SOCKET_IFNAME": "lo",
    "NCCL_IB_DISABLE": "1",
    "TORCHINDUCTOR_COMPILE_THREADS": "2",
    "OMP_NUM_THREADS": "2",
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
}
# Frameworks load hundreds of kernels, for which the small simulated card has no room.
SIMULATED = {"VPSIM_CODE_BYTES": "0"}


def find_packages(runner: Runner) -> dict[str, str]:
    """The version of each client that is installed, and the path of a cuBLAS."""
    if runner.packages is None:
        found = runner.run([runner.python, CLIENTS / "installed.py"], simulate=False)
        if found.status != 0:
            runner.summary.skip(f"The search for clients {found.ending()}", *found.last_words())
        runner.packages = json.loads(found.result.splitlines()[-1]) if found.status == 0 else {}
    return runner.packages or {}


def run_client(
    runner: Runner,
    arguments: str,
    preload: bool,
    env: dict[str, str],
    at_pause: AtPause | None = None,
    bare: Outcome | None = None,
) -> Outcome:
    """Each run compiles for itself, so that compilers run under the preload too."""
    script, *rest = arguments.split()
    with tempfile.TemporaryDirectory(dir=runner.scratch) as cache:
        env = {**dict.fromkeys(CACHES, cache), **ALWAYS, **env}
        env.update(SIMULATED if runner.simulate else {})
        argv = [runner.python, CLIENTS / script, *rest]
        # The bare run shows how long it takes, so a hang can be named before the section ends.
        slowness = 1 + 2 * bare.seconds / runner.timeout_s if bare else SLOWNESS
        return runner.run(argv, preload, env, at_pause=at_pause, slowness=slowness)


def check_tensors(runner: Runner, name: str, process: Process, step: str) -> None:
    if step != "counters":
        return
    own, sample = process.figures, process.sample() or {}
    allocated, cached = sample.get("tensor_bytes"), sample.get("framework_cached_bytes")
    peak = sample.get("peak_tensor_bytes")
    runner.summary.check(
        (allocated, cached, peak)
        == (own["allocated"], own["reserved"] - own["allocated"], own["peak_allocated"]),
        f"{name}: the log has {allocated} bytes in tensors, {cached} cached and a peak of {peak}",
        f"PyTorch counts {own['allocated']:.0f}, {own['reserved'] - own['allocated']:.0f} and "
        f"{own['peak_allocated']:.0f}.",
    )


def sleep_and_wake(runner: Runner, name: str, process: Process, step: str) -> None:
    if step == "midway" and send(runner, "sleep", process, name):
        send(runner, "wake", process, name)


def check_error_report(runner: Runner, name: str, outcome: Outcome) -> None:
    if device := read_report(runner, outcome):
        errors = [oom["diagnosis"] for oom in device["ooms"] if oom["outcome"] == "error"]
        lines = [holder["where"] or "" for holder in device["tensors_at_peak"] or []]
        named = [line for line in lines if "use_pytorch.py" in line]
        runner.summary.check(
            len(errors) == 1 and bool(named),
            f"{name}: for its one error, the report has {errors}; {len(named)} of its {len(lines)} "
            "holders of tensors are lines of the script",
        )


def check_limit(runner: Runner, name: str, outcome: Outcome) -> None:
    own, peak = outcome.figures, (outcome.totals or {}).get("peak_owned_bytes", 0)
    runner.summary.check(
        0 < own["total_bytes"] <= LIMIT_BYTES and LIMIT_BYTES / 2 <= peak <= LIMIT_BYTES,
        f"{name}: under a limit of {mib(LIMIT_BYTES)} it plans for {mib(own['total_bytes'])}, and "
        f"owns at most {mib(peak)}",
    )


@dataclass
class Job:
    package: str
    arguments: str
    env: dict[str, str] = field(default_factory=dict)
    at_pause: Callable[[Runner, str, Process, str], None] | None = None
    afterwards: Callable[[Runner, str, Outcome], None] | None = None
    env_of_ours: dict[str, str] = field(default_factory=dict)  # added with the preload alone


def allocator(setting: str) -> dict[str, str]:
    return {"PYTORCH_CUDA_ALLOC_CONF": setting}


LIMITED = {"VRAMPOOL_LIMIT": str(LIMIT_BYTES)}
USUAL = "use_pytorch.py train convolve streams"
# The most valuable go first, but for the slowest, which must start early.
JOBS = {
    "pytorch": Job(
        "torch", f"{USUAL} graphs loader refusal counters", {}, check_tensors, check_error_report
    ),
    "pytorch_compile": Job("triton", "use_pytorch.py compiled"),
    "pytorch_expandable": Job(
        "torch", f"{USUAL} graphs counters", allocator("expandable_segments:True"), check_tensors
    ),
    "pytorch_async": Job("torch", f"{USUAL} graphs", allocator("backend:cudaMallocAsync")),
    "pytorch_uncached": Job("torch", USUAL, {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"}),
    "jax": Job("jax", "use_jax.py train sort"),
    "nccl": Job("torch", "use_nccl.py"),
    "pytorch_sleep": Job("torch", f"{USUAL} graphs", {"VRAMPOOL_POOL": "vmm"}, sleep_and_wake),
    "cupy": Job("cupy", "use_cupy.py kernels libraries unpooled graphs"),
    "numba": Job("numba", "use_numba.py kernels streams"),
    "triton": Job("triton", "use_triton.py"),
    "pytorch_limit": Job("torch", "use_pytorch.py fill", LIMITED, afterwards=check_limit),
    "jax_limit": Job(
        "jax",
        "use_jax.py sort preallocation",
        afterwards=check_limit,
        # Without the limit it would take most of the card from the others.
        env_of_ours={**LIMITED, "XLA_PYTHON_CLIENT_PREALLOCATE": "true"},
    ),
    "jax_uncached": Job(
        "jax", "use_jax.py train sort", {"XLA_PYTHON_CLIENT_ALLOCATOR": "platform"}
    ),
}


def remarks_on(outcome: Outcome) -> list[str]:
    remarks = [line for line in outcome.result.splitlines() if " raised " in line]
    if totals := outcome.totals:
        remarks.append(
            f"{totals['alloc_count']:,} allocations, {totals['pool_hits']:,} hits, "
            f"{totals['operation_count']:,} operations, at most {mib(totals['peak_owned_bytes'])} "
            f"owned, {mib(totals['untracked_bytes'])} untracked at the end"
        )
        remarks += [f"Reuse was off: {totals['pool_off_reason']}"] * bool(totals["pool_off_reason"])
    return remarks


def run_job(runner: Runner, name: str) -> None:
    job, summary = JOBS[name], runner.summary
    run_bare = functools.partial(run_client, runner, job.arguments, False, job.env)
    bare = run_bare()
    if bare.status != 0:
        summary.skip(f"{name}: without the preload it {bare.ending()}", *bare.last_words())
        return
    at_pause = functools.partial(job.at_pause, runner, name) if job.at_pause else None
    ours = run_client(runner, job.arguments, True, {**job.env, **job.env_of_ours}, at_pause, bare)
    if judge(runner, name, bare, ours, run_bare, remarks=remarks_on(ours)) and job.afterwards:
        job.afterwards(runner, name, ours)


def check_clients(runner: Runner) -> None:
    packages = find_packages(runner)
    names = [name for name in JOBS if runner.wants(name)]
    for package in dict.fromkeys(JOBS[name].package for name in names):
        if package in packages:
            runner.summary.note(f"{package} {packages[package]}")
        else:
            runner.summary.skip(f"{package} is not installed; --python names another Python")
    names = [name for name in names if JOBS[name].package in packages]
    runner.each(functools.partial(run_job, runner), names)
