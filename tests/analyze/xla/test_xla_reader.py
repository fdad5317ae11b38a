"""What is read from XLA's buffer assignments."""

import json
import re
import subprocess

import pytest
from xla_support import (
    CONSTANT,
    OUTPUT,
    PARAMETER,
    allocation,
    array,
    buffer,
    field,
    figures,
    instruction,
    message,
    notes,
    shared,
    trace,
    tuple_of,
    whole,
)

LONE = buffer(1, 24) + allocation(24, {1: 0}) + trace("+1 -1")


@pytest.mark.parametrize(
    ("name", "peak", "temporary", "largest"),
    [
        ("hlo_fused_attn", 319_291_468, 319_293_224, "gemm_fusion_dot.3 = f32[2,4096,6144] fusion"),
        ("hlo_conv3d_mi300", 579_072_000, 579_072_128, "cudnn-conv.1.0{0} = bf16[1,5120,34,31,53]"),
    ],
)
def test_shared_dump_gives_its_listed_answers(xla, name, peak, temporary, largest):
    plan = xla.plan(shared(f"{name}.hlo_proto.pb"))
    assert figures(plan)[:2] == (peak, temporary)
    assert peak <= plan["packed_bytes"] <= temporary
    assert "{id} = {where}".format(**plan["at_peak"][0]).startswith(largest)


def test_shared_dump_gives_the_python_stack(xla):
    script = "/workspace/conv-jax/jax_conv_profiling.py"
    assert xla.stacks(shared("hlo_conv3d_mi300.hlo_proto.pb"))[0][1:] == [
        "jit(forward_3d_conv)/jit(main)/conv_general_dilated",
        f"forward_3d_conv ({script}:77)",
        f"main ({script}:90)",
        f"<module> ({script}:136)",
    ]


def test_sharing_after_a_free_brings_the_bytes_back(xla):
    buffers = buffer(0, 100) + buffer(1, 100) + buffer(2, 100) + buffer(3, 30)
    placed = allocation(130, {0: 0, 1: 0, 2: 0, 3: 100})
    plan = xla.plan(whole(buffers + placed + trace("+0 -0 +3 1=0 2=1 -1 -2 -3")))
    assert figures(plan) == (130, 130, 0)
    first, _, *aliases = plan["buffers"]
    assert [(b["alias_of"], b["offset"]) for b in aliases] == [(first["id"], first["offset"])] * 2


def test_parameters_outputs_and_constants_are_beside_the_arena(xla):
    roles = {2: PARAMETER, 3: OUTPUT, 4: CONSTANT}
    others = b"".join(
        buffer(n, n * 100) + allocation(n * 100, {n: 0}, role=r) for n, r in roles.items()
    )
    plan = xla.plan(whole(LONE + others))
    assert figures(plan) == (24, 24, 900)
    assert "200 B of parameters, 300 B of outputs and 400 B of constants" in notes(plan)


def test_several_temporary_allocations_lie_end_to_end(xla):
    placed = allocation(100, {1: 0}) + allocation(58, {2: 0, 3: 50})
    plan = xla.plan(buffer(1, 100) + buffer(2, 50) + buffer(3, 8) + placed + trace("+1 +2 -1 -2"))
    assert figures(plan) == (150, 158, 0)
    assert "not in the peak: 1 of them, with 8 B" in notes(plan)


def test_computations_traced_apart_do_not_share_bytes(xla):
    buffers = buffer(1, 10) + buffer(2, 100) + buffer(3, 5) + buffer(4, 50)
    placed = allocation(150, {1: 0, 2: 0, 3: 100, 4: 100})
    plan = xla.plan(
        whole(buffers + placed + trace("+1 -1 +2 -2") + trace("") + trace("+4 -4 +3 -3"))
    )
    assert figures(plan) == (150, 150, 0)
    assert "traced 2 computations apart" in notes(plan)


def test_each_memory_space_is_a_device(xla):
    data = whole(LONE + buffer(2, 7) + allocation(8, {2: 0}, space=5) + trace("+2 -2"))
    assert figures(xla.plan(data)) == (24, 24, 0)
    host = xla.plan(data, "--device=5")
    assert figures(host) == (7, 8, 0)
    assert "memory space 5" in notes(host)


def test_a_bare_message_gives_the_temporary_size_and_says_what_it_lacks(xla):
    plan = xla.plan(buffer(1, 60) + buffer(2, 40) + allocation(64, {1: 0, 2: 0}))
    assert figures(plan) == (64, 64, 0)
    assert "no heap trace" in notes(plan)
    assert "2 of them; the largest has 60 B" in notes(plan)


def test_a_program_without_temporaries(xla):
    plan = xla.plan(whole(buffer(1, 8) + allocation(8, {1: 0}, role=OUTPUT)))
    assert (*figures(plan), plan["buffers"]) == (0, 0, 8, [])


@pytest.mark.parametrize(
    ("offsets", "script", "peak"), [({1: 0, 2: 5}, "+1 +2", 20), ({1: 0, 2: 5}, "+1 -1 2=1", 10)]
)
def test_offsets_that_contradict_the_trace_are_not_used(xla, offsets, script, peak):
    plan = xla.plan(buffer(1, 10) + buffer(2, 10) + allocation(15, offsets) + trace(script))
    assert (plan["packed_bytes"], plan["given_bytes"]) == (peak, None)
    assert "contradict" in notes(plan)


def test_an_instruction_is_found_by_all_64_bits_of_its_id(xla):
    wide = 7 << 32 | 1
    shape = tuple_of(array(1), tuple_of(array(2, 3)))
    metadata = {2: "jit(f)/mul", 3: "/home/a/train.py", 4: 88}
    assignment = buffer(1, 24, wide, (1, 0)) + allocation(24, {1: 0}) + trace("+1")
    data = whole(
        assignment, instruction(1, "other", array()), instruction(wide, "f.3", shape, metadata)
    )
    assert xla.stacks(data) == [["f.3{1,0} = f32[2,3] fusion", "jit(f)/mul", "/home/a/train.py:88"]]
    assert xla.plan(data)["at_peak"][0]["where"] == "f32[2,3] fusion (train.py:88)"


def test_an_old_dump_finds_its_instruction_by_name(xla):
    named = field(1, message({1: 1, 2: 24, 3: message({2: "f.3"})}))
    instructions = instruction(0, "other", array()), instruction(9, "f.3", array(6))
    data = whole(named + allocation(24, {1: 0}) + trace("+1"), *instructions)
    assert xla.stacks(data) == [["f.3 = f32[6] fusion"]]


def framed(frames):
    index = {
        1: ["/env/site-packages/flax/linear.py", "/home/a/train.py"],
        2: ["dense", "step"],
        3: [message({1: 1, 2: 1, 3: 5}), message({1: 2, 2: 2, 3: 88})],
        4: [message({1: place, 2: parent}) for place, parent in frames],
    }
    return whole(LONE, instruction(1, "f", array(6), {15: 1}), frame_index=message(index))


def test_the_place_is_the_innermost_frame_outside_packages(xla):
    plan = xla.plan(framed([(1, 2), (2, 0)]))
    assert plan["at_peak"][0]["where"] == "f32[6] fusion (train.py:88)"


@pytest.mark.parametrize(("frames", "count"), [([(1, 1)], 64), ([(9, 2), (2, -1)], 1), ([], 0)])
def test_frames_that_loop_or_lead_nowhere(xla, frames, count):
    (stack,) = xla.stacks(framed(frames))
    assert len(stack) == 1 + count


def test_a_csv_that_opens_with_line_feeds_is_not_taken_for_protobuf(xla):
    assert xla.plan(b"\n\n\n\nop,id,bytes\nalloc,1,8\n")["source"] == "events"


def test_every_command_gives_a_larger_alias_back_at_its_free(xla):
    buffers = buffer(1, 4096) + buffer(2, 1024) + buffer(3, 3584)
    placed = allocation(4608, {1: 0, 2: 0, 3: 1024})
    path = xla.path(whole(buffers + placed + trace("+1 2=1 -1 +3 -2 -3")))
    plan = xla.plan(path)
    assert figures(plan) == (4608, 4608, 0)
    assert plan["packed_bytes"] == 4608
    replay = json.loads(xla.run("replay", "--json", path).stdout)
    assert replay["needed_bytes"] == replay["peak_live_bytes"] == 4608
    (device,) = json.loads(xla.run("report", "--json", path).stdout)["processes"][0]["devices"]
    assert device["peak_live_bytes"] == sum(held["bytes"] for held in device["at_peak"]) == 4608
    assert device["peak_step"] == plan["peak_step"]


def test_report_and_plan_name_the_same_live_alias(xla):
    buffers = buffer(1, 64) + buffer(2, 64) + buffer(3, 8)
    names = [instruction(n, f"op{n}", array(4)) for n in (1, 2, 3)]
    placed = allocation(72, {1: 0, 2: 0, 3: 64})
    data = whole(buffers + placed + trace("+1 2=1 -2 +3 -1 -3"), *names)
    assert [held["id"] for held in xla.plan(data)["at_peak"]] == ["op1", "op3"]
    assert [stack[0].split()[0] for stack in xla.stacks(data)] == ["op1", "op3"]


def test_fields_of_later_versions_are_passed_over(xla):
    later = field(90, 2**63) + field(91, "text") + b"\xe1\x05" + bytes(8) + b"\xed\x05" + bytes(4)
    assignment = buffer(1, 8) + later + allocation(8, {1: 0}) + trace("+1")
    (holder,) = xla.plan(whole(assignment, later + instruction(1, "a", array(2))))["at_peak"]
    assert (holder["id"], holder["where"]) == ("a", "f32[2] fusion")


def test_a_wide_tuple_gives_each_buffer_its_shape(xla):
    numbers = range(1, 3001)
    assignment = b"".join(buffer(n, 4 * n, instruction=7, index=[n - 1]) for n in numbers)
    assignment += allocation(2**30, {n: n << 14 for n in numbers})
    assignment += trace(" ".join(f"+{n}" for n in numbers))
    loop = instruction(7, "while", tuple_of(*map(array, numbers)))
    found = {
        holder["id"]: holder["where"] for holder in xla.plan(whole(assignment, loop))["at_peak"]
    }
    assert found == {f"while{{{n - 1}}}": f"f32[{n}] fusion" for n in numbers}


@pytest.fixture
def peak_bytes(build):
    """Of planning a file whose plan does not fit a pipe, which keeps the command there."""
    if build.sanitized:
        pytest.skip("sanitizers hold on to freed memory")

    def measure(path):
        argv = [build.command, "plan", "--json", "--seconds=0", path]
        with subprocess.Popen(argv, stdout=subprocess.PIPE) as process:
            assert process.stdout.read(1)
            with open(f"/proc/{process.pid}/status") as status:
                return 1024 * int(re.search(r"VmHWM:\s*(\d+)", status.read())[1])

    return measure


def exported(xla, count):
    rows = "".join(f"{n},{n},{n + 9},{4096 + n}\n" for n in range(count))
    return xla.export(f"id,lower,upper,size\n{rows}".encode())


def test_a_buffer_takes_under_a_kilobyte(xla, peak_bytes):
    assert peak_bytes(exported(xla, 70_000)) - peak_bytes(exported(xla, 20_000)) < 50_000 * 1000


def test_a_constants_value_is_not_copied(xla, peak_bytes):
    path, size, literal = exported(xla, 20_000), 50_000_000, 8
    before = peak_bytes(path)
    constant = instruction(10**9, "weights", array(size // 4)) + field(literal, bytes(size))
    path.write_bytes(path.read_bytes() + whole(b"", constant))
    assert peak_bytes(path) - before < 1.2 * size
