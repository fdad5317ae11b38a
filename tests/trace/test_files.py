"""What others do to our files and to their disk, and the journals that outlive a kill."""

import json
import os
import random
import shutil
import signal
import struct
import subprocess
import sys
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import pytest

from harness import KIB, MIB, Log
from living import finish, go_on, journals_of, kill, only_device, stop, wait_until
from scenarios import held_by, total

THREADS = 4


def mib_at_end(device):
    return [holder["bytes"] // MIB for holder in device["at_end"]]


def has_begun(folder):
    """Whether the log and the trace both have their opening."""
    with suppress(FileNotFoundError, ValueError):
        (log,), (trace,) = folder.glob("*[0-9].jsonl"), folder.glob("*[0-9].trace")
        head = trace.read_bytes()
        return b'"device"' in log.read_bytes() and head[:7] == b"VPTRACE" and b'"device"' in head
    return False


def has_a_journal(process):
    """One that was emptied stays open until the library notices, but lacks its full size."""
    with suppress(FileNotFoundError):
        return any(path.stat().st_size >= 64 * KIB for path in journals_of(process))
    return False


@pytest.fixture
def remote(build):
    """Settings under which the folder seems to lie on NFS."""
    return {"LD_PRELOAD": build.preload(build.library, build.program("trace/libremote_disk.so"))}


class Race:
    """The program whose threads allocate until it is killed, and count what has returned."""

    def __init__(self, scenarios):
        self.scenarios, self.counter = scenarios, scenarios.sandbox.folder / "completed"
        self.counter.write_bytes(bytes(8))

    def completed(self):
        return struct.unpack("q", self.counter.read_bytes())[0]

    def check(self, *argv):
        device = only_device(self.scenarios.report(*argv), "killed")
        kept = [h for h in device["at_end"] if not held_by("use_scratch", [h])[0]]
        assert self.completed() <= held_by("race_on", kept)[1] <= self.completed() + THREADS
        assert total(device["at_end"]) == device["live_bytes"]


@pytest.mark.parametrize("disk", ["1M", "256M"])
def test_100_truncations_at_random_moments_end_nothing_and_lose_no_holder(scenarios, disk):
    chance, race = random.Random(disk), Race(scenarios)
    with scenarios.running("race", VRAMPOOL_DISK=disk, VRAMPOOL_INTERVAL="5ms") as process:
        wait_until(race.completed)
        for _ in range(100):
            time.sleep(chance.uniform(0, 0.01))
            for path in scenarios.logs.iterdir():
                with suppress(FileNotFoundError):
                    if path.suffix in (".trace", ".jsonl") or (
                        path.suffix == ".tail" and chance.random() < 0.3
                    ):
                        os.truncate(path, chance.choice([0, 0, 100]))
        wait_until(lambda: has_begun(scenarios.logs))
        wait_until(lambda: [path.stat().st_size > KIB for path in journals_of(process)] == [True])
        time.sleep(0.3)
        assert process.poll() is None
    # A truncation that races with a rotation hits a finished segment, which the report would name.
    for path in scenarios.logs.glob("*.*.[0-9]*"):
        if path.suffix[1:].isdigit() and path.stat().st_size <= 100:
            path.unlink()
    race.check()


def empty(folder):
    for path in folder.iterdir():
        os.truncate(path, 0)


def delete(folder):
    for path in folder.iterdir():
        path.unlink()


def rename_to_old(folder):
    for path in folder.glob("[!.]*"):
        path.rename(path.with_name("old" + path.suffix))


def move_elsewhere(folder):
    (folder.parent / "archive").mkdir()
    for path in folder.glob("[!.]*"):
        path.rename(folder.parent / "archive" / path.name)


def logrotate(folder, step):
    """It numbers the other way round: the newest is 1."""
    for path in [*folder.glob("*.jsonl"), *folder.glob("*.trace")]:
        for number in (2, 1):
            with suppress(FileNotFoundError):
                os.rename(f"{path}.{number}", f"{path}.{number + 1}")
        step(path, f"{path}.1")


def copytruncate(folder):
    logrotate(folder, lambda path, old: (shutil.copy(path, old), os.truncate(path, 0)))


def rename_and_create(folder):
    logrotate(folder, lambda path, old: (path.rename(old), path.touch()))


def replace_by_a_copy(folder):
    for path in list(folder.glob("[!.]*")):
        os.replace(shutil.copy(path, folder / "copy"), path)


@pytest.mark.parametrize("ending", ["exit", "killed"])
@pytest.mark.parametrize(
    "take_away",
    [empty, delete, shutil.rmtree, rename_to_old, move_elsewhere, copytruncate, rename_and_create],
)
def test_files_that_are_taken_away_begin_again_as_the_same_process(scenarios, take_away, ending):
    steps = [
        "load_weights=5",
        "spike=500",
        "hold",
        "use_scratch=7",
        "hold",
        "use_library=3",
        "hold",
    ]
    rounds = 2 if take_away in (empty, delete, copytruncate, rename_and_create) else 1
    with scenarios.running(*steps, VRAMPOOL_INTERVAL="50ms") as process:
        for round_ in range(2):
            if round_ < rounds:
                wait_until(lambda: scenarios.sandbox.logs()[-1].of("sample"))
                take_away(scenarios.logs)
                wait_until(lambda: has_begun(scenarios.logs) and has_a_journal(process))
            go_on(process)
        text = scenarios.command("export", "--format=prometheus", scenarios.logs).stdout
        assert {part.split('"')[0] for part in text.split('pid="')[1:]} == {str(process.pid)}
        assert ending == "killed" or finish(process) == []
    report = scenarios.report()
    device = only_device(report, ending)
    assert report["processes"][0]["pid"] == process.pid
    assert (device["alloc_count"], device["free_count"]) == (14, 8)
    assert (device["peak_live_bytes"], mib_at_end(device)) == (510 * MIB, [10, 3])
    assert held_by("spike", device["at_peak"]) == (500 * MIB, 1)


@pytest.mark.parametrize("take_away", [empty, shutil.rmtree, rename_to_old, replace_by_a_copy])
def test_files_that_are_taken_away_just_before_the_exit_still_end_whole(scenarios, take_away):
    with scenarios.running("load_weights=5", "hold", "use_library=3") as process:
        take_away(scenarios.logs)
        assert finish(process) == []
    assert mib_at_end(only_device(scenarios.report(), "exit")) == [10, 3]
    assert list(scenarios.logs.glob(".*")) == []


CLEARS_ITS_OUTPUT = """
import ctypes, os, shutil, time
cuda, handle = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
cuda.cuInit(0), cuda.cuDevicePrimaryCtxRetain(ctypes.byref(handle), 0), cuda.cuCtxSetCurrent(handle)
cuda.cuMemAlloc_v2(ctypes.byref(handle), ctypes.c_size_t(10 << 20))
folder = os.open("out", os.O_RDONLY)  # as shutil.rmtree does while it deletes large checkpoints
for entry in list(os.scandir("out")):
    (shutil.rmtree if entry.is_dir() else os.unlink)(entry)
time.sleep(0.4)
os.rmdir("out")
os.close(folder)
if os.environ["VRAMPOOL_DIR"] != "out":
    time.sleep(0.4)
    os.mkdir("out")
"""


@pytest.mark.parametrize("folder", ["out", "out/logs/"])
def test_no_new_file_is_in_the_way_of_a_program_that_clears_its_output(scenarios, tmp_path, folder):
    (tmp_path / "out").mkdir()
    settings = {"VRAMPOOL_DIR": folder, "ASAN_OPTIONS": "detect_leaks=0"}
    scenarios.sandbox.run(sys.executable, "-c", CLEARS_ITS_OUTPUT, **settings)
    assert mib_at_end(only_device(scenarios.report(tmp_path / folder), "exit")) == [10]


def test_folders_that_we_made_are_all_made_again(scenarios, tmp_path):
    with scenarios.running("load_weights=5", "hold", VRAMPOOL_DIR="a/b/c") as process:
        shutil.rmtree(tmp_path / "a")
        wait_until(lambda: has_begun(tmp_path / "a/b/c"))
        assert finish(process) == []


def test_a_moved_folder_is_followed_through_rotation(scenarios, tmp_path):
    steps = ["load_weights=5", "hold", "use_scratch=30000", "use_library=3", "hold"]
    with scenarios.running(*steps, VRAMPOOL_DISK="1M") as process:
        moved = scenarios.logs.rename(tmp_path / "moved")
        go_on(process)
    assert not scenarios.logs.exists()
    assert sum(path.stat().st_size for path in moved.iterdir()) <= MIB
    assert mib_at_end(only_device(scenarios.report(moved), "killed")) == [10, 3]


def test_the_journal_is_found_by_any_name_and_goes_at_exit(scenarios, tmp_path):
    scenarios.play("load_weights=5", "die")
    (tmp_path / "link.trace").symlink_to(scenarios.trace())
    for path in (
        scenarios.logs,
        scenarios.trace(),
        scenarios.sandbox.log().path,
        tmp_path / "link.trace",
    ):
        assert mib_at_end(only_device(scenarios.report(path), "killed")) == [10]
    scenarios.play("load_weights=5", VRAMPOOL_DIR="clean")
    assert sorted(path.suffix for path in (tmp_path / "clean").iterdir()) == [".jsonl", ".trace"]


def test_another_processs_journal_is_never_mixed_in(scenarios, tmp_path):
    scenarios.play("load_weights=5", "die")
    scenarios.play("load_weights=9", "die", VRAMPOOL_DIR="other")
    (ours,), (others,) = scenarios.logs.glob(".*.tail"), (tmp_path / "other").glob(".*.tail")
    others.replace(ours)
    report = scenarios.report()
    assert "cut off" in report["problems"][0]["message"]
    assert total(report["processes"][0]["devices"][0]["at_end"]) in (0, 10 * MIB)


def test_a_journal_stands_in_for_a_missing_last_segment_or_tells_of_it(scenarios, tmp_path):
    outcomes = set()
    for count in range(5000, 9000, 1000):
        folder = tmp_path / str(count)
        scenarios.play(f"use_scratch={count}", "die", VRAMPOOL_DISK="1M", VRAMPOOL_DIR=folder)
        next(folder.glob("*.trace")).unlink()
        report = scenarios.report(folder)
        is_told = any("last segment is missing" in p["message"] for p in report["problems"])
        assert is_told or only_device(report, "killed")["alloc_count"] == count
        outcomes.add(is_told)
    assert outcomes == {True, False}


def test_a_damaged_journal_is_named_or_harmless(scenarios):
    scenarios.play("load_weights=5", "use_scratch=50", "die")
    (journal,) = scenarios.logs.glob(".*.tail")
    whole, chance = journal.read_bytes(), random.Random(1)
    (end,) = struct.unpack_from("Q", whole, 40)
    for at in [*range(0, 48, 3), *chance.sample(range(64, 64 + end), 20)]:
        journal.write_bytes(
            whole[:at] + bytes([whole[at] ^ chance.randint(1, 255)]) + whole[at + 1 :]
        )
        report = json.loads(scenarios.command("report", "--json", status=None).stdout)
        assert report["problems"] or report["processes"][0]["devices"][0]["live_bytes"] == 10 * MIB


def test_a_running_process_is_read_up_to_its_last_call(scenarios):
    race = Race(scenarios)
    with scenarios.running("race", VPSIM_MACHINE=""):
        wait_until(race.completed)
        for _ in range(2):
            before = race.completed()
            device = only_device(scenarios.report(), "running")
            assert (
                before <= held_by("race_on", device["at_end"])[1] <= race.completed() + 2 * THREADS
            )
    race.check()


def test_a_kill_loses_nothing_while_someone_keeps_the_journal_open(scenarios):
    steps = ["hold", "load_weights=5", "use_scratch=9000", "hold"]
    with scenarios.running(*steps) as process, journals_of(process)[0].open("rb"):
        go_on(process)
        process.kill()
    assert mib_at_end(only_device(scenarios.report(), "killed")) == [10]


def test_a_stopped_process_is_read_whole_or_the_report_says_why_not(scenarios):
    with scenarios.running("load_weights=5", "hold") as process:
        stop(process)
        report = scenarios.report()
        if report["problems"]:
            assert os.geteuid() != 0 and "stopped" in report["problems"][0]["message"]
        else:
            assert mib_at_end(only_device(report, "running")) == [10]


def test_a_log_that_stops_without_a_word_is_named_by_the_trace(scenarios):
    scenarios.play("load_weights=5", "spike=500")
    path = scenarios.sandbox.log().path
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:2]))
    report = scenarios.report()
    (process,) = report["processes"]
    assert (process["ended"], process["devices"][0]["peak_live_bytes"]) == ("exit", 510 * MIB)
    assert "the log stops at" in report["problems"][0]["message"]


def test_a_log_without_its_start_is_no_second_process(scenarios):
    scenarios.play("load_weights=5")
    log = scenarios.sandbox.log()
    log.path.write_text("".join(log.path.read_text().splitlines(keepends=True)[2:]))
    (process,) = scenarios.report()["processes"]
    assert (process["pid"], mib_at_end(process["devices"][0])) == (log.records[0]["pid"], [10])


def test_a_follower_keeps_one_process_through_truncation_and_renaming(build, scenarios, tmp_path):
    metrics = tmp_path / "gpu.prom"
    argv = [build.command, "export", "--format=prometheus", "--follow", "--interval=10ms"]

    def shows(mib):
        lines = metrics.read_text().splitlines() if metrics.exists() else []
        live = [line for line in lines if line.startswith("vrampool_live_bytes{")]
        assert len(live) <= 1 and all(f'pid="{process.pid}"' in line for line in live)
        return live and float(live[0].split()[-1]) == mib * MIB

    changes = [empty, rename_to_old, copytruncate, shutil.rmtree]
    steps = ["load_weights=1", "hold"] * (len(changes) + 1)
    with (
        scenarios.running(*steps, VRAMPOOL_INTERVAL="20ms") as process,
        subprocess.Popen([*argv, "-o", metrics, scenarios.logs]) as follower,
    ):
        try:
            wait_until(lambda: shows(2))
            for count, take_away in enumerate(changes, 2):
                take_away(scenarios.logs)
                go_on(process)
                wait_until(partial(shows, 2 * count))
        finally:
            follower.terminate()


@pytest.mark.parametrize("disk", ["1M", "256M"])
def test_on_a_remote_disk_nothing_is_mapped_and_a_kill_loses_nothing(
    scenarios, remote, disk, request
):
    chance = random.Random(disk)
    for attempt in range(5):
        race, folder = Race(scenarios), scenarios.sandbox.folder / str(attempt)
        with scenarios.running(
            "race", VRAMPOOL_DIR=folder, VRAMPOOL_DISK=disk, **remote
        ) as process:
            wait_until(race.completed)
            assert str(folder) not in Path(f"/proc/{process.pid}/maps").read_text()
            time.sleep(chance.uniform(0, 0.2))
            kill(process, request)
        race.check(folder)


def test_a_remote_run_that_exits_leaves_nothing_in_shared_memory(scenarios, remote):
    with scenarios.running("load_weights=5", "hold", **remote) as process:
        (journal,) = journals_of(process)
        assert journal.parent == Path("/dev/shm")
        finish(process)
    assert not journal.exists()
    assert mib_at_end(only_device(scenarios.report(), "exit")) == [10]


def test_without_leases_an_event_costs_no_system_call_and_a_kill_loses_none(
    build, scenarios, request
):
    sandboxed = build.preload(build.library, build.program("trace/libno_leases.so"))
    done = scenarios.play("use_scratch=5000", VRAMPOOL_DIR="first", LD_PRELOAD=sandboxed)
    assert int(done.stderr) < 100
    race = Race(scenarios)
    with scenarios.running("race", LD_PRELOAD=sandboxed) as process:
        wait_until(race.completed)
        assert str(scenarios.logs) not in Path(f"/proc/{process.pid}/maps").read_text()
        kill(process, request)
    race.check()


def test_the_journals_of_many_killed_runs_leave_shared_memory_to_the_program(scenarios, remote):
    script = """mount -t tmpfs -o size=64m none /dev/shm && touch /dev/shm/others || exit 77
                for run in $(seq 40); do LD_PRELOAD="$1" "$0" die; done
                du -sk /dev/shm && ls /dev/shm/others"""
    argv = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, scenarios.program]
    done = scenarios.sandbox.run(*argv, remote["LD_PRELOAD"], preload=False, status=None)
    if not done.stdout:
        pytest.skip("this machine allows no mount in a user namespace")
    assert done.returncode == 0
    assert 2 * MIB < int(done.stdout.split()[0]) * KIB < 5 * MIB


@pytest.mark.parametrize("where", ["libremote_disk.so", None])
def test_a_stalled_server_holds_no_allocation_up(build, scenarios, where, request):
    mocks = [build.program(f"trace/{name}") for name in ("libstalled_disk.so", where) if name]
    steps = ["load_weights=5", "hold", "use_scratch=60000", "be_refused=2", "hold"]
    with scenarios.running(*steps, LD_PRELOAD=build.preload(build.library, *mocks)) as process:
        assert process.stderr.readline() == "stalled\n"
        go_on(process)
        kill(process, request)


class Disk:
    """A small file system of the test's own."""

    def __init__(self, root):
        self.root, self.logs = root, root / "logs"

    def taken(self):
        sizes = []
        for path in self.logs.iterdir():
            with suppress(FileNotFoundError):
                sizes.append(path.stat().st_blocks * 512)
        return sum(sizes)

    def fill(self, leaving=0):
        with open(self.root / "filler", "ab", buffering=0) as filler, suppress(OSError):
            while shutil.disk_usage(self.root).free > leaving:
                filler.write(bytes(min(MIB, max(shutil.disk_usage(self.root).free - leaving, 1))))

    def clear(self):
        (self.root / "filler").unlink()


@pytest.fixture
def disk(tmp_path):
    """100 MiB, mounted where only a helper process sees it, and reached through that."""
    script = 'mkdir "$0" && mount -t tmpfs -o size=100m none "$0" && echo && read -r _'
    argv = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, tmp_path / "disk"]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as helper:
        if not helper.stdout.readline():
            pytest.skip("this machine allows no mount in a user namespace")
        yield Disk(Path(f"/proc/{helper.pid}/root{tmp_path}/disk"))


@pytest.mark.parametrize(("free", "rounds"), [(100 * MIB, 9), (8 * MIB, 2)])
def test_a_process_takes_at_most_a_tenth_of_what_is_free(scenarios, disk, free, rounds):
    disk.fill(leaving=free)
    steps = [
        "load_weights=5",
        "spike=500",
        *["use_scratch=29000", "hold"] * rounds,
        "use_library=3",
    ]
    with scenarios.running(*steps, VRAMPOOL_DIR=disk.logs, VRAMPOOL_INTERVAL="2ms") as process:
        for _ in range(rounds - 1):
            go_on(process)
            assert disk.taken() <= free / 10
        assert finish(process) == []
    assert free / 40 < disk.taken() <= free / 10
    device = only_device(scenarios.report(disk.logs), "exit")
    assert (device["peak_live_bytes"], mib_at_end(device)) == (510 * MIB, [10, 3])


@pytest.mark.parametrize(("early", "left"), [(0, 2 * MIB), (0, 0), (150000, 0)])
def test_files_grow_no_further_when_others_fill_the_disk(scenarios, disk, early, left):
    steps = ["load_weights=5", f"use_scratch={early}", "sleep_ms=150", "hold", "sleep_ms=250"]
    steps += ["use_scratch=20000", "sleep_ms=200"] * 2 + ["spike=500", "use_library=3", "hold"]
    with scenarios.running(*steps, VRAMPOOL_DIR=disk.logs, VRAMPOOL_INTERVAL="10ms") as process:
        stop(process)  # or the filler would take each segment that it lets go meanwhile
        disk.fill(leaving=left)
        before = disk.taken()
        process.send_signal(signal.SIGCONT)
        go_on(process)
        assert disk.taken() <= before + 64 * KIB  # what waited in the journal
        warnings = finish(process)
    report = scenarios.report(disk.logs, status=None)
    (process,) = report["processes"]
    assert (process["ended"], process["devices"][0]["peak_live_bytes"]) == ("exit", 510 * MIB)
    if early:
        assert mib_at_end(process["devices"][0]) == [10, 3]
    else:
        assert "No space left" in warnings[0]
        assert any("the trace stops at" in problem["message"] for problem in report["problems"])


def test_the_trace_goes_on_when_the_disk_has_room_again(scenarios, disk):
    steps = ["hold", "sleep_ms=350", "load_weights=5", "hold", "sleep_ms=1300", "use_library=3"]
    with scenarios.running(*steps, VRAMPOOL_DIR=disk.logs) as process:
        disk.fill()
        go_on(process)
        disk.clear()
        finish(process)
    report = scenarios.report(disk.logs)
    assert "could not be written" in report["problems"][0]["message"]
    assert mib_at_end(report["processes"][0]["devices"][0]) == [10, 3]


def test_with_little_room_the_log_comes_first(scenarios, disk):
    disk.fill(leaving=MIB)
    scenarios.play(
        "spike=500",
        "use_scratch=30000",
        "sleep_ms=300",
        VRAMPOOL_DIR=disk.logs,
        VRAMPOOL_INTERVAL="1ms",
    )
    assert disk.taken() <= MIB / 10
    report = scenarios.report(disk.logs)
    (process,) = report["processes"]
    assert (process["ended"], process["devices"][0]["peak_live_bytes"]) == ("exit", 500 * MIB)
    assert "no room" in report["problems"][0]["message"]


@pytest.mark.parametrize("ending", ["exit", "killed"])
def test_a_log_that_a_full_disk_stops_says_so_and_still_gets_its_summary(scenarios, disk, ending):
    settings = {"VRAMPOOL_DIR": disk.logs, "VRAMPOOL_INTERVAL": "5ms", "VRAMPOOL_TRACE": "off"}
    with scenarios.running("hold", "spike=500", **settings) as process:
        (log,) = disk.logs.glob("*.jsonl")

        def has_paused():
            disk.fill()  # also what rotation frees
            with suppress(FileNotFoundError):
                return Log(log).of("pause")

        wait_until(has_paused)
        assert ending == "killed" or "No space left" in finish(process)[0]
    report = scenarios.report(disk.logs)
    (process,) = report["processes"]
    assert process["ended"] == ending
    message = report["problems"][-1]["message"]
    if ending == "exit":
        assert "could not be written (No space left" in message
        assert process["devices"][0]["peak_live_bytes"] == 500 * MIB
    else:
        assert "the log stops at" in message or "to the next segment" in message


def test_a_pause_in_an_older_segment_is_a_gap_and_no_stop(scenarios):
    with scenarios.running("hold", VRAMPOOL_DISK="1M", VRAMPOOL_INTERVAL="1ms") as process:
        wait_until(lambda: list(scenarios.logs.glob("*.jsonl.*")))
        finish(process)
    with next(scenarios.logs.glob("*.jsonl.*")).open("a") as older:
        older.write('{"type":"pause","cause":"No space left on device"}\n')
    (problem,) = scenarios.report()["problems"]
    assert "to the next segment could not be written" in problem["message"]
