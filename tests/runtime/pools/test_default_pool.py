"""The default pool never starves a program, and never makes it wait where the driver would not."""

import os
from contextlib import ExitStack, contextmanager

import pytest

from harness import KIB, MIB
from scripted import CAPTURE_RELAXED, OUT, OUT_OF_MEMORY, SUCCESS
from watch import wait_for

STEPS = 1500
# Making a stream waits for the device here, as it can on a GPU.
TIGHT_CARDS = {
    "VPSIM_MODEL": "256M",
    "VPSIM_DEVICES": 2,
    "VPSIM_CODE_BYTES": "2M",
    "VPSIM_BLOCKING": "cuStreamCreate,cuStreamCreateWithPriority",
}
CANNOT_GIVE_BACK = {
    "old driver": {"VPSIM_DRIVER_VERSION": 12040},
    "no stream-ordered frees": {"VPSIM_POOLS": "off"},
    "one connection": {"CUDA_DEVICE_MAX_CONNECTIONS": 1},
}
MACHINES = {"plain": {}, "short decay": {"VRAMPOOL_DECAY": "2ms"}} | CANNOT_GIVE_BACK
SEEDS = {"plain": range(16), "short decay": range(16, 24)}


@pytest.mark.parametrize("machine", MACHINES)
def test_random_calls_fit_and_return_as_on_the_bare_driver(build, sandbox, machine):
    settings = TIGHT_CARDS | MACHINES[machine] | {"VRAMPOOL_VERBOSITY": "quiet"}
    refusals = 0
    for seed in SEEDS.get(machine, range(24, 27)):
        argv = [build.program("runtime/pools/random_calls"), seed, STEPS]
        bare = sandbox.run(*argv, preload=False, **settings).stdout.splitlines()
        ours = sandbox.run(*argv, status=None, **settings)
        assert ours.stdout.splitlines() == bare, f"seed {seed}"
        assert (ours.returncode, ours.stderr) == (0, ""), f"seed {seed}"
        assert "a block was overwritten" not in bare and "a kernel waits" in bare
        refusals += sum("OUT_OF_MEMORY" in line for line in bare)
    hits = sum(summary["pool_hits"] for log in sandbox.logs() for summary in log.of("summary"))
    assert refusals > 50
    if machine != "short decay":  # where the count depends on the machine's speed
        assert hits == 0 if machine in CANNOT_GIVE_BACK else hits > 50


def warm(program, size, rounds=4):
    for _ in range(rounds):
        program.free(program.alloc(size))


@pytest.mark.parametrize("fill", ["auto", "zero", "none"])
def test_a_warm_pair_waits_once_with_or_without_the_clear(start, fill):
    program = start(VRAMPOOL_FILL=fill)
    spin, stream = program.kernel("vp_spin"), program.stream()

    def counts():
        return program.ask("vpsim_waits"), program.driver_calls("cuMemAlloc_v2")

    for size in (4 * KIB, 8 * MIB):
        warm(program, size)
        for is_busy in (False, True):
            waits, allocations = counts()
            block = program.alloc(size)
            assert counts() == (waits, allocations)
            if is_busy:
                program.launch(spin, stream, 1_000_000)
            program.free(block)
            assert counts() == (waits + 1, allocations)
            program.cuStreamQuery(stream)


def test_a_block_is_kept_only_once_its_size_has_been_asked_for_again(start):
    program = start()
    for size in (8 * MIB, 16 * MIB, 4 * KIB):
        program.free(program.alloc(size))
    assert program.held() == (0, 0, 0)
    warm(program, 8 * MIB)
    assert program.held() == (0, 8 * MIB, 8 * MIB)


def test_a_request_gets_a_block_of_its_own_rounded_size(start):
    program = start()
    warm(program, 8 * MIB)
    program.alloc(6 * MIB)
    assert program.held() == (6 * MIB, 14 * MIB, 8 * MIB)


def test_idle_blocks_go_back_before_a_capture_begins(start):
    program = start()
    stream = program.stream()
    warm(program, 8 * MIB)
    program.cuStreamBeginCapture_v2(stream, 0)
    assert program.simulator_count().owned_bytes == 0
    program.cuStreamEndCapture(stream, OUT)


@contextmanager
def a_warm_free_waiting(program):
    freer = program.second_thread()
    freer.cuCtxSetCurrent(program.cuCtxGetCurrent(OUT))
    warm(program, 8 * MIB)
    block = program.alloc(8 * MIB)
    with program.gate(program.stream()):
        program.start_free(freer, block)
        yield
    assert freer.receive()[0] % 2**32 == SUCCESS


@pytest.mark.parametrize("function", ["cuModuleLoadData", "cuLaunchKernel"])
def test_a_block_that_turns_idle_during_a_capture_goes_back_for_a_call_outside_it(start, function):
    program = start()
    captured, other, spin = program.stream(), program.stream(), program.kernel("vp_spin")
    with a_warm_free_waiting(program):
        program.cuStreamBeginCapture_v2(captured, CAPTURE_RELAXED)
    program.fail_next(function, OUT_OF_MEMORY)
    if function == "cuLaunchKernel":
        program.launch(spin, other, 1)
    else:
        program.cuModuleLoadData(OUT, program.ask("image"))
    assert program.simulator_count().owned_bytes == 0
    program.cuStreamEndCapture(captured, OUT)


def skip_if_dlopen_is_wrapped(build):
    if build.sanitizer_runtime:
        pytest.skip("the sanitizer's own dlopen wrapper refuses RTLD_DEEPBIND")


def test_a_block_that_turns_idle_after_a_deep_bound_library_has_come_goes_back(build, start):
    skip_if_dlopen_is_wrapped(build)
    program = start()
    program.end_primary(0)
    program.new_context()
    with a_warm_free_waiting(program):
        assert program.ask("dlopen", "libm.so.6", os.RTLD_NOW | os.RTLD_DEEPBIND)
    assert program.simulator_count().owned_bytes == 0


def with_slow_releases(build, start, **settings):
    slow = build.program("runtime/alloc/libslow_free.so")
    return start(LD_PRELOAD=build.preload(build.library, slow), **settings)


def test_a_library_below_us_may_open_a_deep_bound_one_during_a_release(build, start):
    skip_if_dlopen_is_wrapped(build)
    program = with_slow_releases(build, start)
    warm(program, 8 * MIB)
    program.ask("poke", program.ask("find", "opens_deep"), 1)
    program.call("vrampool_trim", 0)
    assert program.held() == (0, 0, 0)


def test_a_release_under_way_does_not_get_behind_the_wait_of_a_whole_context(build, start):
    program = with_slow_releases(build, start, VRAMPOOL_DECAY="100ms")
    stream, begun = program.stream(), program.ask("find", "frees_begun")
    wait_for(
        lambda: warm(program, 8 * MIB) or program.simulator_count().owned_bytes, "a kept block"
    )
    with program.gate(stream):
        event = program.mark(stream)
        wait_for(lambda: program.ask("peek", begun), "the release")
        program.cuCtxWaitEvent(program.use(0), event)
        wait_for(lambda: program.simulator_count().owned_bytes == 0, "the block to go back")


def test_a_free_under_way_does_not_get_behind_the_wait_of_a_whole_context(start):
    program = start()
    context, stream = program.use(0), program.stream()
    with ExitStack() as later:
        with a_warm_free_waiting(program):
            later.enter_context(program.gate(stream))
            program.cuCtxWaitEvent(context, program.mark(stream))
        program.alloc(MIB)
        program.cuCtxWaitEvent(context, program.mark(stream))
    wait_for(lambda: program.simulator_count().owned_bytes <= 2 * MIB, "the block to go back")


@pytest.mark.parametrize("machine", CANNOT_GIVE_BACK)
def test_nothing_is_kept_where_it_could_not_go_back_without_a_wait(start, machine):
    program = start(**CANNOT_GIVE_BACK[machine])
    warm(program, 8 * MIB)
    assert program.held() == (0, 0, 0)
