"""The four rules of docs/pool.md, and that none of them adds a wait."""

import time

import pytest

from harness import GIB, KIB, MIB
from scripted import OUT, OUT_OF_MEMORY, allocation_properties
from watch import wait_for

ALLOWANCE = 256 * MIB
CHUNK = 64 * MIB


def burst(program, count, size=CHUNK):
    for block in [program.alloc(size) for _ in range(count)]:
        program.free(block)


def earn_room(program, count):
    burst(program, count)
    burst(program, count)
    assert program.held() == (0, count * CHUNK, count * CHUNK)


def cached(program):
    return program.look().last["cached_bytes"]


@pytest.mark.parametrize(
    "function", ["cuModuleLoadData", "cuStreamCreate", "cuEventCreate", "cuMemAllocManaged"]
)
def test_a_call_is_repeated_only_if_memory_went_back(start, function):
    program = start()
    arguments = {"cuModuleLoadData": [program.ask("image")], "cuMemAllocManaged": [KIB, 1]}
    arguments = [OUT, *arguments.get(function, [0])]
    burst(program, 1)
    program.fail_next(function, OUT_OF_MEMORY)
    program.call(function, *arguments)
    assert program.held() == (0, 0, 0)
    program.fail_next(function, OUT_OF_MEMORY)
    assert program.status(function, *arguments) == OUT_OF_MEMORY


def test_a_launch_is_not_repeated_in_a_capture(start):
    program = start()
    stream, spin = program.stream(), program.kernel("vp_spin")
    burst(program, 1)
    program.cuStreamBeginCapture_v2(stream, 0)
    program.fail_next("cuLaunchKernel", OUT_OF_MEMORY)
    arguments = (spin, 1, 1, 1, 1, 1, 1, 0, stream, program.parameters(1), 0)
    assert program.status("cuLaunchKernel", *arguments) == OUT_OF_MEMORY
    assert program.held() == (0, CHUNK, CHUNK)


def test_slack_in_lent_blocks_is_bounded(start):
    program = start()
    earn_room(program, 16)
    for _ in range(16):
        program.alloc(CHUNK // 2)
    live, owned, idle = program.held()
    assert owned - idle - live == ALLOWANCE


@pytest.mark.parametrize("driver", [12000, 13000])
@pytest.mark.parametrize("function", ["cuMemAlloc_v2", "cuMemAllocPitch_v2", "cuMemCreate"])
def test_an_allocation_on_an_idle_device_keeps_within_the_bound(start, driver, function):
    program = start(VPSIM_DRIVER_VERSION=driver)
    earn_room(program, 16)
    program.launch(program.kernel("vp_spin"), program.stream(), 1000)
    program.cuCtxSynchronize()
    arguments = {
        "cuMemAlloc_v2": (GIB,),
        "cuMemAllocPitch_v2": (OUT, MIB, KIB, 4),
        "cuMemCreate": (GIB, allocation_properties(), 0),
    }
    program.call(function, OUT, *arguments[function])
    assert program.simulator_count().peak_owned_bytes == 1.25 * GIB + ALLOWANCE


def test_the_bound_yields_while_a_kernel_runs_and_holds_again_after(start):
    program = start()
    earn_room(program, 16)
    with program.gate(program.stream()):
        program.alloc(GIB)
        assert program.held() == (GIB, 2 * GIB, GIB)
    wait_for(lambda: cached(program) == GIB // 4 + ALLOWANCE, "the surplus to go back")


def test_no_more_stays_idle_than_the_device_has_free(start):
    program, neighbour = start(VPSIM_MODEL="4G"), start(VPSIM_MODEL="4G", preload=False)
    earn_room(program, 16)
    program.alloc(CHUNK)
    neighbour.alloc(3 * GIB - 3 * CHUNK)
    wait_for(lambda: cached(program) == 9 * CHUNK, "idle memory to fall to the free figure")


def test_a_burst_goes_back_at_once_but_for_the_allowance(start):
    program = start()
    burst(program, 32)
    assert program.simulator_count().owned_bytes == ALLOWANCE


def test_earned_room_lapses(start):
    program = start(VRAMPOOL_DECAY="50ms")
    burst(program, 8)
    blocks = [program.alloc(CHUNK) for _ in range(8)]
    time.sleep(0.06)
    for block in blocks:
        program.free(block)
    assert program.simulator_count().owned_bytes <= ALLOWANCE


@pytest.mark.parametrize("driver", [12000, 13000])
def test_decay_waits_until_the_device_is_provably_idle(start, driver):
    program = start(VRAMPOOL_DECAY="300ms", VPSIM_DRIVER_VERSION=driver)
    stream = program.stream()
    burst(program, 1)
    with program.gate(stream):
        before = program.driver_calls("cuMemFree_v2")
        time.sleep(0.45)
        assert program.driver_calls("cuMemFree_v2") == before
    if driver < 12050:
        program.cuCtxSynchronize()
    wait_for(lambda: program.simulator_count().owned_bytes == 0, "the block to decay")


@pytest.mark.parametrize(
    "function", ["cuMemsetD8_v2", "cuStreamBeginCapture_v2", "cuDevicePrimaryCtxReset_v2"]
)
def test_a_hold_lasts_while_a_block_decays(build, start, function):
    slow = build.program("runtime/alloc/libslow_free.so")
    program = start(VRAMPOOL_DECAY="10ms", LD_PRELOAD=build.preload(build.library, slow))
    arguments = {
        "cuMemsetD8_v2": (program.alloc(KIB), 0, KIB),
        "cuStreamBeginCapture_v2": (program.stream(), 0),
    }
    burst(program, 1)
    wait_for(lambda: program.ask("peek", program.ask("find", "frees_begun")), "the real free")
    program.call(function, *arguments.get(function, [0]))
    assert program.ask("peek", program.ask("find", "overlaps")) == 0
