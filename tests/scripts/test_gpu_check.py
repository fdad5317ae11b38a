"""scripts/gpu-check, as far as it runs without a GPU."""

import os
import re
import shutil

import pytest
from gpu_check.conformance import QUESTIONS, simulated_outputs

from harness import ROOT

SCRIPT = ROOT / "scripts/gpu-check"


@pytest.fixture
def check(build, sandbox):
    if build.sanitized:
        pytest.skip("a GPU is checked with a plain build")

    def run(*arguments, folder=build.root, status=0):
        plain = {"preload": False, "simulate": False, "CUDA_VISIBLE_DEVICES": "0,1"}
        return sandbox.run(SCRIPT, "--build", folder, *arguments, status=status, **plain)

    return run


def test_everything_matches_on_the_simulator(check, sandbox):
    summary = check("--simulate", "--output", "summary.txt").stdout
    count = len(simulated_outputs())
    assert f"{count} of {count} cases match" in summary
    assert "(+)\nnowhere\n" in summary
    assert "simulated" in summary.splitlines()[0]
    assert all(
        f"{question}\n  {cases[0]}\n    " in summary for question, cases in QUESTIONS.items()
    )
    assert re.search(r"^ +4096( +[\d.]+){5}$", summary, re.M)
    assert (sandbox.folder / "summary.txt").read_text() == summary


@pytest.mark.parametrize(
    ("library", "complaint"),
    [("libby_next.so", "the output differs"), ("libbystander1.so", "ended with status")],
)
def test_a_preload_that_changes_the_program_fails(build, check, sandbox, library, complaint):
    other = sandbox.folder / "other build"
    (other / "src/preload").mkdir(parents=True)
    os.symlink(build.root / "tests", other / "tests")
    os.symlink(build.simulator, other / "src/sim")
    shutil.copy(build.program(f"preload/{library}"), other / "src/preload/libvrampool.so")
    summary = check("--simulate", "blocks_are_aligned", folder=other, status=1).stdout
    assert f"FAILED blocks_are_aligned, defaults: {complaint}" in summary
    assert "0 of 1 cases match" in summary


@pytest.mark.parametrize(("loss", "status"), [("0x1.8p+0", 0), ("$LD_PRELOAD", 1)])
def test_losses_are_compared(build, check, sandbox, loss, status):
    python = sandbox.folder / "python"
    program = build.program("conformance/conformance")
    python.write_text(f"#!/bin/sh\n'{program}' blocks_are_aligned >/dev/null && echo loss {loss}\n")
    python.chmod(0o700)
    summary = check("--simulate", "--python", python, "blocks_are_aligned", status=status).stdout
    verdict = "FAILED training, defaults: the output differs" if status else "training: identical"
    assert verdict in summary


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [(["nonsense"], "no case nonsense"), (["--build", "absent"], "holds no build")],
)
def test_wrong_usage(check, arguments, complaint):
    assert complaint in check(*arguments, status=2).stderr
