"""report --since, running processes, runs that went unseen, sleep, and runs that died."""

import json
import os
import re
import subprocess
import time

import pytest

from harness import MIB, TIMEOUT_S
from scenarios import held_by

MARK = "=<i>mark</i>"


def flowing(done):
    return " ".join(done.stdout.split())


def until(condition):
    deadline = time.monotonic() + TIMEOUT_S
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_since_a_mark_counts_what_stayed_after_its_last_use(scenarios):
    before = ["load_weights=3", "mark", "load_weights=2", "mark"]
    scenarios.play(*before, "use_library=7", "spike=50", "copy_pinned", "load_weights=1", "die")
    since = scenarios.device("--since", MARK)["since"]
    live = since["live"]
    assert (live["before_bytes"], live["after_bytes"], live["exact"]) == (10 * MIB, 19 * MIB, True)
    assert [holder["bytes"] for holder in live["holders"]] == [7 * MIB, 2 * MIB]
    assert held_by("load_weights", live["holders"]) == (2 * MIB, 1)
    assert since["tensors"] is None
    text = flowing(scenarios.command("report", "--since", MARK))
    assert "+9.00 MiB, from 10.00 MiB to 19.00 MiB" in text
    assert "use_library" in text and "spike" not in text


def test_since_takes_a_time_from_the_end_from_the_start_or_in_utc(scenarios):
    scenarios.play("load_weights=3", "sleep_ms=30", "mark", "sleep_ms=30", "use_library=7")
    (process,) = scenarios.report()["processes"]
    mark_s = process["marks"][0]["time_s"]
    for since, grown in [
        (f"+{mark_s:.3f}s", 7),
        (f"{process['duration_s'] - mark_s:.3f}s", 7),
        ("1h", 13),
        (process["time"], 13),
        ("2999-01-01T00:00:00Z", 0),
    ]:
        live = scenarios.device("--since", since)["since"]["live"]
        assert live["after_bytes"] - live["before_bytes"] == grown * MIB, since


def test_since_says_when_the_files_no_longer_reach_back(scenarios):
    steps = ["mark", "load_weights=3", "use_scratch=40000", "use_library=7"]
    scenarios.play(*steps, VRAMPOOL_DISK="1M")
    live = scenarios.device("--since", MARK)["since"]["live"]
    assert not live["exact"] and live["holders"][0]["bytes"] == 7 * MIB
    assert held_by("load_weights", live["holders"]) == (0, 0)
    assert "no longer reach back" in flowing(scenarios.command("report", "--since", MARK))


def test_since_without_a_trace_gives_totals_and_no_holders(scenarios):
    scenarios.play("load_weights=3", VRAMPOOL_TRACE="off")
    live = scenarios.device("--since=1h")["since"]["live"]
    assert (live["before_bytes"], live["after_bytes"], live["holders"]) == (0, 6 * MIB, None)


def test_since_refuses_what_it_cannot_use(scenarios):
    scenarios.play("load_weights=1", "mark")
    assert f"last mark is {MARK}" in scenarios.command("report", "--since=typo", status=1).stderr
    assert "twice" in scenarios.command("report", "--since=1s", "-", status=2).stderr
    assert "--html" in scenarios.command("report", "--since=1s", "--html=a", status=2).stderr


def test_a_plain_report_has_the_latest_run_and_all_that_still_run(scenarios):
    scenarios.play("spike=1", VRAMPOOL_RUN_ID="a-ended")
    with scenarios.running("load_weights=2", "hold", VRAMPOOL_RUN_ID="b-server"):
        scenarios.play("spike=3", VRAMPOOL_RUN_ID="c-latest")
        found = [
            (each["run_id"], each["ended"], each["devices"][0]["peak_live_bytes"] // MIB)
            for each in scenarios.report()["processes"]
        ]
        assert found == [("b-server", "running", 4), ("c-latest", "exit", 3)]
        assert len(scenarios.report("--run=latest")["processes"]) == 1


def test_a_run_that_went_unseen_does_not_pass_for_the_one_before(build, scenarios):
    def run(*argv):
        scenarios.command("run", "--", *argv, ASAN_OPTIONS="detect_leaks=0", **preload)

    preload = {"LD_PRELOAD": build.sanitizer_runtime[0]} if build.sanitizer_runtime else {}
    run("true")
    assert not scenarios.logs.exists()
    run(scenarios.program, "spike=1")
    run("env", "-i", f"LD_LIBRARY_PATH={build.simulator}", scenarios.program, "--token=hunter2")
    assert flowing(scenarios.command("report", status=1)).startswith("Note: the last run (env, ")
    assert "went unseen" in scenarios.report(status=1)["problems"][0]["message"]
    assert "went unseen" in scenarios.report(scenarios.logs)["problems"][0]["message"]
    assert not any(b"hunter2" in path.read_bytes() for path in scenarios.logs.iterdir())
    run(scenarios.program, "spike=2")
    assert scenarios.report()["problems"] == []


def test_top_shows_the_limit_and_sleep(scenarios):
    settings = {"VRAMPOOL_POOL": "vmm", "VRAMPOOL_LIMIT": "1G", "VRAMPOOL_INTERVAL": "10ms"}
    with scenarios.running("load_weights=8", "hold", **settings) as process:
        until(lambda: "limit 1.00 GiB" in scenarios.command("top").stdout)
        scenarios.command("sleep", process.pid)
        until(lambda: "asleep, with 16.00 MiB on the host" in scenarios.command("top").stdout)
        scenarios.command("wake", process.pid)
        until(lambda: "asleep" not in scenarios.command("top").stdout)


@pytest.mark.parametrize("woken", [False, True])
def test_a_killed_process_is_asleep_only_if_it_never_woke(scenarios, woken):
    settings = {"VRAMPOOL_POOL": "vmm", "VRAMPOOL_INTERVAL": "10ms"}
    with scenarios.running("load_weights=8", "hold", **settings) as process:
        scenarios.command("sleep", process.pid)
        until(lambda: any(s["offloaded_bytes"] for s in scenarios.sandbox.log().of("sample")))
        log = scenarios.sandbox.log().path
        while_asleep = log.read_bytes()
        if woken:
            scenarios.command("wake", process.pid)
    log.write_bytes(while_asleep)  # as if the kill had come before the next sample
    assert scenarios.device()["offloaded_bytes"] == (0 if woken else 16 * MIB)
    assert ("asleep" in scenarios.command("report").stdout) != woken


@pytest.mark.parametrize(("name", "mode"), [("", 0), ("", 0o400), ("*.jsonl", 0)])
def test_top_says_why_it_cannot_read(build, scenarios, name, mode):
    # Root reads anything, unless it gives that right up.
    plain = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] if not os.getuid() else []
    if plain and subprocess.run([*plain, "true"], check=False).returncode:
        pytest.skip("root cannot give up its rights here")
    with scenarios.running("load_weights=1", "hold"):
        (path,) = scenarios.logs.glob(name) if name else [scenarios.logs]
        path.chmod(mode)
        try:
            done = scenarios.sandbox.run(*plain, build.command, "top", status=1, preload=False)
        finally:
            path.chmod(0o700)
    assert re.search("cannot read .*: Permission denied", done.stderr) and not done.stdout


@pytest.mark.parametrize(("ending", "cause"), [("die", "died"), ("be_refused=1", "out-of-memory")])
def test_a_threshold_fails_a_smaller_run_that_failed(scenarios, ending, cause):
    scenarios.play("load_weights=50", VRAMPOOL_DIR="good")
    scenarios.play("load_weights=5", ending, VRAMPOOL_DIR="bad")
    done = scenarios.command("diff", "--json", "good", "bad", "--threshold=5%", status=1)
    assert cause in done.stderr and cause in json.loads(done.stdout)["failure"]
    scenarios.command("diff", "good", "bad")
    scenarios.command("diff", "bad", "bad", "--threshold=5%")


def test_every_gauge_of_the_log_is_in_every_view(scenarios):
    scenarios.play("load_weights=1", VRAMPOOL_RUN_ID="a\x1b[2J\x9b\r\nb")
    others = ("window_", "untracked", "context", "code", "additional", "newly", "device_used")
    summary = scenarios.sandbox.log().summary()
    gauges = {name for name in summary if name.endswith("_bytes") and not name.startswith(others)}
    assert {"offloaded_bytes", "tensor_bytes", "peak_tensor_bytes"} < gauges
    metrics = scenarios.command("export", "--format=prometheus").stdout
    header = scenarios.command("export", "--format=csv").stdout.splitlines()[0]
    compared = json.loads(
        scenarios.command("diff", "--json", scenarios.logs, scenarios.logs).stdout
    )
    assert gauges <= set(re.findall(r"^# TYPE vrampool_(\w+)", metrics, re.M))
    assert gauges <= set(header.split(",")) and gauges <= set(compared["metrics"])
    assert metrics.replace("\n", "").isprintable()
    assert r'run_id="a\\x1b[2J\\xc2\\x9b\\x0d\nb"' in metrics
