"""`export --format xla`, read back by our own reader. test_xla_jax.py has XLA's."""

import os
import pty
import subprocess

import pytest
from xla_support import OUTPUT, allocation, buffer, figures, shared, trace

from harness import ROOT, TIMEOUT_S

GPT2 = ROOT / "tests/replay/gpt2_train.csv"
SAMPLE = ROOT / "tests/samples/format-1-traced.trace"
ALIASES = buffer(0, 9) + buffer(1, 9) + allocation(9, {0: 0, 1: 0}) + trace("+0 -0 1=0")


def lifetimes(plan):
    return [
        (b["size"], b["alloc_step"], b["free_step"], b["alias_of"] is None) for b in plan["buffers"]
    ]


@pytest.mark.parametrize(
    "source",
    [GPT2, SAMPLE, ALIASES, "hlo_fused_attn.hlo_proto.pb", "minimalloc_A.1048576.csv"],
    ids=["events", "trace", "aliases", "xla", "intervals"],
)
def test_it_reads_back_to_the_same_peak_and_size(xla, source):
    source = shared(source) if isinstance(source, str) else source
    before, after = xla.plan(source), xla.plan(xla.export(source))
    assert figures(after) == (before["lower_bound_bytes"], before["packed_bytes"], 0)
    assert lifetimes(after) == lifetimes(before)


def test_the_latest_run_is_exported_with_its_stacks(xla, build, sandbox):
    (sandbox.folder / "small.csv").write_text("op,id,bytes\nalloc,1,4096\n")
    sandbox.run(build.program("replay/replay"), "small.csv", "--no-work")
    (ours,), (theirs,) = xla.stacks(sandbox.log_dir), xla.stacks(xla.export())
    assert theirs[0] == "device0_buffer0.0 = u8[4096] custom-call allocate"
    functions = [frame.split(" (")[0] for frame in theirs[2:]]
    assert "main" in functions
    assert functions == [frame.split(" (")[0] for frame in ours[-len(functions) :]]


def test_each_device_gets_an_arena(xla):
    data = ALIASES + buffer(2, 7) + allocation(7, {2: 0}, space=3) + trace("+2")
    done = xla.run("export", "--format=xla", xla.path(data), "-o", "out")
    assert "device 3 is written as memory space 1" in done.stderr
    assert [figures(xla.plan("out", f"--device={n}")) for n in (0, 1)] == [(9, 9, 0), (7, 7, 0)]


def test_a_workload_without_buffers(xla):
    output = xla.export(buffer(1, 8) + allocation(8, {1: 0}, role=OUTPUT))
    assert figures(xla.plan(output)) == (0, 0, 0)


def test_a_failure_leaves_the_old_file(xla):
    (xla.folder / "out").write_text("old")
    xla.run("export", "--format=xla", xla.path(ALIASES[:-1]), "-o", "out", status=1)
    assert [path.read_text() for path in xla.folder.glob("out*")] == ["old"]


def test_a_full_disk_is_a_failure(xla):
    assert "cannot write" in xla.run("export", "--format=xla", GPT2, "-o/dev/full", status=1).stderr


def test_two_paths_are_wrong_usage(xla):
    assert "at most one PATH" in xla.run("export", "--format=xla", GPT2, GPT2, status=2).stderr


def test_it_is_not_written_to_a_terminal(build):
    ends = pty.openpty()
    argv = [build.command, "export", "--format=xla", SAMPLE]
    done = subprocess.run(
        argv, stdout=ends[1], stderr=subprocess.PIPE, timeout=TIMEOUT_S, check=False
    )
    for end in ends:
        os.close(end)
    assert (done.returncode, b"binary" in done.stderr) == (2, True)
