"""The gauges, against the interface's worked example and the simulator's own count."""

import pytest

from harness import MIB
from random_program import DEVICES, RandomProgram
from scripted import INVALID_VALUE, ON_HOST, OUT, POSIX_DESCRIPTOR, allocation_properties
from watch import KEEPING, Span, pick, wait_for

GAUGES = ("live_bytes", "owned_bytes", "mapped_bytes", "cached_bytes", "imported_bytes")
DELTAS = ("additional_owned_bytes", "newly_mapped_bytes")
PEAKS = ("peak_live_bytes", "peak_owned_bytes", "peak_mapped_bytes")
SMALL_CARD = "128M"


def mib(*values):
    return tuple(value * MIB for value in values)


def expect(program, gauges, deltas=(0, 0), device=0):
    span = program.look(device)
    assert pick(span.last, *GAUGES) == mib(*gauges)
    assert span.totals(*DELTAS) == mib(*deltas)


def test_worked_example_row_by_row(start):
    program, neighbour = start(**KEEPING), start(preload=False)

    block = program.alloc(4 * MIB)
    expect(program, (4, 4, 4, 0, 0), deltas=(4, 4))
    program.free(block)
    expect(program, (0, 4, 4, 4, 0))
    assert program.alloc(4 * MIB) == block
    expect(program, (4, 4, 4, 0, 0))
    handle = program.create(8 * MIB)
    expect(program, (12, 12, 4, 0, 0), deltas=(8, 0))
    x = program.map(handle, 8 * MIB)
    expect(program, (12, 12, 12, 0, 0), deltas=(0, 8))
    y = program.map(handle, 8 * MIB)
    expect(program, (12, 12, 20, 0, 0), deltas=(0, 8))
    program.cuMemRelease(handle)
    expect(program, (12, 12, 20, 0, 0))
    program.cuMemUnmap(x, 8 * MIB)
    expect(program, (12, 12, 12, 0, 0))
    retained = program.cuMemRetainAllocationHandle(OUT, y)
    program.cuMemUnmap(y, 8 * MIB)
    expect(program, (12, 12, 4, 0, 0))
    program.cuMemRelease(retained)
    expect(program, (4, 4, 4, 0, 0))
    program.map(program.import_from(neighbour, neighbour.create(6 * MIB)), 6 * MIB)
    expect(program, (4, 4, 10, 0, 6), deltas=(0, 6))
    program.create(2 * MIB, location=ON_HOST)
    expect(program, (4, 4, 10, 0, 6))

    summary = program.finish().summary()
    assert pick(summary, *GAUGES) == mib(4, 4, 10, 0, 6)
    assert pick(summary, *PEAKS) == mib(12, 12, 20)
    assert pick(summary, *DELTAS) == mib(12, 26)


@pytest.mark.parametrize(
    ("asked", "rounded"),
    [(1, 512), (512, 512), (513, 1024), (MIB, MIB), (MIB + 1, 2 * MIB), (2 * MIB + 1, 4 * MIB)],
)
def test_live_bytes_are_as_asked_and_the_others_are_rounded(start, asked, rounded):
    program = start(**KEEPING)
    block = program.alloc(asked)
    assert pick(program.look().last, *GAUGES) == (asked, rounded, rounded, 0, 0)
    program.free(block)
    assert pick(program.look().last, *GAUGES) == (0, rounded, rounded, rounded, 0)


def test_peaks_between_two_samples_are_kept(start):
    program = start(VRAMPOOL_INTERVAL="1h", VRAMPOOL_POOL="off")
    program.free(program.alloc(9 * MIB))
    handle = program.create(4 * MIB)
    for address in [program.map(handle, 4 * MIB) for _ in range(3)]:
        program.cuMemUnmap(address, 4 * MIB)
    program.cuMemRelease(handle)
    summary = program.finish().summary()
    assert pick(summary, *PEAKS) == mib(9, 10, 12)
    assert pick(summary, *GAUGES) == mib(0, 0, 0, 0, 0)


def test_a_handle_belongs_to_the_device_that_it_names(start):
    program = start(VPSIM_DEVICES=2)
    program.alloc(2 * MIB)
    program.map(program.create(4 * MIB, device=1), 4 * MIB)
    expect(program, (2, 2, 2, 0, 0), deltas=(2, 2))
    expect(program, (4, 4, 4, 0, 0), deltas=(4, 4), device=1)


def test_a_mapped_handle_outlives_a_reset(start):
    program = start()
    program.alloc(2 * MIB)
    program.map(program.create(4 * MIB), 4 * MIB)
    program.end_primary(0)
    expect(program, (4, 4, 4, 0, 0), deltas=(6, 6))


def test_importing_a_handle_of_our_own_adds_no_owned_bytes(start):
    program = start()
    descriptor = program.export(program.create(4 * MIB))
    program.map(program.cuMemImportFromShareableHandle(OUT, descriptor, POSIX_DESCRIPTOR), 4 * MIB)
    span = program.look()
    assert pick(span.last, "live_bytes", "owned_bytes", "mapped_bytes") == mib(4, 4, 4)
    assert span.totals(*DELTAS) == mib(4, 4)


def test_a_call_that_the_driver_refuses_moves_no_gauge(start):
    program = start(VRAMPOOL_POOL="off")
    block, handle = program.alloc(2 * MIB), program.create(4 * MIB)
    mapped, spare = program.map(handle, 4 * MIB), program.reserve(4 * MIB)
    expect(program, (6, 6, 6, 0, 0), deltas=(6, 6))
    for name, *arguments in [
        ("cuMemAlloc_v2", OUT, MIB),
        ("cuMemAllocPitch_v2", OUT, OUT, 100, 100, 4),
        ("cuMemFree_v2", block),
        ("cuMemCreate", OUT, 2 * MIB, allocation_properties(), 0),
        ("cuMemMap", spare, 4 * MIB, 0, handle, 0),
        ("cuMemRetainAllocationHandle", OUT, mapped),
        ("cuMemUnmap", mapped, 4 * MIB),
        ("cuMemRelease", handle),
        ("cuDevicePrimaryCtxReset_v2", 0),
    ]:
        program.fail_next(name, INVALID_VALUE)
        assert program.status(name, *arguments) == INVALID_VALUE, name
        expect(program, (6, 6, 6, 0, 0))

    program.free(block)
    program.cuMemUnmap(mapped, 4 * MIB)
    expect(program, (4, 4, 0, 0, 0))
    program.cuMemRelease(handle)
    expect(program, (0, 0, 0, 0, 0))


def logged_and_true(walk, device):
    sample, count = walk.program.look(device).last, walk.program.simulator_count(device)
    assert 0 <= sample["cached_bytes"] <= sample["owned_bytes"] - sample["live_bytes"]
    logged = pick(sample, "live_bytes", "owned_bytes", "mapped_bytes", "imported_bytes")
    return logged, (walk.live_bytes(device), *count[:3])


def start_walk(start, seed, **environment):
    environment["VPSIM_DEVICES"] = len(DEVICES)
    return RandomProgram(start(**environment), start(preload=False, **environment), seed)


@pytest.mark.parametrize(
    ("seed", "environment"),
    [
        (1, {}),
        (2, {"VPSIM_DRIVER_VERSION": 12000}),
        (3, {"VRAMPOOL_POOL": "off"}),
        (4, {"VRAMPOOL_CACHE": "16M"}),
        (5, {"VPSIM_MODEL": SMALL_CARD}),
        (6, {"VPSIM_MODEL": SMALL_CARD, "VPSIM_DRIVER_VERSION": 12000}),
        (7, {"VPSIM_MODEL": SMALL_CARD, "VRAMPOOL_POOL": "off"}),
    ],
    ids=str,
)
def test_random_calls_keep_the_gauges_true(start, seed, environment):
    walk = start_walk(start, seed, **environment)
    for _ in range(50):
        calls = [walk.step() for _ in range(12)]
        for device in DEVICES:
            logged, true = logged_and_true(walk, device)
            assert logged == true, f"device {device} after {calls}"
    assert walk.untried() == set()
    assert (sum(walk.out_of_memory) > 0) == ("VPSIM_MODEL" in environment)

    true_peaks = [walk.program.simulator_count(device).peak_owned_bytes for device in DEVICES]
    log = walk.program.finish()
    for device in DEVICES:
        summary, samples = log.summary(device), log.of("sample", device)
        assert summary["peak_live_bytes"] == walk.peak_live_bytes[device]
        assert summary["peak_owned_bytes"] == true_peaks[device]
        assert len(log.of("oom", device)) == walk.out_of_memory[device]
        assert Span(samples).totals(*DELTAS) == pick(summary, *DELTAS)
        for peak in PEAKS:
            assert max(sample[peak] for sample in samples) == summary[peak]
            assert all(sample[peak] >= sample[peak.removeprefix("peak_")] for sample in samples)


def test_random_calls_keep_the_gauges_true_while_idle_memory_decays(start):
    walk = start_walk(start, 8, VRAMPOOL_DECAY="3ms")

    def agrees(device):
        logged, true = logged_and_true(walk, device)
        return logged == true

    for _ in range(20):
        for _ in range(20):
            walk.step()
        wait_for(lambda: all(map(agrees, DEVICES)), "the log to agree with the simulator")
