"""Numba's work. It has no pool of its own, so each array is an allocation from the driver."""

import numpy as np
from numba import cuda
from protocol import run_parts, show, time_rounds

COUNT, THREADS = 2**20, 256
values = np.arange(COUNT, dtype=np.int32)


@cuda.jit
def mix(source, target):
    at = cuda.grid(1)
    if at < target.size:
        target[at] = source[at] // 3 + source[target.size - 1 - at] % 7


def mixed(source, stream=0):
    target = cuda.device_array(COUNT, np.int32, stream=stream)
    mix[COUNT // THREADS, THREADS, stream](source, target)
    return target


def kernels():
    array = cuda.to_device(values)
    for _ in range(50):
        array = mixed(array)
    show("fifty rounds", array.copy_to_host().tobytes())


def streams():
    results = []
    for _ in range(4):
        stream, result = cuda.stream(), cuda.pinned_array(COUNT, np.int32)
        source = cuda.to_device(values, stream=stream)
        target = mixed(source, stream)
        target.copy_to_host(result, stream=stream)
        results.append((result, stream, source, target))
    cuda.synchronize()
    show("four streams", b"".join(result.tobytes() for result, *_ in results))


def churn():
    source = cuda.to_device(values)
    time_rounds(lambda: mixed(source), cuda.synchronize)
    show("a round", mixed(source).copy_to_host().tobytes())


run_parts(globals())
