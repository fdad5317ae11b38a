"""Makes driver calls in a preloaded process, through scripted.c. Values are those of cuda.h."""

import os
import socket
import struct
import subprocess
from contextlib import contextmanager
from typing import NamedTuple
from uuid import UUID

from harness import TIMEOUT_S, Log
from watch import Watch, wait_for

SUCCESS, INVALID_VALUE, OUT_OF_MEMORY, INVALID_CONTEXT, NOT_READY = 0, 1, 2, 201, 600
NOWHERE, ON_DEVICE, ON_HOST, ON_NODE = range(4)
MANAGED = 2
FLOAT = 0x20
PINNED = POSIX_DESCRIPTOR = NON_BLOCKING = 1
CAPTURE_GLOBAL, CAPTURE_THREAD_LOCAL, CAPTURE_RELAXED = 0, 1, 2
ONE_THREAD = (1, 1, 1, 1, 1, 1, 0)  # a launch's grid, block and shared memory
OUT = object()


class SimulatorCount(NamedTuple):
    owned_bytes: int
    mapped_bytes: int
    imported_bytes: int
    peak_owned_bytes: int
    pinned_host_bytes: int
    managed_bytes: int


def words(*values):
    return struct.pack(f"{len(values)}Q", *values)


def allocation_properties(device=0, location=ON_DEVICE):
    exportable = POSIX_DESCRIPTOR if location == ON_DEVICE else 0
    return struct.pack("4I16x", PINNED, exportable, location, device)


def pool_properties(device, location=ON_DEVICE, kind=PINNED):
    return struct.pack("4I72x", kind, 0, location, device)


def float_array(width, height):
    return struct.pack("2Q2I", width, height, FLOAT, 1)


def _encode(argument):
    if argument is OUT:
        return "@"
    if isinstance(argument, str):
        argument = argument.encode()
    return "x" + argument.hex() if isinstance(argument, bytes) else str(argument)


class Thread:
    """One thread of the program. `thread.cuSomething(...)` must succeed, and gives its outputs."""

    def __init__(self, channel, describe):
        channel.settimeout(TIMEOUT_S)
        self.channel = channel
        self._answers = channel.makefile("r")
        self._describe = describe

    def send(self, name, *arguments):
        self.channel.sendall(" ".join([str(name), *map(_encode, arguments)]).encode() + b"\n")

    def receive(self):
        line = self._answers.readline()
        assert line.endswith("\n"), f"the program died\n{self._describe()}"
        return [int(number) for number in line.split()]

    def ask(self, name, *arguments):
        """The 64-bit result alone."""
        self.send(name, *arguments)
        return self.receive()[0]

    def attempt(self, name, *arguments):
        """The 32-bit status, then the outputs."""
        self.send(name, *arguments)
        result, *outputs = self.receive()
        return result % 2**32, *outputs

    def status(self, name, *arguments):
        return self.attempt(name, *arguments)[0]

    def call(self, name, *arguments):
        status, *outputs = self.attempt(name, *arguments)
        assert status == SUCCESS, f"{name} gave {status}\n{self._describe()}"
        return outputs[0] if len(outputs) == 1 else outputs

    def look_up(self, name, version=12000, per_thread=False):
        """A driver function's address, as NVIDIA's runtime gets it. It can stand for a name."""
        return self.cuGetProcAddress_v2(name, OUT, version, 2 * per_thread, 0)

    def fail_next(self, function, error):
        """Of this thread's calls, so that the sampler cannot take the fault."""
        self.call("vpsim_fail_here", function, 0, 1, error)

    def __getattr__(self, name):
        if not name.startswith("cu"):
            raise AttributeError(name)
        return lambda *arguments: self.call(name, *arguments)

    def hang_up(self):
        self._answers.close()
        self.channel.close()


class ScriptedProgram(Thread):
    """The program, and its main thread."""

    def __init__(self, sandbox, errors, argv, environment):
        ours, theirs = zip(*(socket.socketpair() for _ in range(3)), strict=True)
        super().__init__(ours[0], self.stderr)
        self._errors = errors
        self._spare, self._mail = ours[1:]
        self._their_spare, self._their_mail = (end.fileno() for end in theirs[1:])
        self._contexts = {}
        with errors.open("wb") as stderr:
            self.process = subprocess.Popen(
                argv,
                executable=sandbox.build.program("support/scripted"),
                env=sandbox.environment(**environment),
                cwd=sandbox.folder,
                stdin=theirs[0],
                stdout=subprocess.PIPE,
                stderr=stderr,
                pass_fds=[self._their_spare, self._their_mail],
            )
        for end in theirs:
            end.close()
        self.watch = Watch(
            sandbox.folder / environment.get("VRAMPOOL_DIR", sandbox.log_dir), self.process
        )
        self.look = self.watch.look

    def stderr(self):
        return self._errors.read_text(errors="replace")

    def end(self):
        self.hang_up()
        stdout, _ = self.process.communicate(timeout=TIMEOUT_S)
        assert self.process.returncode == 0, self.stderr()
        assert stdout == b"", "standard output belongs to the program"

    def finish(self):
        """Lets the program exit, and gives its log."""
        self.end()
        return Log(self.watch.path())

    def close(self):
        self.process.kill()
        self.process.wait()
        self.process.stdout.close()
        self.hang_up()
        self._spare.close()
        self._mail.close()

    def second_thread(self):
        self.call("thread", self._their_spare)
        return Thread(self._spare, self.stderr)

    def put(self, data):
        return self.ask("put", data)

    def read(self, address, size):
        values = [self.ask("peek", address + offset) for offset in range(0, size, 4)]
        return struct.pack(f"{len(values)}I", *values)

    def thread_count(self):
        return len(os.listdir(f"/proc/{self.process.pid}/task"))

    def simulator_count(self, device=0):
        count = self.ask("room", 48)
        self.ask("vpsim_memory", device, count)
        return SimulatorCount(*struct.unpack("6Q", self.read(count, 48)))

    def held(self, device=0):
        """The log's live, owned and cached bytes, once the simulator has confirmed the second."""
        sample = self.look(device).last
        assert sample["owned_bytes"] == self.simulator_count(device).owned_bytes
        return sample["live_bytes"], sample["owned_bytes"], sample["cached_bytes"]

    def start_free(self, thread, block):
        """Returns when the pool's fence has begun to wait. The thread's answer is still to come."""

        def waits():
            return sum(map(self.driver_calls, ("cuCtxSynchronize", "cuEventSynchronize")))

        before = waits()
        thread.send("cuMemFree_v2", block)
        wait_for(lambda: waits() > before, "the free to start waiting")

    def driver_calls(self, function):
        return self.ask("vpsim_calls", function)

    def fail_all(self, function, error):
        self.call("vpsim_fail", function, 0, -1, error)

    def mend(self, function):
        self.call("vpsim_fail", function, 0, 0, 0)

    def begin(self):
        self.cuInit(0)
        self.use(0)
        return self

    def uuid(self, device):
        address = self.ask("room", 16)
        self.cuDeviceGetUuid_v2(address, device)
        return f"GPU-{UUID(bytes=self.read(address, 16))}"

    def use(self, device):
        """Makes the device's primary context current."""
        if device not in self._contexts:
            self._contexts[device] = self.cuDevicePrimaryCtxRetain(OUT, device)
        self.cuCtxSetCurrent(self._contexts[device])
        return self._contexts[device]

    def end_primary(self, device, function="cuDevicePrimaryCtxReset_v2"):
        self.call(function, device)
        del self._contexts[device]

    def new_context(self, device=0):
        return self.cuCtxCreate_v2(OUT, 0, device)

    def alloc(self, size):
        return self.cuMemAlloc_v2(OUT, size)

    def free(self, address):
        self.cuMemFree_v2(address)

    def pinned(self, size):
        return self.cuMemAllocHost_v2(OUT, size)

    def keeping_pool(self, device=0):
        """A stream-ordered pool that gives nothing back at a wait."""
        pool = self.cuMemPoolCreate(OUT, pool_properties(device))
        release_threshold = 4
        self.cuMemPoolSetAttribute(pool, release_threshold, words(2**64 - 1))
        return pool

    def create(self, size, device=0, location=ON_DEVICE):
        return self.cuMemCreate(OUT, size, allocation_properties(device, location), 0)

    def reserve(self, size):
        return self.cuMemAddressReserve(OUT, size, 0, 0, 0)

    def map(self, handle, size, address=None):
        address = address or self.reserve(size)
        self.cuMemMap(address, size, 0, handle, 0)
        return address

    def export(self, handle):
        return self.cuMemExportToShareableHandle(OUT, handle, POSIX_DESCRIPTOR, 0)

    def import_from(self, owner, handle):
        """Imports another process's handle, by a descriptor sent over sockets."""
        sent = owner.export(handle)
        owner.pass_descriptor("sendmsg", sent)
        owner.call("close", sent)
        message, descriptors, *_ = socket.recv_fds(owner._mail, 1, 1)
        socket.send_fds(self._mail, [message], descriptors)
        os.close(descriptors[0])
        received = self.pass_descriptor("recvmsg")
        imported = self.cuMemImportFromShareableHandle(OUT, received, POSIX_DESCRIPTOR)
        self.call("close", received)
        return imported

    def pass_descriptor(self, function, descriptor=0):
        header = struct.pack("Nii", socket.CMSG_LEN(4), socket.SOL_SOCKET, socket.SCM_RIGHTS)
        control = self.put(header + words(descriptor))
        vector = self.put(words(self.put(b"."), 1))
        message = words(0, 0, vector, 1, control, socket.CMSG_SPACE(4), 0)
        assert self.ask(function, self._their_mail, message, 0) == 1
        return self.ask("peek", control + len(header))

    def stream(self):
        return self.cuStreamCreate(OUT, NON_BLOCKING)

    def mark(self, stream):
        event = self.cuEventCreate(OUT, 0)
        self.cuEventRecord(event, stream)
        return event

    def seconds_between(self, first, last):
        self.cuEventSynchronize(last)
        bits = self.cuEventElapsedTime(OUT, first, last)
        return struct.unpack("f4x", words(bits))[0] / 1000

    def kernel(self, name):
        """A test kernel, loaded in the current context."""
        return self.cuModuleGetFunction(OUT, self.cuModuleLoadData(OUT, self.ask("image")), name)

    def parameters(self, *values):
        first = self.put(words(*values))
        return words(*range(first, first + 8 * len(values), 8))

    def launch(self, kernel, stream, *values):
        self.cuLaunchKernel(kernel, *ONE_THREAD, stream, self.parameters(*values), 0)

    @contextmanager
    def gate(self, stream):
        """A kernel runs on the stream from before the block starts until it has ended."""
        started = self.pinned(8)
        opened = started + 4
        self.ask("poke", started, 0)
        self.ask("poke", opened, 0)
        self.launch(self.kernel("vp_signal_wait"), stream, started, opened)
        wait_for(lambda: self.ask("peek", started), "the gate kernel to start")
        yield
        self.ask("poke", opened, 1)
