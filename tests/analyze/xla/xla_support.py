"""XLA's messages, built without protobuf, and the commands that read them."""

import json

import pytest

from harness import SHARED

ALLOC, FREE, SHARE_WITH = range(3)
F32, TUPLE = 11, 13
PARAMETER, OUTPUT, CONSTANT = 5, 7, 12


def shared(name):
    path = SHARED / "formats" / name
    if not path.exists():
        pytest.skip(f"{path} is absent")
    return path


def varint(value):
    value &= 2**64 - 1
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + varint(value >> 7)


def field(number, value):
    if isinstance(value, list):
        return b"".join(field(number, item) for item in value)
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    data = value.encode() if isinstance(value, str) else value
    return varint(number << 3 | 2) + varint(len(data)) + data


def message(fields):
    """Zero is left out, as XLA leaves it."""
    return b"".join(field(number, value) for number, value in fields.items() if value != 0)


def buffer(number, size, instruction=None, index=()):
    location = {4: number if instruction is None else instruction, 3: list(index)}
    return field(1, message({1: number, 2: size, 3: message(location)}))


def allocation(size, offsets, space=0, role=None):
    assigned = [message({1: number, 2: offset}) for number, offset in offsets.items()]
    return field(3, message({2: size, 8: space, 9: assigned} | ({role: 1} if role else {})))


def trace(script):
    """In "+1 -1 2=1", buffer 1 is allocated and freed, and 2 shares with it."""

    def event(word):
        if "=" in word:
            number, canonical = map(int, word.split("="))
            return message({1: SHARE_WITH, 2: number, 5: canonical})
        return message({1: ALLOC if word[0] == "+" else FREE, 2: int(word[1:])})

    return field(4, message({1: [event(word) for word in script.split()], 3: 99}))


def array(*dimensions):
    return message({2: F32, 3: list(dimensions)})


def tuple_of(*shapes):
    return message({2: TUPLE, 4: list(shapes)})


def instruction(number, name, shape, metadata=None):
    return message({1: name, 2: "fusion", 3: shape, 7: message(metadata or {}), 35: number})


def whole(assignment, *instructions, frame_index=b""):
    computation = message({1: "main", 2: list(instructions)})
    return message({1: message({1: "jit_f", 3: computation, 17: frame_index}), 3: assignment})


class Commands:
    """Each takes a path or a file's bytes."""

    def __init__(self, scenarios):
        self.run = scenarios.command
        self.folder = scenarios.sandbox.folder

    def path(self, source):
        if isinstance(source, bytes):
            (self.folder / "input").write_bytes(source)
            return "input"
        return source

    def plan(self, source, *flags):
        return json.loads(
            self.run("plan", "--json", "--seconds=0", self.path(source), *flags).stdout
        )

    def stacks(self, source):
        (process,) = json.loads(self.run("report", "--json", self.path(source)).stdout)["processes"]
        return [holder["stack"] for holder in process["devices"][0]["at_peak"]]

    def refusal(self, source):
        return self.run("plan", self.path(source), status=1).stderr

    def export(self, *sources):
        output = self.folder / "run.hlo_proto.pb"
        self.run("export", "--format=xla", *map(self.path, sources), "-o", output)
        return output


def figures(plan):
    return plan["lower_bound_bytes"], plan["given_bytes"], plan["other_bytes"]


def notes(plan):
    return " ".join(plan["notes"])
