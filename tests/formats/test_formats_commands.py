"""How a reader is chosen, and what each command makes of another tool's file."""

import csv
import gzip
import json

import pytest

EVENTS = "op,id,bytes\nalloc,1,4096\nalloc,2,1048576\nfree,1,4096\n"


@pytest.mark.parametrize("name", ["a.trace", "a.jsonl", "a.pickle"])
def test_the_name_does_not_matter(files, scenes, name):
    assert scenes.device(files.write(EVENTS, name))["alloc_count"] == 2


def test_standard_input(scenes):
    (process,) = scenes.report("-", stdin="VRAM\n" + EVENTS)["processes"]
    assert (process["file"], process["file_format"]) == ("standard input", "events")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (gzip.compress(EVENTS.encode()), "compressed with gzip"),
        (b"PK\x03\x04\x14\x00", "zip archive"),
        (b"alloc,1,4096\n", "header op,id,bytes or id,lower,upper,size"),
    ],
    ids=["empty", "gzip", "zip", "unknown"],
)
@pytest.mark.parametrize("command", ["report", "plan"])
def test_what_cannot_be_read(files, command, content, message):
    assert message in files.command(command, files.write(content), status=1).stderr


def test_the_size_limit(files):
    with (files.folder / files.write(EVENTS)).open("r+b") as file:
        file.truncate(2**30 + 1)
    assert "1 GiB at most" in files.command("report", "input", status=1).stderr


def test_the_json_keeps_its_shape_and_unknown_figures_are_null(files, scenes):
    (ours,) = scenes.report(files.write(files.sample("format-1.jsonl"), "log"))["processes"]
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
