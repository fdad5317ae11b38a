"""scripts/bench, on our side of each row. No time is checked."""

import re
import sys

import pytest
from benchmark.figures import Figure, mean_with_error

from harness import ROOT


def bench(sandbox, *flags, **options):
    return sandbox.run(
        *[sys.executable, "-m", "benchmark", "--build", sandbox.build.root, *flags],
        preload=False,
        simulate=False,
        PYTHONPATH=ROOT / "scripts",
        XDG_CACHE_HOME=sandbox.folder / "cache",
        **options,
    )


def test_the_rows_run_without_peers(sandbox):
    if sandbox.build.sanitized:
        pytest.skip("a sanitizer's runtime would have to be preloaded, and is not worth timing")
    output = bench(sandbox, "--quick", "--peers=none").stdout
    assert not (sandbox.folder / "cache").exists()
    titles = re.findall(r"^## (\w+):", output, re.M)
    assert titles == ["warm", "stacks", "default", "live", "threads", "launch", "torch", "report"]
    assert re.search(r"ring, cache +[\d,.]+ ns .* calls +[\d.]+ misses", output)
    assert "16 native and 0 Python frames" in output
    assert "45 native and 30 Python frames" in output
    assert re.search(r"allocations from \d,\d{3} stacks", output)
    assert re.search(r"a week's samples +[\d.]+ s$", output, re.M)
    assert re.search(r"processes, --json +[\d.]+ x the text's memory", output)
    assert re.search(r"cache, 2 contexts +[\d.]+ instructions and \S+ locks added$", output, re.M)


def test_an_unknown_row_is_refused(sandbox):
    assert "choose among warm," in bench(sandbox, "--rows=wram", status=2).stderr


def test_a_users_trace_replaces_the_repositorys(sandbox):
    if sandbox.build.sanitized:
        pytest.skip("a sanitizer's runtime would have to be preloaded, and is not worth timing")
    flags = ["--quick", "--peers=none", "--rows=warm", "--traces", "mine.csv"]
    assert "'mine.csv' is not a file" in bench(sandbox, *flags, status=2).stderr
    (sandbox.folder / "mine.csv").write_text("op,id,bytes\nalloc,1,4096\nfree,1,4096\n")
    labels = re.findall(r"(\S+), cache ", bench(sandbox, *flags).stdout)
    assert labels == ["ring", "mine.csv"]
    assert "the same name" in bench(sandbox, *flags, "./mine.csv", status=2).stderr


def test_one_slow_round_does_not_move_a_figure():
    figure = Figure([{"ns": ns} for ns in (99, 100, 100, 101, 5000)])
    assert (figure["ns"], figure.spread("ns")) == (100, 0.01)


def test_the_error_is_half_the_confidence_interval():
    mean, error = mean_with_error([1, 2, 3, 4, 5])
    assert (mean, error) == (3, pytest.approx(1.96, abs=0.03))
