"""A short soak, and the judge of the long one."""

import pytest
from flatness import DEFAULT_DISK, ROUNDS, allowances, disk_for, growing, soak

# A sanitizer holds on to freed memory, and is too slow for a run in which the trace levels off.
EXCUSED_WHEN_SANITIZED = {"anonymous pages", "file pages", "heap", "mappings", "trace"}
ALLOWANCES = allowances(DEFAULT_DISK)


@pytest.mark.parametrize("pool", ["cache", "vmm"])
def test_short_soak_is_flat(sandbox, pool):
    operations = 160_000 if sandbox.build.sanitized else 1_000_000
    samples = soak(sandbox, pool, operations)
    last = samples[-1]
    assert len(samples) == ROUNDS and last["operations"] >= operations
    assert last["captures"] and last["resets"] and last["events"] and last["trace"]
    assert bool(last["sleeps"]) == (pool == "vmm")
    excused = EXCUSED_WHEN_SANITIZED if sandbox.build.sanitized else set()
    assert set(growing(samples, disk_for(operations))) - excused == set()


def samples_with(gauge, values):
    return [dict.fromkeys([*ALLOWANCES, "disk"], 0) | {gauge: value} for value in values]


@pytest.mark.parametrize("gauge", ALLOWANCES)
def test_steady_growth_is_found(gauge):
    step = (ALLOWANCES[gauge] + 1) / 40
    samples = samples_with(gauge, [step * index for index in range(ROUNDS)])
    assert growing(samples, DEFAULT_DISK) == [gauge]


def test_one_sample_over_the_disks_bound_is_found():
    samples = samples_with("disk", [DEFAULT_DISK + (index == 7) for index in range(ROUNDS)])
    assert growing(samples, DEFAULT_DISK) == ["disk"]


def test_warm_up_and_a_spike_are_not_growth():
    values = [min(index, 20) + 50 * (index == 90) for index in range(ROUNDS)]
    assert growing(samples_with("descriptors", values), DEFAULT_DISK) == []
