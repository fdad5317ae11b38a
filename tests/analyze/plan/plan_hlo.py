"""Lifetimes to and from an HloProto, by XLA's field numbers and without the project's own code."""

import math
from collections import defaultdict

from plan_checker import Life

ALLOC, FREE, SHARE_WITH = range(3)


def varint(number):
    return bytes([number]) if number < 128 else bytes([number % 128 + 128]) + varint(number >> 7)


def message(*fields):
    return b"".join(
        varint(key << 3) + varint(value)
        if isinstance(value, int)
        else varint(key << 3 | 2) + varint(len(value)) + value
        for key, value in fields
    )


def encode(lives, offsets):
    """One allocation and its heap trace. A life's place is the id of its first alias."""
    placed = list(zip(lives, offsets, strict=True))
    events = []
    for life in lives:
        kind = ALLOC if life.place == life.id else SHARE_WITH
        name = (4, f"fusion.{life.id}".encode())
        events.append((life.lower, 1, life.id, ((1, kind), (2, life.id), name, (5, life.place))))
        if life.upper != math.inf:
            events.append((life.upper, 0, life.id, ((1, FREE), (2, life.id))))
    allocation = message(
        (2, max(offset + life.size for life, offset in placed)),
        *((9, message((1, life.id), (2, offset), (3, life.size))) for life, offset in placed),
    )
    assignment = message(
        *((1, message((1, life.id), (2, life.size))) for life in lives),
        (3, allocation),
        (4, message(*((1, message(*event[-1])) for event in sorted(events)))),
    )
    return message((1, message((1, b"module"))), (3, assignment))


def take_varint(data, at):
    number = shift = 0
    while data[at] >= 128:
        number, shift, at = number | (data[at] - 128) << shift, shift + 7, at + 1
    return number | data[at] << shift, at + 1


def parse(data):
    fields, at = defaultdict(list), 0
    while at < len(data):
        tag, at = take_varint(data, at)
        value, at = take_varint(data, at)
        if tag & 7:
            value, at = data[at : at + value], at + value
        fields[tag >> 3].append(value)
    return fields


def numbers(data, *keys):
    fields = parse(data)
    return [(fields[key] or [0])[0] for key in keys]


def decode(data):
    """The lives in its one heap trace, and each buffer's offset by id."""
    assignment = parse(parse(data)[3][0])
    sizes = dict(numbers(buffer, 1, 2) for buffer in assignment[1])
    offsets = dict(numbers(slot, 1, 2) for each in assignment[3] for slot in parse(each)[9])
    (events,) = filter(None, (parse(trace)[1] for trace in assignment[4]))
    lives = {}
    for time, event in enumerate(events):
        kind, name, other = numbers(event, 1, 2, 5)
        if kind == FREE:
            lives[name].upper = time
        else:
            place = lives[other].place if kind == SHARE_WITH else name
            lives[name] = Life(name, time, math.inf, sizes[name], place)
    return list(lives.values()), offsets
