"""Runs a distributed job as its rank 0, with no other rank and no socket.

A process is *alone* where VPSIM_RANKS gives the job's size, under `vrampool fit`, and from the
moment that it asks for NCCL. ranks_launch keeps the launchers from starting other ranks, and
ranks_groups makes process groups that need none. Both are imported only when they are needed,
since this file is loaded into every simulated Python.
"""

from __future__ import annotations

import os
import sys

from . import after_import

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import MutableMapping

MOST_RANKS = 65536
CARDS_IN_A_NODE = 8
MOST_CARDS = 16  # that the simulated driver has

# The module of a library, and the module and function of ours that adapt it once it has run.
_ADAPTERS = (
    ("torch.distributed.distributed_c10d", "ranks_groups", "adapt_groups"),
    ("torch.distributed.rpc", "ranks_groups", "adapt_rpc"),
    ("torch.distributed._symmetric_memory", "ranks_groups", "adapt_symmetric_memory"),
    ("torch.distributed.pipelining.stage", "ranks_groups", "adapt_pipelines"),
    ("torch.nn.parallel.distributed", "ranks_ddp", "adapt_ddp"),
    ("torch.distributed.launcher.api", "ranks_launch", "adapt_torchrun"),
    ("torch.multiprocessing.spawn", "ranks_launch", "adapt_spawn"),
    ("accelerate.utils.launch", "ranks_launch", "adapt_accelerate"),
    ("deepspeed.launcher.multinode_runner", "clusters", "adapt_deepspeed"),
    ("ray._private.worker", "clusters", "adapt_ray"),
    ("ray.dashboard.modules.job.sdk", "clusters", "adapt_ray_jobs"),
)


class _Job:
    asked: int | None = None  # the size that --ranks or a launcher gave
    alone = False
    on_gloo = False  # then the real job has no NCCL to make room for


job = _Job()


def describe_rank_0(environment: MutableMapping[str, str], size: int, in_a_node: int) -> None:
    """Sets what torchrun would tell rank 0, and shows it the cards of its node."""
    if size % in_a_node:
        in_a_node = max(n for n in range(1, CARDS_IN_A_NODE + 1) if size % n == 0)
    for name in ("RANK", "LOCAL_RANK", "GROUP_RANK", "ROLE_RANK"):
        environment[name] = "0"
    for name in ("WORLD_SIZE", "ROLE_WORLD_SIZE", "VPSIM_RANKS"):
        environment[name] = str(size)
    environment["LOCAL_WORLD_SIZE"] = str(in_a_node)
    environment["GROUP_WORLD_SIZE"] = str(size // in_a_node)
    environment.setdefault("VPSIM_DEVICES", str(min(in_a_node, MOST_CARDS)))
    # Scripts read these, but nothing connects to them.
    environment.setdefault("MASTER_ADDR", "127.0.0.1")
    environment.setdefault("MASTER_PORT", "29500")


def _read_size(text: str) -> int:
    if text.isascii() and text.isdigit() and len(text) < 10 and 1 <= int(text) <= MOST_RANKS:
        return int(text)
    from . import notes

    notes.refuse(f"VPSIM_RANKS is {text!r}, and must be a whole number from 1 to {MOST_RANKS}.")


def _adapt_later(library: str, module: str, function: str) -> None:
    def adapt() -> None:
        ours = __import__(f"{__package__}.{module}", fromlist=[function])
        getattr(ours, function)(sys.modules[library])

    after_import(library, adapt)


def install() -> None:
    environment = os.environ
    if environment.get("VPSIM_RANKS"):
        job.asked = _read_size(environment["VPSIM_RANKS"])
        described = environment.get("WORLD_SIZE") == str(job.asked) and "LOCAL_RANK" in environment
        # A launcher of the user's own may start other ranks, which must not turn into rank 0.
        if environment.get("RANK", "0") == "0" and not described:
            describe_rank_0(environment, job.asked, CARDS_IN_A_NODE)
    job.alone = job.asked is not None or bool(environment.get("VPSIM_NOTES"))
    for adapter in _ADAPTERS:
        _adapt_later(*adapter)
