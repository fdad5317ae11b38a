"""The exact search, against brute force and on inputs whose best packing is known."""

import random

import plan_shapes
import pytest
from plan_support import checked_plan, run_plan

# No more than 4 bytes are ever live, and yet they need 5.
UNPACKABLE = [
    (0, 1, 2),
    (0, 2, 2),
    (1, 3, 1),
    (1, 4, 1),
    (2, 3, 1),
    (2, 4, 1),
    (3, 5, 2),
    (4, 5, 2),
]


def fits(rows, capacity, offsets=()):
    """Tries every offset for every buffer."""
    if len(offsets) == len(rows):
        return True
    lower, upper, size = rows[len(offsets)]
    taken = [
        (offset, offset + other)
        for (begin, end, other), offset in zip(rows, offsets, strict=False)
        if begin < upper and lower < end
    ]
    return any(
        all(offset + size <= bottom or top <= offset for bottom, top in taken)
        and fits(rows, capacity, (*offsets, offset))
        for offset in range(capacity - size + 1)
    )


def nearly_unpackable(rng):
    """Few random inputs are above their bound, so these are small changes to one that is."""
    rows = [(lower, upper, 2 * size) for lower, upper, size in UNPACKABLE]
    for _ in range(rng.randint(1, 2)):
        lower, upper, size = rows.pop(rng.randrange(len(rows)))
        halves = [(lower, upper, 1), (lower, upper, size - 1)]
        rows += rng.choice([halves, halves[1:], [(lower, upper, size + 1)]])
    return sorted(row for row in rows if row[2])


def tiling(rng, count):
    """A square of side 1,024 cut into rectangles, by straight cuts and by pinwheels."""
    tiles = [(0, 1024, 0, 1024)]
    while len(tiles) < count:
        large = [each for each in tiles if min(each[1] - each[0], each[3] - each[2]) > 2]
        (tile,) = rng.choices(large, [(b - a) * (d - c) for a, b, c, d in large])
        tiles.remove(tile)
        a, b, c, d = tile
        x, far_x = sorted(rng.sample(range(a + 1, b), 2))
        y, far_y = sorted(rng.sample(range(c + 1, d), 2))
        arms = [(a, far_x, c, y), (far_x, b, c, far_y), (x, b, far_y, d), (a, x, y, d)]
        cuts = [[(a, x, c, d), (x, b, c, d)], [(a, b, c, y), (a, b, y, d)]]
        tiles += rng.choice([[*arms, (x, far_x, y, far_y)], *cuts])
    return [(a, b, d - c) for a, b, c, d in tiles]


def plan_of(sandbox, rows, *flags):
    path = plan_shapes.write(sandbox.folder / "in.csv", rows)
    return checked_plan(sandbox, path, "--rounds", 200_000, *flags)


def test_small_plans_are_as_low_as_brute_force_finds(sandbox):
    rng, above_bound = random.Random(0), 0
    for seed in range(60):
        rows = nearly_unpackable(rng)
        plan = plan_of(sandbox, rows, "--seed", seed)
        assert plan["optimal"], rows
        if plan["packed_bytes"] > plan["lower_bound_bytes"]:
            above_bound += 1
            assert not fits(rows, plan["packed_bytes"] - 1), rows
    assert above_bound >= 10


@pytest.mark.parametrize("seed", range(6))
def test_a_tiling_is_packed_without_a_gap(sandbox, seed):
    plan = plan_of(sandbox, tiling(random.Random(seed), 120), "--seed", seed)
    assert (plan["packed_bytes"], plan["optimal"]) == (1024, True)


def test_independent_parts_are_packed_one_by_one(sandbox):
    rng, rows = random.Random(0), [(0, 8 * 1024, 100)]
    for start in range(0, 8 * 1024, 1024):
        rows += [(start + lower, start + upper, size) for lower, upper, size in tiling(rng, 60)]
    assert plan_of(sandbox, rows)["packed_bytes"] == 1124


def test_waste_that_no_packing_avoids_ends_the_search(sandbox):
    rows = [(lower, upper, 1000 * size) for lower, upper, size in UNPACKABLE]
    plan = plan_of(sandbox, rows)
    assert (plan["lower_bound_bytes"], plan["packed_bytes"], plan["optimal"]) == (4000, 5000, True)
    assert "no packing is smaller" in run_plan(sandbox, "in.csv", "--seconds", "24h").stdout
    assert not plan_of(sandbox, rows, "--rounds", 0)["optimal"]


def test_a_plan_s_rounds_repeat_it(sandbox):
    rows = tiling(random.Random(1), 200)
    plan = plan_of(sandbox, rows, "--seconds", "30ms")
    again = plan_of(sandbox, rows, "--rounds", plan["rounds"])
    assert again == plan
