"""What is known of each CUDA tensor's bytes, and access to them that allocates nothing there.

Knowledge is kept for a whole storage, by its address. Every operation marks its results, so a mark
does not outlive the reuse of an address. Nothing here holds a reference to a tensor or a storage,
since PyTorch reuses memory in place only where it has the sole reference.
"""

from __future__ import annotations

import collections
import contextlib
import ctypes
import sys
from typing import Any

torch: Any = sys.modules["torch"]
Tensor = Any

# Levels of knowledge, from best to worst. A result is as bad as its worst input.
EXACT = 0  # what a GPU would hold
CHOSEN = 1  # follows from the guesses in choices.py
GUESSED = 2  # follows from a placeholder
BLANK = 3  # allocated, and not written by any operation that we saw
UNKNOWN = 4  # not computed; the bytes are garbage

# The most elements of a tensor that is computed on the CPU.
MOST_INTEGERS = 4 * 2**20
MOST_FLOATS = 2**16
MOST_GUESSED_FLOATS = 2**12
_MOST_SPANNED_BYTES = 64 * 2**20

_levels: dict[int, int] = {}
# What a CUDA graph writes again at each replay, unseen. Each has the storage that it is a copy of,
# or else itself.
_captured: dict[int, int] = {}
open_captures = 0

_driver = ctypes.CDLL("libcuda.so.1")

# An extension's kernel is not seen, only counted. Its results are either blank tensors, or ones
# that were just filled with a constant and not read since. The latter then become guesses.
_runtime = ctypes.CDLL(f"libcudart.so.{torch.version.cuda.partition('.')[0]}")
_extension_launches = ctypes.c_uint64.in_dll(_runtime, "vpsim_extension_launches")
_launches_seen = ctypes.c_uint64()
_just_filled: collections.deque[int] = collections.deque(maxlen=8)


def _distrust_fills() -> None:
    _launches_seen.value = _extension_launches.value
    for address in list(_just_filled):
        _levels[address] = max(_levels.get(address, BLANK), GUESSED)
    _just_filled.clear()


def _forget_fill(address: int) -> None:
    with contextlib.suppress(ValueError):
        _just_filled.remove(address)


def note_fill(tensor: Tensor) -> None:
    if _extension_launches.value != _launches_seen.value:
        _distrust_fills()
    address = _storage_address(tensor)
    if address not in _just_filled:
        _just_filled.append(address)


def _storage_address(tensor: Tensor) -> int:
    address: int = tensor.data_ptr() - tensor.storage_offset() * tensor.element_size()
    return address


def level_of(tensor: Tensor) -> int:
    if not tensor.is_cuda or not tensor.numel():
        return EXACT
    address = _storage_address(tensor)
    if address in _just_filled:
        if _extension_launches.value != _launches_seen.value:
            _distrust_fills()
        _forget_fill(address)
    level = _levels.get(address, BLANK)
    if address in _captured:
        return max(min(level, _levels.get(_captured[address], BLANK)), GUESSED)
    return level


def mark_new(tensor: Tensor, level: int) -> None:
    """Marks a tensor that has just been allocated."""
    address = _storage_address(tensor)
    _levels[address] = level
    if address in _just_filled:
        _forget_fill(address)
    if open_captures:
        _captured[address] = address
    elif _captured:
        _captured.pop(address, None)


def mark_written(tensor: Tensor, level: int) -> None:
    """Marks a tensor that was written in place, and may be only a part of its storage."""
    if not tensor.numel():
        return
    address = _storage_address(tensor)
    before = _levels.get(address, BLANK)
    if level >= before or before == BLANK or _fills_storage(tensor):
        _levels[address] = level
    if open_captures:
        _captured[address] = address


def mark_copied(target: Tensor, source: Tensor, level: int) -> None:
    """Marks a tensor into which the simulator has really copied bytes, whatever their worth."""
    mark_written(target, GUESSED if level == BLANK else level)
    if open_captures and source.is_cuda:
        _captured[_storage_address(target)] = _storage_address(source)


def _fills_storage(tensor: Tensor) -> bool:
    # A storage keeps its Python object, and autograd would then not add gradients into it.
    if tensor.storage_offset() or torch._C._current_graph_task_id() >= 0:
        return False
    return bool(tensor.nbytes == tensor.untyped_storage().nbytes())


def is_float(tensor: Tensor) -> bool:
    return bool(tensor.is_floating_point() or tensor.is_complex())


def _span(tensor: Tensor) -> int:
    """The number of elements from the tensor's first to its last."""
    if tensor.is_contiguous():
        return int(tensor.numel())
    return 1 + sum((size - 1) * step for size, step in zip(tensor.shape, tensor.stride()))


def is_dense(tensor: Tensor) -> bool:
    return bool(_span(tensor) == tensor.numel())


def most_elements(tensor: Tensor, most_floats: int = MOST_FLOATS) -> int:
    return most_floats if is_float(tensor) else MOST_INTEGERS


def is_small(tensor: Tensor, most_floats: int = MOST_FLOATS) -> bool:
    if tensor.numel() > most_elements(tensor, most_floats):
        return False
    return bool(_span(tensor) * tensor.element_size() <= _MOST_SPANNED_BYTES)


def _transfer(function: Any, tensor: Tensor, on_host: Tensor) -> None:
    addresses = ctypes.c_uint64(tensor.data_ptr()), ctypes.c_void_p(on_host.data_ptr())
    if function(*addresses, ctypes.c_uint64(on_host.nbytes)):
        raise RuntimeError("the tensor is not in the simulator's memory")


def wait() -> None:
    """Lets the copies that are under way finish."""
    _driver.vpsim_read(ctypes.c_uint64(0), None, ctypes.c_uint64(0))


def _read_span(tensor: Tensor) -> Tensor:
    span = torch.empty(_span(tensor), dtype=tensor.dtype, device="cpu")
    _transfer(_driver.vpsim_read, tensor, span)
    return span


def placeholder(tensor: Tensor) -> int:
    """What stands for an element that was not computed.

    One is a finite loss, a valid divisor and a score that passes a threshold. Zero is an index
    that every table has.
    """
    return 1 if is_float(tensor) else 0


def read(tensor: Tensor) -> Tensor:
    """A copy on the CPU, with placeholders if the values were not computed."""
    if not tensor.numel() or level_of(tensor) >= BLANK:
        return torch.full(tensor.shape, placeholder(tensor), dtype=tensor.dtype, device="cpu")
    return _read_span(tensor).as_strided(tensor.shape, tensor.stride())


def write(tensor: Tensor, values: Tensor) -> None:
    if values.shape != tensor.shape:
        raise RuntimeError("the CPU's result has another shape")
    if not tensor.numel():
        return
    if tensor.is_contiguous():
        span = values.to(tensor.dtype).resolve_conj().resolve_neg().contiguous()
    else:
        span = _read_span(tensor)
        span.as_strided(tensor.shape, tensor.stride()).copy_(values)
    _transfer(_driver.vpsim_write, tensor, span)
