"""Memory that is counted and never pooled, one kind at a time."""

import struct

import pytest

from harness import MIB
from scripted import (
    CAPTURE_GLOBAL,
    FLOAT,
    INVALID_VALUE,
    MANAGED,
    NOWHERE,
    ON_DEVICE,
    ON_HOST,
    ON_NODE,
    OUT,
    PINNED,
    float_array,
    pool_properties,
)
from watch import pick

GAUGES = [f"{name}_bytes" for name in ["live", "owned", "mapped", "driver_idle"]]


def gauges(program, device=0):
    sample = program.look(device).last
    assert pick(sample, "owned_bytes", "mapped_bytes") == program.simulator_count(device)[:2]
    return tuple(value / MIB for value in pick(sample, *GAUGES))


def test_a_pools_reserve_is_owned_until_a_wait_releases_it(start):
    program = start()
    stream = program.stream()
    block = program.cuMemAllocAsync(OUT, 4 * MIB, stream)
    assert gauges(program) == (4, 32, 32, 28)
    program.cuMemFreeAsync(block, stream)
    assert gauges(program) == (0, 32, 32, 32)
    program.cuStreamSynchronize(stream)
    assert gauges(program) == (0, 0, 0, 0)
    summary = program.finish().summary()
    assert pick(summary, "alloc_count", "free_count", "additional_owned_bytes") == (1, 1, 32 * MIB)


def test_a_reserve_that_shrank_unseen_adds_nothing_to_the_peak(start):
    program = start(VRAMPOOL_INTERVAL="1h")
    program.cuMemFreeAsync(program.cuMemAllocAsync(OUT, 60 * MIB, 0), 0)
    program.cuCtxSynchronize()
    program.alloc(50 * MIB)
    assert program.finish().summary()["peak_owned_bytes"] == 64 * MIB


def test_a_pool_is_charged_to_its_own_device_and_outlives_contexts_and_its_handle(start):
    program = start(VPSIM_DEVICES=2)
    pool = program.keeping_pool(device=1)
    block = program.cuMemAllocFromPoolAsync(OUT, 40 * MIB, pool, program.stream())
    program.cuMemPoolDestroy(pool)
    program.end_primary(0)
    assert (gauges(program, 0), gauges(program, 1)) == ((0, 0, 0, 0), (40, 64, 64, 24))
    program.use(0)
    program.free(block)
    assert gauges(program, 1) == (0, 0, 0, 0)


@pytest.mark.parametrize("route", ["cuMemPoolCreate", "cuMemGetDefaultMemPool", "cuMemGetMemPool"])
@pytest.mark.parametrize(
    ("location", "kind"),
    [(ON_HOST, PINNED), (ON_NODE, PINNED), (ON_DEVICE, MANAGED), (NOWHERE, MANAGED)],
)
def test_a_pool_off_the_card_is_charged_to_the_stream_and_not_limited(start, route, location, kind):
    program = start(VPSIM_DEVICES=2, VRAMPOOL_LIMIT="2M")
    program.use(1)
    if route == "cuMemPoolCreate":
        pool = program.cuMemPoolCreate(OUT, pool_properties(0, location, kind))
    else:
        pool = getattr(program, route)(OUT, struct.pack("2I", location, 0), kind)
    block = program.cuMemAllocFromPoolAsync(OUT, 5 * MIB, pool, program.stream())
    program.end_primary(1)

    def on_host():
        found = pick(program.look(1).last, "pinned_host_bytes", "managed_bytes")
        assert found == program.simulator_count(1)[-2:]
        return found

    assert on_host() == ((5 * MIB, 0) if kind == PINNED else (0, 5 * MIB))
    assert gauges(program, 0) == gauges(program, 1) == (0, 0, 0, 0)
    program.use(0)
    program.cuMemFreeAsync(block, 0)
    program.cuCtxSynchronize()
    assert on_host() == (0, 0)


def test_graph_memory_is_owned_until_it_is_trimmed(start):
    program = start()
    stream = program.stream()
    program.cuStreamBeginCapture_v2(stream, CAPTURE_GLOBAL)
    block = program.cuMemAllocAsync(OUT, 6 * MIB, stream)
    graph = program.cuStreamEndCapture(stream, OUT)
    program.cuGraphLaunch(program.cuGraphInstantiateWithFlags(OUT, graph, 0), stream)
    assert gauges(program) == (6, 32, 32, 26)
    program.free(block)
    assert gauges(program) == (0, 32, 32, 32)
    program.cuDeviceGraphMemTrim(0)
    assert gauges(program) == (0, 0, 0, 0)


@pytest.mark.parametrize(
    ("shape", "levels", "elements"),
    [
        ((8, 0, 0, 0), 99, 8 + 4 + 2 + 1),
        ((8, 2, 4, 0), 3, 64 + 8 + 2),
        ((8, 2, 4, 1), 3, 64 + 16 + 8),
    ],
    ids=["levels stop at one element", "solid", "layered"],
)
def test_a_mipmap_counts_each_level(start, shape, levels, elements):
    program = start()
    *sides, flags = shape
    program.cuMipmappedArrayCreate(OUT, struct.pack("3Q3I", *sides, FLOAT, 1, flags), levels)
    assert gauges(program)[0] * MIB == 4 * elements


def test_what_a_context_holds_ends_with_it_and_a_refused_free_changes_nothing(start):
    program = start()
    room = program.ask("room", 1000)
    program.cuMemHostRegister_v2(room, 1000, 0)
    program.create(2 * MIB, location=ON_HOST)
    frees = {
        "cuArrayDestroy": program.cuArrayCreate_v2(OUT, float_array(1024, 768)),
        "cuMemFree_v2": program.cuMemAllocManaged(OUT, 5000, 1),
        "cuMemFreeHost": program.pinned(300),
        "cuMemHostUnregister": room,
    }
    for name, key in frees.items():
        program.fail_next(name, INVALID_VALUE)
        assert program.status(name, key) == INVALID_VALUE
    assert program.status("cuMemFree_v2", frees["cuMemFreeHost"]) == INVALID_VALUE

    fields = ("live_bytes", "owned_bytes", "managed_bytes", "pinned_host_bytes", "free_count")
    assert pick(program.look().last, *fields) == (3 * MIB, 4 * MIB, 5000, 2 * MIB + 1300, 0)
    program.end_primary(0)
    assert pick(program.look().last, *fields) == (0, 0, 0, 2 * MIB, 0)


def test_many_pools_of_the_drivers_cost_no_more_each(start):
    program, questions = start(VRAMPOOL_INTERVAL="1h", VPSIM_MODEL="80G"), []
    for _ in range(400):
        pool = program.keeping_pool()
        before = program.driver_calls("cuMemPoolGetAttribute")
        program.cuMemFreeAsync(program.cuMemAllocFromPoolAsync(OUT, 512, pool, 0), 0)
        questions.append(program.driver_calls("cuMemPoolGetAttribute") - before)
    # The sampler asks every pool at its ticks, which some of these calls overlap.
    assert min(questions[-50:]) <= 12


def test_the_peak_is_true_when_many_pools_shrink_at_once(start):
    program = start(VRAMPOOL_INTERVAL="1h")
    pools = [program.cuMemPoolCreate(OUT, pool_properties(0)) for _ in range(150)]
    for block in [program.cuMemAllocFromPoolAsync(OUT, 512, pool, 0) for pool in pools]:
        program.cuMemFreeAsync(block, 0)
    program.cuCtxSynchronize()
    program.alloc(1024 * MIB)
    true_peak = program.simulator_count().peak_owned_bytes
    assert program.finish().summary()["peak_owned_bytes"] == true_peak
