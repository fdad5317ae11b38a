"""`vrampool replay` says yes only where the record proves it."""

import json
import shutil

import pytest

from harness import GIB, MIB


def replay(scenarios, card):
    done = scenarios.command("replay", "--json", scenarios.logs, f"--device-memory={card}")
    return json.loads(done.stdout)


def fits(scenarios, *cards):
    return [replay(scenarios, card)["fits"] for card in cards]


def play_with_cache(scenarios, package, *steps, **environment):
    """The library that `use_library` calls is put where that package keeps its allocator."""
    build, folder = scenarios.sandbox.build, scenarios.sandbox.folder / package
    folder.mkdir(parents=True)
    shutil.copy(build.program("support/libholder.so"), folder)
    scenarios.play(*steps, LD_LIBRARY_PATH=f"{folder}:{build.simulator}", **environment)


def test_a_run_that_ran_out_of_memory_never_fits(scenarios):
    scenarios.play("leak_each_step", VPSIM_MODEL="255M")
    assert fits(scenarios, "64M", "255M", "80G") == [False, None, None]
    answer = replay(scenarios, "255M")
    assert "ran out of memory" in answer["reason"]
    assert "fit --card 510M" in answer["reason"]
    assert answer["smallest_device_bytes"] is None
    assert "unknown" in scenarios.command("replay", scenarios.logs).stdout


def test_a_closed_cache_is_bounded_by_what_lies_outside_it(scenarios):
    play_with_cache(scenarios, "cupy/cuda", "load_weights=50", "use_library=900")
    assert fits(scenarios, "99M", "100M", "999M", "1000M") == [False, None, None, True]
    assert replay(scenarios, "1G")["cache"] == {
        "name": "CuPy",
        "peak_tensor_bytes": None,
        "peak_reserved_bytes": 900 * MIB,
        "least_device_bytes": 100 * MIB,
        "enough_device_bytes": 1000 * MIB,
    }


def test_the_context_counts(scenarios):
    play_with_cache(
        scenarios, "cupy/cuda", "use_library=900", "sleep_ms=100", VPSIM_CONTEXT_BYTES="200M"
    )
    assert fits(scenarios, "1099M", "1100M") == [None, True]


def test_a_cache_that_takes_a_share_of_the_card_is_sure_of_that_card_alone(scenarios):
    play_with_cache(scenarios, "xla_cuda_plugin", "use_library=3072", VPSIM_MODEL="4G")
    assert fits(scenarios, GIB, 3 * GIB, 4 * GIB) == [None, None, True]


@pytest.mark.parametrize("ending", [["die"], ["be_refused=1", "die"]], ids=" ".join)
def test_a_frameworks_run_that_was_killed_never_fits(scenarios, ending):
    play_with_cache(scenarios, "cupy/cuda", "use_library=10", *ending)
    assert fits(scenarios, "80G") == [None]
