"""Kills, rotation, disk faults and damage."""

import json
import os
import pty
import random
import struct
import subprocess
import time

import pytest

from harness import MIB, ROOT, TIMEOUT_S, Log
from living import go_on
from scenarios import held_by, total

THREADS = 4
SAMPLES = ROOT / "tests/samples"


@pytest.mark.parametrize("seed", range(4))
def test_no_completed_allocation_is_lost_to_a_kill(scenarios, tmp_path, seed):
    chance, counter = random.Random(seed), tmp_path / "completed"

    def completed():
        return struct.unpack("q", counter.read_bytes())[0]

    for attempt in range(26):
        counter.write_bytes(bytes(8))
        folder, disk = tmp_path / str(attempt), chance.choice(["1M", "256M"])
        with scenarios.running("race", VRAMPOOL_DIR=folder, VRAMPOOL_DISK=disk) as process:
            while not completed():
                assert process.poll() is None
                time.sleep(0.001)
            time.sleep(chance.uniform(0, 0.05))
        device = scenarios.device(folder)
        kept = [h for h in device["at_end"] if not held_by("use_scratch", [h])[0]]
        size, count = held_by("race_on", kept)
        assert completed() <= count <= completed() + THREADS
        assert size == 512 * count
        assert total(device["at_end"]) == device["live_bytes"]


@pytest.mark.parametrize("ending", [[], ["die"]], ids=["exit", "kill"])
def test_rotation_keeps_totals_peaks_and_holders_exact(scenarios, ending):
    steps = ["load_weights=5", "spike=500", "be_refused=2", "use_library=3"]
    steps += ["use_scratch=15000", "sleep_ms=250"] * 4
    scenarios.play(*steps, *ending, VRAMPOOL_DISK="1M", VRAMPOOL_INTERVAL="1ms")
    files = list(scenarios.logs.iterdir())
    assert sum(path.stat().st_size for path in files) <= MIB
    assert not [path for path in files if path.suffix == ".1"]
    for path in scenarios.logs.glob("*.jsonl.*"):
        start, device, totals = Log(path).records[:3]
        assert (start["segment"], device["type"]) == (int(path.suffix[1:]), "device")
        assert totals["type"] == "totals"

    report = scenarios.report()
    (device,) = report["processes"][0]["devices"]
    assert report["problems"] == []
    assert (device["alloc_count"], device["free_count"], device["oom_count"]) == (60007, 60001, 2)
    assert [h["bytes"] // MIB for h in device["at_peak"]] == [500, 10]
    assert held_by("spike", device["at_peak"]) == (500 * MIB, 1)
    assert held_by("holder_take", device["at_end"]) == (3 * MIB, 1)
    assert (device["peak_live_bytes"], total(device["at_end"])) == (510 * MIB, 13 * MIB)

    for path in scenarios.logs.glob("*.trace*"):
        path.unlink()
    by_log = scenarios.device()
    assert (by_log["alloc_count"], by_log["peak_live_bytes"]) == (60007, 510 * MIB)


def test_a_missing_segment_is_named_and_costs_no_bytes(scenarios):
    scenarios.play("use_scratch=4000", "load_weights=5", "use_scratch=6000", VRAMPOOL_DISK="1M")
    next(scenarios.logs.glob("*.trace.2")).unlink()
    assert "segment that is missing" in scenarios.report()["problems"][0]["message"]
    assert held_by("load_weights", scenarios.device()["at_end"]) == (10 * MIB, 5)


def test_more_holders_than_a_segment_has_room_for_lose_frames_and_not_bytes(scenarios):
    assert scenarios.play("many_stacks=3000", "use_scratch=30000", VRAMPOOL_DISK="1M").stderr == ""
    holders = scenarios.device()["at_end"]
    assert total(holders) == 3000 * 512
    assert 1000 < held_by("many_stacks", holders)[1] < 3000


def test_a_disk_setting_too_small_for_the_bytes_alone_ends_the_trace(scenarios):
    done = scenarios.play("many_stacks=12000", VRAMPOOL_DISK="1M")
    assert done.stderr.count("VRAMPOOL_DISK is too small") == 1
    assert scenarios.device()["live_bytes"] == 12000 * 512


def test_a_trace_that_someone_empties_starts_again(scenarios):
    with scenarios.running("load_weights=5", "hold", "use_library=3") as process:
        time.sleep(0.002)
        os.truncate(scenarios.trace(), 0)
        assert process.communicate("\n", TIMEOUT_S)[1] == ""
        assert process.returncode == 0
    assert [h["bytes"] // MIB for h in scenarios.device()["at_end"]] == [10, 3]


def limit(process, setting):
    subprocess.run(["prlimit", f"--pid={process.pid}", f"--{setting}:"], check=True)


@pytest.mark.parametrize(
    ("fault", "cure"), [("fsize=8", "fsize=unlimited"), ("nofile=3", "nofile=1024")]
)
def test_a_fault_at_a_rotation_costs_no_old_segment_and_passes(scenarios, fault, cure):
    steps = ["load_weights=5", "use_scratch=9000", "hold", "use_scratch=5000", "sleep_ms=3300"]
    steps += ["hold", "sleep_ms=50", "use_library=3"]
    with scenarios.running(*steps, VRAMPOOL_DISK="1M", VRAMPOOL_INTERVAL="1ms") as process:
        if fault.startswith("fsize"):
            time.sleep(0.002)
            os.truncate(scenarios.trace(), 100)  # so that a new segment is due
        limit(process, fault)
        go_on(process)
        assert held_by("load_weights", scenarios.device()["at_end"]) == (10 * MIB, 5)
        limit(process, cure)
        assert len(process.communicate("\n", TIMEOUT_S)[1].splitlines()) == 1
    (process,) = scenarios.report()["processes"]
    assert process["ended"] == "exit"
    assert [h["bytes"] // MIB for h in process["devices"][0]["at_end"]] == [10, 3]


def test_after_a_full_disk_the_trace_goes_on_with_exact_holders(scenarios):
    steps = ["hold", "use_scratch=9000", "load_weights=5", "hold", "use_library=3"]
    with scenarios.running(*steps, VRAMPOOL_INTERVAL="1h") as process:
        limit(process, "fsize=70000")
        go_on(process)
        limit(process, "fsize=unlimited")
        (warning,) = process.communicate("\n", TIMEOUT_S)[1].splitlines()
    assert "cannot write the trace" in warning
    assert "could not be written" in scenarios.report()["problems"][0]["message"]
    assert [h["bytes"] // MIB for h in scenarios.device()["at_end"]] == [10, 3]


@pytest.fixture
def written(scenarios):
    scenarios.play("load_weights=20", "use_library=3", "use_scratch=20")
    return scenarios.trace().read_bytes()


def read_variants(scenarios, variants):
    """For each: its problems, and its live bytes or None. One command reads them all."""
    folder = scenarios.sandbox.folder / "variants"
    folder.mkdir()
    paths = [folder / f"{number}.trace" for number in range(len(variants))]
    for path, content in zip(paths, variants, strict=True):
        path.write_bytes(content)
    report = scenarios.report(folder, status=None)
    problems, live = {}, {}
    for problem in report["problems"]:
        problems[problem["path"]] = problem["message"]
    for process in report["processes"]:
        live[process["trace"]] = sum(total(device["at_end"]) for device in process["devices"])
    return [(problems.get(str(path), ""), live.get(str(path))) for path in paths]


def test_a_trace_cut_at_any_byte_gives_what_came_before_and_says_so(scenarios, written):
    *cut, whole = read_variants(scenarios, [written[:size] for size in range(len(written) + 1)])
    assert whole == ("", 43 * MIB)
    assert all("cut off" in problem for problem, _ in cut)
    assert {(live or 0) // MIB for _, live in cut} == {*range(0, 41, 2), 43}


def test_damage_anywhere_is_named_and_the_rest_is_read(scenarios, written):
    chance, variants = random.Random(1), []
    for at in range(16, len(written), 7):
        junk = bytes([written[at] ^ chance.randint(1, 255)]) + chance.randbytes(
            chance.choice([0, 30])
        )
        variants.append(written[:at] + junk + written[at + len(junk) :])
    variants += [
        written[:at] + bytes(100) + written[at + 100 :] for at in range(16, len(written) - 120, 50)
    ]
    results = read_variants(scenarios, variants)
    assert all("damaged" in problem or "cut off" in problem for problem, _ in results)
    assert sum((live or 0) >= 37 * MIB for _, live in results) > 0.7 * len(results)


def test_a_newer_format_and_a_stranger_are_refused_by_name(scenarios, written):
    newer = written[:8] + struct.pack("I", 3) + written[12:]
    (first, _), (second, _) = read_variants(scenarios, [newer, b"\xff\xff\xff" + written])
    assert "format 3" in first and "newer vrampool" in first
    assert "not a vrampool trace" in second


def test_the_sample_of_format_1_opens_whole(scenarios):
    report = scenarios.report(SAMPLES / "format-1-traced.trace")
    expected = json.loads((SAMPLES / "format-1-traced.expected.json").read_text())
    (device,) = report["processes"][0]["devices"]
    assert [p for p in report["problems"] if "--symbols" not in p["message"]] == []
    assert {key: device[key] for key in expected} == expected


def test_the_sample_of_a_later_log_segment_opens_whole(scenarios):
    path = SAMPLES / "format-1-segment.jsonl"
    (totals,) = Log(path).of("totals")
    assert scenarios.report(path)["problems"] == []
    assert scenarios.device(path)["alloc_count"] == totals["alloc_count"] == 6


def peak_memory_of_report(scenarios, folder, **streams):
    argv = [
        "/usr/bin/time",
        "-f%M",
        "-o",
        folder / "kib",
        scenarios.sandbox.build.command,
        "report",
        folder,
    ]
    subprocess.run(argv, stdout=subprocess.DEVNULL, check=True, **streams)
    return int((folder / "kib").read_text())


def test_memory_does_not_grow_with_events_and_a_terminal_gets_a_progress_bar(
    build, scenarios, tmp_path
):
    if build.sanitized:
        pytest.skip("a sanitizer holds on to freed memory")
    scenarios.play("use_scratch=1000", VRAMPOOL_DIR="few")
    scenarios.play("use_scratch=300000", VRAMPOOL_DIR="many")
    screen, terminal = pty.openpty()
    many = peak_memory_of_report(scenarios, tmp_path / "many", stderr=terminal)
    assert many < peak_memory_of_report(scenarios, tmp_path / "few") + 1024
    shown = os.read(screen, 65536)
    assert b"[###" in shown and shown.endswith(b"\r\x1b[K")
    assert scenarios.command("report", "many").stderr == ""
    os.close(screen)
    os.close(terminal)
