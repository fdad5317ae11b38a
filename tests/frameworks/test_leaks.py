"""The verdicts on the PyTorch programs of leak_cases.py, which share one start of PyTorch."""

import itertools
import json
import re

import pytest

from harness import ROOT, Sandbox, fetched

pytestmark = pytest.mark.frameworks

CASES = ROOT / "tests/frameworks/leak_cases.py"
A_FEW = [
    "beside_a_large_temporary",
    "summed_loss_in_evaluation",
    "hook_that_keeps_outputs",
    "longer_batches",
    "buffer_replaced_by_a_longer_one",
    "dataset_loaded_then_used",
]


def marked_lines():
    """For each case, its lines by their mark."""
    cases = {}
    for number, (above, text) in enumerate(itertools.pairwise(CASES.read_text().splitlines()), 2):
        if above == "@case":
            marks = cases[re.match(r"def (\w+)", text)[1]] = {"LEAK": [], "ALSO": []}
        if mark := re.search(r"  # (LEAK|ALSO)$", text):
            marks[mark[1]].append(f"{CASES.name}:{number}")
    return cases


MARKS = marked_lines()


def verdicts(sandbox, major, names=(), **environment):
    """For each case, the bytes that it says it leaked, and the report's leaks."""
    command, bare = sandbox.build.command, {"preload": False, "simulate": False}
    python = fetched(f"torch-cu{major}") / "bin/python"
    run = [command, "run", "--simulate=4G", "--verbosity=quiet", "--", python, CASES, *names]
    lines = [line.split() for line in sandbox.run(*run, **bare, **environment).stdout.splitlines()]
    found = json.loads(sandbox.run(command, "report", "--json", **bare).stdout)["findings"]
    leaks = [each for each in found if each["kind"] == "leak"]
    return {
        name: (int(truth), [leak for leak in leaks if leak["pid"] == int(pid)])
        for name, pid, truth in lines
    }


def check(name, truth, leaks):
    lines, marks = [leak["where"] for leak in leaks], MARKS[name]
    assert lines[:1] == marks["LEAK"], [leak["message"] for leak in leaks]
    assert set(lines[1:]) <= set(marks["ALSO"]) and len(set(lines)) == len(lines)
    assert not truth or leaks[0]["bytes"] == truth


@pytest.fixture(scope="module")
def everything(build, tmp_path_factory):
    return verdicts(Sandbox(build, tmp_path_factory.mktemp("leaks")), 13)


@pytest.mark.parametrize("name", MARKS)
def test_verdict(everything, name):
    check(name, *everything[name])


def test_the_advice_names_a_kept_graph(everything):
    leak = everything["summed_loss_in_evaluation"][1][0]
    assert leak["message"].endswith("until memory ran out")
    assert all(words in leak["advice"] for words in ("kept graph", "detach()", "item()"))


@pytest.mark.parametrize(
    "environment",
    [
        {"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"},
        {"PYTORCH_CUDA_ALLOC_CONF": "backend:cudaMallocAsync"},
        {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"},
    ],
    ids=["expandable", "async", "uncached"],
)
def test_other_allocators_get_the_same_verdicts(sandbox, environment):
    found = verdicts(sandbox, 12, A_FEW, **environment)
    for name in A_FEW:
        check(name, *found[name])


def test_a_cache_that_is_not_looked_into_is_no_leak(sandbox):
    found = verdicts(sandbox, 12, A_FEW[:2], VRAMPOOL_TENSORS="off")
    assert [leaks for _, leaks in found.values()] == [[], []]
