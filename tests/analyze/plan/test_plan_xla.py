"""Plans of XLA files, which bring aliases and a packing of their own, and plans written as one."""

import math
import random
from dataclasses import replace

import plan_hlo
import plan_shapes
import pytest
from plan_checker import Life, check
from plan_support import plan_json, run_plan, shared_files

PEAKS = {"hlo_fused_attn.hlo_proto": 319_291_468, "hlo_conv3d_mi300.hlo_proto": 579_072_000}
ARENA = 2**20


def plan_of(sandbox, lives, offsets, *flags, alignment=1):
    (sandbox.folder / "in.pb").write_bytes(plan_hlo.encode(lives, offsets))
    plan = plan_json(sandbox, "in.pb", "--align", alignment, *flags)
    check(plan, [replace(life, id=f"fusion.{life.id}") for life in lives], alignment)
    return plan


def tiling(rng):
    """A packing with no gap at any time: neighbours are freed, and their bytes cut anew."""
    lives, offsets, held = [], [], {}
    edges = [0, *sorted(rng.sample(range(1, ARENA), 15)), ARENA]
    first, last = 0, 16
    for time in range(100):
        for at in range(first, last):
            held[edges[at]] = Life(len(lives), time, 100, edges[at + 1] - edges[at], len(lives))
            lives.append(held[edges[at]])
            offsets.append(edges[at])
        first = rng.randrange(15)
        last = first + 2
        for edge in edges[first:last]:
            held.pop(edge).upper = time + 1
        edges[first + 1] = rng.randrange(edges[first] + 1, edges[last])
    return lives, offsets


@pytest.mark.parametrize("seed", range(4))
def test_xla_s_packing_is_never_exceeded_and_a_damaged_one_is_not_trusted(sandbox, seed):
    rng = random.Random(seed)
    lives, offsets = tiling(rng)
    plan = plan_of(sandbox, lives, offsets, "--seconds", 0)
    assert plan["packed_bytes"] == plan["given_bytes"] == ARENA
    assert "XLA's own      1.00 MiB, the same" in run_plan(sandbox, "in.pb").stdout
    plan_of(sandbox, lives, offsets, "--seconds", 0, alignment=256)

    rng.shuffle(offsets)
    assert plan_of(sandbox, lives, offsets, "--seconds", 0)["packed_bytes"] > ARENA


@pytest.mark.parametrize("count", [*range(5, 100, 5), 3000])
def test_aliases_of_any_size_and_lifetime(sandbox, count):
    rng, lives = random.Random(count), []
    for at in range(count):
        place = rng.choice(lives).place if lives and rng.random() < 0.4 else at
        upper = math.inf if rng.random() < 0.03 else at + rng.randint(1, 15)
        lives.append(Life(at, at, upper, rng.choice([0, 64, rng.randrange(1000)]), place))
    plan = plan_of(sandbox, lives, [1000 * life.place for life in lives], "--rounds", 60)
    assert plan["packed_bytes"] <= plan["given_bytes"]
    assert sum(buffer["size"] for buffer in plan["at_peak"]) == plan["lower_bound_bytes"]
    assert [buffer["alias_of"] for buffer in plan["buffers"]] == [
        None if life.place == life.id else f"fusion.{life.place}" for life in lives
    ]


def test_bytes_between_aliases_serve_another_buffer(sandbox):
    lives = [Life(0, 0, 1, 100, 0), Life(1, 1, 2, 100, 1), Life(2, 2, 3, 100, 0)]
    assert plan_of(sandbox, lives, [0, 100, 0])["packed_bytes"] == 100


def test_bytes_that_a_larger_alias_has_left_serve_another_buffer(sandbox):
    lives = [Life(0, 0, 2, 100, 0), Life(1, 1, 4, 10, 0), Life(2, 2, 3, 90, 2)]
    assert plan_of(sandbox, lives, [0, 0, 100])["packed_bytes"] == 100


@pytest.mark.parametrize("path", shared_files("formats/hlo_*.hlo_proto.pb"))
def test_real_dumps(sandbox, path):
    plan = plan_json(sandbox, path, "--rounds", 100)
    lives, _ = plan_hlo.decode(path.read_bytes())
    names = [buffer["id"] for buffer in plan["buffers"]]  # of instructions, in the trace's order
    check(plan, [replace(life, id=name) for life, name in zip(lives, names, strict=True)])
    assert plan["lower_bound_bytes"] == PEAKS[path.stem]
    assert plan["packed_bytes"] <= plan["given_bytes"]
    page = " ".join(run_plan(sandbox, path, "--rounds", 100).stdout.split())
    assert plan["at_peak"][0]["where"] in page
    assert "XLA's own" in page
    assert "Not planned" in page


def test_the_written_file_holds_the_plan(sandbox):
    path = plan_shapes.write(sandbox.folder / "in.csv", plan_shapes.rows("short", 1500))
    plan = plan_json(sandbox, path, "--rounds", 50, "--xla", "out.pb")
    lives, offsets = plan_hlo.decode((sandbox.folder / "out.pb").read_bytes())
    written = [{"id": life.id, "size": life.size, "offset": offsets[life.id]} for life in lives]
    check(plan | {"buffers": written}, lives)
    again = plan_json(sandbox, "out.pb", "--seconds", 0)
    assert again["packed_bytes"] <= again["given_bytes"] == plan["packed_bytes"]


def test_where_the_file_goes(sandbox):
    path = plan_shapes.write(sandbox.folder / "in.csv", [(0, 1, 8)])
    printed = run_plan(sandbox, path, "--xla", "-").stdout
    assert "Packed" in run_plan(sandbox, path, "--xla", "out.pb").stdout
    assert printed == (sandbox.folder / "out.pb").read_text(errors="replace")
    assert "absent/out.pb" in run_plan(sandbox, path, "--xla", "absent/out.pb", status=1).stderr
