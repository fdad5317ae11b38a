"""Snapshots that began mid-run, and what `report` and `replay` make of PyTorch's cache."""

import json
import pickle

import pytest
from toy_cache import Cache, dump, frames

from harness import GIB, MIB


def held(holders):
    return [(holder["where"], holder["bytes"]) for holder in holders]


def replay(files, content, card):
    done = files.command("replay", "--json", f"--device-memory={card}", files.write(content))
    return json.loads(done.stdout)


@pytest.mark.parametrize("expandable", [False, True])
@pytest.mark.parametrize("seed", range(6))
def test_the_peaks_are_true_wherever_the_recording_begins(files, seed, expandable):
    cache = Cache(expandable=expandable).churn(seed, 60 * seed)
    cache.record()
    device = files.device(dump(cache.churn(~seed, 200)))
    assert device["peak_live_bytes"] == device["peak_tensor_bytes"] == cache.peak
    assert device["live_bytes"] == device["tensor_bytes"] == cache.live()
    assert device["peak_reserved_bytes"] == cache.peak_reserved
    assert device["framework_cached_bytes"] == cache.reserved() - cache.live()
    assert device["alloc_count"] == sum(entry["action"] == "alloc" for entry in cache.trace)
    for name in ("at_peak", "tensors_at_peak"):
        assert sum(holder["bytes"] for holder in device[name]) == cache.peak


@pytest.mark.parametrize(("context", "where"), [("all", None), ("alloc", "data.py:7")])
def test_an_older_block_is_never_charged_to_the_line_that_dropped_it(files, context, where):
    cache = Cache(context=context)
    cache.alloc(3 * GIB, "model.py:4")
    batch = cache.alloc(GIB, "data.py:7")
    cache.record()
    for _ in range(20):
        cache.free(cache.alloc(MIB, "train.py:6"))
    cache.free(batch)
    expected = [("model.py:4", 3 * GIB), (where, GIB), ("train.py:6", MIB)]
    device = files.device(dump(cache))
    assert held(device["at_peak"]) == held(device["tensors_at_peak"]) == expected


def replace_states(count=40):
    cache = Cache()
    states = [cache.alloc(10 * MIB, "optimizer.py:20") for _ in range(count)]
    spare = [cache.alloc(10 * MIB, "setup.py:1") for _ in range(count)]
    for address in spare:
        cache.free(address)
    cache.record()
    for old in states:
        cache.free(cache.alloc(10 * MIB, "optimizer.py:78"))
        cache.alloc(10 * MIB, "optimizer.py:74")
        cache.free(old)
    return cache


def test_replacing_older_tensors_is_no_leak(files):
    report = files.report(dump(replace_states()))
    assert report["findings"] == []
    assert report["processes"][0]["devices"][0]["peak_live_bytes"] == 410 * MIB


def test_a_leak_is_found_beside_older_tensors(files):
    cache = Cache()
    cache.alloc(GIB, "model.py:4")
    cache.record()
    for _ in range(40):
        scratch = cache.alloc(64 * MIB, "train.py:6")
        cache.alloc(8 * MIB, "train.py:7")
        cache.free(scratch)
    (finding,) = files.report(dump(cache))["findings"]
    assert (finding["kind"], finding["where"], finding["bytes"]) == (
        "leak",
        "train.py:7",
        320 * MIB,
    )


def test_tensors_without_a_stack_are_one_holder(files):
    cache = Cache()
    for number in range(10):
        address = cache.alloc((100 + number) * MIB, "a.py:1")
        cache.blocks[address] = cache.blocks[address][0], []
    cache.alloc(50 * MIB, "cache.py:9")
    cache.record()
    device = files.device(dump(cache))
    assert held(device["at_peak"]) == [(None, 1045 * MIB), ("cache.py:9", 50 * MIB)]
    assert "1.07 GiB" in files.command("report", "input").stdout.split("Allocations")[0]


def test_a_trace_that_skips_free_completed(files):
    cache = Cache().churn(1, 200)
    cache.trace = [entry for entry in cache.trace if entry["action"] != "free_completed"]
    assert files.device(dump(cache))["peak_live_bytes"] == cache.peak


def pin_a_segment(begins_late):
    cache = Cache()
    cache.free(cache.alloc(5 * GIB, "job.py:6"))
    cache.alloc(64 * MIB, "job.py:8")
    if begins_late:
        cache.record()
        cache.free(cache.alloc(MIB, "job.py:9"))
    cache.refuse(6 * GIB, "job.py:10", device_free=3 * GIB)
    return dump(cache)


@pytest.mark.parametrize("begins_late", [False, True])
def test_an_error_gets_its_diagnosis(files, begins_late):
    report = files.report(pin_a_segment(begins_late))
    (device,) = report["processes"][0]["devices"]
    (oom,) = device["ooms"]
    assert (oom["outcome"], oom["diagnosis"]) == ("error", "fragmentation")
    assert (oom["where"], held(oom["tensors"])) == ("job.py:10", [("job.py:8", 64 * MIB)])
    assert (oom["reserved_bytes"], device["oom_error_count"]) == (5 * GIB, 1)
    (finding,) = [each for each in report["findings"] if each["kind"] == "fragmentation"]
    assert finding["where"] == "job.py:8"


def test_a_workspace_that_a_convolution_does_without_is_no_error(files):
    cache = Cache()
    convolution = "site-packages/torch/nn/modules/conv.py:543"
    cache.refuse(9 * GIB, convolution, device_free=GIB)
    cache.alloc(MIB, convolution)
    device = files.device(dump(cache))
    assert (device["oom_error_count"], device["ooms"][0]["outcome"]) == (0, "recovered")
    assert replay(files, dump(cache), "1G")["fits"] is True


def test_replay_answers_between_the_tensors_and_the_reserved_peak(files):
    cache = Cache().churn(3, 300)
    assert cache.peak < cache.peak_reserved
    cards = [cache.peak - 1, cache.peak, cache.peak_reserved - 1, cache.peak_reserved]
    answers = [replay(files, dump(cache), card) for card in cards]
    assert [answer["fits"] for answer in answers] == [False, None, None, True]
    for answer in answers:
        assert {pool["fits"] for pool in answer["pools"]} == {answer["fits"]}
        assert answer["fits_with_other"] == answer["fits"]
        assert answer["cache"]["enough_device_bytes"] == cache.peak_reserved
        assert ("vrampool fit" in answer["reason"]) == (answer["fits"] is None)
    text = files.command("replay", "input", f"--device-memory={cache.peak}").stdout
    assert "Fits unknown" in " ".join(text.split())


def test_the_device_with_the_worst_answer_speaks_for_the_run(files):
    fullest, loosest = Cache(0), Cache(1)
    fullest.alloc(300 * MIB, "a.py:1")
    for size in (100, 150, 200):
        loosest.free(loosest.alloc(size * MIB, "a.py:2"))
    answers = [replay(files, dump(fullest, loosest), card) for card in ("250M", "400M", "450M")]
    assert [(each["device"], each["fits"]) for each in answers] == [
        (0, False),
        (1, None),
        (0, True),
    ]


def test_spare_segments_that_cannot_fragment_do_not_count(files):
    content = dump(replace_states())
    assert [replay(files, content, card)["fits"] for card in ("409M", "410M")] == [False, True]


def test_a_snapshot_with_an_error_or_without_a_trace_never_fits(files):
    cache = Cache().churn(2, 50)
    cache.record()
    for content in (pin_a_segment(False), dump(cache)):
        assert [replay(files, content, card)["fits"] for card in ("1K", "1T")] == [False, None]


def test_segments_that_cannot_hold_the_tensors_prove_nothing(files):
    trace = [{"action": "alloc", "addr": 512, "size": GIB, "frames": frames("a.py:1")}]
    answer = replay(files, pickle.dumps({"segments": [], "device_traces": [trace]}), "2G")
    assert (answer["fits"], answer["cache"]["peak_reserved_bytes"]) == (None, None)
