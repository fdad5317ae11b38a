"""What the library exports and needs."""

import re

import pytest
from symbols import exports, listed_hooks

from harness import MIB, ROOT, fetched, output_of

GLIBC = re.compile(r"lib(c|dl|pthread|m|rt)\.so\.\d+|ld-linux.*")
SANITIZER = re.compile(r"lib(a|t|ub)san\.so\.\d+")


def test_exports_are_the_hooks_the_api_and_what_the_loader_needs(build):
    functions = ["api_version", "version", "device_stats", "trim", "mark", "sleep", "wake"]
    api = {f"vrampool_{name}" for name in functions}
    names = set(exports(build.library))
    hooks = {name for name in names if name.startswith("cu")}
    others = {"dlsym", "dlopen", "dlmopen", "dlclose", "__asan_default_options"}
    pytorch = re.findall(r"_ZN\w+", (ROOT / "src/preload/pytorch_names.h").read_text())
    assert {name.split("@")[0] for name in names - hooks} == others | api | {*pytorch}
    assert {f"{name}@VRAMPOOL_HOOKS" for name in pytorch} < names
    assert hooks == {f"{name}@VRAMPOOL_HOOKS" for name in listed_hooks()}


def test_needs_glibc_alone(build):
    needed = re.findall(r"\(NEEDED\).*\[(.+)\]", output_of("readelf", "--dynamic", build.library))
    others = [name for name in needed if not GLIBC.fullmatch(name)]
    assert "libc.so.6" in needed
    assert [name for name in others if not (build.sanitized and SANITIZER.fullmatch(name))] == []


def test_needs_no_symbol_newer_than_glibc_2_28(build):
    listing = output_of("readelf", "--version-info", "--wide", build.library)
    versions = re.findall(r"Name: GLIBC_(\S+)", listing.split("Version needs")[1])
    assert versions
    for version in versions:
        assert re.fullmatch(r"[\d.]+", version), version
        assert tuple(map(int, version.split("."))) <= (2, 28)


@pytest.mark.old_glibc
def test_runs_on_glibc_2_28(build, sandbox):
    """The library is the one built here; only the simulator and the programs are built again."""
    (sysroot,) = fetched("glibc-2.28").glob("*/sysroot")
    old, libraries = sandbox.folder / "old", sysroot / "lib64"
    flags = f"--sysroot={sysroot} -B{sysroot}/usr/lib64 -L{sysroot}/usr/lib64"
    output_of(
        *["meson", "setup", old, ROOT, "-Dbuildtype=plain", "-Dcommand=disabled"],
        f"-Dnvidia_include={','.join(build.options['nvidia_include'])}",
        f"-Dc_args={flags} -idirafter /usr/include",
        f"-Dc_link_args={flags} -Wl,-rpath-link,{libraries}",
    )
    output_of("ninja", "-C", old, "tests/preload/linked_lazy", "tests/preload/looks_up")

    launch = [libraries / "ld-2.28.so", "--library-path", f"{libraries}:{old / 'src/sim'}"]
    listing = sandbox.run(*launch, "--list", old / "tests/preload/linked_lazy").stdout
    assert set(re.findall(r"=> (\S+)/", listing)) == {str(libraries), str(old / "src/sim")}

    for program, *arguments in (["linked_lazy"], ["looks_up", "runtime", "libcuda.so.1"]):
        done = sandbox.run(*launch, old / "tests/preload" / program, *arguments)
        assert "read 9" in done.stdout
    summaries = [log.summary() for log in sandbox.logs()]
    assert [(s["pool_hits"], s["peak_live_bytes"]) for s in summaries] == [(1, 4 * MIB)] * 2
