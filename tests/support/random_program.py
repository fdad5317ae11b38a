"""A seeded walk over the driver's memory calls, with its own model of what is live."""

import random
from dataclasses import dataclass

from harness import KIB, MIB
from scripted import ON_DEVICE, ON_HOST, OUT, OUT_OF_MEMORY, SUCCESS, allocation_properties

DEVICES = (0, 1)
GRANULE = 2 * MIB
RANGE_BYTES = 32 * GRANULE


@dataclass(eq=False)
class Block:
    address: int
    size: int
    device: int


@dataclass(eq=False)
class Handle:
    value: int
    size: int
    owner: int | None  # None for host memory and for imports
    references: int = 1


@dataclass(eq=False)
class Mapping:
    address: int
    handle: Handle

    @property
    def end(self):
        return self.address + self.handle.size


class RandomProgram:
    def __init__(self, program, neighbour, seed):
        self.program = program
        self.neighbour = neighbour
        self.random = random.Random(seed)
        self.blocks, self.handles, self.mappings = [], [], []
        self.device = 0
        self.peak_live_bytes = [0 for _ in DEVICES]
        self.out_of_memory = [0 for _ in DEVICES]
        self.foreign = [
            (neighbour.create(size, device), size)
            for device in DEVICES
            for size in (GRANULE, 2 * GRANULE)
        ]
        self.weights = {
            self.alloc: 24,
            self.alloc_pitch: 5,
            self.free: 22,
            self.create: 7,
            self.create_on_host: 2,
            self.map: 8,
            self.retain: 4,
            self.release: 12,
            self.unmap: 9,
            self.export: 2,
            self.import_: 3,
            self.refused: 6,
            self.switch_device: 8,
            self.reset: 1,
        }
        self.done = set()
        for device in DEVICES:
            self.device = device
            program.use(device)
            self.alloc()
        self.note_peaks()

    def live_bytes(self, device):
        handles = {*self.handles, *(mapping.handle for mapping in self.mappings)}
        in_blocks = sum(block.size for block in self.blocks if block.device == device)
        return in_blocks + sum(handle.size for handle in handles if handle.owner == device)

    def note_peaks(self):
        for device in DEVICES:
            self.peak_live_bytes[device] = max(
                self.peak_live_bytes[device], self.live_bytes(device)
            )

    def step(self):
        """Takes one action, and gives its name."""
        pools = {
            self.free: self.blocks,
            self.map: self.handles,
            self.retain: self.mappings,
            self.release: self.handles,
            self.unmap: self.mappings,
            self.export: self.own_handles(),
        }
        possible = [action for action in self.weights if pools.get(action, True)]
        (action,) = self.random.choices(possible, [self.weights[action] for action in possible])
        action(*([self.random.choice(pools[action])] if action in pools else []))
        self.done.add(action)
        self.note_peaks()
        return action.__name__

    def untried(self):
        return {action.__name__ for action in self.weights.keys() - self.done}

    def own_handles(self):
        return [handle for handle in self.handles if handle.owner is not None]

    def acquire(self, device, name, *arguments):
        """The call's outputs, or None when the card is full."""
        status, *outputs = self.program.attempt(name, *arguments)
        assert status in (SUCCESS, OUT_OF_MEMORY), f"{name} gave {status}"
        self.out_of_memory[device] += status == OUT_OF_MEMORY
        return outputs if status == SUCCESS else None

    def alloc(self):
        unit = self.random.choice([1, 300, 128 * KIB, MIB + 1, 5 * MIB])
        size = unit * self.random.randint(1, 8)
        if outputs := self.acquire(self.device, "cuMemAlloc_v2", OUT, size):
            self.blocks.append(Block(outputs[0], size, self.device))

    def alloc_pitch(self):
        width, rows = self.random.randint(1, 9000), self.random.randint(1, 900)
        if outputs := self.acquire(self.device, "cuMemAllocPitch_v2", OUT, OUT, width, rows, 4):
            address, pitch = outputs
            self.blocks.append(Block(address, pitch * rows, self.device))

    def free(self, block):
        self.program.free(block.address)
        self.blocks.remove(block)

    def create(self):
        size, device = GRANULE * self.random.randint(1, 8), self.random.choice(DEVICES)
        properties = allocation_properties(device, ON_DEVICE)
        if outputs := self.acquire(device, "cuMemCreate", OUT, size, properties, 0):
            self.handles.append(Handle(outputs[0], size, device))

    def create_on_host(self):
        self.handles.append(Handle(self.program.create(GRANULE, location=ON_HOST), GRANULE, None))

    def map(self, first):
        """Maps up to three handles side by side; one may come twice."""
        address = self.program.reserve(RANGE_BYTES)
        for handle in [first, *self.random.choices(self.handles, k=self.random.randint(0, 2))]:
            self.program.map(handle.value, handle.size, address)
            self.mappings.append(Mapping(address, handle))
            address += handle.size

    def retain(self, mapping):
        handle = mapping.handle
        inside = mapping.address + self.random.randrange(handle.size)
        assert self.program.cuMemRetainAllocationHandle(OUT, inside) == handle.value
        if not handle.references:
            self.handles.append(handle)
        handle.references += 1

    def release(self, handle):
        self.program.cuMemRelease(handle.value)
        handle.references -= 1
        if not handle.references:
            self.handles.remove(handle)

    def unmap(self, first):
        """Unmaps it, and often those that follow it, in one call."""
        by_address = {mapping.address: mapping for mapping in self.mappings}
        run = [first]
        while run[-1].end in by_address and self.random.random() < 0.8:
            run.append(by_address[run[-1].end])
        self.program.cuMemUnmap(first.address, run[-1].end - first.address)
        self.mappings = [mapping for mapping in self.mappings if mapping not in run]

    def export(self, handle):
        self.program.call("close", self.program.export(handle.value))

    def import_(self):
        value, size = self.random.choice(self.foreign)
        self.handles.append(Handle(self.program.import_from(self.neighbour, value), size, None))

    def refused(self):
        calls = [
            ("cuMemAlloc_v2", OUT, 0),
            ("cuMemAlloc_v2", 0, MIB),
            ("cuMemAllocPitch_v2", OUT, OUT, 100, 100, 3),
            ("cuMemCreate", OUT, GRANULE + 1, allocation_properties(), 0),
            ("cuMemFree_v2", 4096),
        ]
        for block in self.blocks[-1:]:
            calls.append(("cuMemFree_v2", block.address + 1))
        for mapping in self.mappings[-1:]:
            calls.append(("cuMemUnmap", mapping.address, mapping.handle.size - MIB))
            calls.append(("cuMemFree_v2", mapping.address))
            for handle in self.handles[-1:]:
                calls.append(("cuMemMap", mapping.address, handle.size, 0, handle.value, 0))
        call = self.random.choice(calls)
        assert self.program.status(*call) != SUCCESS, call

    def switch_device(self):
        self.device = self.random.choice(DEVICES)
        self.program.use(self.device)

    def reset(self):
        device = self.random.choice(DEVICES)
        self.program.end_primary(device)
        self.blocks = [block for block in self.blocks if block.device != device]
        self.program.use(device)
        self.program.use(self.device)
