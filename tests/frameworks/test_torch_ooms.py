"""The outcome and the diagnosis of PyTorch's refusals and errors."""

import pytest
from test_frameworks import ALLOCATORS, HERE, Python

from harness import GIB, MIB

pytestmark = pytest.mark.frameworks

CASES = HERE / "oom_cases.py"


def play(scenarios, major, cases, status=1, **environment):
    python = Python(scenarios.sandbox, major)
    python.run(CASES, *cases.split(), flags=["--simulate=2G"], status=status, **environment)
    report = scenarios.report()
    (process,) = report["processes"]
    (device,) = process["devices"]
    assert process["exit_status"] == status
    errors = [oom for oom in device["ooms"] if oom["outcome"] == "error"]
    assert device["oom_error_count"] == len(errors)
    return device["ooms"], report["findings"]


def verdicts(ooms):
    return [oom["diagnosis"] or oom["outcome"] for oom in ooms]


@pytest.mark.parametrize("major", [12, 13])
def test_each_way_to_run_out(scenarios, major):
    cases = "retried workspace too_large beyond_the_card fraction pinned"
    ooms, findings = play(scenarios, major, cases, VPSIM_WORKSPACE_BYTES=3 * GIB)
    assert verdicts(ooms) == [
        *["recovered"] * 3,
        "too_large",
        "too_large",
        "limit",
        "fragmentation",
    ]
    assert "expandable_segments:True" in ooms[-1]["advice"]
    lines = CASES.read_text().splitlines()
    (line,) = [number for number, text in enumerate(lines, 1) if text.endswith("# PINS")]
    (finding,) = [each for each in findings if each["kind"] == "fragmentation"]
    assert (finding["where"], finding["bytes"]) == (f"oom_cases.py:{line}", 1264 * MIB)


@pytest.mark.parametrize(
    ("case", "what", "advice"),
    [("activations", "forward pass", "checkpointing"), ("optimizer_state", "optimizer", "8-bit")],
)
def test_advice_follows_from_what_filled_the_card(scenarios, case, what, advice):
    ooms, _ = play(scenarios, 13, case)
    assert ooms[-1]["diagnosis"] == "too_large"
    assert what in ooms[-1]["what"] and advice in ooms[-1]["advice"]


@pytest.mark.parametrize("allocator", ["expandable", "async", "uncached"])
def test_other_allocators(scenarios, allocator):
    ooms, _ = play(scenarios, 13, "retried pinned too_large", **ALLOCATORS[allocator])
    assert [verdict for verdict in verdicts(ooms) if verdict != "recovered"] == ["too_large"]


def test_without_tensors_only_the_end_is_an_error(scenarios):
    ooms, _ = play(scenarios, 13, "retried too_large", VRAMPOOL_TENSORS="off")
    assert [oom["outcome"] for oom in ooms] == ["unknown", "unknown", "error"]
    assert ooms[-1]["diagnosis"] == "unknown"


def test_a_retry_under_cuda_malloc_async_takes_the_error_back(scenarios):
    fault = "cuMemAllocAsync:1:1:CUDA_ERROR_OUT_OF_MEMORY"
    ooms, findings = play(scenarios, 13, "retried", 0, VPSIM_FAIL=fault, **ALLOCATORS["async"])
    assert verdicts(ooms) == ["recovered"] and not findings
