"""VRAMPOOL_FREE=deferred."""

import pytest

from harness import MIB
from scripted import INVALID_VALUE, OUT, SUCCESS
from watch import KEEPING, wait_for

WAITS = ["cuMemFree_v2", "cuCtxSynchronize", "cuEventSynchronize", "cuStreamSynchronize"]


@pytest.fixture
def deferred(start):
    return lambda **environment: start(VRAMPOOL_FREE="deferred", **environment)


def first_word(program, block):
    return program.cuMemcpyDtoH_v2(OUT, block, 4)


def settle(program):
    """An allocation does not wait for the sampler, which may be busy taking blocks in."""
    program.cuCtxSynchronize()
    program.look()


@pytest.mark.parametrize("size", [4096, 4 * MIB, 100 * MIB])
def test_a_launch_then_free_loop_makes_no_waiting_call(deferred, size):
    program, blocks = deferred(), set()
    stream, fill = program.stream(), program.kernel("vp_fill")
    with program.gate(stream):
        for _ in range(40):
            block = program.alloc(size)
            program.launch(fill, stream, block, 1, 7, 0)
            program.free(block)
            blocks.add(block)
        assert len(blocks) == 40
        assert program.status("cuMemFree_v2", block) == INVALID_VALUE
        assert [program.driver_calls(name) for name in WAITS] == [0] * len(WAITS)
        assert program.held() == (0, 40 * size, 40 * size)
    settle(program)
    assert program.alloc(size) in blocks


def test_an_allocation_takes_in_the_blocks_that_are_ready(deferred):
    program = deferred(VRAMPOOL_INTERVAL="1h")
    for _ in range(40):
        block = program.alloc(4096)
        program.launch(program.kernel("vp_spin"), 0, 0)
        program.free(block)
        program.cuCtxSynchronize()
    assert program.driver_calls("cuMemAlloc_v2") < 5


def test_a_block_is_cleared_after_its_last_writer(deferred):
    program = deferred(**KEEPING)
    stream, block = program.stream(), program.alloc(4 * MIB)
    with program.gate(stream):
        program.launch(program.kernel("vp_fill"), stream, block, 1, 7, 0)
        program.free(block)
    settle(program)
    assert (program.alloc(4 * MIB), first_word(program, block)) == (block, 0)


def test_a_peers_work_keeps_a_block_pending(deferred):
    program = deferred(VPSIM_DEVICES=2, **KEEPING)
    owner, block = program.use(0), program.alloc(4 * MIB)
    program.use(1)
    program.cuCtxEnablePeerAccess(owner, 0)
    stream = program.stream()
    with program.gate(stream):
        program.launch(program.kernel("vp_fill"), stream, block, 1, 7, 0)
        program.use(0)
        program.free(block)
        program.look()
        assert program.alloc(4 * MIB) != block
    settle(program)
    assert (program.alloc(4 * MIB), first_word(program, block)) == (block, 0)


@pytest.mark.parametrize("bound", ["VPSIM_MODEL", "VRAMPOOL_LIMIT"])
def test_pending_blocks_are_waited_for_before_a_refusal(deferred, bound):
    program = deferred(**{bound: "100M"})
    other = program.second_thread()
    other.cuCtxSetCurrent(program.use(0))
    with program.gate(program.stream()):
        program.free(program.alloc(80 * MIB))
        other.send("cuMemAlloc_v2", OUT, 90 * MIB)
        wait_for(lambda: program.driver_calls("cuEventSynchronize"), "the allocation to wait")
    assert other.receive()[0] == SUCCESS
    assert not program.finish().of("oom")


def test_a_burst_goes_back_once_the_device_is_idle(deferred):
    program = deferred()
    blocks = [program.alloc(100 * MIB) for _ in range(8)]
    with program.gate(program.stream()):
        for block in blocks:
            program.free(block)
    wait_for(lambda: program.simulator_count().owned_bytes == 0, "the burst to go back")


def test_pending_blocks_end_with_their_context(deferred):
    program = deferred(VRAMPOOL_INTERVAL="1h")
    program.launch(program.kernel("vp_spin"), 0, 50_000_000)
    program.free(program.alloc(4 * MIB))
    program.end_primary(0)
    program.use(0)
    program.alloc(2 * MIB)
    assert program.driver_calls("cuMemFree_v2") == 0
    assert program.finish().summary()["owned_bytes"] == 2 * MIB


@pytest.mark.parametrize(
    "function", ["cuCtxRecordEvent", "cuStreamWaitEvent", "cuMemsetD8Async", "cuEventRecord"]
)
def test_a_free_that_cannot_be_deferred_goes_to_the_driver(deferred, function):
    program = deferred(**KEEPING)
    block = program.alloc(4 * MIB)
    program.launch(program.kernel("vp_spin"), 0, 0)
    program.fail_next(function, INVALID_VALUE)
    program.free(block)
    assert program.held() == (0, 0, 0)


def test_before_12_5_the_driver_frees(deferred):
    program = deferred(VPSIM_DRIVER_VERSION=12040)
    block = program.alloc(4 * MIB)
    program.launch(program.kernel("vp_spin"), 0, 0)
    program.free(block)
    assert program.driver_calls("cuMemFree_v2") == 1
