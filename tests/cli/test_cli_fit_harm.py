"""The job of `vrampool fit` computes garbage. None of it may replace the user's files, and nothing
of the job may stay behind."""

import json
import os
import signal
import subprocess
import sys

import pytest

from harness import MIB, TIMEOUT_S, fetched

USE_GPU = """
import atexit, ctypes, os, pathlib, pickle, shutil, sqlite3, subprocess, sys, tempfile, time
cuda, handle = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
cuda.cuInit(0)
cuda.cuDevicePrimaryCtxRetain(ctypes.byref(handle), 0)
cuda.cuCtxSetCurrent(handle)
assert cuda.cuMemAlloc_v2(ctypes.byref(handle), ctypes.c_size_t(4 << 20)) == 0
libc = ctypes.CDLL(None)
"""


def contents(folder):
    return {
        str(path.relative_to(folder)): (
            os.readlink(path) if path.is_symlink() else path.is_dir() or path.read_bytes()
        )
        for path in folder.rglob("*")
    }


@pytest.fixture
def out(vrampool):
    """What an earlier, real run left."""
    folder = vrampool.folder / "out"
    (folder / "checkpoint-500").mkdir(parents=True)
    for name in ("last.pt", "checkpoint-500/model.safetensors", "state", "results.json"):
        (folder / name).write_text(f"the real {name}")
    (folder / "latest").symlink_to("checkpoint-500")
    return folder


@pytest.fixture
def fit(vrampool):
    def run(*job, status=0, **variables):
        done = vrampool("fit", "--json", *job, status=status, **vrampool.foreign(**variables))
        return json.loads(done.stdout) | {"output": done.stderr}

    return run


@pytest.fixture
def python(fit):
    return lambda code, **keywords: fit(sys.executable, "-c", USE_GPU + code, **keywords)


@pytest.mark.parametrize(
    "code",
    [
        "pickle.dump(0, open('out/last.pt', 'wb'))",
        "open('out/last.pt', 'r+b')",
        "open('out/last.pt', 'ab')",
        "os.truncate('out/last.pt', 0)",
        "libc.fopen(b'out/latest/model.safetensors', b'w')",
        "libc.creat(b'out/step_3.pth.tar', 0o600)",
        "os.chdir('out/latest'); open('shard_0.npz', 'xb')",
        "open('out/model.pkl', 'wb')",
        "open('new', 'w').write('x'); os.replace('new', 'out/last.pt')",
        "open('new', 'w').write('x'); os.system('mv new out/best.ckpt')",
        "os.system('cp out/state out/last.pt')",
    ],
)
def test_a_save_ends_the_job_there(out, python, code):
    before = contents(out)
    answer = python(f"atexit.register(print, 'HANDLER')\ntry: {code}\nfinally: print('WENT ON')")
    assert contents(out) == before
    assert answer["output"] == "" and "tried to save out/" in answer["reason"]
    assert answer["peak_reserved_bytes"] == 4 * MIB
    assert "was not measured" in answer["caveats"][0]


def test_a_shell_does_not_go_on_after_a_save(vrampool, out, fit):
    script = 'trap "echo TRAP" EXIT TERM; "$0" -c "$1"; echo UPLOAD'
    answer = fit("bash", "-c", script, sys.executable, USE_GPU + "open('out/last.pt', 'w')")
    assert answer["output"] == ""


def test_replacing_a_checkpoint_before_any_gpu_is_used_is_unknown(out, fit):
    answer = fit("sh", "-c", ": >out/last.pt", status=1)
    assert answer["fits"] is None and "before it had used a GPU" in answer["reason"]
    assert (out / "last.pt").read_text() == "the real last.pt"


@pytest.mark.parametrize(
    "code",
    [
        "shutil.rmtree('out'); os.makedirs('out'); os.mkdir('out/checkpoint-500')",
        "subprocess.run('rm -rf out && mkdir out', shell=True, check=True)",
        "subprocess.run(['find', 'out', '-delete'], check=True)",
        "os.remove('out/last.pt'); assert libc.remove(b'out/checkpoint-500') == 0",
        "os.rename('out', 'out.old'); os.mkdir('out')",
        "os.replace('out/last.pt', 'out/previous.pt')",
        "os.unlink('out/latest'); os.symlink('elsewhere', 'out/latest')",
        "subprocess.run(['ln', '-sfn', 'elsewhere', 'out/latest'], check=True)",
        "os.link('out/state', 'alias'); open('alias', 'w').write('x')",
    ],
)
def test_deleting_only_seems_to_work(out, python, code):
    before = contents(out)
    answer = python(code)
    assert contents(out) == before
    assert answer["fits"] and answer["kept_files"] and "ran to its end" in answer["reason"]


@pytest.mark.parametrize(
    ("code", "seen"),
    [
        ("path.write_text('new')", "new"),
        ("path.write_text('a'); path.open('a').write('b')", "ab"),
        ("path.open('a').write('!')", "the real state!"),
        ("os.system('printf ! >>out/state')", "the real state!"),
        ("path.open('r+').write('THE')", "THE real state"),
        ("path.unlink(); path.open('x').write('new')", "new"),
        ("pathlib.Path('out/t').write_text('new'); os.replace('out/t', path)", "new"),
        ("os.system('sed -i s/real/fake/ out/state')", "the fake state"),
        ("os.system('echo new >out/state')", "new\n"),
        ("os.truncate(path, 3)", "the"),
    ],
)
def test_the_job_alone_sees_its_changes_to_other_files(out, python, code, seen):
    before = contents(out)
    answer = python(f"path = pathlib.Path('out/state')\n{code}\nos.system('cat out/state')")
    assert contents(out) == before
    assert (answer["output"], answer["kept_files"]) == (seen, ["out/state"])


def test_a_file_too_large_to_copy_is_not_opened_for_writing(out, python):
    os.truncate(out / "state", 300 * MIB)
    answer = python("open('out/state').close(); open('out/state', 'r+').write('x')", status=1)
    assert answer["fits"] is None and "out/state for writing" in answer["reason"]
    with (out / "state").open() as file:
        assert file.read(3) == "the"


def test_a_log_too_large_to_copy_does_not_grow(out, python):
    os.truncate(out / "state", 300 * MIB)
    assert python("open('out/state', 'a').write('x')")["kept_files"] == ["out/state"]
    assert (out / "state").stat().st_size == 300 * MIB


def test_no_half_made_checkpoint_is_left_to_resume_from(out, python):
    before = contents(out)
    python(
        "os.makedirs('out/run/weights'); os.mkdir('out/checkpoint-600')\n"
        "open('out/checkpoint-600/tokenizer.json', 'w').write('{}')\n"
        "open('out/checkpoint-600/model.safetensors', 'w')"
    )
    assert contents(out) == before


def test_the_jobs_own_files_are_its_own(vrampool, out, python):
    answer = python(
        "os.makedirs('work/deep'); open('work/deep/a', 'w').write('x'); shutil.rmtree('work')\n"
        "open('log.txt', 'w').write('1'); open('log.txt', 'w').write('2')\n"
        "open('out/events.out.tfevents.1.host', 'xb').write(b'x')\n"
        "os.makedirs('.cache'); open('.cache/download.pt', 'w')"
    )
    assert answer["written_files"] == ["log.txt"]
    assert (vrampool.folder / "log.txt").read_text() == "2" and not answer["kept_files"]
    assert not (vrampool.folder / "work").exists() and not list(out.glob("events*"))


def test_results_that_a_real_run_would_reuse_are_removed(vrampool, out, fit):
    (out / "old.npy").write_text("real")
    script = 'echo data >tokens.npy; "$0" alloc=2; for name; do echo garbage >"$name"; done'
    names = ["latents.npy", "out/cache-1a2b.arrow"]
    answer = fit("sh", "-c", script, vrampool.workload, *names, "out/old.npy")
    assert (answer["removed_files"], answer["written_files"]) == (names, ["tokens.npy"])
    assert not any((vrampool.folder / name).exists() for name in names)
    assert (out / "old.npy").read_text() == "real"


def test_a_database_stays_whole(vrampool, python):
    use = "db = sqlite3.connect('study.db'); db.execute('create table t{}(x)'); db.commit()\n"
    for run in range(2):
        answer = python(
            use.format(run) + "print(*db.execute('select count(*) from sqlite_master'))"
        )
        assert answer["output"] == f"({run + 1},)\n"


def test_trackers_are_off_and_uploads_end_the_job(vrampool, python):
    modules = {
        "wandb.py": "def init(mode): print(mode)",
        "botocore/__init__.py": "",
        "botocore/client.py": "class BaseClient:\n def _make_api_call(self, name, _): print(name)",
    }
    (vrampool.folder / "botocore").mkdir()
    for name, source in modules.items():
        (vrampool.folder / name).write_text(source)
    answer = python(
        "import wandb, botocore.client\n"
        "print(os.environ['WANDB_MODE'], os.environ['MLFLOW_TRACKING_URI'][:7])\n"
        "wandb.init(mode='online')\n"
        "call = botocore.client.BaseClient()._make_api_call\n"
        "call('GetObject', {}); call('PutObject', {})",
        WANDB_MODE="online",
        MLFLOW_TRACKING_URI="elsewhere",
    )
    assert answer["output"].split() == ["disabled", "sqlite:", "disabled", "GetObject"]
    assert "S3's PutObject" in answer["reason"]


@pytest.fixture
def mocks(vrampool):
    """Launchers that only leave a mark. Jobs have no other folder on PATH, so none is real."""
    folder = vrampool.folder / "mocks"
    folder.mkdir()
    for name in ("ssh", "pdsh", "srun", "sbatch", "mpirun", "ray", "docker"):
        (folder / name).write_text("#!/bin/sh\necho LAUNCHED\n")
        (folder / name).chmod(0o755)
    return folder


@pytest.mark.parametrize(
    ("name", "job"),
    [
        ("srun", ["srun", "python", "train.py"]),
        ("sbatch", ["/bin/sh", "-c", "sbatch job.sh; echo WENT ON"]),
        ("mpirun", ["/usr/bin/env", "-i", "mocks/mpirun"]),
        ("ray", ["/usr/bin/env", "ray"]),
        ("pdsh", [sys.executable, "-c", "import subprocess; subprocess.run('pdsh')"]),
        ("ssh", [sys.executable, "-c", "import os; os.posix_spawnp('ssh', ['ssh'], {})"]),
        ("docker", [sys.executable, "-c", "import os; os.system('docker')"]),
    ],
)
def test_a_launcher_that_would_start_the_real_job_is_refused(mocks, fit, name, job):
    answer = fit(*job, status=1, PATH=mocks)
    assert answer["fits"] is None and f"tried to run {name}," in answer["reason"]
    assert answer["output"] == ""


def test_a_launcher_that_is_not_installed_ends_nothing(mocks, python):
    code = "try: subprocess.run('qsub')\nexcept FileNotFoundError: pass"
    assert python(code, PATH=mocks)["fits"]


@pytest.mark.parametrize(
    "start", ["LD_PRELOAD=libm.so.6", "LD_LIBRARY_PATH=/nowhere", "unset LD_PRELOAD;", "env -i"]
)
def test_a_script_that_sets_the_environment_afresh_stays_simulated(out, fit, start):
    before = contents(out)
    code = USE_GPU + "open('out/last.pt', 'w')"
    answer = fit("bash", "-c", f'{start} "$0" -c "$1"', sys.executable, code)
    assert contents(out) == before
    assert answer["peak_reserved_bytes"] == 4 * MIB and "tried to save" in answer["reason"]


@pytest.mark.pythons
@pytest.mark.parametrize("version", ["3.9", "3.14"])
def test_any_python_will_do(out, fit, version):
    (out.parent / "safetensors.py").write_text("def serialize_file(tensors, filename): print('!')")
    code = "import safetensors; safetensors.serialize_file({}, filename='out/state')"
    answer = fit(fetched(f"python-{version}") / "bin/python3", "-c", USE_GPU + code)
    assert answer["output"] == "" and "tried to save out/state, at <string>:" in answer["reason"]


def test_a_script_that_hides_the_card_is_told_what_to_add(fit):
    job = ["env", "CUDA_VISIBLE_DEVICES=2,3", sys.executable, "-c", USE_GPU]
    assert fit(*job, status=1)["caveats"][-1].endswith("Add --devices 4.")
    answer = fit("--devices=4", *job)
    assert (answer["fits"], answer["caveats"]) == (True, [])


def test_an_exception_is_named(python):
    answer = python("raise KeyError('labels')", status=1)
    assert answer["fits"] is None and "KeyError: 'labels'" in answer["reason"]


# The job's output is a pipe that all of its processes share, so it ends when the last one has.
LINGERING = """
import signal
for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
    signal.signal(number, lambda *_: print("HANDLER"))
atexit.register(print, "HANDLER")
subprocess.run("setsid sh -c 'trap \\"\\" TERM HUP; sleep 999 &'", shell=True)
print("ready")
time.sleep(999)
"""


def left_behind(vrampool):
    return [path for path in vrampool.folder.rglob("*") if not path.is_dir() or "run-" in path.name]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_an_interrupted_command_leaves_nothing(vrampool, number):
    with subprocess.Popen(
        [
            "env",
            "--default-signal",
            vrampool.path,
            "fit",
            sys.executable,
            "-c",
            USE_GPU + LINGERING,
        ],
        env=vrampool.sandbox.environment(**vrampool.variables(**vrampool.foreign())),
        cwd=vrampool.folder,
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as command:
        assert command.stdout.readline() == "ready\n"
        os.killpg(command.pid, number)
        assert command.communicate(timeout=TIMEOUT_S)[0] == ""
    assert command.returncode == -number and left_behind(vrampool) == []


def test_a_job_that_never_ends_is_unknown_and_leaves_nothing(vrampool, fit):
    answer = fit("--timeout=0.5s", sys.executable, "-c", USE_GPU + LINGERING, status=1)
    assert answer["fits"] is None and "--timeout" in answer["reason"]
    assert "HANDLER" not in answer["output"] and left_behind(vrampool) == []


def test_run_warns_of_garbage(vrampool):
    assert "will hold garbage" in vrampool("run", "--simulate", "--", vrampool.workload).stderr
