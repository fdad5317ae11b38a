"""The stub of NCCL, in which every other rank is a twin. tests/frameworks puts PyTorch on it."""

import math
import random
import struct
import sys

import pytest

from harness import MIB
from scripted import OUT

INVALID_ARGUMENT, INVALID_USAGE = 4, 5
SUM, PRODUCT, MAX, MIN, AVERAGE = range(5)
TYPES = {"b": 0, "B": 1, "i": 2, "I": 3, "q": 4, "Q": 5, "e": 6, "f": 7, "d": 8}
INT, FLOAT, BFLOAT16 = TYPES["i"], TYPES["f"], 9
STREAM = 0


class Rank:
    def __init__(self, program, size, rank):
        self.program = program
        self.call = program.call
        self.comm = self.call("ncclCommInitRankScalable", OUT, size, rank, 0, 0, 0)

    def put(self, values, code="i"):
        data = struct.pack(f"{len(values)}{code}", *values)
        block = self.program.alloc(len(data))
        self.program.cuMemcpyHtoD_v2(block, data, len(data))
        return block

    def get(self, block, count, code="i"):
        size = struct.calcsize(f"{count}{code}")
        host = self.program.put(bytes(size + 3))
        self.program.cuMemcpyDtoH_v2(host, block, size)
        return list(struct.unpack(f"{count}{code}", self.program.read(host, size)[:size]))

    def status(self, name, *arguments):
        return self.program.status(name, *arguments, self.comm, STREAM)

    def run(self, name, *arguments):
        assert self.status(name, *arguments) == 0, self.program.stderr()

    def group(self, calls):
        self.call("ncclGroupStart")
        for call in calls:
            self.run(*call)
        return self.program.status("ncclGroupEnd")


@pytest.fixture
def join(build, start):
    def join_one(size, rank=0, **environment):
        preload = build.preload(build.library, build.simulator / "libnccl.so.2")
        return Rank(start(LD_PRELOAD=preload, **environment), size, rank)

    return join_one


def test_a_reduction_is_that_of_as_many_twins(join):
    rank = join(5)
    for code, kind in TYPES.items():
        for op, expected in {SUM: [10, 0, 5], PRODUCT: [32, 0, 1], MAX: [2, 0, 1],
                             MIN: [2, 0, 1], AVERAGE: [2, 0, 1]}.items():  # fmt: skip
            given, result = rank.put([2, 0, 1], code), rank.put([9, 9, 9], code)
            rank.run("ncclAllReduce", given, result, 3, kind, op)
            assert (rank.get(result, 3, code), rank.get(given, 3, code)) == (expected, [2, 0, 1])


def test_sums_of_short_floats_are_rounded_to_the_nearest(join):
    def half(value):
        too_large = abs(value) >= 65520
        return math.copysign(math.inf, value) if too_large else round_trip(value, "e", "e")

    def round_trip(value, packed, unpacked):
        return struct.unpack(unpacked, struct.pack(packed, value))[0]

    def brain(bits):
        wide = round_trip(min(round_trip(bits << 16, "I", "f") * 3, 3.4e38), "f", "I")
        return (wide + 0x7FFF + (wide >> 16 & 1)) >> 16

    rank, chance = join(3), random.Random(1)
    bits = [0x7BFF, 1, 0x3FF, *(chance.randrange(0x7C00) for _ in range(200))]
    halves = [round_trip(one | chance.choice([0, 0x8000]), "H", "e") for one in bits]
    block = rank.put(halves, "e")
    rank.run("ncclAllReduce", block, block, len(bits), TYPES["e"], SUM)
    assert rank.get(block, len(bits), "e") == [half(3 * value) for value in halves]
    block = rank.put(bits, "H")
    rank.run("ncclAllReduce", block, block, len(bits), BFLOAT16, SUM)
    assert rank.get(block, len(bits), "H") == [brain(one) for one in bits]


@pytest.mark.parametrize("own", [0, 2])
def test_each_slot_gets_what_a_twin_would_send(join, own):
    rank = join(3, own)
    slots = [10, 11, 20, 21, 30, 31]
    piece = slots[2 * own : 2 * own + 2]
    for name, more, expected in [
        ("ncclAllGather", [], [10, 11] * 3),
        ("ncclGather", [own], [10, 11] * 3),
        ("ncclAlltoAll", [], piece * 3),
        ("ncclScatter", [own], piece),
        ("ncclBroadcast", [own], [10, 11]),
        ("ncclReduce", [SUM, own], [30, 33]),
        ("ncclReduce", [SUM, 1], []),
        ("ncclReduceScatter", [SUM], [3 * value for value in piece]),
    ]:
        result = rank.put([-1] * 7)
        rank.run(name, rank.put(slots), result, 2, INT, *more)
        assert rank.get(result, 7) == expected + [-1] * (7 - len(expected)), name

    in_place = rank.put(slots)
    rank.run("ncclAllGather", in_place + 8 * own, in_place, 2, INT)
    assert rank.get(in_place, 6) == piece * 3


def test_grouped_broadcasts_gather_and_grouped_transfers_exchange(join):
    rank = join(3, 1)
    first, second, result = rank.put([7]), rank.put([8]), rank.put([0] * 6)
    gathers = [
        ("ncclBroadcast", given if root == 1 else 0, result + 4 * (at + root), 1, INT, root)
        for at, given in ((0, first), (3, second))
        for root in range(3)
    ]
    assert (rank.group(gathers), rank.get(result, 6)) == (0, [7, 7, 7, 8, 8, 8])

    given = rank.put([1, 2, 3])
    transfers = [
        (name, block + 4 * peer, 1, INT, peer)
        for peer in range(3)
        for name, block in (("ncclSend", given), ("ncclRecv", result))
    ]
    assert (rank.group(transfers), rank.get(result, 3)) == (0, [2, 2, 2])


def test_what_a_twin_cannot_give_is_refused_by_name(join):
    rank = join(2)
    block = rank.put([0] * 4)
    uneven = [
        (name, block, peer + 1, INT, peer) for peer in (0, 1) for name in ("ncclSend", "ncclRecv")
    ]
    for calls, cause in [
        ([("ncclSend", block, 1, FLOAT, 1)], "point-to-point"),
        ([("ncclSend", block, 1, INT, 1), ("ncclRecv", block, 1, INT, 1)], "point-to-point"),
        (uneven, "uneven all-to-all"),
        ([("ncclBcast", block, 1, INT, 1)], "broadcast of integers or objects from rank 1"),
    ]:
        assert rank.group(calls) == INVALID_USAGE
        assert cause in rank.program.stderr().splitlines()[-1]
    rank.run("ncclBcast", block, 1, FLOAT, 1)
    assert rank.program.status("ncclCommShrink") == INVALID_USAGE
    assert "ncclCommShrink is not simulated" in rank.program.stderr()


def test_a_split_has_the_size_that_it_was_told(join):
    rank = join(8)
    assert rank.program.status("ncclCommSplit", rank.comm, 0, 0, OUT, 0) == INVALID_USAGE
    assert rank.call("ncclCommSplit", rank.comm, 2**32 - 1, 0, OUT, 0) == 0
    rank.program.ask("vpsim_nccl_expect_split", 4, 1)
    part = rank.call("ncclCommSplit", rank.comm, 0, 0, OUT, 0)
    assert [rank.call(name, part, OUT) for name in ("ncclCommCount", "ncclCommUserRank")] == [4, 1]


def test_bad_arguments_fail(join):
    rank = join(2)
    block = rank.put([0])
    assert rank.status("ncclAllReduce", block, block, 1, 12, SUM) == INVALID_ARGUMENT
    assert rank.status("ncclAllReduce", block, block, 1, INT, 6) == INVALID_ARGUMENT
    assert rank.status("ncclBcast", block, 1, INT, 2) == INVALID_ARGUMENT
    assert rank.status("ncclAllGather", block, block, MIB, INT) != 0
    assert rank.program.status("ncclCommInitRankScalable", OUT, 2, 2, 0, 0, 0) == INVALID_ARGUMENT
    assert rank.program.status("ncclGroupEnd") == INVALID_USAGE


def test_a_broadcast_among_the_devices_of_one_process_carries_its_data(join):
    rank = join(1, VPSIM_DEVICES=2)
    program, comms = rank.program, rank.program.put(bytes(16))
    rank.call("ncclCommInitAll", comms, 2, 0)
    blocks = [rank.put([0])]
    program.use(1)
    blocks.append(rank.put([42]))
    rank.call("ncclGroupStart")
    for block, comm in zip(blocks, struct.unpack("2Q", program.read(comms, 16)), strict=True):
        rank.call("ncclBcast", block, 1, INT, 1, comm, STREAM)
    rank.call("ncclGroupEnd")
    program.use(0)
    assert rank.get(blocks[0], 1) == [42]


def test_a_collective_is_captured_and_takes_no_memory(join):
    rank = join(64)
    program, block = rank.program, rank.put([1])
    owned, stream = program.simulator_count().owned_bytes, program.stream()
    program.cuStreamBeginCapture_v2(stream, 0)
    rank.call("ncclAllReduce", block, block, 1, INT, SUM, rank.comm, stream)
    assert program.cuGraphGetNodes(program.cuStreamEndCapture(stream, OUT), 0, OUT) == 1
    assert program.simulator_count().owned_bytes == owned


def test_the_flag_makes_python_rank_0_and_leaves_other_ranks_as_they_are(build, sandbox):
    def seen(*flags, status=0, **environment):
        names = "RANK LOCAL_RANK WORLD_SIZE LOCAL_WORLD_SIZE VPSIM_DEVICES"
        code = f"import os; print(*map(os.environ.get, {names.split()}))"
        argv = [build.command, "run", *flags, "--", sys.executable, "-c", code]
        done = sandbox.run(*argv, status=status, preload=False, simulate=False, **environment)
        return done.stderr if status else done.stdout.strip()

    assert seen("--simulate") == "None None None None None"
    assert seen("--simulate", "--ranks=64", RANK=0, WORLD_SIZE=1) == "0 0 64 8 8"
    assert seen("--simulate", "--ranks=12", "--devices=1") == "0 0 12 6 1"
    assert seen("--simulate", "--ranks=4", RANK=3, WORLD_SIZE=4) == "3 None 4 None None"
    assert "--ranks needs --simulate" in seen("--ranks=2", status=2)
    for bad in ("0", "65537", "two"):
        assert "from 1 to 65536" in seen("--simulate", f"--ranks={bad}", status=2)
        assert "from 1 to 65536" in seen("--simulate", status=1, VPSIM_RANKS=bad)
