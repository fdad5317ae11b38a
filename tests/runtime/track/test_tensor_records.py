"""The record of tensors under a mock of PyTorch: long runs, kills, and reports that go wrong."""

import os
import random
import struct
import subprocess
import time

import pytest

from harness import KIB, MIB, ROOT, TIMEOUT_S, output_of
from scenarios import held_by

ALLOC, FREE, ERROR, MISCOUNT, ON_CPU = range(5)
RESERVED = 256 * MIB
SHORT_SAMPLE = ROOT / "tests/samples/format-2.trace"


def churn(seed, count, slots=300):
    rng, used = random.Random(seed), set()
    for _ in range(count):
        slot = rng.randrange(slots)
        used ^= {slot}
        yield ALLOC if slot in used else FREE, rng.randrange(3), slot, 512 * rng.randint(1, 128)


def levels(operations):
    """After each operation, the bytes and the count that each maker holds."""
    slots, held = {}, [(0, 0)] * 3
    for action, maker, slot, size in operations:
        if action == ALLOC:
            slots[slot] = maker, size
            held[maker] = held[maker][0] + size, held[maker][1] + 1
        elif action == FREE:
            owner, freed = slots.pop(slot)
            held[owner] = held[owner][0] - freed, held[owner][1] - 1
        yield list(held)


def total(held):
    return sum(size for size, _ in held)


def by_maker(holders):
    return [held_by(f"maker_{maker}", holders) for maker in range(3)]


class Trainer:
    def __init__(self, sandbox, operations):
        self.sandbox = sandbox
        self.script = sandbox.folder / "script"
        self.script.write_bytes(bytes(8) + b"".join(struct.pack("BBHI", *o) for o in operations))
        program = sandbox.build.program
        self.argv = [
            program("runtime/track/trainer"),
            program("runtime/track/libc10_cuda.so"),
            self.script,
        ]

    def run(self, **environment):
        return self.sandbox.run(*self.argv, **environment)

    def done(self):
        with self.script.open("rb") as file:
            return struct.unpack("Q", file.read(8))[0]

    def kill_after(self, count, **environment):
        env = self.sandbox.environment(VRAMPOOL_VERBOSITY="quiet", **environment)
        argv, deadline = [*self.argv, "wait"], time.monotonic() + TIMEOUT_S
        with subprocess.Popen(argv, env=env, cwd=self.sandbox.folder, stdout=-3) as process:
            while self.done() < count and process.poll() is None and time.monotonic() < deadline:
                time.sleep(0.0005)
            process.kill()
        return self.done()


@pytest.mark.parametrize(
    "settings",
    [{}, {"VRAMPOOL_TENSORS": "off"}, {"VRAMPOOL_TRACE": "off"}, {"VRAMPOOL_DISABLE": "1"}],
    ids=str,
)
def test_each_report_reaches_pytorch_unchanged(sandbox, settings):
    trainer = Trainer(sandbox, [(ON_CPU, 0, 0, 9), *churn(1, 500), (ERROR, 0, 0, 5 * MIB)])
    assert trainer.run(**settings).stdout == trainer.run(preload=False).stdout


def test_events_of_the_cpu_start_nothing(sandbox):
    assert Trainer(sandbox, [(ON_CPU, 0, 0, 4096)] * 3).run().stderr == ""
    assert not sandbox.log_dir.exists()


@pytest.mark.parametrize("trace", ["off", "events", "stacks"])
def test_the_log_has_the_gauges_whatever_the_trace_holds(sandbox, trace):
    operations = list(churn(2, 2000))
    totals = [total(held) for held in levels(operations)]
    Trainer(sandbox, operations).run(VRAMPOOL_TRACE=trace)
    summary = sandbox.log().summary()
    assert (summary["tensor_bytes"], summary["peak_tensor_bytes"]) == (totals[-1], max(totals))
    assert summary["framework_cached_bytes"] == RESERVED - totals[-1]


def test_with_tensors_off_there_are_none(sandbox, scenarios):
    Trainer(sandbox, churn(3, 100)).run(VRAMPOOL_TENSORS="off")
    device = scenarios.device()
    assert (device["peak_tensor_bytes"], device["tensors_at_peak"]) == (None, [])


@pytest.mark.parametrize(("disk", "slots"), [("256M", 300), ("1M", 300), ("1M", 4000)])
@pytest.mark.parametrize("seed", range(4))
def test_a_kill_at_any_moment_leaves_exact_holders(sandbox, scenarios, seed, disk, slots):
    """With little disk the run outlasts its first segment, and many slots do not fit in a state."""
    operations = list(churn(seed, 120_000, slots))
    moment = random.Random(seed).randrange(1000, 100_000)
    done = Trainer(sandbox, operations).kill_after(moment, VRAMPOOL_DISK=disk)
    history = list(levels(operations[: done + 1]))
    report = scenarios.report()
    (device,) = report["processes"][0]["devices"]
    assert report["problems"] == []
    assert by_maker(device["tensors_at_end"]) in history[done - 1 :]
    if device["tensor_bytes"] is None:  # killed between the first segment and the first chapter
        assert [path.suffix for path in sandbox.log_dir.glob("*.trace.*")] == [".1"]
    else:
        assert device["tensor_bytes"] == total(by_maker(device["tensors_at_end"]))
    peaks = [max(history[:end], key=total) for end in (done, done + 1)]
    assert by_maker(device["tensors_at_peak"]) in peaks
    assert device["peak_tensor_bytes"] == total(by_maker(device["tensors_at_peak"]))


def test_a_steady_loop_writes_next_to_nothing_after_its_first_segment(sandbox, scenarios):
    step = [(ALLOC, s % 3, s, 4 * KIB) for s in range(50)] + [(FREE, 0, s, 0) for s in range(50)]
    sizes = []
    for steps in (2000, 8000):
        folder = sandbox.folder / str(steps)
        Trainer(sandbox, step * steps).kill_after(
            100 * steps, VRAMPOOL_DISK="4M", VRAMPOOL_DIR=folder
        )
        sizes.append(sum(path.stat().st_size for path in folder.glob("*.trace*")))
        assert scenarios.device(folder)["peak_tensor_bytes"] == 200 * KIB
    assert abs(sizes[1] - sizes[0]) < 16 * KIB


@pytest.mark.parametrize("later", [0, 100_000])
def test_an_error_late_in_a_long_run_has_its_tensors(sandbox, scenarios, later):
    """It has them too once the ring has lost the events around it."""
    operations = list(churn(5, 100_000 + later))
    expected = list(levels(operations[:100_000]))[-1]
    operations.insert(100_000, (ERROR, 1, 0, 300 * MIB))
    Trainer(sandbox, operations).run(VRAMPOOL_DISK="4M")
    (oom,) = scenarios.device()["ooms"]
    assert by_maker(oom["tensors"]) == expected
    assert [(s["bytes"], s["used_bytes"]) for s in oom["segments"]] == [(RESERVED, total(expected))]


def test_marks_over_a_large_leak_neither_stall_the_run_nor_crowd_an_error_out(sandbox, scenarios):
    """To go through all the tensors at each mark would take minutes."""
    hoarder = sandbox.build.program("runtime/track/hoarder")
    sandbox.run(hoarder, 300_000, 30_000, 100_000, VRAMPOOL_DISK="4M", VRAMPOOL_VERBOSITY="quiet")
    device = scenarios.device()
    (oom,) = device["ooms"]
    for holders in (oom["tensors"], device["tensors_at_end"]):
        assert held_by("main", holders) == (300_000 * 512, 300_000)


def test_when_the_totals_part_it_says_so_once_and_shows_no_tensors(sandbox, scenarios):
    leak = [(ALLOC, 0, slot, 64 * KIB) for slot in range(2000)]
    done = Trainer(sandbox, [*leak[:1000], (MISCOUNT, 0, 0, 512), *leak[1000:]]).run()
    assert done.stderr.count("tensors are not shown") == 1
    report = scenarios.report()
    (device,) = report["processes"][0]["devices"]
    assert (device["tensor_bytes"], device["peak_tensor_bytes"]) == (None, None)
    assert device["tensors_at_peak"] == device["tensors_at_end"] == report["findings"] == []
    assert ["tensors are not shown" in p["message"] for p in report["problems"]] == [True]


@pytest.mark.parametrize(
    ("path", "ended"),
    [("killed", "killed"), ("exited", "exit"), (SHORT_SAMPLE, "exit")],
    ids=["killed", "exited", "short"],
)
def test_the_samples_of_format_2_open_whole(sandbox, scenarios, path, ended):
    """Each met an error. The first two outlasted a segment; the killed one has both journals."""
    output_of("tar", "-xf", ROOT / "tests/samples/format-2.tar.xz", "-C", sandbox.folder)
    for file in (sandbox.folder / "killed").iterdir():
        os.utime(file, (0, 0))  # another host's process counts as running while its files are new
    report = scenarios.report(path)
    (process,) = report["processes"]
    (device,) = process["devices"]
    assert [p for p in report["problems"] if "--symbols" not in p["message"]] == []
    assert process["ended"] == ended
    held = [(640 * KIB, 10), (160 * KIB, 5), (512, 1)]
    for holders in (device["tensors_at_peak"], device["tensors_at_end"]):
        assert [(holder["bytes"], holder["count"]) for holder in holders] == held
    assert (device["peak_tensor_bytes"], device["peak_live_bytes"]) == (total(held), RESERVED)
    (oom,) = device["ooms"]
    assert (oom["outcome"], oom["requested_bytes"]) == ("error", 300 * MIB)
    assert oom["tensor_bytes"] == total(held[:2])
