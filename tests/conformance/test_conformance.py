"""Every case prints the same with and without the preload, and what simulated.txt records."""

import re

import pytest
from gpu_check.conformance import (
    SIMULATED_MACHINE,
    SKIPPED,
    compared,
    settings_for,
    simulated_outputs,
)

RECORDED = simulated_outputs()


def test_every_case_is_recorded(build, sandbox):
    listed = sandbox.run(build.program("conformance/conformance"), preload=False).stdout.split()
    assert sorted(listed) == sorted(RECORDED)


@pytest.mark.parametrize("driver", [12000, 13000])
@pytest.mark.parametrize("case", RECORDED)
def test_case(build, sandbox, case, driver):
    def run(**environment):
        return sandbox.run(
            *[build.program("conformance/conformance"), case],
            status=None,
            VPSIM_DRIVER_VERSION=driver,
            VRAMPOOL_VERBOSITY="quiet",
            **SIMULATED_MACHINE | environment,
        )

    bare = run(preload=False)
    may_skip = driver < 13000 or (build.sanitizer_runtime and case.startswith("deep_bound"))
    if not may_skip or bare.returncode != SKIPPED:
        assert (bare.returncode, bare.stdout) == (0, RECORDED[case]), bare.stderr
    chosen = list(settings_for(case).items())
    if build.sanitizer_runtime and bare.returncode != SKIPPED and driver < 13000:
        chosen = chosen[len(case) % 3 :: 3]  # a start is slow there, so the settings take turns
    for name, settings in chosen:
        ours = run(**settings)
        unwarned = re.sub(r"vrampool: .*RTLD_DEEPBIND.*\n", "", ours.stderr)
        assert (unwarned if case.startswith("deep_bound") else ours.stderr) == bare.stderr, name
        assert ours.returncode == bare.returncode, name
        assert compared(case, name, ours.stdout) == compared(case, name, bare.stdout), name
    assert bare.returncode == SKIPPED or len(sandbox.logs()) >= len(chosen)
