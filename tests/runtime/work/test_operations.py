"""What the program submits is counted once, in the right direction, with the right bytes."""

import pytest
from traffic import FAMILIES, Traffic, is_asynchronous, per_thread

from harness import KIB, MIB
from scripted import (
    CAPTURE_GLOBAL,
    CAPTURE_RELAXED,
    CAPTURE_THREAD_LOCAL,
    INVALID_VALUE,
    OUT,
    SUCCESS,
)
from watch import Span

each_family = pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.__name__)
COUNTS = ("operation_count", "captured_count")


def prepare(start, family, **environment):
    program = start(VPSIM_DEVICES=2, **environment)
    traffic = Traffic(program)
    calls = list(family(traffic))
    return program, traffic, calls


@each_family
@pytest.mark.parametrize(("variant", "timing"), [(str, "copies"), (per_thread, "all")])
def test_each_call_is_counted(start, family, variant, timing):
    program, _, calls = prepare(start, family, VRAMPOOL_TIMING=timing)
    for index, call in enumerate(calls):
        program.call(variant(call.name), *call.arguments)
        program.cuCtxSynchronize()
        span = program.look()
        counted = (span.traffic(), span.total("operation_count"), span.total("untimed_count"))
        assert counted == (call.traffic, call.operations, 0), f"{call.name}, number {index}"
    assert program.finish().summary(1)["operation_count"] == 0


@each_family
def test_a_failed_call_is_not_counted(start, family):
    program, _, calls = prepare(start, family, VRAMPOOL_TIMING="all", VRAMPOOL_INTERVAL="1h")
    for call in calls:
        for name in (call.name, per_thread(call.name)):
            program.fail_next(name, INVALID_VALUE)
            assert program.status(name, *call.arguments) == INVALID_VALUE, name
    span = Span([program.finish().summary()])
    assert span.traffic() == {}
    assert span.totals("operation_count", "untimed_count", "total_duration_s") == (0, 0, 0)


def test_a_missing_description_gets_the_drivers_answer(start):
    program, bare = start(VRAMPOOL_TIMING="all"), start(preload=False)
    answers = []
    for each in (program, bare):
        each.alloc(KIB)
        stream = each.stream()
        calls = [
            ("cuMemcpy2D_v2", 0),
            ("cuMemcpy2DAsync_v2", 0, stream),
            ("cuMemcpy3D_v2", 0),
            ("cuMemcpy3DPeerAsync", 0, stream),
            ("cuMemcpyBatchAsync_v2", 0, 0, 0, 2, 0, 0, 0, stream),
            ("cuMemcpy3DBatchAsync_v2", 2, 0, 0, stream),
            ("cuLaunchKernelEx", 0, 0, 0, 0),
        ]
        answers.append([each.status(*call) for call in calls])
    assert answers[0] == answers[1]
    assert SUCCESS not in answers[0]
    assert program.finish().summary()["operation_count"] == 0


@pytest.mark.parametrize(
    "family",
    [Traffic.unified, Traffic.planes, Traffic.volumes, Traffic.memsets],
    ids=lambda family: family.__name__,
)
def test_a_captured_call_counts_only_as_captured(start, family):
    program, traffic, calls = prepare(start, family, VRAMPOOL_TIMING="all")
    captured = [call for call in calls if is_asynchronous(call.name)]
    program.cuStreamBeginCapture_v2(traffic.stream, CAPTURE_GLOBAL)
    for call in captured:
        program.call(call.name, *call.arguments)
    span = program.look()
    assert program.cuStreamEndCapture(traffic.stream, OUT)
    assert span.traffic() == {}
    assert span.totals(*COUNTS, "total_duration_s") == (0, len(captured), 0)


@pytest.mark.parametrize("mode", [CAPTURE_GLOBAL, CAPTURE_THREAD_LOCAL, CAPTURE_RELAXED])
def test_each_launch_of_a_graph_counts_once(start, mode):
    program = start(VRAMPOOL_TIMING="all")
    block, spin = program.alloc(2 * MIB), program.kernel("vp_spin")
    origin, joined, aside = (program.stream() for _ in range(3))

    program.cuStreamBeginCapture_v2(origin, mode)
    program.launch(spin, origin, 1000)
    program.cuStreamWaitEvent(joined, program.mark(origin), 0)
    program.cuMemsetD8Async(block, 1, MIB, joined)
    program.cuStreamWaitEvent(origin, program.mark(joined), 0)
    program.cuMemsetD8Async(block + MIB, 2, KIB, aside)
    span = program.look()
    graph = program.cuStreamEndCapture(origin, OUT)
    assert span.totals(*COUNTS) == (1, 2)
    assert span.traffic() == {"memset": (1, KIB)}

    runnable = program.cuGraphInstantiateWithFlags(OUT, graph, 0)
    for _ in range(3):
        program.cuGraphLaunch(runnable, origin)
    span = program.look()
    assert span.totals(*COUNTS) == (3, 0)
    assert span.traffic() == {}


def test_a_capture_of_the_per_thread_stream_is_seen(start):
    program = start(VRAMPOOL_TIMING="all")
    block = program.alloc(MIB)
    program.cuStreamBeginCapture_v2_ptsz(0, CAPTURE_GLOBAL)
    program.cuMemsetD8Async_ptsz(block, 1, MIB, 0)
    assert program.cuStreamEndCapture_ptsz(0, OUT)
    assert program.look().totals(*COUNTS) == (0, 1)


def test_work_is_charged_to_the_device_of_its_stream(start):
    program = start(VPSIM_DEVICES=2)
    host = program.pinned(MIB)
    program.alloc(MIB)
    program.use(1)
    block, stream = program.alloc(MIB), program.stream()
    program.use(0)
    program.cuMemcpyAsync(block, host, MIB, stream)
    program.cuStreamSynchronize(stream)
    log = program.finish()
    assert Span([log.summary(0)]).traffic() == {}
    assert Span([log.summary(1)]).traffic() == {"h2d": (1, MIB)}


def test_the_pools_own_clearing_is_not_the_programs_work(start):
    program = start(VRAMPOOL_TIMING="all")
    for _ in range(4):
        program.free(program.alloc(4 * MIB))
    summary = program.finish().summary()
    assert summary["pool_hits"] == 2
    assert (summary["operation_count"], Span([summary]).traffic()) == (0, {})
