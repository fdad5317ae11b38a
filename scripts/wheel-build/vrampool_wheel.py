"""Usage: vrampool_wheel.py PREFIX VERSION FOLDER

Packs an installed tree as a wheel in FOLDER. Also pip's build backend for this project.

The wheel holds no package to import. Its files are data, which pip lays out under the
environment's prefix as `meson install` would, so `vrampool` is the native command and starts no
interpreter.
"""

from __future__ import annotations

import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
LIBDIR = "libexec"  # pip install --target drops a wheel's lib/
SUMMARY = "Pools and accounts for the GPU memory of unmodified CUDA programs"


def pack(prefix: Path, version: str, folder: Path) -> str:
    """The wheel's name. Its tag promises only this machine; auditwheel can widen it."""
    name = f"vrampool-{version}"
    tag = "py3-none-" + sysconfig.get_platform().replace("-", "_")
    with tempfile.TemporaryDirectory() as tree:
        # The pkg-config file names a prefix, which a wheel cannot know.
        ignore = shutil.ignore_patterns("pkgconfig")
        shutil.copytree(prefix, Path(tree, f"{name}.data/data"), ignore=ignore)
        info = Path(tree, f"{name}.dist-info")
        info.mkdir()
        (info / "METADATA").write_text(
            f"Metadata-Version: 2.1\nName: vrampool\nVersion: {version}\nSummary: {SUMMARY}\n"
            "Classifier: Environment :: GPU :: NVIDIA CUDA\n"
            "Classifier: Operating System :: POSIX :: Linux\n"
        )
        (info / "WHEEL").write_text(
            f"Wheel-Version: 1.0\nGenerator: vrampool\nRoot-Is-Purelib: false\nTag: {tag}\n"
        )
        command = [sys.executable, "-m", "wheel", "pack", "--dest-dir", str(folder), tree]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return f"{name}-{tag}.whl"


def header_options() -> list[str]:
    """The headers that pip fetched for the build. Without them, Meson looks for a toolkit."""
    for entry in sys.path:
        folder = Path(entry, "nvidia/cu13/include")
        if (folder / "cuda.h").exists() and (folder / "nvml.h").exists():
            return [f"-Dnvidia_include={folder}"]
    return []


def build_wheel(
    wheel_directory: str, config_settings: object = None, metadata_directory: object = None
) -> str:
    options = ["-Dtests=disabled", "-Ddebug=false", "-Dprefix=/usr", f"-Dlibdir={LIBDIR}"]
    with tempfile.TemporaryDirectory() as work:
        build, stage = Path(work, "build"), Path(work, "stage")
        subprocess.run(["meson", "setup", *options, *header_options(), build, ROOT], check=True)
        subprocess.run(["meson", "install", "-C", build, "--destdir", stage], check=True)
        version = subprocess.check_output([stage / "usr/bin/vrampool", "--version"], text=True)
        return pack(stage / "usr", version.split()[-1], Path(wheel_directory))


if __name__ == "__main__":
    pack(Path(sys.argv[1]), sys.argv[2], Path(sys.argv[3]))
