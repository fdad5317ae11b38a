"""What a report tells the authors of the programs in advice_cases.py."""

import json

import pytest

from harness import MIB, ROOT, Sandbox, fetched

pytestmark = pytest.mark.frameworks

CASES = ROOT / "tests/frameworks/advice_cases.py"


def place_of(comment):
    lines = CASES.read_text().splitlines()
    (number,) = [at for at, line in enumerate(lines, 1) if line.endswith(f"# {comment}")]
    return f"{CASES.name}:{number}"


@pytest.fixture(scope="module")
def runs(build, tmp_path_factory):
    """For each case, its device, with its last error and its leaks."""
    sandbox, bare = (
        Sandbox(build, tmp_path_factory.mktemp("advice")),
        {"preload": False, "simulate": False},
    )
    python = fetched("torch-cu12") / "bin/python"
    done = sandbox.run(build.command, "run", "--simulate=2G", "--", python, CASES, **bare)
    report = json.loads(sandbox.run(build.command, "report", "--json", **bare).stdout)
    devices = {process["pid"]: process["devices"][0] for process in report["processes"]}
    for pid, device in devices.items():
        device["error"] = device["ooms"][-1] if device["ooms"] else None
        device["leaks"] = [f for f in report["findings"] if (f["pid"], f["kind"]) == (pid, "leak")]
    return {name: devices[int(pid)] for name, pid in map(str.split, done.stdout.splitlines())}


@pytest.mark.parametrize(
    ("name", "diagnosis", "advice"),
    [
        ("loaded_by_hand", "too_large", "Parameters dominate"),
        ("pinned_by_a_few", "fragmentation", "expandable_segments"),
        ("graphs_kept", "leak", "detach()"),
        ("models_kept", "leak", "Earlier models or optimizers"),
        ("data_on_the_card", "too_large", "data set"),
        ("foreach_temporaries", "too_large", "fused=True"),
        ("large_model_and_batch", "too_large", "The model takes the most"),
        ("fragmented_and_far_too_large", "fragmentation", "may not be enough"),
        ("growing_kv_cache", "too_large", "KV cache"),
    ],
)
def test_diagnosis_and_advice(runs, name, diagnosis, advice):
    error = runs[name]["error"]
    assert error["diagnosis"] == diagnosis and advice in error["advice"], error["why"]
    assert bool(runs[name]["leaks"]) == (diagnosis == "leak")


def test_state_for_unfrozen_layers_is_no_leak(runs):
    assert runs["unfrozen_one_by_one"]["leaks"] == []


def test_a_few_scalars_are_called_that(runs):
    (leak,) = runs["losses_kept_for_a_plot"]["leaks"]
    assert leak["advice"].startswith("These are scalars")


def test_a_leak_inside_a_model_names_the_call_and_the_other_lines(runs):
    run = runs["graphs_kept"]
    (leak,) = [each for each in run["leaks"] if each["where"] == place_of("inside the model")]
    assert "under the call at " + place_of("the model's call") in leak["message"]
    assert "leaks held 1.9" in run["error"]["why"]


def test_optimizers_that_take_turns_get_no_step_number(runs):
    assert runs["optimizers_in_turn"]["error"]["what"].startswith("Out of memory in the forward")


def test_the_graph_of_a_gradient_is_no_gradient(runs):
    categories = runs["gradient_penalty"]["tensor_peak"]["categories"]
    assert (categories["gradient"], categories["activation"] // MIB) == (64 * MIB, 128)
