"""JAX's work, on whole numbers, whose sums are exact in whichever order XLA's tuning adds them."""

import os

import jax
import jax.numpy as jnp
import numpy as np
from protocol import figure, run_parts, show, skip

random = np.random.default_rng(0)


def whole_numbers(*shape):
    return jnp.asarray(random.integers(-2, 3, shape).astype(np.float32))


def train():
    def loss(weight, values):
        return jax.nn.relu(jnp.dot(values, weight, precision="highest") + 1).sum()

    @jax.jit
    def step(weight, values):
        return jnp.clip(weight - jnp.sign(jax.grad(loss)(weight, values)), -2, 2)

    weight = whole_numbers(1024, 1024)
    for _ in range(8):
        weight = step(weight, whole_numbers(256, 1024))
    show("weights", np.asarray(weight).tobytes())


def sort():
    for turn in range(3):
        values = jnp.asarray(random.integers(0, 1000, 2**20, dtype=np.int32))
        show(f"sort {turn}", np.asarray(jnp.cumsum(jnp.sort(values))).tobytes())


def preallocation():
    figure("total_bytes", jax.devices()[0].memory_stats()["bytes_limit"])


# The variable lets the tests try this script where there is no GPU.
if jax.default_backend() != "gpu" and os.environ.get("CLIENTS_ON_THE_CPU") != "1":
    skip("a JAX that can use this GPU")
run_parts(globals())
