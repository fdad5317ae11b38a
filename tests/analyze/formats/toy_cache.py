"""A small caching allocator that records what it does as PyTorch would, and knows the truth."""

import pickle
import random

from harness import MIB

PAGE = 2 * MIB


def frames(place):
    path, line = place.rsplit(":", 1)
    return [{"filename": f"/srv/app/{path}", "line": int(line), "name": "f"}]


class Cache:
    """`segments` maps an address to a size, and `blocks` to a size and frames."""

    def __init__(self, device=0, context="all", expandable=False):
        self.device, self.context, self.expandable = device, context, expandable
        self.segments, self.blocks, self.next_address = {}, {}, 2**44 * (device + 1)
        self.record()

    def record(self):
        """Forgets all that came before."""
        self.trace = []
        self.peak, self.peak_reserved = self.live(), self.reserved()

    def live(self):
        return sum(size for size, _ in self.blocks.values())

    def reserved(self):
        return sum(self.segments.values())

    def note(self, action, address, size, stack=(), **more):
        entry = {"action": action, "addr": address, "size": size, "stream": 0, "frames": [*stack]}
        self.trace.append(entry | {"time_us": 10**15 + 100 * len(self.trace)} | more)
        self.peak = max(self.peak, self.live())
        self.peak_reserved = max(self.peak_reserved, self.reserved())

    def layout(self, start):
        """A segment's blocks as (address, size, frames), with None for a free one's frames."""
        at, end = start, start + self.segments[start]
        for address in sorted(each for each in self.blocks if start <= each < end):
            if address > at:
                yield at, address - at, None
            yield address, *self.blocks[address]
            at = address + self.blocks[address][0]
        if at < end:
            yield at, end - at, None

    def grow(self, size):
        address, size = self.next_address, -(-size // PAGE) * PAGE
        self.next_address += size
        touching = [at for at, length in self.segments.items() if at + length == address]
        start = touching[0] if touching and self.expandable else address
        self.segments[start] = self.segments.get(start, 0) + size
        self.note("segment_map" if self.expandable else "segment_alloc", address, size)
        return address

    def alloc(self, size, place):
        blocks = (block for start in self.segments for block in self.layout(start))
        gaps = [(room, at) for at, room, stack in blocks if stack is None and room >= size]
        address = min(gaps)[1] if gaps else self.grow(size)
        self.blocks[address] = size, frames(place)
        self.note("alloc", address, size, frames(place))
        return address

    def free(self, address):
        size, stack = self.blocks.pop(address)
        for action in ("free_requested", "free_completed"):
            self.note(
                action, address, size, stack if self.context == "alloc" else frames("del.py:1")
            )

    def empty(self):
        for start in list(self.segments):
            address, size, stack = list(self.layout(start))[-1]
            if stack is None and (address == start or (self.expandable and address % PAGE == 0)):
                self.segments[start] -= size
                self.segments = {at: length for at, length in self.segments.items() if length}
                self.note("segment_unmap" if self.expandable else "segment_free", address, size)

    def refuse(self, size, place, device_free):
        self.note("oom", None, size, frames(place), device_free=device_free)
        del self.trace[-1]["addr"]

    def churn(self, seed, count):
        chance = random.Random(seed)
        for _ in range(count):
            if chance.random() < 0.03:
                self.empty()
            elif self.blocks and chance.random() < 0.48:
                self.free(chance.choice(list(self.blocks)))
            else:
                size = chance.randint(1, 9) << chance.randint(9, 22)
                self.alloc(size, f"model.py:{chance.randint(1, 5)}")
        return self

    def listed_segments(self):
        for start, size in self.segments.items():
            blocks = [
                {"address": at, "size": length, "requested_size": length, "frames": stack or []}
                | {"state": "inactive" if stack is None else "active_allocated"}
                for at, length, stack in self.layout(start)
            ]
            segment = {"device": self.device, "address": start, "total_size": size}
            yield segment | {"is_expandable": self.expandable, "blocks": blocks}


def dump(*caches):
    traces = [[] for _ in range(1 + max(cache.device for cache in caches))]
    for cache in caches:
        traces[cache.device] = cache.trace
    segments = [segment for cache in caches for segment in cache.listed_segments()]
    return pickle.dumps({"segments": segments, "device_traces": traces})
