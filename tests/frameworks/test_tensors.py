"""Tensors and their categories, against what PyTorch's official wheels say themselves."""

import json

import pytest
from pytest import approx
from test_frameworks import ALLOCATORS, HERE, WITHOUT_US, Python, warnings_in

from harness import MIB

pytestmark = pytest.mark.frameworks

CASES = HERE / "tensor_cases.py"
FEATURES = ["compiled", "two_devices", "graphs", "forked_loader", "profiled", "emptied"]
LINES = CASES.read_text().splitlines()


def place_of(comment):
    (number,) = [at for at, line in enumerate(LINES, 1) if line.endswith(f"# {comment}")]
    return f"{CASES.name}:{number}"


def run_cases(python, *cases, wrapper=(), **environment):
    done = python.run(
        CASES,
        *cases,
        flags=["--simulate=24G", "--devices=2"],
        wrapper=wrapper,
        GLOO_SOCKET_IFNAME="lo",
        USE_HUB_KERNELS=0,
        **environment,
    )
    assert warnings_in(done) == []
    return [json.loads(line) for line in done.stdout.splitlines() if line.startswith("{")]


def with_devices(scenarios, results):
    report = scenarios.report()
    devices = {process["pid"]: process["devices"] for process in report["processes"]}
    assert len(devices) == len(results) > 0
    assert report["problems"] == []
    assert [finding for finding in report["findings"] if finding["kind"] == "leak"] == []
    return [(result, devices[result["pid"]]) for result in results]


def check_categories(scenarios, results):
    for result, (device, *_) in with_devices(scenarios, results):
        ours = {name: device["tensor_peak"]["categories"].get(name, 0) for name in result["said"]}
        assert ours == approx(result["said"], rel=0.03), result["case"]


@pytest.mark.parametrize("allocator", ["default", "expandable"])
@pytest.mark.parametrize("major", [12, 13])
def test_peaks_are_pytorchs_own_and_the_program_is_unchanged(sandbox, scenarios, major, allocator):
    python, settings = Python(sandbox, major), ALLOCATORS[allocator]
    bare = run_cases(python, *FEATURES, wrapper=["sh", "-c", WITHOUT_US, "sh"], **settings)
    results = run_cases(python, *FEATURES, **settings)
    assert [r | {"pid": 0} for r in results] == [r | {"pid": 0} for r in bare]
    for result, devices in with_devices(scenarios, results):
        peaks = [peak for peak in result["peaks"] if peak]
        assert [device["peak_tensor_bytes"] for device in devices] == peaks, result["case"]
        assert [sum(h["bytes"] for h in d["tensors_at_peak"]) for d in devices] == peaks
        if result["case"] == "emptied":
            (device,) = devices
            reserved = device["tensor_bytes"] + device["framework_cached_bytes"]
            assert reserved == result["said"]["reserved"] < 200 * MIB


@pytest.mark.parametrize("group", ["ways_to_make", "optimizers", "ways_to_train"])
@pytest.mark.parametrize("major", [12, 13])
def test_categories_are_within_3_percent_of_pythons_sums(sandbox, scenarios, major, group):
    check_categories(scenarios, run_cases(Python(sandbox, major), group))


@pytest.mark.parametrize("allocator", ["async", "uncached"])
@pytest.mark.parametrize("major", [12, 13])
def test_without_pytorchs_cache_the_drivers_calls_give_the_same(
    sandbox, scenarios, major, allocator
):
    cases = ["moved", "assigned", "momentum", "accumulated"]
    results = run_cases(Python(sandbox, major), *cases, **ALLOCATORS[allocator])
    check_categories(scenarios, results)
    for result, (device,) in with_devices(scenarios, results) if allocator == "async" else ():
        assert device["peak_tensor_bytes"] == approx(result["peaks"][0], rel=0.001)


@pytest.mark.parametrize("major", [12, 13])
def test_a_tensor_of_the_backward_pass_has_the_users_line_and_its_node(sandbox, scenarios, major):
    results = run_cases(Python(sandbox, major), "one_pass", "cached_decoding")
    (_, (device,)), (decoding, (decoder,)) = with_devices(scenarios, results)
    holders = device["tensors_at_peak"]
    gradients = [h for h in holders if h["category"] == "gradient"]
    assert {h["where"] for h in gradients} == {place_of("the backward pass")}
    # The engine sums a bias's gradient itself, outside any node.
    assert {h["node"] for h in gradients if h["bytes"] > MIB} == {"AddmmBackward0"}
    activations = {h["where"] for h in holders if h["category"] == "activation"}
    assert activations and all(place.startswith(CASES.name) for place in activations)
    assert (device["tensor_peak"]["step"], device["tensor_peak"]["phase"]) == (1, "backward")
    cached = decoder["tensor_peak"]["categories"]["kv_cache"]
    assert cached == approx(decoding["said"]["kv_cache"], rel=0.03)


def test_fifty_kills_leave_exact_holders(sandbox, scenarios):
    results = run_cases(Python(sandbox, 13), "killed=50")
    assert len(results) == 50
    for result, (device,) in with_devices(scenarios, results):
        held = [
            sum(h["bytes"] for h in device["tensors_at_end"] if h["where"] == place)
            for place in map(place_of, ("maker 0", "maker 1", "maker 2"))
        ]
        assert held in result["answers"]
        assert sum(held) == device["tensor_bytes"]
