"""Interception on NVIDIA's own libcuda and runtime, which answer lookups without a GPU."""

import pytest
from symbols import check_every_lookup

from harness import ROOT, fetched, output_of

pytestmark = [pytest.mark.real_driver, pytest.mark.parametrize("major", [12, 13])]


def test_every_lookup(sandbox, major):
    driver = fetched(f"cuda-{major}") / "cuda-compat/libcuda.so.1"
    lookups, swapped = check_every_lookup(sandbox, driver)
    print(f"{driver.resolve().name}: {lookups:,} lookups agree; {swapped} functions are hooked")


@pytest.mark.parametrize("linkage", ["shared", "static"])
def test_runtime_is_handed_our_hook(build, sandbox, major, linkage):
    cuda = fetched(f"cuda-{major}")
    (libraries,) = cuda.glob("targets/*/lib")
    runtime = {"shared": f"libcudart.so.{major}", "static": "libcudart_static.a"}[linkage]
    program = sandbox.folder / "on_runtime"
    source = ROOT / "tests/loader/on_runtime.c"
    output_of(
        *build.compiler, source, libraries / runtime, "-ldl", "-lrt", "-pthread", "-o", program
    )

    # With no device visible, a machine that has a GPU fails like one that has none.
    machine = {"LD_LIBRARY_PATH": f"{cuda}/cuda-compat:{libraries}", "CUDA_VISIBLE_DEVICES": ""}
    plain = sandbox.run(program, preload=False, **machine)
    preloaded = sandbox.run(program, **machine)
    debugged = sandbox.run(program, VRAMPOOL_VERBOSITY="debug", **machine)

    assert " cudaError" in plain.stdout
    assert preloaded.stdout == debugged.stdout == plain.stdout
    assert preloaded.stderr == plain.stderr
    assert "vrampool: hooked cuMemAlloc_v2" in debugged.stderr.splitlines()
    assert not sandbox.log_dir.exists()
    print(f"runtime {major}, {linkage}: {plain.stdout}", end="")
