"""On WSL2, libcuda.so.1 is a thin loader, and the driver behind it is another library."""

import shutil

import pytest

from harness import MIB
from scripted import OUT

EAGER = {"eager": {"THIN_LOADER_EAGER": 1}, "lazy": {}}


@pytest.fixture(params=EAGER)
def wsl(request, build, sandbox):
    """The environment. As on WSL2, libcuda.so is a second copy of the loader, and not a link."""
    folder = sandbox.folder / "wsl"
    (folder / "drivers").mkdir(parents=True)
    for name in ("libcuda.so.1", "libcuda.so"):
        shutil.copy(build.program("preload/libthin_loader.so"), folder / name)
    driver = shutil.copy(build.simulator / "libcuda.so.1", folder / "drivers/libcuda.so.1.1")
    return {"LD_LIBRARY_PATH": folder, "THIN_LOADER_DRIVER": driver} | EAGER[request.param]


@pytest.mark.parametrize(
    "argv",
    [
        ["linked_lazy"],
        *(["looks_up", route, "libcuda.so.1"] for route in ("handle", "default", "runtime")),
        ["looks_up_per_thread", "proc_v1", "libcuda.so"],
    ],
    ids=" ".join,
)
def test_every_route_is_counted_once(build, sandbox, wsl, argv):
    argv = [build.program(f"preload/{argv[0]}"), *argv[1:]]
    bare = sandbox.run(*argv, preload=False, **wsl)
    ours = sandbox.run(*argv, VRAMPOOL_VERBOSITY="quiet", **wsl)
    assert (ours.stdout, ours.stderr) == (bare.stdout, "")
    assert "read 9" in ours.stdout and "libcuda.so.1.1" in ours.stdout
    summary = sandbox.log().summary()
    assert (summary["alloc_count"], summary["free_count"]) == (3, 3)
    assert (summary["peak_live_bytes"], summary["live_bytes"]) == (4 * MIB, 0)
    assert summary["transfers"]["d2h"]["count"] == 3


def test_the_pool_works_through_looked_up_functions(start, wsl):
    program = start(**wsl)
    allocate, free = (program.look_up(name) for name in ("cuMemAlloc", "cuMemFree"))
    for _ in range(5):
        program.call(free, program.call(allocate, OUT, 4 * MIB))
    program.free(program.call(allocate, OUT, 4 * MIB))
    summary = program.finish().summary()
    assert summary["free_count"] == 6 and summary["pool_hits"] >= 4


def test_a_function_that_only_the_driver_has_is_hooked(start, wsl):
    program = start(VPSIM_DRIVER_VERSION=13050, **wsl)
    assert not program.ask("find", "cuMemcpyWithAttributesAsync")
    copy = program.look_up("cuMemcpyWithAttributesAsync", 13020)
    in_stream_order = (1).to_bytes(32, "little")
    ends = program.alloc(MIB), program.alloc(MIB)
    program.call(copy, *ends, MIB, in_stream_order, program.stream())
    assert program.finish().summary()["transfers"]["d2d"]["bytes"] == MIB


def find_in(program, library, name):
    return program.ask(program.ask("find", "dlsym"), library, name)


def test_the_second_copy_of_the_loader_leads_through_us_too(start, wsl):
    program = start(**wsl)
    second = program.ask("dlopen", "libcuda.so", 1)
    assert second != program.ask("dlopen", "libcuda.so.1", 1)
    program.call(find_in(program, second, "cuMemFree_v2"), program.alloc(4 * MIB))
    assert program.finish().summary()["live_bytes"] == 0


def test_a_second_copy_of_a_whole_driver_stays_a_driver_of_its_own(build, sandbox, start):
    program = start()
    copy = shutil.copy(build.simulator / "libcuda.so.1", sandbox.folder / "libcuda.so")
    allocate = find_in(program, program.ask("dlopen", str(copy), 1), "cuMemAlloc_v2")
    not_initialized = 3
    assert program.status(allocate, OUT, MIB) == not_initialized
