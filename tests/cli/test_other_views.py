"""export, diff and top."""

import csv
import io
import json
import os
import pty
import re
import subprocess
import time

import pytest

from harness import MIB, TIMEOUT_S
from scenarios import highest, total

NASTY = '=a"b\\c,\nd\x1b[2J'


def table(scenarios, *flags):
    return list(
        csv.DictReader(io.StringIO(scenarios.command("export", "--format=csv", *flags).stdout))
    )


def until(condition):
    deadline = time.monotonic() + TIMEOUT_S
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_each_event_has_its_time_thread_kind_size_deltas_and_place(scenarios):
    scenarios.play(
        "spike=3",
        "spike=4",
        "create_handle=1",
        "be_refused=1",
        VRAMPOOL_DECAY="1h",
        VRAMPOOL_CACHE="1G",
    )
    rows = table(scenarios, "--table=events")
    fields = ["bytes", "additional_owned_bytes", "newly_mapped_bytes", "live_bytes"]
    assert [(r["action"], r["kind"], *(int(r[f]) // MIB for f in fields)) for r in rows] == [
        ("alloc", "block", 3, 4, 4, 3),
        ("free", "block", 3, 0, 0, 0),
        ("alloc", "block", 4, 0, 0, 4),
        ("free", "block", 4, 0, 0, 0),
        ("alloc", "handle", 8, 8, 0, 8),
        ("map", "handle", 8, 0, 8, 8),
        ("release", "block", 4, 0, 0, 8),
        ("oom", "block", 2**30, 0, 0, 8),
    ]
    assert {row["thread"] for row in rows} == {rows[0]["pid"]}
    assert len({row["address"] for row in rows[:4]}) == 1
    assert rows[-1]["where"].startswith("be_refused (scenarios.c:")
    assert [float(row["time_s"]) for row in rows] == sorted({float(row["time_s"]) for row in rows})


def test_samples_and_holders_are_tables_whose_text_stays_text(scenarios):
    scenarios.play("use_library=3", "copy_pinned", VRAMPOOL_RUN_ID=NASTY)
    samples, logged = table(scenarios), scenarios.sandbox.log().of("sample")
    assert [int(row["live_bytes"]) for row in samples] == [each["live_bytes"] for each in logged]
    assert sum(int(row["h2d_bytes"]) for row in samples) == 40 * MIB
    assert samples[0]["run_id"] == "'=a\"b\\c,\\x0ad\\x1b[2J"
    holders = table(scenarios, "--table=holders")
    assert [(h["moment"], int(h["bytes"]) // MIB) for h in holders] == [
        ("peak", 40),
        ("peak", 3),
        ("end", 3),
    ]
    assert re.match("inlined_take .* <- holder_take ", holders[-1]["stack"])


def test_the_timeline_keeps_the_peak_copies_marks_and_refusals(scenarios):
    scenarios.play(
        "use_scratch=50", "spike=500", "use_scratch=50", "copy_pinned", "mark", "be_refused=1"
    )
    events = json.loads(scenarios.command("export", "--format=perfetto").stdout)["traceEvents"]
    levels = [event["args"]["live"] for event in events if event["name"] == "GPU 0 MiB"]
    assert (max(levels), levels[-1]) == (500, 0)
    assert [(e["name"], e["args"]["bytes"]) for e in events if e["ph"] == "X"] == [
        ("h2d", 40 * MIB)
    ]
    assert [e["name"] for e in events if e["ph"] == "i"] == ["=<i>mark</i>", "out of memory"]


def test_a_failed_export_leaves_the_old_file_and_no_log_is_overwritten(scenarios, tmp_path):
    (tmp_path / "out").write_text("kept")
    scenarios.command("export", "--format=csv", "-o", "out", "absent", status=1)
    assert [path.read_text() for path in tmp_path.glob("out*")] == ["kept"]
    scenarios.play("spike=1")
    assert (
        "will not overwrite"
        in scenarios.command("report", "--html", scenarios.trace(), status=1).stderr
    )
    assert "No such file" in scenarios.command("report", "--html=absent/page", status=1).stderr


@pytest.mark.parametrize(
    "argv",
    [
        "export",
        "export --format=xml",
        "export --format=perfetto --table=events",
        "export --format=prometheus --follow",
        "export --format=csv --interval=0",
        "top a b",
        "diff a",
        "diff a b --threshold=-1",
        "diff a b --metric=colour",
    ],
)
def test_wrong_usage(scenarios, argv):
    assert "--help" in scenarios.command(*argv.split(), status=2).stderr


def test_following_keeps_a_file_true_through_rotation_and_exit(build, scenarios, tmp_path):
    metrics = tmp_path / "gpu.prom"

    def value(name):
        found = metrics.exists() and re.search(
            rf"^vrampool_{name}{{.*}} (\S+)$", metrics.read_text(), re.M
        )
        return found and float(found[1])

    argv = [
        build.command,
        "export",
        "--format=prometheus",
        "--follow",
        "--interval=10ms",
        "-o",
        metrics,
    ]
    steps = ["load_weights=5", "hold", "sleep_ms=300", "use_library=3", "hold"]
    with subprocess.Popen(argv, cwd=tmp_path) as follower:
        try:
            with scenarios.running(*steps, VRAMPOOL_INTERVAL="1ms", VRAMPOOL_DISK="1M") as process:
                until(lambda: value("live_bytes") == 10 * MIB)
                process.stdin.write("\n")
                process.stdin.flush()
                until(
                    lambda: (
                        value("live_bytes") == 13 * MIB and list(scenarios.logs.glob("*.jsonl.*"))
                    )
                )
                until(lambda: value("allocations_total") == 6)
            until(lambda: not value("live_bytes"))
        finally:
            follower.terminate()
    assert (follower.returncode, list(tmp_path.glob("gpu.prom*"))) == (0, [])


def test_top_shows_running_processes_alone(scenarios):
    scenarios.play("load_weights=1")
    scenarios.play("load_weights=2", "die")
    with scenarios.running("load_weights=5", "hold", VRAMPOOL_INTERVAL="10ms", RANK=3) as process:
        until(lambda: "10.00 MiB" in scenarios.command("top").stdout)
        title, _, row, note = scenarios.command("top").stdout.splitlines()
    assert title.startswith("1 running process in") and "Simulated" in note
    assert row.split()[:6] == ["scenarios", str(process.pid), "3", "0", "10.00", "MiB"]
    assert scenarios.command("top").stdout.startswith("0 running processes")


def test_followers_take_the_latest_run_and_a_trace_for_its_log(build, scenarios, tmp_path):
    def pids(*argv):
        return re.findall(r"^scenarios +(\d+)", scenarios.command("top", *argv).stdout, re.M)

    metrics = tmp_path / "gpu.prom"
    argv = [build.command, "export", "--format=prometheus", "--follow", "--interval=10ms"]

    def runs():
        return set(re.findall(r'run_id="(\w+)"', metrics.read_text() if metrics.exists() else ""))

    def running(run):
        return scenarios.running("spike=1", "hold", VRAMPOOL_INTERVAL="10ms", VRAMPOOL_RUN_ID=run)

    with subprocess.Popen([*argv, "--run=latest", "-o", metrics], cwd=tmp_path) as follower:
        try:
            with running("old") as old:
                trace = scenarios.trace()
                until(lambda: runs() == {"old"})
                with running("new") as new:
                    until(lambda: runs() == {"new"})
                    assert pids("--run=latest") == [str(new.pid)]
                    assert pids(trace) == [str(old.pid)]
        finally:
            follower.terminate()


def test_top_takes_a_terminal_and_gives_it_back(build, tmp_path):
    screen, terminal = pty.openpty()
    with subprocess.Popen([build.command, "top", tmp_path], stdin=terminal, stdout=terminal) as top:
        shown = b""
        while b"running" not in shown:
            shown += os.read(screen, 4096)
        os.write(screen, b"q")
        assert top.wait(TIMEOUT_S) == 0
    assert os.read(screen, 4096).endswith(b"\x1b[?1049l")
    os.close(screen)
    os.close(terminal)


def test_diff_names_what_grew_and_a_threshold_sets_the_status(scenarios):
    scenarios.play("load_weights=50", VRAMPOOL_DIR="a")
    scenarios.play("load_weights=50", "use_library=10", VRAMPOOL_DIR="b")
    found = json.loads(scenarios.command("diff", "--json", "a", "b").stdout)
    assert found["metrics"]["peak_live_bytes"] == {"a": 100 * MIB, "b": 110 * MIB}
    assert found["holders"] == [
        {"a": 0, "b": 10 * MIB, "library": "libholder.so", "routine": "use_library"}
    ]
    assert "+10.00 MiB  +10.0%" in scenarios.command("diff", "a", "b").stdout
    for threshold, status in [("10%", 0), ("9.9%", 1), ("10M", 0), ("9M", 1)]:
        scenarios.command("diff", "a", "b", "--threshold", threshold, status=status)
    scenarios.command("diff", "b", "a", "--threshold=0")
    scenarios.command("diff", "a", "b", "--threshold=0", "--metric=alloc_count", status=1)
    scenarios.command("diff", "a", "absent", status=1)


def test_the_page_stays_small_and_keeps_the_peak(build, scenarios, tmp_path):
    if "thread" in build.sanitizers:
        pytest.skip("one thread, and minutes under this sanitizer")
    scenarios.play("many_stacks=5000", "spike=900", "use_scratch=5000", "be_refused=40")
    trace = scenarios.trace().read_bytes()
    for copy in range(24):
        (scenarios.logs / f"{copy}.trace").write_bytes(trace)
    scenarios.command("report", "--html=page.html")
    page = (tmp_path / "page.html").read_text()
    data = json.loads(re.search(r'id="data">(.*?)</script>', page, re.S)[1])
    assert len(page) < 5_000_000 and len(data["processes"]) == 25
    for process in data["processes"]:
        (device,) = process["devices"]
        peak = 900 * MIB + 5000 * 512
        assert highest(device["timeline"]["live"]) == total(device["at_peak"]) == peak
