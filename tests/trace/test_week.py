"""A long run keeps its first tensor events and its last, in a fixed room."""

import json
import pickle
import random
import re
import shutil
import struct
import time

import pytest

from harness import MIB
from living import finish, go_on, journals_of, kill, only_device, wait_until
from scenarios import held_by, total

SIZES = 1009  # as in trainer.c
SMALL = {"VRAMPOOL_DISK": "4M"}


@pytest.fixture
def trainer(build, scenarios):
    scenarios.program = build.program("trace/week_trainer")
    reset(scenarios)
    return scenarios


@pytest.fixture(params=["local", "remote"])
def place(build, request):
    mocks = [build.program("trace/libremote_disk.so")] if request.param == "remote" else []
    return SMALL | {"LD_PRELOAD": build.preload(build.library, *mocks)}


def reset(trainer):
    (trainer.sandbox.folder / "levels").write_bytes(bytes(24))


def levels(trainer):
    """The totals before and after the latest report, and the count of reports."""
    return struct.unpack("3q", (trainer.sandbox.folder / "levels").read_bytes())


def size_of(folder, pattern="*"):
    return sum(path.stat().st_size for path in folder.glob(pattern))


def steps_in(trainer, path):
    """The steps of the last unbroken stretch of events, as their tensors' sizes tell them."""
    exported = trainer.sandbox.folder / "exported.pickle"
    trainer.command("export", "--format=snapshot", "-o", exported, path)
    (events,) = pickle.loads(exported.read_bytes())["device_traces"]
    sizes = [event["size"] for event in events if event["action"] == "alloc"]
    return [size // 512 - 1 for size in sizes if size < MIB]


def test_a_kill_at_any_moment_leaves_the_exact_tensors(trainer, place, request):
    chance = random.Random(1)
    for attempt in range(5):
        reset(trainer)
        folder, reports = trainer.sandbox.folder / str(attempt), chance.randint(10, 300000)
        with trainer.running("make_weights=5", "train=-1", VRAMPOOL_DIR=folder, **place) as process:
            wait_until(lambda: levels(trainer)[2] > reports)  # noqa: B023
            kill(process, request)
        device = only_device(trainer.report(folder), "killed")
        assert total(device["tensors_at_end"]) == device["tensor_bytes"] in levels(trainer)[:2]
        assert held_by("make_weights", device["tensors_at_end"]) == (5 * MIB, 5)
        assert size_of(folder) <= 4 * MIB


@pytest.mark.parametrize("ending", ["exit", "killed"])
def test_the_first_segment_and_the_last_events_outlast_rotation(trainer, place, ending, request):
    steps = ["make_weights=5", *["train=40000", "use_scratch=15000"] * 5, "make_weights=2"]
    with trainer.running(*steps, "train=700", "hold", **place) as process:
        if ending == "killed":
            kill(process, request)
        else:
            journals = journals_of(process)
            assert finish(process) == [] and not any(path.exists() for path in journals)
    assert size_of(trainer.logs) <= 4 * MIB
    numbers = sorted(int(path.suffix[1:]) for path in trainer.logs.glob("*.trace.*"))
    assert numbers[0] == 1 and numbers[1] > 2
    device = only_device(trainer.report(), ending)
    assert (total(device["tensors_at_end"]), device["alloc_count"]) == (7 * MIB, 75001)

    last = steps_in(trainer, trainer.logs)
    assert len(last) > 10000 and last == [
        step % SIZES for step in range(200700 - len(last), 200700)
    ]
    (first_segment,) = trainer.logs.glob("*.trace.1")
    first = steps_in(trainer, shutil.copy(first_segment, trainer.sandbox.folder))
    assert len(first) > 10000 and first == [step % SIZES for step in range(len(first))]


def test_after_its_first_segment_a_loop_makes_no_file_grow(trainer):
    steps = ["make_weights=5", "train=50000", "sleep_ms=200", "hold", "train=200000", "hold"]
    with trainer.running(*steps, **SMALL) as process:
        before = size_of(trainer.logs, "*.trace*"), size_of(trainer.logs, ".*")
        go_on(process)
        time.sleep(0.2)
        assert (size_of(trainer.logs, "*.trace*"), size_of(trainer.logs, ".*")) == before


def test_a_running_process_gives_whole_chapters(trainer, place, request):
    with trainer.running("make_weights=5", "train=-1", **place) as process:
        wait_until(lambda: levels(trainer)[2] > 200000)
        for _ in range(4):
            device = only_device(trainer.report(), "running")
            assert held_by("make_weights", device["tensors_at_end"]) == (5 * MIB, 5)
            assert held_by("train", device["tensors_at_end"])[1] <= 1
        kill(process, request)


def test_the_chapters_come_back_when_the_folder_is_deleted(trainer, place, request):
    steps = ["make_weights=5", "train=50000", "hold", "make_weights=2", "hold"]
    with trainer.running(*steps, **place) as process:
        time.sleep(0.15)
        shutil.rmtree(trainer.logs)
        wait_until(lambda: list(trainer.logs.glob(".*.recent")) and trainer.sandbox.logs())
        go_on(process)
        kill(process, request)
    assert total(only_device(trainer.report(), "killed")["tensors_at_end"]) == 7 * MIB


def test_another_machine_finds_the_chapters_in_a_remote_folder(build, trainer, request):
    remote = build.preload(build.library, build.program("trace/libremote_disk.so"))
    steps = ["make_weights=5", "train=50000", "make_weights=2", "sleep_ms=500", "hold"]
    with trainer.running(*steps, LD_PRELOAD=remote, **SMALL) as process:
        shared = kill(process, request)
    for path in shared:
        path.unlink()
    report = trainer.report()
    assert total(report["processes"][0]["devices"][0]["tensors_at_end"]) == 7 * MIB
    assert ["the last 100 ms" in problem["message"] for problem in report["problems"]] == [True]


def test_a_program_without_tensors_pays_no_disk_for_chapters(scenarios):
    with scenarios.running("use_scratch=40000", "hold", **SMALL):
        assert [path.suffix for path in scenarios.logs.glob(".*")] == [".tail"]


@pytest.mark.parametrize("keeps_first", [True, False])
def test_the_timeline_has_the_tensors_of_the_time_whose_events_are_gone(trainer, keeps_first):
    steps = ["make_weights=5", "train=50000", "make_weights=95", "sleep_ms=400", "train=100000"]
    trainer.play(*steps, VRAMPOOL_INTERVAL="20ms", **SMALL)
    if not keeps_first:
        next(trainer.logs.glob("*.trace.1")).unlink()
    trainer.command("report", "--html=page.html")
    page = (trainer.sandbox.folder / "page.html").read_text()
    (process,) = json.loads(re.search(r'id="data">(.*?)</script>', page, re.S)[1])["processes"]
    timeline = process["devices"][0]["tensor_timeline"]
    series = [
        [
            value
            for each in packed
            for value in ([each[0]] * each[1] if type(each) is list else [each])
        ]
        for packed in timeline["categories"].values()
    ]
    full = [slot for slot in zip(*series, strict=True) if sum(slot) >= 100 * MIB]
    assert len(full) * timeline["step_s"] >= 0.4
    assert max(map(sum, full)) <= 101 * MIB
