"""Eight threads on two devices, over every kind of memory, against the simulator's own count."""

import subprocess

import pytest

from harness import MIB, TIMEOUT_S, Log
from watch import WATCHED, Watch, pick

DEVICES, ROUNDS, THREADS = (0, 1), 4, 8
DUMMY_BYTES = 512
VMM = {"VRAMPOOL_POOL": "vmm"}
GAUGES = [
    f"{name}_bytes" for name in ["live", "owned", "mapped", "imported", "pinned_host", "managed"]
]


def churn(sandbox, seed, kinds, **environment):
    """Gives the log and the highest owned bytes that the simulator saw on any device."""
    seen, true_peak = [0] * len(GAUGES), 0
    with subprocess.Popen(
        [sandbox.build.program("runtime/pools/churn"), str(seed), str(ROUNDS), kinds],
        env=sandbox.environment(VPSIM_DEVICES=len(DEVICES), **WATCHED, **environment),
        cwd=sandbox.folder,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        bufsize=0,
    ) as process:
        watch = Watch(sandbox.log_dir, process)
        for _ in range(ROUNDS):
            for device in DEVICES:
                *true, peak = map(int, process.stdout.readline().split())
                sample = watch.look(device).last
                assert list(pick(sample, *GAUGES)) == true
                idle = sample["cached_bytes"] + sample["driver_idle_bytes"]
                assert idle <= sample["owned_bytes"] - sample["live_bytes"]
                seen, true_peak = list(map(max, seen, true)), max(true_peak, peak)
            process.stdin.write(b"\n")
        assert process.wait(TIMEOUT_S) == 0
    assert all(seen)
    return Log(watch.path()), true_peak


@pytest.mark.parametrize(
    ("seed", "environment"),
    [
        (1, {}),
        (2, {"VPSIM_DRIVER_VERSION": 12000}),
        (3, {"VRAMPOOL_POOL": "off"}),
        (4, {"VPSIM_MODEL": "128M"}),
        (5, {"VRAMPOOL_FREE": "deferred"}),
        (6, {"VRAMPOOL_FREE": "deferred", "VPSIM_MODEL": "128M"}),
        (7, {"VRAMPOOL_LIMIT": "128M"}),
        (8, VMM),
        (9, VMM | {"VPSIM_DRIVER_VERSION": 12000, "VPSIM_MODEL": "128M"}),
        (10, VMM | {"VRAMPOOL_FREE": "deferred", "VRAMPOOL_LIMIT": "128M"}),
    ],
    ids=str,
)
def test_every_gauge_stays_true(sandbox, seed, environment):
    log, _ = churn(sandbox, seed, "all", **environment)
    assert bool(log.of("oom")) == ("128M" in environment.values())


@pytest.mark.parametrize(
    "environment", [{}, {"VRAMPOOL_POOL": "off"}, {"VRAMPOOL_FREE": "deferred"}, VMM], ids=str
)
def test_the_driver_never_holds_more_than_the_limit(sandbox, environment):
    log, true_peak = churn(sandbox, 8, "exact", VRAMPOOL_LIMIT="40M", **environment)
    dummies = THREADS * DUMMY_BYTES if environment == VMM else 0  # see docs/limit.md
    assert 36 * MIB < true_peak <= 40 * MIB + dummies
    assert max(sample["peak_owned_bytes"] for sample in log.of("sample")) <= 40 * MIB
    assert {oom["cause"] for oom in log.of("oom")} == {"limit"}
