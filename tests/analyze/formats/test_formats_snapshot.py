"""PyTorch's memory snapshots, and pickles that are none."""

import os
import pickle
from collections import OrderedDict

import pytest

from harness import GIB, MIB


def frame(name, filename="??", line=0):
    return {"name": name, "filename": filename, "line": line}


NATIVE = [frame("torch::unwind::unwind()"), frame("at::mul()", "Mul.cpp", 7), frame("PyEval_X")]
NATIVE += [
    frame("slot_tp_call", "Objects/typeobject.c", 7623),
    frame("??", "/lib/libc.so.6", 160329),
]
NATIVE += [frame("_start", "/usr/bin/python3.11", 4224)]
PYTHON = [frame("call", "/v/site-packages/torch/nn.py", 9), frame("step", "/home/train.py", 88)]


def event(action, addr, size, time_us=None, frames=()):
    times = {} if time_us is None else {"time_us": 1_780_000_000_000_000 + time_us}
    return {"action": action, "addr": addr, "size": size, "stream": 0, "frames": frames} | times


def segment(*blocks):
    return {"device": 0, "address": 4096, "total_size": 2 * MIB, "blocks": list(blocks)}


def block(size, state="active_allocated", **more):
    return {"size": 512, "requested_size": size, "state": state} | more


def snapshot(*traces, segments=(), protocol=4):
    return pickle.dumps({"segments": list(segments), "device_traces": list(traces)}, protocol)


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_stacks_and_times(files, protocol):
    trace = [
        event("alloc", 2**47, 5 * GIB, 0, NATIVE + PYTHON),
        event("free_requested", 2**47, 5 * GIB, 100),
        event("alloc", 512, 300, 250_000, NATIVE),
        event("free_completed", 2**47, 5 * GIB, 1_000_000),
    ]
    device = files.device(snapshot([], trace, protocol=protocol))
    assert (device["device"], device["peak_live_bytes"]) == (1, 5 * GIB + 300)
    assert (device["live_peak_time_s"], device["window_s"], device["live_bytes"]) == (0.25, 1, 300)
    assert [holder["where"] for holder in device["at_peak"]] == ["train.py:88", "at::mul()"]
    assert device["at_peak"][0]["stack"] == [
        "at::mul() (Mul.cpp:7, native)",
        "call (/v/site-packages/torch/nn.py:9)",
        "step (/home/train.py:88)",
    ]


def test_one_that_pytorch_wrote(files):
    """Recording began with blocks of 1 and 3 MiB live, of which the second was then freed."""
    device = files.device(files.sample("snapshot.pickle"))
    assert (device["peak_live_bytes"], device["other_bytes"]) == (8 * MIB, 0)
    assert any("began mid-run" in note for note in device["notes"])
    (oom,) = device["ooms"]
    assert oom["requested_bytes"] == 400 * GIB
    assert [(held["bytes"], held["where"]) for held in oom["holders"]] == [
        (MIB, None),
        (1000, "snap.py:6"),
    ]


def test_one_from_a_real_gpu(files):
    report = files.report(files.shared("formats/pt_cs336_xl_expandable.pickle"))
    (device,) = report["processes"][0]["devices"]
    assert (device["alloc_count"], device["peak_live_bytes"]) == (2218, 39_404_062_720)
    assert (device["other_bytes"], report["findings"]) == (0, [])
    older, largest = device["at_peak"][:2]
    assert (older["bytes"], older["where"], largest["where"]) == (
        13_635_938_304,
        None,
        "model.py:40",
    )


def test_segments_without_a_trace(files):
    old = block(None, history=[{"real_size": 7, "frames": PYTHON}])
    segments = [segment(block(100, frames=PYTHON), block(0, "inactive"), old)]
    for content in (snapshot([], segments=segments), pickle.dumps(segments)):
        device = files.device(content)
        assert [(held["bytes"], held["count"]) for held in device["at_end"]] == [(107, 2)]
        assert (device["peak_step"], device["oom_count"]) == (None, None)
        assert any("no trace" in note for note in device["notes"])


def test_a_block_that_the_trace_made_counts_once(files):
    segments = [segment(block(100), block(200))]
    device = files.device(snapshot([event("alloc", 4096 + 512, 200)], segments=segments))
    assert (device["live_bytes"], device["other_bytes"], device["time_s"]) == (300, 0, None)


@pytest.mark.parametrize("protocol", [2, 4])
def test_nothing_is_executed(files, protocol):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(files.folder / "made"),)

    for value in (MakesFolder(), OrderedDict(), len):
        assert "names a class or function" in files.refusal(snapshot([value], protocol=protocol))
    assert not (files.folder / "made").exists()


def test_shared_values_are_not_expanded(files):
    laughs = cycle = []
    cycle.append(cycle)
    for _ in range(100):
        laughs = [laughs, laughs]
    frames = [laughs, *PYTHON * 100_000]
    trace = [event("alloc", 1, 8, frames=frames)] * 100_000
    assert files.device(snapshot(trace))["alloc_count"] == 100_000
    assert "repeats its lists" in files.refusal(snapshot(*[trace] * 16))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (snapshot([event("alloc", 1, 8)])[:-9], "cut off, at byte"),
        (snapshot([event("alloc", 1, 8)], protocol=0), "protocols 2 to 5"),
        (b"\x80\x06N.", "protocols 2 to 5"),
        (b"\x80\x04" + b"(" * 300, "nested more than 256"),
        (b"\x80\x02]r\xff\xff\xff\x7f.", "memo"),
        (b"\x80\x04\x8d" + b"\xff" * 8, "cut off"),
        (b"\x80\x04h\x05.", "damaged"),
        (pickle.dumps({"loss": 0.3}), "no PyTorch memory snapshot"),
        (pickle.dumps([1, 2]), "no PyTorch memory snapshot"),
        (snapshot([]), "no allocations"),
        (snapshot([event("alloc", 1, -8)]), "size from 0 to 512 GiB"),
        (snapshot(*[[]] * 999, [event("alloc", 1, 8)]), "device 999"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_pickle_is_explained(files, content, message):
    assert message in files.refusal(content)
