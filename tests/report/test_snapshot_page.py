"""The page that the command writes for PyTorch's snapshots, whose contents are known exactly."""

import json
import pickle
import random

import pytest
from pages import GIB, MIB, assert_no_accidents

pytestmark = pytest.mark.viewers

TORCH = "/v/site-packages/torch"


def event(action, address, size, name="f", file="/srv/train.py", line=1):
    frames = [{"name": name, "filename": file, "line": line}]
    return {"action": action, "addr": address, "size": size, "stream": 0, "frames": frames}


@pytest.fixture
def open_snapshot(scenarios, browser, tmp_path):
    """Gives the page, and the data of its device."""

    def open_page(trace, segments=()):
        timed = [each | {"time_us": 10**15 + 10 * at} for at, each in enumerate(trace)]
        snapshot = {"segments": list(segments), "device_traces": [timed]}
        (tmp_path / "s.pickle").write_bytes(pickle.dumps(snapshot))
        scenarios.command("report", "--html=page.html", "s.pickle")
        page = browser.open(tmp_path / "page.html")
        return page, json.loads(page.texts("#data")[0])["processes"][0]["devices"][0]

    yield open_page
    assert browser.console_errors() == []


def test_a_map_of_very_many_blocks_stays_small_and_exact(open_snapshot, tmp_path):
    chance = random.Random(1)
    sizes = [64 * GIB] + [2 * MIB] * 5000
    trace, segments, gaps, used = [], [], [], 0
    for index, size in enumerate(sizes):
        start = end = (index + 1) << 37
        trace.append(event("segment_alloc", start, size))
        blocks = []
        for _ in range(4 if index else 30_000):
            gap, length = 512 * chance.randint(0, 400), 512 * chance.randint(1, 400)
            trace.append(event("alloc", end + gap, length, line=chance.randint(1, 9)))
            sized = {"address": end + gap, "size": length, "requested_size": length}
            blocks.append(sized | {"state": "active_allocated", "frames": trace[-1]["frames"]})
            end += gap + length
            used += length
        gaps.append(start + size - end)
        segments.append({"device": 0, "address": start, "total_size": size, "blocks": blocks})
    trace.append(event("oom", 0, 60 * GIB) | {"device_free": 0})
    page, device = open_snapshot(trace, segments)

    drawn = device["ooms"][0]["segment_map"]
    assert (drawn["segment_count"], drawn["bytes"]) == (5001, sum(sizes))
    assert (drawn["free_bytes"], drawn["largest_free_bytes"]) == (sum(sizes) - used, max(gaps))
    assert len(drawn["segments"]) == 4096
    for segment in drawn["segments"]:
        runs = [run[3:] or [run[1], 1] for run in segment["blocks"]]
        count = 4 if segment["bytes"] == 2 * MIB else 30_000
        assert [sum(column) for column in zip(*runs, strict=True)] == [segment["used_bytes"], count]
    assert (tmp_path / "page.html").stat().st_size < 1_200_000
    assert len(page.texts("#segment-map rect")) < 20_000
    assert "905 with less free space are left out" in page.text("#segments")
    assert page.text("h1").startswith("Out of memory")
    assert page.text("h1") not in page.text("#findings"), "the error is told once"
    page.click("#by-segment .handle")
    assert "small blocks" in page.text("#by-segment .expansion")
    assert_no_accidents(page)


def test_the_first_steps_of_a_long_run_keep_their_shape(open_snapshot):
    weights, activation, gradient, state = (n << 32 for n in range(1, 5))
    trace = [event("alloc", weights, 8 * MIB, "_apply", f"{TORCH}/nn/modules/module.py")]
    for step in range(3000):
        trace += [
            event("alloc", activation, 32 * MIB, "forward"),
            event("alloc", gradient, 8 * MIB, "backward", f"{TORCH}/autograd/__init__.py"),
            event("free_completed", activation, 32 * MIB),
            event("alloc", state, 16 * MIB, "step", f"{TORCH}/optim/adam.py", step % 2),
            event("free_completed", state, 16 * MIB),
            event("free_completed", gradient, 8 * MIB),
        ]
    page, device = open_snapshot(trace)

    def levels(timeline, category):
        packed = device[timeline]["categories"][category]
        return [(item[0] if isinstance(item, list) else item) // MIB for item in packed]

    assert levels("tensor_timeline", "activation").count(0) <= 2, "by time, the steps run together"
    assert levels("first_steps", "activation") == [0, 32] * 4 + [0]
    assert page.texts("#timeline-view button") == ["Tensors", "First steps"]
    page.click("#timeline-view button", "First steps")
    assert page.text("#time-range") == "event 0 to event 22"
    assert {"Parameters", "Activations", "Gradients"} <= set(page.texts(".legend"))
