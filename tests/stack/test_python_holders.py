"""Python's frames among the native ones, through the shipped library."""

import pytest

from harness import MIB, fetched

pytestmark = pytest.mark.pythons

PROGRAM = """import ctypes as c
cuda, holder = c.CDLL("libcuda.so.1"), c.CDLL({holder!r})
cuda.cuInit(0), cuda.cuCtxCreate_v2(c.byref(c.c_void_p()), 0, 0)
def größe(key):
    return holder.holder_take(c.c_size_t(2**20)) * 0
def outer():
    c.CDLL(None).qsort(c.create_string_buffer(2), 2, 1, c.CFUNCTYPE(c.c_int, c.c_void_p)(größe))
outer()
"""


@pytest.mark.parametrize("minor", range(9, 16))
def test_frames_are_merged_in_the_order_of_the_calls(build, sandbox, scenarios, minor):
    script = sandbox.folder / "train.py"
    script.write_text(PROGRAM.format(holder=str(build.program("support/libholder.so"))))
    sandbox.run(fetched(f"python-3.{minor}") / "bin/python", script)
    (holder,) = scenarios.device()["at_end"]
    assert (holder["bytes"], holder["library"], holder["where"]) == (
        MIB,
        "libholder.so",
        "train.py:5",
    )
    in_python = [f"größe ({script}:5)", f"outer ({script}:7)", f"<module> ({script}:8)"]
    assert [holder["stack"][at] for at in (2, -2, -1)] == in_python
    assert {"libc.so.6" in frame for frame in holder["stack"][3:-2]} == {True}
