"""Checks a plan against lifetimes taken from the input file. It shares no code with the planner."""

import csv
import math
from bisect import bisect_left
from collections import defaultdict
from dataclasses import dataclass


@dataclass
class Life:
    """Live over [lower, upper). Those with one `place` share an offset."""

    id: object
    lower: int
    upper: float
    size: int
    place: object = None


def csv_lives(path):
    with open(path, newline="") as file:
        rows = list(csv.DictReader(file))
    lives, held = [], {}
    for time, row in enumerate(rows):
        name = int(row["id"]) if row["id"].isdigit() else row["id"]
        if "op" not in row:
            lives.append(Life(name, int(row["lower"]), int(row["upper"]), int(row["size"]), time))
        elif row["op"] == "alloc":
            held[name] = Life(name, time, math.inf, int(row["bytes"]), time)
            lives.append(held[name])
        else:
            held.pop(name).upper = time
    return lives


def offsets_of(plan, lives):
    """An id that is used again is listed again, in order."""
    listed = defaultdict(list)
    for buffer in reversed(plan["buffers"]):
        listed[buffer["id"]].append(buffer)
    buffers = [listed[life.id].pop() for life in lives]
    assert len(plan["buffers"]) == len(lives)
    assert [buffer["size"] for buffer in buffers] == [life.size for life in lives]
    return [buffer["offset"] for buffer in buffers]


def check(plan, lives, alignment=1):
    """No overlap, and both figures exact."""
    offset_of, events = {}, []
    for life, offset in zip(lives, offsets_of(plan, lives), strict=True):
        assert offset >= 0 and offset % alignment == 0
        assert offset_of.setdefault(life.place, offset) == offset, f"{life} left its aliases"
        size = -(-life.size // alignment) * alignment
        if size:
            events += [(life.lower, True, life.place, size), (life.upper, False, life.place, size)]

    sizes, ranges = defaultdict(list), []
    live = peak = height = 0
    for time, begins, place, size in sorted(events):
        offset, held = offset_of[place], sizes[place]
        if held:
            ranges.pop(bisect_left(ranges, (offset, offset + max(held))))
            live -= max(held)
        (held.append if begins else held.remove)(size)
        if held:
            top = offset + max(held)
            at = bisect_left(ranges, (offset, top))
            assert at == 0 or ranges[at - 1][1] <= offset, f"overlap at time {time}"
            assert at == len(ranges) or top <= ranges[at][0], f"overlap at time {time}"
            ranges.insert(at, (offset, top))
            live += max(held)
            peak, height = max(peak, live), max(height, top)
    assert (plan["lower_bound_bytes"], plan["packed_bytes"]) == (peak, height)
