"""What is a leak and what is not, and what a trace that stops early may claim."""

import json
import re
import shutil

import pytest

from harness import MIB
from scenarios import highest, total


@pytest.fixture
def growers(build, scenarios):
    scenarios.program = build.program("analyze/findings/growers")
    return scenarios


def findings(growers, steps, kind="leak"):
    growers.play(*steps.split(), VPSIM_MODEL="4G")
    return [each for each in growers.report()["findings"] if each["kind"] == kind]


def mib_of(finding):
    assert f"({finding['bytes']:,} bytes" in finding["message"]
    assert finding["message"].startswith(finding["where"])
    return finding["bytes"] / MIB


@pytest.mark.parametrize(
    "steps",
    [
        "load=32",
        "load=32 sleep_ms=300",
        "load=32 work=20",
        "load_staged=32 work=20",
        "load_staged=32 sleep_ms=1500",
        "load_slowly=60 work=60",
        "fill_arena work=20",
        "fill_arena sleep_ms=1500",
        "fill_arena scratch=100",
        "load_staged=32 fill_arena work=60",
        "load_staged=32 free_all",
        "leak=60 free_all work=80",
    ],
)
def test_what_is_long_lived_or_given_back_is_no_leak(growers, steps):
    assert findings(growers, steps) == []


@pytest.mark.parametrize(
    ("steps", "function", "mib", "ending"),
    [
        ("leak=60 free_all", "leak", 240, "freed only at the end"),
        ("leak=80 work=70", "leak", 320, "and kept it"),
        ("leak=80 work=70 free_all", "leak", 320, "freed only at the end"),
        ("load=30 leak=60", "leak", 240, "still growing near the end"),
        ("load=30 leak_at_depths=20", "walk", 120, "still growing near the end"),
        ("leak_at_depths=60", "walk", 120, "still growing near the end"),
        ("leak_at_depths=7", "walk", 120, "still growing near the end"),
        ("leak_at_depths=3", "walk", 120, "still growing near the end"),
        ("leak_by_many_callers=7", "leak", 112, "still growing near the end"),
        ("leak_on_one_line=40", "leak_on_one_line", 320, "still growing near the end"),
    ],
)
def test_a_leak_is_found_once_with_its_own_bytes(growers, steps, function, mib, ending):
    (finding,) = findings(growers, steps)
    assert any(frame.startswith(f"{function} (") for frame in finding["stack"])
    assert mib_of(finding) == mib and finding["message"].endswith(ending)


def test_two_leaks_through_one_helper_are_told_apart(growers):
    assert [mib_of(each) for each in findings(growers, "leak_twice=60")] == [180, 120]


def test_two_calls_on_one_line_churn_as_one(growers):
    (finding,) = findings(growers, "churn_on_one_line=1500", "churn")
    assert "allocated 3,000 times" in finding["message"]


@pytest.mark.parametrize(
    ("path", "kinds"),
    [
        ("torch/lib/libc10_cuda.so", []),
        ("jax_plugins/xla_cuda12/xla_cuda_plugin.so", []),
        ("tensorflow/libtensorflow_framework.so.2", []),
        ("tensorflow/python/_pywrap_tensorflow_internal.so", []),
        ("cupy_backends/cuda/api/runtime.cpython-311-x86_64-linux-gnu.so", []),
        ("librmm/lib64/librmm.so", []),
        ("rmm/pylibrmm/memory_resource/_memory_resource.abi3.so", []),
        ("rmm/cupy/jaxlib/my_program", ["leak", "churn"]),
    ],
)
def test_a_frameworks_cache_neither_leaks_nor_churns(growers, tmp_path, path, kinds):
    (tmp_path / path).parent.mkdir(parents=True)
    growers.program = shutil.copy(growers.program, tmp_path / path)
    growers.play("churn_on_one_line=1500", "leak=60")
    assert [each["kind"] for each in growers.report()["findings"]] == kinds


def test_only_a_repeated_pageable_copy_is_a_finding(growers):
    (finding,) = findings(growers, "upload_model=8 upload_batches=40", "pageable_copy")
    assert any(frame.startswith("upload_batches (") for frame in finding["stack"])
    assert finding["bytes"] == 40 * 16 * MIB and finding["message"].endswith("in 40 calls")


def test_no_finding_rests_on_simulated_times(growers):
    growers.play("free_behind_work=6", "sleep_ms=2000")
    assert growers.report()["findings"] == []

    # The same files, as a real card would have left them.
    for path in growers.logs.iterdir():
        path.write_bytes(path.read_bytes().replace(b'"simulated":true', b'"simulated":null'))
    log = growers.sandbox.log().path
    log.write_text(log.read_text().replace('"simulated":null', '"simulated":false'))
    found = {each["kind"]: each for each in growers.report()["findings"]}
    assert sorted(found) == ["free_stall", "low_utilization"]
    assert found["free_stall"]["stack"][1].startswith("free_behind_work (")


def outgrow_the_trace(growers, *steps, **environment):
    before = ["keep=4", "limit_files=200000", "scratch=20000"]
    growers.play(*before, *steps, VRAMPOOL_INTERVAL="100ms", **environment)


@pytest.mark.parametrize("ending", [[], ["die"]], ids=["exit", "kill"])
def test_a_trace_that_stops_early_names_no_later_holders(growers, tmp_path, ending):
    outgrow_the_trace(growers, "keep=900", "sleep_ms=1300", *ending)
    (problem,) = growers.report()["problems"]
    device = growers.device()
    assert "the trace stops at" in problem["message"] and device["trace_stop_s"] > 0
    assert device["peak_live_bytes"] == device["live_bytes"] == 904 * MIB
    assert (device["headline"], device["at_peak"]) == (None, [])
    text = growers.command("report").stdout
    assert "Held when the trace stops" in text and "Held at the" not in text
    _, *rows = growers.command("export", "--format=csv", "--table=holders").stdout.splitlines()
    assert rows and all(",trace_stop," in row for row in rows)

    growers.command("report", "--html=page.html")
    page = re.search(r'id="data">(.*?)</script>', (tmp_path / "page.html").read_text(), re.S)
    assert (
        highest(json.loads(page[1])["processes"][0]["devices"][0]["timeline"]["live"]) == 904 * MIB
    )
    events = json.loads(growers.command("export", "--format=perfetto").stdout)["traceEvents"]
    assert max(e["args"].get("live", 0) for e in events if e["ph"] == "C") == 904

    growers.play("keep=4", VRAMPOOL_DIR="whole")
    assert (
        json.loads(growers.command("diff", "--json", "whole", growers.logs).stdout)["holders"] == []
    )


def test_a_peak_that_the_trace_reached_keeps_its_holders(growers):
    growers.play("keep=50", "free_all", "limit_files=200000", "scratch=20000", "keep=4")
    device = growers.device()
    assert total(device["at_peak"]) == 50 * MIB and device["trace_stop_s"]
    assert "held 50.00 MiB" in device["headline"]
