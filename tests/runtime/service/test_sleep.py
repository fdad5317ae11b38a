"""Sleep and wake, by the command and by the API."""

import resource
import select
from functools import partial
from pathlib import Path

import pytest

from harness import GIB, MIB
from scripted import CAPTURE_RELAXED, OUT
from watch import pick, wait_for

UNKNOWN, P2P_TOKENS = 999, 5
GAUGES = [f"{name}_bytes" for name in ("live", "owned", "mapped", "cached", "offloaded")]


@pytest.fixture
def launch(launch):
    return partial(launch, VRAMPOOL_POOL="vmm", VRAMPOOL_DECAY="1h")


class Holder:
    """A program with known data in the pool."""

    def __init__(self, program):
        self.program, self.pid = program.begin(), program.pid
        self.blocks = {program.alloc(size): size for size in (700, 5 * MIB + 4, 40 * MIB)}
        program.free(program.alloc(6 * MIB))
        self.spots = [
            at for b, size in self.blocks.items() for at in (b, b + size // 8 * 4, b + size - 4)
        ]
        for value, spot in enumerate(self.spots, 1):
            program.cuMemsetD32_v2(spot, value, 1)

    def is_intact(self):
        values = [self.program.cuMemcpyDtoH_v2(OUT, spot, 4) for spot in self.spots]
        return values == list(range(1, len(self.spots) + 1))

    def owned(self):
        return self.program.simulator_count().owned_bytes


@pytest.fixture
def holder(launch):
    return Holder(launch(VPSIM_MODEL="1G"))


@pytest.mark.parametrize(
    "settings", [{}, {"VPSIM_DRIVER_VERSION": 12000}, {"VRAMPOOL_FREE": "deferred"}], ids=str
)
def test_a_busy_program_sleeps_a_hundred_times(build, sandbox, settings):
    sleeps = 10 if "thread" in build.sanitizers else 100  # under it, each takes a second
    done = sandbox.run(
        *[build.program("runtime/service/sleeper"), sleeps],
        VRAMPOOL_POOL="vmm",
        VRAMPOOL_VERBOSITY="quiet",
        VPSIM_DEVICES=2,
        **settings,
    )
    assert (done.stdout, done.stderr) == (f"{sleeps} sleeps, {sleeps} with data\n", "")


def test_the_command_says_what_moved_and_calls_wait_for_the_wake(holder, vrampool, scenarios):
    program, live = holder.program, sum(holder.blocks.values())
    program.create(8 * MIB)
    said = vrampool("sleep", holder.pid).stdout
    assert "moved 45.00 MiB to the host; 8.00 MiB stays that is not the pool's" in said
    assert pick(program.look().last, *GAUGES) == (8 * MIB, 8 * MIB, 0, 0, live)
    assert holder.owned() == 8 * MIB
    assert "already asleep" in vrampool("sleep", holder.pid).stdout
    assert "gave back 0" in vrampool("trim", holder.pid).stdout

    waiter = program.second_thread()
    waiter.send("cuMemcpyDtoH_v2", OUT, holder.spots[0], 4)
    assert select.select([waiter.channel], [], [], 0.3)[0] == []
    assert "brought 45.00 MiB back" in vrampool("wake", holder.pid).stdout
    waiter.receive()
    assert holder.is_intact()
    summary = program.finish().summary()
    assert pick(summary, "live_bytes", "offloaded_bytes") == (live + 8 * MIB, 0)
    assert summary["peak_live_bytes"] == live + 8 * MIB
    assert sum(held["bytes"] for held in scenarios.device()["at_end"]) == live + 8 * MIB


def test_a_wake_without_device_memory_keeps_nothing_and_can_be_repeated(holder, launch, vrampool):
    vrampool("sleep", holder.pid)
    neighbour = launch(VPSIM_MODEL="1G", VRAMPOOL_POOL="off").begin()
    taken = neighbour.alloc(GIB - 20 * MIB)
    said = vrampool("wake", holder.pid, status=1).stderr
    assert "is needed, and 20.00 MiB is free" in said and "nothing is lost" in said
    assert holder.owned() == 0
    neighbour.free(taken)
    vrampool("wake", holder.pid)
    assert holder.is_intact()


def test_a_sleep_without_host_memory_can_be_repeated(build, holder, vrampool):
    if build.sanitized:
        pytest.skip("a sanitizer needs addresses of its own")
    large = holder.program.alloc(900 * MIB)
    pages = int(Path(f"/proc/{holder.pid}/statm").read_text().split()[0])
    tight = pages * resource.getpagesize() + 500 * MIB  # a thread may yet take an arena
    resource.prlimit(holder.pid, resource.RLIMIT_AS, (tight, resource.RLIM_INFINITY))
    assert "the host" in vrampool("sleep", holder.pid, status=1).stderr
    holder.program.free(large)
    vrampool("sleep", holder.pid)
    vrampool("wake", holder.pid)
    assert holder.is_intact()


def test_more_than_the_host_has_is_refused_before_any_copy(launch, vrampool):
    if int(Path("/proc/meminfo").read_text().split()[1]) * 1024 > 1000 * GIB:
        pytest.skip("this host could hold it")
    program = launch(VPSIM_MODEL="1T").begin()
    program.alloc(1020 * GIB)
    assert "host has too little memory" in vrampool("sleep", program.pid, status=1).stderr
    assert program.driver_calls("cuMemcpyDtoHAsync_v2") == 0


@pytest.mark.parametrize(
    "call",
    [
        *["cuMemAllocHost_v2", "cuMemcpyDtoHAsync_v2", "cuMemcpyHtoDAsync_v2", "cuEventRecord"],
        *["cuEventSynchronize", "cuMemUnmap", "cuMemCreate", "cuMemMap", "cuMemSetAccess"],
    ],
)
def test_a_driver_failure_at_any_step_loses_nothing(holder, call):
    program = holder.program
    for skipped in range(4):
        program.call("vpsim_fail", call, skipped, 1, UNKNOWN)
        program.status("vrampool_sleep")
        program.status("vrampool_wake")
        program.mend(call)
        program.call("vrampool_wake")
        assert holder.is_intact()
        assert program.look().last["owned_bytes"] == holder.owned()


@pytest.mark.parametrize("driver", [12000, 13000])
def test_blocks_that_the_sampler_is_recycling_do_not_shift_the_data(launch, driver):
    program = launch(VPSIM_DRIVER_VERSION=driver, VRAMPOOL_DECAY="4ms").begin()
    stream, kept = program.stream(), {}
    for turn in range(1, 40):
        doomed = [program.alloc(2 * MIB) for _ in range(12)]
        if turn > 3:
            program.free(kept[turn % 3])
        kept[turn % 3] = program.alloc(2 * MIB)
        program.cuMemsetD32_v2(kept[turn % 3], turn, 1)
        program.cuStreamBeginCapture_v2(stream, CAPTURE_RELAXED)
        for block in doomed:
            program.free(block)
        program.cuStreamEndCapture(stream, OUT)
        program.call("vrampool_sleep")
        program.call("vrampool_wake")
        assert program.cuMemcpyDtoH_v2(OUT, kept[turn % 3], 4) == turn


def test_a_dma_buf_that_was_refused_is_no_obstacle(holder):
    program = holder.program
    assert program.status("cuMemGetHandleForAddressRange", OUT, holder.spots[3], 4096, 1, 0)
    program.call("vrampool_sleep")


def test_a_capture_refuses_it(holder, vrampool):
    stream = holder.program.stream()
    holder.program.cuStreamBeginCapture_v2(stream, CAPTURE_RELAXED)
    assert "capture" in vrampool("sleep", holder.pid, status=1).stderr
    holder.program.cuStreamEndCapture(stream, OUT)
    vrampool("sleep", holder.pid)


def test_an_open_rdma_device_refuses_it(holder, sandbox, vrampool):
    device = sandbox.folder / "infiniband/uverbs0"
    device.parent.mkdir()
    device.touch()
    descriptor = holder.program.status("open", str(device), 0)
    assert "infiniband/uverbs0" in vrampool("sleep", holder.pid, status=1).stderr
    holder.program.call("close", descriptor)
    vrampool("sleep", holder.pid)


def test_a_block_that_was_offered_for_pinning_refuses_it_until_it_is_freed(holder, vrampool):
    program = holder.program
    pinned = program.alloc(4 * MIB)
    program.cuPointerGetAttribute(program.ask("room", 16), P2P_TOKENS, pinned)
    assert "RDMA" in vrampool("sleep", holder.pid, status=1).stderr
    program.free(pinned)
    vrampool("sleep", holder.pid)


def test_work_that_does_not_end_refuses_it_in_time(holder, vrampool):
    with holder.program.gate(holder.program.stream()):
        assert "did not end" in vrampool("sleep", "--timeout=50ms", holder.pid, status=1).stderr
        assert holder.is_intact()


@pytest.mark.parametrize("driver", [12000, 13000])
def test_a_half_launched_collective_is_let_through(launch, driver):
    program = launch(VPSIM_DRIVER_VERSION=driver).begin()
    flags, kernel = program.alloc(8), program.kernel("vp_signal_wait")
    program.cuMemsetD32_v2(flags, 0, 2)
    program.cuCtxSynchronize()
    first, second = program.stream(), program.stream()
    program.launch(kernel, first, flags, flags + 4)

    def asked():
        return sum(map(program.driver_calls, ["cuCtxSynchronize", "cuEventQuery"]))

    before = asked()
    sleeper = program.second_thread()
    sleeper.send("vrampool_sleep")
    wait_for(lambda: asked() > before, "the drain")
    program.launch(kernel, second, flags + 4, flags)
    assert sleeper.receive()[0] % 2**32 == 0


@pytest.mark.parametrize("can_wake", [True, False])
def test_a_program_can_exit_asleep(holder, can_wake):
    holder.program.call("vrampool_sleep")
    if not can_wake:
        holder.program.fail_all("cuMemCreate", 2)
    summary = holder.program.finish().summary()
    assert (summary["offloaded_bytes"] == 0) == can_wake
    assert ("exits asleep" in holder.program.stderr()) != can_wake
