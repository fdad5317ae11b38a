"""What scripts/package makes of a fresh clone."""

import re
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest
from install_support import (
    UNOPTIMIZED,
    check_guide,
    check_here_and_moved,
    check_main_job,
    publish,
    run,
)

pytestmark = pytest.mark.install

# What every manylinux system has, of the libraries that the command loads.
EVERYWHERE = re.compile(r"lib(c|m|z|dl|rt|pthread)\.so\.\d+")


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    url = publish(tmp_path_factory.mktemp("origin"))
    folder = tmp_path_factory.mktemp("work") / "a clone"
    run("git", "clone", url, folder)
    run(folder / "scripts/package", "archive", "deb", "wheel", "gpu-check")
    return folder


def made(clone, pattern):
    (only,) = (clone / "dist").glob(pattern)
    return only


def test_a_clone_installs(clone, build, tmp_path):
    run("meson", "install", "-C", clone / "build-package", "--destdir", tmp_path / "my tools")
    check_here_and_moved(tmp_path / "my tools/usr", build, tmp_path)
    assert run("git", "status", "--porcelain", cwd=clone).stdout == ""


def test_the_archive_builds_with_a_plain_meson_setup(clone, build, tmp_path):
    run("tar", "-xf", made(clone, "*.tar.xz"), cwd=tmp_path)
    (source,) = tmp_path.iterdir()
    prefix = tmp_path / "my tools"
    options = ["--prefix", prefix, "--libdir=lib64", "-Dtests=disabled"]
    run("meson", "setup", "build", *options, cwd=source, **UNOPTIMIZED)
    run("meson", "install", "-C", "build", cwd=source)
    source.rename(tmp_path / "gone")
    check_here_and_moved(prefix, build, tmp_path)


def test_the_archive_is_refused_when_it_would_lack_changes(clone):
    readme = clone / "README.md"
    text = readme.read_text()
    readme.write_text(text + "\n")
    try:
        assert "Commit them" in run(clone / "scripts/package", status=1).stderr
    finally:
        readme.write_text(text)


def test_the_debian_package_installs_and_goes_without_a_trace(clone, build, tmp_path):
    package, root = made(clone, "*.deb"), tmp_path / "a root"
    depends = run("dpkg-deb", "--field", package, "Depends").stdout.strip()
    for name in ("libc6", "libcsv", "libdw", "libjansson", "libprotobuf-c", "libyajl"):
        assert name in depends
    assert not re.search("cuda|nvidia", depends)
    run("dpkg-checkbuilddeps", "-I", "-d", depends, "-c", "", "/dev/null")

    # The root is empty, so the dependencies are this machine's.
    (root / "var/lib/dpkg/updates").mkdir(parents=True)
    (root / "var/lib/dpkg/status").touch()
    dpkg = ["dpkg", f"--root={root}", "--log=/dev/null", "--force-not-root,bad-path,depends"]
    dpkg.append("--force-script-chrootless")
    run(*dpkg, "--install", package)
    check_main_job(root / "usr", build, tmp_path / "job")
    check_guide(root / "usr", tmp_path)
    assert list(root.glob("usr/lib/*/libcuda*")) == [], "the simulator must not shadow a driver"
    run(*dpkg, "--purge", "vrampool")
    assert not (root / "usr").exists()


def test_the_wheel_installs_in_an_environment(clone, build, tmp_path):
    venv = tmp_path / "my venv"
    run(sys.executable, "-m", "venv", "--without-pip", venv)
    pip = [sys.executable, "-m", "pip", "--python", venv / "bin/python"]
    run(*pip, "install", "--no-index", made(clone, "*.whl"))
    check_main_job(venv, build, tmp_path / "job")
    check_guide(venv, tmp_path)
    run(*pip, "uninstall", "--yes", "vrampool")
    assert [path for path in venv.rglob("*vrampool*") if path.is_file()] == []


@pytest.fixture
def target(clone, tmp_path):
    folder = tmp_path / "my target"
    wheel = made(clone, "*.whl")
    run(sys.executable, "-m", "pip", "install", "--no-index", "--target", folder, wheel)
    return folder


def test_the_wheel_installs_in_a_folder_that_moves(target, build, tmp_path):
    check_here_and_moved(target, build, tmp_path)


def binaries(folder):
    files = [path for path in folder.rglob("*") if path.is_file()]
    return [path for path in files if path.read_bytes().startswith(b"\x7fELF")]


def test_the_wheel_brings_its_libraries_and_their_notices(target):
    for binary in binaries(target):
        if binary.parent.name == "bundled":
            continue  # loaded through the command's run path
        for name, path in re.findall(r"(\S+) => (.*?)(?: \(0x|$)", run("ldd", binary).stdout, re.M):
            assert EVERYWHERE.fullmatch(name) or Path(path).resolve().is_relative_to(target), name
    notices = (target / "share/doc/vrampool/copyright").read_text()
    bundled = ("elfutils", "jansson", "libcsv", "protobuf-c", "xz-utils", "bzip2", "yajl")
    for source in (*bundled, "libiberty", "uthash"):
        assert f"== {source} (= " in notices
    assert "GNU LESSER GENERAL PUBLIC LICENSE" in notices
    assert "dygraphs is MIT-licenced" in notices


def test_the_wheels_tag_covers_its_symbols(clone, target):
    symbols = run("readelf", "--version-info", *binaries(target)).stdout
    newest = max(map(int, re.findall(r"GLIBC_2\.(\d+)", symbols)))
    assert int(re.search(r"manylinux_2_(\d+)", made(clone, "*.whl").name)[1]) >= newest


def test_nothing_of_nvidias_is_shipped(clone):
    ours = {path.name for path in (clone / "build-package/src/sim").glob("*.so.*")}
    with zipfile.ZipFile(made(clone, "*.whl")) as wheel:
        names = wheel.namelist()
    names += run("dpkg-deb", "--contents", made(clone, "*.deb")).stdout.split()
    assert {Path(name).name for name in names if name.endswith(".h")} == {"vrampool.h"}
    for name in filter(re.compile(r"/lib(cu|nv)").search, names):
        assert Path(name).parent.name == "sim" and Path(name).name in ours
    with tarfile.open(made(clone, "*.tar.xz")) as archive:
        files = {member.name.partition("/")[2] for member in archive if member.isfile()}
    assert files == set(run("git", "ls-files", cwd=clone).stdout.splitlines())


def test_gpu_check_passes_from_its_archive_alone(clone, tmp_path):
    archive, folder = made(clone, "*gpu-check*.tar.gz"), tmp_path / "a GPU machine"
    assert archive.stat().st_size <= 32 * 2**20
    folder.mkdir()
    run("tar", "-xf", archive, cwd=folder)
    (script,) = folder.glob("*/gpu-check")
    for program in ("bin/vrampool", "tests/gpu/probes", "tests/conformance/conformance"):
        listing = run("ldd", script.parent / program).stdout
        needed = re.findall(rf"^\s(\S+) => (?!{re.escape(str(folder))})", listing, re.M)
        assert {name for name in needed if not EVERYWHERE.fullmatch(name)} <= {"libcuda.so.1"}

    # The conformance tests run the last section's settings. The only program on PATH is Python.
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/python3").symlink_to(Path(sys.executable).resolve())
    sections = "figures,questions,controls,clients,training,speed,conformance"
    flags = ["--simulate", "--only", sections, "--time=1500", "--timeout=120"]
    hidden = clone.rename(clone.with_name("hidden"))
    try:
        summary = run(script, *flags, cwd=tmp_path, PATH=tmp_path / "bin", TMPDIR=tmp_path).stdout
    finally:
        hidden.rename(clone)
    assert (tmp_path / "gpu-check.txt").read_text() == summary
    assert "Not finished" not in summary and summary.count(": the same both ways") > 70
