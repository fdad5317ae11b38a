"""Fetches the peers' packages into the cache, and builds their plug-ins for `pairs --peer`."""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import os
import re
import shlex
import shutil
import sys
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from .rig import ROOT, SOURCES, BenchError, run

ALLOCATORS = ["cub", "rmm", "pytorch"]
NAMES = [*ALLOCATORS, "heaptrack"]
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "vrampool"
HOME = CACHE / "bench"


@dataclass(frozen=True)
class Heaptrack:
    preload: Path
    interpret: Path
    print: Path
    library_path: str


@contextlib.contextmanager
def stale(folder: Path, stamp: str) -> Iterator[bool]:
    """Says whether the folder has to be filled, and stamps it once that has succeeded."""
    HOME.mkdir(parents=True, exist_ok=True)
    with (HOME / "lock").open("w") as lock:  # checkouts share the cache
        fcntl.flock(lock, fcntl.LOCK_EX)
        file = folder / "stamp"
        is_stale = not file.exists() or file.read_text() != stamp
        if is_stale:
            print(f"bench: making {folder}", file=sys.stderr)
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
        yield is_stale
        file.write_text(stamp)


def packages_of(environment: Path) -> Path:
    return next(environment.glob("lib/python*/site-packages"))


def wheels() -> Path:
    folder, pins = HOME / "wheels", ROOT / "scripts/requirements-bench.txt"
    with stale(folder, pins.read_text()) as is_stale:
        if is_stale:
            run(sys.executable, "-m", "venv", folder)
            flags = ["--no-cache-dir", "--no-deps", "--only-binary=:all:", "--requirement"]
            run(folder / "bin/python", "-m", "pip", "install", *flags, pins)
    return packages_of(folder)


def torch_home() -> Path:
    folder = CACHE / "torch-cu13"
    if not (folder / "stamp").exists():
        raise BenchError("PyTorch is absent: run scripts/setup frameworks, or use --peers")
    return folder


def heaptrack() -> Heaptrack:
    """Debian's, with those of its dependencies that this system lacks."""
    folder, packages = HOME / "heaptrack", {"heaptrack", "libheaptrack"}
    with stale(folder, "heaptrack") as is_stale:
        if is_stale:
            plan = run("apt-get", "--simulate", "--no-install-recommends", "install", *packages)
            run(
                "apt-get",
                "download",
                *packages | {*re.findall(r"^Inst (\S+)", plan, re.M)},
                cwd=folder,
            )
            for archive in list(folder.glob("*.deb")):
                run("dpkg-deb", "--extract", archive, folder)
    names = ["libheaptrack_preload.so", "heaptrack_interpret", "heaptrack_print"]
    preload, interpret, printer = (next(folder.rglob(name)) for name in names)
    libraries = ":".join({str(library.parent) for library in folder.rglob("lib*.so.*")})
    return Heaptrack(preload, interpret, printer, libraries)


def linking(folder: Path, *names: str) -> list[str]:
    return [f"-L{folder}", f"-Wl,--disable-new-dtags,-rpath,{folder}", *(f"-l{n}" for n in names)]


def flags_of(name: str) -> list[str]:
    if name == "malloc":
        return []
    site = wheels()
    cuda = site / "nvidia/cu13/include"
    if name == "cub":
        return [f"-I{cuda}/cccl", f"-I{cuda}"]
    if name == "rmm":
        folders = ["librmm/include", "librmm/include/rapids", "rapids_logger/include"]
        return [
            *(f"-I{site / folder}" for folder in folders),
            f"-I{cuda}",
            "-DLIBCUDACXX_ENABLE_EXPERIMENTAL_MEMORY_RESOURCE",
            *linking(site / "librmm/lib64", "rmm"),
            *linking(site / "rapids_logger/lib64", "rapids_logger"),
        ]
    torch = packages_of(torch_home()) / "torch"
    return [f"-I{torch}/include", f"-I{cuda}", *linking(torch / "lib", "c10_cuda", "c10")]


def plugin(name: str) -> Path:
    """Its calls of the runtime are left for the preloaded stub."""
    source, folder = SOURCES / f"peers/{name}.cpp", HOME / name
    compiler = shlex.split(os.environ.get("CXX", "c++"))
    options = ["-std=c++20", "-O2", "-DNDEBUG", "-shared", "-fPIC", "-fno-semantic-interposition"]
    flags = flags_of(name)
    pins = [(ROOT / f"scripts/requirements-{kind}.txt").read_text() for kind in ("bench", "cu13")]
    recipe = repr([compiler, options, flags, pins, source.read_text()])
    with stale(folder, hashlib.sha256(recipe.encode()).hexdigest()) as is_stale:
        if is_stale:
            run(*compiler, *options, "-o", folder / "peer.so", source, *flags)
    return folder / "peer.so"


def allocators(chosen: Collection[str]) -> dict[str, Path]:
    return {name: plugin(name) for name in ALLOCATORS if name in chosen}
