"""The cache pool's basic promises. test_default_pool.py has which blocks it keeps."""

from functools import partial

import pytest

from harness import KIB, MIB
from scripted import (
    CAPTURE_GLOBAL,
    CAPTURE_RELAXED,
    CAPTURE_THREAD_LOCAL,
    INVALID_CONTEXT,
    INVALID_VALUE,
    OUT,
    OUT_OF_MEMORY,
    SUCCESS,
    allocation_properties,
)
from watch import KEEPING, pick, wait_for

COUNTS = ("alloc_count", "free_count", "pool_hits", "driver_alloc_count")
HELD = ("live_bytes", "owned_bytes", "cached_bytes")
SLOW_NS = 50_000_000
MARK = 0xC0FFEE
CARD = "256M"


@pytest.fixture
def start(start):
    return partial(start, **KEEPING)


def word_at(program, address):
    return program.cuMemcpyDtoH_v2(OUT, address, 4)


def free_bytes(program):
    return program.cuMemGetInfo_v2(OUT, OUT)[0] // (2 * MIB) * (2 * MIB)


@pytest.mark.parametrize("size", [1, 4 * KIB, MIB, 5 * MIB])
def test_a_freed_block_is_reused_without_the_driver(start, size):
    program = start()
    first = program.alloc(size)
    for _ in range(5):
        program.free(first)
        assert program.alloc(size) == first
    assert [program.driver_calls(name) for name in ("cuMemAlloc_v2", "cuMemFree_v2")] == [1, 0]
    summary = program.finish().summary()
    assert pick(summary, *COUNTS, "pool_off_reason") == (6, 5, 5, 1, None)


def test_a_block_is_reused_once_and_only_if_it_is_large_enough(start):
    program = start()
    idle = program.alloc(4 * MIB)
    program.free(idle)
    assert program.alloc(4 * MIB + 1) != idle
    assert program.alloc(4 * MIB) == idle
    assert program.alloc(4 * MIB) != idle


def test_with_the_pool_off_every_call_reaches_the_driver(start):
    program = start(VRAMPOOL_POOL="off")
    for _ in range(3):
        program.free(program.alloc(4 * MIB))
    assert [program.driver_calls(name) for name in ("cuMemAlloc_v2", "cuMemFree_v2")] == [3, 3]
    assert program.held() == (0, 0, 0)
    summary = program.finish().summary()
    assert pick(summary, *COUNTS, "peak_live_bytes") == (3, 3, 0, 3, 4 * MIB)
    assert "off" in summary["pool_off_reason"]


def test_blocks_stay_with_their_device(start):
    program = start(VPSIM_DEVICES=2)
    block = program.alloc(4 * MIB)
    program.use(1)
    program.free(block)
    assert program.alloc(4 * MIB) != block
    assert program.held(0) == (0, 4 * MIB, 4 * MIB)
    assert program.held(1) == (4 * MIB, 4 * MIB, 0)


def test_blocks_stay_with_their_context(start):
    program = start()
    program.free(program.alloc(4 * MIB))
    other = program.new_context()
    block = program.alloc(4 * MIB)
    context_attribute = 1
    assert program.cuPointerGetAttribute(OUT, context_attribute, block) == other
    assert program.finish().summary()["pool_hits"] == 0


def test_misuse_gets_the_drivers_answer_though_a_block_is_idle(start):
    program = start()
    idle, live = program.alloc(512), program.alloc(512)
    program.free(idle)
    assert program.status("cuMemFree_v2", idle) == INVALID_VALUE
    assert program.status("cuMemFree_v2", live + 256) == INVALID_VALUE
    assert program.status("cuMemAlloc_v2", OUT, 0) == INVALID_VALUE
    assert program.status("cuMemAlloc_v2", 0, 512) == INVALID_VALUE
    program.cuCtxSetCurrent(0)
    assert program.status("cuMemAlloc_v2", OUT, 512) == INVALID_CONTEXT
    assert program.held() == (512, 1024, 512)


@pytest.mark.parametrize("size", [4 * KIB, 4 * MIB])
@pytest.mark.parametrize("current", ["owner", "other", "none"])
def test_free_waits_for_the_owners_work(start, size, current):
    program = start(VPSIM_DEVICES=2)
    owner, other = program.use(0), program.use(1)
    program.use(0)
    block, stream = program.alloc(size), program.stream()
    program.launch(program.kernel("vp_fill"), stream, block, size // 4, MARK, SLOW_NS)

    now_current = {"owner": owner, "other": other, "none": 0}[current]
    program.cuCtxSetCurrent(now_current)
    program.free(block)
    assert program.cuCtxGetCurrent(OUT) == now_current
    program.use(0)
    assert program.status("cuStreamQuery", stream) == SUCCESS
    assert program.alloc(size) == block
    assert program.driver_calls("cuMemFree_v2") == 0


def test_other_threads_allocate_while_a_free_waits(start):
    program = start()
    waiter = program.second_thread()
    waiter.cuCtxSetCurrent(program.use(0))
    block = program.alloc(4 * MIB)

    with program.gate(program.stream()):
        program.start_free(waiter, block)
        assert program.alloc(4 * MIB) != block
        assert program.look().last["cached_bytes"] == 0
    assert waiter.receive()[0] % 2**32 == SUCCESS


@pytest.mark.parametrize(
    ("fill", "size", "cleared"),
    [
        ("auto", MIB + 4, True),
        ("auto", MIB, False),
        ("zero", KIB, True),
        ("none", 4 * MIB, False),
    ],
)
def test_which_reused_blocks_are_cleared(start, fill, size, cleared):
    program = start(VRAMPOOL_FILL=fill)
    block = program.alloc(size)
    program.cuMemsetD32_v2(block, MARK, size // 4)
    program.free(block)
    assert program.alloc(size) == block
    ends = [word_at(program, address) for address in (block, block + size - 4)]
    assert ends == [0 if cleared else MARK] * 2


def outcome_of_capture(program, mode, function, same_thread):
    block, idle = program.alloc(4 * MIB), program.alloc(4 * MIB)
    program.free(idle)
    caller = program if same_thread else program.second_thread()
    caller.cuCtxSetCurrent(program.use(0))
    stream, spin = program.stream(), program.kernel("vp_spin")
    program.cuStreamBeginCapture_v2(stream, mode)
    program.launch(spin, stream, 1000)
    arguments = (block,) if function == "cuMemFree_v2" else (OUT, 4 * MIB)
    return caller.status(function, *arguments), program.status("cuStreamEndCapture", stream, OUT)


@pytest.mark.parametrize("mode", [CAPTURE_GLOBAL, CAPTURE_THREAD_LOCAL, CAPTURE_RELAXED])
@pytest.mark.parametrize("function", ["cuMemAlloc_v2", "cuMemFree_v2"])
@pytest.mark.parametrize("same_thread", [True, False])
def test_a_capture_fares_as_it_does_without_the_pool(start, mode, function, same_thread):
    program = start()
    bare = outcome_of_capture(start(preload=False), mode, function, same_thread)
    assert outcome_of_capture(program, mode, function, same_thread) == bare

    hits = program.look().total("pool_hits")
    program.free(program.alloc(KIB))
    program.alloc(KIB)
    assert (hits, program.look().total("pool_hits")) == (0, 1)


def test_background_work_leaves_a_capture_intact(start):
    program = start(VRAMPOOL_DECAY="1ms", VRAMPOOL_TIMING="all")
    block, stream = program.alloc(4 * MIB), program.stream()
    program.free(program.alloc(8 * MIB))
    program.cuMemsetD8Async(block, 0, 4 * MIB, stream)
    program.cuStreamBeginCapture_v2(stream, CAPTURE_GLOBAL)
    program.cuMemsetD32Async(block, MARK, MIB, stream)
    for _ in range(3):
        program.look()
    graph = program.cuStreamEndCapture(stream, OUT)
    program.cuGraphLaunch(program.cuGraphInstantiateWithFlags(OUT, graph, 0), stream)
    program.cuStreamSynchronize(stream)
    assert word_at(program, block) == MARK


@pytest.mark.parametrize(
    "ending",
    [
        "cuDevicePrimaryCtxReset",
        "cuDevicePrimaryCtxReset_v2",
        "cuDevicePrimaryCtxRelease",
        "cuDevicePrimaryCtxRelease_v2",
        "cuCtxDestroy_v2",
        "cuCtxDetach",
    ],
)
def test_a_contexts_end_forgets_its_blocks(start, ending):
    program = start()
    primary = "Primary" in ending
    if not primary:
        program.end_primary(0, "cuDevicePrimaryCtxRelease_v2")
    for _ in range(2):
        context = program.use(0) if primary else program.new_context()
        block = program.alloc(4 * MIB)
        program.cuMemsetD8_v2(block, 1, 4 * MIB)
        program.free(program.alloc(4 * MIB))
        assert program.held() == (4 * MIB, 8 * MIB, 4 * MIB)
        if primary:
            program.end_primary(0, ending)
        else:
            program.call(ending, context)
        assert program.held() == (0, 0, 0)
    assert program.driver_calls("cuMemFree_v2") == 0
    assert pick(program.finish().summary(), *COUNTS) == (4, 2, 0, 4)


def test_a_release_that_is_not_the_last_keeps_the_blocks(start):
    program = start()
    program.cuDevicePrimaryCtxRetain(OUT, 0)
    block = program.alloc(4 * MIB)
    program.free(block)
    program.cuDevicePrimaryCtxRelease_v2(0)
    assert program.held() == (0, 4 * MIB, 4 * MIB)
    assert program.alloc(4 * MIB) == block


@pytest.mark.parametrize("function", ["cuMemAlloc_v2", "cuMemAllocPitch_v2", "cuMemCreate"])
def test_idle_blocks_make_way_when_the_card_is_full(start, function):
    program = start(VPSIM_MODEL=CARD)
    room = free_bytes(program)
    for block in [program.alloc(2 * MIB) for _ in range(20)]:
        program.free(block)
    assert program.held() == (0, 40 * MIB, 40 * MIB)

    arguments = {
        "cuMemAlloc_v2": (OUT, room),
        "cuMemAllocPitch_v2": (OUT, OUT, 4 * KIB, room // (4 * KIB), 4),
        "cuMemCreate": (OUT, room, allocation_properties(), 0),
    }
    program.call(function, *arguments[function])
    assert program.held() == (room, room, 0)
    log = program.finish()
    assert (log.of("oom"), log.summary()["oom_count"]) == ([], 0)


@pytest.mark.parametrize("pool", ["cache", "off"])
def test_a_true_lack_of_memory_is_reported(start, pool):
    program = start(VPSIM_MODEL=CARD, VRAMPOOL_POOL=pool)
    too_much = free_bytes(program) - 1
    program.alloc(6 * MIB)
    program.free(program.alloc(2 * MIB))
    assert program.status("cuMemAlloc_v2", OUT, too_much) == OUT_OF_MEMORY
    program.alloc(4 * MIB)

    log = program.finish()
    (oom,) = log.of("oom")
    assert pick(oom, "device", "requested_bytes", "cause") == (0, too_much, "device")
    assert pick(oom, *HELD) == (6 * MIB, 6 * MIB, 0)
    assert pick(log.summary(), "oom_count", "alloc_count") == (1, 3)


def test_the_cache_setting_bounds_idle_bytes(start):
    program = start(VRAMPOOL_CACHE="5M")
    for block in [program.alloc(2 * MIB) for _ in range(4)]:
        program.free(block)
    assert program.held() == (0, 4 * MIB, 4 * MIB)


def test_idle_memory_goes_back_with_no_further_call(start):
    program = start(VRAMPOOL_DECAY="10ms")
    program.free(program.alloc(4 * MIB))
    wait_for(lambda: program.look().last["owned_bytes"] == 0, "the idle block to go back")
    assert program.held() == (0, 0, 0)
