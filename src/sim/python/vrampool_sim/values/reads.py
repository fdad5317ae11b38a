"""A value that is not exact matters once it decides a size or reaches the program's own code."""

from __future__ import annotations

import contextlib
import os
import sys
import threading
from collections.abc import Iterator
from types import FrameType
from typing import Any

from vrampool_sim import notes

from . import contents, uses
from .contents import BLANK, CHOSEN, EXACT, Tensor

torch: Any = sys.modules["torch"]

_CHOICE = (
    "This line depends on choices that were guessed, because their scores are not computed. "
    "Generated text never ends early, and experts get equal shares of the tokens."
)
_GUESS = (
    "This line uses a value that the simulator did not compute. If the real one leads to other "
    "sizes or another branch, the figures will differ."
)
_GUESSED_SIZE = (
    "The size of a tensor on this line depends on values that the simulator did not compute, so "
    "it is a guess."
)
_LARGEST_SIZE = (
    "The size of a tensor on this line depends on values that the simulator did not compute, so "
    "it was taken to be as large as it can be."
)

_READS_BETWEEN_CHECKS = 2000

_SHIM = os.path.dirname(os.path.dirname(__file__)) + "/"
_TORCH = os.path.dirname(torch.__file__) + "/"
_PASS_ON = (_SHIM, _TORCH + "_tensor.py")
# These read values to print them, to save them or to score an evaluation, and nothing comes of it.
_HARMLESS = (
    *(_TORCH + name for name in ("_tensor_str.py", "serialization.py", "storage.py")),
    "/transformers/trainer_pt_utils.py",
)

_thread = threading.local()
_counts: dict[str | None, int] = {}
_memory_at_check: dict[str | None, tuple[int, int]] = {}


@contextlib.contextmanager
def ignored() -> Iterator[None]:
    before, _thread.ignores = getattr(_thread, "ignores", False), True
    try:
        yield
    finally:
        _thread.ignores = before


def _frames() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        if not frame.f_code.co_filename.startswith(_PASS_ON):
            yield frame
        frame = frame.f_back


def _is_ignored() -> bool:
    if getattr(_thread, "ignores", False):
        return True
    return any(frame.f_code.co_filename.endswith(_HARMLESS) for frame in _frames())


def _end_endless_loop(place: str | None) -> None:
    """A guess is the same every time, so a loop that waits for it to change never ends."""
    count = _counts[place] = _counts.get(place, 0) + 1
    if count % _READS_BETWEEN_CHECKS:
        return
    now = torch.cuda.memory_allocated(), torch.cuda.max_memory_allocated()
    before = _memory_at_check.get(place, (-1, -1))
    _memory_at_check[place] = max(now[0], before[0]), max(now[1], before[1])
    if _memory_at_check[place] == before and uses.is_in_open_loop(_frames()):
        notes.refuse(
            f"This line has read a value that the simulator did not compute {count:,} times, in "
            "a loop that may be waiting for it to change. The program's memory has stopped "
            "growing. Give the loop a fixed number of rounds."
        )


def _caveat(level: int, message: str) -> None:
    place = notes.where()
    reader = next(_frames(), None)
    if level == CHOSEN:
        message = _CHOICE
    elif reader and not notes.is_users(reader.f_code.co_filename):
        message += (
            f" It happens in {os.path.basename(reader.f_code.co_filename)}:{reader.f_lineno}."
        )
    notes.caveat(message, place)
    _end_endless_loop(place)


def note(level: int) -> None:
    if level != EXACT and not _is_ignored():
        _caveat(level, _GUESS)


def note_size(level: int) -> None:
    if level != EXACT and not _is_ignored():
        _caveat(level, _LARGEST_SIZE if level >= BLANK else _GUESSED_SIZE)


def note_number(tensor: Tensor, level: int) -> None:
    """An integer or a truth value counts unless it is only printed. A float is most often a loss
    on its way to a log, so it counts only where the source shows it deciding something."""
    if _is_ignored():
        return
    least = uses.DECIDES if contents.is_float(tensor) else uses.ESCAPES
    if uses.of_value_read(_frames()) >= least:
        _caveat(level, _GUESS)


def note_copy(source: Tensor, target: Tensor, level: int) -> None:
    if source.numel() == 1:
        note_number(source, level)
    elif _is_ignored() or (contents.is_float(source) and _is_offload(target)):
        return
    elif uses.of_value_read(_frames()) != uses.PRINTED:
        _caveat(level, _GUESS)


def _is_offload(target: Tensor) -> bool:
    """Whether PyTorch or the program is only parking weights or activations on the host."""
    caller = next(_frames(), None)
    return caller is None or caller.f_code.co_filename.startswith(_TORCH) or target.is_pinned()
