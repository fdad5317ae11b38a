"""Runs in the environment of `scripts/setup jax`: makes dumps, and opens ours with XLA's tools."""

import json
import mmap
import os
import re
import subprocess
import sys
from pathlib import Path


def programs():
    import jax
    import jax.numpy as jnp

    def loss(weights, x):
        for weight in weights:
            x = jnp.tanh(x @ weight)
        return jnp.mean(x * x)

    def train(weights, x):
        return jax.value_and_grad(loss)(weights, x)

    def loop(weights, x):
        def body(carry, _):
            bent = jax.lax.cond(
                carry.sum() > 0, lambda: jnp.sin(carry @ weights[0]) @ weights[1], lambda: -carry
            )
            return bent @ weights[2], bent.sum(axis=0)

        return jax.grad(lambda x: jax.lax.scan(body, x, length=5)[1].sum())(x)

    def plain(weights, x):
        return x + 1

    arguments = [jnp.ones((256, 256))] * 4, jnp.ones((512, 256))
    return {each.__name__: jax.jit(each).lower(*arguments) for each in (train, loop, plain)}


def dump(folder):
    """Leaves each program's whole dump and its bare message, and gives JAX's own figures."""
    os.environ["XLA_FLAGS"] = f"--xla_dump_to={folder} --xla_dump_hlo_as_proto"
    figures = {}
    for name, lowered in programs().items():
        analysis = lowered.compile().memory_analysis()
        Path(folder, f"{name}.bare.pb").write_bytes(analysis.serialized_buffer_assignment_proto)
        figures[name] = analysis.temp_size_in_bytes
    return figures


def varint(data, at):
    value = shift = 0
    while data[at] & 0x80:
        value, shift, at = value | (data[at] & 0x7F) << shift, shift + 7, at + 1
    return value | data[at] << shift, at + 1


def descriptor(library, name):
    """A .proto file as protoc compiled it into the library. It ends with its syntax."""
    from google.protobuf.descriptor_pb2 import FileDescriptorProto

    start = at = library.find(bytes([0x0A, len(name)]) + name.encode() + b"\x12")
    assert start >= 0, name
    key = None
    while key != 0x62:
        key, at = varint(library, at)
        value, at = varint(library, at)
        at += value if key & 7 == 2 else 0
    return FileDescriptorProto.FromString(library[start:at])


def hlo_proto_class():
    """Neither wheel has it in Python, so it is made from the descriptors in jaxlib's library."""
    import jaxlib
    from google.protobuf import descriptor_pool, message_factory

    pool = descriptor_pool.Default()
    with open(Path(jaxlib.__file__).parent / "libjax_common.so", "rb") as file:
        library = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)

    def add(name):
        if name.startswith("google/protobuf/"):
            __import__(name.removesuffix(".proto").replace("/", ".") + "_pb2")
            return
        proto = descriptor(library, name)
        for dependency in proto.dependency:
            add(dependency)
        pool.Add(proto)

    add("xla/service/hlo.proto")
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("xla.HloProto"))


def parse(path):
    from google.protobuf import json_format
    from jaxlib import _hlo

    data = Path(path).read_bytes()
    message = hlo_proto_class().FromString(data)
    message.DiscardUnknownFields()
    module = _hlo.HloModule.from_serialized_hlo_module_proto(message.hlo_module.SerializeToString())
    return {
        "all_known": message.ByteSize() == len(data),
        "message": json_format.MessageToDict(message, preserving_proto_field_name=True),
        "text": module.to_string(),
    }


def view(path, memory_space="0"):
    """What xprof's server sends to its memory viewer."""
    from xprof.convert import raw_to_tool_data

    profile = Path(path).with_name("host.xplane.pb")
    docs = (Path(__file__).parents[3] / "docs/xla.md").read_text()
    (stub,) = re.findall(r"^printf '(.*)' >", docs, re.M)
    profile.write_bytes(subprocess.check_output(["printf", stub]))
    assert "memory_viewer" in raw_to_tool_data.xspace_to_tool_names([str(profile)])
    options = {"module_name": Path(path).name.removesuffix(".hlo_proto.pb")}
    data, _ = raw_to_tool_data.xspace_to_tool_data(
        [str(profile)], "memory_viewer", options | {"memory_space": memory_space}
    )
    return json.loads(data)


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
