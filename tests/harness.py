"""Runs programs on the simulator, with or without the preload, and reads their logs."""

import json
import os
import shutil
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SHARED = ROOT.parent / "shared/traces"  # other people's data; tests that need it skip without
KIB, MIB, GIB = 2**10, 2**20, 2**30
TIMEOUT_S = 120  # only ends a hang; no test measures speed


def fetched(name):
    """A folder that scripts/setup filled. Its absence fails the test."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "vrampool"
    assert (cache / name / "stamp").exists(), f"no {cache / name}: see scripts/setup --help"
    return cache / name


def output_of(*argv):
    """Runs a tool that must succeed."""
    done = subprocess.run([str(arg) for arg in argv], capture_output=True, text=True, check=False)
    assert done.returncode == 0, f"{argv}\n{done.stdout}{done.stderr}"
    return done.stdout


class Build:
    def __init__(self, root, emulator=()):
        """`emulator` is a command line of qemu-user's, for a build for another processor."""
        self.root = root
        self.emulator = list(emulator)
        self.library = root / "src/preload/libvrampool.so"
        self.command = root / "src/cli/vrampool"
        self.simulator = root / "src/sim"
        options = json.loads((root / "meson-info/intro-buildoptions.json").read_text())
        self.options = {option["name"]: option["value"] for option in options}
        targets = json.loads((root / "meson-info/intro-targets.json").read_text())
        self.compiler = targets[0]["target_sources"][0]["compiler"]
        self.sanitizers = str(self.options["b_sanitize"])
        self.sanitized = any(s in self.sanitizers for s in ("address", "thread", "undefined"))
        self.sanitizer_runtime = self._sanitizer_runtime()

    def _sanitizer_runtime(self):
        """These runtimes must be loaded before an instrumented preload."""
        for sanitizer, name in (("address", "libasan.so"), ("thread", "libtsan.so")):
            if sanitizer in self.sanitizers:
                return [output_of(*self.compiler, f"-print-file-name={name}").strip()]
        return []

    def preload(self, *libraries):
        """A value for LD_PRELOAD."""
        return ":".join(map(str, [*self.sanitizer_runtime, *libraries]))

    def program(self, name):
        """A test program, by its path under tests/."""
        return self.root / "tests" / name


class Sandbox:
    """One test's folder and its own simulated cards."""

    def __init__(self, build, folder):
        self.build = build
        self.folder = folder
        self.log_dir = folder / "vrampool-logs"

    def environment(self, preload=True, simulate=True, **extra):
        ours = ("VRAMPOOL_", "VPSIM_", "LD_", "CUDA_VISIBLE", "SLURM_", "TORCHELASTIC_", "RANK")
        env = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
        env["UBSAN_OPTIONS"] = "halt_on_error=1:print_stacktrace=1"
        env["TSAN_OPTIONS"] = "halt_on_error=1:die_after_fork=0:atexit_sleep_ms=0"
        if simulate:
            env["LD_LIBRARY_PATH"] = str(self.build.simulator)
            env["VPSIM_MACHINE"] = str(self.folder / "machine")
        if preload:
            env["LD_PRELOAD"] = self.build.preload(self.build.library)
        return env | {name: str(value) for name, value in extra.items()}

    def run(self, *argv, status=0, stdin=None, **environment):
        """Runs to the end and checks the exit status, unless that is None."""
        argv, env = [str(arg) for arg in argv], self.environment(**environment)
        if self.build.emulator:
            # These are for the program's loader, and QEMU's own would obey them too.
            passed = [f"{name}={env.pop(name)}" for name in list(env) if name.startswith("LD_")]
            argv = [*self.build.emulator, *(word for one in passed for word in ("-E", one)), *argv]
        done = subprocess.run(
            argv,
            env=env,
            cwd=self.folder,
            input=stdin,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=TIMEOUT_S,
            check=False,
        )
        if self.build.emulator:
            # QEMU lacks robust futexes, so the cards would never learn that the program has ended.
            shutil.rmtree(self.folder / "machine", ignore_errors=True)
        assert status in (None, done.returncode), f"{done.returncode}\n{done.stdout}{done.stderr}"
        return done

    def logs(self):
        return [Log(path) for path in sorted(self.log_dir.glob("*.jsonl"))]

    def log(self):
        (only,) = self.logs()
        return only


class Log:
    def __init__(self, path):
        self.path = path
        whole_lines = path.read_bytes().split(b"\n")[:-1]
        self.records = [json.loads(line) for line in whole_lines]

    def of(self, kind, device=None):
        return [r for r in self.records if r["type"] == kind and device in (None, r.get("device"))]

    def summary(self, device=0):
        (only,) = self.of("summary", device)
        return only
