"""vrampool run: the environment that it makes, and the program that it becomes."""

import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from cli_support import compile_or_skip, only_device

from harness import MIB

MAIN = "int main(void) { return 7; }"


def test_status_arguments_and_input_are_the_programs_own(vrampool):
    script = 'cat; printf "[%s]" "$@"; exit 42'
    argv = ["sh", "-c", script, "sh", "--pool", "a b", ""]
    done = vrampool("run", *argv, status=42, stdin="in", **vrampool.foreign())
    assert (done.stdout, done.stderr) == ("in[--pool][a b][]", "")
    assert not vrampool.sandbox.log_dir.exists()


def test_signals_are_the_programs_own(vrampool):
    with vrampool.holding("run", "--simulate", vrampool.workload, "hold") as process:
        assert Path(f"/proc/{process.pid}/exe").resolve() == vrampool.workload
        process.terminate()
        assert process.wait() == -signal.SIGTERM


def test_a_program_that_cannot_be_run(vrampool):
    assert "command not found" in vrampool("run", "no-such-program", status=127).stderr
    vrampool.write("data", b"text")
    assert "Permission denied" in vrampool("run", "./data", status=126).stderr


def test_the_preload_goes_last_and_once(vrampool):
    others = ":".join([*vrampool.build.sanitizer_runtime, "libm.so.6"])
    wanted = f"{others}:{vrampool.build.library}"
    assert vrampool.child_environment(LD_PRELOAD=others)["LD_PRELOAD"] == wanted
    assert vrampool.child_environment(LD_PRELOAD=wanted)["LD_PRELOAD"] == wanted


def test_the_log_folder_is_made_absolute(vrampool):
    def folder(*flags, **extra):
        return Path(vrampool.child_environment(*flags, **extra)["VRAMPOOL_DIR"])

    assert folder() == vrampool.folder / "vrampool-logs"
    assert folder(VRAMPOOL_DIR=" my logs ") == vrampool.folder / "my logs"
    assert folder("--dir", "/var/logs", VRAMPOOL_DIR="other") == Path("/var/logs")


def test_each_run_gets_a_new_id_unless_it_has_one(vrampool):
    def run_id(*flags, **extra):
        return vrampool.child_environment(*flags, **extra).get("VRAMPOOL_RUN_ID")

    assert len({run_id(), run_id(), run_id(TORCHELASTIC_RUN_ID="none"), None}) == 4
    assert run_id(VRAMPOOL_RUN_ID="mine") == run_id("--run-id", "mine") == "mine"
    assert run_id(SLURM_JOB_ID="7") is run_id(TORCHELASTIC_RUN_ID="abc") is None


@pytest.mark.parametrize("flags", [["--simulate=t4"], ["--simulate", "t4"]])
def test_simulate_chooses_the_card_and_says_so_once(vrampool, flags):
    done = vrampool("run", *flags, vrampool.workload, "alloc=4")
    assert done.stderr.count("kernels compute nothing") == 1
    card = only_device(vrampool.json("report"))
    assert (card["simulated"], card["total_bytes"]) == (True, 14913 * MIB)


def test_simulate_keeps_the_library_path(vrampool):
    seen = vrampool.child_environment("--simulate", "--devices=2", LD_LIBRARY_PATH="/mine")
    assert seen["LD_LIBRARY_PATH"] == f"{vrampool.build.simulator}:/mine"
    assert seen["VPSIM_DEVICES"] == "2"


def test_processes_of_one_run_share_the_card(vrampool):
    script = '"$0" alloc=700 hold <gate | { exec 3>gate; read -r _; "$0" alloc=700; }'
    os.mkfifo(vrampool.folder / "gate")
    argv = ["sh", "-c", script, vrampool.workload]
    vrampool("run", "--simulate=1G", *argv, **vrampool.foreign())
    processes = vrampool.json("report")["processes"]
    assert [process["devices"][0]["oom_count"] for process in processes] == [0, 1]


def test_runs_have_their_own_cards_and_leave_no_pile(vrampool):
    argv = ["run", "--simulate=1G", vrampool.workload, "alloc=700"]
    with vrampool.holding(*argv, "hold"):
        (held,) = vrampool.scratch.glob("*/run-*")
        vrampool(*argv)
        assert only_device(vrampool.json("report", "--run=latest"))["peak_live_bytes"] == 700 * MIB
        assert held.is_dir()
    for _ in range(3):
        vrampool(*argv)
    assert len(list(vrampool.scratch.glob("*/run-*"))) == 1


def test_a_scratch_folder_that_others_can_write_is_refused(vrampool):
    folder = vrampool.scratch / f"vrampool-{os.getuid()}"
    folder.mkdir()
    folder.chmod(0o777)
    assert "not a private folder" in vrampool("run", "--simulate", "true", status=1).stderr


@pytest.mark.parametrize("name", ["plain", "my tools", "a:b;$LIB"])
def test_an_installed_tree_works_wherever_it_is_moved(vrampool, name):
    meson = shutil.which("meson") or pytest.skip("meson is not on the PATH")
    stage = vrampool.folder / "stage"
    install = [meson, "install", "-C", vrampool.build.root, "--no-rebuild", "--destdir", stage]
    subprocess.run(install, check=True, capture_output=True)
    home = (stage / vrampool.build.options["prefix"].lstrip("/")).rename(vrampool.folder / name)
    vrampool.path = vrampool.folder / "link"
    vrampool.path.symlink_to(home / "bin/vrampool")

    vrampool("run", "--simulate", vrampool.workload, *["alloc=4", "free"] * 3)
    assert only_device(vrampool.json("report"))["pool_hits"] == 1
    library = vrampool.child_environment()["LD_PRELOAD"].split(":")[-1]
    assert Path(library).resolve().is_relative_to(home)


def test_a_command_parted_from_its_library_says_so(vrampool):
    vrampool.path = shutil.copy(vrampool.path, vrampool.scratch)
    assert "cannot find libvrampool.so" in vrampool("run", "true", status=1).stderr


def test_a_static_program_gets_a_warning(vrampool):
    compile_or_skip(MAIN, vrampool.folder / "sealed", "-static")
    done = vrampool("run", "sealed", status=7, PATH=f"/nowhere:{vrampool.folder}")
    assert "sealed is statically linked" in done.stderr


def test_a_set_user_id_program_gets_a_warning(vrampool):
    if os.getuid() != 0 or os.statvfs(vrampool.folder).f_flag & os.ST_NOSUID:
        pytest.skip("needs root, and a file system that honours set-user-ID")
    program = compile_or_skip(MAIN, vrampool.folder / "borrowed")
    os.chown(program, 65534, -1)
    program.chmod(0o4755)
    assert "is set-user-ID" in vrampool("run", program, status=7).stderr
