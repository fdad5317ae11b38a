"""include/vrampool.h, from C and from ctypes."""

import json
import struct
import sys

import pytest

from harness import MIB, ROOT, output_of
from scripted import CAPTURE_GLOBAL, OUT

OK, ABSENT, UNUSED, INVALID, BUSY, REFUSED = range(6)
UNKNOWN = 2**64 - 1


def test_a_program_reads_stats_trims_and_marks(build, sandbox):
    assert sandbox.run(build.program("preload/api_user")).stdout.splitlines() == [
        "api 2, version known",
        "early mark: 2",
        "early: 2, live 0, cached 0, hits 0",
        "mark: 0",
        "busy: 0, live 4, cached 8, hits 1",
        "trim: 0",
        "trimmed: 0, live 4, cached 0, hits 1",
    ]
    name = '<b>"step" 1\033[2J'
    assert [mark["name"] for mark in sandbox.log().of("mark")] == [name]
    report = json.loads(sandbox.run(build.command, "report", "--json", preload=False).stdout)
    assert [mark["name"] for mark in report["processes"][0]["marks"]] == [name]
    assert '<b>"step" 1\\x1b[2J' in sandbox.run(build.command, "report", preload=False).stdout


@pytest.mark.parametrize("environment", [{"preload": False}, {"VRAMPOOL_DISABLE": 1}], ids=str)
def test_the_same_program_runs_without_the_library(build, sandbox, environment):
    _, *lines = sandbox.run(build.program("preload/api_user"), **environment).stdout.splitlines()
    assert {line.split(": ")[1][0] for line in lines} == {str(ABSENT)}
    assert not sandbox.log_dir.exists()


def test_a_struct_of_another_version_and_bad_arguments(start):
    program = start()
    program.alloc(MIB)
    room = program.ask("room", 160)
    assert program.status("vrampool_device_stats", 0, room, 8) == OK
    assert struct.unpack("2Q", program.read(room, 16)) == (MIB, 0)
    assert program.status("vrampool_device_stats", 0, room, 160) == OK
    assert struct.unpack("20Q", program.read(room, 160))[-3:] == (0, UNKNOWN, UNKNOWN)
    assert program.status("vrampool_device_stats", 99, room, 8) == UNUSED
    assert program.status("vrampool_device_stats", 0, 0, 8) == INVALID
    assert (
        program.status("vrampool_mark", 0) == program.status("vrampool_trim", 2**32 - 2) == INVALID
    )


def test_a_trim_leaves_a_capture_alone(start):
    program = start()
    stream = program.stream()
    program.free(program.alloc(MIB))
    program.cuStreamBeginCapture_v2(stream, CAPTURE_GLOBAL)
    assert program.status("vrampool_trim", 0) == BUSY
    program.cuStreamEndCapture(stream, OUT)


def test_sleep_needs_the_vmm_pool_and_says_so_once(launch):
    program = launch()
    assert program.status("vrampool_sleep") == program.status("vrampool_wake") == UNUSED
    program.begin().alloc(MIB)
    assert [program.status("vrampool_sleep") for _ in range(3)] == [REFUSED] * 3
    assert program.status("vrampool_wake") == OK
    (warning,) = program.stderr().splitlines()
    assert warning.startswith("vrampool: warning: ") and "VRAMPOOL_POOL=vmm" in warning


def test_the_manuals_ctypes_example_runs(build, sandbox):
    example = (ROOT / "docs/api.md").read_text().split("```python\n")[1].split("```")[0]
    cuda = """import ctypes as c
cuda, context, block = c.CDLL("libcuda.so.1"), c.c_void_p(), c.c_uint64()
cuda.cuInit(0), cuda.cuCtxCreate_v2(c.byref(context), 0, 0)
cuda.cuMemAlloc_v2(c.byref(block), c.c_size_t(1000))
"""
    argv = [sys.executable, "-c", cuda + example]
    assert sandbox.run(*argv, ASAN_OPTIONS="detect_leaks=0").stdout == "1000 1024\n"
    assert sandbox.log().of("mark")
    assert (
        sandbox.run(*argv, ASAN_OPTIONS="detect_leaks=0", LD_PRELOAD=build.preload()).stdout == ""
    )


@pytest.mark.parametrize("language", ["c -std=c99", "c++ -std=c++11"])
def test_an_installed_header_builds_with_pkg_configs_flags(build, tmp_path, language):
    output_of("meson", "install", "-C", build.root, "--no-rebuild", "--destdir", tmp_path)
    (listing,) = tmp_path.rglob("vrampool.pc")
    prefix = f"--define-variable=prefix={tmp_path}{build.options['prefix']}"
    flags = output_of("pkg-config", prefix, "--cflags", "--libs", listing).split()
    source, program = tmp_path / "user.c", tmp_path / "user"
    source.write_text("#include <vrampool.h>\nint main(void) { return vrampool_api_version(); }\n")
    strict = ["-Wall", "-Wextra", "-pedantic", "-Werror", "-x", *language.split()]
    output_of(*build.compiler, *strict, source, "-o", program, *flags)
    assert output_of(program) == ""
    assert output_of("pkg-config", prefix, "--variable=preload", listing).strip() == str(
        next(tmp_path.rglob("libvrampool.so"))
    )
