"""vrampool trim, sleep and wake, against running programs."""

import os
import secrets
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import MIB, TIMEOUT_S
from scripted import CAPTURE_GLOBAL, OUT
from watch import wait_for

OWNER, STRANGER = 54321, 54322


def works(*argv, **options):
    try:
        return subprocess.run(argv, capture_output=True, check=False, **options).returncode == 0
    except OSError:
        return False


@pytest.mark.parametrize("free", ["wait", "deferred"])
def test_trim_reports_each_device(launch, vrampool, free):
    program = launch(VPSIM_DEVICES=2, VRAMPOOL_FREE=free, VRAMPOOL_CACHE="1G").begin()
    for device, size in enumerate([8 * MIB, 6 * MIB]):
        program.use(device)
        program.alloc(2 * MIB)
        program.free(program.alloc(size))
    assert sorted(vrampool("trim", program.pid).stdout.splitlines()) == [
        f"{program.pid}: device 0: gave back 8.00 MiB, still owns 2.00 MiB",
        f"{program.pid}: device 1: gave back 6.00 MiB, still owns 2.00 MiB",
    ]
    assert program.held(0) == program.held(1) == (2 * MIB, 2 * MIB, 0)
    assert vrampool("trim", program.pid).stdout.count("gave back 0 B") == 2


def test_trim_releases_blocks_beside_running_work(program, vrampool):
    program.free(program.alloc(8 * MIB))
    with program.gate(program.stream()):
        assert "gave back 8" in vrampool("trim", "--timeout=50ms", program.pid).stdout


def test_trim_never_unmaps_beside_running_work(launch, vrampool):
    program = launch(VRAMPOOL_POOL="vmm").begin()
    stream = program.stream()
    program.free(program.alloc(8 * MIB))
    with ThreadPoolExecutor() as pool:
        with program.gate(stream):
            assert "keeps 8" in vrampool("trim", "--timeout=50ms", program.pid, status=1).stderr
            patient = pool.submit(vrampool, "trim", program.pid)
            assert program.driver_calls("cuMemUnmap") == 0
        assert "gave back 8" in patient.result().stdout


def test_trim_gives_retained_handles_back_beside_running_work(launch, vrampool):
    program = launch(VRAMPOOL_RETAIN="1G").begin()
    stream = program.stream()
    program.cuMemRelease(program.create(8 * MIB))
    with program.gate(stream):
        assert "gave back 8.00 MiB" in vrampool("trim", "--timeout=50ms", program.pid).stdout


def test_trim_needs_no_idle_moment_when_nothing_could_go_back(launch, vrampool):
    """The rest of a page that a block touches is cached, and can only stay."""
    program = launch(VRAMPOOL_POOL="vmm").begin()
    stream = program.stream()
    program.alloc(512)
    with program.gate(stream):
        assert "gave back 0 B" in vrampool("trim", "--timeout=50ms", program.pid).stdout


def test_trim_leaves_a_capture_alone(program, vrampool):
    stream = program.stream()
    program.free(program.alloc(MIB))
    program.cuStreamBeginCapture_v2(stream, CAPTURE_GLOBAL)
    assert "capture is under way" in vrampool("trim", program.pid, status=1).stderr
    program.cuStreamEndCapture(stream, OUT)


def test_the_cache_pool_cannot_sleep(program, vrampool):
    done = vrampool("sleep", program.pid, status=1)
    assert "VRAMPOOL_POOL=vmm" in done.stderr and done.stdout == ""
    assert vrampool("wake", program.pid).stdout == f"{program.pid}: already awake\n"
    assert program.stderr() == ""


def test_one_failure_does_not_stop_the_rest(program, vrampool):
    done = vrampool("wake", 2**31 - 1, program.pid, status=1)
    assert done.stderr == f"vrampool: there is no process {2**31 - 1}\n"
    assert "awake" in done.stdout


def test_processes_without_a_socket(launch, vrampool):
    def complaint(program):
        return vrampool("trim", program.pid, status=1).stderr

    assert "does not run under vrampool" in complaint(launch(preload=False).begin())
    assert "has not used CUDA yet" in complaint(launch())
    assert "VRAMPOOL_DISABLE" in complaint(launch(VRAMPOOL_DISABLE=1).begin())


def test_a_thread_and_a_zombie(program, vrampool):
    thread = max(set(os.listdir(f"/proc/{program.pid}/task")) - {str(program.pid)})
    assert f"its process is {program.pid}" in vrampool("wake", thread, status=1).stderr
    program.process.kill()
    os.waitid(os.P_PID, program.pid, os.WEXITED | os.WNOWAIT)
    assert "has ended" in vrampool("wake", program.pid, status=1).stderr


def test_a_stopped_process(program, vrampool):
    program.process.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, program.pid, os.WSTOPPED)
    assert "is stopped" in vrampool("wake", program.pid, status=1).stderr
    program.process.send_signal(signal.SIGCONT)
    vrampool("wake", program.pid)


def listen_as(pid):
    listener = socket.socket(socket.AF_UNIX)
    listener.settimeout(TIMEOUT_S)
    listener.bind(f"\0vrampool.{pid}.{secrets.token_hex(8)}")
    listener.listen()
    return listener


def test_a_listener_that_is_another_process_gets_no_request(launch, vrampool):
    program = launch()
    with listen_as(program.pid) as impostor:
        assert "no control socket" in vrampool("wake", program.pid, status=1).stderr
        with impostor.accept()[0] as caller:
            assert caller.recv(100) == b""
        program.begin().alloc(MIB)
        assert "awake" in vrampool("wake", program.pid).stdout


@pytest.mark.parametrize(
    ("answer", "status", "shown"),
    [
        (b"vrampool 1\nok\n\x1b[2J\xff\n", 0, r"\x1b[2J\xff"),
        (b"vrampool 1\nok\n" + b"x" * 20000, 0, "xxx..."),
        (b"vrampool 1\nno-memory\n\x1b[2J\n", 1, r"\x1b[2J"),
        (b"vrampool 1\nnovel\n", 1, "novel"),
        (b"vrampool 1\n", 1, "hung up before it had finished"),
        (b"vrampool 2\nok\n", 1, "another protocol"),
        (b"\0\xff", 1, "another protocol"),
    ],
    ids=range(7),
)
def test_odd_answers(vrampool, answer, status, shown):
    with listen_as(os.getpid()) as listener, ThreadPoolExecutor() as pool:
        asking = pool.submit(vrampool, "sleep", "--timeout", "2m", os.getpid(), status=status)
        with listener.accept()[0] as caller:
            assert caller.recv(100) == b"vrampool 1 sleep 120000ms\n"
            caller.sendall(answer)
        done = asking.result()
    assert shown in (done.stderr if status else done.stdout)
    assert "\x1b" not in done.stdout + done.stderr


def test_only_the_same_user_or_root(build, sandbox, program, vrampool):
    if not works("true", user=STRANGER):
        pytest.skip("cannot switch user")

    def trim_as(user):
        # By descriptor, since the build may lie where that user cannot look.
        with build.command.open("rb") as command:
            return subprocess.run(
                [f"/proc/self/fd/{command.fileno()}", "trim", str(program.pid)],
                env=sandbox.environment(preload=False, ASAN_OPTIONS="detect_leaks=0"),
                pass_fds=[command.fileno()],
                user=user,
                capture_output=True,
                text=True,
                timeout=TIMEOUT_S,
                check=False,
            )

    program.free(program.alloc(8 * MIB))
    program.call("setuid", OWNER)
    refused = trim_as(STRANGER)
    assert refused.returncode == 1 and "own user or root" in refused.stderr
    assert "gave back 8" in trim_as(OWNER).stdout
    vrampool("trim", program.pid)


@pytest.mark.parametrize(
    ("namespace", "status", "shown"),
    [("--pid", 0, "awake"), ("--net", 1, "another network namespace")],
)
def test_a_process_in_a_namespace(sandbox, vrampool, namespace, status, shown):
    unshare = ["unshare", "--map-root-user", "--kill-child", namespace]
    if not works(*unshare, "true"):
        pytest.skip("cannot make a namespace")
    script = """import ctypes as c
cuda = c.CDLL("libcuda.so.1")
cuda.cuInit(0), cuda.cuCtxCreate_v2(c.byref(c.c_void_p()), 0, 0)
print(flush=True), input()"""
    environment = sandbox.environment(ASAN_OPTIONS="detect_leaks=0")
    preload = f"LD_PRELOAD={environment.pop('LD_PRELOAD')}"
    with subprocess.Popen(
        [*unshare, "env", preload, sys.executable, "-c", script],
        env=environment,
        cwd=sandbox.folder,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    ) as outer:
        assert outer.stdout.readline()
        children = Path(f"/proc/{outer.pid}/task/{outer.pid}/children")
        done = vrampool("wake", wait_for(children.read_text, "the child").strip(), status=status)
        assert shown in done.stdout + done.stderr
        outer.communicate(b"\n")
