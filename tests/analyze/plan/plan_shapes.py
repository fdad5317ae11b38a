"""Seeded workloads in shapes that are hard in different ways: lists of (lower, upper, size)."""

import random


def short(rng, at, count):
    return at, at + rng.randint(1, 200)


def long(rng, at, count):
    return sorted(rng.sample(range(4 * count), 2))


def crowded(rng, at, count):
    """Nine in ten live at once."""
    if at % 10 == 0:
        lower = rng.randrange(2 * count)
        return lower, lower + rng.randint(1, 200)
    return rng.randrange(count), count + rng.randrange(count)


def nested(rng, at, count):
    """A stack, with a temporary beside each level."""
    if at % 2:
        lower = rng.randrange(2 * count)
        return lower, lower + rng.randint(1, 8)
    return at, 2 * count - at


def sliding(rng, at, count):
    """A queue that holds a quarter of them."""
    return at, at + count // 4 + 1


def mixed(rng, at, count):
    """Lifetimes of every scale."""
    return at, at + int(count ** rng.random())


SHAPES = {shape.__name__: shape for shape in (short, long, crowded, nested, sliding, mixed)}


def rows(shape, count, seed=0):
    rng = random.Random(seed)
    return [(*SHAPES[shape](rng, at, count), int(2 ** rng.uniform(8, 24))) for at in range(count)]


def write(path, lifetimes):
    lines = (f"{at},{lower},{upper},{size}\n" for at, (lower, upper, size) in enumerate(lifetimes))
    path.write_text("id,lower,upper,size\n" + "".join(lines))
    return path
