"""Settles a race in DDP, so that `vrampool fit` gives one figure and that the safe one.

In its second step DDP replaces its buckets. ProcessGroupNCCL keeps the old ones alive until its
watchdog, which looks ten times a second, has seen their all-reduce end and another collective has
begun. If the watchdog is late, as it often is on a GPU, they last until that step's backward pass.
Here the watchdog is waited for, and a block of their size is then held for that long.
"""

from __future__ import annotations

import functools
import os
import sys
import weakref
from typing import Any

from .ranks import job
from .ranks_groups import wrap_method

_models: weakref.WeakSet[Any] = weakref.WeakSet()  # that have yet to replace their buckets


def _hold_until_backward(torch: Any, model: Any) -> None:
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    size = sum(weight.numel() * weight.element_size() for weight in weights)
    held = [torch.empty(size, dtype=torch.uint8, device=weights[0].device)]
    owner = weakref.ref(model)

    def release(_: Any) -> None:
        if getattr(owner(), "require_backward_grad_sync", True):
            held.clear()
            for hook in hooks:
                hook.remove()

    hooks = [weight.register_post_accumulate_grad_hook(release) for weight in weights]


def _rebuild(real: Any, reducer: Any) -> Any:
    torch: Any = sys.modules["torch"]
    model = next((model for model in _models if model.reducer is reducer), None)
    if model is None:
        return real(reducer)
    model.process_group._wait_for_pending_works()
    rebuilt = real(reducer)
    if rebuilt:
        _models.discard(model)
        if not job.on_gloo:
            _hold_until_backward(torch, model)
    return rebuilt


@functools.cache
def _watch_rebuilds(torch: Any) -> None:
    from .values.operation import hide_from_compiler

    real = torch.distributed.Reducer._rebuild_buckets

    @hide_from_compiler
    def rebuild_buckets(reducer: Any) -> Any:
        return _rebuild(real, reducer)

    torch.distributed.Reducer._rebuild_buckets = rebuild_buckets


def _set_up(real: Any, model: Any, *args: Any, **named: Any) -> None:
    torch: Any = sys.modules["torch"]
    real(model, *args, **named)
    rebuilds = model.static_graph or not model.find_unused_parameters
    # Versions before 2.8 held no tensors for a collective, and the newer backend is named nccl2.
    if (
        rebuilds
        and model.device_type == "cuda"
        and torch.__version__ >= "2.8"
        and model.process_group._get_backend(model.device).name() == "nccl"
    ):
        _watch_rebuilds(torch)
        _models.add(model)


def adapt_ddp(module: Any) -> None:
    if os.environ.get("VPSIM_FIT"):
        wrap_method(module.DistributedDataParallel, "_ddp_init_helper", _set_up)
