"""vrampool report: which logs it takes, and what it says of them."""

import json
import signal
import socket
import time
from datetime import datetime, timezone

import pytest
from cli_support import device, flowing, only_device, sample, start

from harness import GIB, MIB, ROOT, TIMEOUT_S

SAMPLE = ROOT / "tests/samples/format-1.jsonl"


def chart_rows(text):
    lines = text.splitlines()
    base = next(i for i, row in enumerate(lines) if row[15:18] == " +-")
    return [row[17:] for row in lines[base - 8 : base]]


def test_the_sample_log_gives_its_known_figures(vrampool):
    expected = json.loads(SAMPLE.with_suffix(".expected.json").read_text())
    report = vrampool.json("report", SAMPLE)
    assert (report["format"], report["findings"], report["problems"]) == (1, [], [])
    assert report["processes"][0]["ended"] == "exit"
    card = only_device(report)
    assert {name: card[name] for name in expected} == expected
    assert card["at_peak"] == card["at_end"] == card["ooms"][0]["holders"] == []

    text = flowing(vrampool("report", SAMPLE).stdout)
    assert "This run was simulated" in text
    assert "live 448.00 MiB 64.00 MiB" in text
    assert "1 allocation refused: 2.00 GiB" in text
    assert "host to device 3 6.00 MiB" in text


def test_samples_add_up_to_the_librarys_own_summary(vrampool):
    *records, summary = map(json.loads, SAMPLE.read_text().splitlines())
    assert summary.pop("type") == "summary"
    card = only_device(vrampool.json("report", vrampool.write("cut.jsonl", *records)))
    assert card["rebuilt"]
    pairs = [(card["transfers"][way], moved) for way, moved in summary.pop("transfers").items()]
    for rebuilt, written in [*pairs, (card, summary)]:
        for name, value in written.items():
            near = pytest.approx(value, rel=1e-3, abs=1e-4) if isinstance(value, float) else value
            assert rebuilt[name] == near, name


def test_rebuilt_rates_are_weighted_by_time(vrampool):
    def window(time_s, window_s, busy, seconds):
        moved = {"count": 1, "bytes": 6e9, "timed_bytes": 6e9, "timed_s": seconds}
        rates = {"utilization_percent": busy, "avg_memory_bandwidth_gb_s": 6 / seconds}
        return sample(time_s, window_s=window_s, transfers={"h2d": moved}, **rates)

    windows = [window(1, 1, 100, 1), window(4, 3, 20, 2), sample(9, window_s=5)]
    card = only_device(vrampool.json("report", vrampool.write("a.jsonl", start(), *windows)))
    assert card["utilization_percent"] == pytest.approx(40)
    assert card["avg_memory_bandwidth_gb_s"] == pytest.approx(4)
    assert card["transfers"]["h2d"]["gb_s"] == pytest.approx(4)
    assert (card["window_s"], card["alloc_count"], card["pcie_tx_gb_s"]) == (9, 3, None)


def test_refusals_after_the_last_sample_count(vrampool):
    ooms = [
        {"type": "oom", "device": 0, "time_s": 1.5, "requested_bytes": size, "owned_bytes": 9 * GIB}
        for size in range(1, 101)
    ]
    log = vrampool.write("a.jsonl", start(), device(), sample(1, GIB, oom_count=2), *ooms)
    card = only_device(vrampool.json("report", log))
    assert (card["oom_count"], card["peak_owned_bytes"]) == (102, 9 * GIB)
    assert [oom["requested_bytes"] for oom in card["ooms"]] == [*range(1, 32), 100]


def test_a_running_process_and_then_a_killed_one(vrampool):
    steps = ["alloc=8", "free", "alloc=8", "hold"]
    flags = ["--simulate", "--interval=10ms", "--decay=1h", "--cache=1G", "--trace=off"]
    with vrampool.holding("run", *flags, vrampool.workload, *steps) as process:
        deadline = time.monotonic() + TIMEOUT_S
        while only_device(report := vrampool.json("report"))["alloc_count"] != 2:
            assert time.monotonic() < deadline
        assert report["processes"][0]["ended"] == "running"
        process.send_signal(signal.SIGKILL)
    report = vrampool.json("report")
    assert report["processes"][0]["ended"] == "killed"
    assert (only_device(report)["live_bytes"], only_device(report)["hit_percent"]) == (8 * MIB, 50)
    assert "rebuilt from samples" in flowing(vrampool("report").stdout)


def test_how_a_process_without_a_summary_ended(vrampool):
    def ended(**fields):
        log = vrampool.write("a.jsonl", start(**fields), sample(1))
        return vrampool.json("report", log)["processes"][0]["ended"]

    now = datetime.now(timezone.utc).isoformat()
    assert ended() == "killed"
    assert ended(time=now, settings={"interval": 600}) == "running"
    assert ended(time=now, host=socket.gethostname(), pid=1, start_ticks=2**60) == "killed"


def test_the_default_is_the_latest_run(vrampool):
    for name, run, day, rank in (("a", "new", 3, 1), ("b", "new", 1, 0), ("c", "old", 2, 0)):
        opening = start(program=name, run_id=run, time=f"2020-01-0{day}T00:00:00.000Z", rank=rank)
        vrampool.write(f"logs/{name}.jsonl", opening, device(), sample(1, GIB))

    def programs(*argv, **extra):
        return [p["program"] for p in vrampool.json("report", *argv, **extra)["processes"]]

    assert programs(VRAMPOOL_DIR="logs") == programs("logs", "--run=latest") == ["b", "a"]
    assert programs("logs") == programs("logs", "./logs/a.jsonl") == ["b", "a", "c"]
    assert programs("logs", "--run", "old") == ["c"]
    assert "The latest run is new" in vrampool("report", "logs", "--run=x", status=1).stderr
    assert "1 42 0 1.00 GiB 1.00 GiB 0.0%" in flowing(vrampool("report", "logs").stdout)


def test_no_logs(vrampool):
    assert "RTLD_DEEPBIND" in vrampool("report", status=1).stderr
    vrampool.sandbox.log_dir.mkdir()
    assert "never used CUDA" in flowing(vrampool("report", status=1).stderr)
    assert vrampool.json("report", status=1)["processes"] == []
    assert "gone.jsonl: cannot open" in vrampool("report", "gone.jsonl", status=1).stderr


@pytest.mark.parametrize("spike", [1, 1234, 3000])
def test_the_chart_keeps_a_brief_peak(vrampool, spike):
    samples = [sample(t, GIB, 8 * GIB if t == spike else None) for t in range(1, 3001)]
    text = vrampool("report", vrampool.write("a.jsonl", start(), device(), *samples)).stdout
    top, *_, bottom = chart_rows(text)
    assert top.strip() in ("#", "##")
    assert top.index("#") == pytest.approx(spike / 3000 * 61, abs=1)
    assert bottom == "#" * 62
    assert "8.00 GiB +" in text


def test_the_chart_stacks_live_owned_and_mapped(vrampool):
    levels = {"window_peak_owned_bytes": 4 * GIB, "window_peak_mapped_bytes": 8 * GIB}
    log = vrampool.write("a.jsonl", start(), *(sample(t, 2 * GIB, **levels) for t in (1, 2, 3)))
    assert "".join(row[30] for row in chart_rows(vrampool("report", log).stdout)) == "....::##"


def test_a_short_run_gets_bars(vrampool):
    log = vrampool.write("a.jsonl", start(), sample(1, GIB, peak_mapped_bytes=2 * GIB))
    text = flowing(vrampool("report", log).stdout)
    assert f"Peak live {'#' * 24} 1.00 GiB" in text
    assert f"Peak mapped {'.' * 48} 2.00 GiB" in text


@pytest.mark.parametrize("locale", ["C", "C.UTF-8"])
def test_text_fits_the_terminal_and_its_character_set(vrampool, locale):
    long = "Grüße " * 40 + "x" * 300
    figures = sample(1, 2**62, pool_off_reason=long[:100], alloc_count=2**63 - 1)
    log = vrampool.write("a.jsonl", start(program=long, command=[long]), device(name=long), figures)
    text = vrampool("report", log, SAMPLE, LC_ALL=locale).stdout
    assert max(map(len, text.splitlines())) <= 80
    assert text.isascii() == (locale == "C")
    assert ("Grüße" in text) == ("█" in text) == (locale != "C")


def test_why_the_pool_was_off(vrampool):
    vrampool("run", "--simulate", "--pool=off", vrampool.workload, "alloc=4", "free", "alloc=4")
    reason = vrampool.sandbox.log().summary()["pool_off_reason"]
    text = flowing(vrampool("report").stdout)
    assert f"reuse was off: {reason}" in text
    assert "0.0% hit rate: 0 of 2 allocations" in text


@pytest.mark.parametrize(("live", "in_pool", "parts"), [(9, 0, [5, 3, 1]), (6, 3, [5, 0, 1])])
def test_the_reconciliation_runs_from_tensors_to_the_drivers_figure(vrampool, live, in_pool, parts):
    def moment(time_s, tensors):
        gauges = {"live": live, "driver_idle": in_pool, "untracked": 2, "context": 2}
        gauges |= {"tensor": tensors, "framework_cached": 8 - tensors}
        return sample(time_s, 9 * GIB, **{f"{name}_bytes": n * GIB for name, n in gauges.items()})

    log = vrampool.write("a.jsonl", start(), device(), moment(1, 5), moment(2, 0))
    found = only_device(vrampool.json("report", log))["reconciliation"]
    assert [size // GIB for size in found["live_parts"].values()] == parts
    assert sum(size or 0 for size in found["parts"].values()) == found["driver_bytes"] == 11 * GIB
    assert "5.00 GiB tensors + " in flowing(vrampool("report", log).stdout)


@pytest.mark.parametrize("count", [1, 3])
def test_json_that_is_printed_in_pieces_is_laid_out_as_one_document(vrampool, count):
    logs = [
        vrampool.write(f"{pid}.jsonl", start(pid=pid, command=["two\nlines"]), device(), sample(1))
        for pid in range(1, count + 1)
    ]
    text = vrampool("report", "--json", *logs).stdout
    report = json.loads(text)
    assert text == json.dumps(report, indent=2) + "\n"
    assert [process["command"] for process in report["processes"]] == [["two\nlines"]] * count
