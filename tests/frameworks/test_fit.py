"""`vrampool fit` on PyTorch: against figures from real GPUs, and on jobs that try to save."""

import json
import os
import re
import subprocess

import pytest

from harness import GIB, MIB, ROOT, fetched

pytestmark = pytest.mark.frameworks

CASES = ROOT / "tests/frameworks/fit_cases.py"
LADDER = ROOT / "tests/frameworks/gpt_ladder.py"
both_versions = pytest.mark.parametrize("major", [12, 13], ids="cu{}".format)

# GiB reserved on an A100 at each stage of gpt_ladder.py, as its source publishes them.
PUBLISHED = {0: 26.2617, 1: 26.2422, 3: 26.2422, 5: 13.7871, 6: 11.5645, 7: 5.9004}
PUBLISHED |= {8: 6.1875, 9: 5.8906, 10: 22.5078}
on_request = pytest.mark.skipif(
    not os.environ.get("ALL_PUBLISHED_ROWS"), reason="compiles for a minute; ALL_PUBLISHED_ROWS=1"
)


@pytest.fixture
def fit(sandbox):
    def run(flags, *job, major=12, status=0):
        python = fetched(f"torch-cu{major}") / "bin/python"
        settings = {"TORCHINDUCTOR_COMPILE_THREADS": 1, "HF_HUB_OFFLINE": 1, "USE_HUB_KERNELS": 0}
        # The command's own timeout ends a hang. The harness's is too short for a compilation.
        done = subprocess.run(
            [sandbox.build.command, "fit", "--json", *flags.split(), python, *map(str, job)],
            env=sandbox.environment(preload=False, simulate=False, **settings),
            cwd=sandbox.folder,
            capture_output=True,
            text=True,
            check=False,
        )
        assert status in (None, done.returncode), done.stdout + done.stderr
        return json.loads(done.stdout) | {"output": done.stderr}

    return run


@pytest.mark.parametrize(
    ("stages", "tolerance"),
    [
        pytest.param([0, 1, 3, 5, 6, 7], 0.01, id="eager"),
        pytest.param([10], 0.01, id="compiled"),
        pytest.param([9], 0.01, id="compiled, small batch", marks=on_request),
        pytest.param([8], 0.04, id="compiled, odd vocabulary", marks=on_request),
    ],
)
def test_published_figures_of_an_a100(fit, stages, tolerance):
    answer = fit("--card=a100 --steps=5", LADDER, *stages)
    ours = re.findall(r"^(\d+) (\d+)$", answer["output"], re.M)
    published = {stage: PUBLISHED[stage] * GIB for stage in stages}
    assert {int(n): int(size) for n, size in ours} == pytest.approx(published, rel=tolerance)
    assert answer["peak_reserved_bytes"] == pytest.approx(max(published.values()), rel=tolerance)
    assert any("odd sizes" in caveat for caveat in answer["caveats"]) == (8 in stages)


@both_versions
def test_trainer_with_lora_is_measured_and_its_checkpoints_stay(sandbox, fit, major):
    real = [sandbox.folder / f"out/checkpoint-{n}/adapter_model.safetensors" for n in (1, 2)]
    for path in real:
        path.parent.mkdir(parents=True)
        path.write_text("real")
    answer = fit("--card=l4", CASES, "lora", major=major)
    truth = json.loads((sandbox.folder / "truth.json").read_text())
    assert (answer["fits"], answer["steps"], answer["caveats"]) == (True, 2, [])
    assert re.search(r"_save_checkpoint\(\), at .*fit_cases.py:\d+", answer["reason"])
    for name in ("peak_tensor_bytes", "peak_reserved_bytes"):
        assert answer[name] == truth[name]
    for name in ("parameter", "optimizer"):
        assert answer["categories"][name] == pytest.approx(truth[name], rel=0.01)
    assert sum(answer["categories"].values()) == answer["peak_tensor_bytes"]
    files = sorted(path for path in (sandbox.folder / "out").rglob("*") if path.is_file())
    assert files == real and {path.read_text() for path in real} == {"real"}


def test_15_gib_do_not_fit_a_t4(fit):
    answer = fit("--card=t4", CASES, "fifteen_gib", status=1)
    assert (answer["fits"], answer["fits_with_expandable_segments"]) == (False, False)
    assert answer["peak_tensor_bytes"] == 15 * GIB
    cards = {card["name"]: card["fits"] for card in answer["cards"]}
    assert (cards["t4"], cards["v100-32gb"], cards["h100"]) == (False, True, True)


def test_a_v100_gets_a_cudnn_that_runs_on_it(fit):
    assert fit("--card=v100", CASES, "recurrent")["fits"]


def test_expandable_segments_are_tried(fit):
    answer = fit("--card=8G", CASES, "fragmented", status=1)
    assert (answer["fits"], answer["fits_with_expandable_segments"]) == (False, True)
    assert (answer["peak_tensor_bytes"], answer["peak_reserved_bytes"]) == (
        6 * GIB + 64 * MIB,
        11 * GIB,
    )


def test_a_job_that_ends_before_its_first_step_is_unknown(fit):
    answer = fit("", CASES, "no_step", status=1)
    assert answer["fits"] is None and "without taking a step" in answer["reason"]


def test_batches_of_different_shapes_get_a_caveat(fit):
    (caveat,) = fit("", CASES, "uneven")["caveats"]
    assert re.search(r"fit_cases.py:\d+: The batches differ .* 1 x 9 x 8\.", caveat)


def test_the_largest_batch(fit):
    answer = fit("--card=t4 --largest=BATCH=1..256", CASES, "train", "{BATCH}")
    tried = {run["value"]: run["fits"] for run in answer["runs"]}
    assert (tried[answer["largest"]], tried[answer["largest"] + 1]) == (True, False)
    assert len(tried) <= 5, "bisection takes 8"
    assert answer["steps"] == 3 and "HANDLER" not in answer["output"]
    assert any("grew by 2.00 MiB" in caveat for caveat in answer["caveats"])


@both_versions
def test_where_jobs_are_ended(sandbox, fit, major):
    real = [sandbox.folder / "out" / name for name in ("real", "real.pt")]
    real[0].parent.mkdir()
    for path in real:
        path.write_text("real")
    fit("", CASES, "endings", major=major, status=None)
    output = (sandbox.folder / "cases.txt").read_text()
    cases = {name: rest.split() for name, rest in re.findall(r"^CASE (\w+) (.*)", output, re.M)}
    rounds = {name: len(cases.pop(name)) for name in ("subclass", "scaled", "compiled", "in_turn")}
    assert rounds == {"subclass": 3, "scaled": 3, "compiled": 3, "in_turn": 6}, output
    assert (len(cases.pop("idle")), cases.pop("to_memory")) == (30, ["returned"])
    assert len(cases) == 6 and not any(cases.values()), output
    assert sorted(real[0].parent.iterdir()) == real
    assert {path.read_text() for path in real} == {"real"}
    assert (sandbox.folder / "data_set_cache.pt").exists()


def test_safetensors_is_stopped_in_a_python_without_the_shim(sandbox, fit):
    (sandbox.folder / "real").write_text("real")
    save = "import numpy, safetensors.numpy as s; s.save_file({'a': numpy.ones(3)}, 'real')"
    script = (
        f"import subprocess, sys; subprocess.run(['{sandbox.build.program('cli/workload')}', "
        f"'alloc=2']); subprocess.run([sys.executable, '-I', '-c', {save!r}])"
    )
    assert "tried to save" in fit("", "-c", script)["reason"]
    assert [path.read_text() for path in sandbox.folder.iterdir()] == ["real"]
