"""Profiles, which hold many modules."""

import gzip

import pytest
from xla_support import PARAMETER, allocation, buffer, message, notes, shared, trace, whole


def module(temporary_bytes, parameter_bytes=0):
    arena = buffer(1, temporary_bytes) + allocation(temporary_bytes, {1: 0}) + trace("+1 -1")
    return whole(arena + allocation(parameter_bytes, {}, role=PARAMETER))


def plane(name, modules, number=0):
    entries = [
        message({1: key, 2: message({1: key, 2: title, 5: message({1: 1, 6: content})})})
        for key, (title, content) in enumerate(modules.items(), 1)
    ]
    return message({1: message({1: number, 2: name, 4: entries})})


def profile(modules):
    other = plane("/device:GPU:0", {"kernel": b"not a module"}, number=7)
    return other + plane("/host:metadata", modules) + message({4: "host"})


MODULES = {
    "jit_init(1)": module(8, parameter_bytes=9000),
    "jit_step(2)": module(300),
    "jit_step(3)": module(500),
    "jit_step_all(4)": module(700),
    "jit_bare(5)": message({1: message({1: "jit_bare"})}),
}


@pytest.mark.parametrize(
    ("flags", "name", "size"),
    [
        ([], "jit_step_all(4), the largest", 700),
        (["--module=jit_step"], "jit_step(3)", 500),
        (["--module=jit_step(2)"], "jit_step(2)", 300),
    ],
)
def test_the_largest_module_is_read_unless_one_is_named(xla, flags, name, size):
    plan = xla.plan(gzip.compress(profile(MODULES)), *flags)
    assert plan["lower_bound_bytes"] == size
    assert f"This is {name}" in notes(plan)
    assert "no readable buffer assignment: 1" in notes(plan)


def test_a_wrong_name_gets_the_list(xla):
    stderr = xla.run("report", "--module=jit", xla.path(profile(MODULES)), status=1).stderr
    assert all(name in stderr for name in MODULES)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (profile({}), "no XLA module"),
        (profile(MODULES)[:-40], "profile is cut short"),
        (plane("/host:metadata", {}) + message({1: b"\x22\x7f"}), "profile is damaged"),
        (profile({"jit_bare(5)": MODULES["jit_bare(5)"]}), "no buffer assignment"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_profile_is_explained(xla, content, cause):
    assert cause in xla.refusal(content)


def test_one_from_a_real_gpu(xla):
    plan = xla.plan(shared("hlo_jax_attention.xplane.pb"))
    assert plan["given_bytes"] == 134_217_728
    assert "31 modules" in notes(plan)
