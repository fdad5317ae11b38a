"""gpu-check, as far as it runs without a GPU: it passes on the simulator, and notices sabotage."""

import gzip
import json
import os
import re
import shlex
import signal
import subprocess
import time
from pathlib import Path

import pytest
from gpu_check.clients import JOBS
from gpu_check.layout import find_layout
from gpu_check.questions import QUESTIONS, beside_the_simulator
from gpu_check.runner import Card, Runner
from gpu_check.summary import Summary
from gpu_check.training import card_for_fit

from harness import MIB, ROOT, TIMEOUT_S, fetched, output_of

SCRIPT = ROOT / "scripts/gpu-check"
UNHURRIED = ["--time=3000", f"--timeout={TIMEOUT_S}"]
CASE = "blocks_are_aligned"


class Check:
    def __init__(self, build, sandbox):
        self.build, self.sandbox, self.folder = build, sandbox, build.root
        self.summary = sandbox.folder / "gpu-check.txt"

    def argv(self, *arguments):
        return [SCRIPT, "--build", self.folder, *UNHURRIED, *arguments]

    def __call__(self, *arguments, status=0, **env):
        """With --simulate, unless `simulate` makes the simulator the machine's own driver."""
        env = {"preload": False, "simulate": False} | env
        flags = [] if env["simulate"] else ["--simulate"]
        return self.sandbox.run(*self.argv(*flags, *arguments), status=status, **env).stdout

    def replace_library(self, *libraries):
        """Makes a build whose command names these as its library."""
        self.folder = self.sandbox.folder / "another build"
        command = self.folder / "src/cli/vrampool"
        command.parent.mkdir(parents=True)
        os.symlink(self.build.root / "tests", self.folder / "tests")
        listed = shlex.quote(":".join(map(str, libraries)))
        real = shlex.quote(str(self.build.command))
        command.write_text(
            f'#!/bin/sh\n[ "$1" != --library ] || exec echo {listed}\nexec {real} "$@"'
        )
        command.chmod(0o700)

    def sabotage(self):
        self.replace_library(self.build.program("gpu/libsaboteur.so"), self.build.library)

    def details(self):
        with gzip.open(self.sandbox.folder / "gpu-check-details.jsonl.gz") as file:
            return [json.loads(line) for line in file]


@pytest.fixture
def check(build, sandbox):
    if build.sanitized:
        pytest.skip("a GPU is checked with a plain build")
    return Check(build, sandbox)


def failures(summary):
    return re.findall(r"^FAILED +(.*)", summary.partition("## result")[2], re.M)


def test_it_passes_on_the_simulator(check):
    summary = check(
        CASE,
        "sticky_error_found_by_a_wait",
        "--only=figures,controls,speed",
        "--only=conformance,settings",
    )
    assert check.summary.read_text() == summary
    assert "This GPU is SIMULATED" in summary and "Not finished" not in summary
    for passed in (
        r"The cache pool served 29\d of a loop's 300",
        r"With a block of 512 MiB: .* NVML's figure changed by 512.0 MiB",
        r"With a context: .* 72.0 MiB untracked; NVML counts",
        r"Copies h2d: .* at 50.0 GB/s",
        r"Kernels that spin for 320.0 ms",
        r"At that limit, NVML counts 1,024.0 MiB more",
        r"It holds 259.0 MiB, and NVML counts .* less",
        rf"{CASE}: the same both ways",
        r"vmm deferred: 1 of 1 cases",
    ):
        assert re.search(rf"^ok +{passed}", summary, re.M), passed
    assert len(re.findall(r"^ +4,096( +[\d.,]+){5}$", summary, re.M)) == 3
    assert "skipped sticky_error_found_by_a_wait makes the GPU fault on purpose" in summary
    runs = check.details()
    assert not any("sticky_error_found_by_a_wait" in run["program"] for run in runs)
    assert any(record["type"] == "summary" for run in runs for record in run["log"])


def test_faults_can_be_asked_for(check):
    summary = check("--faults", "--only=conformance", "sticky_error_found_by_a_wait")
    assert "ok      sticky_error_found_by_a_wait: the same both ways" in summary


def test_answers_stand_beside_the_simulators(check):
    """The machine's driver is a simulator that differs from ours: its kernels take no room."""
    summary = check("--only=questions", simulate=True, VPSIM_MODEL="4G")
    assert sorted({question.text[0] for question in QUESTIONS}) == list("123467")
    for question in QUESTIONS:
        assert f"{question.text}\nThe pool assumes: " in summary
        assert all(
            re.search(rf"^(note|skipped) +{case}\b", summary, re.M) for case in question.cases
        )
    assert re.search(
        r"^ +! on a full card: CUDA_SUCCESS.*ran: yes\n"
        r" +simulator: on a full card: CUDA_ERROR_OUT_OF_MEMORY.*ran: no\n",
        summary,
        re.M,
    )
    assert "launch_that_loads_its_code" in summary.partition("differs from the simulator in")[2]
    assert "free_waits_for_every_stream: the simulator agrees" in summary
    assert "skipped free_waits_for_peers_alone needs more devices" in summary


def test_missing_and_extra_lines_are_shown():
    assert list(beside_the_simulator("a\nb\nc\n", "a\nc\nd\n")) == [
        "  a",
        "! b",
        "  c",
        "    simulator: d",
    ]


@pytest.mark.parametrize(
    ("machine", "wanted"),
    [
        ({"VPSIM_PID_OFFSET": 1000, "VPSIM_MODEL": "t4"}, "NVML's figure changed by 512.0 MiB"),
        (
            {"VPSIM_NVML": "off", "VPSIM_DRIVER_VERSION": 12000},
            "the driver is older than CUDA 12.5",
        ),
    ],
    ids=["a container", "an old driver without NVML"],
)
def test_other_machines_pass(check, machine, wanted):
    assert wanted in check("--only=figures", simulate=True, **machine)


def test_a_card_that_others_use_is_not_filled(check, build, sandbox):
    argv = [build.program("gpu/probes"), "stay_busy"]
    env = sandbox.environment(preload=False, VPSIM_CONTEXT_BYTES="64M")
    with subprocess.Popen(argv, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        summary = check("--only=conformance", CASE, "room_for_a_block", simulate=True)
    assert "skipped room_for_a_block would fill the card, and other processes use it" in summary
    assert f"{CASE}: the same both ways" in summary


def test_a_library_that_does_nothing_fails(check, build):
    check.replace_library(build.program("gpu/libbacktrace.so"))
    failed = failures(check("--only=figures,conformance", CASE, simulate=True, status=1))
    assert "churn_and_read_back: the preload wrote no summary" in failed
    assert f"{CASE}: the preload saw nothing" in failed


def test_a_pool_that_never_hits_fails(check):
    check.sabotage()
    failed = failures(check("--only=figures", simulate=True, status=1, SABOTAGE="trim"))
    assert failed[0].startswith("The cache pool served 0 of a loop's 300")


def test_each_wrong_gauge_fails(check):
    check.sabotage()
    fields = "live_bytes,mapped_bytes,pinned_host_bytes,peak_owned_bytes,gb_s,total_duration_s"
    summary = check("--only=figures", simulate=True, status=1, SABOTAGE=fields)
    for gauge in ("live", "mapped", "pinned_host"):
        assert re.search(rf"^ +{gauge}_bytes is [\d,]+, and should be", summary, re.M)
    assert "owned_bytes is" not in summary and "The samples' highest owned was" in summary
    failed = "\n".join(failures(summary))
    assert all(start in failed for start in ("Copies h2d", "Copies d2d", "Kernels that spin"))


def test_gauges_that_nvml_contradicts_fail(check):
    check.sabotage()
    env = {"SABOTAGE": "owned_bytes", "VPSIM_CONTEXT_BYTES": "64M"}
    summary = check("--only=figures", simulate=True, status=1, **env)
    assert "owned_bytes and NVML's figure did not change alike" in summary
    assert any("untracked; NVML counts" in line for line in failures(summary))


def test_a_preload_that_changes_the_program_fails(check):
    check.sabotage()
    summary = check(
        "--only=conformance", "mistakes_are_refused", simulate=True, status=1, SABOTAGE="lie"
    )
    assert "FAILED  mistakes_are_refused: the result differs" in summary
    assert "+ cuMemFree(freed): CUDA_SUCCESS" in summary


def test_a_hung_case_is_ended_and_named(check):
    check.sabotage()
    cases = [CASE, "a_handle_is_made_beside_a_running_kernel"]
    flags = ["--only=conformance", "--timeout=4"]
    summary = check(*flags, *cases, simulate=True, status=1, SABOTAGE="hang")
    assert f"FAILED  {CASE}: with the preload it hung, and was ended after" in summary
    assert re.search(r"libsaboteur.so\(cuMemFree_v2", summary), "its stack"


def test_the_run_ends_when_its_time_is_up(check):
    check.sabotage()
    summary = check("--only=conformance", "--time=5", CASE, simulate=True, SABOTAGE="hang")
    assert "skipped The rest of conformance: its time" in summary
    assert "Not finished; to run them: --only conformance" in summary


def test_an_interrupted_run_keeps_its_results_and_leaves_nothing(check, sandbox):
    check.sabotage()
    scratch = sandbox.folder / "tmp"
    scratch.mkdir()
    env = sandbox.environment(preload=False, SABOTAGE="hang", TMPDIR=scratch)
    with subprocess.Popen(check.argv("--only=figures"), env=env, cwd=sandbox.folder) as run:
        deadline = time.monotonic() + TIMEOUT_S
        while not list(scratch.glob("gpu-check-*/*/vrampool-logs/*.jsonl")):
            assert time.monotonic() < deadline and run.poll() is None
            time.sleep(0.05)
        assert "Simulated NVIDIA" in check.summary.read_text()
        children = Path(f"/proc/{run.pid}/task/{run.pid}/children").read_text().split()
        run.send_signal(signal.SIGTERM)
    assert run.returncode == 130 and "The run was interrupted" in check.summary.read_text()
    assert children and not any(Path(f"/proc/{pid}/exe").exists() for pid in children)
    assert not list(scratch.glob("gpu-check-*"))


def test_no_gpu_is_a_failure_with_its_cause(check):
    summary = check(simulate=True, status=1, VPSIM_FAIL="cuInit:0:9:CUDA_ERROR_NO_DEVICE")
    assert "No usable GPU" in summary and "CUDA_ERROR_NO_DEVICE" in summary


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["nonsense"], "no case nonsense"),
        (["--only", "figures,nonsense"], "no section nonsense"),
        (["--time", "0"], "invalid seconds value"),
        (["--build", "absent"], "holds no build"),
    ],
)
def test_wrong_usage(check, sandbox, arguments, complaint):
    assert complaint in sandbox.run(*check.argv(*arguments), status=2, preload=False).stderr


@pytest.mark.parametrize(
    ("name", "total_mib", "card"),
    [
        ("NVIDIA H100 80GB HBM3", 81079, "h100-80gb"),
        ("NVIDIA H200", 143156, "h200"),
        ("NVIDIA A100-SXM4-40GB", 40442, "a100-40gb"),
        ("Tesla V100-SXM2-32GB", 32494, "v100-32gb"),
        ("NVIDIA GeForce RTX 4090", 24081, "rtx4090"),
        ("NVIDIA H100 80GB HBM3 MIG 1g.10gb", 9984, None),
        ("NVIDIA RTX A6000", 48669, None),
    ],
)
def test_fit_is_asked_about_the_machines_own_card(check, build, tmp_path, name, total_mib, card):
    options = {
        "simulate": False,
        "python": "",
        "timeout_s": TIMEOUT_S,
        "faults": False,
        "cases": [],
    }
    runner = Runner(find_layout(build.root), Summary(check.summary), tmp_path, **options)
    runner.card = Card(name, {"total_bytes": total_mib * MIB})
    assert card_for_fit(runner) == (card or str(total_mib * MIB), bool(card))


@pytest.mark.frameworks
def test_pytorch_both_ways(check):
    summary = check("--python", fetched("torch-cu12") / "bin/python", "pytorch")
    assert "ok      pytorch: the same both ways" in summary and " raised " not in summary
    assert re.search(r"^ok +pytorch: the log has \d+ bytes in tensors", summary, re.M)
    assert "ok      pytorch: for its one error, the report has ['too_large']" in summary


@pytest.mark.frameworks
def test_fit_against_a_training_job(check):
    summary = check("--python", fetched("torch-cu12") / "bin/python", "--only=training")
    assert re.search(r"A training step of a GPT .*: [-+][\d.]+%", summary)
    assert len(re.findall(r"^ok +fit's peak_\w+ is .*: \+0.00%", summary, re.M)) == 2


@pytest.mark.frameworks
@pytest.mark.parametrize("architecture", ["sm_70", "sm_75", "sm_90", "sm_120"])
def test_nvidias_assembler_takes_the_kernels(build, sandbox, architecture):
    (ptxas,) = fetched("torch-cu12").glob("lib/*/site-packages/triton/backends/nvidia/bin/ptxas")
    sandbox.run(build.program("gpu/print_ptx"), preload=False)
    said = {
        path.stem: sandbox.run(ptxas, "-v", "-arch", architecture, path, preload=False).stderr
        for path in sandbox.folder.glob("*.ptx")
    }
    assert len(said) == 4
    # These two must need memory at their launch, whatever the optimizer does.
    assert "3072 bytes stack frame" in said["deep_stack"]
    assert "67108864 bytes gmem" in said["large_module"]


@pytest.mark.jax
def test_the_jax_client_runs_on_the_cpu():
    script, *parts = JOBS["jax"].arguments.split()
    python = ["env", "CLIENTS_ON_THE_CPU=1", "JAX_PLATFORMS=cpu", fetched("jax") / "bin/python"]
    printed = output_of(*python, ROOT / "tests/gpu/clients" / script, *parts)
    assert len(set(re.findall(r" bytes, ([0-9a-f]{16})$", printed, re.M))) == 4
