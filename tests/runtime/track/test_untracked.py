"""What the driver counts beyond the ledger, and the report's reconciliation."""

import json

import pytest

from harness import MIB
from scripted import OUT
from watch import KEEPING, pick, wait_for

FIELDS = ("untracked_scope", "untracked_bytes", "context_bytes", "code_bytes")
OVERHEAD = {"VPSIM_CONTEXT_BYTES": "300M", "VPSIM_CODE_BYTES": "8M"}


def expect(program, scope, *sizes):
    wanted = (scope, *(size and size * MIB for size in sizes))
    wait_for(lambda: pick(program.look().last, *FIELDS) == wanted, wanted)


def test_contexts_and_code_are_measured_as_they_come_and_go(start):
    program = start(**OVERHEAD)
    start(preload=False, **OVERHEAD).alloc(100 * MIB)
    program.alloc(10 * MIB)
    expect(program, "process", 300, 300, 0)
    module = program.cuModuleLoadData(OUT, program.ask("image"))
    spin, fill = (program.cuModuleGetFunction(OUT, module, name) for name in ("vp_spin", "vp_fill"))
    program.cuFuncLoad(fill)
    for _ in range(3):
        program.launch(spin, 0, 0)
    expect(program, "process", 316, 300, 16)
    second = program.new_context()
    expect(program, "process", 616, 600, 16)
    program.cuCtxDestroy_v2(second)
    program.use(0)
    program.cuModuleUnload(module)
    expect(program, "process", 300, 300, 0)


def test_code_counts_before_the_next_reading(start):
    program = start(VRAMPOOL_INTERVAL="1h", **OVERHEAD)
    stats = program.ask("room", 48)

    def untracked():
        program.call("vrampool_device_stats", 0, stats, 48)
        return program.ask("peek", stats + 40)

    wait_for(lambda: untracked() == 300 * MIB, "the first reading")
    program.launch(program.kernel("vp_spin"), 0, 0)
    assert untracked() == 308 * MIB


def test_only_a_kernels_first_launch_is_weighed(start):
    program = start()
    spin = program.kernel("vp_spin")
    program.launch(spin, 0, 0)
    asked = program.driver_calls("cuMemGetInfo_v2")
    for _ in range(20):
        program.launch(spin, 0, 0)
    assert program.driver_calls("cuMemGetInfo_v2") == asked


def test_in_a_container_the_scope_is_the_process_while_it_is_alone(start):
    program = start(VPSIM_PID_OFFSET=10**8, **OVERHEAD)
    expect(program, "process", 300, 300, 0)
    start(preload=False, **OVERHEAD).alloc(100 * MIB)
    expect(program, "device", 700, 300, 0)


def test_without_nvml_the_scope_is_the_device(start):
    start(preload=False, **OVERHEAD).alloc(100 * MIB)
    program = start(VPSIM_NVML="off", **OVERHEAD)
    program.alloc(10 * MIB)
    expect(program, "device", 700, None, 0)


def test_a_free_that_still_waits_is_not_taken_for_untracked_memory(start):
    program = start(VRAMPOOL_POOL="off")
    block, other = program.alloc(60 * MIB), program.second_thread()
    with program.gate(program.stream()):
        other.send("cuMemFree_v2", block)
        wait_for(lambda: program.look().last["time_s"] > 0.5, "a few readings")
    other.receive()
    assert {sample["untracked_bytes"] for sample in program.finish().of("sample")} <= {0, None}


@pytest.mark.parametrize("nvml", ["on", "off"])
def test_the_reconciliation_sums_to_the_drivers_figure(build, sandbox, start, nvml):
    program = start(VRAMPOOL_INTERVAL="1h", VPSIM_NVML=nvml, **OVERHEAD, **KEEPING)
    program.launch(program.kernel("vp_spin"), 0, 0)
    program.alloc(3 * MIB)
    program.cuMemAllocAsync(OUT, 4 * MIB, 0)
    program.free(program.alloc(10 * MIB))
    free, total = program.call("!cuMemGetInfo_v2", OUT, OUT)
    program.end()

    def report(*flags):
        return sandbox.run(build.command, "report", *flags, preload=False).stdout

    found = json.loads(report("--json"))["processes"][0]["devices"][0]["reconciliation"]
    parts = {name[:-6]: size and size // MIB for name, size in found["parts"].items()}
    rest = {"context": 300, "other": 0} if nvml == "on" else {"context": None, "other": 300}
    assert parts == {"live": 7, "rounding": 1, "cached": 10, "driver_idle": 28, "code": 8} | rest
    assert found["driver_bytes"] == total - free == 354 * MIB
    where = "by this process" if nvml == "on" else "on the whole device"
    assert f"=  354.00 MiB   in use {where}" in report()


def test_a_lookup_is_weighed_only_the_first_time(start):
    program = start(**OVERHEAD)
    module = program.cuModuleLoadData(OUT, program.ask("image"))
    asked = []
    for name in ("vp_spin", "vp_spin", "vp_fill", "vp_spin", "vp_fill"):
        before = program.driver_calls("cuMemGetInfo_v2")
        program.cuFuncLoad(program.cuModuleGetFunction(OUT, module, name))
        asked.append(program.driver_calls("cuMemGetInfo_v2") - before)
    assert asked == [4, 0, 4, 0, 0]
    expect(program, "process", 316, 300, 16)


def test_measuring_code_stops_after_50_ms_and_the_rest_still_counts(start):
    program = start(**OVERHEAD)
    program.call("vpsim_delay", "cuMemGetInfo_v2", 8_000_000)
    for _ in range(10):
        program.launch(program.kernel("vp_spin"), 0, 0)
    assert 2 <= program.driver_calls("cuMemGetInfo_v2") <= 6
    wait_for(lambda: program.look().last["untracked_bytes"] == 380 * MIB, "all the code")
