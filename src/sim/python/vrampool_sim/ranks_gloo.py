"""Takes the place of gloo, which would listen on a socket and wait for the other ranks.

Tensors on the host go to PyTorch's `fake` backend, which gathers as twins would. Its other
collectives leave their outputs as they were, so they are completed or refused here.
"""

from __future__ import annotations

import functools
import importlib
import sys
from typing import Any

from . import notes
from .ranks_groups import wrap_method


def _on_host(tensors: Any) -> list[Any]:
    return [t for t in (tensors if isinstance(tensors, list) else [tensors]) if t.is_cpu]


def _reduce(real: Any, group: Any, tensors: Any, *args: Any, **named: Any) -> Any:
    work = real(group, tensors, *args, **named)
    options = args[0] if args else named.get("opts")
    op = getattr(options, "reduceOp", options)
    if getattr(options, "rootRank", group.rank()) == group.rank():
        for tensor in _on_host(tensors):
            if str(tensor.dtype) == "torch.bool":
                continue
            if op is None or op == op.SUM:
                tensor.detach().mul_(group.size())
            elif op == op.PRODUCT:
                tensor.detach().pow_(group.size())
    return work


def _set_up_ddp(real: Any, model: Any, *args: Any, **named: Any) -> Any:
    if model.process_group._get_backend(model.device).name() == "fake":
        notes.refuse(
            "The job uses DDP over gloo on the host, or beside NCCL, which needs every rank to run."
        )
    return real(model, *args, **named)


def _refuse(collective: str, real: Any, group: Any, outputs: Any, *args: Any, **named: Any) -> Any:
    if _on_host(outputs):
        notes.refuse(f"The job makes {collective} of host tensors, which is not simulated.")
    return real(group, outputs, *args, **named)


@functools.cache
def _install(group_type: Any) -> None:
    importlib.import_module("torch.testing._internal.distributed.fake_pg")  # registers it
    for name in ("allreduce", "allreduce_coalesced", "reduce"):
        wrap_method(group_type, name, _reduce)
    ddp = sys.modules["torch.nn.parallel.distributed"].DistributedDataParallel
    wrap_method(ddp, "_ddp_init_helper", _set_up_ddp)
    wrap_method(group_type, "monitored_barrier", lambda *_, **__: None)
    for name in ("alltoall", "alltoall_base", "all_to_all_single"):
        wrap_method(group_type, name, functools.partial(_refuse, "an all-to-all"))
    for name in ("reduce_scatter", "_reduce_scatter_base", "reduce_scatter_single"):
        wrap_method(group_type, name, functools.partial(_refuse, "a reduce-scatter"))


def backend_for(c10d: Any, asked: dict[str, str], job_is_on_gloo: bool) -> Any:
    """The backends that were asked for, by device, with others in the place of gloo.

    DDP cannot run on `fake`, so a job that has only gloo gets the stub of NCCL for its GPUs.
    """
    _install(c10d.ProcessGroup)
    substitutes = {"cpu": "fake", "cuda": "nccl" if job_is_on_gloo else "fake"}
    names = {d: substitutes.get(d, "fake") if name == "gloo" else name for d, name in asked.items()}
    if set(names.values()) == {"fake"}:
        return c10d.Backend("fake")
    return c10d.Backend(",".join(f"{device}:{name}" for device, name in names.items()))
