"""The replacement of an ordinary CUDA kernel: run it, then redo a small result on the CPU."""

from __future__ import annotations

import contextlib
import functools
import math
import re
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from . import contents
from .contents import BLANK, EXACT, GUESSED, UNKNOWN, Tensor

torch: Any = sys.modules["torch"]
Arguments = tuple[Any, ...]
Keywords = dict[str, Any]
Function = TypeVar("Function", bound=Callable[..., Any])

_TensorType = torch.Tensor
_NUMBERS = (int, float, bool, complex)

# A model's layers are computed only on a handful of floats, or small models would run on the CPU.
_LAYERS = re.compile(
    r"mm$|mv$|conv|attention|rnn|lstm|gru|_norm$|backward|pool|upsample|^embedding|softmax|loss"
    r"|^_fused|^_foreach|^_?linalg|cudnn|dropout"
)
_MOST_LAYER_FLOATS = 64
# These work in place, and do not read what was there.
_OVERWRITING = re.compile(
    r"(copy|fill|zero|random|uniform|normal|bernoulli|exponential|geometric|cauchy|log_normal"
    r"|_foreach_zero|_foreach_copy)_"
)
_UNDECLARED_WRITES = ("running_mean", "running_var")


def hide_from_compiler(function: Function) -> Function:
    """Keeps torch.compile from tracing a function, or what it calls, after a graph break."""
    frames = torch._C._dynamo.eval_frame
    skip = frames._FrameAction.SKIP
    frames.set_code_exec_strategy(function.__code__, frames._FrameExecStrategy(skip, skip))
    return function


def tensors_in(values: Iterable[Any]) -> list[Tensor]:
    """The plain CUDA tensors among these values, and in lists of them."""
    found = []
    for value in values:
        if isinstance(value, _TensorType):
            if value.is_cuda and value.layout is torch.strided and not value.is_nested:
                found.append(value)
        elif type(value) in (list, tuple) and value and type(value[0]) is not int:
            found += tensors_in(value)
    return found


@functools.lru_cache(maxsize=256, typed=True)
def _number_as_tensor(number: complex, other: Any, other_has_dims: bool) -> Tensor:
    dtype = torch.result_type(torch.empty(1, dtype=other, device="cpu"), number)
    if other_has_dims and dtype == other and dtype in (torch.float16, torch.bfloat16):
        dtype = torch.float32  # more precise, and it does not change the result's type
    wide = {float: torch.float64, complex: torch.complex128}.get(type(number))
    if type(number) is int and number >= 2**63:
        wide = torch.uint64
    return torch.tensor(number, dtype=wide, device="cpu").to(dtype)


class Signature:
    """Where an operator's tensors are. Arguments that have their default value may be absent."""

    def __init__(self, name: str) -> None:
        space, overload = name.split("::")
        self.name, _, overload = overload.partition(".")
        packet = getattr(getattr(torch.ops, space), self.name)
        self.operator = getattr(packet, overload or "default")
        schema = self.operator._schema
        positional = [each for each in schema.arguments if not each.kwarg_only]
        self.names = [each.name for each in positional]
        self.tensor_places = [
            at for at, each in enumerate(positional) if str(each.type) == "Tensor"
        ]
        self.written_places = [at for at, each in enumerate(positional) if self._is_written(each)]
        self.out_names = [
            each.name for each in schema.arguments if each.kwarg_only and self._is_written(each)
        ]
        self.new_results = [at for at, each in enumerate(schema.returns) if not each.alias_info]
        self.result_count = len(schema.returns)
        self.writes = bool(self.written_places or self.out_names)
        self.only_works_in_place = self.writes and not (self.out_names or self.new_results)
        self.overwrites = bool(_OVERWRITING.fullmatch(self.name))
        self.is_random = torch.Tag.nondeterministic_seeded in self.operator.tags
        self.takes_generator = any(
            each.name == "generator" and each.kwarg_only for each in schema.arguments
        )
        self.most_floats = _MOST_LAYER_FLOATS if _LAYERS.search(self.name) else contents.MOST_FLOATS

    def _is_written(self, argument: Any) -> bool:
        if argument.alias_info:
            return bool(argument.alias_info.is_write)
        return argument.name in _UNDECLARED_WRITES and "backward" not in self.name

    def written(self, args: Arguments) -> list[Any]:
        return [args[at] for at in self.written_places if at < len(args)]

    def outs(self, kwargs: Keywords) -> list[Any]:
        return [kwargs[name] for name in self.out_names]

    def new(self, result: Any) -> list[Any]:
        results = (result,) if self.result_count == 1 else result
        return [results[at] for at in self.new_results]

    def argument(self, args: Arguments, name: str, default: Any = None) -> Any:
        at = self.names.index(name) if name in self.names else len(args)
        return args[at] if at < len(args) else default


class Call:
    """One call of an operator, with what must be noted before its kernel runs."""

    def __init__(self, signature: Signature, args: Arguments, kwargs: Keywords) -> None:
        self.signature, self.args, self.kwargs = signature, args, kwargs
        self.in_place = tensors_in(signature.written(args))
        self.outs = tensors_in(signature.outs(kwargs))
        self.out_addresses = [each.data_ptr() for each in self.outs]
        self.inputs = tensors_in(args[1:] if signature.overwrites else args)
        if len(kwargs) > len(self.outs):
            self.inputs += tensors_in(v for k, v in kwargs.items() if k not in signature.out_names)
        self.level = EXACT
        for tensor in self.inputs:
            level = contents.level_of(tensor)
            # Filling a blank tensor piece by piece is as good as the pieces.
            if level > self.level and not (level == BLANK and self._is_in_place(tensor)):
                self.level = level
                if level == UNKNOWN:
                    break
        self.levels: dict[int, int] = {}  # by id(), of results that differ from the rest
        # The original kernel may change these through other operators, which are redone too.
        self.before: dict[int, Tensor] = {}
        changed = self.in_place
        if self.outs:
            changed = changed + [t for t in self.inputs if t.data_ptr() in self.out_addresses]
        if changed and self.is_worth_redoing(changed):
            with contextlib.suppress(RuntimeError):
                self.before = {id(each): contents.read(each) for each in changed}

    def _is_in_place(self, tensor: Tensor) -> bool:
        return any(tensor is each for each in self.in_place)

    def is_worth_redoing(self, outputs: Sequence[Tensor]) -> bool:
        signature = self.signature
        most_floats = contents.MOST_INTEGERS
        if any(map(contents.is_float, outputs)):
            if self.level >= BLANK:
                return False
            most_floats = signature.most_floats
            if self.level != EXACT:
                most_floats = min(most_floats, contents.MOST_GUESSED_FLOATS)
        if signature.is_random and not signature.takes_generator:
            return False
        return all(contents.is_small(each, most_floats) for each in (*outputs, *self.inputs))

    def on_host(self, value: Any) -> Any:
        if isinstance(value, _TensorType) and value.is_cuda:
            is_changed = id(value) in self.before or self._is_in_place(value)
            return self.before[id(value)] if is_changed else contents.read(value)
        if type(value) in (list, tuple):
            return [self.on_host(each) for each in value]
        return torch.device("cpu") if isinstance(value, torch.device) else value

    def host_arguments(self) -> tuple[Arguments, Keywords]:
        args = tuple(map(self.on_host, self.args))
        kwargs = {name: self.on_host(value) for name, value in self.kwargs.items()}
        if self.signature.takes_generator:
            # The CPU's own generator must not advance, and a seed must still repeat a draw.
            device = (self.in_place + self.outs + self.inputs)[0].device
            source = self.kwargs.get("generator") or torch.cuda.default_generators[device.index]
            seed = hash((source.initial_seed(), source.get_offset()))
            kwargs["generator"] = torch.Generator("cpu").manual_seed(seed % 2**32)
        return args, kwargs

    def mark(self, new: Sequence[Tensor], level: int) -> None:
        for tensor in new:
            contents.mark_new(tensor, self.levels.get(id(tensor), level))
        for tensor in self.in_place:
            contents.mark_written(tensor, level)
        for tensor, address in zip(self.outs, self.out_addresses):
            mark = contents.mark_written if tensor.data_ptr() == address else contents.mark_new
            mark(tensor, self.levels.get(id(tensor), level))


def _write_all(targets: Sequence[Any], values: Sequence[Any]) -> None:
    for target, value in zip(targets, values):
        if type(target) in (list, tuple):
            _write_all(target, value)
        elif isinstance(target, _TensorType) and target.is_cuda:
            contents.write(target, value)


class Operation:
    def __init__(self, name: str) -> None:
        self.name = name
        self.original = torch.library.get_kernel(name, "CUDA").call_boxed

    @functools.cached_property
    def signature(self) -> Signature:
        return Signature(self.name)

    @hide_from_compiler
    def kernel(self, keys: Any, *args: Any, **kwargs: Any) -> Any:
        with torch._C.DisableTorchFunction():
            for at in self.signature.tensor_places:
                if at < len(args) and type(args[at]) in _NUMBERS:
                    args = self._wrap_number(args, at)
            try:
                return self.run(keys, args, kwargs)
            except torch.OutOfMemoryError as error:
                error.__traceback__ = None  # our frames would keep the arguments' memory
                raise

    def _wrap_number(self, args: Arguments, at: int) -> Arguments:
        """The 1 of `x + 1` comes to Python as a number, and the original kernel needs a tensor."""
        others = [each for each in args if isinstance(each, _TensorType)]
        other = (others[0].dtype, others[0].dim() > 0) if others else (torch.bool, False)
        return (*args[:at], _number_as_tensor(args[at], *other), *args[at + 1 :])

    def run(self, keys: Any, args: Arguments, kwargs: Keywords) -> Any:
        """Most calls work on a model's large floats, and leave by one of the two early returns."""
        signature = self.signature
        if signature.only_works_in_place:
            written = tensors_in(signature.written(args))
            if written and self._is_past_computing(written[0]):
                result = self.original(keys, *args, **kwargs)
                for tensor in written:
                    contents.mark_written(tensor, UNKNOWN)
                return result
        call = Call(signature, args, kwargs) if signature.writes else None
        result = self.original(keys, *args, **kwargs)
        new = tensors_in(signature.new(result))
        if call is None:
            if all(each.numel() > contents.most_elements(each) for each in new):
                for tensor in new:
                    contents.mark_new(tensor, UNKNOWN)
                return result
            call = Call(signature, args, kwargs)
        try:
            level = self.compute(call, result, new)
        except (RuntimeError, IndexError, KeyError, ValueError, TypeError):
            level = UNKNOWN  # the CPU lacks the operator, or a guessed index is out of range
        call.mark(new, level)
        return result

    def _is_past_computing(self, tensor: Tensor) -> bool:
        if tensor.numel() > contents.most_elements(tensor, self.signature.most_floats):
            return True
        is_read = not self.signature.overwrites
        return is_read and contents.is_float(tensor) and contents.level_of(tensor) == UNKNOWN

    def compute(self, call: Call, result: Any, new: list[Tensor]) -> int:
        """Writes the results if it can, and returns their level."""
        outputs = new + call.in_place + call.outs
        if not outputs or not call.is_worth_redoing(outputs):
            return UNKNOWN
        signature = self.signature
        args, kwargs = call.host_arguments()
        redone = self.on_cpu(args, kwargs)
        _write_all(signature.new(result), signature.new(redone))
        _write_all(signature.written(call.args), signature.written(args))
        _write_all(signature.outs(call.kwargs), signature.outs(kwargs))
        return EXACT if self.tests_finiteness(call) else min(call.level, GUESSED)

    def on_cpu(self, args: Arguments, kwargs: Keywords) -> Any:
        return self.signature.operator(*args, **kwargs)

    def tests_finiteness(self, call: Call) -> bool:
        """Whether it is a part of isnan, isinf or isfinite. A run is taken not to diverge."""
        name = self.signature.name
        if name in ("eq", "ne"):
            other = call.args[1]
            return other is call.args[0] or (type(other) is float and other == math.inf)
        return name in ("isnan", "isposinf")
