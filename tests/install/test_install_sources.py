"""Builds that start from the source: by pip, for another machine, and without NVIDIA's headers."""

import platform
import subprocess
import sys

import pytest
from install_support import UNOPTIMIZED, check_guide, check_here_and_moved, publish, run

from harness import ROOT

pytestmark = pytest.mark.install


def test_pip_builds_from_a_git_url(build, tmp_path):
    url = f"git+{publish(tmp_path / 'origin')}#subdirectory=scripts/wheel-build"
    target = tmp_path / "my tools"
    offline = ["--no-index", "--no-build-isolation", "--no-cache-dir"]
    run(sys.executable, "-m", "pip", "install", *offline, "--target", target, url, **UNOPTIMIZED)
    check_guide(target, tmp_path)
    check_here_and_moved(target, build, tmp_path)


def test_a_cross_build_makes_the_same_manual_without_running_what_it_built(build, tmp_path):
    # This machine's compiler stands in: Meson is told that its programs cannot run here.
    cross, folder = tmp_path / "cross.ini", tmp_path / "build"
    cross.write_text(
        "[binaries]\nc = 'cc'\npkgconfig = 'pkg-config'\n"
        "[properties]\nneeds_exe_wrapper = true\n"
        "[host_machine]\nsystem = 'linux'\nendian = 'little'\n"
        f"cpu_family = '{platform.machine()}'\ncpu = '{platform.machine()}'\n"
    )
    run("meson", "setup", "--cross-file", cross, "-Dtests=disabled", folder, ROOT)
    run("ninja", "-C", folder, "src/cli/manual/vrampool.1")
    assert not (folder / "src/cli/vrampool").exists()
    for name in ("vrampool.1", "vrampool", "_vrampool", "vrampool.fish"):
        path = f"src/cli/manual/{name}"
        assert (folder / path).read_text() == (build.root / path).read_text()


def test_without_the_headers_meson_says_what_to_do(tmp_path):
    probe = ["cc", "-E", "-include", "cuda.h", "-include", "nvml.h", "-x", "c", "/dev/null"]
    if subprocess.run(probe, capture_output=True, check=False).returncode == 0:
        pytest.skip("the compiler finds NVIDIA's headers by itself")
    nowhere = {"CUDA_HOME": tmp_path, "XDG_CACHE_HOME": tmp_path}
    done = run("meson", "setup", tmp_path / "build", ROOT, status=1, **nowhere)
    assert "was not found. Run scripts/setup" in done.stdout
