"""CuPy's work, with its own pool and without. Whole numbers keep the results exact."""

import cupy
import numpy as np
from protocol import run_parts, show, time_rounds

random = np.random.default_rng(0)


def whole_numbers(*shape):
    return cupy.asarray(random.integers(-2, 3, shape).astype(np.float32))


def kernels():
    values = whole_numbers(1024, 1024)
    square_plus_one = cupy.ElementwiseKernel("float32 x", "float32 y", "y = x * x + 1", "square")
    show("a kernel and a sum", square_plus_one(values).sum(axis=1).get().tobytes())


def libraries():
    values = whole_numbers(512, 512)
    show("cuBLAS", (values @ values).get().tobytes())
    show("cuFFT", cupy.fft.rfft(values).get().tobytes())


def unpooled():
    """Thrust's temporary storage comes from CuPy's allocator too."""
    cupy.cuda.set_allocator(None)
    for turn in range(8):
        show(f"sort {turn}", cupy.sort(whole_numbers(2**20)).get().tobytes())


def graphs():
    values, stream = whole_numbers(2**16), cupy.cuda.Stream(non_blocking=True)
    cupy.add(values, values, out=values)
    cupy.cuda.Device().synchronize()
    with stream:
        stream.begin_capture()
        cupy.add(values, values, out=values)
        graph = stream.end_capture()
    for _ in range(3):
        graph.launch(stream)
    stream.synchronize()
    show("a graph", values.get().tobytes())


def churn():
    cupy.cuda.set_allocator(None)
    values = whole_numbers(2**20)
    time_rounds(lambda: cupy.sort(values), cupy.cuda.Device().synchronize)
    show("a sort", cupy.sort(values).get().tobytes())


run_parts(globals())
