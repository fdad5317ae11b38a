"""Every copy, memset and launch of the driver, with the traffic that it must be counted as."""

import struct
from itertools import product
from typing import NamedTuple

from harness import KIB
from scripted import ONE_THREAD, OUT, words

HOST, DEVICE, ARRAY, UNIFIED = 1, 2, 3, 4
POINTER_OPERAND, ARRAY_OPERAND = 1, 2
FLOAT, FLOAT_BYTES = 0x20, 4
IN_STREAM_ORDER = 1

# No two are equal, so a product of the wrong ones shows.
SIZE = 3 * KIB
WIDTH, HEIGHT, DEPTH = 96, 5, 3
PITCH, ROWS, LAYERS = 512, 8, 4
ROOM = PITCH * ROWS * LAYERS


class Call(NamedTuple):
    name: str
    arguments: tuple
    traffic: dict  # direction: (count, bytes)
    operations: int = 1


class Place(NamedTuple):
    """One end of a copy."""

    kind: int
    value: int
    home: str  # "host", "here" or "peer"
    context: int = 0

    def fields(self):
        slots = {HOST: (self.value, 0, 0), ARRAY: (0, 0, self.value)}
        return self.kind, *slots.get(self.kind, (0, self.value, 0))

    def unified(self):
        return self._replace(kind=UNIFIED)


def moved(source, target, size):
    homes = (source.home, target.home)
    if homes == ("host", "host"):
        return {}
    if "host" in homes:
        return {"h2d" if source.home == "host" else "d2h": (1, size)}
    return {"p2p" if "peer" in homes else "d2d": (1, size)}


def is_asynchronous(name):
    return "Async" in name or "Launch" in name


def per_thread(name):
    return name + ("_ptsz" if is_asynchronous(name) else "_ptds")


class Traffic:
    """Memory of every kind, and one method for each family of calls."""

    def __init__(self, program):
        self.program = program
        peer_context = program.use(1)
        self.peer = Place(DEVICE, program.alloc(ROOM), "peer", peer_context)
        self.context = program.use(0)
        program.cuCtxEnablePeerAccess(peer_context, 0)
        self.stream = program.stream()
        self.here, self.also_here = (
            Place(DEVICE, program.alloc(2 * ROOM) + ROOM, "here", self.context) for _ in range(2)
        )
        self.pinned = Place(HOST, program.pinned(ROOM), "host", self.context)
        self.pageable = Place(HOST, program.ask("room", ROOM), "host", self.context)

    def array(self, height=0, depth=0):
        shape = struct.pack(
            "3Q4I", ROOM // 4 if not height else PITCH, height, depth, FLOAT, 1, 0, 0
        )
        return Place(ARRAY, self.program.cuArray3DCreate_v2(OUT, shape), "here", self.context)

    def mapping(self):
        size = 2048 * KIB
        address = self.program.map(self.program.create(size), size)
        on_device_zero_read_write = struct.pack("3I", 1, 0, 3)
        self.program.cuMemSetAccess(address, size, on_device_zero_read_write, 1)
        return Place(DEVICE, address, "here")

    def both(self, name, arguments, traffic):
        """The call and its asynchronous form."""
        stem, mark, version = name.partition("_")
        yield Call(name, arguments, traffic)
        yield Call(f"{stem}Async{mark}{version}", (*arguments, self.stream), traffic)

    def pointer_pairs(self):
        return [
            (self.pinned, self.here),
            (self.pageable, self.here),
            (self.here, self.pinned),
            (self.here, self.pageable),
            (self.here, self.also_here),
            (self.here, self.peer),
            (self.peer, self.here),
            (self.pageable, self.pinned),
        ]

    def shaped_pairs(self, *shape):
        array = self.array(*shape)
        return [
            *self.pointer_pairs(),
            *((source.unified(), target.unified()) for source, target in self.pointer_pairs()),
            (self.pinned, array),
            (array, self.pinned),
            (self.here, array),
            (array, self.array(*shape)),
            (self.pinned.unified(), array),
        ]

    def directed(self):
        for name, source, target in [
            ("cuMemcpyHtoD_v2", self.pinned, self.here),
            ("cuMemcpyHtoD_v2", self.pageable, self.here),
            ("cuMemcpyDtoH_v2", self.here, self.pinned),
            ("cuMemcpyDtoD_v2", self.here, self.also_here),
            ("cuMemcpyDtoD_v2", self.here, self.peer),
        ]:
            yield from self.both(
                name, (target.value, source.value, SIZE), moved(source, target, SIZE)
            )

    def unified(self):
        mapped = self.mapping()
        for source, target in [*self.pointer_pairs(), (self.pinned, mapped), (mapped, self.here)]:
            arguments = (target.value, source.value, SIZE)
            yield from self.both("cuMemcpy", arguments, moved(source, target, SIZE))

    def arrays(self):
        array, other = self.array().value, self.array().value
        host, device, within = self.pinned.value, self.here.value, {"d2d": (1, SIZE)}
        yield from self.both("cuMemcpyHtoA_v2", (array, 16, host, SIZE), {"h2d": (1, SIZE)})
        yield from self.both("cuMemcpyAtoH_v2", (host, array, 16, SIZE), {"d2h": (1, SIZE)})
        yield Call("cuMemcpyDtoA_v2", (array, 16, device, SIZE), within)
        yield Call("cuMemcpyAtoD_v2", (device, array, 16, SIZE), within)
        yield Call("cuMemcpyAtoA_v2", (other, 32, array, 16, SIZE), within)

    def planes(self):
        for source, target in self.shaped_pairs(ROWS):
            ends = [field for end in (source, target) for field in (16, 1, *end.fields(), PITCH)]
            copy, traffic = words(*ends, WIDTH, HEIGHT), moved(source, target, WIDTH * HEIGHT)
            yield from self.both("cuMemcpy2D_v2", (copy,), traffic)
            yield Call("cuMemcpy2DUnaligned_v2", (copy,), traffic)

    def volume(self, name, source, target):
        ends = []
        for end in (source, target):
            ends += [16, 1, 1, 0, *end.fields(), end.context if "Peer" in name else 0, PITCH, ROWS]
        traffic = moved(source, target, WIDTH * HEIGHT * DEPTH)
        return self.both(name, (words(*ends, WIDTH, HEIGHT, DEPTH),), traffic)

    def volumes(self):
        for source, target in self.shaped_pairs(ROWS, LAYERS):
            yield from self.volume("cuMemcpy3D_v2", source, target)

    def peers(self):
        for source, target in [
            (self.here, self.peer),
            (self.peer, self.here),
            (self.here, self.also_here),
        ]:
            arguments = (target.value, target.context, source.value, source.context, SIZE)
            yield from self.both("cuMemcpyPeer", arguments, moved(source, target, SIZE))
            yield from self.volume("cuMemcpy3DPeer", source, target)

    def batches(self):
        host, here, there = self.pinned.value, self.here.value, self.also_here.value
        copies = [
            (here, host, 100),
            (here + KIB, host + KIB, 200),
            (host + 2 * KIB, there, 400),
            (here + 2 * KIB, there + KIB, 800),
            (self.peer.value, there + 2 * KIB, 1600),
        ]
        traffic = {"h2d": (2, 300), "d2h": (1, 400), "d2d": (1, 800), "p2p": (1, 1600)}
        columns = [words(*column) for column in zip(*copies, strict=True)]
        common = (*columns, len(copies), struct.pack("I20x", IN_STREAM_ORDER), words(0), 1)
        yield Call("cuMemcpyBatchAsync", (*common, OUT, self.stream), traffic, len(copies))
        yield Call("cuMemcpyBatchAsync_v2", (*common, self.stream), traffic, len(copies))

    def volume_batches(self):
        def operand(end):
            if end.kind == ARRAY:
                return words(ARRAY_OPERAND, end.value, 0, 0, 0)
            return words(POINTER_OPERAND, end.value, WIDTH + 8, ROWS, 0)

        pairs = [
            (self.pinned, self.here),
            (self.also_here, self.array(ROWS, LAYERS)),
            (self.array(ROWS, LAYERS), self.pageable),
        ]
        extent = words(WIDTH, HEIGHT, DEPTH, IN_STREAM_ORDER)
        copies = b"".join(operand(source) + operand(target) + extent for source, target in pairs)
        # An element is a byte between pointers, and else the array's.
        elements = WIDTH * HEIGHT * DEPTH
        of_floats = (1, elements * FLOAT_BYTES)
        traffic = {"h2d": (1, elements), "d2d": of_floats, "d2h": of_floats}
        yield Call("cuMemcpy3DBatchAsync", (3, copies, OUT, 0, self.stream), traffic, 3)
        yield Call("cuMemcpy3DBatchAsync_v2", (3, copies, 0, self.stream), traffic, 3)

    def memsets(self):
        shapes = [
            ("D", (7, SIZE), SIZE),
            ("D2D", (PITCH, 7, WIDTH, HEIGHT), WIDTH * HEIGHT),
        ]
        for (shape, rest, elements), bits in product(shapes, (8, 16, 32)):
            arguments, traffic = (self.here.value, *rest), {"memset": (1, elements * bits // 8)}
            yield Call(f"cuMemset{shape}{bits}_v2", arguments, traffic)
            yield Call(f"cuMemset{shape}{bits}Async", (*arguments, self.stream), traffic)

    def launches(self):
        spin, briefly = self.program.kernel("vp_spin"), self.program.parameters(1000)
        config = struct.pack("7I3Q", *ONE_THREAD, self.stream, 0, 0)
        yield Call("cuLaunchKernel", (spin, *ONE_THREAD, self.stream, briefly, 0), {})
        yield Call("cuLaunchKernelEx", (config, spin, briefly, 0), {})
        yield Call("cuLaunchCooperativeKernel", (spin, *ONE_THREAD, self.stream, briefly), {})
        self.program.cuStreamBeginCapture_v2(self.stream, 0)
        self.program.launch(spin, self.stream, 1000)
        graph = self.program.cuStreamEndCapture(self.stream, OUT)
        runnable = self.program.cuGraphInstantiateWithFlags(OUT, graph, 0)
        yield Call("cuGraphLaunch", (runnable, self.stream), {})


FAMILIES = [
    Traffic.directed,
    Traffic.unified,
    Traffic.arrays,
    Traffic.planes,
    Traffic.volumes,
    Traffic.peers,
    Traffic.batches,
    Traffic.volume_batches,
    Traffic.memsets,
    Traffic.launches,
]
