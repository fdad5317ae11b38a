"""What the program's source does with a value that it has just read from the GPU.

The value is followed through arithmetic, local variables and returns. That is enough to tell a
loss or an accuracy that is printed from one that is compared or made a size.
"""

from __future__ import annotations

import ast
import contextlib
import functools
import itertools
import linecache
import sys
import warnings
from collections.abc import Iterable
from types import CodeType, FrameType

from vrampool_sim import notes

# From least to most worrying.
PRINTED = 0
ESCAPES = 1  # into code or data that is not followed
DECIDES = 2

_READERS = {"item", "tolist", "cpu", "numpy", "to", "float", "int", "bool", "format"}
_PRINTERS = {"print", "format", "str", "repr", "debug", "info", "warning", "log", "add_scalar"}
_DECIDERS = {"int", "bool", "range", "ceil", "floor", "trunc"}
_ARITHMETIC = {"float", "abs", "min", "max", "sum", "mean", "round", "sqrt", "exp"}
_CONVERSIONS = {"item", "tolist", "numpy", "detach", "cpu"}
_CARRIERS = (ast.BinOp, ast.UnaryOp, ast.IfExp, ast.GeneratorExp, ast.ListComp, ast.Tuple, ast.Dict)
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Module)


class _Source:
    def __init__(self, file: str) -> None:
        self.parents: dict[ast.AST, ast.AST] = {}
        with contextlib.suppress(SyntaxError, ValueError), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            for node in ast.walk(ast.parse("".join(linecache.getlines(file)))):
                self.parents.update(dict.fromkeys(ast.iter_child_nodes(node), node))

    def scope_of(self, node: ast.AST) -> ast.AST:
        while not isinstance(node, _SCOPES):
            node = self.parents[node]
        return node


_source_of = functools.cache(_Source)


def _name_of(call: ast.Call) -> str:
    return getattr(call.func, "id", None) or getattr(call.func, "attr", "")


def _covers(node: ast.AST, line: int) -> bool:
    return getattr(node, "lineno", line + 1) <= line <= getattr(node, "end_lineno", 0)


class _Trail:
    """Follows one value within one function."""

    def __init__(self, source: _Source) -> None:
        self.source = source
        self.is_returned = False
        self._names: set[str] = set()

    def follow(self, node: ast.AST) -> int:
        parent = self.source.parents[node]
        if isinstance(parent, (ast.FormattedValue, ast.Expr, ast.Assert)):
            return PRINTED
        if isinstance(parent, ast.Compare):
            return PRINTED if isinstance(parent.ops[0], (ast.Is, ast.IsNot)) else self._test(parent)
        if isinstance(parent, ast.BoolOp) or getattr(parent, "test", None) is node:
            return self._test(node)
        if isinstance(parent, ast.BinOp) and isinstance(getattr(parent.left, "value", 0), str):
            return PRINTED
        if isinstance(parent, _CARRIERS):
            return self.follow(parent)
        if isinstance(parent, ast.Attribute) and parent.attr in _CONVERSIONS | _ARITHMETIC:
            return self.follow(self.source.parents[parent])
        if isinstance(parent, ast.keyword):
            parent = self.source.parents[parent]
        if isinstance(parent, ast.Call):
            return self._follow_into(parent)
        if isinstance(parent, ast.Assign):
            return max(map(self._follow_variable, parent.targets))
        if isinstance(parent, (ast.AugAssign, ast.AnnAssign)):
            return self._follow_variable(parent.target)
        if isinstance(parent, ast.Return):
            self.is_returned = True
            return PRINTED
        return ESCAPES

    def _test(self, node: ast.AST) -> int:
        return PRINTED if isinstance(self.source.parents[node], ast.Assert) else DECIDES

    def _follow_into(self, call: ast.Call) -> int:
        name = _name_of(call)
        if name in _PRINTERS:
            return PRINTED
        if name in _DECIDERS:
            return DECIDES if self.follow(call) != PRINTED else PRINTED
        return self.follow(call) if name in _ARITHMETIC else ESCAPES

    def _follow_variable(self, target: ast.AST) -> int:
        if isinstance(target, ast.Tuple):
            return max(map(self._follow_variable, target.elts))
        if not isinstance(target, ast.Name):
            return ESCAPES
        if target.id in self._names:
            return PRINTED
        self._names.add(target.id)
        use = PRINTED
        for node in ast.walk(self.source.scope_of(target)):
            if isinstance(node, (ast.Global, ast.Nonlocal)) and target.id in node.names:
                use = max(use, ESCAPES)
            if isinstance(node, ast.Name) and node.id == target.id and type(node.ctx) is ast.Load:
                use = max(use, self.follow(node))
        return use


def _calls_at(source: _Source, code: CodeType, offset: int, line: int) -> list[ast.Call]:
    """The call that an instruction makes. Before Python 3.11, all the calls on its line."""
    calls = [node for node in source.parents if isinstance(node, ast.Call) and _covers(node, line)]
    if sys.version_info >= (3, 11):
        _, end_line, _, end = next(itertools.islice(code.co_positions(), offset // 2, None))
        return [each for each in calls if (each.end_lineno, each.end_col_offset) == (end_line, end)]
    return calls


@functools.cache
def _use_at(file: str, code: CodeType, offset: int, line: int, reads: bool) -> tuple[int, bool]:
    """The use of an instruction's result, and whether the function returns it."""
    source = _source_of(file)
    calls = _calls_at(source, code, offset, line)
    if reads:
        calls = [call for call in calls if _name_of(call) in _READERS]
    if not calls:
        # An operator read it, or an f-string, or a test of the tensor itself.
        here = [node for node in source.parents if _covers(node, line)]
        if any(_covers(getattr(node, "test", ast.Pass()), line) for node in here):
            return DECIDES, False
        return ESCAPES, False
    trail = _Trail(source)
    use = max(trail.follow(call.args[0] if _is_cast(call) else call) for call in calls)
    return use, trail.is_returned


def _is_cast(call: ast.Call) -> bool:
    return isinstance(call.func, ast.Name) and call.func.id in _DECIDERS and bool(call.args)


def of_value_read(frames: Iterable[FrameType]) -> int:
    """The use of the value that the innermost frame is reading."""
    worst = PRINTED
    for depth, frame in enumerate(frames):
        code = frame.f_code
        use, is_returned = _use_at(code.co_filename, code, frame.f_lasti, frame.f_lineno, not depth)
        worst = max(worst, use)
        if not is_returned:
            return worst
    return max(worst, ESCAPES)


def is_in_open_loop(frames: Iterable[FrameType]) -> bool:
    """Whether the innermost loop of the user's has no number of rounds set in advance."""
    for frame in frames:
        if not notes.is_users(frame.f_code.co_filename):
            continue
        source = _source_of(frame.f_code.co_filename)
        if not source.parents:
            return True  # there is no source to say otherwise
        loops = [
            node
            for node in source.parents
            if isinstance(node, (ast.For, ast.While)) and _covers(node, frame.f_lineno)
        ]
        if loops:
            loop = max(loops, key=lambda node: node.lineno)
            if isinstance(loop, ast.While):
                return True
            return isinstance(loop.iter, ast.Call) and _name_of(loop.iter) in ("count", "cycle")
    return False
