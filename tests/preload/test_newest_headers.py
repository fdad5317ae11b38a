"""Our hooks and our sources against the newest headers that NVIDIA publishes."""

import json
import re
import shlex
import subprocess
from pathlib import Path
from typing import NamedTuple

import pytest

from harness import MIB, fetched
from scripted import OUT

TYPEDEF = re.compile(r"\*\s*PFN_(cu[A-Za-z0-9]+)_v(\d+)(_pt..)?\)\s*\(([^;]*)\);")
TOUCHES_MEMORY_OR_WORK = re.compile(
    r"\b(CUstream|CUdeviceptr\w*|CUmemGenericAllocationHandle\w*|globalAddress)\b"
)
# Every other function with such a parameter must be hooked.
NEED_NO_HOOK = {
    "they only read or mark a stream": """
        cuEventRecord cuEventRecordWithFlags cuStreamCopyAttributes cuStreamGetAttribute
        cuStreamGetCaptureInfo cuStreamGetCtx cuStreamGetDevResource cuStreamGetDevice
        cuStreamGetFlags cuStreamGetGreenCtx cuStreamGetId cuStreamGetPriority cuStreamIsCapturing
        cuStreamSetAttribute cuStreamUpdateCaptureDependencies""",
    "the memory is never our pools'": """
        cuExternalMemoryGetMappedBuffer cuGraphAddMemFreeNode cuGraphMemFreeNodeGetParams
        cuGraphicsResourceGetMappedPointer cuLibraryGetManaged cuMemAdvise cuMemGetLocationInfo
        cuMemHostGetDevicePointer cuMemPoolExportPointer cuMemPoolImportPointer
        cuMemRangeGetAttribute cuMemRangeGetAttributes""",
    "no memory is behind the argument": "cuMemAddressFree cuMemAddressReserve cuMulticastAddDevice",
    "CUDA 12 compiles no kernel that uses a texture reference": """
        cuTexRefGetAddress cuTexRefSetAddress cuTexRefSetAddress2D""",
}
FIRST_64_BIT_VERSION = 3020
SYNTAX_ONLY = ["-fsyntax-only", "-fdiagnostics-color=never"]


class Function(NamedTuple):
    name: str
    version: int
    per_thread: bool
    parameters: str


def headers():
    return fetched("newest-headers") / "nvidia/cu13/include"


def published():
    text = (headers() / "cudaTypedefs.h").read_text()
    found = [Function(n, int(v), bool(twin), p) for n, v, twin, p in TYPEDEF.findall(text)]
    assert len(found) == len(re.findall(r"\*\s*PFN_", text)) > 600
    return found


def addresses_of(program, library):
    rows = Path(f"/proc/{program.process.pid}/maps").read_text().splitlines()
    ends = [row.split()[0].split("-") for row in rows if row.endswith(str(library))]
    return range(int(ends[0][0], 16), int(ends[-1][1], 16))


def test_every_published_function_is_hooked_or_needs_no_hook(build, start):
    version = re.search(r"#define CUDA_VERSION (\d+)", (headers() / "cuda.h").read_text())[1]
    program = start(VPSIM_DRIVER_VERSION=version, VRAMPOOL_VERBOSITY="debug")
    functions = published()
    answers = {each: program.look_up(*each[:3]) for each in functions}
    assert [each[:3] for each in functions if not answers[each]] == [], "the simulator lacks these"

    ours = addresses_of(program, build.library)
    hooked = {each.name for each in functions if answers[each] in ours}
    unhooked = [each for each in functions if answers[each] not in ours]
    missed = [f[:3] for f in unhooked if f.name in hooked and f.version >= FIRST_64_BIT_VERSION]
    assert missed == [], "other versions of these are hooked"
    touching = {f.name for f in functions if TOUCHES_MEMORY_OR_WORK.search(f.parameters)}
    assert touching - hooked == set(" ".join(NEED_NO_HOOK.values()).split())

    # cuda-bindings looks every one of them up at its first call.
    for _ in range(5):
        program.free(program.cuMemAlloc_v2(OUT, 4 * MIB))
    assert "no hook for" not in program.stderr()
    assert program.finish().summary()["pool_hits"] > 0


def test_the_sources_compile_without_a_warning(build):
    if build.sanitized or build.emulator or build.options["optimization"] == "0":
        pytest.skip("one build is enough")
    entries = json.loads((build.root / "compile_commands.json").read_text())
    commands = {entry["file"]: shlex.split(entry["command"]) for entry in entries}
    checked, complaints = 0, ""
    for source, words in commands.items():
        flags = words[len(build.compiler) : words.index("-MD")]
        if not any(flag.startswith("-isystem") for flag in flags):
            continue
        argv = [build.compiler[-1], f"-isystem{headers()}", *flags, *SYNTAX_ONLY, source]
        done = subprocess.run(argv, cwd=build.root, capture_output=True, text=True, check=False)
        checked += 1
        complaints += done.stderr
    assert checked > 100
    assert not complaints, complaints
