"""PyTorch's official wheels for CUDA 12 and 13, under `vrampool run --simulate`."""

import re

import pytest

from harness import MIB, ROOT, SHARED, fetched, output_of

pytestmark = pytest.mark.frameworks

HERE = ROOT / "tests/frameworks"
CASES = HERE / "torch_cases.py"
ALLOCATORS = {
    "default": {},
    "expandable": {"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"},
    "async": {"PYTORCH_CUDA_ALLOC_CONF": "backend:cudaMallocAsync"},
    "uncached": {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1", "VRAMPOOL_DECAY": "1h"},
}
# Takes vrampool alone out of what `run` has set up.
WITHOUT_US = 'LD_PRELOAD=$(echo "$LD_PRELOAD" | sed "s|[^:]*/libvrampool.so:||") exec "$@"'


def warnings_in(done):
    """Those of vrampool, less the one that every simulated run begins with."""
    warnings = [line for line in done.stderr.splitlines() if "vrampool: warning" in line]
    return [line for line in warnings if "will hold garbage" not in line]


class Python:
    def __init__(self, sandbox, major, pool="cache"):
        self.pool = pool
        self.sandbox = sandbox
        self.major = major
        self.home = fetched(f"torch-cu{major}")

    def run(self, *argv, flags=("--simulate",), wrapper=(), **options):
        return self.sandbox.run(
            *[self.sandbox.build.command, "run", *flags, "--verbosity=quiet"],
            *[f"--pool={self.pool}", "--", *wrapper],
            *[self.home / "bin/python", *argv],
            preload=False,
            simulate=False,
            TMPDIR=self.sandbox.folder,
            HF_HUB_OFFLINE=1,
            **options,
        )

    def run_both_ways(self, *argv, **options):
        bare = self.run(*argv, wrapper=["sh", "-c", WITHOUT_US, "sh"], **options)
        assert not self.sandbox.logs()
        ours = self.run(*argv, **options)
        ordered = sorted if "torch.distributed.run" in argv else list
        assert ordered(ours.stdout.splitlines()) == ordered(bare.stdout.splitlines())
        assert "not simulated" not in ours.stderr and warnings_in(ours) == []
        return ours.stdout

    def check_peaks(self, output):
        reserved = re.findall(r"^reserved (\d+) (\d+)$", output, re.M)
        summaries = [summary for log in self.sandbox.logs() for summary in log.of("summary")]
        ours = [(s["device"], s["peak_live_bytes"]) for s in summaries if s["peak_live_bytes"]]
        assert sorted(ours) == sorted((int(device), int(peak)) for device, peak in reserved) != []


SETUPS = {"cu12-cache": (12, "cache"), "cu13-cache": (13, "cache"), "cu13-vmm": (13, "vmm")}


@pytest.fixture(params=SETUPS)
def python(sandbox, request):
    return Python(sandbox, *SETUPS[request.param])


# The setups take turns, so that each meets every model and every allocator.
@pytest.mark.parametrize(
    ("python", "case", "allocator"),
    [
        ([*SETUPS][(row + column) % len(SETUPS)], case, allocator)
        for row, case in enumerate(["transformer", "convolutions", "decoding"])
        for column, allocator in enumerate(ALLOCATORS)
    ],
    indirect=["python"],
)
def test_model(python, sandbox, case, allocator):
    output = python.run_both_ways(CASES, case, **ALLOCATORS[allocator])
    summary = sandbox.log().summary()
    assert summary["operation_count"] > 100
    if allocator in ("default", "expandable"):
        python.check_peaks(output)
    if allocator == "async":
        assert f"reserved 0 {summary['peak_owned_bytes']}" in output.splitlines()
    if allocator == "uncached":
        assert summary["pool_hits"] > summary["alloc_count"] / 5


FEATURES = {
    "graph": "2.0 (1024, 1024)",
    "data_loader": "4194303.0",
    "empty_cache": "0 MiB taken",
    "out_of_memory": "8 CUDA out of memory",
    "two_devices": "1048575 True",
    "recurrent": "(10, 4, 32) True",
    "compiled_at_run_time": "(1000,)",
    "gpt2": "(4, 256, 50257) 124439808",
}


# Two setups have both versions and both pools.
@pytest.mark.parametrize("python", ["cu12-cache", "cu13-vmm"], indirect=True)
@pytest.mark.parametrize("case", FEATURES)
def test_feature(python, sandbox, case):
    output = python.run_both_ways(CASES, case, flags=["--simulate=8G", "--devices=2"])
    assert FEATURES[case] in output.splitlines()
    assert len(sandbox.logs()) == 1
    python.check_peaks(output)


@pytest.mark.parametrize("allocator", ["default", "uncached"])
@pytest.mark.parametrize("major", [12, 13])
def test_tensors_survive_a_hundred_sleeps(sandbox, major, allocator):
    done = Python(sandbox, major, "vmm").run(CASES, "sleeps", **ALLOCATORS[allocator])
    assert done.stdout.splitlines()[0] == "100 100"


def test_two_ranks(python, sandbox):
    launcher = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--local-addr=127.0.0.1"]
    rendezvous = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"]
    flags = ["--simulate", "--devices=2"]
    argv = [*launcher, *rendezvous, CASES, "two_ranks"]
    python.check_peaks(python.run_both_ways(*argv, flags=flags, GLOO_SOCKET_IFNAME="lo"))
    starts = [log.records[0] for log in sandbox.logs()]
    assert sorted(start["rank"] for start in starts) == [0, 1]
    assert len({start["run_id"] for start in starts}) == 1


def test_cuda_bindings(python, sandbox):
    output = python.run_both_ways(HERE / "bindings_case.py")
    assert output.splitlines()[-1] == "3 0 CUDA_ERROR_INVALID_VALUE"
    summary = sandbox.log().summary()
    # The cache pool keeps a block only once its size has been asked for again.
    hits = {"cache": 1, "vmm": 2}[python.pool]
    assert (summary["alloc_count"], summary["pool_hits"]) == (4, hits)
    assert summary["mapped_bytes"] - summary["owned_bytes"] == 8 * MIB


def test_a_model_that_is_too_large_ends_in_pytorchs_own_error(python, sandbox):
    done = python.run(CASES, "too_large", flags=["--simulate=8G"], status=1)
    assert "torch.OutOfMemoryError: CUDA out of memory" in done.stderr
    assert "total capacity of 8.00 GiB" in done.stderr
    assert done.stderr.count("kernels compute nothing") == 1
    assert sandbox.log().of("oom")


@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_a_limit_is_the_cards_size_and_ends_in_pytorchs_own_error(python, sandbox, allocator):
    flags = ["--simulate", "--limit=2G"]
    output = python.run(CASES, "fill_the_card", flags=flags, **ALLOCATORS[allocator]).stdout
    size, blocks, error = output.splitlines()[:3]
    assert size == f"{2048 * MIB} {2048 * MIB} {2048 * MIB}"
    assert blocks == "20"
    # With no cache, PyTorch passes the runtime's error on.
    assert error == "True" or allocator == "uncached"
    log = sandbox.log()
    assert {oom["cause"] for oom in log.of("oom")} == {"limit"}
    assert 2000 * MIB <= log.summary()["peak_owned_bytes"] <= 2048 * MIB


@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_the_report_names_the_leaking_line(python, scenarios, allocator):
    python.run(CASES, "leak", flags=["--simulate=4G"], status=None, **ALLOCATORS[allocator])
    source = CASES.read_text().splitlines()
    line = next(number for number, text in enumerate(source, 1) if "kept.append" in text)
    report = scenarios.report()
    (device,) = report["processes"][0]["devices"]
    assert device["headline"].startswith("At the peak, tensors held")
    assert device["headline"].endswith(f"allocated under torch_cases.py:{line}")
    assert f"leak ({CASES}:{line})" in device["ooms"][-1]["holders"][0]["stack"]
    (leak,) = [each for each in report["findings"] if each["kind"] == "leak"]
    assert leak["message"].startswith(f"torch_cases.py:{line} grew")


@pytest.mark.skipif(not SHARED.is_dir(), reason=f"{SHARED} is absent")
@pytest.mark.parametrize(
    ("python", "name"),
    [
        ("cu12-cache", "pt_decomfl_opt"),
        ("cu13-cache", "pt_cs336_train_small"),
        ("cu13-vmm", "pt_cs336_fwd_small"),
    ],
    indirect=["python"],
)
def test_recording_reaches_the_figures_of_its_gpu(python, sandbox, name):
    listing = (SHARED / "README.md").read_text()
    peak, segments = re.search(rf"`{name}` ([\d,]+) in (\d+)", listing).groups()
    peak, segments = int(peak.replace(",", "")), int(segments)
    output = python.run(CASES, "recording", SHARED / f"{name}.csv").stdout
    assert output == f"segments {segments}\nreserved 0 {peak}\n"
    summary = sandbox.log().summary()
    assert (summary["peak_live_bytes"], summary["alloc_count"]) == (peak, segments)


def test_structures_are_laid_out_as_nvidias(build, python, tmp_path):
    (header,) = python.home.glob("lib/*/site-packages/nvidia/*/include/driver_types.h")
    # The wheel's headers include two of the compiler's, for attributes that mean nothing here.
    (tmp_path / "crt").mkdir()
    empty = ["__device_builtin__", "__host__", "__device__", "CUDARTAPI", "CUDART_CB"]
    aligned = "#define {}(n) __attribute__((aligned(n)))\n"
    (tmp_path / "crt/host_defines.h").write_text(
        "".join(f"#define {name}\n" for name in empty)
        + "".join(map(aligned.format, ["__align__", "__builtin_align__"]))
    )
    folders = [f"-I{folder}" for folder in (tmp_path, header.parent, ROOT / "src")]
    flags = ["-fsyntax-only", "-w", f"-DSIM_CUDA_MAJOR={python.major}", "-x", "c"]
    assert output_of(*build.compiler, *folders, *flags, HERE / "layouts.c.in") == ""
