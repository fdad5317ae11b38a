"""NVML is asked rarely, and the figures still come while the program allocates."""

import math
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from harness import MIB, TIMEOUT_S
from watch import Watch, pick, wait_for

BUSY = {"VRAMPOOL_POOL": "off", "VPSIM_CONTEXT_BYTES": "300M", "VRAMPOOL_VERBOSITY": "quiet"}


@pytest.fixture
def allocating(build, sandbox):
    @contextmanager
    def run(**settings):
        with subprocess.Popen(
            [build.program("stats/allocating")],
            env=sandbox.environment(VRAMPOOL_TRACE="off", **BUSY | settings),
            cwd=sandbox.folder,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        ) as process:
            yield process

    return run


def listings_and_seconds(process, seconds):
    time.sleep(seconds)
    listings, elapsed = process.communicate(timeout=TIMEOUT_S)[0].split()
    return int(listings), float(elapsed)


def test_a_long_interval_is_honoured_by_a_busy_process(allocating):
    with allocating(VRAMPOOL_INTERVAL="1h") as process:
        listings, seconds = listings_and_seconds(process, 1.2)
    # The first reading, and those that settle it, at gaps that double from 50 ms.
    assert 1 <= listings <= 1 + math.log2(1 + seconds / 0.05)


def test_a_slow_listing_takes_a_hundredth_of_the_time(allocating):
    with allocating(VRAMPOOL_INTERVAL="10ms", VPSIM_LISTING_TIME="5ms") as process:
        listings, seconds = listings_and_seconds(process, 1.2)
    assert 1 <= listings <= 1 + seconds / 0.5


@pytest.mark.parametrize("scope", ["process", "device"])
def test_untracked_bytes_are_found_while_the_program_allocates(allocating, sandbox, scope):
    nvml = "on" if scope == "process" else "off"
    settings = {"VRAMPOOL_INTERVAL": "20ms", "VPSIM_LISTING_TIME": "1ms", "VRAMPOOL_NVML": nvml}
    with allocating(**settings) as process:
        watch = Watch(sandbox.log_dir, process)
        wanted = (scope, 300 * MIB)
        wait_for(
            lambda: pick(watch.look().last, "untracked_scope", "untracked_bytes") == wanted, wanted
        )
    assert max(sample["untracked_bytes"] or 0 for sample in sandbox.log().of("sample")) == 300 * MIB


def test_an_idle_process_makes_no_call_between_long_intervals(start):
    program = start(VRAMPOOL_INTERVAL="1h", VPSIM_MODEL="t4")
    nvml = program.ask("dlopen", "libnvidia-ml.so.1", 1)
    count_calls = program.ask("dlsym", nvml, "vpsim_nvml_calls")

    def stays_silent():
        before = program.ask(count_calls)
        time.sleep(1.1)
        return before and program.ask(count_calls) == before

    time.sleep(0.3)
    assert any(stays_silent() for _ in range(5))
    assert pick(program.finish().summary(), "utilization_percent", "pcie_tx_gb_s") == (None, None)


def test_the_setting_keeps_nvml_closed(start):
    program = start(VRAMPOOL_NVML="off")
    wait_for(lambda: program.look().last["untracked_scope"] == "device", "a reading")
    assert "libnvidia-ml" not in Path(f"/proc/{program.process.pid}/maps").read_text()
    log = program.finish()
    assert log.of("start")[0]["settings"]["nvml"] is False
    assert pick(log.summary(), "device_used_bytes", "utilization_percent") == (None, None)


def test_a_pcie_rate_is_right_though_the_counter_wraps_within_the_interval(start):
    program, size = start(VPSIM_MODEL="t4", VPSIM_DEVICES=2, VRAMPOOL_INTERVAL="600ms"), 256 * MIB
    program.use(1)
    peer = program.alloc(size)
    program.use(0)
    here, stream = program.alloc(size), program.stream()

    def rate():
        for _ in range(64):
            program.cuMemcpyAsync(peer, here, size, stream)
        return program.look().last["pcie_tx_gb_s"] or 0

    # The link carries 12 GB/s, and 32 bits in 600 ms could show 7.2 at most.
    wait_for(lambda: 10 < rate() < 14, "the link's rate")
