"""Reads from a trace how deep its stacks are. docs/internals/trace-format.md has the format."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from pathlib import Path

HEADER_BYTES = 16
PYTHON_FRAME, SITE = 4, 5
BLOCK = 0


def records(trace: bytes) -> Iterator[tuple[int, bytes]]:
    at = HEADER_BYTES
    while at < len(trace) and (tag := struct.unpack_from("<I", trace, at)[0]):
        end = at + 4 + 4 * ((tag & 0xFFFF) >> 5)
        yield tag & 31, trace[at + 4 : end]
        at = end


def numbers(body: bytes) -> Iterator[int]:
    value = shift = 0
    for byte in body:
        value |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80:
            yield value
            value = shift = 0


def depths(folder: Path) -> list[tuple[int, int]]:
    """The native and Python frames of each stack that allocated a block, oldest first."""
    python_frames, found = set(), {}
    for kind, body in records(next(folder.glob("*.trace")).read_bytes()):
        if kind == PYTHON_FRAME:
            python_frames.add(next(numbers(body)))
        elif kind == SITE:
            site, _, made, count, *frames = numbers(body)
            in_python = sum(frame in python_frames for frame in frames[:count])
            if made == BLOCK:
                found[site] = (count - in_python, in_python)
    return list(found.values())
