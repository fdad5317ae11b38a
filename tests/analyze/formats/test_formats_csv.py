"""The two CSV tables, clean and as people save them."""

import json

import pytest

EVENTS = "op,id,bytes\nalloc,1,4096\nalloc,b,1234567\nfree,1,4096\nalloc,1,512\n"
INTERVALS = "id,lower,upper,size\n0,0,3,4096\nb,3,9,1234567\n2,0,9,512\n"


def each_row(change):
    return lambda text: "".join(change(row.split(",")) + "\n" for row in text.splitlines())


SAVED = {
    "bom": lambda text: "\ufeff" + text,
    "utf-16": lambda text: text.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "semicolons": lambda text: text.replace(",", ";"),
    "spaces": lambda text: text.replace(",", " , "),
    "aligned": lambda text: text.replace(",", "   "),
    "sep": lambda text: "sep=^\n" + text.replace(",", "^"),
    "quotes": each_row(lambda cells: ",".join(f'"{cell}"' for cell in cells)),
    "case": lambda text: text.upper().replace(",B,", ",b,").replace("\nB,", "\nb,"),
    "order": each_row(lambda cells: ",".join(reversed(cells))),
    "extra": each_row(lambda cells: ",".join(['"a, ""b""\nc"', *cells, "", ""])),
    "blank": lambda text: "\n" + text.replace("\n", "\n\n,,\n"),
    "title": lambda text: "VRAM by id, with size,,\n\n" + text,
    "quoted-title": lambda text: '"Large" model, 24" screen\n' + text + '# from "run 2"\n',
    "utf-16-unmarked": lambda text: ("GPU \U0001f4c8\n" + text).encode("utf-16-le"),
    "comment": lambda text: text + "# the end\n",
    "thousands": lambda text: text.replace("4096", '"4,096"').replace("1234567", "1.234.567"),
    "reals": lambda text: text.replace("4096", "4096.0").replace("512", "5.12E+02"),
}


@pytest.mark.parametrize("form", SAVED)
@pytest.mark.parametrize("clean", [EVENTS, INTERVALS], ids=["events", "intervals"])
def test_a_saved_file_reads_as_the_clean_one(files, clean, form):
    assert files.report(SAVED[form](clean)) == files.report(clean)


@pytest.mark.parametrize(
    ("clean", "warning"),
    [
        (EVENTS, 'line 5: bytes "512" is taken as whole'),
        (INTERVALS, 'line 4: size "512" is taken as whole'),
        ("id,size,lower,upper\na,8,0,12\n", 'line 2: upper "12" is taken as whole'),
        ("op,bytes,id\nalloc,8,1\nalloc,8,12\nfree,8,1\n", 'line 4: id "1" is taken as whole'),
        (EVENTS + "free,1,512\n", None),
        (EVENTS + 'alloc,2,"512"\n', None),
        (EVENTS + "# 512\n", None),
        ("op,id,bytes,time\nalloc,1,512,70\n", None),
    ],
    ids=range(8),
)
def test_a_last_number_that_may_be_cut_is_read_with_a_warning(files, clean, warning):
    done = files.command("report", "--json", files.write(clean.rstrip()))
    assert json.loads(done.stdout)["processes"] == files.report(clean)["processes"]
    assert warning in done.stderr if warning else done.stderr == ""


def test_events(files):
    device = files.device(EVENTS)
    assert (device["peak_live_bytes"], device["live_bytes"]) == (1238663, 1235079)
    assert (device["alloc_count"], device["free_count"], device["peak_step"]) == (3, 1, 1)
    held = [(holder["where"], holder["bytes"], holder["stack"]) for holder in device["at_peak"]]
    assert held == [("buffer b", 1234567, []), ("buffer 1", 4096, [])]


def test_a_free_need_not_repeat_the_size(files):
    device = files.device("op,id,bytes\nalloc,7,9\nalloc,007,5\nfree,7,\nfree,007\n")
    assert (device["peak_live_bytes"], device["live_bytes"]) == (14, 0)


def test_an_interval_ends_before_its_upper(files):
    assert files.device(INTERVALS)["peak_live_bytes"] == 1234567 + 512


def test_empty_buffers_are_listed_and_overlap_nothing(files):
    table = "id,lower,upper,size\na,-4,9,100\nb,5,5,70\nc,1,2,0\na,9,10,1\n"
    assert files.device(table)["peak_live_bytes"] == 100
    plan = json.loads(files.command("plan", "--json", files.write(table)).stdout)
    assert sorted(buffer["id"] for buffer in plan["buffers"]) == ["a", "a", "b", "c"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (EVENTS + "free,9,1\n", "line 6: free of unknown id 9"),
        (EVENTS.replace("\n", "\r\n\r\n") + "free,x,1\r\n", 'line 11: free of unknown id "x"'),
        (EVENTS + "alloc,1,1\n", "line 6: id 1 is allocated again"),
        (EVENTS + "alloc,2,-5\n", 'line 6: bytes "-5" is negative'),
        (EVENTS + "alloc,2,1.5\n", "not a whole number"),
        (EVENTS + "alloc,2,1.024\n", 'line 6: bytes "1.024" is ambiguous'),
        ("op;id;bytes\nalloc;2;1,024\n", "is ambiguous"),
        (EVENTS + "alloc,2,1,024\n", "line 6: the header has 3 cells, and this row has 4"),
        (EVENTS + "alloc,2,1.23457E+11\n", "digits may be lost"),
        (EVENTS + "alloc,2,99999999999999999999\n", "too large"),
        (EVENTS + f"alloc,2,{2**39 + 1}\n", "limit of 512 GiB"),
        (EVENTS + "grow,2,1\n", 'line 6: op "grow"'),
        (EVENTS + 'alloc,"2,1\n', "line 6: a quote is never closed"),
        (EVENTS + 'alloc,"2,1\nalloc,"3",1\n', "line 6: a quote is never closed"),
        (EVENTS + 'alloc,"a\r\nb",1\r\nfree,9,1\n', "line 8: free of unknown id 9"),
        (EVENTS + "free,1", "cut off"),
        (EVENTS + "alloc,2,", "cut off"),
        (EVENTS + "free,1,51", "cut off"),
        (INTERVALS + "3,1,", "line 5: the header has 4 cells"),
        (INTERVALS + "3,7,6,1\n", "line 5: upper 6 is below lower 7"),
        (INTERVALS + "b,8,12,1\n", 'line 5: id "b" is allocated again'),
        (INTERVALS + "Total,3,21,1239175\n", "line 5: this looks like a row of sums"),
        ("id,lower,size\n1,2,3\n", 'line 1: the header has no column "upper"'),
        ("op,id,bytes,bytes\nalloc,1,2,3\n", 'two columns "bytes"'),
        ("op,id,bytes\n", "line 1: no rows"),
    ],
    ids=lambda value: "" if "\n" in value else value,
)
def test_a_bad_file_is_explained(files, content, message):
    assert message in files.refusal(content)


@pytest.mark.parametrize(
    ("name", "allocations", "peak"),
    [
        ("convnet_infer_varsize.csv", 24_422, 2_456_116_408),
        ("kin_ddp_train_v100.csv", 13_385, 2_532_893_696),
        ("pt_cs336_train_medium_1024.csv", 7_591, 19_111_272_456),
        ("formats/somas_resnet50.csv", 1_042, 1_515_472_556),
        ("formats/somas_pangu_2.6B.csv", 18_692, 5_530_099_775),
    ],
)
def test_real_files(files, name, allocations, peak):
    device = files.device(files.shared(name))
    assert (device["alloc_count"], device["peak_live_bytes"]) == (allocations, peak)
    assert sum(holder["bytes"] for holder in device["at_peak"]) == peak


@pytest.mark.parametrize(
    ("text", "peak"),
    [
        ("op,id,bytes\n# a note, with commas, too, many\n# alloc,2,8\nalloc,1,4\n", 4),
        ("id,lower,upper,size\n# model x, batch 4\n#1,0,1,4\n# 2,0,1,8\n", 12),
    ],
)
def test_a_comment_may_hold_the_separator(files, text, peak):
    assert files.device(text)["peak_live_bytes"] == peak


def test_a_stray_quote_swallows_no_rows(files):
    device = files.device('id,lower,upper,size\n"a"b,0,1,4\nc,0,1,2\n"d",0,1,1\n')
    assert (device["alloc_count"], device["peak_live_bytes"]) == (3, 7)


def test_damaged_utf16_is_not_read_in_part(files):
    text = EVENTS + "alloc,\ud800,1\n"
    assert "not valid" in files.refusal(text.encode("utf-16", "surrogatepass"))


def test_a_spreadsheets_error_is_no_comment(files):
    assert "line 2" in files.refusal("bytes,op,id\n#N/A,alloc,1\n4,alloc,2\n")


def test_a_column_of_devices_is_said_to_be_ignored(files):
    notes = files.device("op,id,bytes,Device\nalloc,1,4,0\nalloc,2,4,1\n")["notes"]
    assert "column of devices is ignored" in notes[-1]
