"""How the simulator's shim gets into a Python, and what it says. PyTorch is not needed here."""

import json
import sys

import pytest

from harness import fetched

OTHER_PYTHONS = [pytest.param(f"python-3.{n}", marks=pytest.mark.pythons) for n in range(9, 15)]


def simulate(sandbox, *argv, **options):
    command = [sandbox.build.command, "run", "--simulate", "--verbosity=quiet", "--"]
    return sandbox.run(*command, *argv, preload=False, simulate=False, **options)


def write(sandbox, name, text):
    path = sandbox.folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


@pytest.mark.parametrize("version", [None, *OTHER_PYTHONS])
def test_the_users_own_sitecustomize_runs_and_the_path_is_theirs(sandbox, version):
    python = fetched(version) / "bin/python" if version else sys.executable
    write(sandbox, "mine/sitecustomize.py", "print('mine')\nmarker = 1\n")
    program = "import sitecustomize, sys; print(sitecustomize.marker, sys.path, *sys.modules)"
    options = {"PYTHONPATH": sandbox.folder / "mine"}
    bare = sandbox.run(python, "-c", program, preload=False, **options).stdout.split()
    ours = simulate(sandbox, python, "-c", program, **options).stdout.split()
    assert ours[:2] == ["mine", "1"]
    added = {word.partition(".")[0] for word in set(ours) ^ set(bare)}
    assert added - {"__future__"} == {"vrampool_sim"}
    assert simulate(sandbox, python, "-c", "import vrampool_sim.notes").stdout == ""


def test_a_script_that_sets_the_path_afresh_keeps_the_shim(sandbox):
    program = "import sys; print('vrampool_sim' in sys.modules)"
    script = 'PYTHONPATH=. "$0" -c "$1"; LD_PRELOAD= "$0" -c "$1"'
    assert simulate(sandbox, "sh", "-c", script, sys.executable, program).stdout == "True\nFalse\n"


def test_a_callback_waits_until_the_module_has_run(sandbox):
    write(sandbox, "late.py", "print('ran')\n")
    program = """import importlib.util, vrampool_sim
vrampool_sim.after_import("late", lambda: print("first"))
importlib.util.find_spec("late")
import late
vrampool_sim.after_import("late", lambda: print("second"))"""
    assert simulate(sandbox, sys.executable, "-c", program).stdout == "ran\nfirst\nsecond\n"


NOTES = """import atexit, sys
from vrampool_sim import notes
for _ in range(3):
    notes.caveat("A guess\\x1b.")
notes.record("step", number=1)
atexit.register(print, "handler")
notes.refuse("No.")
"""


def test_notes_are_said_once_with_the_users_line(sandbox):
    script = write(sandbox, "train.py", NOTES)
    done = simulate(sandbox, sys.executable, script, status=1)
    assert done.stdout == ""
    assert done.stderr.splitlines()[-2:] == [
        f"vrampool: caveat: {script}:4: A guess\\x1b.",
        f"vrampool: cannot simulate this job: {script}:7: No.",
    ]
    assert done.stderr.count("A guess") == 1


def test_notes_go_to_a_file_with_their_counts(sandbox):
    script, file = write(sandbox, "train.py", NOTES), sandbox.folder / "notes"
    done = simulate(sandbox, sys.executable, script, status=1, VPSIM_NOTES=file)
    assert "guess" not in done.stderr
    lines = [json.loads(line) for line in file.read_text().splitlines()]
    assert len({line.pop("pid") for line in lines}) == 1
    assert lines[-3:] == [
        {"type": "step", "number": 1},
        {"type": "caveat", "message": "A guess\x1b.", "where": f"{script}:4", "count": 3},
        {"type": "refusal", "message": "No.", "where": f"{script}:7"},
    ]


CLUSTER_MOCKS = {
    "ray/__init__.py": "from ray._private.worker import init",
    "ray/_private/worker.py": "def init(address=None, *, num_cpus=None): print(address)",
    "ray/dashboard/modules/job/sdk.py": "class JobSubmissionClient: pass",
    "deepspeed/launcher/multinode_runner.py": "class MultiNodeRunner: pass\n"
    "class PDSHRunner(MultiNodeRunner): pass",
}


@pytest.mark.parametrize(
    "code",
    [
        "ray.init('auto')",
        "os.environ['RAY_ADDRESS'] = 'auto'; ray.init()",
        "from ray.dashboard.modules.job.sdk import *; JobSubmissionClient()",
        "from deepspeed.launcher.multinode_runner import *; PDSHRunner()",
    ],
)
def test_no_cluster_gets_the_job(sandbox, code):
    for name, text in CLUSTER_MOCKS.items():
        write(sandbox, name, text)
    program = f"import os, ray; ray.init(num_cpus=1); {code}; print('went on')"
    done = simulate(sandbox, sys.executable, "-c", program, status=1)
    assert done.stdout == "local\n" and "cannot simulate this job" in done.stderr
