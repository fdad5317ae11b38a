"""How a reader is chosen, and what each command makes of another tool's file."""

import csv
import json
import lzma

import pytest

EVENTS = "op,id,bytes\nalloc,1,4096\nalloc,2,1048576\nfree,1,4096\n"


@pytest.mark.parametrize("name", ["a.trace", "a.jsonl", "a.pickle"])
def test_the_name_does_not_matter(files, scenarios, name):
    assert scenarios.device(files.write(EVENTS, name))["alloc_count"] == 2


def test_standard_input(scenarios):
    (process,) = scenarios.report("-", stdin="VRAM\n" + EVENTS)["processes"]
    assert (process["file"], process["file_format"]) == ("standard input", "events")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (lzma.compress(EVENTS.encode()), "compressed with xz"),
        (b"PK\x03\x04\x14\x00", "zip archive"),
        (b"alloc,1,4096\n", "header op,id,bytes or id,lower,upper,size"),
    ],
    ids=["empty", "xz", "zip", "unknown"],
)
@pytest.mark.parametrize("command", ["report", "plan"])
def test_what_cannot_be_read(files, command, content, message):
    assert message in files.command(command, files.write(content), status=1).stderr


def test_the_size_limit(files):
    with (files.folder / files.write(EVENTS)).open("r+b") as file:
        file.truncate(2**30 + 1)
    assert "1 GiB at most" in files.command("report", "input", status=1).stderr


def test_the_json_keeps_its_shape_and_unknown_figures_are_null(files, scenarios):
    (ours,) = scenarios.report(files.write(files.sample("format-1.jsonl"), "log"))["processes"]
    (process,) = files.report(EVENTS)["processes"]
    (device,) = process["devices"]
    assert (set(ours) - set(process), set(ours["devices"][0]) - set(device)) == (set(), set())
    assert {process[name] for name in ("pid", "host", "rank", "ended", "duration_s")} == {None}
    zeros = {name for name, value in device.items() if value == 0 and value is not False}
    assert zeros == {"device", "other_bytes"}


def test_text_beside_a_log(files):
    log = files.write(files.sample("format-1.jsonl"), "log")
    text = " ".join(files.command("report", log, files.write(EVENTS)).stdout.split())
    for part in ("1,052,672 bytes", "no times", "step 0", "buffer 2", "1 process", "GPU 0"):
        assert part in text


def test_holders_by_id_are_cut_and_keep_their_sum(files):
    rows = "".join(f"alloc,{number},8\n" for number in range(10_500))
    holders = files.device("op,id,bytes\n" + rows)["at_peak"]
    assert (len(holders), sum(holder["bytes"] for holder in holders)) == (10_001, 84_000)


def test_diff(files):
    before, after = files.write(EVENTS, "a"), files.write(EVENTS + "alloc,3,9999\n", "b")
    done = files.command("diff", "--json", "--threshold=1K", before, after, status=1)
    assert json.loads(done.stdout)["metrics"]["peak_live_bytes"] == {"a": 1052672, "b": 1058575}


def test_exports(files):
    def export(*flags):
        return files.command("export", files.write(EVENTS), *flags)

    rows = csv.DictReader(export("--format=csv", "--table=events").stdout.splitlines())
    assert [(row["live_bytes"], row["time_s"], row["owned_bytes"]) for row in rows] == [
        (live, "", "") for live in ("4096", "1052672", "1048576")
    ]
    assert "--table events" in export("--format=csv").stderr
    events = json.loads(export("--format=perfetto").stdout)["traceEvents"]
    assert [(event["ts"], event["args"]) for event in events][-1] == (2000, {"live": 1})


def test_prometheus_keeps_each_file_under_a_valid_label(files):
    names = [files.write(EVENTS, name) for name in ("a", "b\udcff")]
    lines = files.command("export", "--format=prometheus", *names).stdout.splitlines()
    assert [line for line in lines if line.startswith(("vrampool_live", "vrampool_running"))] == [
        f'vrampool_live_bytes{{device="0",file="{name}"}} 1048576' for name in ("a", r"b\\xff")
    ]


def test_diff_names_a_buffer_plainly(files):
    before, after = files.write(EVENTS, "a"), files.write(EVENTS + "alloc,3,9999\n", "b")
    assert "\nbuffer 3\n" in files.command("diff", before, after).stdout


@pytest.mark.parametrize(
    "argv",
    [
        ["plan", "--xla"],
        ["report", "--html"],
        ["export", "--format=xla", "-o"],
        ["export", "--format=csv", "--table=events", "-o"],
    ],
    ids=" ".join,
)
def test_an_input_is_not_overwritten(files, argv):
    assert "is an input" in files.command(*argv, "./input", files.write(EVENTS), status=1).stderr
    assert (files.folder / "input").read_text() == EVENTS


def test_only_an_empty_interval_gets_the_note_on_them(files):
    intervals = "id,lower,upper,size\na,0,2,8\n"
    notes = [files.device(text)["notes"] for text in (EVENTS, intervals, intervals + "b,1,1,8\n")]
    assert ["lower equals" in " ".join(each) for each in notes] == [False, False, True]
