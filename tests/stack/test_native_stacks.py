"""The unwinder against glibc's backtrace() and binutils. The cases are in native_cases.c."""

import re
import shutil

import pytest

from harness import output_of


@pytest.fixture(params=["O2", "O0", "no_pie", "gold", "lld"])
def program(request, build):
    path = build.program(f"stack/native_{request.param}")
    if request.param in ("gold", "lld") and not path.exists():
        pytest.skip(f"{request.param} is not installed")
    return path


@pytest.fixture
def run(build, sandbox):
    def run_case(*argv, program=None):
        return sandbox.run(program or build.program("stack/native_O2"), *argv, preload=False)

    return run_case


def plugin(build, frame_bytes):
    return build.program(f"stack/libnative_plugin{frame_bytes}.so")


def frames_of(done):
    return [line.split("\t") for line in done.stdout.splitlines()]


def build_id_of(path):
    found = re.search(r"Build ID: (\w+)", output_of("readelf", "-n", path))
    return found[1] if found else ""


def function_at(path, return_address):
    return output_of("addr2line", "-fe", path, hex(int(return_address, 16) - 1)).split()[0]


@pytest.mark.parametrize(
    "case",
    [
        "plain",
        "variable_frames",
        "sorting",
        "threads",
        "fibers",
        "grown_fiber",
        "growing_stack",
        "signals",
        "deep",
        "look_alikes",
    ],
)
def test_frames_are_those_of_backtrace(run, program, case):
    assert "vrampool" not in run(case, program=program).stderr


def test_binutils_agree_on_addresses_and_build_ids(run, program):
    frames = frames_of(run("print", program=program))
    for _, path, build_id in frames:
        assert build_id == build_id_of(path)
    names = [function_at(path, at) for at, path, _ in frames if path == str(program.resolve())]
    assert names[:5] == ["capture", "descend", "descend", "print", "main"]


@pytest.mark.parametrize("other", [2000, 999], ids=["another_rule", "the_same_words"])
def test_another_library_at_the_same_address_gets_its_own_rule_and_name(run, build, other):
    if build.emulator:
        pytest.skip("QEMU does not reuse the address")
    done = run("reload", plugin(build, 1000), plugin(build, other), plugin(build, 1000))
    addresses, frames = zip(*map(str.split, done.stdout.splitlines()), strict=True)
    assert len(set(addresses)) == 1, "the loader did not reuse the address"
    assert frames[0] == frames[2] != frames[1]


def test_a_deleted_file_keeps_its_path(run, build, sandbox):
    copy = shutil.copy(plugin(build, 1000), sandbox.folder.resolve() / "a b (c).so")
    address, path, build_id = frames_of(run("deleted", copy))[1]
    assert (path, build_id) == (str(copy), build_id_of(plugin(build, 1000)))
    assert function_at(plugin(build, 1000), address) == "plugin_call"


def test_a_capture_does_not_wait_for_the_loader(run):
    run("loader_busy")


def test_a_thread_that_outlives_the_main_one_gets_its_stack(run, build):
    if build.emulator:
        pytest.skip("QEMU loses its own maps with the main thread")
    run("main_thread_gone")


def test_generated_code_ends_the_stack(run):
    run("generated_code")


@pytest.mark.parametrize("case", ["false_cfi", "shrunk_fiber"])
def test_false_cfi_ends_the_stack(run, case):
    run(case)


def test_megabytes_of_maps(run):
    run("many_mappings")


@pytest.mark.parametrize(
    ("case", "warning"),
    [
        ("no_memory", "no host memory"),
        ("no_descriptors", "cannot open /proc/self/maps"),
        ("full_table", "65536 call sites are known"),
    ],
)
def test_a_shortage_shortens_stacks_and_warns_once(run, case, warning):
    assert run(case).stderr.count(warning) == 1
