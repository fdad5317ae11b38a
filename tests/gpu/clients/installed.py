"""Prints the version of each client that is installed, and where a cuBLAS is. It imports none."""

import importlib.metadata
import importlib.util
import json
import sys
from pathlib import Path


def version_of(name):
    for package in (name, f"{name}-cuda13x", f"{name}-cuda12x"):
        try:
            return importlib.metadata.version(package)
        except importlib.metadata.PackageNotFoundError:
            pass
    return "of an unknown version"


names = ("torch", "triton", "jax", "cupy", "numba")
found = {name: version_of(name) for name in names if importlib.util.find_spec(name)}
for folder in sys.path:
    for library in Path(folder).glob("nvidia/*/lib/libcublas.so.1?"):
        found["cublas"] = str(library)
print(json.dumps(found))
