"""Gives small tensors their right values, though the simulator's kernels compute nothing.

Each CUDA kernel of PyTorch's is replaced in the dispatcher by one that first runs the original, so
that it allocates as ever, and then works a small result out on the CPU. A TorchDispatchMode would
be simpler, but it changes the allocations and turns torch.compile off.

    contents    what is known of each tensor's bytes, and access to them
    operation   the replacement of an ordinary kernel
    special     those of copies, reads by the host, value-dependent shapes and collectives
    choices     guesses for argmax, topk and the like
    foreign     kernels that bypass the dispatcher: Triton's, and those of CUDA graphs
    reads       caveats for values that reach the program, and an end to endless loops
    uses        what the program's source does with such a value
"""

from __future__ import annotations

import ctypes
import os
import sys
import warnings
from typing import Any

from vrampool_sim import notes

torch: Any = sys.modules["torch"]

# These have nothing to compute: they make views, or answer from shapes.
_LEFT_ALONE = {
    "as_strided",
    "view",
    "view_as_real",
    "view_as_complex",
    "_reshape_alias",
    "_nested_view_from_buffer",
    "unfold",
    "set_",
    "is_set_to",
    "record_stream",
    "_fused_sdp_choice",
    "_assert_async",
}
# These have one kernel for all devices, so they are not listed among CUDA's.
_GENERIC = {"aten::copy_", "aten::_is_all_true"}
# PyTorch passes these a number wrapped in a CUDA tensor, which it cannot hand to Python. Their
# callers are replaced.
_NOT_CALLABLE = {"aten::pow.Tensor_Tensor_out", "aten::isin.Tensor_Tensor_out"}

_libraries: dict[str, Any] = {}  # a library's kernels last as long as it does


def _replace_kernels() -> None:
    from . import foreign, special

    names = {*torch._C._dispatch_get_registrations_for_dispatch_key("CUDA"), *_GENERIC}
    for name in sorted(names - _NOT_CALLABLE):
        space, overload = name.split("::")
        kind = special.kind_of(space, overload.partition(".")[0])
        if kind is None or overload.partition(".")[0] in _LEFT_ALONE:
            continue
        if space not in _libraries:
            # torch.library.Library would refuse a kernel that the program registers over ours.
            _libraries[space] = torch._C._dispatch_library("IMPL", space, "", __file__, 0)
        _libraries[space].impl(overload, "CUDA", kind(name).kernel, True)
    foreign.install()


def _is_simulated() -> bool:
    """The stubs are for CUDA 12 and 13, and say so themselves if the driver is not ours."""
    if str(torch.version.cuda).partition(".")[0] not in ("12", "13"):
        return False
    try:
        return hasattr(ctypes.CDLL("libcuda.so.1"), "vpsim_read")
    except OSError:
        return False


def install() -> None:
    if not _is_simulated():
        return
    if os.environ.get("VPSIM_VALUES") == "off":
        notes.caveat(_no_values("VPSIM_VALUES is off"))
    elif os.environ.get("VPSIM_WORKSPACE_BYTES", "").strip("0"):
        # PyTorch tries a smaller workspace after a C++ exception, and one that has passed through
        # Python is no longer of that type.
        notes.caveat(_no_values("VPSIM_WORKSPACE_BYTES is set"))
    elif not hasattr(torch.library, "get_kernel"):
        notes.caveat(_no_values("this PyTorch is older than 2.9"))
    else:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # that a kernel is overridden
            _replace_kernels()


def _no_values(reason: str) -> str:
    return (
        f"No tensor's values are computed, because {reason}. Sizes and loops that depend on "
        "values, as in masks, routing and generation, may be wrong."
    )
