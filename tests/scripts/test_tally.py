"""The total that scripts/test ends with never hides a failure."""

import json
import subprocess
import sys

import pytest

from harness import ROOT


def check_log(result, stdout):
    return json.dumps({"result": result, "stdout": stdout})


def junit(*bodies):
    return f"<testsuite>{''.join(f'<testcase>{body}</testcase>' for body in bodies)}</testsuite>"


PASSING = {"a.check": check_log("OK", "100%: Checks: 3, Failures: 0, Errors: 0")}


@pytest.mark.parametrize(
    ("reports", "total", "status"),
    [
        (PASSING | {"a.pytest": junit("", "<skipped/>")}, "4 passed, 0 failed, 1 skipped", 0),
        (
            {"a.pytest": junit("<failure/>", "<error/>"), "a.pytest.failed": ""},
            "0 passed, 2 failed",
            1,
        ),
        (
            {"a.check": check_log("FAIL", "Checks: 5, Failures: 1, Errors: 1")},
            "3 passed, 2 failed",
            1,
        ),
        (
            {"a.check": check_log("FAIL", "Checks: 5, Failures: 0, Errors: 0")},
            "5 passed, 1 failed",
            1,
        ),
        ({"a.check": check_log("TIMEOUT", "")}, "0 passed, 1 failed", 1),
        (PASSING | {"b.pytest.failed": "", "lint.failed": ""}, "3 passed, 2 failed", 1),
        ({}, "0 passed, 0 failed", 1),
    ],
)
def test_total(tmp_path, reports, total, status):
    for name, text in reports.items():
        (tmp_path / name).write_text(text)
    argv = [sys.executable, ROOT / "scripts/tally.py", tmp_path]
    done = subprocess.run(argv, capture_output=True, text=True, check=False)
    assert (done.stdout.splitlines()[-1], done.returncode) == (total, status)
