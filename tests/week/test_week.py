"""A long run keeps its first tensor events and its last, in a fixed room."""

import random
import shutil
import struct
import time

import pytest

from harness import MIB
from living import finish, go_on, journals_of, only_device, wait_until
from scenes import held_by, total

SMALL = {"VRAMPOOL_DISK": "4M"}


@pytest.fixture
def trainer(build, scenes):
    scenes.program = build.program("week/trainer")
    reset(scenes)
    return scenes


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


def test_a_kill_at_any_moment_leaves_the_exact_tensors(trainer, place):
    chance = random.Random(1)
    for attempt in range(8):
        reset(trainer)
        folder, reports = trainer.sandbox.folder / str(attempt), chance.randint(10, 300000)
        with trainer.running("make_weights=5", "train=-1", VRAMPOOL_DIR=folder, **place) as process:
            wait_until(lambda: levels(trainer)[2] > reports)  # noqa: B023
            journals = journals_of(process)
        device = only_device(trainer.report(folder), "killed")
        assert total(device["tensors_at_end"]) == device["tensor_bytes"] in levels(trainer)[:2]
        assert held_by("make_weights", device["tensors_at_end"]) == (5 * MIB, 5)
        assert size_of(folder) <= 4 * MIB
        for path in journals:
            path.unlink(missing_ok=True)


@pytest.mark.parametrize("ending", ["exit", "killed"])
def test_the_first_segment_and_the_last_events_outlast_rotation(trainer, place, ending):
    steps = ["make_weights=5", *["train=40000", "use_scratch=15000"] * 5, "make_weights=2"]
    with trainer.running(*steps, "train=700", "hold", **place) as process:
        journals = journals_of(process)
        assert ending == "killed" or finish(process) == []
    assert size_of(trainer.logs) <= 4 * MIB
    numbers = sorted(int(path.suffix[1:]) for path in trainer.logs.glob("*.trace.*"))
    assert numbers[0] == 1 and numbers[1] > 2
    assert ending == "killed" or not any(path.exists() for path in journals)
    device = only_device(trainer.report(), ending)
    assert (total(device["tensors_at_end"]), device["alloc_count"]) == (7 * MIB, 75001)

    for path in journals:
        path.unlink(missing_ok=True)


def test_after_its_first_segment_a_loop_makes_no_file_grow(trainer):
    steps = ["make_weights=5", "train=50000", "sleep_ms=200", "hold", "train=500000", "hold"]
    with trainer.running(*steps, **SMALL) as process:
        before = size_of(trainer.logs, "*.trace*"), size_of(trainer.logs, ".*")
        go_on(process)
        time.sleep(0.2)
        assert (size_of(trainer.logs, "*.trace*"), size_of(trainer.logs, ".*")) == before


def test_a_running_process_gives_whole_chapters(trainer, place):
    with trainer.running("make_weights=5", "train=-1", **place) as process:
        wait_until(lambda: levels(trainer)[2] > 200000)
        for _ in range(4):
            device = only_device(trainer.report(), "running")
            assert held_by("make_weights", device["tensors_at_end"]) == (5 * MIB, 5)
            assert held_by("train", device["tensors_at_end"])[1] <= 1
        journals = journals_of(process)
    for path in journals:
        path.unlink(missing_ok=True)


def test_the_chapters_come_back_when_the_folder_is_deleted(trainer, place):
    steps = ["make_weights=5", "train=50000", "hold", "make_weights=2", "hold"]
    with trainer.running(*steps, **place) as process:
        time.sleep(0.15)
        shutil.rmtree(trainer.logs)
        wait_until(lambda: list(trainer.logs.glob(".*.recent")) and trainer.sandbox.logs())
        go_on(process)
        journals = journals_of(process)
    assert total(only_device(trainer.report(), "killed")["tensors_at_end"]) == 7 * MIB
    for path in journals:
        path.unlink(missing_ok=True)


def test_another_machine_finds_the_chapters_in_a_remote_folder(build, trainer):
    remote = build.preload(build.library, build.program("trace/libremote_disk.so"))
    steps = ["make_weights=5", "train=50000", "make_weights=2", "sleep_ms=500", "hold"]
    with trainer.running(*steps, LD_PRELOAD=remote, **SMALL) as process:
        shared = [path for path in journals_of(process) if path.parent != trainer.logs]
    for path in shared:
        path.unlink()
    report = trainer.report()
    assert total(report["processes"][0]["devices"][0]["tensors_at_end"]) == 7 * MIB
    assert ["the last 100 ms" in problem["message"] for problem in report["problems"]] == [True]


def test_a_program_without_tensors_pays_no_disk_for_chapters(scenes):
    with scenes.running("use_scratch=40000", "hold", **SMALL):
        assert [path.suffix for path in scenes.logs.glob(".*")] == [".tail"]
