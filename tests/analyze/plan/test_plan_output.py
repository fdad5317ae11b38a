"""What `vrampool plan` prints."""

import json

import plan_shapes
from plan_support import plan_json, run_plan

from harness import MIB

EVENTS = f"op,id,bytes\nalloc,7,{MIB}\nalloc,big,{3 * MIB}\nfree,7,{MIB}\nalloc,9,0\n"


def written(sandbox, content):
    (sandbox.folder / "in.csv").write_bytes(content)
    return "in.csv"


def test_text(sandbox):
    page = run_plan(sandbox, written(sandbox, EVENTS.encode())).stdout
    assert page.startswith(
        "in.csv: 3 buffers on device 0\n"
        "  Lower bound    4.00 MiB (4,194,304 bytes) live at once\n"
        "  Packed         4.00 MiB (4,194,304 bytes)\n"
        "  Waste          none: no packing is smaller\n"
        "\n"
        f"The peak: 2 buffers {'-' * 60}\n"
        "       3.00 MiB  75.0%  buffer big\n"
        "       1.00 MiB  25.0%  buffer 7\n"
    )


def test_json(sandbox):
    plan = plan_json(sandbox, written(sandbox, EVENTS.encode()))
    fields = ("id", "size", "alloc_step", "free_step", "alias_of")
    assert [tuple(buffer[field] for field in fields) for buffer in plan["buffers"]] == [
        (7, MIB, 0, 2, None),
        ("big", 3 * MIB, 1, None, None),
        (9, 0, 3, None, None),
    ]
    assert [buffer["id"] for buffer in plan["at_peak"]] == ["big", 7]
    assert (plan["format"], plan["source"], plan["peak_step"]) == (1, "events", 1)
    assert plan["given_bytes"] is None


def test_a_long_peak_is_cut_in_text_alone(sandbox):
    path = plan_shapes.write(sandbox.folder / "in.csv", plan_shapes.rows("short", 1500))
    plan = plan_json(sandbox, path, "--rounds", 3)
    page = run_plan(sandbox, path.name, "--rounds", 3).stdout
    assert sum(buffer["size"] for buffer in plan["at_peak"]) == plan["lower_bound_bytes"]
    assert f"in {len(plan['at_peak']) - 10} more; --json lists them" in page
    assert "over the bound, after 3 rounds of search" in page
    assert max(map(len, page.splitlines())) <= 80
    assert all(note in " ".join(page.split()) for note in plan["notes"])


def test_ids_stay_text(sandbox):
    rows = b'\x1b[2J%s,0,1,4\n"a""\\b",0,1,3\n\xc2\x9b\xc3\xa9,0,1,2\nbad\xff,0,1,1\n'
    path = written(sandbox, b"id,lower,upper,size\n" + rows)
    page, document = run_plan(sandbox, path).stdout, run_plan(sandbox, path, "--json").stdout
    assert r"buffer \x1b[2J%s" in page
    assert all(text.isascii() and "\x1b" not in text for text in (page, document))
    ids = [buffer["id"] for buffer in json.loads(document)["at_peak"]]
    assert ids == ["\x1b[2J%s", 'a"\\b', "\x9bé", r"bad\xff"]


def test_standard_input(sandbox):
    assert "4,194,304 bytes" in run_plan(sandbox, "-", stdin=EVENTS).stdout


def test_no_plan_without_a_workload(sandbox):
    for argv in (["absent.csv"], [written(sandbox, EVENTS.encode()), "--device", 3]):
        done = run_plan(sandbox, *argv, "--json", status=1)
        assert done.stdout == ""
        assert argv[0] in done.stderr


def test_our_own_trace_names_the_code_at_the_peak(sandbox):
    path = written(sandbox, f"op,id,bytes\nalloc,1,{MIB}\nalloc,2,{3 * MIB}\n".encode())
    sandbox.run(sandbox.build.program("replay/replay"), path, "--no-work")
    (trace,) = sandbox.log_dir.glob("*.trace")
    plan = plan_json(sandbox, trace)
    assert plan["packed_bytes"] == 4 * MIB
    where = plan["at_peak"][0]["where"]
    assert "replay" in where
    assert where in " ".join(run_plan(sandbox, trace).stdout.split())
