"""`plan`, `replay` and the XLA export agree with the log, whatever kind of memory a run used."""

import json

import pytest

from harness import MIB
from random_program import DEVICES, RandomProgram
from scripted import CAPTURE_GLOBAL, OUT, float_array


def plan_that_agrees(scenarios, device=0):
    def result(command, path, *flags):
        return json.loads(scenarios.command(command, "--json", path, *flags).stdout)

    (process,) = scenarios.report()["processes"]
    (true,) = [one for one in process["devices"] if one["device"] == device]
    plan = result("plan", scenarios.logs, "--seconds=0", f"--device={device}", "--xla=plan.pb")
    replay = result("replay", scenarios.logs, f"--device={device}", "--device-memory=80G")
    peaks = {plan["lower_bound_bytes"], replay["needed_bytes"]}
    peaks |= {pool["peak_live_bytes"] for pool in replay["pools"]}
    peaks |= {result("plan", "plan.pb", "--seconds=0")["lower_bound_bytes"]}
    assert peaks == {true["peak_live_bytes"]}
    assert sum(b["size"] for b in plan["buffers"] if b["free_step"] is None) == true["live_bytes"]
    assert plan["other_bytes"] == 0
    assert not [note for note in plan["notes"] if "lacks" in note or "higher" in note]
    return plan


def lives(plan):
    return [(b["size"] // MIB, b["alloc_step"], b["free_step"]) for b in plan["buffers"]]


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"VRAMPOOL_POOL": "off", "VPSIM_MODEL": "128M"},
        {"VRAMPOOL_POOL": "vmm"},
        {"VRAMPOOL_FREE": "deferred"},
        {"VRAMPOOL_RETAIN": "64M"},
    ],
    ids=str,
)
def test_random_calls_on_two_devices(start, scenarios, settings):
    settings = settings | {"VPSIM_DEVICES": len(DEVICES)}
    walk = RandomProgram(start(**settings), start(preload=False, **settings), len(str(settings)))
    for _ in range(500):
        walk.step()
    walk.program.end()
    for device in DEVICES:
        assert (
            plan_that_agrees(scenarios, device)["lower_bound_bytes"] == walk.peak_live_bytes[device]
        )


def test_handles_live_by_their_mappings_and_their_values_recur(start, scenarios):
    program = start()
    values = []

    def mapped(size):
        values.append(program.create(size * MIB))
        address = program.map(values[-1], size * MIB)
        program.cuMemRelease(values[-1])
        return address, size * MIB

    first, second = mapped(2), mapped(2)
    program.cuMemUnmap(*first)
    third = mapped(4)
    program.cuMemUnmap(*second)
    program.cuMemUnmap(*third)
    program.end()
    assert len(set(values)) < len(values)
    assert lives(plan_that_agrees(scenarios)) == [(2, 0, 2), (2, 1, 4), (4, 3, 5)]


def test_stream_ordered_memory_and_arrays(start, scenarios):
    program = start()
    stream = program.stream()
    first = program.cuMemAllocAsync(OUT, 6 * MIB, stream)
    array = program.cuArrayCreate_v2(OUT, float_array(1024, 1024))
    program.cuMemFreeAsync(first, stream)
    program.free(program.cuMemAllocFromPoolAsync(OUT, 5 * MIB, program.keeping_pool(), stream))
    program.cuArrayDestroy(array)
    program.cuMemAllocManaged(OUT, 64 * MIB, 1)
    program.end()
    assert lives(plan_that_agrees(scenarios)) == [(6, 0, 2), (4, 1, 5), (5, 3, 4)]


def test_graphs(start, scenarios):
    program = start()
    stream, blocks = program.stream(), []
    for size in (6, 10):
        program.cuStreamBeginCapture_v2(stream, CAPTURE_GLOBAL)
        blocks.append(program.cuMemAllocAsync(OUT, size * MIB, stream))
        graph = program.cuStreamEndCapture(stream, OUT)
        program.cuGraphLaunch(program.cuGraphInstantiateWithFlags(OUT, graph, 0), stream)
        program.look()
    program.free(blocks[0])
    program.look()
    program.end()
    assert [size for size, *_ in lives(plan_that_agrees(scenarios))] == [6, 16, 10]


def test_sleep_and_wake_change_nothing(start, scenarios):
    program = start(VRAMPOOL_POOL="vmm")
    first, _ = program.alloc(40 * MIB), program.alloc(6 * MIB)
    for command in ("sleep", "wake"):
        scenarios.command(command, program.process.pid)
    program.free(first)
    program.end()
    assert lives(plan_that_agrees(scenarios)) == [(40, 0, 2), (6, 1, None)]


def test_a_killed_run(scenarios):
    scenarios.play("load_weights=5", "spike=50", "die")
    plan_that_agrees(scenarios)


def test_refused_requests_are_said_to_be_left_out(scenarios):
    scenarios.play("load_weights=1", "be_refused=1")
    assert any("refused memory 1 time." in note for note in plan_that_agrees(scenarios)["notes"])
