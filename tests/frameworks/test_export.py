"""`export --format snapshot`, `plan` and `replay` on runs of PyTorch."""

import json
import signal

import pytest
from test_frameworks import HERE, Python

from harness import MIB

pytestmark = pytest.mark.frameworks

# The module needs only the standard library, so it is loaded without PyTorch's slow start.
VIEW = """
import importlib.util, pickle, runpy
(home,) = importlib.util.find_spec("torch").submodule_search_locations
viz = runpy.run_path(f"{home}/cuda/_memory_viz.py")
snapshot = pickle.load(open("out.pickle", "rb"))
assert "add_local_files" in viz["trace_plot"](snapshot)
assert "add_local_files" in viz["segment_plot"](snapshot)
print(viz["segsum"](snapshot), viz["trace"](snapshot))
"""


class Run:
    def __init__(self, scenarios, major, steps, ending, *flags, **environment):
        self.scenarios = scenarios
        self.python = Python(scenarios.sandbox, major)
        done = self.python.run(
            *[HERE / "export_case.py", steps, ending],
            flags=["--simulate=1G", "--devices=2", *flags],
            status={"exit": 0, "oom": 1, "kill": -signal.SIGKILL}[ending],
            **environment,
        )
        lines = [map(int, line.split()) for line in done.stdout.splitlines()]
        self.peaks, self.reserved, self.last = zip(*lines, strict=True)

    def ask(self, command, *flags):
        return json.loads(
            self.scenarios.command(command, "--json", self.scenarios.logs, *flags).stdout
        )

    def fits(self, *cards):
        return [self.ask("replay", f"--device-memory={card}")["fits"] for card in cards]

    def export(self):
        """Its messages, what PyTorch's tools make of it, and its devices as we read them back."""
        done = self.scenarios.command(
            "export", "--format=snapshot", "-oout.pickle", self.scenarios.logs
        )
        viewed = self.scenarios.sandbox.run(
            self.python.home / "bin/python", "-c", VIEW, preload=False
        )
        (process,) = self.scenarios.report("out.pickle")["processes"]
        return done.stderr, viewed.stdout, process["devices"]


def column(devices, name):
    return tuple(device[name] for device in devices)


def test_a_run_that_got_over_a_full_cache(scenarios):
    run = Run(scenarios, 12, 3, "exit")
    assert scenarios.report()["processes"][0]["devices"][0]["oom_count"] > 0
    peak, reserved = run.peaks[0], run.reserved[0]
    assert run.fits(peak - 1, peak, reserved - 1, reserved) == [False, None, None, True]
    for device, peak in enumerate(run.peaks):
        assert run.ask("plan", "--seconds=0", f"--device={device}")["lower_bound_bytes"] == peak
    stderr, viewed, devices = run.export()
    assert (stderr, "total_reserved" in viewed) == ("", True)
    assert column(devices, "peak_live_bytes") == run.peaks
    assert column(devices, "peak_reserved_bytes") == run.reserved
    assert {"parameter", "optimizer", "activation"} <= set(devices[1]["tensor_peak"]["categories"])


def test_a_run_that_died_with_expandable_segments(scenarios):
    run = Run(scenarios, 13, 3, "oom", PYTORCH_CUDA_ALLOC_CONF="expandable_segments:True")
    assert run.fits("100M", "1G", "80G") == [False, False, None]
    _, viewed, devices = run.export()
    assert "OutOfMemoryError" in viewed
    assert column(devices, "peak_live_bytes") == run.peaks
    assert devices[0]["ooms"][0]["requested_bytes"] == 1024 * MIB


def test_a_long_run_that_was_killed(scenarios):
    run = Run(scenarios, 13, 800, "kill", "--disk=1M")
    assert run.fits(run.peaks[0] - 1, "80G") == [False, None]
    stderr, _, devices = run.export()
    assert "GPU 0: the whole run's peak" in stderr
    assert column(devices, "live_bytes") == run.last
    assert devices[1]["peak_live_bytes"] == run.peaks[1]
    assert 0 < devices[1]["alloc_count"] < 800 * 15
