"""The simulator's part inside a Python program. It runs on Python 3.9 and later.

This file is loaded into every simulated Python, so it imports nothing that Python has not.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType

# Modules of this package whose install() is called, in order. Each comes with the environment
# variable that switches it on, or None if it is always on.
AT_START: list[tuple[str, str | None]] = [
    ("fit", "VPSIM_FIT"),
    ("padding", "VPSIM_FIT"),
    ("ranks", None),
]
AFTER_TORCH: list[tuple[str, str | None]] = [("values", None)]


class _ImportWatcher:
    """A finder that lets the other finders do the work, and hears when the module has run."""

    def __init__(self) -> None:
        self.callbacks: dict[str, list[Callable[[], None]]] = {}

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in self.callbacks:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec is not None:
                if spec.loader is not None:
                    self._watch(spec)
                return spec
        return None

    def _watch(self, spec: ModuleSpec) -> None:
        # Libraries also look for a module without importing it, so the callbacks wait for this.
        assert spec.loader is not None
        execute = spec.loader.exec_module

        def exec_module(module: ModuleType) -> None:
            execute(module)
            for callback in self.callbacks.pop(module.__name__, []):
                callback()

        spec.loader.exec_module = exec_module  # type: ignore[method-assign]


_watcher = _ImportWatcher()


def after_import(name: str, callback: Callable[[], None]) -> None:
    """Calls back once the module has been imported, or now if it has been."""
    if name in sys.modules:
        callback()
    else:
        _watcher.callbacks.setdefault(name, []).append(callback)


def _install(modules: list[tuple[str, str | None]]) -> None:
    for name, variable in modules:
        if variable is None or os.environ.get(variable):
            __import__(f"{__name__}.{name}", fromlist=["install"]).install()


def _install_in_torch() -> None:
    # A module of the user's, or a mock, may have the same name.
    if hasattr(sys.modules["torch"], "_C"):
        _install(AFTER_TORCH)


def start() -> None:
    if _watcher not in sys.meta_path:
        sys.meta_path.insert(0, _watcher)
        after_import("torch", _install_in_torch)
        _install(AT_START)
