"""Programs with small stacks, many threads, plugins or a sanitizer, under the shipped library."""

import shutil

import pytest

from harness import MIB, ROOT, output_of
from scenarios import held_by


@pytest.fixture
def host(build):
    return build.program("stack/host")


@pytest.fixture
def unsanitized(build):
    if build.sanitized:
        pytest.skip("the build's own sanitizer changes the case")


@pytest.mark.usefixtures("unsanitized")
@pytest.mark.parametrize("case", ["coroutine", "coroutine_in_thread"])
def test_a_program_lives_on_a_stack_of_4_kib(sandbox, scenarios, host, case):
    """From its first call on, through warnings, an error and new segments of the trace."""
    settings = {"VRAMPOOL_DISK": "1M", "VRAMPOOL_VERBOSITY": "debug", "VRAMPOOL_DECAY": "soon"}
    assert "warning" in sandbox.run(host, case, **settings).stderr
    device = scenarios.device()
    assert device["oom_count"] == 1
    assert held_by("hold_a_block", device["at_end"]) == (MIB, 1)
    assert held_by("whole_life", device["at_end"]) == (MIB, 1)


@pytest.mark.usefixtures("unsanitized")
def test_every_hook_answers_on_a_stack_of_4_kib(sandbox, host):
    answers = sandbox.run(host, "every_hook", "cramped").stdout
    assert answers == sandbox.run(host, "every_hook").stdout
    assert len(answers.splitlines()) > 250


@pytest.mark.usefixtures("unsanitized")
def test_an_allocation_fits_in_4_kib_cut_from_the_threads_own_stack(sandbox, scenarios, host):
    assert int(sandbox.run(host, "coroutine_in_array").stdout) <= 4096
    assert held_by("hold_a_block", scenarios.device()["at_end"]) == (MIB, 1)


@pytest.mark.usefixtures("unsanitized")
def test_new_threads_and_coroutines_do_not_read_the_maps(sandbox, scenarios, build, host):
    if build.emulator:
        pytest.skip("QEMU has no /proc/self/map_files of the program's own")
    spy = build.program("stack/libopen_spy.so")
    done = sandbox.run(host, "newcomers", 100, LD_PRELOAD=build.preload(build.library, spy))
    before, during = done.stdout.split("begin\n")
    assert "/maps" in before, "the spy sees nothing"
    assert "/maps" not in during
    holders = scenarios.device()["at_end"]
    assert held_by("work_briefly", holders) == (100 * MIB, 100)
    assert held_by("hold_a_block", holders) == (201 * MIB, 201)


@pytest.mark.usefixtures("unsanitized")
@pytest.mark.parametrize("closing", ["linked", "by_handle"])
@pytest.mark.parametrize("library", ["libholder.so", "libholder_without_id.so"])
def test_copies_of_a_library_at_one_address_keep_their_own_names(
    sandbox, scenarios, build, host, closing, library
):
    if build.emulator:
        pytest.skip("QEMU does not reuse the address")
    first, second = (
        shutil.copy(build.program(f"support/{library}"), sandbox.folder / name)
        for name in ("liba.so", "libb.so")
    )
    done = sandbox.run(host, "plugins", closing, first, second, first, second)
    assert len(set(done.stdout.split())) == 1, "the loader did not reuse the address"
    held = {h["library"]: h["bytes"] // MIB for h in scenarios.device()["at_end"]}
    assert held == {"host": 1, "liba.so": 2 + 4, "libb.so": 3 + 5}


def build_sanitized(build, folder, compiler, *flags):
    if build.emulator:
        pytest.skip("the compiler is not for this processor")
    if "-shared-libasan" in flags:
        flags += (f"-Wl,-rpath,{output_of(compiler, '-print-resource-dir').strip()}/lib/linux",)
    output_of(
        *[compiler, "-g", "-fsanitize=address", *flags, ROOT / "tests/stack/sanitized.c"],
        *[f"-I{ROOT}/tests", *(f"-I{path}" for path in build.options["nvidia_include"])],
        *[f"-L{build.simulator}", "-l:libcuda.so.1", "-ldl", "-o", folder / "sanitized"],
    )
    # Older runtimes crash at random where addresses are randomized more than they expect.
    return ["setarch", "-R", folder / "sanitized"]


@pytest.mark.usefixtures("unsanitized")
@pytest.mark.parametrize(
    "how",
    ["gcc", "gcc -DOWN_DEFAULTS", "gcc -static-libasan", "clang-14", "clang-14 -shared-libasan"],
)
def test_a_program_built_with_the_address_sanitizer_is_recorded(sandbox, scenarios, build, how):
    program = build_sanitized(build, sandbox.folder, *how.split())
    run = [build.command, "run", "--simulate=1G", "--", *program]
    plain = {"preload": False, "simulate": False, "TMPDIR": sandbox.folder}
    sandbox.run(*run, ASAN_OPTIONS="exitcode=77", **plain)
    assert held_by("main", scenarios.device()["at_end"]) == (MIB, 1)
    done = sandbox.run(*run, "overflow", status=77, ASAN_OPTIONS="exitcode=77", **plain)
    assert "heap-buffer-overflow" in done.stderr


@pytest.mark.usefixtures("unsanitized")
def test_the_sanitizer_starts_when_a_script_sets_its_options(sandbox, build):
    sandbox.run(*build_sanitized(build, sandbox.folder, "gcc"), ASAN_OPTIONS="protect_shadow_gap=0")
    assert sandbox.log().summary()["peak_live_bytes"] == MIB
