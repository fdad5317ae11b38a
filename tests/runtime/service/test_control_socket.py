"""Whatever clients or the program do to the control socket, the program is unharmed."""

import os
import resource
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pytest
from control_support import (
    AWAKE,
    ask,
    connect,
    descriptors,
    listeners,
    name_of,
    open_flags,
    read_all,
    server_status,
)

from harness import MIB, TIMEOUT_S
from watch import wait_for

WAKE = b"vrampool 1 wake\n"


@contextmanager
def stopped(program):
    program.process.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, program.pid, os.WSTOPPED)
    yield
    program.process.send_signal(signal.SIGCONT)


def test_the_socket_comes_with_cuda_and_goes_with_the_process(launch):
    program = launch()
    assert listeners(program.pid) == {}
    program.begin().alloc(MIB)
    name = name_of(program.pid)
    assert name.startswith(b"vrampool.%d." % program.pid)
    program.close()
    assert name not in Path("/proc/net/unix").read_bytes()


@pytest.mark.parametrize(
    "junk",
    [
        b"\n",
        b"vrampool 1\n",
        b"vrampool 2 wake\n",
        b"vrampool 1 dance\n",
        b"vrampool 1 wake\0\n",
        b"vrampool 1 trim -1\n",
        b"vrampool 1 trim 1s more\n",
        b"vrampool 1 trim " + b"9" * 100 + b"\n",
        bytes(range(255, -1, -1)),
        b"x" * 4 * MIB,
    ],
    ids=range(10),
)
def test_junk(program, junk):
    assert ask(program.pid, junk).startswith(b"vrampool 1\ninvalid\n")
    assert ask(program.pid, WAKE) == AWAKE


def test_a_half_sent_request_holds_nobody_up(program):
    with connect(name_of(program.pid)) as slow:
        slow.sendall(WAKE[:7])
        assert ask(program.pid, WAKE) == AWAKE
        slow.sendall(WAKE[7:])
        assert read_all(slow) == AWAKE


def test_a_silent_client_is_dropped_by_a_thread_that_seldom_wakes(program):
    with connect(name_of(program.pid)) as silent:
        assert read_all(silent) == b""
    wakes, _ = server_status(program.pid)
    assert wakes < 20


def test_clients_that_vanish_or_never_read(program):
    program.ask("signal", int(signal.SIGPIPE), 0)
    program.free(program.alloc(8 * MIB))
    name = name_of(program.pid)
    with stopped(program):
        for request in (b"", WAKE[:7], b"vrampool 1 trim\n"):
            with connect(name) as client:
                client.sendall(request)
    with connect(name) as deaf, connect(name) as lazy:
        deaf.shutdown(socket.SHUT_RD)
        deaf.sendall(WAKE)
        lazy.sendall(WAKE)
        assert ask(program.pid, WAKE) == AWAKE
    assert program.driver_calls("cuMemFreeAsync") == 0, "an abandoned request was carried out"
    program.end()


def test_many_idle_clients_take_few_descriptors_and_no_low_one(program, vrampool):
    before = descriptors(program.pid)
    name = name_of(program.pid)
    with ExitStack() as stack:
        clients = [stack.enter_context(connect(name)) for _ in range(300)]
        with suppress(ConnectionError):
            socket.send_fds(clients[-1], [b"v"], [0])
        vrampool("wake", program.pid)
        with stopped(program):  # or it might close the command's connection while we look
            added = descriptors(program.pid).keys() - before.keys()
            flags = {fd: open_flags(program.pid, fd) for fd in [*added, *listeners(program.pid)]}
        assert 0 < len(added) <= 8
        assert min(flags) >= 512
        assert all(each & os.O_CLOEXEC for each in flags.values())
        program.end()


def test_the_program_gets_the_same_numbers(launch):
    def numbers(program):
        program.begin().alloc(MIB)
        time.sleep(0.2)
        return [program.ask("dup", 0) for _ in range(5)]

    assert numbers(launch(VRAMPOOL_INTERVAL="1h")) == numbers(launch(preload=False))


@pytest.mark.parametrize("limit", [0, 3])
def test_no_descriptor_to_spare(program, limit):
    usual = resource.getrlimit(resource.RLIMIT_NOFILE)
    assert ask(program.pid, WAKE) == AWAKE
    resource.prlimit(program.pid, resource.RLIMIT_NOFILE, (limit, usual[1]))
    _, before = server_status(program.pid)
    with connect(name_of(program.pid)) as client:
        client.sendall(WAKE)
        time.sleep(1)
        assert server_status(program.pid)[1] - before < 0.1
        resource.prlimit(program.pid, resource.RLIMIT_NOFILE, usual)
        assert read_all(client) == AWAKE


@pytest.mark.parametrize("waiting", [b"", WAKE], ids=["empty", "readable"])
def test_the_program_takes_our_numbers_over(program, vrampool, waiting):
    before = descriptors(program.pid)
    old = listeners(program.pid)
    with connect(name_of(program.pid)):
        assert ask(program.pid, WAKE) == AWAKE
        wait_for(lambda: len(descriptors(program.pid)) == len(before) + 1, "one client to stay")
        taken = [*old, *descriptors(program.pid).keys() - before.keys()]
        pair = program.ask("room", 8)
        program.call("socketpair", int(socket.AF_UNIX), int(socket.SOCK_STREAM), 0, pair)
        near, far = program.ask("peek", pair), program.ask("peek", pair + 4)
        program.ask("write", far, waiting, len(waiting))
        for fd in taken:
            assert program.ask("dup2", near, fd) == fd
        assert "awake" in vrampool("wake", program.pid).stdout

    now = descriptors(program.pid)
    assert [now[fd] for fd in taken] == [now[near]] * 2
    assert name_of(program.pid) not in old.values()

    def unread(fd):
        return program.status("recv", fd, program.ask("room", 99), 99, int(socket.MSG_DONTWAIT))

    nothing = 2**32 - 1
    assert (unread(near), unread(far)) == (len(waiting) or nothing, nothing)


def test_the_program_closes_the_socket(program, vrampool):
    program.call("close", *listeners(program.pid))
    assert "awake" in vrampool("wake", program.pid).stdout


def test_exit_does_not_wait_for_a_request(program):
    stream = program.stream()
    program.free(program.alloc(8 * MIB))
    never = program.pinned(4)
    program.ask("poke", never, 0)
    program.launch(program.kernel("vp_signal_wait"), stream, program.pinned(4), never)
    with connect(name_of(program.pid)) as client:
        client.sendall(b"vrampool 1 trim 1h\n")
        assert client.recv(11) == b"vrampool 1\n"
        program.end()


FORKER = """import ctypes as c, os, platform, signal, sys
cuda = c.CDLL("libcuda.so.1")
cuda.cuInit(0), cuda.cuCtxCreate_v2(c.byref(c.c_void_p()), 0, 0)
clone = {"x86_64": 56, "aarch64": 220}[platform.machine()]
raw = sys.argv[1] == "clone"
if c.CDLL(None).syscall(clone, int(signal.SIGCHLD), 0, 0, 0, 0) if raw else os.fork():
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    os.write(1, b"0\\n")
    signal.pause()
os.write(1, b"%d\\n" % os.getpid())
os.read(0, 1)
os._exit(0)
"""


@pytest.mark.parametrize(("how", "end"), [("fork", signal.SIGKILL), ("clone", signal.SIGTERM)])
def test_a_child_neither_answers_nor_keeps_the_name(build, sandbox, vrampool, how, end):
    if how == "clone" and build.sanitized:
        pytest.skip("sanitizers do not follow a raw clone")
    with subprocess.Popen(
        [sys.executable, "-c", FORKER, how],
        env=sandbox.environment(ASAN_OPTIONS="detect_leaks=0"),
        cwd=sandbox.folder,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    ) as parent:
        try:
            child = int(parent.stdout.readline()) + int(parent.stdout.readline())
            name = name_of(parent.pid)
            assert "forked child" in vrampool("wake", child, status=1).stderr
            vrampool("wake", parent.pid)
        finally:
            parent.send_signal(end)
        parent.wait(TIMEOUT_S)
        with pytest.raises(ConnectionRefusedError):
            connect(name)
