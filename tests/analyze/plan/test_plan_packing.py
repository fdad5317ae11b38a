"""Plans are valid and tight. Searches are bounded by rounds, so nothing depends on the clock."""

import random

import plan_shapes
import pytest
from plan_checker import Life, check, csv_lives
from plan_support import checked_plan, plan_json, shared_files

from harness import MIB, ROOT

SOMAS_BOUNDS = {"somas_resnet50": 1_515_472_556, "somas_pangu_2.6B": 5_530_099_775}


@pytest.fixture
def knotty(tmp_path):
    """Its first plan is above the bound."""
    return plan_shapes.write(tmp_path / "knotty.csv", plan_shapes.rows("short", 1500))


@pytest.mark.parametrize(
    ("second", "complaint"),
    [((1, 3, 1, 3), "overlap"), ((1, 3, 1, 0), "overlap"), ((2, 3, 0, 4), "left its aliases")],
)
def test_the_checker_finds_faults(second, complaint):
    lower, upper, place, offset = second
    buffers = [{"id": 0, "size": 4, "offset": 0}, {"id": 1, "size": 4, "offset": offset}]
    with pytest.raises(AssertionError, match=complaint):
        check({"buffers": buffers}, [Life(0, 0, 2, 4, 0), Life(1, lower, upper, 4, place)])


@pytest.mark.parametrize("count", [1, 2, 7, 300, 5000])
@pytest.mark.parametrize("shape", plan_shapes.SHAPES)
def test_shapes(sandbox, shape, count):
    path = plan_shapes.write(sandbox.folder / "in.csv", plan_shapes.rows(shape, count, seed=count))
    plan = checked_plan(sandbox, path, "--rounds", 20)
    assert plan["packed_bytes"] <= 1.15 * plan["lower_bound_bytes"]


def test_an_input_too_large_for_more_than_one_opening(sandbox):
    path = plan_shapes.write(sandbox.folder / "in.csv", plan_shapes.rows("short", 140_000))
    assert checked_plan(sandbox, path, "--rounds", 4)["rounds"] == 4


@pytest.mark.parametrize("seed", range(20))
def test_events_with_empty_and_unfreed_buffers_and_ids_used_again(sandbox, seed):
    rng, held, lines = random.Random(seed), {}, ["op,id,bytes"]
    for _ in range(rng.randint(1, 300)):
        name = rng.randrange(25)
        if name in held:
            lines.append(f"free,{name},{held.pop(name)}")
        else:
            held[name] = rng.choice([0, 1, 8, rng.randrange(100), rng.randrange(2**20)])
            lines.append(f"alloc,{name},{held[name]}")
    (sandbox.folder / "in.csv").write_text("\n".join(lines) + "\n")
    checked_plan(sandbox, sandbox.folder / "in.csv", "--rounds", 100, "--seed", seed)


@pytest.mark.parametrize("size", [0, 1, 2**39])
def test_extreme_sizes(sandbox, size):
    path = plan_shapes.write(sandbox.folder / "in.csv", [(at, at + 3, size) for at in range(9)])
    assert checked_plan(sandbox, path)["packed_bytes"] == 3 * size


@pytest.mark.parametrize(("flag", "alignment"), [("256", 256), ("2M", 2 * MIB)])
def test_alignment(sandbox, knotty, flag, alignment):
    plan = plan_json(sandbox, knotty, "--rounds", 20, "--align", flag)
    check(plan, csv_lives(knotty), alignment)
    assert plan["alignment"] == alignment


def test_the_search_improves_on_the_first_plan(sandbox, knotty):
    first = checked_plan(sandbox, knotty, "--seconds", 0)
    later = checked_plan(sandbox, knotty, "--rounds", 300)
    assert (first["rounds"], later["rounds"]) == (0, 300)
    assert later["packed_bytes"] < first["packed_bytes"]
    assert plan_json(sandbox, knotty, "--rounds", 0) == first


def test_a_seed_gives_one_plan(sandbox, knotty):
    plans = [plan_json(sandbox, knotty, "--rounds", 300, "--seed", seed) for seed in (1, 1, 2)]
    assert plans[0] == plans[1] != plans[2]


def test_the_deadline_ends_a_search(sandbox, knotty):
    assert checked_plan(sandbox, knotty, "--seconds", "50ms", "--rounds", 10**9)["rounds"] < 10**9


def test_the_lower_bound_ends_a_search(sandbox):
    plan = checked_plan(sandbox, ROOT / "tests/replay/gpt2_train.csv", "--seconds", "24h")
    assert plan["packed_bytes"] == plan["lower_bound_bytes"] == 9_107_137_388


@pytest.mark.parametrize("path", shared_files("formats/minimalloc_*.csv"))
def test_minimalloc(sandbox, path):
    assert checked_plan(sandbox, path, "--rounds", 10_000)["packed_bytes"] <= MIB


@pytest.mark.parametrize("path", shared_files("formats/somas_*.csv"))
def test_somas(sandbox, path):
    plan = checked_plan(sandbox, path, "--seconds", 0)
    assert plan["lower_bound_bytes"] == SOMAS_BOUNDS[path.stem]
    assert plan["packed_bytes"] <= 1.04 * plan["lower_bound_bytes"]


@pytest.mark.parametrize("path", shared_files("*.csv"))
def test_recorded_runs_pack_without_waste(sandbox, path):
    plan = checked_plan(sandbox, path, "--seconds", 0)
    assert plan["packed_bytes"] == plan["lower_bound_bytes"]
