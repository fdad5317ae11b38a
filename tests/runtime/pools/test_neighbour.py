"""How much the cache pool keeps, and that releasing it adds no wait."""

import time

import pytest

from harness import GIB, KIB, MIB
from scripted import OUT, OUT_OF_MEMORY, allocation_properties
from watch import KEEPING, wait_for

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
    earn_room(program, 1)
    program.fail_next(function, OUT_OF_MEMORY)
    program.call(function, *arguments)
    assert program.held() == (0, 0, 0)
    program.fail_next(function, OUT_OF_MEMORY)
    assert program.status(function, *arguments) == OUT_OF_MEMORY


def test_a_launch_is_not_repeated_in_a_capture(start):
    program = start(VRAMPOOL_POOL="vmm")
    stream, spin = program.stream(), program.kernel("vp_spin")
    earn_room(program, 1)
    program.cuStreamBeginCapture_v2(stream, 0)
    program.fail_next("cuLaunchKernel", OUT_OF_MEMORY)
    arguments = (spin, 1, 1, 1, 1, 1, 1, 0, stream, program.parameters(1), 0)
    assert program.status("cuLaunchKernel", *arguments) == OUT_OF_MEMORY
    assert program.held() == (0, CHUNK, CHUNK)


@pytest.mark.parametrize("function", ["cuMemAlloc_v2", "cuMemAllocPitch_v2", "cuMemCreate"])
def test_an_allocation_keeps_within_the_bound_even_beside_a_kernel(start, function):
    program = start()
    earn_room(program, 16)
    arguments = {
        "cuMemAlloc_v2": (GIB,),
        "cuMemAllocPitch_v2": (OUT, MIB, KIB, 4),
        "cuMemCreate": (GIB, allocation_properties(), 0),
    }
    with program.gate(program.stream()):
        program.call(function, OUT, *arguments[function])
    assert program.simulator_count().peak_owned_bytes == 1.25 * GIB + ALLOWANCE


def test_no_more_stays_idle_than_the_device_has_free(start):
    program, neighbour = start(VPSIM_MODEL="4G"), start(VPSIM_MODEL="4G", preload=False)
    earn_room(program, 16)
    program.alloc(CHUNK)
    neighbour.alloc(3 * GIB - 3 * CHUNK)
    wait_for(lambda: cached(program) == 9 * CHUNK, "idle memory to fall to the free figure")


def test_a_first_burst_goes_back_at_once(start):
    program = start()
    burst(program, 32)
    assert program.simulator_count().owned_bytes == 0


def test_a_burst_of_most_of_the_card_goes_back_but_for_the_allowance(start):
    program = start(VPSIM_MODEL="3G")
    for _ in range(3):
        burst(program, 32)
        assert program.simulator_count().owned_bytes <= ALLOWANCE


def test_earned_room_lapses(start):
    program = start(VRAMPOOL_DECAY="50ms")
    burst(program, 8)
    blocks = [program.alloc(CHUNK) for _ in range(8)]
    time.sleep(0.06)
    for block in blocks:
        program.free(block)
    assert program.simulator_count().owned_bytes == 0


def test_blocks_decay_beside_a_running_kernel(start):
    program = start(VRAMPOOL_DECAY="300ms")
    with program.gate(program.stream()):
        pass
    burst(program, 1)
    burst(program, 1)
    with program.gate(program.stream()):
        wait_for(lambda: program.simulator_count().owned_bytes == 0, "the block to decay")


@pytest.mark.parametrize("driver", [12000, 13000])
def test_pages_decay_only_once_the_device_is_provably_idle(start, driver):
    program = start(VRAMPOOL_POOL="vmm", VRAMPOOL_DECAY="300ms", VPSIM_DRIVER_VERSION=driver)
    stream = program.stream()
    burst(program, 1)
    with program.gate(stream):
        before = program.driver_calls("cuMemUnmap")
        time.sleep(0.5)
        assert program.driver_calls("cuMemUnmap") == before
    if driver < 12050:
        program.cuCtxSynchronize()
    wait_for(lambda: program.simulator_count().owned_bytes == 0, "the pages to decay")


def arguments_for(program):
    return {
        "cuMemsetD8_v2": (program.alloc(KIB), 0, KIB),
        "cuStreamBeginCapture_v2": (program.stream(), 0),
        "cuDevicePrimaryCtxReset_v2": (0,),
    }


CALLS = ["cuMemsetD8_v2", "cuStreamBeginCapture_v2", "cuDevicePrimaryCtxReset_v2"]


@pytest.mark.parametrize("function", CALLS)
def test_only_a_contexts_end_waits_while_a_block_decays(build, start, function):
    slow = build.program("runtime/alloc/libslow_free.so")
    preload = build.preload(build.library, slow)
    program = start(VRAMPOOL_DECAY="10ms", LD_PRELOAD=preload, **KEEPING)
    arguments, is_stuck = arguments_for(program)[function], program.ask("find", "is_stuck")
    program.ask("poke", is_stuck, int("Reset" not in function))
    burst(program, 1)
    wait_for(lambda: program.ask("peek", program.ask("find", "frees_begun")), "the release")
    program.call(function, *arguments)
    program.ask("poke", is_stuck, 0)
    assert program.ask("peek", program.ask("find", "overlaps")) == 0


@pytest.mark.parametrize("function", CALLS)
def test_a_pause_lasts_while_pages_decay(start, function):
    program = start(VRAMPOOL_POOL="vmm", VRAMPOOL_DECAY="10ms")
    arguments = arguments_for(program)[function]
    program.call("vpsim_delay", "cuMemRelease", 200_000_000)
    burst(program, 1)
    wait_for(lambda: program.driver_calls("cuMemUnmap"), "the unmap")
    program.call(function, *arguments)
    assert program.simulator_count().owned_bytes < CHUNK
