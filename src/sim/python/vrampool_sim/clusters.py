"""Keeps a simulated job from starting the real one on a cluster.

Under `vrampool fit`, sim/guard also refuses programs such as ssh and srun.
"""

from __future__ import annotations

import functools
import os
from typing import Any

from . import notes


def _refuse_calls(owner: Any, name: str, what: str) -> None:
    def refuse(*args: Any, **kwargs: Any) -> None:
        notes.refuse(
            f"The job uses {what}, which would start the real job on other hosts. Simulate the "
            "command that trains, and give the number of GPUs with --ranks."
        )

    setattr(owner, name, refuse)


def adapt_deepspeed(runners: Any) -> None:
    _refuse_calls(runners.MultiNodeRunner, "__init__", "DeepSpeed's launcher for several nodes")


def adapt_ray_jobs(sdk: Any) -> None:
    _refuse_calls(sdk.JobSubmissionClient, "__init__", "Ray's job server")


def adapt_ray(worker: Any) -> None:
    """With no address, Ray joins any cluster that it finds. One that it starts is simulated."""
    real = worker.init

    @functools.wraps(real)
    def init(address: str | None = None, *args: Any, **kwargs: Any) -> Any:
        if (address or os.environ.get("RAY_ADDRESS") or "local") != "local":
            notes.refuse(
                "The job joins a Ray cluster, which would run it on real GPUs. With no address, "
                "and without RAY_ADDRESS, it gets a simulated one."
            )
        return real("local", *args, **kwargs)

    worker.init = init
