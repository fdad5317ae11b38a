"""Guesses for argmax, topk, sort and sampling over floats that were not computed.

The rows take the candidates in turn, so experts get equal shares of the tokens, which is the best
case. The first turn falls at the golden section: that is far from both ends of a vocabulary, where
the special tokens are, also when a beam search lays several end to end. So generated text never
ends early, which is the worst case.
"""

from __future__ import annotations

import sys
from typing import Any

from . import contents
from .contents import BLANK, CHOSEN, UNKNOWN, Tensor
from .operation import Call, Operation

torch: Any = sys.modules["torch"]

_GOLDEN_SECTION = 0.381966


def _in_turn(indices: Tensor, source: Tensor, dim: int | None) -> Tensor:
    """Indices into `source` along `dim`, in the shape of `indices`."""
    if dim is None or not source.dim():
        return torch.full(indices.shape, int(source.numel() * _GOLDEN_SECTION), device="cpu")
    shape = list(source.shape)
    candidates = shape.pop(dim)
    rows = source.numel() // candidates
    each = indices.numel() // rows
    # Where a row ranks all the candidates, a whole turn would give every row the same order.
    firsts = torch.arange(rows, device="cpu") * (each if each < candidates else 1)
    chosen = firsts[:, None] + torch.arange(each, device="cpu") + int(candidates * _GOLDEN_SECTION)
    return (chosen % candidates).view(*shape, each).movedim(-1, dim).reshape(indices.shape)


def _give_scores(scores: Tensor) -> int:
    """A beam search goes on to mask and rank the few scores that it has picked, so they need
    values that can be computed with."""
    if not contents.is_small(scores, contents.MOST_GUESSED_FLOATS):
        return UNKNOWN
    contents.write(scores, torch.ones(scores.shape, device="cpu"))
    return CHOSEN


class Choice(Operation):
    """An operator whose last result is indices, and whose first, if it has two, is values."""

    def compute(self, call: Call, result: Any, new: list[Tensor]) -> int:
        source, outputs = call.args[0], new + call.outs
        indices = outputs[-1]
        if contents.is_float(indices) or not contents.is_float(source) or not indices.numel():
            return super().compute(call, result, new)
        if call.level < BLANK and call.is_worth_redoing(outputs):
            return super().compute(call, result, new)
        if not contents.is_small(indices):
            return UNKNOWN
        default = None if self.signature.name.startswith("arg") else -1
        dim = self.signature.argument(call.args, "dim", call.kwargs.get("dim", default))
        contents.write(indices, _in_turn(indices, source, dim))
        call.levels[id(indices)] = CHOSEN
        return _give_scores(outputs[0]) if len(outputs) > 1 else CHOSEN


class Gather(Operation):
    def compute(self, call: Call, result: Any, new: list[Tensor]) -> int:
        source, _, indices = call.args[:3]
        if (
            contents.is_float(source)
            and contents.level_of(source) >= BLANK
            and contents.level_of(indices) == CHOSEN
        ):
            return _give_scores(result)
        return super().compute(call, result, new)
