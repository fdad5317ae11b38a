"""Kernels that run without the dispatcher. What they write is not computed, and must not pass for
the exact values that were at the same address before."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any

from vrampool_sim import after_import

from . import contents
from .contents import BLANK, GUESSED, UNKNOWN
from .operation import Arguments, Keywords, hide_from_compiler, tensors_in

torch: Any = sys.modules["torch"]


def _precede(owner: type, method: str, action: Callable[[Any, Arguments, Keywords], None]) -> None:
    original = getattr(owner, method)

    @functools.wraps(original)
    @hide_from_compiler
    def wrapper(self: Any, *args: Any, **kwargs: Any) -> Any:
        with torch._C.DisableTorchFunction():
            action(self, args, kwargs)
        return original(self, *args, **kwargs)

    setattr(owner, method, wrapper)


def _has_memory(tensor: Any) -> bool:
    # Compiling passes fake tensors, which dispatch to Python.
    return not tensor._python_dispatch


def _before_inductor_kernel(kernel: Any, args: Arguments, _: Keywords) -> None:
    constants = set(kernel.triton_meta.get("constants", ()))
    names = [name for name in kernel.fn.arg_names if name not in constants]
    if not any(name.startswith(("out_ptr", "in_out_ptr")) for name in names):
        _before_triton_kernel(kernel, args, {})  # the user's own, or a matrix product's template
        return
    for name, argument in zip(names, args):
        if "out_ptr" in name or name in kernel.mutated_arg_names:
            for tensor in filter(_has_memory, tensors_in([argument])):
                contents.mark_written(tensor, UNKNOWN)


def _before_triton_kernel(_: Any, args: Arguments, kwargs: Keywords) -> None:
    # There is no telling which arguments it writes, so those that have values keep them as guesses.
    for tensor in filter(_has_memory, tensors_in([*args, *kwargs.values()])):
        contents.mark_written(tensor, GUESSED if contents.level_of(tensor) < BLANK else UNKNOWN)


def _count_captures(change: int, *_: Any) -> None:
    contents.open_captures = max(contents.open_captures + change, 0)


def install() -> None:
    _precede(torch.cuda.CUDAGraph, "capture_begin", functools.partial(_count_captures, 1))
    _precede(torch.cuda.CUDAGraph, "capture_end", functools.partial(_count_captures, -1))
    inductor, triton = "torch._inductor.runtime.triton_heuristics", "triton.runtime.jit"
    after_import(
        inductor,
        lambda: _precede(sys.modules[inductor].CachingAutotuner, "run", _before_inductor_kernel),
    )
    after_import(
        triton, lambda: _precede(sys.modules[triton].JITFunction, "run", _before_triton_kernel)
    )
