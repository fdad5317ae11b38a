"""`vrampool replay` says yes only where the record proves it."""

import json
import shutil

import pytest

from harness import GIB, MIB


def replay(scenes, card):
    done = scenes.command("replay", "--json", scenes.logs, f"--device-memory={card}")
    return json.loads(done.stdout)


def fits(scenes, *cards):
    return [replay(scenes, card)["fits"] for card in cards]


def play_with_cache(scenes, package, *steps, **environment):
    """The library that `use_library` calls is put where that package keeps its allocator."""
    build, folder = scenes.sandbox.build, scenes.sandbox.folder / package
    folder.mkdir(parents=True)
    shutil.copy(build.program("support/libholder.so"), folder)
    scenes.play(*steps, LD_LIBRARY_PATH=f"{folder}:{build.simulator}", **environment)


def test_a_run_that_ran_out_of_memory_never_fits(scenes):
    scenes.play("leak_each_step", VPSIM_MODEL="255M")
    assert fits(scenes, "64M", "255M", "80G") == [False, None, None]
    answer = replay(scenes, "255M")
    assert "ran out of memory" in answer["reason"]
    assert "--simulate=510M" in answer["reason"]
    assert answer["smallest_device_bytes"] is None
    assert "unknown" in scenes.command("replay", scenes.logs).stdout


def test_a_closed_cache_is_bounded_by_what_lies_outside_it(scenes):
    play_with_cache(scenes, "cupy/cuda", "load_weights=50", "use_library=900")
    assert fits(scenes, "99M", "100M", "999M", "1000M") == [False, None, None, True]
    assert replay(scenes, "1G")["cache"] == {
        "name": "CuPy",
        "peak_tensor_bytes": None,
        "peak_reserved_bytes": 900 * MIB,
        "least_device_bytes": 100 * MIB,
        "enough_device_bytes": 1000 * MIB,
    }


def test_the_context_counts(scenes):
    play_with_cache(
        scenes, "cupy/cuda", "use_library=900", "sleep_ms=100", VPSIM_CONTEXT_BYTES="200M"
    )
    assert fits(scenes, "1099M", "1100M") == [None, True]


def test_a_cache_that_takes_a_share_of_the_card_is_sure_of_that_card_alone(scenes):
    play_with_cache(scenes, "xla_cuda_plugin", "use_library=3072", VPSIM_MODEL="4G")
    assert fits(scenes, GIB, 3 * GIB, 4 * GIB) == [None, None, True]


@pytest.mark.parametrize("ending", [["die"], ["be_refused=1", "die"]], ids=" ".join)
def test_a_frameworks_run_that_was_killed_never_fits(scenes, ending):
    play_with_cache(scenes, "cupy/cuda", "use_library=10", *ending)
    assert fits(scenes, "80G") == [None]
