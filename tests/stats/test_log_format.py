"""The log, against docs/log-format.md."""

import json
import os
import re
import socket
from datetime import datetime, timezone
from itertools import pairwise
from pathlib import Path

import pytest
from pytest import approx

from harness import GIB, KIB, MIB, ROOT, Log
from scripted import OUT, OUT_OF_MEMORY
from watch import DIRECTIONS, Span, pick

PAGE = (ROOT / "docs/log-format.md").read_text()
NAME = r"`([a-z][a-z0-9_]*)`"


def fields_under(heading):
    """The names in the first column of the table that follows the heading."""
    table = re.search(
        rf"{re.escape(heading)}.*?^\|---.*?\n(.*?)(\n\n|\Z)", PAGE, re.DOTALL | re.MULTILINE
    )[1]
    return {name for row in table.splitlines() for name in re.findall(NAME, row.split("|")[1])}


START = fields_under("| Field of `start`")
GAUGES = fields_under("## Gauges")
FIGURES = fields_under("## A window's figures")
PEAKS = set(re.findall(r"`(\w*peak_\w+)`", PAGE))
WINDOW = {"time_s", "window_s", "device", "pool_off_reason"} | GAUGES | PEAKS | FIGURES
FIELDS = {
    "start": START,
    "device": {"device", "name", "uuid", "compute_capability", "vmm", "simulated"}
    | {"total_bytes", "limit_bytes"},
    "mark": {"time_s", "name"},
    "sample": WINDOW,
    "oom": {"time_s", "device"} | fields_under("## Refusals and errors") | GAUGES,
    "summary": WINDOW | {"exit_status"},
}
RARE = {"totals", "pause", "oom_error", "oom_recovered", "other_processes"}
TRANSFER = {"count", "bytes", "gb_s", "timed_bytes", "timed_s"}


def exercise(program):
    """Causes a record of every common type, with figures that are not whole numbers."""
    block = program.alloc(4 * MIB)
    program.cuMemcpyHtoD_v2(block, program.pinned(4 * MIB), 4 * MIB)
    program.free(block)
    assert program.status("cuMemAlloc_v2", OUT, 4096 * GIB) == OUT_OF_MEMORY
    program.call("vrampool_mark", "step")
    program.look()
    return program.finish()


def start_record(program):
    program.alloc(KIB)
    (record,) = program.finish().of("start")
    return record


def refuse(constant):
    raise AssertionError(f"{constant} is not JSON")


def unique_keys(pairs):
    assert len(dict(pairs)) == len(pairs), pairs


def assert_strict_json_lines(path):
    *lines, rest = path.read_bytes().split(b"\n")
    assert rest == b""
    for line in lines:
        assert len(line) < 256 * KIB
        json.loads(line.decode("utf-8"), parse_constant=refuse, object_pairs_hook=unique_keys)


def test_each_record_has_exactly_its_documented_fields(start):
    log = exercise(start())
    assert_strict_json_lines(log.path)
    types = [record["type"] for record in log.records]
    assert {*types, *RARE} == fields_under("## Records") == {*FIELDS, *RARE}
    assert (types[:2], types[-2:]) == (["start", "device"], ["sample", "summary"])
    for record in log.records:
        assert set(record) == FIELDS[record["type"]] | {"type"}, record["type"]
        for name, value in record.items():
            if name.endswith(("_bytes", "_count")) and value is not None:
                assert isinstance(value, int) and value >= 0, name
    for record in [*log.of("sample"), log.summary()]:
        shapes = {direction: set(figures) for direction, figures in record["transfers"].items()}
        assert shapes == dict.fromkeys(DIRECTIONS, TRANSFER)


def test_the_start_record_describes_the_process(build, start):
    before = datetime.now(timezone.utc).replace(microsecond=0)
    program = start(["scripted", "--epochs", "3"], VPSIM_DRIVER_VERSION=12040, TZ="XXX-9")
    pid = program.process.pid
    ticks = int(Path(f"/proc/{pid}/stat").read_text().split()[21])
    record = start_record(program)

    project = json.loads((build.root / "meson-info/intro-projectinfo.json").read_text())
    assert pick(record, "format", "version", "driver_version") == (1, project["version"], 12040)
    assert pick(record, "host", "pid", "start_ticks") == (socket.gethostname(), pid, ticks)
    assert pick(record, "program", "command") == ("scripted", ["scripted", "--epochs", "3"])
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z", record["time"])
    written = datetime.strptime(record["time"], "%Y-%m-%dT%H:%M:%S.%f%z")
    assert before <= written <= datetime.now(timezone.utc)


def test_a_device_record_comes_once_on_first_use(start):
    program = start(VPSIM_DEVICES=3, VPSIM_MODEL="h100")
    for device in (0, 2, 0, 2):
        program.use(device)
        program.alloc(KIB)
    total = program.cuDeviceTotalMem_v2(OUT, 2)
    name = program.ask("room", 64)
    program.cuDeviceGetName(name, 64, 2)
    name = program.read(name, 64).rstrip(b"\0").decode()
    uuid = program.uuid(2)

    log = program.finish()
    assert [record["device"] for record in log.of("device")] == [0, 2]
    assert [record["device"] for record in log.of("summary")] == [0, 2]
    assert log.of("device", 2) == [
        {
            "type": "device",
            "device": 2,
            "name": name,
            "uuid": uuid,
            "compute_capability": "9.0",
            "total_bytes": total,
            "limit_bytes": None,
            "vmm": True,
            "simulated": True,
        }
    ]
    assert next(r for r in log.records if r.get("device") == 2)["type"] == "device"


def test_windows_leave_no_gap_and_idle_devices_are_sampled(start):
    program = start(VPSIM_DEVICES=2)
    program.alloc(2 * MIB)
    program.look(0)
    program.use(1)
    for _ in range(5):
        block = program.alloc(8 * MIB)
        program.cuMemsetD8_v2(block, 0, MIB)
        program.free(block)
        idle = program.look(0)
        assert idle.totals("alloc_count", "operation_count") == (0, 0)
        assert idle.last["live_bytes"] == 2 * MIB

    log = program.finish()
    counts = [field for field in FIGURES if field.endswith(("_count", "_hits"))]
    for device in (0, 1):
        samples, summary = log.of("sample", device), log.summary(device)
        for earlier, later in pairwise(samples):
            assert later["time_s"] - later["window_s"] == approx(earlier["time_s"], abs=1e-5)
        first_use = samples[0]["time_s"] - samples[0]["window_s"]
        assert summary["time_s"] == approx(samples[-1]["time_s"], abs=1e-5)
        assert summary["time_s"] - summary["window_s"] == approx(first_use, abs=1e-5)
        assert Span(samples).totals(*counts) == pick(summary, *counts)
    assert pick(log.summary(1), "alloc_count", "free_count", "operation_count") == (5, 5, 5)


def test_window_peaks_fall_back_and_lasting_peaks_do_not(start):
    program = start(VRAMPOOL_POOL="off")
    program.alloc(2 * MIB)
    program.free(program.alloc(6 * MIB))
    spike, calm = program.look(), program.look().last
    for gauge in ("live_bytes", "owned_bytes", "mapped_bytes"):
        assert max(sample[f"window_peak_{gauge}"] for sample in spike.samples) == 8 * MIB
        assert pick(calm, f"window_peak_{gauge}", f"peak_{gauge}") == (2 * MIB, 8 * MIB)
    assert program.finish().summary()["window_peak_live_bytes"] == 8 * MIB


def test_a_handle_is_freed_with_its_last_reference_or_mapping(start):
    program = start()
    handle = program.create(2 * MIB)
    address = program.map(handle, 2 * MIB)
    program.cuMemRelease(handle)
    assert program.look().totals("alloc_count", "driver_alloc_count", "free_count") == (1, 1, 0)
    program.cuMemUnmap(address, 2 * MIB)
    assert program.look().totals("alloc_count", "free_count") == (0, 1)


def test_a_flood_of_refusals_is_counted_but_not_written_out(start):
    program = start(VRAMPOOL_INTERVAL="1h")
    for _ in range(40):
        assert program.status("cuMemAlloc_v2", OUT, 4096 * GIB) == OUT_OF_MEMORY
    log = program.finish()
    assert (len(log.of("oom")), log.summary()["oom_count"]) == (16, 40)


def test_a_killed_program_leaves_whole_lines_and_no_summary(start):
    program = start()
    program.alloc(2 * MIB)
    program.look()
    program.process.kill()
    program.process.wait()
    log = Log(program.watch.path())
    assert log.records[-1]["live_bytes"] == 2 * MIB
    assert log.of("summary") == []


def test_the_file_is_named_for_program_host_and_pid(sandbox, start):
    program = start()
    program.alloc(KIB)
    program.end()
    name = f"scripted.{socket.gethostname()}.{program.process.pid}.jsonl"
    assert sandbox.log().path == sandbox.folder / "vrampool-logs" / name


def test_a_name_that_is_taken_gets_a_suffix(sandbox, launch):
    program = launch()
    stem = f"scripted.{socket.gethostname()}.{program.process.pid}"
    sandbox.log_dir.mkdir()
    taken = sandbox.log_dir / f"{stem}.jsonl"
    taken.write_text("precious")
    program.begin()
    program.alloc(KIB)
    program.end()
    assert taken.read_text() == "precious"
    assert Log(sandbox.log_dir / f"{stem}-2.jsonl").summary()["live_bytes"] == KIB


def test_the_folder_is_made_with_its_parents(sandbox, start):
    program = start(VRAMPOOL_DIR="deep/er/Logs ü")
    program.alloc(KIB)
    assert program.finish().path.parent == sandbox.folder / "deep/er/Logs ü"
    assert not sandbox.log_dir.exists()


def test_hostile_arguments_stay_text(sandbox, start):
    texts = ['"}\n{"type":"summary"', "back\\slash", "\x01\x1b[31m\x7f\t", "é€😀\u2028", "%s%n", ""]
    broken = [b"a\xffb", b"cut\xe2\x82", b"\xed\xa0\x80", b"\xc0\xaf"]
    program = start(['../odd "name"\n\x1b', *texts, *broken], VRAMPOOL_RUN_ID=texts[0])
    record = start_record(program)
    assert_strict_json_lines(sandbox.log().path)
    assert record["run_id"] == texts[0]
    assert record["command"][1 : -len(broken)] == texts
    replaced = [re.sub("\ufffd+", "?", text) for text in record["command"][-len(broken) :]]
    assert replaced == ["a?b", "cut?", "?", "?"]
    assert "\x1b" not in program.stderr()


@pytest.mark.parametrize("argument", ["\x01" * 100_000, "€" * 30_000], ids=["control", "wide"])
def test_a_huge_command_is_cut(sandbox, start, argument):
    name, kept, *rest = start_record(start(["scripted", argument, argument]))["command"]
    assert_strict_json_lines(sandbox.log().path)
    kept = kept.rstrip("\ufffd")
    assert (name, rest) == ("scripted", [])
    assert argument.startswith(kept)
    assert 15 * KIB < len(kept.encode()) <= 16 * KIB


def test_a_locale_with_a_decimal_comma_changes_nothing(german, start):
    program = start(VRAMPOOL_INTERVAL="0.0025", VRAMPOOL_CACHE="1.5G", **german)
    assert chr(program.ask("radix")) == ","
    log = exercise(program)
    assert_strict_json_lines(log.path)
    assert pick(log.records[0]["settings"], "interval", "cache") == (0.0025, 3 * GIB // 2)
    assert isinstance(log.summary()["window_s"], float)
    assert "cannot read" not in program.stderr()


SLURM = {"SLURM_JOB_ID": 77, "SLURM_STEP_ID": 3}
TORCHRUN = {"TORCHELASTIC_RUN_ID": "abc"}


@pytest.mark.parametrize(
    ("environment", "run_id"),
    [
        ({"VRAMPOOL_RUN_ID": " Mine "} | SLURM | TORCHRUN, "Mine"),
        ({"VRAMPOOL_RUN_ID": ""} | SLURM | TORCHRUN, "slurm-77.3"),
        ({"SLURM_JOB_ID": 77}, "slurm-77"),
        (TORCHRUN, "torchrun-abc"),
        ({}, "pgid-{group}"),
    ],
)
def test_where_the_run_id_comes_from(start, environment, run_id):
    assert start_record(start(**environment))["run_id"] == run_id.format(group=os.getpgrp())


RANK_SOURCES = ["RANK", "SLURM_PROCID", "OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK"]


@pytest.mark.parametrize("first", range(len(RANK_SOURCES)))
def test_the_rank_comes_from_the_first_source_that_is_set(start, first):
    environment = {name: rank for rank, name in enumerate(RANK_SOURCES) if rank >= first}
    assert start_record(start(**environment))["rank"] == first


@pytest.mark.parametrize("environment", [{}, {"RANK": ""}, {"RANK": "leader"}, {"RANK": '1,"x'}])
def test_an_unknown_rank_is_null(start, environment):
    assert start_record(start(**environment))["rank"] is None
