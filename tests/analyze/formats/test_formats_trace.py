"""Our own trace as the buffers of `plan`."""

import json

from harness import MIB


def plan(scenarios, path):
    return json.loads(scenarios.command("plan", "--json", "--seconds=0", path).stdout)


def test_a_folder_a_log_and_a_trace_give_the_device_memory(scenarios):
    scenarios.play(
        "load_weights=5", "spike=50", "leak_pinned=2", "create_handle=1", "use_scratch=3"
    )
    paths = [scenarios.logs, *scenarios.logs.iterdir()]
    assert {plan(scenarios, path)["lower_bound_bytes"] for path in paths} == {
        scenarios.device()["peak_live_bytes"]
    }


def test_several_processes_need_a_choice(scenarios):
    scenarios.play("load_weights=1")
    scenarios.play("load_weights=2")
    assert (
        "2 processes. Name the file of one"
        in scenarios.command("plan", scenarios.logs, status=1).stderr
    )


def test_a_log_alone_is_not_enough(scenarios):
    scenarios.play("load_weights=1", VRAMPOOL_TRACE="off")
    assert "no trace lies beside it" in scenarios.command("plan", scenarios.logs, status=1).stderr


def test_a_rotated_trace_says_what_it_lacks(scenarios):
    scenarios.play("load_weights=5", "use_scratch=60000", VRAMPOOL_DISK="1M")
    result = plan(scenarios, scenarios.logs)
    assert any("lacks its start" in note for note in result["notes"])
    assert result["other_bytes"] >= 10 * MIB


def test_a_peak_that_rotated_away_is_named(scenarios):
    scenarios.play("spike=500", "use_scratch=60000", VRAMPOOL_DISK="1M")
    assert any(
        "peak was higher: 500.00 MiB" in note for note in plan(scenarios, scenarios.logs)["notes"]
    )
