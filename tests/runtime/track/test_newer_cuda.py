"""What CUDA 13.1 to 13.5 add: locality domains, logical endpoints and more ways to submit."""

import select
import struct

import pytest

from harness import MIB
from scripted import (
    ON_DEVICE,
    OUT,
    OUT_OF_MEMORY,
    PINNED,
    allocation_properties,
    pool_properties,
    words,
)
from watch import pick

SIZE = 4 * MIB
IN_DOMAIN = 6
SECOND_DOMAIN_OF_DEVICE_1 = 1 | 1 << 8


@pytest.fixture
def newer(start):
    return lambda **settings: start(VPSIM_DRIVER_VERSION=13050, VPSIM_DEVICES=2, **settings)


def create_in_domain(program, size):
    where = allocation_properties(SECOND_DOMAIN_OF_DEVICE_1, IN_DOMAIN)
    return program.attempt("cuMemCreate", OUT, size, where, 0)


def allocate_from_new_pool(program, size):
    pool = program.cuMemPoolCreate(OUT, pool_properties(SECOND_DOMAIN_OF_DEVICE_1, IN_DOMAIN))
    return program.attempt("cuMemAllocFromPoolAsync", OUT, size, pool, 0)


def allocate_from_default_pool(program, size):
    where = struct.pack("2I", IN_DOMAIN, SECOND_DOMAIN_OF_DEVICE_1)
    pool = program.cuMemGetDefaultMemPool(OUT, where, PINNED)
    return program.attempt("cuMemAllocFromPoolAsync", OUT, size, pool, 0)


def add_allocation_node(program, size):
    allocation = 10
    node = struct.pack("4I", allocation, 0, 0, 0)
    node += pool_properties(SECOND_DOMAIN_OF_DEVICE_1, IN_DOMAIN) + words(0, 0, size)
    add_node = program.look_up("cuGraphAddNode", 13040)
    return program.attempt(
        add_node, OUT, program.cuGraphCreate(OUT, 0), 0, 0, 0, node.ljust(256, b"\0")
    )


@pytest.mark.parametrize(
    "take",
    [create_in_domain, allocate_from_new_pool, allocate_from_default_pool, add_allocation_node],
)
def test_a_locality_domain_is_charged_to_its_device_and_its_limit(newer, take):
    program = newer(VRAMPOOL_LIMIT="100M")
    assert take(program, 64 * MIB)[0] == 0
    assert program.held(1) == (64 * MIB, 64 * MIB, 0)
    assert take(program, 64 * MIB)[0] == OUT_OF_MEMORY
    assert pick(program.look(0).last, "owned_bytes", "pinned_host_bytes") == (0, 0)


def test_a_retained_handle_stays_in_its_domain(newer):
    program = newer(VRAMPOOL_RETAIN="64M")
    program.use(1)
    program.cuMemRelease(create_in_domain(program, SIZE)[1])
    program.create(SIZE, device=1)
    assert program.held(1) == (SIZE, 2 * SIZE, SIZE)
    create_in_domain(program, SIZE)
    assert program.held(1) == (2 * SIZE, 2 * SIZE, 0)


def test_an_unknown_kind_of_location_is_not_taken_for_the_host(build, start):
    future = build.program("runtime/track/libfuture_location.so")
    program = start(LD_PRELOAD=build.preload(build.library, future))
    handle = program.create(SIZE, location=77)
    assert pick(program.look().last, "owned_bytes", "pinned_host_bytes") == (0, 0)
    program.cuMemUnmap(program.map(handle, SIZE), SIZE)
    program.cuMemRelease(handle)
    assert program.held() == (0, 0, 0)


@pytest.mark.parametrize("end", ["unbind", "destroy"])
@pytest.mark.parametrize("by", ["handle", "address"])
def test_memory_bound_to_an_endpoint_lives_on_and_is_never_kept(newer, by, end):
    program = newer(VRAMPOOL_RETAIN="64M")
    program.cuLogicalEndpointIdReserve(OUT, 1)
    endpoint, unicast = program.cuLogicalEndpointIdReserve(OUT, 1), 1
    program.cuLogicalEndpointCreate(endpoint, struct.pack("2IQ2I", unicast, 0, SIZE, 0, 0))
    assert program.cuLogicalEndpointQuery(endpoint, 1, OUT)
    handle = program.create(SIZE)
    address = program.map(handle, SIZE)
    if by == "handle":
        program.cuLogicalEndpointBindMem(endpoint, 0, 0, handle, 0, SIZE, 0)
    else:
        program.cuLogicalEndpointBindAddr(endpoint, 0, 0, address, SIZE, 0)
    program.cuMemUnmap(address, SIZE)
    program.cuMemRelease(handle)
    assert program.held() == (SIZE, SIZE, 0)
    if end == "unbind":
        program.cuLogicalEndpointUnbind(endpoint, 0, 0, SIZE)
    else:
        program.cuLogicalEndpointDestroy(endpoint)
    assert program.held() == (0, 0, 0)


def test_a_prefetch_waits_out_a_sleep(newer):
    program = newer(VRAMPOOL_POOL="vmm")
    program.alloc(SIZE)
    managed, stream = program.cuMemAllocManaged(OUT, SIZE, 1), program.stream()
    waiter = program.second_thread()
    program.call("vrampool_sleep")
    waiter.send("cuMemPrefetchAsync_v2", managed, SIZE, ON_DEVICE, 0, stream)
    assert select.select([waiter.channel], [], [], 0.2)[0] == []
    program.call("vrampool_wake")
    assert waiter.receive()[0] % 2**32 == 0
