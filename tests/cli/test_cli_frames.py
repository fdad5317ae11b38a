"""Which frames name a holder. The stacks come in a snapshot, since any can be written there."""

import pickle

import pytest
from cli_support import flowing, only_device

from harness import MIB

SITE = "/v/lib/python3.12/site-packages"
CALL = [("Module._call_impl", "torch/nn/modules/module.py", 1786)]
LINEAR = [("forward", "torch/nn/modules/linear.py", 134), *CALL]
LAYER = [("forward", "some_models/gpt/modeling_gpt.py", 155), *CALL]
ADAM = [
    ("wrap.<locals>.decorate_context", "helpers/grad.py", 3),
    ("_init_group", "torch/optim/adam.py", 180),
    ("wrapper", "torch/optim/optimizer.py", 5),
]
USER = [("step", "/home/u/train.py", 30), ("<module>", "/home/u/train.py", 44)]


def under(root, frames, separator="/"):
    return [(name, f"{root}/{path}".replace("/", separator), line) for name, path, line in frames]


def write(vrampool, *stacks, name="a.pickle"):
    events = [
        {
            "action": "alloc",
            "addr": (at + 1) << 30,
            "size": size * MIB,
            "stream": 0,
            "frames": [{"name": n, "filename": path, "line": line} for n, path, line in frames],
        }
        for at, (size, frames) in enumerate(stacks)
    ]
    return vrampool.write(name, pickle.dumps({"segments": [], "device_traces": [events]}))


def holder_of(vrampool, frames):
    (holder,) = only_device(vrampool.json("report", write(vrampool, (8, frames))))["at_peak"]
    return holder


@pytest.mark.parametrize(
    ("frames", "where", "inner"),
    [
        (under(SITE, ADAM) + USER, "train.py:30", "adam.py:180"),
        (under(SITE, LINEAR) + USER, "train.py:30", "linear.py:134"),
        (under(SITE, LINEAR + LAYER) + USER, "train.py:30", "modeling_gpt.py:155"),
        ([("call", "/tmp/torchinductor_u/ab/cab7.py", 9), *USER], "train.py:30", "compiled code"),
        (under(SITE, CALL + LAYER), "modeling_gpt.py:155", None),
        (under("/opt/deps", LINEAR + LAYER) + USER, "train.py:30", "modeling_gpt.py:155"),
        (
            under("/app", [*LINEAR, ("f", "net/my.py", 7), ("<module>", "go.py", 1)]),
            "my.py:7",
            "linear.py:134",
        ),
        (under("/home/u", [("f", "torch/train.py", 7)]) + USER, "train.py:7", None),
        (under("/home/u", [("f", "library/python3_course/a.py", 7)]) + USER, "a.py:7", None),
        (
            under("C:/Program Files (x86)/env/Lib/site-packages", LAYER, "\\")
            + under("C:/Python312/Lib", [("__enter__", "abc.py", 1)], "\\")
            + under("D:/work/lib", [("forward", "model.py", 39)], "\\"),
            "model.py:39",
            "modeling_gpt.py:155",
        ),
    ],
)
def test_the_users_line_and_the_innermost_in_a_library(vrampool, frames, where, inner):
    holder = holder_of(vrampool, frames)
    assert (holder["where"], holder["inner"], len(holder["stack"])) == (where, inner, len(frames))


def test_a_package_is_installed_if_the_metadata_beside_it_says_so(vrampool):
    vrampool.write("fast-1.0.dist-info/RECORD", b"fast/ops.py,sha256=x,10\n")
    frames = under(vrampool.folder, [("op", "fast/ops.py", 2), ("main", "fa/train.py", 9)])
    holder = holder_of(vrampool, frames)
    assert (holder["where"], holder["inner"]) == ("train.py:9", "ops.py:2")


@pytest.mark.parametrize(
    ("function", "node"),
    [
        ("generated::AddmmBackward0::apply(std::vector<at::Tensor>&&)", "AddmmBackward0"),
        ("generated::MulBackward0_apply_functional(std::vector<at::Tensor>&&)", "MulBackward0"),
        ("AccumulateGrad::apply(std::vector<at::Tensor>&&)", "AccumulateGrad"),
        ("VariableType::(anonymous namespace)::apply_(at::Tensor)", None),
    ],
)
def test_a_backward_tensor_has_its_node(vrampool, function, node):
    native = [("at::native::mm()", "", 0), (f"torch::autograd::{function}", "", 0)]
    holder = holder_of(vrampool, native + under(SITE, [("backward", "torch/_tensor.py", 6)]) + USER)
    assert (holder["where"], holder["node"], holder["inner"]) == ("train.py:30", node, None)


def test_the_text_hides_wrappers_unless_it_is_full(vrampool):
    path = write(vrampool, (8, under(SITE, LINEAR + LAYER) + USER))
    text = flowing(vrampool("report", path).stdout)
    assert "train.py:30" in text and "modeling_gpt.py:155" in text and "module.py" not in text
    assert "_call_impl" in vrampool("report", "--full", path).stdout


def test_diff_compares_tensors_by_line_and_a_line_that_moved_is_no_change(vrampool):
    def run(name, *lines):
        stacks = [(size, [("main", "/home/u/train.py", line)]) for size, line in lines]
        return write(vrampool, *stacks, name=name)

    before, after = run("a", (8, 1), (4, 2), (2, 3)), run("b", (9, 1), (4, 3), (2, 4))
    (grown,) = vrampool.json("diff", before, after)["tensor_holders"]
    assert (grown["where"], grown["a"], grown["b"]) == ("train.py:1", 8 * MIB, 9 * MIB)


def test_the_json_has_every_warning_of_the_text(vrampool):
    path = vrampool.write("cut.csv", b"op,id,bytes\nalloc,1,100")
    (problem,) = vrampool.json("report", path)["problems"]
    assert "may be cut off" in problem["message"]
    assert problem["message"] in vrampool("report", path).stderr
    assert vrampool.json("diff", path, path)["problems"] == [problem] * 2
    for command in ("plan", "replay"):
        assert vrampool.json(command, path)["problems"] == [problem]
