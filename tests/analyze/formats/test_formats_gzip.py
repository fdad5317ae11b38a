"""Files that are compressed with gzip, and common files that are named and not read."""

import gzip
import io
import json
import sqlite3
import tarfile
import zlib

import pytest

EVENTS = b"op,id,bytes\nalloc,1,4096\nalloc,2,1048576\nfree,1,4096\n"
RUN = ["format-1.jsonl", "format-1-traced.trace"]


def devices(report):
    return [process["devices"] for process in report["processes"]]


@pytest.mark.parametrize("name", ["events.csv", "snapshot.pickle", "xla-whole.pb", *RUN])
def test_every_format_reads_the_same(files, scenarios, name):
    plain = scenarios.report(files.write(files.sample(name)))
    assert devices(scenarios.report(files.write(gzip.compress(files.sample(name))))) == devices(
        plain
    )


def test_members_follow_one_another_and_zeros_may_pad_the_last(files):
    content = gzip.compress(EVENTS[:20]) + gzip.compress(EVENTS[20:]) + bytes(512)
    assert files.device(content)["peak_live_bytes"] == 1052672


@pytest.mark.parametrize("keeps", [False, True], ids=["gzip", "gzip --keep"])
def test_a_folder_of_compressed_logs(files, scenarios, keeps):
    for folder in ("plain", "packed"):
        (files.folder / folder).mkdir()
    for name in RUN:
        files.write(gzip.compress(files.sample(name)), f"packed/{name}.gz")
        for folder in ("plain", "packed")[: 1 + keeps]:
            files.write(files.sample(name), f"{folder}/{name}")
    expected = devices(scenarios.report("plain"))
    assert devices(scenarios.report("packed", "--run=sample")) == expected
    assert len(expected) == len(RUN)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (gzip.compress(EVENTS)[:-9], "gzip file is cut short"),
        (gzip.compress(EVENTS)[:-8] + bytes(8), "gzip file is damaged"),
        (gzip.compress(EVENTS) + b"more", "gzip file is damaged"),
        (gzip.compress(gzip.compress(EVENTS)), "gzip twice"),
        (gzip.compress(b""), "empty"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_gzip_gives_no_figures(files, content, message):
    (line,) = files.refusal(content).splitlines()
    assert message in line


def test_the_limit_is_on_what_it_unpacks_to(files):
    packer = zlib.compressobj(1, wbits=31)
    member = packer.compress(bytes(2**24)) + packer.flush()
    assert "1 GiB at most" in files.refusal(member * 65)


def tar():
    with io.BytesIO() as stream:
        with tarfile.open(fileobj=stream, mode="w:gz") as archive:
            archive.addfile(tarfile.TarInfo("logs/a.jsonl"))
        return stream.getvalue()


KINETO = {"schemaVersion": 1, "deviceProperties": [], "traceEvents": []}
PPROF = b"\x0a\x04\x08\x01\x10\x02\x0a\x04\x08\x03\x10\x04\x32\x00\x32\x0ballocations"


@pytest.mark.parametrize(
    ("content", "name", "remedy"),
    [
        ("HloModule jit_f, is_scheduled=true\n", "XLA's text dumps", "--xla_dump_hlo_as_proto"),
        ("BufferAssignment:\nallocation 0: size 4\n", "XLA's text dumps", "hlo.pb"),
        ("Memory Space: default (color=0)\nTotal bytes: 4\n", "XLA's text dumps", "hlo.pb"),
        ("\nTotal bytes used: 4 (4B)\n", "XLA's text dumps", "hlo.pb"),
        ("\ufeff\r\nHloModule jit_f\r\n", "XLA's text dumps", "hlo.pb"),
        (json.dumps(KINETO), "PyTorch's profiler", "_dump_snapshot"),
        ("\n" + json.dumps(KINETO, indent=2), "PyTorch's profiler", "vrampool run"),
        (gzip.compress(b'{"displayTimeUnit":"ns","traceEvents":[]}'), "Chrome's", "xplane.pb"),
        (gzip.compress(PPROF), "pprof", "hlo.pb"),
        (b"NVIDIA Tegra Profiler Report 2025@1\n\x0b", "Nsight Systems", "vrampool run"),
        (b"NVR\0\x02\0\0\0", "Nsight Compute", "vrampool run"),
        (b"\x48" + bytes(7) + b"crc!\x09\x1a\x0dbrain.Event:2", "TensorBoard", "xplane.pb"),
        ("timestamp, memory.used [MiB]\n1, 3 MiB\n", "nvidia-smi", "vrampool run"),
        ("|====|\n| PyTorch CUDA memory summary, device ID 0 |\n", "memory_summary", "snapshot"),
        ('{"segments": [{"segment_type": "large"}]}', "as JSON", "pickle"),
        (tar(), "tar archive", "Unpack"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 20 else "",
)
def test_a_common_file_is_named_with_a_way_on(files, content, name, remedy):
    (line,) = files.refusal(content).splitlines()
    assert name in line
    assert remedy in line


def test_nsights_database_is_named(files):
    database = sqlite3.connect(files.folder / "report.sqlite")
    database.execute("create table StringIds (id)")
    database.close()
    assert "Nsight Systems" in files.command("plan", "report.sqlite", status=1).stderr


def test_a_trace_past_the_size_limit_is_still_named(files):
    with (files.folder / files.write(json.dumps(KINETO))).open("r+b") as file:
        file.truncate(2**32)
    assert "PyTorch's profiler" in files.command("report", "input", status=1).stderr
