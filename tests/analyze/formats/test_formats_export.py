"""`export --format snapshot`, held to what PyTorch's viewer relies on."""

import pickle

import pytest
from toy_cache import Cache, dump

from harness import GIB, MIB


def export(files, content):
    done = files.command("export", "--format=snapshot", "-o", "out", files.write(content))
    return (files.folder / "out").read_bytes(), done.stderr


def pages(address, size):
    return set(range(address, address + size, 2 * MIB))


def check_device(snapshot, ordinal):
    """Plays the trace from nothing, to arrive at the listed segments. Returns the peaks."""
    mapped, live, peak, peak_reserved = set(), {}, 0, 0
    for entry in snapshot["device_traces"][ordinal]:
        action, address, size = entry["action"], entry.get("addr"), entry["size"]
        if action in ("segment_alloc", "segment_map"):
            assert not mapped & pages(address, size)
            mapped |= pages(address, size)
        elif action in ("segment_free", "segment_unmap"):
            assert mapped >= pages(address, size)
            mapped -= pages(address, size)
        elif action == "alloc":
            assert address not in live
            assert address - address % (2 * MIB) in mapped
            live[address] = size
        elif action == "free_completed":
            assert live.pop(address) == size
        peak, peak_reserved = max(peak, sum(live.values())), max(peak_reserved, len(mapped))
    for segment in (each for each in snapshot["segments"] if each["device"] == ordinal):
        address = segment["address"]
        assert mapped >= pages(address, segment["total_size"])
        mapped -= pages(address, segment["total_size"])
        used = 0
        for block in segment["blocks"]:
            assert block["address"] == address
            if block["state"] == "active_allocated":
                assert live.pop(address) == block["size"] == block["requested_size"]
                used += block["size"]
            address += block["size"]
        assert address == segment["address"] + segment["total_size"]
        assert used == segment["allocated_size"] == segment["active_size"]
    assert (mapped, live) == (set(), {})
    return peak, peak_reserved * 2 * MIB


@pytest.mark.parametrize("seed", range(6))
def test_it_is_consistent_and_reads_back_the_same(files, seed):
    caches = [Cache(device, expandable=device == 2).churn(seed, 40 * seed) for device in (0, 2)]
    for cache in caches:
        cache.record()
        cache.churn(seed + cache.device + 1, 200)
    exported, stderr = export(files, dump(*caches))
    snapshot = pickle.loads(exported)
    assert (snapshot["device_traces"][1], stderr) == ([], "")
    for cache in caches:
        assert check_device(snapshot, cache.device) == (cache.peak, cache.peak_reserved)
    before, after = (files.report(each)["processes"][0] for each in (dump(*caches), exported))
    for name in ("peak_live_bytes", "at_peak", "at_end"):
        assert [each[name] for each in after["devices"]] == [
            each[name] for each in before["devices"]
        ]


def test_frames_and_errors_keep_their_parts(files):
    stack = [
        {"filename": "libtorch.so", "line": 0, "name": "at::f(std::function<void (int)>)"},
        {"filename": "C:\\Program Files (x86)\\é</script>.py", "line": 39, "name": "<module>"},
    ]
    cache = Cache()
    cache.alloc(MIB, "a.py:1")
    cache.refuse(9 * GIB, "a.py:2", device_free=12345)
    cache.trace[-1]["frames"] = stack
    error = pickle.loads(export(files, dump(cache))[0])["device_traces"][0][-1]
    assert (error["action"], error["size"], error["device_free"]) == ("oom", 9 * GIB, 12345)
    assert error["frames"] == stack


def test_a_tensor_in_no_segment_gets_its_own(files):
    events = [("alloc", 2 * MIB), ("alloc", 8 * MIB), ("free_completed", 2 * MIB)]
    trace = [{"action": action, "addr": address, "size": 4 * MIB} for action, address in events]
    exported, _ = export(files, pickle.dumps({"device_traces": [trace]}))
    assert check_device(pickle.loads(exported), 0) == (8 * MIB, 8 * MIB)


def test_the_oldest_of_too_many_events_are_folded(files, build):
    if build.sanitized:
        pytest.skip("too slow under a sanitizer")
    weights = {"action": "alloc", "addr": 2**40, "size": GIB}
    pair = [{"action": action, "addr": 512, "size": 512} for action in ("alloc", "free_completed")]
    exported, stderr = export(files, pickle.dumps({"device_traces": [[weights, *pair * 500_010]]}))
    assert "last 1,000,000 of 1,000,021 events" in stderr
    device = files.device(exported)
    assert (device["peak_live_bytes"], device["alloc_count"]) == (GIB + 512, 500_001)


def test_a_run_without_tensors_is_refused(files, scenarios):
    scenarios.play("load_weights=2")
    for path in (scenarios.logs, files.write("op,id,bytes\nalloc,1,8\n")):
        done = files.command("export", "--format=snapshot", "-o", "out", path, status=1)
        assert "none of PyTorch's tensors" in done.stderr
        assert not (files.folder / "out").exists()
