"""XLA files that are cut, damaged or past the limits."""

import random

import pytest
from xla_support import (
    TUPLE,
    allocation,
    array,
    buffer,
    field,
    instruction,
    message,
    trace,
    varint,
    whole,
)

TWO = buffer(1, 8) + buffer(2, 8)
PLACED = TWO + allocation(16, {1: 0, 2: 8})
SOUND = whole(
    PLACED + trace("+1 +2 -1 -2"), instruction(1, "a", array(2)), instruction(2, "b", array(2))
)
FAULTS = {
    "buffer 1 has -8 bytes": buffer(1, -8),
    "outside 0 to 512 GiB": buffer(1, 2**39 + 1),
    "buffer 1 is defined twice": TWO + TWO,
    "buffer 1 is assigned twice": PLACED + allocation(8, {1: 0}),
    "buffer 3 is assigned but not defined": PLACED + allocation(8, {3: 0}),
    "buffer 2 lies outside": TWO + allocation(16, {1: 0, 2: 9}),
    "buffer 1 lies outside": TWO + allocation(16, {1: -1, 2: 8}),
    "allocation 0 has -1 bytes": allocation(-1, {}),
    f"allocation 0 has {2**62} bytes": allocation(2**62, {}) * 2,
    "past the limit on size": allocation(2**40, {}),
    "memory space 256": allocation(1, {}, space=256),
    "buffer 1 is in no allocation": TWO,
    "buffer 3 is in a heap trace but not defined": PLACED + trace("+3"),
    "buffer 1 is allocated twice": PLACED + trace("+1 -1 +1"),
    "buffer 1 is freed while": PLACED + trace("+1 -1 -1"),
    "buffer 2 is freed while": PLACED + trace("-2"),
    "buffer 1 shares with 2": PLACED + trace("1=2 +2"),
    "buffer 1 shares with 1": PLACED + trace("1=1"),
    "buffer 2 shares with 1": PLACED + trace("+1") + trace("2=1"),
    "buffer 1 is in two heap traces": PLACED + trace("+1") + trace("-1"),
    "two memory spaces": TWO + allocation(8, {1: 0}) + allocation(8, {2: 0}, 1) + trace("+1 +2"),
    "unknown kind 3": PLACED + field(4, field(1, message({1: 3, 2: 1}))),
}


@pytest.mark.parametrize("words", FAULTS)
def test_an_assignment_that_makes_no_sense_is_refused(xla, words):
    assert words in xla.refusal(whole(FAULTS[words]))


def test_a_module_without_an_assignment_names_the_right_dump(xla):
    assert "after_optimizations.hlo.pb" in xla.refusal(field(1, message({1: "jit_f", 5: 1})))


def test_every_cut_is_refused(xla):
    for length in range(12, len(SOUND)):
        said = xla.refusal(SOUND[:length])
        assert "cut short" in said or "no buffer assignment" in said, length


def test_changed_bytes_are_read_or_refused(xla):
    generator = random.Random(8)
    for _ in range(100):
        data = bytearray(SOUND)
        data[generator.randrange(len(data))] = generator.randrange(256)
        done = xla.run("plan", "--seconds=0", xla.path(bytes(data)), status=None)
        assert done.returncode == 0 or (
            done.returncode == 1 and done.stderr.startswith("vrampool:")
        )


def nested(depth):
    parts, length = [array(2)], len(array(2))
    for _ in range(depth):
        parts.append(field(2, TUPLE) + varint(4 << 3 | 2) + varint(length))
        length += len(parts[-1])
    return b"".join(reversed(parts))


@pytest.mark.parametrize(("depth", "has_shape"), [(16, True), (17, False), (200_000, False)])
def test_deep_tuples_cost_only_the_shape(xla, depth, has_shape):
    assignment = buffer(1, 8, index=[0] * depth) + allocation(8, {1: 0}) + trace("+1")
    (holder,) = xla.plan(whole(assignment, instruction(1, "deep", nested(depth))))["at_peak"]
    assert (holder["size"], "f32[2]" in holder["where"]) == (8, has_shape)


@pytest.mark.parametrize("items", ["buffers", "allocations", "frames"])
def test_millions_of_empty_messages_are_refused_for_their_memory(xla, items):
    if items == "frames":
        data = whole(PLACED, frame_index=field(4, b"") * 3_000_000)
    else:
        data = whole(PLACED + field(1 if items == "buffers" else 3, b"") * 2_000_000)
    assert "memory allowed" in xla.refusal(data)


@pytest.mark.parametrize(
    "data",
    [
        whole(PLACED + field(2, field(2, 1))),
        whole(PLACED + field(3, field(9, b"\x08"))),
        whole(PLACED + field(4, field(1, field(4, 1)))),
        whole(PLACED + field(4, field(1, 1))),
        whole(PLACED, field(3, 1)),
        whole(PLACED, field(1, 1)),
        whole(PLACED, frame_index=field(3, 1)),
    ],
    ids=["alias", "assigned", "event", "events", "instruction", "name", "frames"],
)
def test_damage_is_found_in_items_that_nothing_uses(xla, data):
    assert "is damaged" in xla.refusal(data)
