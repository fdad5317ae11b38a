"""Whole traces under the preload, and the replayer's own handling of its input."""

import re
from itertools import accumulate
from statistics import median

import pytest

from harness import MIB, ROOT, SHARED

GPT2 = ROOT / "tests/replay/gpt2_train.csv"
GPT2_ALLOCATIONS, GPT2_PEAK = 7661, 9_107_137_388
HEADER = "op,id,bytes\n"
SMALL = f"alloc,7,{3 * MIB}\nalloc,8,1\nfree,7,{3 * MIB}\nalloc,7,{2 * MIB}\n"


def shared_traces():
    """Other people's recordings, which are not in the repository."""
    if not SHARED.is_dir():
        absent = pytest.mark.skip(reason=f"{SHARED} is absent")
        return [pytest.param(None, id="absent", marks=absent)]
    return [pytest.param(path, id=path.stem) for path in sorted(SHARED.glob("*.csv"))]


@pytest.fixture
def replay(build, sandbox):
    def run(trace, *arguments, **options):
        if isinstance(trace, str):
            (sandbox.folder / "trace.csv").write_text(trace)
            trace = "trace.csv"
        return sandbox.run(build.program("replay/replay"), trace, *arguments, **options)

    return run


def check_figures(done, sandbox, allocations, peak):
    summary = sandbox.log().summary()
    assert (summary["alloc_count"], summary["peak_live_bytes"]) == (allocations, peak)
    assert f"{allocations} allocations, at most {peak} bytes live" in done.stdout
    return summary


@pytest.mark.parametrize("trace", shared_traces())
def test_shared_trace_reaches_its_listed_peak(replay, sandbox, trace):
    listing = (trace.parent / "README.md").read_text()
    row = re.search(rf"^\| `{trace.stem}` \| ([\d,]+) \| ([\d,]+) \|", listing, re.M)
    allocations, peak = (int(figure.replace(",", "")) for figure in row.groups())
    check_figures(replay(trace, "--no-work"), sandbox, allocations, peak)


def footprint(size):
    granule = 2 * MIB if size > MIB else 512
    return -(-size // granule) * granule


def peak_without_a_pool(trace):
    rows = (line.split(",") for line in trace.read_text().splitlines()[1:])
    return max(accumulate(footprint(int(size)) * (-1) ** (op == "free") for op, _, size in rows))


def fourth_pass_hit_rate(replay, sandbox, trace):
    """The pool is deterministic under a long decay, so the pass is the difference of two runs."""
    summaries = []
    for passes in (3, 4):
        replay(trace, "--no-work", "--passes", passes, VRAMPOOL_DECAY="1h")
        summaries.append(sandbox.log().summary())
        sandbox.log().path.unlink()
    three, four = summaries
    assert four["peak_owned_bytes"] <= 1.25 * peak_without_a_pool(trace) + 256 * MIB, trace.stem
    return (four["pool_hits"] - three["pool_hits"]) / (four["alloc_count"] - three["alloc_count"])


def test_gpt2_settles_into_the_pool(replay, sandbox):
    assert fourth_pass_hit_rate(replay, sandbox, GPT2) >= 0.99


@pytest.mark.skipif(not SHARED.is_dir(), reason=f"{SHARED} is absent")
def test_every_shared_trace_settles_into_the_pool(build, replay, sandbox):
    if build.sanitized:
        pytest.skip("too slow under a sanitizer")
    rates = {t.stem: fourth_pass_hit_rate(replay, sandbox, t) for t in sorted(SHARED.glob("*.csv"))}
    print(*(f"{name}: {rate:.2%}" for name, rate in rates.items()), sep="\n")
    assert min(rates.values()) >= 0.90
    assert median(rates.values()) >= 0.99


VMM = {"VRAMPOOL_POOL": "vmm", "VRAMPOOL_DECAY": "1h"}


def tight_card(trace):
    rows = (line.split(",") for line in trace.read_text().splitlines()[1:])
    peak = max(accumulate(int(size) * (-1) ** (op == "free") for op, _, size in rows))
    return int(1.01 * peak) + 32 * MIB


def vmm_figures(replay, sandbox, trace, **card):
    """Peak owned over peak live, and the fourth pass's driver calls in 1,000 requests."""
    done = replay(trace, "--no-work", "--passes", 4, "--count-calls", **VMM, **card)
    log = sandbox.log()
    log.path.unlink()
    summary = log.summary()
    assert (summary["oom_count"], summary["pool_off_reason"]) == (0, None)
    calls = int(re.findall(r"(\d+) driver calls", done.stdout)[3])
    ratio = summary["peak_owned_bytes"] / summary["peak_live_bytes"]
    return ratio, 1000 * calls / (summary["alloc_count"] / 4)


def test_vmm_fits_gpt2_on_a_tight_card_with_its_data_intact(replay, sandbox):
    done = replay(GPT2, VPSIM_MODEL=tight_card(GPT2), **VMM)
    check_figures(done, sandbox, GPT2_ALLOCATIONS, GPT2_PEAK)


@pytest.mark.skipif(not SHARED.is_dir(), reason=f"{SHARED} is absent")
def test_vmm_fits_every_shared_trace_tightly_and_settles(build, replay, sandbox):
    if build.sanitized:
        pytest.skip("too slow under a sanitizer")
    ratios = []
    for trace in sorted(SHARED.glob("*.csv")):
        ratio, calls = vmm_figures(replay, sandbox, trace)
        _, tight_calls = vmm_figures(replay, sandbox, trace, VPSIM_MODEL=tight_card(trace))
        print(f"{trace.stem}: {ratio:.3f}, {calls:.1f} calls, {tight_calls:.0f} when tight")
        assert calls <= 5
        ratios.append(ratio)
    assert median(ratios) <= 1.10


def test_gpt2_with_copies_and_launches(replay, sandbox):
    summary = check_figures(replay(GPT2), sandbox, GPT2_ALLOCATIONS, GPT2_PEAK)
    assert summary["pool_hits"] > 0
    assert summary["pool_hits"] + summary["driver_alloc_count"] == GPT2_ALLOCATIONS
    transfers = {kind: figures["count"] for kind, figures in summary["transfers"].items()}
    assert min(transfers[kind] for kind in ("h2d", "d2h", "d2d")) > 0
    assert summary["operation_count"] == sum(transfers.values()) + GPT2_ALLOCATIONS


def test_survivors_are_freed_between_passes(replay, sandbox):
    done = replay(HEADER + SMALL, "--passes", 3, "--no-work")
    summary = check_figures(done, sandbox, 9, 3 * MIB + 1)
    assert (summary["live_bytes"], summary["operation_count"]) == (2 * MIB + 1, 0)


def test_runs_without_the_preload_on_windows_line_ends(replay):
    trace = (HEADER + SMALL).replace("\n", "\r\n").rstrip()
    assert f"at most {3 * MIB + 1} bytes live" in replay(trace, preload=False).stdout


def test_find_room(replay):
    assert replay(HEADER + SMALL, "--find-room").stdout == "0\n"
    done = replay(f"{HEADER}alloc,0,{2**50}\n", "--find-room", status=1)
    assert "no device has" in done.stderr


def test_refused_allocation_names_its_line(replay):
    done = replay(f"{HEADER}alloc,0,1\nalloc,1,{2**50}\n", status=1)
    assert "trace.csv:3: " in done.stderr and "CUDA_ERROR_OUT_OF_MEMORY" in done.stderr


@pytest.mark.parametrize(
    ("trace", "complaint"),
    [
        ("", ":1: expected the header"),
        ("id,lower,upper,size\n", ":1: expected the header"),
        (HEADER + "malloc,0,1\n", ":2: expected alloc"),
        (HEADER + "alloc,0\n", ":2: expected an id and a size"),
        (HEADER + "alloc,0,-1\n", ":2: expected an id and a size"),
        (HEADER + f"alloc,0,{2**64}\n", ":2: expected an id and a size"),
        (HEADER + "alloc,0,0\n", ":2: CUDA cannot allocate 0"),
        (HEADER + "alloc,0,1\0\n", ":2: this is not a text file"),
        (HEADER + "x" * 101, ":2: the line is longer"),
        (HEADER + "free,0,1\n", ":2: frees an id that is not live"),
        (HEADER + "alloc,0,1\nfree,0,2\n", ":3: frees another size"),
        (HEADER + "alloc,0,1\nalloc,0,1\n", ":3: allocates an id that is still live"),
        (HEADER + f"alloc,0,{2**63}\nalloc,1,{2**63}\n", ":3: the live blocks add up"),
    ],
)
def test_bad_line_is_named(replay, trace, complaint):
    assert f"trace.csv{complaint}" in replay(trace, status=1, preload=False).stderr


@pytest.mark.parametrize("arguments", [["--passes", "0"], ["--passes", "x"], ["--fast"], ["extra"]])
def test_wrong_usage(replay, arguments):
    assert "Usage:" in replay(HEADER, *arguments, status=2, preload=False).stderr
