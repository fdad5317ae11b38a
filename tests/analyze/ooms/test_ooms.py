"""The outcome and the diagnosis of each lack of memory, in plain CUDA programs."""

import json
import random
import shutil

import pytest

from harness import MIB

OOM = "CUDA_ERROR_OUT_OF_MEMORY"


class Run:
    def __init__(self, scenarios, done):
        self.stderr, self.stdout = done.stderr, done.stdout
        report = scenarios.report()
        (self.process,) = report["processes"]
        (self.device,) = self.process["devices"]
        self.ooms = self.device["ooms"]
        self.outcomes = [oom["outcome"] for oom in self.ooms]
        self.counts = self.device["oom_count"], self.device["oom_error_count"]
        self.findings = [each for each in report["findings"] if each["kind"] == "out_of_memory"]

    def error(self):
        (only,) = [oom for oom in self.ooms if oom["outcome"] == "error"]
        return only


@pytest.fixture
def play(build, scenarios):
    scenarios.program = build.program("analyze/ooms/refused")

    def run(steps, status=0, **environment):
        environment = {"VPSIM_MODEL": "1G"} | environment
        done = scenarios.sandbox.run(
            scenarios.program, *steps.split(), status=status, **environment
        )
        return Run(scenarios, done)

    return run


@pytest.fixture
def native(build):
    if build.emulator:
        pytest.skip("the library cannot start the command under QEMU")


@pytest.mark.parametrize("trace", ["stacks", "events", "off"])
@pytest.mark.parametrize(
    ("steps", "settings", "diagnosis"),
    [
        ("keep=800 ask=400", {}, "too_large"),
        ("ask=4000", {}, "too_large"),
        ("keep=400 ask=200", {"VRAMPOOL_LIMIT": "512M"}, "limit"),
        ("ask=4000", {"VRAMPOOL_LIMIT": "512M"}, "too_large"),
        ("keep=64 build_kernels=999", {"VPSIM_CODE_BYTES": "4M"}, "code"),
        ("keep=990 build_kernels=999", {"VPSIM_CODE_BYTES": "4M"}, "too_large"),
        ("keep=600 ask=200", {"VPSIM_CONTEXT_BYTES": "300M", "VPSIM_NVML": "off"}, "too_large"),
        ("ask=2", {"VPSIM_FAIL": f"cuMemAlloc_v2:0:9:{OOM}"}, "unknown"),
        ("keep=900 pin=200", {"VPSIM_FAIL": f"cuMemHostAlloc:0:9:{OOM}"}, "unknown"),
        ("cache_keeps=800 cache_fails=400", {}, "unknown"),
        ("cache_keeps=800 cache_fails=4000", {}, "too_large"),
    ],
)
def test_diagnosis(play, steps, settings, diagnosis, trace):
    run = play(steps, VRAMPOOL_TRACE=trace, **settings)
    assert run.error()["diagnosis"] == diagnosis
    assert run.counts[1] == len(run.findings) == 1


def test_a_leak_comes_before_its_size(play):
    run = play("keep=64 leak=16")
    assert run.ooms[-1]["diagnosis"] == "leak"
    assert run.findings[0]["where"].startswith("leak (")


def test_code_is_charged_to_who_kept_it_loaded(play):
    run = play("keep=64 load_and_unload=300 build_kernels=999", VPSIM_CODE_BYTES="4M")
    (finding,) = run.findings
    assert finding["where"].startswith("build_kernels (") and finding["bytes"] == 960 * MIB
    assert run.error()["requested_bytes"] is None


@pytest.mark.parametrize(
    "fault",
    [
        "cuModuleLoadData:0",
        "cuModuleGetFunction:0",
        "cuLibraryLoadData:0",
        "cuLaunchKernel:0",
        "cuLaunchKernel:2",
        "cuGraphInstantiateWithFlags:0",
        "cuStreamCreate:2",  # after our own two
        "cuMemAllocManaged:0",
        "cuCtxCreate_v4:0",
        "cuDevicePrimaryCtxRetain:0",
    ],
)
def test_any_call_counts_once(play, sandbox, fault):
    run = play("call_all=3", status=None, VPSIM_FAIL=f"{fault}:1:{OOM}")
    assert run.counts == (1, 1) and run.outcomes == ["error"]
    (record,) = sandbox.log().of("oom")
    assert fault.startswith(record["call"]) and record["call"] in run.error()["what"]


@pytest.mark.parametrize(
    ("settings", "offset"),
    [({}, 0), ({"VPSIM_PID_OFFSET": 5000}, 5000), ({"VPSIM_NVML": "off"}, None)],
)
def test_another_process(play, scenarios, settings, offset):
    beside = {"VPSIM_MODEL": "1G", "VRAMPOOL_DISABLE": 1} | settings
    with scenarios.running("keep=700", "hold", **beside) as hog:
        run = play("keep=100 ask=400", **settings)
        assert run.error()["diagnosis"] == "other_process"
        (finding,) = run.findings
        assert (finding["bytes"], finding["where"]) == (700 * MIB, None)
        assert ("PID" in finding["message"]) == (offset is not None)
        assert offset is None or f"PID {hog.pid + offset}," in finding["message"]
        shutil.rmtree(scenarios.logs)
        assert play("ask=2000", **settings).error()["diagnosis"] == "too_large"


@pytest.mark.parametrize(
    ("steps", "status", "outcomes", "refusals"),
    [
        ("cache_copes=3", 0, ["unknown"] * 3, 3),
        ("cache_copes=1 end=1", 1, ["unknown"], 1),
        ("cache_fails=2000 work=5", 0, ["unknown"], 2),
        ("cache_fails=2000 keep=1 end=1", 1, ["unknown"], 2),
        ("cache_copes=1 cache_fails=2000", 0, ["unknown", "error"], 3),
        ("cache_fails=2000 work=5 end=1", 1, ["error"], 2),
        ("cache_fails=2000 die", -9, ["error"], 2),
        ("ask=2000 ask=2000 keep=1", 0, ["error", "error"], 2),
    ],
)
def test_outcomes(play, steps, status, outcomes, refusals):
    run = play(steps, status=status)
    assert run.outcomes == outcomes
    assert run.counts == (refusals, outcomes.count("error"))
    assert all((oom["diagnosis"] is None) == (oom["outcome"] != "error") for oom in run.ooms)
    assert run.process["exit_status"] == (status if status >= 0 else None)


def test_retries_push_no_error_out_of_the_list(play):
    run = play("cache_copes=40 ask=2001 cache_copes=40 ask=2002 cache_copes=40 keep=1")
    errors = [oom for oom in run.ooms if oom["outcome"] == "error"]
    assert len(run.ooms) == 32 and run.counts == (122, 2)
    assert [oom["requested_bytes"] for oom in errors] == [2001 * MIB, 2002 * MIB]
    assert [sum(h["bytes"] for h in oom["holders"]) for oom in errors] == [80 * MIB, 160 * MIB]


def test_a_storm_of_errors_keeps_the_last_and_a_short_log(play, sandbox):
    run = play("ask_often=20000 keep=800 ask=400", VRAMPOOL_INTERVAL="1h")
    assert run.counts == (20001, 20001) and len(sandbox.log().of("oom")) == 16
    assert run.ooms[-1]["requested_bytes"] == 400 * MIB
    assert run.ooms[-1]["diagnosis"] == "too_large" and len(run.findings) == 2


@pytest.mark.parametrize("lost", ["*.jsonl", "*.trace"])
def test_either_file_alone_has_the_status_and_the_diagnosis(play, scenarios, lost):
    play("keep=800 ask=400 end=259", status=3)
    next(scenarios.logs.glob(lost)).unlink()
    (process,) = scenarios.report()["processes"]
    assert process["exit_status"] == 3
    assert [oom["diagnosis"] for oom in process["devices"][0]["ooms"]] == ["too_large"]


def test_the_summary_gives_the_diagnosis_and_the_program_notices_nothing(play, native):
    run = play("watch_signals keep=800 ask=400 end=7", status=7)
    assert run.stdout == "unflushed"
    for sentence in ("what", "memory", "why", "advice"):
        assert f"vrampool: device 0: {run.error()[sentence]}\n" in run.stderr


def test_the_summary_is_one_line_after_an_error_that_was_survived(play):
    run = play("ask=2000 keep=1")
    assert "1 out-of-memory error, after which the program went on" in run.stderr
    assert "Out of memory" not in run.stderr


def test_a_later_failure_is_not_put_down_to_the_error(play):
    assert "the program went on" in play("ask=2000 keep=1 end=3", status=3).stderr


def test_the_summary_can_be_silenced(play):
    assert play("ask=2000 end=1", status=1, VRAMPOOL_VERBOSITY="quiet").stderr == ""


@pytest.mark.parametrize("command", [None, "echo half; exit 1"])
def test_the_library_gives_the_figures_without_a_working_command(play, build, tmp_path, command):
    for folder in ("preload", "cli"):
        (tmp_path / folder).mkdir()
    library = shutil.copy(build.library, tmp_path / "preload")
    if command:
        (tmp_path / "cli/vrampool").write_text(f"#!/bin/sh\n{command}\n")
        (tmp_path / "cli/vrampool").chmod(0o755)
    run = play("watch_signals keep=800 ask=400 end=7", 7, LD_PRELOAD=build.preload(library))
    assert "400.00 MiB was refused, with 800.00 MiB owned and 224.00 MiB free" in run.stderr
    assert "half" not in run.stderr + run.stdout


def test_the_status_of_a_program_that_used_the_device_before_main(play, build):
    preload = build.preload(build.program("analyze/ooms/libearly.so"), build.library)
    run = play("cache_fails=2000 end=5", status=5, LD_PRELOAD=preload)
    assert (run.process["exit_status"], run.outcomes) == (5, ["error"])


@pytest.mark.parametrize(
    ("library", "category"), [("nccl", "communication"), ("cusolver", "workspace")]
)
def test_the_memory_of_nvidias_libraries_has_a_category(play, build, library, category):
    preload = build.preload(build.library, build.program(f"analyze/ooms/lib{library}.so"))
    error = play("cache_keeps=600 keep=200 ask=400", LD_PRELOAD=preload).error()
    held = {holder["category"]: holder["bytes"] for holder in error["holders"]}
    assert held == {category: 600 * MIB, None: 200 * MIB}
    assert error["memory"].startswith(f"Of 1024 MiB: {category}")


def test_any_figures_in_a_log_get_a_diagnosis(play, scenarios, sandbox):
    play("keep=800 ask=400", VRAMPOOL_TRACE="off")
    log = sandbox.log()
    (record,) = log.of("oom")
    draw = random.Random(1).choice
    words = ["device", "limit", "framework", "host", "PyTorch", "JAX", "\x1b[2J", None]
    sizes = [None, 0, 1, -1, 700 * MIB, 2**63 - 1, "many"]
    lines = log.of("start")
    for device in range(16):
        lines += [log.of("device")[0] | {"device": device, "total_bytes": draw(sizes)}]
        for number in range(1, 33):
            figures = {name: draw(sizes) for name in record if name.endswith(("_bytes", "_pid"))}
            names = {name: draw(words) for name in ("cause", "cache", "call")}
            lines += [record | figures | names | {"device": device, "number": number}]
    log.path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    (process,) = scenarios.report()["processes"]
    ooms = [oom for device in process["devices"] for oom in device["ooms"]]
    assert len(ooms) == 512 and all(oom["diagnosis"] and oom["why"] for oom in ooms)
    assert "\x1b" not in scenarios.command("report").stdout
