"""A kernel that is launched again, and a free that is not the first, skip the general code."""

import pytest

from harness import MIB
from scripted import CAPTURE_RELAXED, ONE_THREAD, OUT, OUT_OF_MEMORY, SUCCESS
from watch import KEEPING, pick, wait_for

ILLEGAL_ADDRESS, UNKNOWN = 700, 999
POOLS = ["cache", "vmm"]


class Launcher:
    def __init__(self, program):
        self.program, self.stream = program, program.stream()
        self.kernel = program.kernel("vp_spin")
        assert self.again() == SUCCESS

    def again(self, ns=0):
        arguments = [*ONE_THREAD, self.stream, self.program.parameters(ns), 0]
        return self.program.status("cuLaunchKernel", self.kernel, *arguments)


def test_a_known_kernel_asks_the_driver_nothing_and_is_counted_once(start):
    program = start()
    launcher = Launcher(program)
    asked = program.driver_calls("cuStreamGetCtx")
    for _ in range(3):
        launcher.again()
        program.look()
    program.fail_next("cuLaunchKernel", UNKNOWN)
    assert launcher.again() == UNKNOWN
    assert program.driver_calls("cuStreamGetCtx") == asked
    program.cuStreamBeginCapture_v2(launcher.stream, CAPTURE_RELAXED)
    launcher.again()
    program.cuStreamEndCapture(launcher.stream, OUT)
    assert pick(program.finish().summary(), "operation_count", "captured_count") == (4, 1)


def test_it_is_repeated_only_if_memory_went_back(start):
    program = start(**KEEPING)
    launcher, block = Launcher(program), program.alloc(4 * MIB)
    program.fail_next("cuLaunchKernel", OUT_OF_MEMORY)
    assert launcher.again() == OUT_OF_MEMORY
    program.free(block)
    program.fail_next("cuLaunchKernel", OUT_OF_MEMORY)
    begun = program.mark(launcher.stream)
    assert launcher.again(ns=30_000_000) == SUCCESS
    assert program.seconds_between(begun, program.mark(launcher.stream)) >= 0.03
    assert program.held() == (0, 0, 0)


def test_its_sticky_error_stops_reuse(start):
    program = start()
    launcher = Launcher(program)
    program.fail_next("cuLaunchKernel", ILLEGAL_ADDRESS)
    launcher.again()
    assert "sticky" in program.look().last["pool_off_reason"]


def test_it_is_charged_to_the_right_device_as_contexts_come_and_go(start):
    program = start(VPSIM_DEVICES=2)
    first = Launcher(program)
    program.use(1)
    second = Launcher(program)
    second.again()
    program.use(0)
    first.again()
    program.end_primary(0)
    program.use(1)
    second.again()
    second.again()
    log = program.finish()
    assert [log.summary(device)["operation_count"] for device in (0, 1)] == [2, 4]


def test_its_work_keeps_idle_pages_from_being_unmapped(start):
    program = start(VRAMPOOL_POOL="vmm", VRAMPOOL_DECAY="200ms")
    kernel, stream, flags = program.kernel("vp_signal_wait"), program.stream(), program.pinned(8)
    program.ask("poke", flags + 4, 1)
    program.launch(kernel, stream, flags, flags + 4)
    program.free(program.alloc(4 * MIB))
    program.ask("poke", flags + 4, 0)
    program.launch(kernel, stream, flags, flags + 4)
    since = program.look().last
    wait_for(lambda: program.look().last["time_s"] > since["time_s"] + 0.4, "the decay to pass")
    assert program.held()[2] == since["cached_bytes"]
    program.ask("poke", flags + 4, 1)
    wait_for(lambda: not program.held()[2], "the memory to go back")


@pytest.fixture(params=POOLS)
def warm(start, request):
    program = start(VRAMPOOL_POOL=request.param, **KEEPING)
    program.free(program.alloc(512))
    return program


@pytest.mark.parametrize("size", [512, 4 * MIB])
def test_a_warm_free_waits_and_minds_no_capture_that_begins_meanwhile(warm, size):
    block, busy, captured = warm.alloc(size), warm.stream(), warm.stream()
    other = warm.second_thread()
    other.cuCtxSetCurrent(warm.use(0))
    other.cuMemFree_v2(other.cuMemAlloc_v2(OUT, 512))
    with warm.gate(busy):
        warm.start_free(other, block)
        assert warm.alloc(size) != block
        warm.cuStreamBeginCapture_v2(captured, 0)
    assert other.receive() == [SUCCESS]
    warm.cuStreamEndCapture(captured, OUT)


def test_a_context_does_not_end_under_a_warm_free(warm):
    block, other = warm.alloc(512), warm.second_thread()
    other.cuCtxSetCurrent(warm.use(0))
    other.cuMemFree_v2(other.cuMemAlloc_v2(OUT, 512))
    warm.launch(warm.kernel("vp_spin"), warm.stream(), 200_000_000)
    warm.start_free(other, block)
    warm.end_primary(0)
    assert other.receive() == [SUCCESS]
    assert warm.held() == (0, 0, 0)


@pytest.mark.parametrize("call", ["cuCtxRecordEvent", "cuEventSynchronize"])
@pytest.mark.parametrize("error", [UNKNOWN, ILLEGAL_ADDRESS])
def test_a_warm_fence_that_fails_leaves_the_wait_to_the_driver(warm, call, error):
    block, stream = warm.alloc(512), warm.stream()
    warm.launch(warm.kernel("vp_spin"), stream, 50_000_000)
    warm.look()
    warm.fail_all(call, error)
    assert warm.status("cuMemFree_v2", block) == (SUCCESS if error == UNKNOWN else error)
    assert error != UNKNOWN or warm.status("cuStreamQuery", stream) == SUCCESS


def test_a_block_whose_room_has_lapsed_goes_to_the_driver_with_one_wait(start):
    program = start(VRAMPOOL_DECAY="200ms")
    program.free(program.alloc(512))
    program.free(program.alloc(512 * MIB))
    block, since = program.alloc(512 * MIB), program.look().last["time_s"]
    wait_for(lambda: program.look().last["time_s"] > since + 0.3, "the room to lapse")
    own_steps = ["cuEventSynchronize", "cuMemsetD8Async"]
    before = list(map(program.driver_calls, own_steps))
    program.free(block)
    assert list(map(program.driver_calls, own_steps)) == before
    assert program.held() == (0, 0, 0)


@pytest.mark.parametrize("is_seen_made_current", [True, False])
def test_a_known_kernel_does_not_hide_a_context_made_out_of_sight(start, is_seen_made_current):
    program = start()
    library = program.cuLibraryLoadData(OUT, program.ask("image"), 0, 0, 0, 0, 0, 0)
    kernel = program.cuLibraryGetKernel(OUT, library, "vp_spin")
    program.launch(kernel, 0, 0)
    stranger = program.call("!cuCtxCreate_v2", OUT, 0, 0)
    if is_seen_made_current:
        program.cuCtxPopCurrent_v2(OUT)
        program.cuCtxPushCurrent_v2(stranger)
    program.launch(kernel, 0, 0)
    if not is_seen_made_current:
        program.use(0)
    assert program.look().last["pool_off_reason"] == "the device has several contexts"
