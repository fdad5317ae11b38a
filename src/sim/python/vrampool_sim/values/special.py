"""The kernels that need more than a redo on the CPU, or less."""

from __future__ import annotations

import sys
from typing import Any

from . import contents, reads
from .choices import Choice, Gather
from .contents import BLANK, EXACT, GUESSED, UNKNOWN, Tensor
from .operation import Arguments, Call, Keywords, Operation, hide_from_compiler, tensors_in

torch: Any = sys.modules["torch"]

# What the stub NCCL really moves.
_MOST_COLLECTED_FLOAT_BYTES = 2**20
_MOST_COLLECTED_INTEGER_BYTES = 32 * 2**20


class Empty(Operation):
    @hide_from_compiler
    def kernel(self, keys: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            result = self.original(keys, *args, **kwargs)
        except torch.OutOfMemoryError as error:
            error.__traceback__ = None
            raise
        with torch._C.DisableTorchFunction():
            contents.mark_new(result, BLANK)
        return result


class Resize(Operation):
    def run(self, keys: Any, args: Arguments, kwargs: Keywords) -> Any:
        tensor = args[0]
        address = tensor.data_ptr()
        level = contents.level_of(tensor) if tensor.numel() else BLANK
        result = self.original(keys, *args, **kwargs)
        if tensor.data_ptr() != address:
            contents.mark_new(tensor, level)
        return result


class Fill(Operation):
    def run(self, keys: Any, args: Arguments, kwargs: Keywords) -> Any:
        result = super().run(keys, args, kwargs)
        contents.note_fill(result)
        return result


def _is_plain_copy(target: Tensor, source: Tensor) -> bool:
    """Whether PyTorch copies the bytes, which the simulator carries out, and runs no kernel."""
    if target.dtype != source.dtype or target.shape != source.shape:
        return False
    if target.is_conj() != source.is_conj() or target.is_neg() != source.is_neg():
        return False
    if target.is_contiguous() and source.is_contiguous():
        return True
    return target.stride() == source.stride() and contents.is_dense(target)


class Copy(Operation):
    def run(self, keys: Any, args: Arguments, kwargs: Keywords) -> Any:
        target, source = args[:2]
        is_plain = _is_plain_copy(target, source)
        if target.is_cuda and not is_plain:
            return super().run(keys, args, kwargs)
        level = contents.level_of(source)
        # PyTorch makes any other copy to the host out of a plain one and one on either side.
        is_read = not target.is_cuda and (is_plain or source.numel() == 1)
        result = self.original(keys, *args, **kwargs)
        if target.is_cuda:
            contents.mark_copied(target, source, level)
        elif is_read and level != EXACT and target.is_cpu:
            if level == UNKNOWN and target.numel() <= contents.MOST_INTEGERS:
                contents.wait()
                target.data.fill_(contents.placeholder(source))
            reads.note_copy(source, target, level)
        return result


class Item(Operation):
    def run(self, keys: Any, args: Arguments, kwargs: Keywords) -> Any:
        number = self.original(keys, *args, **kwargs)
        level = contents.level_of(args[0])
        if level != EXACT:
            reads.note_number(args[0], level)
        return type(number)(contents.placeholder(args[0])) if level == UNKNOWN else number


class Equal(Operation):
    def run(self, keys: Any, args: Arguments, kwargs: Keywords) -> Any:
        with reads.ignored():
            self.original(keys, *args, **kwargs)
        left, right = args
        if left.shape != right.shape or left.is_set_to(right):
            return left.shape == right.shape
        if not all(contents.is_small(each, contents.MOST_INTEGERS) for each in args):
            reads.note(UNKNOWN)
            return True
        reads.note(max(map(contents.level_of, args)))
        return torch.equal(contents.read(left), contents.read(right))


class FixedSizes(Operation):
    """Its kernel reads values on the host, but the size of its result does not depend on them."""

    def run(self, keys: Any, args: Arguments, kwargs: Keywords) -> Any:
        with reads.ignored():
            return super().run(keys, args, kwargs)


class Histogram(FixedSizes):
    def on_cpu(self, args: Arguments, kwargs: Keywords) -> Any:
        # Only CUDA's takes integers.
        counts = torch.histc(args[0].double(), *args[1:])
        return kwargs["out"].copy_(counts) if kwargs else counts


class Reduction(Operation):
    """all() and any(). Of a large mask they usually ask whether a tensor is healthy."""

    def compute(self, call: Call, result: Any, new: list[Tensor]) -> int:
        if call.level < BLANK or not contents.is_small(result):
            return super().compute(call, result, new)
        answer = self.signature.name == "all"
        contents.write(result, torch.full(result.shape, answer, device="cpu"))
        return GUESSED


class Check(Operation):
    """PyTorch's checks of arguments, as of a distribution's, which a guess must not fail."""

    def compute(self, call: Call, result: Any, new: list[Tensor]) -> int:
        if call.level == EXACT and call.is_worth_redoing(new):
            return super().compute(call, result, new)
        contents.write(result, torch.tensor(True, device="cpu"))
        return EXACT


class Unscale(Operation):
    """GradScaler's check, which finds no infinity, so that the optimizer's step is not skipped."""

    def run(self, keys: Any, args: Arguments, kwargs: Keywords) -> Any:
        self.original(keys, *args, **kwargs)
        for gradient in tensors_in(args[0]):
            contents.mark_written(gradient, UNKNOWN)


def _level_for_a_size(tensor: Tensor) -> int:
    """The level of a tensor whose values decide a size, with a caveat unless they are exact."""
    is_small = contents.is_small(tensor, contents.MOST_INTEGERS)
    level = contents.level_of(tensor) if is_small else UNKNOWN
    reads.note_size(level)
    return level


def _fill_new(tensor: Tensor, values: Tensor | None, level: int) -> Tensor:
    if values is not None:
        contents.write(tensor, values)
    contents.mark_new(tensor, UNKNOWN if values is None else level)
    return tensor


class Nonzero(Operation):
    """The original would size its result by a count that no kernel has written. All indexing by a
    mask comes here too."""

    def run(self, keys: Any, args: Arguments, kwargs: Keywords) -> Any:
        source = args[0].contiguous()  # as the original does
        level = _level_for_a_size(args[0])
        found = contents.read(args[0]).nonzero() if level < BLANK else None
        shape = (source.numel() if found is None else len(found), source.dim())
        if kwargs:
            return _fill_new(kwargs["out"].resize_(shape), found, level)
        strides = (1, max(shape[0], 1))
        result = torch.empty_strided(shape, strides, dtype=torch.int64, device=source.device)
        return _fill_new(result, found, level)


class Unique(Operation):
    """Like Nonzero. A sort stands for the original's temporaries."""

    def run(self, keys: Any, args: Arguments, kwargs: Keywords) -> Any:
        signature, source = self.signature, args[0]
        level = _level_for_a_size(source)
        found: list[Tensor | None] = [None] * signature.result_count
        if level < BLANK:
            found = list(signature.operator(contents.read(source), *args[1:]))
            shapes = [each.shape for each in found if each is not None]
        else:
            shapes = self._largest_shapes(args)
        with reads.ignored():
            temporaries = None if "consecutive" in signature.name else source.flatten().sort()
        dtypes = source.dtype, torch.int64, torch.int64
        results = tuple(
            _fill_new(source.new_empty(shape, dtype=dtype), values, level)
            for shape, dtype, values in zip(shapes, dtypes, found)
        )
        del temporaries
        return results

    def _largest_shapes(self, args: Arguments) -> list[Any]:
        source, dim = args[0], self.signature.argument(args, "dim")
        count = source.numel() if dim is None else source.shape[dim]
        values, inverse = ((count,), source.shape) if dim is None else (source.shape, (count,))
        return [
            values,
            inverse if self.signature.argument(args, "return_inverse") else (0,),
            (count,) if self.signature.argument(args, "return_counts") else (0,),
        ][: self.signature.result_count]


class Collective(Operation):
    """A collective that fills its first argument from its second, by copies that we do not see."""

    def run(self, keys: Any, args: Arguments, kwargs: Keywords) -> Any:
        level = max(map(contents.level_of, tensors_in(args[1:2])), default=GUESSED)
        outputs = tensors_in(args[:1])
        before = [contents.level_of(tensor) for tensor in outputs]
        result = self.original(keys, *args, **kwargs)
        # PyTorch may copy the outputs out of a buffer of its own, which we take for a blank one.
        for tensor, old_level in zip(outputs, before):
            if tensor.numel():
                contents.mark_new(tensor, old_level)
        for tensor in outputs:
            is_float = contents.is_float(tensor)
            most = _MOST_COLLECTED_FLOAT_BYTES if is_float else _MOST_COLLECTED_INTEGER_BYTES
            is_moved = level < BLANK and tensor.nbytes <= most
            contents.mark_written(tensor, level if is_moved else UNKNOWN)
        return result


_KINDS: dict[type[Operation], tuple[str, ...]] = {
    Empty: ("empty", "empty_strided"),
    Resize: ("resize_",),
    Fill: ("zero_", "fill_"),
    Copy: ("copy_",),
    Item: ("_local_scalar_dense",),
    Equal: ("equal",),
    FixedSizes: ("_grouped_mm", "_scaled_grouped_mm"),
    Histogram: ("histc",),
    Reduction: ("all", "any"),
    Check: ("_is_all_true",),
    Unscale: ("_amp_foreach_non_finite_check_and_unscale_",),
    Nonzero: ("nonzero",),
    Unique: ("_unique", "_unique2", "unique_dim", "unique_consecutive", "unique_dim_consecutive"),
    Choice: ("argmax", "argmin", "max", "min", "topk", "sort", "multinomial"),
    Gather: ("gather",),
}
_KIND_BY_NAME = {name: kind for kind, names in _KINDS.items() for name in names}


def kind_of(space: str, name: str) -> type[Operation] | None:
    """The replacement for an operator's CUDA kernels, if they need one."""
    if space == "c10d":
        has_output = any(word in name for word in ("gather", "scatter", "alltoall"))
        return Collective if has_output else None
    return _KIND_BY_NAME.get(name, Operation) if space in ("aten", "fsdp") else None
