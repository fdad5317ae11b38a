"""A fault of ours costs one warning, and never the run."""

import itertools
import json
import os
import stat
import subprocess

import pytest

from harness import MIB, TIMEOUT_S, Log

BUSY = {"VRAMPOOL_INTERVAL": "1ms", "VRAMPOOL_VERBOSITY": "quiet", "VPSIM_MACHINE": ""}
FIRST = {"TROUBLE_FIRST": "1"}
# Threads that still run at exit, or are missing in a child, look like leaks.
THREADED = {"ASAN_OPTIONS": "detect_leaks=0", "VRAMPOOL_TIMING": "all", "VRAMPOOL_DECAY": "2ms"}


@pytest.fixture
def trouble(build, sandbox):
    """Runs to a good end, and gives the lines on standard error."""

    def run(*arguments, **environment):
        done = sandbox.run(build.program("faults/trouble"), *arguments, **BUSY | environment)
        assert done.stdout == "done\n"
        return done.stderr.splitlines()

    return run


def traced_allocations(sandbox, log):
    """By the trace that lies beside the log, read alone."""
    with log.with_suffix(".trace").open("rb") as trace:
        argv = [sandbox.build.command, "report", "--json", "-"]
        report = json.loads(
            subprocess.run(argv, stdin=trace, stdout=subprocess.PIPE, check=True).stdout
        )
    assert report["problems"] == []
    return report["processes"][0]["devices"][0]["alloc_count"]


@pytest.mark.parametrize(
    ("folder", "cause"),
    [
        ("file/logs", "Not a directory"),
        ("/proc/vrampool", "No such file"),
        ("x" * 300, "File name too long"),
    ],
)
def test_folder_cannot_be_made(trouble, sandbox, folder, cause):
    (sandbox.folder / "file").write_text("kept")
    (warning,) = trouble("none", VRAMPOOL_DIR=folder)
    assert "cannot create the log" in warning and cause in warning and folder in warning
    assert (sandbox.folder / "file").read_text() == "kept"


def test_folder_is_deleted(trouble, sandbox):
    assert trouble("command", "rm -r vrampool-logs") == []
    log = sandbox.log()
    assert log.summary()["alloc_count"] == traced_allocations(sandbox, log.path) == 12


def test_folder_is_moved(trouble, sandbox):
    assert trouble("command", "mv vrampool-logs moved") == []
    (log,) = (sandbox.folder / "moved").glob("*.jsonl")
    assert Log(log).summary()["alloc_count"] == traced_allocations(sandbox, log) == 12


@pytest.mark.parametrize("when", [{}, FIRST], ids=["later", "first"])
def test_full_disk(trouble, sandbox, when):
    (warning,) = trouble("full_disk", **when)
    assert "No space left" in warning
    assert sandbox.log().of("summary") == []


@pytest.mark.parametrize("limit", [0, 100, 3000])
def test_file_size_limit(trouble, sandbox, limit):
    (warning,) = trouble("size_limit", limit, **FIRST)
    assert "File too large" in warning
    content = sandbox.log().path.read_bytes()
    assert len(content) <= limit and content[-1:] in (b"", b"\n")


@pytest.mark.parametrize("pause_us", [0, 20000])
def test_program_closes_all_descriptors(trouble, sandbox, pause_us):
    # Between samples: a program that takes a number in the middle of our write cannot be helped.
    settings = {"VRAMPOOL_VERBOSITY": "summary", "VRAMPOOL_INTERVAL": "1h"}
    assert trouble("close_all", pause_us, **settings) == []
    assert (sandbox.folder / "data").read_bytes() == b""
    assert sandbox.log().summary()["alloc_count"] == 12
    assert traced_allocations(sandbox, sandbox.log().path) == 12


def test_nobody_reads_standard_error(build, sandbox):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run(
        [build.program("faults/trouble"), "broken_pipe"],
        env=sandbox.environment(),
        cwd=sandbox.folder,
        stdout=subprocess.PIPE,
        stderr=writer,
        timeout=TIMEOUT_S,
        check=False,
    )
    os.close(writer)
    assert (done.returncode, done.stdout) == (0, b"done\n")


@pytest.mark.parametrize("count", [1, 10**6], ids=["once", "from_then_on"])
def test_each_request_for_memory_or_a_thread_can_fail(build, sandbox, count):
    warned = 0
    for first in itertools.count(1):
        done = sandbox.run(build.program("faults/starved"), first, count, **BUSY)
        if done.stdout == "0\n":
            break
        warnings = done.stderr.splitlines()
        kinds = [("memory" in line, "thread" in line) for line in warnings]
        assert len(set(kinds)) == len(kinds) <= count and all(map(any, kinds))
        warned += len(warnings)
    assert warned >= 10


def test_our_threads_take_no_signal(trouble):
    assert trouble("signals") == []


@pytest.mark.parametrize("how", ["exit", "fork"])
@pytest.mark.parametrize("attempt", range(3))
def test_ending_while_threads_allocate(trouble, sandbox, how, attempt):
    assert trouble(how, **THREADED) == []
    log = sandbox.log()
    assert log.records[-1] == log.summary()
    assert log.summary()["alloc_count"] == sum(s["alloc_count"] for s in log.of("sample")) > 30


def test_allocation_needs_no_lock_of_the_loaders(trouble):
    assert trouble("loader", **THREADED) == []


def test_exec_while_threads_allocate(trouble, sandbox):
    assert trouble("exec", **THREADED) == []
    after, before = sandbox.logs()
    assert after.path.stem == f"{before.path.stem}-2"
    assert (before.of("summary"), after.summary()["alloc_count"]) == ([], 12)


def test_64_processes_start_in_one_folder(build, sandbox):
    environment = sandbox.environment(VRAMPOOL_VERBOSITY="quiet", VRAMPOOL_DIR="a/b/c")
    processes = [
        subprocess.Popen(
            [build.program("faults/trouble"), "none"],
            env=environment,
            cwd=sandbox.folder,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        for _ in range(64)
    ]
    assert [process.communicate(timeout=TIMEOUT_S)[0] for process in processes] == [b"done\n"] * 64
    logs = [Log(path) for path in (sandbox.folder / "a/b/c").glob("*.jsonl")]
    assert {log.records[0]["pid"] for log in logs} == {process.pid for process in processes}
    assert [log.summary()["peak_live_bytes"] for log in logs] == [6 * MIB] * 64


def test_files_are_private(build, sandbox):
    sandbox.run("sh", "-c", 'umask 0; exec "$0" none', build.program("faults/trouble"))
    modes = [
        stat.S_IMODE(path.stat().st_mode) for path in (sandbox.log_dir, *sandbox.log_dir.iterdir())
    ]
    assert modes == [0o700, 0o600, 0o600]


@pytest.mark.parametrize("make", ["ln -s ../victim", "ln -s ../absent", "ln victim", "cp victim"])
@pytest.mark.parametrize("suffix", ["jsonl", "trace"])
def test_nothing_that_exists_is_overwritten(trouble, sandbox, make, suffix):
    (sandbox.folder / "victim").write_text("kept")
    sandbox.log_dir.mkdir()
    assert (
        trouble("command", f"{make} vrampool-logs/trouble.$(uname -n).$PPID.{suffix}", **FIRST)
        == []
    )
    ours, _, planted = sorted(sandbox.log_dir.iterdir())
    assert Log(ours).summary()["alloc_count"] == traced_allocations(sandbox, ours) == 12
    assert planted.read_text() == "kept" if planted.exists() else "absent" in make
    assert (sandbox.folder / "victim").read_text() == "kept"
