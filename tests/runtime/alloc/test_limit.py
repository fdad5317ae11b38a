"""VRAMPOOL_LIMIT. test_racing_threads.py has it under contention."""

import struct

import pytest

from harness import GIB, MIB
from scripted import (
    CAPTURE_GLOBAL,
    FLOAT,
    OUT,
    OUT_OF_MEMORY,
    SUCCESS,
    allocation_properties,
    float_array,
    pool_properties,
)
from watch import KEEPING, pick

ALLOCATION_NODE = 10
GAUGES = [f"{name}_bytes" for name in ["live", "owned", "mapped", "cached"]]


def solid(mib):
    return struct.pack("3Q3I", 1024, 256, mib, FLOAT, 1, 0)


def in_a_capture(program, mib):
    stream = program.stream()
    program.cuStreamBeginCapture_v2(stream, CAPTURE_GLOBAL)
    status = program.status("cuMemAllocAsync", OUT, mib * MIB, stream)
    program.cuStreamEndCapture(stream, OUT)
    return status


def as_a_node(name, *no_edges):
    def add(program, mib):
        asked = pool_properties(0) + struct.pack("4Q", 0, 0, mib * MIB, 0)
        if name != "cuGraphAddMemAllocNode":
            asked = struct.pack("I12x240s", ALLOCATION_NODE, asked)
        return program.status(name, OUT, program.cuGraphCreate(OUT, 0), 0, *no_edges, 0, asked)

    return add


ROUTES = {
    "block": lambda p, n: p.status("cuMemAlloc_v2", OUT, n * MIB),
    "pitched": lambda p, n: p.status("cuMemAllocPitch_v2", OUT, OUT, 1000, n * 1024, 4),
    "handle": lambda p, n: p.status("cuMemCreate", OUT, n * MIB, allocation_properties(), 0),
    "array": lambda p, n: p.status("cuArrayCreate_v2", OUT, float_array(1024, n * 256)),
    "3D array": lambda p, n: p.status("cuArray3DCreate_v2", OUT, solid(n)),
    "mipmap": lambda p, n: p.status("cuMipmappedArrayCreate", OUT, solid(n), 1),
    "default pool": lambda p, n: p.status("cuMemAllocAsync", OUT, n * MIB, 0),
    "own pool": lambda p, n: p.status(
        "cuMemAllocFromPoolAsync_ptsz", OUT, n * MIB, p.keeping_pool(), 0
    ),
    "graph": in_a_capture,
    "allocation node": as_a_node("cuGraphAddMemAllocNode"),
    "any node": as_a_node("cuGraphAddNode"),
    "any node with edges": as_a_node("cuGraphAddNode_v2", 0),
}


@pytest.mark.parametrize("route", ROUTES)
def test_each_route_is_refused_just_past_the_limit_and_gets_idle_memory(start, route):
    program = start(VRAMPOOL_LIMIT="100M", **KEEPING)
    program.alloc(36 * MIB)
    if route != "graph":  # a capture begins by releasing idle blocks
        program.free(program.alloc(50 * MIB))
    before = pick(program.look().last, *GAUGES)
    assert ROUTES[route](program, 66) == OUT_OF_MEMORY
    assert pick(program.look().last, *GAUGES) == before
    assert ROUTES[route](program, 64) == SUCCESS
    assert program.held() == (100 * MIB, 100 * MIB, 0)
    assert program.simulator_count().peak_owned_bytes == 100 * MIB
    (oom,) = program.finish().of("oom")
    assert pick(oom, "cause", *GAUGES) == ("limit", *before)


def test_only_as_much_idle_memory_goes_back_as_is_needed(start):
    program = start(VRAMPOOL_LIMIT="100M", **KEEPING)
    for block in [program.alloc(10 * MIB) for _ in range(10)]:
        program.free(block)
    program.alloc(30 * MIB)
    assert program.held() == (30 * MIB, 100 * MIB, 70 * MIB)


def test_the_drivers_idle_reserve_goes_back_too(start):
    program = start(VRAMPOOL_LIMIT="100M")
    program.cuMemFreeAsync(
        program.cuMemAllocFromPoolAsync(OUT, 90 * MIB, program.keeping_pool(), 0), 0
    )
    program.cuCtxSynchronize()
    program.alloc(100 * MIB)


def test_no_larger_block_takes_the_programs_room(start):
    program = start(VRAMPOOL_LIMIT="100M", **KEEPING)
    program.free(program.alloc(60 * MIB))
    program.alloc(40 * MIB)
    program.alloc(60 * MIB)


def test_a_driver_pool_overshoots_by_one_step_at_most(start):
    program, count = start(VRAMPOOL_LIMIT="100M"), 0
    while program.status("cuMemAllocAsync", OUT, MIB + 1, 0) == SUCCESS:
        count += 1
    assert (count, program.simulator_count().peak_owned_bytes) == (50, 128 * MIB)


def test_a_free_that_still_waits_makes_no_room(start):
    program = start(VRAMPOOL_LIMIT="100M", VRAMPOOL_POOL="off")
    block, other = program.alloc(60 * MIB), program.second_thread()
    with program.gate(program.stream()):
        other.send("cuMemFree_v2", block)
        while not program.driver_calls("cuMemFree_v2"):
            pass
        assert program.status("cuMemAlloc_v2", OUT, 60 * MIB) == OUT_OF_MEMORY
    assert other.receive() == [SUCCESS]
    program.alloc(100 * MIB)


def test_the_card_looks_that_size(launch):
    program = launch(VPSIM_MODEL="8G", VPSIM_DEVICES=3, VRAMPOOL_LIMIT="0=1G, 1 = 50%", **KEEPING)
    program.cuInit(0)
    sizes = [program.cuDeviceTotalMem_v2(OUT, device) for device in range(3)]
    assert sizes == [GIB, 4 * GIB, 8 * GIB]
    assert program.thread_count() == launch(preload=False).begin().thread_count()
    program.use(0)
    program.alloc(100 * MIB)
    program.free(program.alloc(50 * MIB))
    assert program.cuMemGetInfo_v2(OUT, OUT) == [GIB - 100 * MIB, GIB]
    assert pick(program.finish().of("device")[0], "total_bytes", "limit_bytes") == (8 * GIB, GIB)


def test_a_card_that_is_fuller_than_the_limit_shows_it_and_refuses_for_itself(start):
    program = start(VPSIM_MODEL="1G", VRAMPOOL_LIMIT="512M")
    start(VPSIM_MODEL="1G", preload=False).alloc(900 * MIB)
    assert program.cuMemGetInfo_v2(OUT, OUT) == [124 * MIB, 512 * MIB]
    assert program.status("cuMemAlloc_v2", OUT, 500 * MIB) == OUT_OF_MEMORY
    program.alloc(124 * MIB)
    assert [oom["cause"] for oom in program.finish().of("oom")] == ["device"]


@pytest.mark.parametrize("size", [2**63, 2**64 - 1])
def test_a_size_that_wraps_is_refused(start, size):
    program = start(VRAMPOOL_LIMIT="100M")
    assert program.status("cuMemAlloc_v2", OUT, size) == OUT_OF_MEMORY
    assert program.status("cuMemAllocPitch_v2", OUT, OUT, size, size, 4) == OUT_OF_MEMORY


SPELLINGS = [
    "8G",
    "8g",
    "8GB",
    "8Gi",
    "8 GiB",
    "8192M",
    "8.0G",
    " 8589934592 ",
    "12.5%",
    "0=8G,1=1%",
]


@pytest.mark.parametrize("value", SPELLINGS)
def test_every_spelling_gives_the_same_limit_in_a_german_locale(start, german, value):
    program = start(VPSIM_MODEL="64G", VRAMPOOL_LIMIT=value, **german)
    assert chr(program.ask("radix")) == ","
    assert program.cuDeviceTotalMem_v2(OUT, 0) == 8 * GIB
    assert program.stderr() == ""
    limit = program.finish().records[0]["settings"]["limit"]
    assert limit in (8 * GIB, "12.5%", {"0": 8 * GIB, "1": "1%"})


BAD = ["-1", "0,25G", "256X", "150%", "99999999999999999999G", "0", "0.5", "0=1G,0=2G", "64=1G"]


@pytest.mark.parametrize("value", [*BAD, "0=1G,", "1G,1=2G", "=1G", "0=", "1k=1G"])
def test_a_bad_limit_gets_one_message_and_limits_nothing(build, sandbox, start, value):
    program = start(VPSIM_MODEL="64G", VRAMPOOL_LIMIT=value, VRAMPOOL_VERBOSITY="quiet")
    assert program.cuDeviceTotalMem_v2(OUT, 0) == 64 * GIB
    refusal = sandbox.run(
        build.command, "run", "true", VRAMPOOL_LIMIT=value, preload=False, status=2
    )
    (warning,) = program.stderr().splitlines()
    for message in (warning, refusal.stderr):
        assert f'VRAMPOOL_LIMIT="{value}"' in message
        assert all(form in message for form in ("8G", "50%", "0=8G,1=50%"))


def test_a_request_that_a_pools_reserve_serves_takes_no_second_room(start):
    program = start(VRAMPOOL_LIMIT="128M")
    pool, other = program.keeping_pool(), program.second_thread()
    other.cuCtxSetCurrent(program.use(0))
    program.cuMemFreeAsync(program.cuMemAllocFromPoolAsync(OUT, 64 * MIB, pool, 0), 0)
    for _ in range(300):
        other.send("cuMemAllocFromPoolAsync", OUT, 64 * MIB, pool, 0)
        program.cuMemRelease(program.create(32 * MIB))
        other.cuMemFreeAsync(other.receive()[1], 0)
