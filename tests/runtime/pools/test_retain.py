"""VRAMPOOL_RETAIN: the program's released handles are kept, cleared and reused."""

import struct

import pytest
from test_racing_threads import churn

from harness import MIB
from random_program import DEVICES, RandomProgram
from scripted import (
    CAPTURE_GLOBAL,
    INVALID_VALUE,
    ON_DEVICE,
    ON_HOST,
    OUT,
    OUT_OF_MEMORY,
    PINNED,
    POSIX_DESCRIPTOR,
    allocation_properties,
)
from watch import KEEPING, pick, wait_for

SIZE = 4 * MIB
MARK = 0xC0FFEE
UNKNOWN = 999
BUFFER_ID = 7
LIVE, IDLE, GONE = (SIZE, SIZE, 0), (0, SIZE, SIZE), (0, 0, 0)


@pytest.fixture
def retain(start):
    return lambda **environment: start(**{"VRAMPOOL_RETAIN": "64M"} | environment)


def properties(exportable=POSIX_DESCRIPTOR, device=0, rdma=0, usage=0):
    return struct.pack("4I8x2BH4x", PINNED, exportable, ON_DEVICE, device, 0, rdma, usage)


def usable(program, handle):
    address = program.map(handle, SIZE)
    program.cuMemSetAccess(address, SIZE, struct.pack("3I", ON_DEVICE, 0, 3), 1)
    return address


def ends(program, handle):
    address = usable(program, handle)
    return [program.cuMemcpyDtoH_v2(OUT, address + offset, 4) for offset in (0, SIZE - 4)]


def leave_dirty(program):
    handle = program.create(SIZE)
    address = usable(program, handle)
    program.cuMemsetD32_v2(address, MARK, SIZE // 4)
    program.cuCtxSynchronize()
    program.cuMemUnmap(address, SIZE)
    program.cuMemRelease(handle)
    return handle


def test_a_reuse_is_a_hit_and_is_cleared(retain):
    program = retain(VRAMPOOL_FILL="none")
    leave_dirty(program)
    assert program.held() == IDLE
    handle = program.create(SIZE)
    span = program.look()
    assert span.totals("pool_hits", "additional_owned_bytes", "newly_mapped_bytes") == (1, 0, 0)
    assert (program.held(), program.simulator_count().mapped_bytes) == (LIVE, 0)
    assert ends(program, handle) == [0, 0]
    assert program.driver_calls("cuMemCreate") == 1
    summary = program.finish().summary()
    assert pick(summary, "alloc_count", "free_count", "driver_alloc_count") == (2, 1, 1)


@pytest.mark.parametrize(
    "environment", [{"VRAMPOOL_RETAIN": ""}, {"VRAMPOOL_RETAIN": "3M"}, {"VRAMPOOL_POOL": "off"}]
)
def test_settings_that_keep_nothing(retain, environment):
    program = retain(**environment)
    leave_dirty(program)
    assert program.held() == GONE


@pytest.mark.parametrize(
    "steps",
    [
        "unmap release",
        "release unmap",
        "retain release unmap release",
        "release retain unmap release",
        "release retain release unmap",
        "release retain retain release unmap release",
    ],
)
def test_it_is_idle_only_with_no_reference_and_no_mapping(retain, steps):
    program = retain()
    handle = program.create(SIZE)
    address = program.map(handle, SIZE)
    calls = {
        "unmap": ("cuMemUnmap", address, SIZE),
        "release": ("cuMemRelease", handle),
        "retain": ("cuMemRetainAllocationHandle", OUT, address),
    }
    for step in steps.split():
        assert program.held() == LIVE
        program.call(*calls[step])
    assert program.held() == IDLE
    program.call("vrampool_trim", 0)
    assert program.held() == GONE
    assert program.finish().summary()["free_count"] == 1


@pytest.mark.parametrize(
    ("size", "wanted"),
    [
        (SIZE // 2, properties()),
        (SIZE, properties(exportable=0)),
        (SIZE, properties(rdma=1)),
        (SIZE, properties(device=1)),
    ],
    ids=["size", "handle types", "flags", "device"],
)
def test_everything_must_match(retain, size, wanted):
    program = retain(VPSIM_DEVICES=2)
    leave_dirty(program)
    program.cuMemCreate(OUT, size, wanted, 0)
    assert program.status("cuMemCreate", OUT, SIZE, properties(), 1) == INVALID_VALUE
    assert program.status("cuMemCreate", 0, SIZE, properties(), 0) == INVALID_VALUE
    assert program.held()[2] == SIZE


def multicast(program):
    group = program.cuMulticastCreate(OUT, struct.pack("I4x3Q", 2, SIZE, 0, 0))
    for device in (0, 1):
        program.cuMulticastAddDevice(group, device)
    return group


def bind(program, function, *source):
    group = multicast(program)
    program.call(function, group, 0, *source, SIZE, 0)
    program.cuMulticastUnbind(group, 0, 0, SIZE)


def map_array(program, handle):
    map_operation = 1
    info = struct.pack("56x2IQ24x", map_operation, 0, handle)
    return program.status("cuMemMapArrayAsync", info, 1, 0)


# The simulator refuses dma-bufs and sparse arrays, but the attempt is what counts.
BY_HANDLE = {
    "export": lambda program, handle: program.call("close", program.export(handle)),
    "multicast": lambda program, handle: bind(program, "cuMulticastBindMem", handle, 0),
    "sparse array": map_array,
}
BY_ADDRESS = {
    "multicast": lambda program, at: bind(program, "cuMulticastBindAddr", at),
    "dma-buf": lambda program, at: program.status(
        "cuMemGetHandleForAddressRange", OUT, at, SIZE, 1, 0
    ),
    "buffer id": lambda program, at: program.cuPointerGetAttribute(OUT, BUFFER_ID, at),
}


@pytest.mark.parametrize("retained", [False, True])
@pytest.mark.parametrize("way", BY_HANDLE)
def test_a_shared_handle_is_not_kept(retain, way, retained):
    program = retain(VPSIM_DEVICES=2)
    handle = program.create(SIZE)
    address = program.map(handle, SIZE)
    if retained:
        program.cuMemRelease(handle)
        program.cuMemRetainAllocationHandle(OUT, address)
    BY_HANDLE[way](program, handle)
    program.cuMemRelease(handle)
    program.cuMemUnmap(address, SIZE)
    assert program.held() == GONE


@pytest.mark.parametrize("released", [False, True])
@pytest.mark.parametrize("way", BY_ADDRESS)
def test_handles_shared_by_address_are_not_kept(retain, way, released):
    program = retain(VPSIM_DEVICES=2)
    sizes = [SIZE // 2] * 2 if way == "dma-buf" else [SIZE]
    address, handles = program.reserve(SIZE), [program.create(size) for size in sizes]
    for index, handle in enumerate(handles):
        program.map(handle, sizes[0], address + index * sizes[0])
    for handle in handles if released else []:
        program.cuMemRelease(handle)
    BY_ADDRESS[way](program, address)
    for handle in [] if released else handles:
        program.cuMemRelease(handle)
    program.cuMemUnmap(address, SIZE)
    assert program.held() == GONE


def test_imports_host_memory_and_tile_pools_are_not_kept(retain, start):
    program, neighbour = retain(), start(preload=False)
    program.cuMemRelease(program.import_from(neighbour, neighbour.create(SIZE)))
    program.cuMemRelease(program.create(SIZE, location=ON_HOST))
    program.cuMemRelease(program.cuMemCreate(OUT, SIZE, properties(usage=1), 0))
    assert program.driver_calls("cuMemRelease") == 3
    assert program.held() == GONE


@pytest.mark.parametrize("mapped", [False, True])
def test_a_released_handle_is_dead(retain, mapped):
    def statuses(program):
        group, spare = multicast(program), program.reserve(SIZE)
        for call in [
            lambda handle: ("cuMemRelease", handle),
            lambda handle: ("cuMemMap", spare, SIZE, 0, handle, 0),
            lambda handle: ("cuMemExportToShareableHandle", OUT, handle, POSIX_DESCRIPTOR, 0),
            lambda handle: ("cuMemGetAllocationPropertiesFromHandle", bytes(32), handle),
            lambda handle: ("cuMulticastBindMem", group, 0, handle, 0, SIZE, 0),
        ]:
            handle = program.create(SIZE)
            if mapped:
                program.map(handle, SIZE)
            program.cuMemRelease(handle)
            yield program.status(*call(handle))

    program, bare = retain(VPSIM_DEVICES=2), retain(VPSIM_DEVICES=2, preload=False)
    assert list(statuses(program)) == list(statuses(bare)) == [INVALID_VALUE] * 5
    assert program.held() == ((5 * SIZE, 5 * SIZE, 0) if mapped else IDLE)


def test_the_oldest_go_when_too_much_is_idle(retain):
    program = retain(VRAMPOOL_RETAIN="8M")
    handles = [program.create(SIZE) for _ in range(3)]
    address = program.map(handles[2], SIZE)
    for handle in handles:
        program.cuMemRelease(handle)
    program.cuMemUnmap(address, SIZE)
    assert program.held() == (0, 2 * SIZE, 2 * SIZE)
    assert [program.create(SIZE), program.create(SIZE)] == [handles[2], handles[1]]


def test_kept_bytes_count_as_free(retain):
    program = retain()
    before = program.cuMemGetInfo_v2(OUT, OUT)
    leave_dirty(program)
    assert program.cuMemGetInfo_v2(OUT, OUT) == before


@pytest.mark.parametrize("environment", [{"VPSIM_MODEL": "128M"}, {"VRAMPOOL_LIMIT": "128M"}])
def test_handles_make_room_before_blocks_and_with_no_wait(retain, environment):
    program = retain(**environment, **KEEPING)
    stream = program.stream()
    program.free(program.alloc(2 * MIB))
    program.cuMemRelease(program.create(96 * MIB))
    with program.gate(stream):
        program.alloc(80 * MIB)
    assert program.held() == (80 * MIB, 82 * MIB, 2 * MIB)


def test_any_call_that_lacks_memory_gets_them(retain):
    program = retain()
    leave_dirty(program)
    program.fail_next("cuStreamCreate", OUT_OF_MEMORY)
    program.stream()
    assert program.held() == GONE


def test_they_decay_beside_a_running_kernel(retain):
    program = retain(VRAMPOOL_DECAY="20ms")
    with program.gate(program.stream()):
        program.cuMemRelease(program.create(SIZE))
        wait_for(lambda: not program.simulator_count().owned_bytes, "the handle to decay")
    assert program.held() == GONE


def test_they_go_when_reuse_is_off(retain):
    program = retain()
    leave_dirty(program)
    program.new_context()
    wait_for(lambda: not program.simulator_count().owned_bytes, "the handle to go back")
    assert program.held() == GONE


def test_a_busy_device_gets_a_new_handle(retain):
    program = retain()
    leave_dirty(program)
    with program.gate(program.stream()):
        program.create(SIZE)
    assert program.driver_calls("cuMemUnmap") == 1
    assert program.held() == (SIZE, 2 * SIZE, SIZE)


def test_without_a_context_it_gets_a_new_handle(retain):
    program = retain()
    leave_dirty(program)
    program.end_primary(0)
    handle = program.create(SIZE)
    program.use(0)
    assert ends(program, handle) == [0, 0]
    program.cuCtxSynchronize()
    assert ends(program, program.create(SIZE)) == [0, 0]
    assert program.held() == (2 * SIZE, 2 * SIZE, 0)


def test_a_capture_goes_as_it_would(retain):
    def statuses(program):
        stream = program.stream()
        leave_dirty(program)
        program.cuStreamBeginCapture_v2(stream, CAPTURE_GLOBAL)
        made, handle = program.attempt("cuMemCreate", OUT, SIZE, allocation_properties(), 0)
        released = program.status("cuMemRelease", handle)
        return made, released, program.status("cuStreamEndCapture", stream, OUT)

    program = retain()
    assert statuses(program) == statuses(retain(preload=False))
    assert program.held() == IDLE


@pytest.mark.parametrize("count", [1, -1])
@pytest.mark.parametrize(
    "function",
    [
        "cuThreadExchangeStreamCaptureMode",
        "cuMemAddressReserve",
        "cuMemMap",
        "cuStreamCreate",
        "cuMemSetAccess",
        "cuMemsetD8Async",
        "cuStreamSynchronize",
        "cuMemUnmap",
        "cuMemAddressFree",
    ],
)
def test_a_failure_while_clearing_is_not_the_programs(retain, function, count):
    program = retain(VRAMPOOL_TIMING="off")
    leave_dirty(program)
    program.call("vpsim_fail_here", function, 0, count, UNKNOWN)
    handle = program.create(SIZE)
    program.mend(function)
    assert ends(program, handle) == [0, 0]
    stuck = count < 0 and function in ("cuStreamSynchronize", "cuMemUnmap")
    assert program.held()[:2] == (SIZE, SIZE * (1 + stuck))


@pytest.mark.parametrize("error", [UNKNOWN, INVALID_VALUE])
def test_a_handle_that_the_driver_will_not_take_stays_owned(retain, error):
    program = retain()
    handle = leave_dirty(program)
    program.fail_all("cuMemRelease", error)
    program.call("vrampool_trim", 0)
    wait_for(lambda: program.look().last["owned_bytes"] == SIZE, "a sample between attempts")
    assert "handle" in program.look().last["pool_off_reason"]
    assert program.create(SIZE) != handle
    program.mend("cuMemRelease")
    program.call("vrampool_trim", 0)
    assert program.held() == (SIZE, SIZE * (1 + (error == INVALID_VALUE)), 0)


def test_a_refused_unmap_leaves_it_live(retain):
    program = retain()
    handle = program.create(SIZE)
    address = program.map(handle, SIZE)
    program.cuMemRelease(handle)
    program.fail_next("cuMemUnmap", UNKNOWN)
    assert program.status("cuMemUnmap", address, SIZE) == UNKNOWN
    assert program.held() == LIVE
    program.cuMemUnmap(address, SIZE)
    assert program.held() == IDLE


@pytest.mark.parametrize(
    ("seed", "environment"),
    [
        (1, {}),
        (2, {"VPSIM_DRIVER_VERSION": 12000}),
        (3, {"VPSIM_MODEL": "128M"}),
        (4, {"VRAMPOOL_LIMIT": "128M"}),
        (5, {"VRAMPOOL_RETAIN": "12M"}),
    ],
    ids=str,
)
def test_random_calls_keep_the_gauges_true(retain, seed, environment):
    environment = environment | {"VPSIM_DEVICES": len(DEVICES)}
    walk = RandomProgram(retain(**environment), retain(preload=False, **environment), seed)
    walk.weights |= {walk.create: 30, walk.release: 40, walk.unmap: 20}
    reuses, acquire = [], walk.acquire

    def noting_reuse(device, name, *arguments):
        before = walk.program.driver_calls(name)
        outputs = acquire(device, name, *arguments)
        if outputs and name == "cuMemCreate" and walk.program.driver_calls(name) == before:
            reuses.append(outputs)
        return outputs

    walk.acquire = noting_reuse
    for _ in range(50):
        calls = [walk.step() for _ in range(12)]
        for device in DEVICES:
            sample, count = walk.program.look(device).last, walk.program.simulator_count(device)
            logged = pick(sample, "live_bytes", "owned_bytes", "mapped_bytes", "imported_bytes")
            assert logged == (walk.live_bytes(device), *count[:3]), f"{device} after {calls}"
    assert reuses

    walk.program.call("vrampool_trim", -1)
    assert [walk.program.held(device)[2] for device in DEVICES] == [0, 0]


@pytest.mark.parametrize("environment", [{}, {"VPSIM_MODEL": "128M"}], ids=str)
def test_racing_threads_keep_the_gauges_true(sandbox, environment):
    churn(sandbox, 1, "all", VRAMPOOL_RETAIN="16M", **environment)


def test_racing_threads_keep_under_the_limit(sandbox):
    _, true_peak = churn(sandbox, 2, "exact", VRAMPOOL_RETAIN="16M", VRAMPOOL_LIMIT="40M")
    assert true_peak <= 40 * MIB


def test_a_wait_for_one_stream_is_enough_for_a_reuse(retain):
    program = retain()
    stream = program.stream()
    for _ in range(20):
        handle = program.create(SIZE)
        address = usable(program, handle)
        program.cuMemsetD8Async(address, 1, SIZE, stream)
        program.cuStreamSynchronize(stream)
        program.cuMemUnmap(address, SIZE)
        program.cuMemRelease(handle)
    assert program.driver_calls("cuMemCreate") < 20
