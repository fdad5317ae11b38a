"""Busy time and bandwidth.

The simulator models the times of work that is queued behind other work, so these figures do not
depend on the host's load. The gate runs on device 1, and so adds nothing to device 0's figures.
"""

from contextlib import contextmanager

import pytest
from pytest import approx

from harness import KIB, MIB
from scripted import CAPTURE_RELAXED, NOT_READY, OUT, OUT_OF_MEMORY
from watch import DIRECTIONS, Span, pick, wait_for

MS = 1_000_000  # nanoseconds
SIZE = 16 * MIB
CLOSE = 0.02
LEGACY_STREAM, PER_THREAD_STREAM = 1, 2


class Bench:
    def __init__(self, start, **environment):
        program = self.program = start(**{"VPSIM_DEVICES": 2} | environment)
        program.use(1)
        self.peer, self._gate_stream = program.alloc(SIZE), program.stream()
        program.use(0)
        self.here, self.there = program.alloc(SIZE), program.alloc(SIZE)
        self.host = program.pinned(2 * SIZE)
        self.streams = [program.stream() for _ in range(2)]
        self._spin = program.kernel("vp_spin")

    @contextmanager
    def queued(self, *streams):
        """Work submitted in the block starts after it, and has ended when this returns."""
        program = self.program
        program.use(1)
        with program.gate(self._gate_stream):
            opened = program.mark(self._gate_stream)
            program.use(0)
            for stream in streams or self.streams:
                program.cuStreamWaitEvent(stream, opened, 0)
            yield
        program.cuCtxSynchronize()

    def spin(self, milliseconds, stream=0):
        self.program.launch(self._spin, self.streams[stream], milliseconds * MS)

    def move(self, direction, size=SIZE, stream=0):
        """Gives the events on either side of the copy."""
        program, stream = self.program, self.streams[stream]
        ends = {
            "h2d": (self.here, self.host),
            "d2h": (self.host + SIZE, self.there),
            "d2d": (self.there, self.here),
            "p2p": (self.peer, self.here),
        }
        before = program.mark(stream)
        if direction == "memset":
            program.cuMemsetD8Async(self.here, 1, size, stream)
        else:
            program.cuMemcpyAsync(*ends[direction], size, stream)
        return before, program.mark(stream)

    def seconds(self, events):
        return self.program.seconds_between(*events)

    def summary(self):
        return self.program.finish().summary()


@pytest.mark.parametrize("direction", DIRECTIONS)
@pytest.mark.parametrize("interval", ["1h", "2ms"])
def test_known_traffic_gives_the_known_rate(start, direction, interval):
    bench = Bench(start, VRAMPOOL_INTERVAL=interval)
    with bench.queued():
        copies = [bench.move(direction) for _ in range(4)]
    seconds = sum(map(bench.seconds, copies))
    rate = approx(4 * SIZE / seconds / 1e9, rel=CLOSE)

    summary = bench.summary()
    figures = summary["transfers"][direction]
    assert Span([summary]).traffic() == {direction: (4, 4 * SIZE)}
    assert pick(figures, "timed_bytes", "gb_s") == (4 * SIZE, rate)
    assert figures["timed_s"] == approx(seconds, rel=CLOSE)
    assert summary["total_duration_s"] == approx(seconds, rel=CLOSE)
    assert summary["avg_memory_bandwidth_gb_s"] == rate
    assert [d for d in DIRECTIONS if summary["transfers"][d]["gb_s"] is not None] == [direction]


def test_copies_in_both_directions_overlap(start):
    bench = Bench(start)
    with bench.queued():
        up, down = bench.move("h2d"), bench.move("d2h", SIZE // 2, stream=1)
    up_s, down_s = bench.seconds(up), bench.seconds(down)
    assert bench.seconds((up[0], down[1])) < up_s

    summary = bench.summary()
    assert summary["transfers"]["h2d"]["gb_s"] == approx(SIZE / up_s / 1e9, rel=CLOSE)
    assert summary["transfers"]["d2h"]["gb_s"] == approx(SIZE / 2 / down_s / 1e9, rel=CLOSE)
    assert summary["total_duration_s"] == approx(up_s, rel=CLOSE)
    assert summary["avg_memory_bandwidth_gb_s"] == approx(1.5 * SIZE / up_s / 1e9, rel=CLOSE)


def test_copies_overlap_though_the_clocks_were_tied_badly(start):
    bench = Bench(start, VRAMPOOL_INTERVAL="1h")
    with bench.queued():
        up = bench.move("h2d")
        bench.move("d2h", SIZE // 2, stream=1)
        bench.program.call("vpsim_delay", "cuEventRecord", 50 * MS)  # the anchor's is still to come
    up_s = bench.seconds(up)
    assert bench.summary()["total_duration_s"] == approx(up_s, rel=CLOSE)


def test_an_anchor_that_was_held_up_is_recorded_again(start):
    program = start()
    block = program.alloc(MIB)
    program.call("vpsim_delay", "cuEventRecord", MS)
    program.cuMemsetD8_v2(block, 0, MIB)
    program.look()
    of_the_span, tries = 2, 3
    assert program.driver_calls("cuEventRecord") >= of_the_span + tries


def test_two_streams_that_share_an_engine_do_not_halve_its_rate(start):
    bench = Bench(start)
    with bench.queued():
        copies = [bench.move("h2d", stream=stream) for stream in (0, 1)]
    seconds = max(map(bench.seconds, copies))
    assert bench.summary()["transfers"]["h2d"]["gb_s"] == approx(
        2 * SIZE / seconds / 1e9, rel=CLOSE
    )


@pytest.mark.parametrize("interval", ["1h", "2ms"])
def test_overlapping_streams_count_once(start, interval):
    bench = Bench(start, VRAMPOOL_TIMING="all", VRAMPOOL_INTERVAL=interval)
    with bench.queued():
        bench.spin(30)
        bench.spin(30)
        bench.spin(45, stream=1)
    summary = bench.summary()
    assert summary["operation_count"] == 3
    assert summary["total_duration_s"] == approx(0.060, rel=CLOSE)
    assert summary["utilization_source"] == "events"
    share = 100 * summary["total_duration_s"] / summary["window_s"]
    assert summary["utilization_percent"] == approx(share, abs=0.1)
    assert summary["avg_memory_bandwidth_gb_s"] is None


def test_untimed_kernels_between_copies_are_not_busy_time(start):
    bench = Bench(start, VRAMPOOL_TIMING="copies")
    with bench.queued():
        first = bench.move("h2d")
        bench.spin(20)
        second = bench.move("h2d")
    seconds = bench.seconds(first) + bench.seconds(second)
    assert bench.summary()["total_duration_s"] == approx(seconds, rel=CLOSE)


def test_a_kernel_between_copies_does_not_lower_their_rate(start):
    bench = Bench(start, VRAMPOOL_TIMING="all")
    with bench.queued():
        copy = bench.move("h2d")
        bench.spin(20)
        bench.move("h2d")
    seconds = bench.seconds(copy)
    summary = bench.summary()
    assert summary["total_duration_s"] == approx(2 * seconds + 0.020, rel=CLOSE)
    assert summary["avg_memory_bandwidth_gb_s"] == approx(SIZE / seconds / 1e9, rel=CLOSE)


@pytest.mark.parametrize(
    ("name", "stream"),
    [("cuMemcpyHtoDAsync_v2", LEGACY_STREAM), ("cuMemcpyHtoDAsync_v2_ptsz", PER_THREAD_STREAM)],
)
def test_stream_zero_is_timed_on_the_stream_that_it_means(start, name, stream):
    bench = Bench(start)
    program = bench.program
    with bench.queued(stream):
        before = program.mark(stream)
        program.call(name, bench.here, bench.host, SIZE, 0)
        after = program.mark(stream)
    seconds = bench.seconds((before, after))
    assert bench.summary()["transfers"]["h2d"]["timed_s"] == approx(seconds, rel=CLOSE)


@pytest.mark.parametrize(("timing", "timed"), [("off", 0), ("copies", MIB), ("all", 2 * MIB - 1)])
def test_each_mode_times_its_own_share(start, timing, timed):
    bench = Bench(start, VRAMPOOL_TIMING=timing)
    with bench.queued():
        bench.move("h2d", MIB)
        bench.move("h2d", MIB - 1)
    summary = bench.summary()
    figures = summary["transfers"]["h2d"]
    assert pick(figures, "count", "bytes") == (2, 2 * MIB - 1)
    assert (figures["timed_bytes"] or 0, summary["untimed_count"]) == (timed, 0)
    rates = (figures["gb_s"], summary["total_duration_s"], summary["avg_memory_bandwidth_gb_s"])
    assert [rate is None for rate in rates] == [timing == "off"] * 3


@pytest.mark.parametrize(
    ("timing", "nvml", "source"),
    [
        ("off", {}, "nvml"),
        ("copies", {}, "nvml"),
        ("all", {}, "events"),
        ("off", {"VPSIM_NVML": "off"}, None),
        ("copies", {"VPSIM_NVML": "off"}, None),
        ("all", {"VPSIM_NVML": "off"}, "events"),
    ],
    ids=str,
)
def test_utilization_names_its_source(start, timing, nvml, source):
    program = start(VRAMPOOL_TIMING=timing, **nvml)
    program.alloc(KIB)
    wait_for(lambda: program.look().last["utilization_source"] == source, "a first reading")
    for record in (program.look().last, program.finish().summary()):
        assert record["utilization_source"] == source
        assert record["utilization_percent"] == (0 if source else None)


def test_a_running_kernel_fills_each_window_and_windows_add_up(start):
    program = start(VRAMPOOL_TIMING="all", VRAMPOOL_INTERVAL="10ms")
    block, stream = program.alloc(SIZE), program.stream()
    with program.gate(stream):
        program.cuMemsetD8Async(block, 0, SIZE, stream)
        program.look()
        busy = program.look().samples + program.look().samples
    program.cuCtxSynchronize()
    program.look()
    idle = program.look().samples

    for sample in busy:
        assert sample["total_duration_s"] == approx(sample["window_s"], rel=CLOSE)
        assert sample["utilization_percent"] == approx(100, rel=CLOSE)
    for sample in idle:
        assert pick(sample, "total_duration_s", "utilization_percent") == (0, 0)

    log = program.finish()
    summary, whole = log.summary(), Span(log.of("sample"))
    assert all(0 <= sample["utilization_percent"] <= 100 for sample in whole.samples)
    for field in ("total_duration_s", "window_s", "operation_count"):
        assert whole.total(field) == approx(summary[field], rel=0.001), field
    assert whole.traffic() == Span([summary]).traffic() == {"memset": (1, SIZE)}
    assert sum(sample["transfers"]["memset"]["timed_bytes"] for sample in whole.samples) == SIZE


def test_work_that_waits_its_turn_is_not_busy_time(start):
    bench = Bench(start, VRAMPOOL_TIMING="all")
    with bench.queued():
        bench.spin(1)
        waiting = bench.program.look()
    assert waiting.totals("operation_count", "total_duration_s") == (1, 0)


def test_work_is_timed_while_another_stream_captures(start):
    bench = Bench(start, VRAMPOOL_TIMING="all")
    bench.spin(30)
    bench.program.cuStreamBeginCapture_v2(bench.streams[1], CAPTURE_RELAXED)
    bench.program.cuStreamSynchronize(bench.streams[0])
    bench.program.look()
    bench.program.cuStreamEndCapture(bench.streams[1], OUT)
    assert bench.summary()["total_duration_s"] >= 0.03 * (1 - CLOSE)


def test_nothing_is_timed_that_is_submitted_during_a_capture(start):
    bench = Bench(start, VRAMPOOL_TIMING="all")
    bench.program.cuStreamBeginCapture_v2(bench.streams[1], CAPTURE_RELAXED)
    bench.spin(1)
    bench.program.cuStreamEndCapture(bench.streams[1], OUT)
    assert bench.program.driver_calls("cuEventRecord") == 0
    assert pick(bench.summary(), "operation_count", "untimed_count") == (1, 1)


def test_exit_does_not_wait_for_a_running_kernel(start):
    program = start(VRAMPOOL_TIMING="all")
    program.launch(program.kernel("vp_spin"), program.stream(), 3_600_000 * MS)
    running = program.look()
    summary = program.finish().summary()
    assert running.total("total_duration_s") <= summary["total_duration_s"] <= summary["window_s"]
    assert summary["operation_count"] == 1


@pytest.mark.parametrize("version", [12000, 13000])
def test_timing_never_waits_for_the_device(start, version):
    program = start(VRAMPOOL_TIMING="all", VPSIM_DRIVER_VERSION=version)
    block, host, stream = program.alloc(MIB), program.pinned(MIB), program.stream()
    copies = 600
    with program.gate(stream):
        for _ in range(copies):
            program.cuMemcpyHtoDAsync_v2(block, host, KIB, stream)
        assert program.look().traffic() == {"h2d": (copies, copies * KIB)}
        assert program.status("cuStreamQuery", stream) == NOT_READY
    program.cuCtxSynchronize()
    summary = program.finish().summary()
    assert summary["transfers"]["h2d"]["timed_bytes"] // KIB + summary["untimed_count"] == copies


def test_events_are_reused(start):
    program = start(VRAMPOOL_TIMING="all")
    block, stream = program.alloc(KIB), program.stream()
    rounds, copies = 40, 10
    for _ in range(rounds):
        for _ in range(copies):
            program.cuMemsetD8Async(block, 0, KIB, stream)
        program.cuCtxSynchronize()
        program.look()
    assert program.ask("vpsim_live_events") <= program.driver_calls("cuEventCreate") <= 10 * copies
    assert program.finish().summary()["transfers"]["memset"]["timed_bytes"] == rounds * copies * KIB


def test_work_that_cannot_be_timed_still_runs_and_counts(start):
    program = start()
    block, stream = program.alloc(MIB), program.stream()
    program.fail_all("cuEventCreate", OUT_OF_MEMORY)
    program.cuMemsetD8Async(block, 0, MIB, stream)
    program.cuCtxSynchronize()
    summary = program.finish().summary()
    assert pick(summary, "operation_count", "untimed_count") == (1, 1)
    assert pick(summary["transfers"]["memset"], "bytes", "gb_s") == (MIB, None)


def test_timing_goes_on_after_a_reset(start):
    program = start(VRAMPOOL_INTERVAL="1h")
    for _ in range(3):
        program.cuMemsetD8_v2(program.alloc(SIZE), 0, SIZE)
        program.cuCtxSynchronize()
        program.end_primary(0)
        program.use(0)
    assert program.finish().summary()["transfers"]["memset"]["timed_bytes"] == 3 * SIZE


def test_a_graph_launch_is_timed_whole(start):
    bench = Bench(start, VRAMPOOL_TIMING="all")
    program, stream = bench.program, bench.streams[0]
    program.cuStreamBeginCapture_v2(stream, 0)
    bench.spin(10)
    bench.spin(15)
    runnable = program.cuGraphInstantiateWithFlags(OUT, program.cuStreamEndCapture(stream, OUT), 0)
    with bench.queued():
        program.cuGraphLaunch(runnable, stream)
    assert bench.summary()["total_duration_s"] == approx(0.025, rel=CLOSE)
