"""Starts the simulator's shim. Python imports this file because its folder is on PYTHONPATH.

Every Python that the program starts comes here, so the syntax is that of any version.
"""

import os
import sys

_folder = os.path.dirname(os.path.abspath(__file__))

# A child that was taken off the simulator may compute on a real GPU, and must be left alone.
_stub_runtime = os.path.join(os.path.dirname(_folder), "libcudart.so.")
if _stub_runtime in os.environ.get("LD_PRELOAD", "") and sys.hexversion >= 0x03090000:
    import vrampool_sim

    vrampool_sim.start()

# This file hides the user's or the distribution's own, so that one is imported in its place.
sys.path[:] = [_entry for _entry in sys.path if os.path.abspath(_entry) != _folder]
_this = sys.modules.pop("sitecustomize")
try:
    __import__("sitecustomize")
except ImportError as _error:
    if getattr(_error, "name", "sitecustomize") != "sitecustomize":
        raise
finally:
    sys.modules.setdefault("sitecustomize", _this)
