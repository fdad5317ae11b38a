"""Safeguards that a plain program cannot see on the simulator, and the reasons in the log."""

import shutil
import time
from contextlib import ExitStack
from functools import partial

import pytest

from harness import KIB, MIB
from scripted import CAPTURE_GLOBAL, CAPTURE_RELAXED, OUT, OUT_OF_MEMORY, SUCCESS
from watch import KEEPING, wait_for

SIZE = 4 * MIB
SYNC_MEMOPS_FLAG = 0x80
UNKNOWN_ERROR = 999
STICKY = [226, 700, 702, 710, 714, 715, 716, 717, 718, 719, 721, 810, 911]


@pytest.fixture
def start(start):
    return partial(start, **KEEPING)


def reason(program):
    return program.look().last["pool_off_reason"]


def reuses(program):
    before = program.driver_calls("cuMemAlloc_v2")
    for _ in range(3):
        program.free(program.alloc(KIB))
    return program.driver_calls("cuMemAlloc_v2") - before < 3


def really_frees(program, block):
    before = program.driver_calls("cuMemFree_v2")
    program.free(block)
    return program.driver_calls("cuMemFree_v2") > before


@pytest.mark.parametrize("code", STICKY)
def test_no_hit_follows_a_sticky_error(start, code):
    program = start()
    block = program.alloc(SIZE)
    program.free(program.alloc(SIZE))
    program.fail_next("cuEventSynchronize", code)
    assert program.status("cuMemFree_v2", block) == code
    program.alloc(SIZE)
    summary = program.finish().summary()
    assert (summary["pool_hits"], summary["live_bytes"]) == (0, 2 * SIZE)
    assert "sticky" in summary["pool_off_reason"]


@pytest.mark.parametrize(
    "function",
    [
        "cuEventCreate",
        "cuCtxRecordEvent",
        "cuEventSynchronize",
        "cuStreamWaitEvent",
        "cuMemsetD8Async",
        "cuEventRecord",
        "cuThreadExchangeStreamCaptureMode",
    ],
)
def test_when_a_call_of_ours_fails_the_driver_frees(start, function):
    program = start()
    block = program.alloc(SIZE)
    program.fail_next(function, UNKNOWN_ERROR)
    assert really_frees(program, block)
    assert program.held() == (0, 0, 0)
    assert reuses(program)


@pytest.mark.parametrize("function", ["cuEventCreate", "cuEventRecord", "cuEventElapsedTime"])
def test_errors_of_the_timer_never_reach_the_program(start, function):
    program = start()
    block = program.alloc(SIZE)
    program.fail_all(function, UNKNOWN_ERROR)
    program.cuMemsetD8_v2(block, 1, SIZE)
    program.cuCtxSynchronize()
    summary = program.finish().summary()
    assert (summary["operation_count"], summary["untimed_count"]) == (1, 1)


def test_without_streams_of_ours_nothing_is_reused(start):
    program = start(VPSIM_FAIL="cuStreamCreate")
    assert not reuses(program)
    assert "streams" in reason(program)


def test_idle_blocks_go_before_our_streams_are_made_to_wait(start):
    program = start(VPSIM_MODEL="256M")
    program.free(program.alloc(100 * MIB))
    stream = program.stream()
    with program.gate(stream):
        program.cuCtxWaitEvent(program.use(0), program.mark(stream))
        program.alloc(200 * MIB)
    assert "cuCtxWaitEvent" in reason(program)


def test_a_reset_that_we_did_not_see_is_noticed_at_the_next_miss(start):
    program = start()
    program.alloc(SIZE)
    program.alloc(SIZE)
    program.call("!cuDevicePrimaryCtxReset_v2", 0)
    program.call("!cuDevicePrimaryCtxRetain", OUT, 0)
    program.alloc(KIB)
    assert program.held() == (KIB, KIB, 0)
    assert "reset out of our sight" in reason(program)


def test_a_refused_free_changes_no_figure(start):
    program = start(VRAMPOOL_POOL="off")
    block = program.alloc(SIZE)
    program.fail_next("cuMemFree_v2", UNKNOWN_ERROR)
    assert program.status("cuMemFree_v2", block) == UNKNOWN_ERROR
    assert program.held() == (SIZE, SIZE, 0)


def test_a_block_that_the_driver_will_not_take_back_stays_owned(start):
    program = start()
    program.free(program.alloc(SIZE))
    program.fail_next("cuMemFreeAsync", UNKNOWN_ERROR)
    assert program.status("cuMemAlloc_v2", OUT, 2**40) == OUT_OF_MEMORY
    assert program.held() == (0, SIZE, 0)
    assert "refused" in reason(program)


def test_a_range_that_was_offered_as_a_dma_buf_is_really_freed(start):
    program = start()
    block = program.alloc(SIZE)
    program.status("cuMemGetHandleForAddressRange", OUT, block, SIZE, 1, 0)
    assert really_frees(program, block)


def test_several_contexts_stop_reuse_while_they_last(start):
    program = start()
    program.free(program.alloc(SIZE))
    second = program.new_context()
    assert "several contexts" in reason(program)
    assert not reuses(program)
    wait_for(lambda: program.simulator_count().owned_bytes == 0, "the idle block to go back")
    program.cuCtxDestroy_v2(second)
    assert (reuses(program), reason(program)) == (True, None)
    assert "several contexts" in program.finish().summary()["pool_off_reason"]


def test_a_capture_pauses_reuse(start):
    program = start()
    stream = program.stream()
    program.cuStreamBeginCapture_v2(stream, CAPTURE_RELAXED)
    assert "capture" in reason(program)
    assert not reuses(program)
    program.cuStreamEndCapture(stream, OUT)
    assert (reuses(program), reason(program)) == (True, None)


@pytest.mark.parametrize("how", ["refused", "broken", "stream ended", "context ended"])
def test_reuse_returns_after_a_capture_that_went_wrong(start, how):
    program = start()
    stream = program.stream()
    if how == "refused":
        program.fail_next("cuStreamBeginCapture_v2", UNKNOWN_ERROR)
    program.status("cuStreamBeginCapture_v2", stream, CAPTURE_RELAXED)
    if how == "broken":
        program.status("cuCtxSynchronize")
        assert program.status("cuStreamEndCapture", stream, OUT) != SUCCESS
    if how == "stream ended":
        program.cuStreamDestroy_v2(stream)
    if how == "context ended":
        program.end_primary(0)
        program.use(0)
    assert reuses(program)


def test_a_capture_that_begins_during_a_frees_wait_survives_it(start):
    program = start(VPSIM_DEVICES=2)
    owner = program.use(0)
    program.use(1)
    program.cuCtxEnablePeerAccess(owner, 0)  # with a peer, the clear follows the wait
    waiter = program.second_thread()
    waiter.cuCtxSetCurrent(program.use(0))
    block, stream = program.alloc(SIZE), program.stream()
    # The clearing fails, so that the driver has to free the block after all.
    waiter.fail_next("cuMemsetD8Async", UNKNOWN_ERROR)
    with program.gate(program.stream()):
        program.start_free(waiter, block)
        program.cuStreamBeginCapture_v2(stream, CAPTURE_GLOBAL)
    assert waiter.receive()[0] % 2**32 == SUCCESS
    program.cuStreamEndCapture(stream, OUT)
    assert program.driver_calls("cuMemFree_v2") == 1


@pytest.mark.parametrize("function", ["cuCtxSetFlags", "cuDevicePrimaryCtxSetFlags_v2"])
def test_the_sync_memops_flag_stops_reuse(start, function):
    program = start()
    program.call(function, *[0] * ("Primary" in function), SYNC_MEMOPS_FLAG)
    assert not reuses(program)
    assert "SYNC_MEMOPS" in reason(program)


@pytest.mark.parametrize("when", ["first", "later"])
def test_ucx_stops_reuse(build, sandbox, launch, when):
    ucm = shutil.copy(
        build.program("runtime/alloc/libnewer_driver.so"), sandbox.folder / "libucm.so.0"
    )
    program = launch(LD_PRELOAD=build.preload(build.library, *[ucm] * (when == "first"))).begin()
    if when == "later":
        assert reuses(program)
        assert program.ask("dlopen", str(ucm), 1)
    assert not reuses(program)
    assert "UCX" in reason(program)


def test_a_free_waits_once_though_an_old_block_is_due(start):
    program = start(VRAMPOOL_DECAY="100ms")
    waiter = program.second_thread()
    waiter.cuCtxSetCurrent(program.use(0))
    block, later = program.alloc(SIZE), ExitStack()
    program.free(program.alloc(2 * SIZE))
    with later:
        with program.gate(program.stream()):
            time.sleep(0.15)
            program.start_free(waiter, block)
            later.enter_context(program.gate(program.stream()))
        assert waiter.receive()[0] % 2**32 == SUCCESS


def test_a_retain_right_after_the_last_release_finds_no_old_block(build, start):
    slow = build.program("runtime/alloc/libslow_free.so")
    program = start(LD_PRELOAD=build.preload(build.library, slow))
    releaser = program.second_thread()
    program.free(program.alloc(SIZE))
    releaser.send("cuDevicePrimaryCtxRelease_v2", 0)
    wait_for(lambda: program.ask("peek", program.ask("find", "releases_done")), "the release")
    program.cuCtxSetCurrent(program.cuDevicePrimaryCtxRetain(OUT, 0))
    releaser.receive()
    program.cuMemsetD8_v2(program.alloc(SIZE), 1, SIZE)
    assert program.held() == (SIZE, SIZE, 0)


def test_the_pool_itself_waits_for_a_peer(start):
    program = start(VPSIM_DEVICES=2)
    freer, block, owner = program.second_thread(), program.alloc(SIZE), program.use(0)
    program.use(1)
    program.cuCtxEnablePeerAccess(owner, 0)
    with program.gate(program.stream()):
        freer.send("cuMemFree_v2", block)
        calls = ("cuEventSynchronize", "cuMemFree_v2")
        wait_for(lambda: any(map(program.driver_calls, calls)), "the free to start waiting")
        assert program.look().last["live_bytes"] == SIZE
    freer.receive()
    assert program.held() == (0, SIZE, SIZE)


def peer_by_copy(program, block):
    program.cuMemcpyAsync(block, program.alloc(KIB), KIB, 0)


def peer_by_reverse_access(program, block):
    other = program.use(1)
    program.use(0)
    program.cuCtxEnablePeerAccess(other, 0)
    program.use(1)


def peer_by_graph(program, block):
    stream, spin = program.stream(), program.kernel("vp_spin")
    program.cuStreamBeginCapture_v2(stream, CAPTURE_GLOBAL)
    program.launch(spin, stream, 1)
    graph = program.cuStreamEndCapture(stream, OUT)
    program.cuGraphLaunch(program.cuGraphInstantiateWithFlags(OUT, graph, 0), stream)


@pytest.mark.parametrize("make_peers", [None, peer_by_copy, peer_by_reverse_access, peer_by_graph])
def test_the_driver_frees_while_a_device_that_is_a_peer_of_the_owner_is_busy(start, make_peers):
    program = start(VPSIM_DEVICES=2)
    freer = program.second_thread()
    first, second = program.alloc(SIZE), program.alloc(SIZE)
    program.use(1)
    if make_peers:
        make_peers(program, first)
    with program.gate(program.stream()):
        freer.send("cuMemFree_v2", first)
        if make_peers:
            wait_for(lambda: program.driver_calls("cuMemFree_v2"), "the driver's free")
        else:
            freer.receive()
    if make_peers:
        freer.receive()
    program.cuCtxSynchronize()
    assert not really_frees(program, second)
    assert program.driver_calls("cuMemFree_v2") == bool(make_peers)


def test_a_free_that_we_did_not_see_stops_reuse(start):
    program = start()
    block = program.alloc(SIZE)
    program.call("!cuMemFree_v2", block)
    assert program.alloc(SIZE) == block
    assert program.held() == (SIZE, SIZE, 0)
    assert "freed out of our sight" in reason(program)


def test_a_context_that_we_did_not_see_made_gets_no_reuse(launch):
    program = launch()
    program.cuInit(0)
    program.cuCtxSetCurrent(program.call("!cuDevicePrimaryCtxRetain", OUT, 0))
    assert not reuses(program)
    assert "context was made out of our sight" in reason(program)
    program.use(0)
    assert reuses(program)


HAZARDOUS = [
    "cuMemFree_v9",
    "cuMemFreeMany",
    "cuIpcGetMemHandle_v9",
    "cuNoveltyBindMem",
    "cuStreamBeginCaptureAnew",
    "cuLaunchKernel_v9",
    "cuNoveltyAsync",
]
HARMLESS = "cuNovelty_v2 cuModuleLoadData_v9 cuGraphAddNode_v9 cuEventQuery_v9 cuFileReadAsync"


@pytest.mark.parametrize("name", ["cuMemRelease", "cuModuleLoad"])
def test_an_answer_that_is_no_export_is_judged_by_the_name_asked_for(build, start, name):
    newer = build.program("runtime/alloc/libnewer_driver.so")
    program = start(LD_PRELOAD=build.preload(build.library, newer))
    assert program.cuGetProcAddress(name, OUT, 99000, 0)
    assert reuses(program) == (name == "cuModuleLoad")


@pytest.mark.parametrize("route", ["dlsym", "cuGetProcAddress"])
@pytest.mark.parametrize("names", [*HAZARDOUS, HARMLESS])
def test_only_an_unknown_call_that_could_free_export_capture_or_submit_stops_reuse(
    build, start, route, names
):
    newer = build.program("runtime/alloc/libnewer_driver.so")
    program = start(LD_PRELOAD=build.preload(build.library, newer))
    for name in names.split():
        if route == "dlsym":
            assert program.ask("find", name)
        else:
            assert program.cuGetProcAddress(name.split("_")[0], OUT, 99000, 0)
    assert reuses(program) == (names == HARMLESS)
