"""VRAMPOOL_POOL=vmm, call by call. The conformance cases cover what the program sees."""

import random
from functools import partial

import pytest

from harness import GIB, MIB
from scripted import (
    CAPTURE_GLOBAL,
    CAPTURE_RELAXED,
    INVALID_VALUE,
    OUT,
    OUT_OF_MEMORY,
    SUCCESS,
    words,
)
from watch import pick, wait_for

UNKNOWN = 999
CONTEXT, SYNC_MEMOPS, BUFFER_ID, ACCESS_FLAGS = 1, 6, 7, 16
STEPS = ["cuMemCreate", "cuMemMap", "cuMemSetAccess", "cuMemUnmap", "cuMemRelease"]


@pytest.fixture
def start(start):
    return partial(start, VRAMPOOL_POOL="vmm", VRAMPOOL_DECAY="1h")


def word_at(program, address):
    return program.cuMemcpyDtoH_v2(OUT, address, 4)


def test_blocks_share_pages_and_a_hit_calls_nothing(start):
    program = start()
    first, small, smaller = program.alloc(3 * MIB), program.alloc(MIB), program.alloc(1)
    assert smaller == small + MIB
    assert program.held() == (4 * MIB + 1, 6 * MIB, 2 * MIB - 512)
    program.free(first)
    calls = sum(map(program.driver_calls, STEPS))
    assert program.alloc(3 * MIB) == first
    assert sum(map(program.driver_calls, STEPS)) == calls
    assert program.driver_calls("cuMemAlloc_v2") == 0
    summary = program.finish().summary()
    assert pick(summary, "alloc_count", "pool_hits", "driver_alloc_count") == (4, 2, 3)


def test_a_block_of_2_gib_takes_16_handles(start):
    program = start()
    program.alloc(2 * GIB)
    assert (program.driver_calls("cuMemCreate"), program.driver_calls("cuMemSetAccess")) == (16, 1)


@pytest.mark.parametrize("bound", [{"VPSIM_MODEL": "64M"}, {"VRAMPOOL_LIMIT": "64M"}], ids=str)
def test_free_pages_move_which_maps_bytes_and_owns_no_more(start, bound):
    program = start(**bound)
    blocks = [program.alloc(8 * MIB) for _ in range(8)]
    for value, block in enumerate(blocks, 1):
        program.cuMemsetD32_v2(block, value, 2 * MIB)
    for block in blocks[::2]:
        program.free(block)
    moved = program.alloc(32 * MIB)
    assert {word_at(program, moved + at) for at in range(0, 32 * MIB, 2 * MIB)} == {0}
    assert [word_at(program, block) for block in blocks[1::2]] == [2, 4, 6, 8]
    assert program.status("cuMemAlloc_v2", OUT, 2 * MIB) == OUT_OF_MEMORY
    assert program.simulator_count().peak_owned_bytes == 64 * MIB
    summary = program.finish().summary()
    assert pick(summary, "additional_owned_bytes", "newly_mapped_bytes") == (64 * MIB, 96 * MIB)
    assert summary["oom_count"] == 1


def test_an_allocation_returns_and_nothing_is_unmapped_while_a_kernel_may_use_it(start):
    program = start(VRAMPOOL_FREE="deferred", VRAMPOOL_DECAY="1ms")
    block, stream = program.alloc(8 * MIB), program.stream()
    with program.gate(stream):
        program.free(block)
        assert program.alloc(8 * MIB) != block
        assert program.held() == (8 * MIB, 16 * MIB, 8 * MIB)
        assert program.driver_calls("cuMemUnmap") == 0
    wait_for(lambda: program.simulator_count().owned_bytes == 8 * MIB, "the decay")


def test_a_free_in_a_stream_waits_for_that_stream_alone(start):
    program = start()
    block, busy, other = program.alloc(8 * MIB), program.stream(), program.stream()
    program.cuMemsetD32_v2(block, 7, 2 * MIB)
    with program.gate(busy):
        program.cuMemFreeAsync(block, busy)
        second = program.alloc(8 * MIB)
        assert second != block
        assert program.status("cuMemFreeAsync", block, other) == INVALID_VALUE
    program.cuCtxSynchronize()
    wait_for(lambda: program.alloc(8 * MIB) == block, "the block, which the sampler may hold")
    assert word_at(program, block) == 0


@pytest.mark.parametrize("driver", [12000, 13000])
def test_a_free_during_a_capture_is_quarantined_until_a_fence(start, driver):
    program = start(VPSIM_DRIVER_VERSION=driver)
    block, other, stream = program.alloc(8 * MIB), program.alloc(512), program.stream()
    program.cuMemsetD32_v2(block, 7, 2 * MIB)
    program.cuStreamBeginCapture_v2(stream, CAPTURE_RELAXED)
    program.free(block)
    assert program.status("cuMemFreeAsync", other, stream) != SUCCESS
    program.status("cuStreamEndCapture", stream, OUT)
    program.free(other)
    wait_for(lambda: program.alloc(8 * MIB) == block, "the block, which the sampler may hold")
    assert word_at(program, block) == 0


def test_on_a_full_card_a_free_in_a_stream_waits_for_no_other_stream(start):
    program = start(VPSIM_MODEL="64M")
    first, second = program.alloc(32 * MIB), program.alloc(32 * MIB)
    blocked, free_running = program.stream(), program.stream()
    with program.gate(blocked):
        program.cuMemFreeAsync(first, blocked)
        program.cuMemFreeAsync(second, free_running)
        program.cuStreamSynchronize(free_running)
        assert program.alloc(32 * MIB) == second
        assert program.status("cuMemAlloc_v2", OUT, 32 * MIB) == OUT_OF_MEMORY


def test_a_quarantined_block_waits_for_no_work_that_follows_its_capture(start):
    program = start(VPSIM_MODEL="64M")
    block, stream = program.alloc(48 * MIB), program.stream()
    program.cuStreamBeginCapture_v2(stream, CAPTURE_RELAXED)
    program.free(block)
    program.cuStreamEndCapture(stream, OUT)
    with program.gate(stream):
        assert program.alloc(48 * MIB) == block


def test_on_a_full_card_a_free_still_waits_and_answers_as_the_drivers(start):
    program = start(VPSIM_MODEL="64M")
    block, stream = program.alloc(64 * MIB), program.stream()
    program.cuStreamBeginCapture_v2(stream, CAPTURE_GLOBAL)
    assert program.status("cuMemFree_v2", block) == 900
    program.status("cuStreamEndCapture", stream, OUT)
    program.new_context()
    other = program.stream()
    program.launch(program.kernel("vp_fill"), other, block, 100, 7, 100_000_000)
    program.free(block)
    assert program.status("cuStreamQuery", other) == SUCCESS


def test_at_the_limit_a_free_takes_a_dummy_allocation_rather_than_wait_for_a_tied_device(start):
    program = start(VRAMPOOL_LIMIT="64M", VPSIM_DEVICES=2)
    owner, block = program.use(0), program.alloc(64 * MIB)
    tied = program.use(1)
    program.cuMemcpyPeer(program.alloc(512), tied, block, owner, 512)
    with program.gate(program.stream()):
        program.free(block)
    assert program.simulator_count().peak_owned_bytes == 64 * MIB + 512
    assert program.held()[:2] == (0, 64 * MIB)


def test_frees_that_are_refused_together_lose_no_dummy_allocation(start):
    program = start()
    other = program.second_thread()
    frees = [(thread, program.alloc(8 * MIB)) for thread in (program, other)]
    other.cuCtxSetCurrent(program.new_context())  # the driver now decides every free
    program.call("vpsim_delay", "cuMemFree_v2", 300_000_000)
    program.fail_all("cuMemFree_v2", UNKNOWN)
    for thread, block in frees:
        thread.send("cuMemFree_v2", block)
    assert [thread.receive()[0] % 2**32 for thread, _ in frees] == [UNKNOWN, UNKNOWN]
    program.call("vpsim_delay", "cuMemFree_v2", 0)
    program.mend("cuMemFree_v2")
    for _, block in frees:
        program.free(block)
    assert program.simulator_count().owned_bytes % (2 * MIB) == 0


def test_a_refused_free_leaves_the_block_live(start):
    program = start()
    block, stream = program.alloc(8 * MIB), program.stream()
    program.cuStreamBeginCapture_v2(stream, CAPTURE_GLOBAL)
    for _ in range(3):
        assert program.status("cuMemFree_v2", block) != SUCCESS
    program.status("cuStreamEndCapture", stream, OUT)
    assert program.held()[:2] == (8 * MIB, 8 * MIB)
    program.free(block)


def test_our_mappings_are_not_the_programs(start):
    program = start()
    block, idle = program.alloc(4 * MIB), program.alloc(4 * MIB)
    program.free(idle)
    assert program.status("cuMemRetainAllocationHandle", OUT, block) == INVALID_VALUE
    assert program.status("cuMemUnmap", block, 4 * MIB) == INVALID_VALUE
    assert program.status("cuMemSetAccess", block, 4 * MIB, words(1, 0), 1) == INVALID_VALUE
    assert program.status("cuMemGetAccess", OUT, words(1), block) == INVALID_VALUE
    handle = program.create(2 * MIB)
    assert program.status("cuMemMap", block + GIB, 2 * MIB, 0, handle, 0) == INVALID_VALUE
    assert program.status("cuMemsetD8_v2", block, 1, 4 * MIB + 1) == INVALID_VALUE
    assert program.status("cuMemsetD8_v2", idle, 1, 1) == INVALID_VALUE
    assert program.cuPointerGetAttribute(OUT, CONTEXT, block + 5) == program.use(0)


@pytest.mark.parametrize("driver", [12000, 13000])
def test_sync_memops_makes_a_memset_wait(start, driver):
    program = start(VPSIM_DRIVER_VERSION=driver)
    block = program.alloc(8 * GIB)
    program.cuPointerSetAttribute(words(1), SYNC_MEMOPS, block)
    program.cuMemsetD8_v2(block, 1, 8 * GIB)
    assert program.status("cuStreamQuery", 0) == SUCCESS


def test_legacy_ipc_gets_the_drivers_error_and_one_message(start):
    program = start()
    block, handle = program.alloc(4 * MIB), program.ask("room", 64)
    for _ in range(2):
        assert program.status("cuIpcGetMemHandle", handle, block) == INVALID_VALUE
    assert program.stderr().count("VRAMPOOL_POOL=cache") == 1


def test_peer_access_covers_old_new_and_woken_blocks(start):
    program = start(VPSIM_DEVICES=2)
    owner, old = program.use(0), program.alloc(4 * MIB)

    def rights(block):
        program.use(1)
        return program.cuPointerGetAttribute(OUT, ACCESS_FLAGS, block)

    program.use(1)
    program.fail_next("cuMemSetAccess", UNKNOWN)
    assert program.status("cuCtxEnablePeerAccess", owner, 0) == UNKNOWN
    program.cuCtxEnablePeerAccess(owner, 0)
    program.use(0)
    new = program.alloc(4 * MIB)
    assert (rights(old), rights(new)) == (3, 3)
    program.call("vrampool_sleep")
    program.call("vrampool_wake")
    assert (rights(old), rights(new)) == (3, 3)
    program.use(1)
    program.cuCtxDisablePeerAccess(owner)
    assert (rights(old), rights(new)) == (0, 0)


def test_a_contexts_end_releases_its_handles(start):
    program = start()
    kept = program.alloc(5 * MIB)
    first_id = program.cuPointerGetAttribute(OUT, BUFFER_ID, kept)
    program.cuMemsetD32_v2(kept, 7, MIB)
    program.cuMemFreeAsync(program.alloc(700), 0)
    program.end_primary(0)
    assert program.held() == (0, 0, 0)
    program.use(0)
    assert (program.alloc(5 * MIB), word_at(program, kept)) == (kept, 0)
    assert program.cuPointerGetAttribute(OUT, BUFFER_ID, kept) != first_id


@pytest.mark.parametrize(
    "environment", [{"VPSIM_VMM": "off"}, {"VPSIM_FAIL": "cuMemAddressReserve"}], ids=str
)
def test_without_virtual_memory_it_warns_and_uses_the_cache(start, environment):
    program = start(**environment)
    for _ in range(3):
        program.free(program.alloc(4 * MIB))
    (warning,) = program.stderr().splitlines()
    assert "VRAMPOOL_POOL=cache" in warning
    assert program.status("vrampool_sleep") == 5
    assert program.finish().summary()["pool_hits"] == 1


def test_a_burst_of_frees_goes_back_but_for_the_allowance(start):
    program = start()
    for block in [program.alloc(100 * MIB) for _ in range(20)]:
        program.free(block)
    assert 128 * MIB < program.held()[1] <= 256 * MIB
    program.call("vrampool_trim", 0)
    assert program.held() == (0, 0, 0)


@pytest.mark.parametrize("setting", [{"VRAMPOOL_CACHE": 0}, {"VRAMPOOL_DECAY": 0}], ids=str)
def test_it_can_keep_nothing_idle_and_still_serve(start, setting):
    program = start(**setting)
    program.free(program.alloc(4 * MIB))
    assert program.held() == (0, 0, 0)
    assert program.driver_calls("cuMemAlloc_v2") == 0


@pytest.mark.parametrize("step", [*STEPS, "cuMemsetD8Async", "cuEventSynchronize"])
def test_a_failing_driver_call_costs_no_request_and_no_data(start, step):
    for skipped in range(7):
        program, chance, blocks = start(VPSIM_MODEL="96M"), random.Random(skipped), {}
        program.call("vpsim_fail", step, skipped, 1, UNKNOWN)
        for value in range(1, 60):
            if len(blocks) == 5:
                block = chance.choice(sorted(blocks))
                last, stamp = blocks.pop(block)
                assert (word_at(program, block), word_at(program, last)) == (stamp, stamp)
                program.free(block)
            count = chance.randint(MIB // 2, 3 * MIB)
            block = program.alloc(4 * count)
            assert word_at(program, block + 4 * count - 4) == 0
            program.cuMemsetD32_v2(block, value, count)
            blocks[block] = (block + 4 * count - 4, value)
        assert program.driver_calls(step) > skipped
        sample, true = program.look().last, program.simulator_count()
        assert pick(sample, "owned_bytes", "mapped_bytes") == true[:2]
        program.end()
