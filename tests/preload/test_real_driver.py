"""Interception on NVIDIA's own libcuda and runtime, which answer lookups without a GPU."""

import re

import pytest
from symbols import check_every_lookup

from harness import ROOT, fetched, output_of

pytestmark = [pytest.mark.real_driver, pytest.mark.parametrize("major", [12, 13])]


def test_every_lookup(sandbox, major):
    driver = fetched(f"cuda-{major}") / "cuda-compat/libcuda.so.1"
    lookups, swapped = check_every_lookup(sandbox, driver)
    print(f"{driver.resolve().name}: {lookups:,} lookups agree; {swapped} functions are hooked")


def program_on_runtime(build, sandbox, major, linkage):
    """The program, and the environment that gives it NVIDIA's driver."""
    cuda = fetched(f"cuda-{major}")
    (libraries,) = cuda.glob("targets/*/lib")
    runtime = {"shared": f"libcudart.so.{major}", "static": "libcudart_static.a"}[linkage]
    program = sandbox.folder / "on_runtime"
    source = ROOT / "tests/preload/on_runtime.c"
    output_of(
        *build.compiler, source, libraries / runtime, "-ldl", "-lrt", "-pthread", "-o", program
    )

    # With no device visible, a machine that has a GPU fails like one that has none.
    machine = {"LD_LIBRARY_PATH": f"{cuda}/cuda-compat:{libraries}", "CUDA_VISIBLE_DEVICES": ""}
    return program, machine


@pytest.mark.parametrize("linkage", ["shared", "static"])
def test_runtime_is_handed_our_hook(build, sandbox, major, linkage):
    program, machine = program_on_runtime(build, sandbox, major, linkage)
    plain = sandbox.run(program, preload=False, **machine)
    preloaded = sandbox.run(program, **machine)
    debugged = sandbox.run(program, VRAMPOOL_VERBOSITY="debug", **machine)

    assert " cudaError" in plain.stdout
    assert preloaded.stdout == debugged.stdout == plain.stdout
    assert preloaded.stderr == plain.stderr
    assert "vrampool: hooked cuMemAlloc_v2" in debugged.stderr.splitlines()
    assert not sandbox.log_dir.exists()
    print(f"runtime {major}, {linkage}: {plain.stdout}", end="")


def test_stand_in_asks_for_the_runtimes_own_versions(build, sandbox, major):
    program, machine = program_on_runtime(build, sandbox, major, "shared")
    spy = build.preload(build.library, build.program("preload/liblookup_spy.so"))
    theirs = set(sandbox.run(program, LD_PRELOAD=spy, **machine).stdout.splitlines())

    source = "".join(path.read_text() for path in (ROOT / "src/sim/runtime").iterdir())
    asked = re.findall(r"\b(cu[A-Z]\w+)(?:##kind)?(?:, (?:_v\d)?,|,|)\s+(\d{4,5})\b", source)
    ours = {f"{name} {version}" for name, version in asked}
    assert "cuDevicePrimaryCtxReset 7000" in ours and len(ours) > 90
    assert ours - theirs == set()
