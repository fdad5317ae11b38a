"""Runs `vrampool plan` as a user does."""

import json

import pytest
from plan_checker import check, csv_lives

from harness import SHARED


def shared_files(pattern):
    """Other people's recordings, which are not in the repository."""
    if not SHARED.is_dir():
        absent = pytest.mark.skip(reason=f"{SHARED} is absent")
        return [pytest.param(None, id="absent", marks=absent)]
    return [pytest.param(path, id=path.stem) for path in sorted(SHARED.glob(pattern))]


def run_plan(sandbox, *argv, **options):
    plain = {"preload": False, "simulate": False, "LC_ALL": "C"}
    return sandbox.run(sandbox.build.command, "plan", *argv, **plain | options)


def plan_json(sandbox, *argv):
    return json.loads(run_plan(sandbox, "--json", *argv).stdout)


def checked_plan(sandbox, path, *flags):
    plan = plan_json(sandbox, path, *flags)
    check(plan, csv_lives(path))
    return plan
