"""Dumps that real JAX makes on the CPU, and our export in jaxlib and xprof."""

import json
from pathlib import Path

import pytest
from xla_support import OUTPUT, allocation, buffer, figures, notes, trace

from harness import MIB, ROOT, fetched, output_of

pytestmark = pytest.mark.jax

GPT2 = ROOT / "tests/replay/gpt2_train.csv"
SAMPLE = ROOT / "tests/samples/format-1-traced.trace"


def with_jax(*arguments):
    script = Path(__file__).with_name("jax_cases.py")
    return json.loads(output_of(fetched("jax") / "bin/python", script, *arguments))


@pytest.fixture(scope="module")
def dumps(tmp_path_factory):
    """For each program: the whole dump, the bare message and JAX's temporary size."""
    folder = tmp_path_factory.mktemp("dumps")
    return {
        name: (
            *folder.glob(f"*jit_{name}.*after_optimizations.hlo.pb"),
            folder / f"{name}.bare.pb",
            size,
        )
        for name, size in with_jax("dump", folder).items()
    }


@pytest.mark.parametrize("name", ["train", "loop", "plain"])
def test_a_dump_has_the_temporary_size_that_jax_reports(xla, dumps, name):
    *paths, size = dumps[name]
    assert len(paths) == 2
    assert (size > 0) == (name != "plain")
    for path in paths:
        plan = xla.plan(path)
        assert plan["lower_bound_bytes"] <= plan["packed_bytes"] <= plan["given_bytes"] == size
        assert f"temporary size is {size:,} bytes" in notes(plan)


def test_the_peak_leads_to_the_programs_lines(xla, dumps):
    frames = [frame for stack in xla.stacks(dumps["train"][0]) for frame in stack]
    assert any("loss (" in frame and "jax_cases.py:" in frame for frame in frames)


def test_a_module_before_optimization_is_explained(xla, dumps):
    (path,) = dumps["train"][0].parent.glob("*jit_train.before_optimizations.hlo.pb")
    assert "no buffer assignment" in xla.refusal(path)


@pytest.fixture(params=["events", "trace", "xla"])
def source(request):
    if request.param == "xla":
        return request.getfixturevalue("dumps")["loop"][0]
    return GPT2 if request.param == "events" else SAMPLE


def test_jaxlibs_classes_parse_the_export(xla, source):
    plan, parsed = xla.plan(source), with_jax("parse", xla.export(source))
    assignment = parsed["message"]["buffer_assignment"]
    (arena,) = assignment["buffer_allocations"]
    assert parsed["all_known"]
    assert int(arena["size"]) == plan["packed_bytes"]
    assert [(int(a.get("offset", 0)), int(a.get("size", 0))) for a in arena["assigned"]] == [
        (b["offset"], b["size"]) for b in plan["buffers"]
    ]
    assert len(assignment.get("buffer_aliases", [])) == sum(
        b["alias_of"] is not None for b in plan["buffers"]
    )
    assert parsed["text"].count(" custom-call(") == len(plan["buffers"])


def test_xprofs_memory_viewer_shows_the_export(xla, source):
    plan, shown = xla.plan(source), with_jax("view", xla.export(source))
    assert max(shown["heapSizes"]) == pytest.approx(plan["lower_bound_bytes"] / MIB)
    assert shown["totalBufferAllocationMib"] == pytest.approx(plan["packed_bytes"] / MIB)
    largest = shown["maxHeapBySize"][0]
    assert largest["shapeString"] == f"u8[{plan['at_peak'][0]['size']}]{{0}}"
    if source == SAMPLE:
        assert largest["tfOpName"] == plan["at_peak"][0]["where"]
        assert largest["sourceInfo"]["stackFrame"].splitlines() == [
            f"/opt/example/train.py:{line}:0" for line in (5, 8)
        ]


def test_xprof_shows_a_second_device_as_a_memory_space(xla):
    empty = buffer(1, 8) + allocation(8, {1: 0}, role=OUTPUT)
    output = xla.export(empty + buffer(2, MIB) + allocation(MIB, {2: 0}, space=1) + trace("+2 -2"))
    assert figures(xla.plan(output)) == (MIB, MIB, 0)
    assert with_jax("view", output, "0").get("peakHeapMib", 0) == 0
    assert with_jax("view", output, "1")["peakHeapMib"] == 1
