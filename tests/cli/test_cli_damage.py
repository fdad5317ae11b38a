"""Logs that are cut, damaged, foreign or hostile."""

import json
import os
import random
import re
import subprocess

import pytest
from cli_support import device, line, only_device, sample, start

from harness import GIB, MIB, ROOT

SAMPLE = (ROOT / "tests/samples/format-1.jsonl").read_bytes()


def figures_of(vrampool, content):
    report = vrampool.json("report", vrampool.write("a.jsonl", content))
    assert report["problems"] == []
    return report["processes"]


@pytest.mark.parametrize(
    "change",
    [
        lambda log: b"\xef\xbb\xbf" + log,
        lambda log: log.replace(b"\n", b"\r\n"),
        lambda log: log.replace(b"\n", b"\n \n"),
        lambda log: log.rstrip(),
        lambda log: log.replace(b"\n", b'\n{"type": "weather", "device": "wet"}\n'),
        lambda log: log.replace(b'{"type"', b'{"later": [{"a": null}], "type"'),
    ],
    ids=["bom", "crlf", "blank lines", "no last newline", "new records", "new fields"],
)
def test_harmless_changes(vrampool, change):
    assert change(SAMPLE) != SAMPLE
    assert figures_of(vrampool, change(SAMPLE)) == figures_of(vrampool, SAMPLE)


def test_logs_joined_on_standard_input(vrampool):
    first, second = vrampool.json("report", "-", stdin=(SAMPLE * 2).decode())["processes"]
    assert first == second


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (b'{"type": "sam\n', "damaged line"),
        (b"\0" * 4096 + b"\n", "damaged line"),
        (b'{"type": "\xff"}\n', "damaged line"),
        (b"[1, 2]\n", 'not an object with a "type"'),
        (b"[" * 100_000 + b"\n", "nested deeper than the limit of 2048"),
        (b"x" * (3 * MIB) + b"\n", "longer than the limit of 1 MiB"),
        (sample(1.5, device=-1), '"device" is not a number from 0'),
        (sample("soon"), 'without a usable "time_s"'),
        (sample(1), "repeated or out of order"),
        (sample(1.5, alloc_count="many"), '"alloc_count" has a value of the wrong kind'),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_line_is_named_and_the_rest_is_read(vrampool, bad, message):
    log = vrampool.write("a.jsonl", start(), device(), sample(1), bad, sample(2, GIB))
    done = vrampool("report", "--json", log)
    report = json.loads(done.stdout)
    assert (only_device(report)["alloc_count"], only_device(report)["live_bytes"]) == (2, GIB)
    assert [problem["line"] for problem in report["problems"]] == [4]
    assert "a.jsonl: line 4: " in done.stderr
    assert message in done.stderr


def test_missing_samples_are_noticed(vrampool):
    done = vrampool("report", vrampool.write("a.jsonl", start(), sample(1), sample(3)))
    assert "line 3: samples are missing" in done.stderr


def test_messages_are_capped(vrampool):
    done = vrampool("report", vrampool.write("a.jsonl", start(), b"?\n" * 1000))
    assert len(done.stderr.splitlines()) == 6
    assert "995 more" in done.stderr


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "the file is empty"),
        (SAMPLE[:40], "cut off in its first line"),
        (b"step,loss\n1,0.3\n", "line 1: not a vrampool log"),
        (b'{"type": "start", "loss": 0.3}\n{"loss": 0.2}\n', "not a vrampool log"),
        (SAMPLE.decode().encode("utf-16"), "UTF-16"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_with_nothing_to_read(vrampool, content, message):
    bad, good = vrampool.write("bad", content), vrampool.write("good", SAMPLE)
    done = vrampool("report", bad, good, status=1)
    assert message in done.stderr
    assert "GPU 0" in done.stdout


def test_endless_input_and_pipes_do_not_hang(vrampool):
    assert "not a vrampool log" in vrampool("report", "/dev/zero", status=1).stderr
    os.mkfifo(vrampool.write("logs/a.jsonl", SAMPLE).with_name("pipe.jsonl"))
    assert len(vrampool.json("report", "logs")["processes"]) == 1


def test_a_newer_format_says_so(vrampool):
    done = vrampool("report", vrampool.write("a.jsonl", start(format=2), sample(1, GIB)))
    assert "line 1: the log has format 2" in done.stderr
    assert "1.00 GiB" in done.stdout


def test_a_log_without_its_beginning(vrampool):
    done = vrampool("report", vrampool.write("a.jsonl", sample(7, GIB)))
    assert "beginning is missing" in done.stderr
    assert "1.00 GiB" in done.stdout


def test_a_log_cut_anywhere_gives_its_whole_samples(vrampool):
    for end in random.Random(1).sample(range(SAMPLE.index(b'"time_s"'), len(SAMPLE)), 25):
        *whole, rest = SAMPLE[:end].split(b"\n")
        if not rest or SAMPLE[end] == ord("\n"):
            continue
        samples = [r for r in map(json.loads, whole) if r["type"] == "sample"]
        report = vrampool.json("report", vrampool.write("a.jsonl", SAMPLE[:end]))
        assert (only_device(report)["alloc_count"] or 0) == sum(s["alloc_count"] for s in samples)
        (problem,) = report["problems"]
        assert problem["line"] == len(whole) + 1
        assert "cut off" in problem["message"]


def test_any_value_in_any_field_is_survived(vrampool):
    chance = random.Random(2)
    values = [None, -1, 0, 2**63 - 1, 1e308, 9e18, 1e-320, 0.5, "", "x" * 5000, [], {}, [7], True]
    for index in range(60):
        records = [json.loads(text) for text in SAMPLE.splitlines()]
        for record in chance.choices(records, k=40):
            record[chance.choice([key for key in record if key != "type"])] = chance.choice(values)
        vrampool.write(f"logs/{index}.jsonl", *records[: len(records) - index % 2])
    assert len(vrampool.json("report", "logs")["processes"]) == 60
    text = vrampool("report", "logs").stdout
    assert max(map(len, text.splitlines())) <= 80
    assert not re.search(r"\b(nan|inf)\b", text)


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_hostile_text_never_reaches_the_terminal(vrampool, flags):
    evil = "\x1b]0;title\x07\x9b2J\r\u202e%n"
    fields = dict.fromkeys(["program", "host", "run_id", "time"], evil)
    log = vrampool.write(
        evil + os.fsdecode(b"\xff.jsonl"),
        start(command=[evil], **fields),
        device(name=evil),
        sample(1, GIB, pool_off_reason=evil, utilization_source=evil[:2], utilization_percent=1),
        b"\x1b[2J\n",
    )
    done = vrampool("report", *flags, log, LC_ALL="C.UTF-8")
    assert "title" in done.stdout
    assert (done.stdout + done.stderr).replace("\n", "").isprintable()
    if flags:
        assert json.loads(done.stdout)["processes"][0]["command"] == [evil]


def test_memory_does_not_grow_with_the_log(vrampool):
    if vrampool.build.sanitized:
        pytest.skip("sanitizers hold on to freed memory")

    def peak_kib(count):
        argv = [vrampool.path, "report", "-"]
        with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as process:
            process.stdin.write(line(start()))
            for index in range(count):
                record = sample(1 + index // 8, index, device=index % 8)
                process.stdin.write(line(record) + line(record | {"type": "oom"}) + b"?\n")
            process.stdin.flush()
            with open(f"/proc/{process.pid}/status") as status:
                return int(re.search(r"VmHWM:\s*(\d+)", status.read())[1])

    assert peak_kib(30_000) < peak_kib(2_000) + 512
