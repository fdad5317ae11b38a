"""Our own trace as the buffers of `plan`."""

import json

from harness import MIB


def plan(scenes, path):
    return json.loads(scenes.command("plan", "--json", "--seconds=0", path).stdout)


def test_a_folder_a_log_and_a_trace_give_the_device_memory(scenes):
    scenes.play("load_weights=5", "spike=50", "leak_pinned=2", "create_handle=1", "use_scratch=3")
    paths = [scenes.logs, *scenes.logs.iterdir()]
    assert {plan(scenes, path)["lower_bound_bytes"] for path in paths} == {
        scenes.device()["peak_live_bytes"]
    }


def test_several_processes_need_a_choice(scenes):
    scenes.play("load_weights=1")
    scenes.play("load_weights=2")
    assert (
        "2 processes. Name the file of one" in scenes.command("plan", scenes.logs, status=1).stderr
    )


def test_a_log_alone_is_not_enough(scenes):
    scenes.play("load_weights=1", VRAMPOOL_TRACE="off")
    assert "no trace lies beside it" in scenes.command("plan", scenes.logs, status=1).stderr


def test_a_rotated_trace_says_what_it_lacks(scenes):
    scenes.play("load_weights=5", "use_scratch=60000", VRAMPOOL_DISK="1M")
    result = plan(scenes, scenes.logs)
    assert any("lacks its start" in note for note in result["notes"])
    assert result["other_bytes"] >= 10 * MIB


def test_a_peak_that_rotated_away_is_named(scenes):
    scenes.play("spike=500", "use_scratch=60000", VRAMPOOL_DISK="1M")
    assert any("peak was higher: 500.00 MiB" in note for note in plan(scenes, scenes.logs)["notes"])
