"""Inductor pads a matrix of an odd size if that is faster, and finds out by timing both ways.

Simulated times say nothing, so every such matrix is padded, which takes the more memory.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

from . import after_import, notes

_MODULE = "torch._inductor.fx_passes.pad_mm"


def _with_caveat(decide: Callable[[Any], bool]) -> Callable[[Any], bool]:
    def wrapper(match: Any) -> bool:
        pads = decide(match)
        if pads:
            notes.caveat(
                "On a GPU, torch.compile decides by timing whether to pad matrices of odd sizes. "
                "Here it always does, and the peak may be off by a few percent."
            )
        return pads

    return wrapper


def _always_pad() -> None:
    config: Any = sys.modules["torch._inductor.config"]
    config.force_shape_pad = True
    module = sys.modules[_MODULE]
    for name in ("should_pad_mm", "should_pad_bmm", "should_pad_addmm"):
        if hasattr(module, name):
            setattr(module, name, _with_caveat(getattr(module, name)))


def install() -> None:
    after_import(_MODULE, _always_pad)
