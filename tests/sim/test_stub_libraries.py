"""The stubs for NVIDIA's runtime and libraries. tests/frameworks puts PyTorch on them."""

import re
import shutil

import pytest

from harness import KIB, MIB, ROOT, output_of
from scripted import OUT, OUT_OF_MEMORY, SUCCESS, words

TO_DEVICE, TO_HOST, BY_ADDRESS = 1, 2, 4
PER_THREAD_STREAM = 2
INSUFFICIENT_DRIVER, NOT_SUPPORTED = 35, 801
ONE_BLOCK = (1 << 32 | 1, 1)  # a dim3, in two registers


@pytest.fixture(params=[12, 13])
def major(request):
    return request.param


@pytest.fixture
def runtime(build, launch, major):
    def start(*others, **environment):
        names = [f"libcudart.so.{major}", *others]
        preload = build.preload(build.library, *(build.simulator / name for name in names))
        return launch(LD_PRELOAD=preload, VRAMPOOL_VERBOSITY="quiet", **environment)

    return start


def test_allocations_reach_the_pool_and_a_reset_is_seen(runtime):
    program = runtime(VRAMPOOL_CACHE="1G")
    for _ in range(2):
        program.cudaFree(program.cudaMalloc(OUT, 4 * MIB))
        program.cudaMemset(program.cudaMalloc(OUT, 4 * MIB), 1, 4 * MIB)
        assert program.held() == (4 * MIB, 4 * MIB, 0)
        program.cudaDeviceReset()
        assert program.held() == (0, 0, 0)
    assert program.driver_calls("cuDevicePrimaryCtxReset") == 2
    assert program.cudaMalloc(OUT, 0) == 0
    assert program.finish().summary()["pool_hits"] == 2


def test_each_thread_has_its_device_and_its_last_error(runtime):
    program = runtime(VPSIM_DEVICES=2)
    other = program.second_thread()
    program.cudaSetDevice(1)
    assert program.status("cudaMalloc", OUT, 2**50) == OUT_OF_MEMORY
    assert (program.cudaGetDevice(OUT), other.cudaGetDevice(OUT)) == (1, 0)
    assert other.status("cudaGetLastError") == SUCCESS
    errors = [program.status(f"cuda{how}LastError") for how in ("PeekAt", "Get", "Get")]
    assert errors == [OUT_OF_MEMORY, OUT_OF_MEMORY, SUCCESS]
    name = program.ask("cudaGetErrorName", OUT_OF_MEMORY)
    assert program.status("strcmp", name, "cudaErrorMemoryAllocation") == 0


def test_data_travel_between_devices(runtime):
    program = runtime(VPSIM_DEVICES=2)
    first = program.cudaMalloc(OUT, KIB)
    program.cudaMemcpy(first, words(77), 8, TO_DEVICE)
    program.cudaSetDevice(1)
    second, third = program.cudaMalloc(OUT, KIB), program.cudaMalloc(OUT, KIB)
    program.cudaMemcpyPeer(second, 1, first, 0, 8)
    program.cudaMemcpy2DAsync(third, 16, second, 16, 8, 1, BY_ADDRESS, 0)
    assert program.cudaMemcpy(OUT, third, 8, TO_HOST) == 77


def test_a_registered_kernel_is_captured_on_the_per_thread_stream_and_replayed(runtime):
    program = runtime()
    binary, function = (
        program.ask("__cudaRegisterFatBinary", program.ask("image")),
        program.put(b"."),
    )
    program.ask("__cudaRegisterFunction", binary, function, 0, "vp_fill")
    block = program.cudaMalloc(OUT, KIB)
    program.cudaMemset(block, 0, 8)

    program.cudaStreamBeginCapture(PER_THREAD_STREAM, 0)
    arguments = program.parameters(block, 1, 5, 0)
    program.cudaLaunchKernel_ptsz(function, *ONE_BLOCK, *ONE_BLOCK, arguments, 0, 0)
    graph = program.cudaStreamEndCapture_ptsz(0, OUT)
    assert program.cudaMemcpy(OUT, block, 8, TO_HOST) == 0
    program.cudaGraphLaunch(program.cudaGraphInstantiate(OUT, graph, 0), 0)
    assert program.cudaMemcpy(OUT, block, 8, TO_HOST) == 5


def test_a_call_that_is_not_simulated_fails_by_name(runtime, major):
    program = runtime(f"libcublas.so.{major}", "libcudnn.so.9", "libnvidia-ml.so.1")
    names = [
        "cudaMallocArray",
        "cublasSgetrfBatched",
        "cudnnBackendExecute",
        "nvmlDeviceGetFanSpeed",
    ]
    assert [program.status(name) for name in names] == [NOT_SUPPORTED, 15, 3000, 3]
    assert re.findall(r"(\w+) is not simulated", program.stderr()) == names
    assert program.status("cudaGetLastError") == NOT_SUPPORTED


def test_a_matrix_product_is_one_launch_and_takes_no_memory(runtime, major):
    program = runtime(f"libcublas.so.{major}")
    stream, handle = program.cudaStreamCreate(OUT), program.cublasCreate_v2(OUT)
    program.cublasSetStream_v2(handle, stream)
    program.cudaStreamBeginCapture(stream, 0)
    program.cublasSgemm_v2(handle)
    assert program.cudaGraphGetNodes(program.cudaStreamEndCapture(stream, OUT), 0, OUT) == 1
    program.cublasDestroy_v2(handle)
    assert program.finish().summary()["peak_owned_bytes"] == 0


def test_a_runtime_needs_a_driver_of_its_major(runtime, major):
    status = runtime(VPSIM_DRIVER_VERSION=12000).status("cudaFree", 0)
    assert status == (INSUFFICIENT_DRIVER if major == 13 else SUCCESS)


def test_a_stand_in_refuses_any_other_driver(build, sandbox, runtime):
    shutil.copy(build.program("preload/libsparse_driver.so"), sandbox.folder / "libcuda.so.1")
    program = runtime(LD_LIBRARY_PATH=sandbox.folder)
    assert program.status("cudaFree", 0) == INSUFFICIENT_DRIVER
    assert "not the simulated one" in program.stderr()


def test_every_stand_in_has_its_real_name_and_is_preloaded_by_the_command(build):
    built = {path for path in build.simulator.glob("lib*.so.*[0-9]") if path.suffix != ".1"}
    listed = re.findall(r'"(lib\w+\.so\.\d+)"', (ROOT / "src/cli/run/launch.c").read_text())
    assert {path.name for path in built} == set(listed) - {"libcuda.so.1"} != set()
    for path in built:
        assert f"soname: [{path.name}]" in output_of("readelf", "--dynamic", path)
        assert f"@@{path.name}" in output_of("nm", "--dynamic", path)
