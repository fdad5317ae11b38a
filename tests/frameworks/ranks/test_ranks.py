"""Distributed jobs as rank 0 of many, with every network socket refused."""

import json
import re
import subprocess
import sys

import pytest

from harness import GIB, ROOT, fetched

pytestmark = pytest.mark.frameworks

HERE = ROOT / "tests/frameworks/ranks"
CASES, LLAMA, TRAINER = (HERE / f"{n}.py" for n in ("rank_cases", "llama_fsdp", "trainer_ranks"))
TORCHRUN = ["-m", "torch.distributed.run"]
ACCELERATE = ["-m", "accelerate.commands.launch"]
SOCKET = "a network socket was asked for"
both_versions = pytest.mark.parametrize("major", [12, 13], ids="cu{}".format)


@pytest.fixture
def vrampool(build, sandbox):
    def run(flags, major, *job, status=0, **settings):
        python = fetched(f"torch-cu{major}") / "bin/python" if major else sys.executable
        environment = sandbox.environment(
            preload=False,
            simulate=False,
            LD_PRELOAD=build.program("sim/libno_network.so"),
            TMPDIR=sandbox.folder,
            HF_HOME=sandbox.folder,
            HF_HUB_OFFLINE=1,
            USE_HUB_KERNELS=0,
            TORCHINDUCTOR_COMPILE_THREADS=1,
            **settings,
        )
        argv = [build.command, *flags.split(), "--", python, *map(str, job)]
        # The harness's timeout is too short for a compilation.
        done = subprocess.run(
            argv, env=environment, cwd=sandbox.folder, capture_output=True, text=True,
            timeout=900, check=False,
        )  # fmt: skip
        assert done.returncode == status, done.stdout + done.stderr
        assert (SOCKET in done.stderr) == (not major)
        assert "is not simulated" not in done.stderr
        assert not list(sandbox.folder.glob("torchelastic_*"))
        return done

    return run


@pytest.fixture
def fit(vrampool):
    def run(flags, major, *job, status=0):
        done = vrampool(f"fit --json {flags}", major, *job, status=status)
        return json.loads(done.stdout) | {"output": done.stderr}

    return run


def facts_of(done):
    lines = [json.loads(line) for line in done.stdout.splitlines() if line.startswith("{")]
    return {name: value for line in lines for name, value in line.items()}


def test_a_socket_would_be_noticed(vrampool):
    vrampool("run --simulate", None, "-c", "import socket; socket.socket()", status=1)


@pytest.mark.parametrize(
    ("major", "flags", "start", "place"),
    [
        (12, "", [*TORCHRUN, "--nnodes=4", "--nproc-per-node=4", CASES, "eager"], [0, 0, 16, 4]),
        (13, "--ranks=16", [CASES, "nccl"], [0, 0, 16, 8]),
    ],
    ids=["cu12-torchrun", "cu13-python"],
)
def test_each_way_to_share_a_model(vrampool, sandbox, major, flags, start, place):
    debug = {"TORCH_DISTRIBUTED_DEBUG": "DETAIL", "TORCH_DIST_INIT_BARRIER": 1}
    ways = ["fsdp1", "fsdp2", "hybrid", "tensor_parallel", "two_dimensions", "ddp"]
    done = vrampool(
        f"run --simulate {flags}", major, *start, "place", "collectives", "objects", *ways, **debug
    )
    facts = facts_of(done)
    assert "simulating rank 0 of 16" in done.stderr and "caveat" not in done.stderr
    assert (facts["place"], facts["cards"], facts["size"]) == (place, place[-1], 16)
    assert sandbox.log().records[0]["rank"] == 0

    assert (facts["total"], facts["largest"], facts["of_pair"]) == ([48, -16], [3, -1], 3)
    assert (facts["slots"], facts["exchanged"], facts["piece"]) == ([7] * 16, [5] * 16, 9)
    objects = ["all"] * 16 + ["root"] * 16 + [0, "told"]
    assert facts["objects"] == facts["objects_on_gloo"] == objects
    assert (facts["count_on_gloo"], facts["gloo"]) == (16, "gloo")

    # Weights, gradients and Adam's two moments, each divided among the ranks that share them.
    shares = {"fsdp1": 16, "fsdp2": 16, "hybrid": 8, "tensor_parallel": 4, "two_dimensions": 16}
    for way, share in shares.items():
        assert facts[way] == pytest.approx(4 / share, rel=0.02), way
    # DDP adds its buckets, and PyTorch 2.10 may still hold those of the first step.
    assert round(facts["ddp"], 2) in ((5, 6) if major == 12 else (5,))


REFUSALS = {
    "pipeline": "uses pipeline parallelism",
    "receive": "point-to-point",
    "ring": "point-to-point",
    "uneven": "uneven all-to-all",
    "other_root": "broadcast of integers or objects",
    "other_root_on_gloo": "broadcast of integers or objects",
    "ddp_on_host": "DDP over gloo",
    "store": "waits for another rank",
    "rpc": "uses RPC",
    "own_size": "own world size of 2",
}


@both_versions
def test_what_one_rank_cannot_tell_is_refused_by_name(vrampool, major):
    done = vrampool(
        "run --simulate --ranks=4", major, CASES, "each", "size_from_other_root", *REFUSALS
    )
    assert facts_of(done)["statuses"] == [0] + [1] * len(REFUSALS)
    assert len(re.findall(r"caveat: .*rank_cases.py", done.stderr)) == 1
    refusals = re.findall(r"cannot simulate this job: .*rank_cases.py:\d+: (.*)", done.stderr)
    for refusal, cause in zip(refusals, REFUSALS.values(), strict=True):
        assert cause in refusal


def test_a_refused_job_has_no_verdict(fit):
    answer = fit("--ranks=2", 13, CASES, "nccl", "receive", status=1)
    assert answer["fits"] is None and "point-to-point" in answer["caveats"][0]


def test_spawn_starts_one_rank(vrampool, sandbox):
    facts = facts_of(vrampool("run --simulate --ranks=4", 13, CASES, "spawn"))
    assert (facts["size"], facts["started"]) == (4, [0])


@pytest.mark.parametrize(("major", "backend"), [(12, "nccl"), (13, "gloo")])
def test_ddp_gets_a_verdict(fit, major, backend):
    answer = fit("--card=a100 --ranks=1024", major, CASES, backend, "ddp_with_pauses")
    weights = answer["categories"]["parameter"]
    assert (answer["fits"], answer["ranks"], answer["steps"], answer["caveats"]) == (
        True,
        1024,
        3,
        [],
    )
    assert (answer["nccl_bytes"] > 0) == (backend == "nccl")
    # The pauses let 2.10 drop its first buckets at once. A faster job would keep them.
    assert answer["categories"]["communication"] == weights * (2 if major == 12 else 1)


@pytest.mark.parametrize(
    ("major", "start", "shards"),
    [
        (12, [*ACCELERATE, "--num_processes=8", TRAINER], 1),
        (13, [*ACCELERATE, "--multi_gpu", "--num_processes=8", TRAINER, "fsdp"], 8),
    ],
    ids=["cu12-ddp", "cu13-fsdp"],
)
def test_trainer_gets_a_verdict(fit, major, start, shards):
    answer = fit("--card=l4", major, *start)
    weights = int(re.search(r"^weights (\d+)", answer["output"], re.M)[1])
    assert (answer["fits"], answer["ranks"], answer["steps"]) == (True, 8, 3)
    assert "eval_loss" in answer["output"]
    assert answer["categories"]["optimizer"] == pytest.approx(2 * weights / shards, rel=0.01)


@pytest.mark.parametrize(
    ("major", "flags", "start", "shape", "ranks", "weights"),
    [
        (13, "", [*TORCHRUN, "--standalone", "--nproc-per-node=8"], "8b", 8, 8_030_261_248),
        (12, "--ranks=64", [], "70b", 64, 70_553_706_496),
    ],
    ids=["cu13-8b", "cu12-70b"],
)
def test_a_large_llama_gets_a_verdict_on_a_small_host(
    fit, major, flags, start, shape, ranks, weights
):
    answer = fit(f"--card=h100 {flags}", major, *start, LLAMA, shape, 1, 8192, 1000)
    assert (answer["fits"], answer["ranks"], answer["caveats"]) == (True, ranks, [])
    assert answer["categories"]["parameter"] == pytest.approx(4 * weights / ranks, rel=0.02)
    assert answer["categories"]["optimizer"] == pytest.approx(8 * weights / ranks, rel=0.02)
    host_bytes = re.findall(r"^active \S+ reserved \S+ host (\d+)$", answer["output"], re.M)
    assert int(host_bytes[-1]) < 1.5 * GIB


def test_published_figures_of_fsdp2_on_eight_h100s(fit):
    answer = fit("--card=h100 --ranks=8", 12, LLAMA, "7b", 8, 2048, 1000)
    assert answer["peak_tensor_bytes"] == pytest.approx(22.73 * GIB, rel=0.01)
    # The FSDP2 of that time took the inputs of its reduce-scatters, a block's and the root's, from
    # the cache of another stream. Today's reuses the main stream's.
    assert 0.92 < answer["peak_reserved_bytes"] / (31.02 * GIB) < 1.03


def test_published_figure_of_ddp_on_four_a100s(fit):
    answer = fit("--card=a100 --ranks=4 --steps=5", 12, HERE.parent / "gpt_ladder.py", 10)
    assert answer["ranks"] == 4
    assert answer["peak_reserved_bytes"] == pytest.approx(22.7969 * GIB, rel=0.03)
