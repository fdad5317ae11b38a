"""The reader of Python frames, built alone, against each interpreter's own view of its stack."""

import re
import sys
from pathlib import Path

import pytest

from harness import ROOT, fetched, output_of

pytestmark = pytest.mark.pythons

HERE = Path(__file__).parent
VERSIONS = [f"3.{minor}" for minor in range(9, 16)]
ROWS = ROOT / "src/stack/python_layouts.def"
SOURCES = ["stack/python", "base/lock", "base/message", "base/quiet_io", "base/text"]
SCENARIOS = [
    "nested",
    "callbacks",
    "generators",
    "coroutines",
    "threads",
    "names",
    "recursion",
    "sharing",
    "reuse",
    "fingerprints",
    "unfinished_frames",
    "tracing",
    "no_line_table",
]
QUIET_END = "off: no; at load: 0; at end: 0\n"

each_version = pytest.mark.parametrize("version", VERSIONS)


def interpreter(version):
    return fetched(f"python-{version}") / "bin/python3"


def compile_probe(build, folder, *options):
    sanitizers = [f"-fsanitize={build.sanitizers}"] if build.sanitized else []
    output_of(
        *build.compiler,
        *("-std=c11", "-D_GNU_SOURCE", "-O2", "-g", "-fPIC", "-shared", f"-I{ROOT / 'src'}"),
        *sanitizers,
        *options,
        HERE / "frames_probe.c",
        *(ROOT / f"src/{name}.c" for name in SOURCES),
        *("-Wl,--wrap=calloc", "-ldl", "-pthread", "-o", folder / "probe.so"),
    )
    return folder / "probe.so"


@pytest.fixture(scope="session")
def probe(build, tmp_path_factory):
    return compile_probe(build, tmp_path_factory.mktemp("probe"))


def run_with(sandbox, probe, *argv):
    return sandbox.run(
        *argv,
        preload=False,
        simulate=False,
        LD_PRELOAD=sandbox.build.preload(probe),
        ASAN_OPTIONS="detect_leaks=0",  # the interpreters leak
    )


def play(sandbox, probe, python, scenario, loader="CDLL"):
    return run_with(sandbox, probe, python, HERE / "frames_scenarios.py", probe, loader, scenario)


@each_version
@pytest.mark.parametrize("loader", ["CDLL", "PyDLL"])
@pytest.mark.parametrize("scenario", SCENARIOS)
def test_frames_equal_pythons_own(sandbox, probe, version, loader, scenario):
    done = play(sandbox, probe, interpreter(version), scenario, loader)
    assert (done.stdout, done.stderr) == (QUIET_END, "")


def test_the_python_that_runs_the_tests(sandbox, probe):
    assert play(sandbox, probe, sys.executable, "nested").stdout == QUIET_END


@each_version
def test_frames_end_when_finalization_begins(sandbox, probe, version):
    done = play(sandbox, probe, interpreter(version), "ending")
    assert done.stdout == "atexit: 1\nfinalizing: 0\ndaemon: 3 then 0\n" + QUIET_END


@each_version
def test_a_failed_allocation_loses_one_frame_once(sandbox, probe, version):
    done = play(sandbox, probe, interpreter(version), "no_memory")
    assert done.stderr.count("no host memory") == 1


def test_a_full_table_leaves_out_only_new_frames(sandbox, tmp_path):
    small = compile_probe(sandbox.build, tmp_path, "-DVP_MOST_PYTHON_BYTES=65536")
    done = play(sandbox, small, interpreter("3.12"), "full_table")
    assert done.stderr.count("table of Python frames is full") == 1


def code_size(minor):
    return re.search(rf"\.minor = {minor},.*?\.code_size = (\d+)", ROWS.read_text(), re.S)[1]


@pytest.mark.parametrize(
    ("defines", "reason"),
    [
        ([], "off: no;"),
        (["MARK=PyPy_GetVersion"], "PyPy"),
        (['VERSION_TEXT="2.7.18 (default)"'], "this version"),
        (['VERSION_TEXT="3.8.20 (default)"'], "this version"),
        (["VERSION_NUMBER=0x031000f0"], "this version"),
        (['VERSION_TEXT="3.10.0rc1 (default)"'], "pre-releases"),
        (["VERSION_NUMBER=0x030e00b1"], "pre-releases"),
        (["VERSION_NUMBER=0x030d01f0", "MARK=_Py_MergeZeroLocalRefcount"], "free-threaded"),
        (["VERSION_NUMBER=0x030c01f0", "MARK=PyModule_Create2TraceRefs"], "trace references"),
        (['VERSION_TEXT="3.10.4+ (main)"'], "does not export"),
        (["VERSION_NUMBER=0x030c01f0", "CODE_SIZE=8"], "layout"),
        (["VERSION_NUMBER=0x030d01f0", f"CODE_SIZE={code_size(13)}"], "layout"),
    ],
)
def test_other_programs_capture_nothing(sandbox, probe, tmp_path, defines, reason):
    program, options = tmp_path / "pretend", [f"-D{define}" for define in defines]
    source = HERE / "pretend_python.c"
    output_of(*sandbox.build.compiler, "-rdynamic", *options, source, "-o", program)
    said = run_with(sandbox, probe, program).stdout
    assert reason in said
    assert said.endswith("at load: 0; at end: 0\n")


def test_the_committed_rows_are_the_generated_ones():
    generator = ROOT / "scripts/python_layouts.py"
    assert output_of(sys.executable, generator, *map(interpreter, VERSIONS)) == ROWS.read_text()
