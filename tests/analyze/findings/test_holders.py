"""Who holds the memory, and what the report remarks on."""

import re
import select
import shutil
import socket

import pytest

from harness import MIB, ROOT, output_of
from scenarios import held_by, total

LEAK = 3 * MIB + 1


def line_of(text, source="scenarios.c"):
    lines = (ROOT / "tests/support" / source).read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if text in line)


def test_a_leak_that_ends_in_a_kill_is_named_with_its_exact_bytes(scenarios):
    scenarios.play("load_weights=10", "leak_each_step", "die", VPSIM_MODEL="255M")
    report = scenarios.report()
    (process,) = report["processes"]
    (device,) = process["devices"]
    count = (255 - 20) // 4
    (oom,) = device["ooms"]
    assert (process["ended"], oom["requested_bytes"], report["problems"]) == ("killed", LEAK, [])
    for holders in (device["at_end"], oom["holders"], device["at_peak"]):
        assert (holders[0]["bytes"], holders[0]["count"]) == (count * LEAK, count)
        assert (
            holders[0]["stack"][0]
            == f"leak_each_step (scenarios.c:{line_of('3 * MIB + 1')}, scenarios)"
        )
        assert held_by("load_weights", holders) == (20 * MIB, 10)
    assert total(device["at_peak"]) == device["peak_live_bytes"]
    assert total(device["at_end"]) == device["live_bytes"] == oom["live_bytes"]

    (finding,) = [each for each in report["findings"] if each["kind"] != "out_of_memory"]
    assert (finding["kind"], finding["stack"]) == ("leak", device["at_end"][0]["stack"])
    text = " ".join(scenarios.command("report").stdout.split())
    assert re.search(rf"leak: leak_each_step .*\({count * LEAK:,} bytes in {count} alloc", text)


def test_holders_differ_from_moment_to_moment(scenarios):
    scenarios.play("use_library=10", "spike=100", "be_refused=1", "load_weights=3", "be_refused=40")
    device = scenarios.device()
    assert [h["bytes"] // MIB for h in device["at_peak"]] == [100, 10]
    assert [h["bytes"] // MIB for h in device["at_end"]] == [10, 6]
    assert [total(oom["holders"]) // MIB for oom in device["ooms"]] == [10] + [16] * 31
    assert device["oom_count"] == 41


def test_a_holder_is_charged_to_the_library_that_asked(scenarios):
    scenarios.play("use_library=10")
    device = scenarios.device()
    (holder,) = device["at_peak"]
    assert holder["library"] == "libholder.so"
    assert holder["stack"][:2] == [
        f"inlined_take (holder.c:{line_of('cuMemAlloc', 'holder.c')}, libholder.so)",
        f"holder_take (holder.c:{line_of('return inlined', 'holder.c')}, libholder.so)",
    ]
    place = f"use_library (scenarios.c:{line_of('holder_take((size_t)')})"
    assert (
        device["headline"] == f"At the peak, libholder.so held 10.00 MiB, allocated under {place}"
    )


def test_a_cache_is_named_in_place_of_the_line_that_grew_it(build, scenarios, tmp_path):
    cache = shutil.copy(build.program("support/libholder.so"), tmp_path / "librmm.so")
    preload = build.preload(build.library, cache)
    scenarios.play("use_library=10", "load_weights=1", LD_PRELOAD=preload, VRAMPOOL_DIR="a")
    scenarios.play("use_library=30", "load_weights=1", LD_PRELOAD=preload, VRAMPOOL_DIR="b")
    device = scenarios.device("a")
    assert device["headline"].startswith("At the peak, RMM's cache held 10.00 MiB")
    assert [holder["cache"] for holder in device["at_peak"]] == ["RMM", None]
    for argv in (["report", "a"], ["report", "a", "--since=1h"], ["diff", "a", "b"]):
        text = scenarios.command(*argv).stdout
        assert "RMM's cache" in text and not re.search("use_library(?!=)", text)


def test_the_first_screen_explains_the_error_that_ended_a_job(scenarios):
    job = {"VRAMPOOL_RUN_ID": "job", "VPSIM_MODEL": "255M"}
    scenarios.play("be_refused=1", RANK=0, **job)
    for rank in range(1, 8):
        scenarios.play("spike=1", RANK=rank, **job)
    scenarios.play("leak_each_step", "die", RANK=8, **job)
    (oom,) = scenarios.report()["processes"][8]["devices"][0]["ooms"]
    screen = " ".join(" ".join(scenarios.command("report").stdout.splitlines()[:25]).split())
    assert "Out of memory on GPU 0: scenarios, rank 8" in screen and "1 more device" in screen
    assert all(oom[part] in screen for part in ("what", "memory", "why", "advice"))


def test_a_library_that_has_changed_or_gone_is_not_misread(build, scenarios, tmp_path):
    original, copy = build.program("support/libholder.so"), tmp_path / "lib/libholder.so"
    copy.parent.mkdir()
    shutil.copy(original, copy)
    scenarios.play("use_library=10", LD_PRELOAD=build.preload(build.library, copy))

    def read(*flags):
        report = scenarios.report(*flags)
        (holder,) = report["processes"][0]["devices"][0]["at_peak"]
        assert holder["library"] == "libholder.so" and held_by("use_library", [holder])[0]
        return holder["stack"][0], " ".join(problem["message"] for problem in report["problems"])

    output_of("strip", copy)
    assert read() == ("holder_take (libholder.so)", "")
    shutil.copy(build.program("trace/libremote_disk.so"), copy)
    frame, problem = read()
    assert re.fullmatch(r"libholder\.so\+0x\w+", frame) and "not the build that ran" in problem
    copy.unlink()
    assert read()[0] == frame and "not on this machine" in read()[1]
    assert read("--symbols", original.parent)[0].startswith("inlined_take (holder.c:")


def test_without_stacks_bytes_are_still_exact(scenarios):
    scenarios.play("load_weights=3", "create_handle=1", "die", VRAMPOOL_TRACE="events")
    found = [(h["kind"], h["bytes"], h["stack"]) for h in scenarios.device()["at_end"]]
    assert found == [("handle", 8 * MIB, []), ("block", 6 * MIB, [])]


def test_without_a_trace_there_is_a_log_alone(scenarios):
    scenarios.play("load_weights=3", VRAMPOOL_TRACE="off")
    assert [path.suffix for path in scenarios.logs.iterdir()] == [".jsonl"]
    assert (scenarios.device()["traced"], scenarios.device()["at_peak"]) == (False, [])


def test_a_trace_alone_gives_a_report(scenarios):
    scenarios.play("load_weights=3", "mark", "spike=10")
    whole = scenarios.report()["processes"][0]
    scenarios.sandbox.log().path.unlink()
    alone = scenarios.report()["processes"][0]
    assert [alone[key] for key in ("pid", "ended")] == [whole["pid"], "exit"]
    assert [mark["name"] for mark in alone["marks"]] == ["=<i>mark</i>"]
    for key in ("name", "at_peak", "at_end", "peak_owned_bytes", "cached_bytes", "free_count"):
        assert alone["devices"][0][key] == whole["devices"][0][key]


@pytest.mark.parametrize(
    ("steps", "kind", "function"),
    [
        ("leak_each_step=30 sleep_ms=300", "leak", "leak_each_step"),
        ("leak_each_step sleep_ms=1200", "leak", "leak_each_step"),
        ("leak_pinned=40 die", "leak", "leak_pinned"),
        ("use_scratch=2000", "churn", "use_scratch"),
        ("create_handle=0 sleep_ms=1200", "unmapped", "create_handle"),
    ],
)
def test_each_pattern_gets_its_finding(scenarios, steps, kind, function):
    scenarios.play(*steps.split(), VPSIM_MODEL="255M")
    (finding,) = [each for each in scenarios.report()["findings"] if each["kind"] == kind]
    assert any(frame.startswith(function) for frame in finding["stack"])
    assert finding["advice"]


@pytest.mark.parametrize(
    "steps",
    [
        "load_weights=50 use_scratch=300",
        "load_weights=50 sleep_ms=500 be_refused=1",
        "load_weights=50 be_refused=1 use_scratch=100",
        "create_handle=1 copy_pinned sleep_ms=1200",
    ],
)
def test_what_is_merely_long_lived_gets_none(scenarios, steps):
    scenarios.play(*steps.split())
    kinds = [each["kind"] for each in scenarios.report()["findings"]]
    assert kinds == ["out_of_memory"] * ("be_refused" in steps)


def test_a_job_is_ordered_by_rank_and_its_cards_are_matched_by_uuid(scenarios):
    job = {"VRAMPOOL_RUN_ID": "job", "VPSIM_DEVICES": 2}
    scenarios.play("spike=30", SLURM_PROCID=2, CUDA_VISIBLE_DEVICES=1, **job)
    scenarios.play("spike=10", RANK=0, CUDA_VISIBLE_DEVICES=1, **job)
    scenarios.play("spike=20", OMPI_COMM_WORLD_RANK=1, CUDA_VISIBLE_DEVICES=0, **job)
    report = scenarios.report()
    assert [p["devices"][0]["at_peak"][0]["bytes"] // MIB for p in report["processes"]] == [
        10,
        20,
        30,
    ]
    assert [[user["rank"] for user in card["users"]] for card in report["cards"]] == [[1], [0, 2]]
    assert f"2 processes used {report['cards'][1]['uuid']}" in scenarios.command("report").stdout


def test_a_file_with_a_build_id_is_not_the_one_that_ran_without(build, scenarios, tmp_path):
    copy = tmp_path / "libother.so"
    shutil.copy(build.program("support/libholder_without_id.so"), copy)
    scenarios.play("use_library=10", LD_PRELOAD=build.preload(build.library, copy))
    assert scenarios.device()["at_peak"][0]["stack"][0].startswith("inlined_take (")
    shutil.copy(build.program("support/libholder.so"), copy)
    assert scenarios.device()["at_peak"][0]["stack"][0].startswith("libother.so+0x")
    assert "not the build that ran" in scenarios.report()["problems"][0]["message"]


def test_no_debuginfod_server_is_asked(build, scenarios, tmp_path):
    copy = shutil.copy(build.program("support/libholder.so"), tmp_path)
    output_of("strip", copy)
    scenarios.play("use_library=10", LD_PRELOAD=build.preload(build.library, copy))
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}"
        scenarios.report(
            DEBUGINFOD_URLS=url,
            DEBUGINFOD_TIMEOUT=1,
            DEBUGINFOD_CACHE_PATH=tmp_path / "cache",
            no_proxy="*",
        )
        assert select.select([server], [], [], 0)[0] == []
