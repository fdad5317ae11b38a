"""Notices batches of different shapes, since a few steps will hardly have met the largest."""

from __future__ import annotations

import functools
import math
import sys
from collections.abc import Iterator, Mapping
from typing import Any

from . import after_import, notes

_DEEPEST = 4

Shape = tuple[int, ...]

# The shapes of the batches that differed, by the user's line that asked for them.
_varying: dict[str | None, set[Shape]] = {}


def _shapes(batch: Any, depth: int = 0) -> Iterator[Shape]:
    if isinstance(batch, sys.modules["torch"].Tensor):
        if not batch.is_nested:
            yield tuple(batch.shape)
    elif depth < _DEEPEST and isinstance(batch, (Mapping, list, tuple)):
        for part in batch.values() if isinstance(batch, Mapping) else batch:
            yield from _shapes(part, depth + 1)


def _compare(iterator: Any, batch: Any) -> None:
    shape = max(_shapes(batch), key=math.prod, default=())
    first = vars(iterator).setdefault("_vrampool_first_shape", shape)
    # An epoch's last batch has fewer rows than the others, and is no different for that.
    if shape[1:] != first[1:] or shape > first:
        _varying.setdefault(notes.where(), set()).update((first, shape))


def _watch_loaders() -> None:
    iterator: Any = sys.modules["torch.utils.data.dataloader"]._BaseDataLoaderIter
    real = iterator.__next__

    @functools.wraps(real)
    def next_batch(self: Any) -> Any:
        batch = real(self)
        _compare(self, batch)
        return batch

    iterator.__next__ = next_batch


def add_caveats() -> None:
    """Call it when the job is ended early."""
    for place, shapes in _varying.items():
        largest = " x ".join(map(str, max(shapes, key=math.prod)))
        notes.caveat(
            f"The batches differ in shape, and the largest so far was {largest}. A later, larger "
            "one may not fit. To measure the worst case, pad every batch to the full size.",
            place,
        )


def install() -> None:
    after_import("torch.utils.data.dataloader", _watch_loaders)
