/* Helpers for plain CUDA test programs, which run on the simulator and on a GPU alike. */
#ifndef VP_TESTS_PROGRAM_H
#define VP_TESTS_PROGRAM_H

#include "support/kernels.h"

#include <cuda.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

/* Ends the program unless the call gives that result. */
#define VP_EXPECT(wanted, call) vp_expect(wanted, call, #call, __FILE__, __LINE__)
#define VP_CHECK(call) vp_expect(CUDA_SUCCESS, call, #call, __FILE__, __LINE__)

static inline const char *vp_result_name(CUresult result)
{
    const char *name = NULL;
    return cuGetErrorName(result, &name) == CUDA_SUCCESS ? name : "an unknown error";
}

static inline void vp_expect(CUresult wanted, CUresult result, const char *call, const char *file,
                             int line)
{
    if (result == wanted)
        return;
    fprintf(stderr, "%s:%d: %s gave %s, not %s\n", file, line, call, vp_result_name(result),
            vp_result_name(wanted));
    exit(EXIT_FAILURE);
}

/* Starts the driver, retains the device's primary context and makes it current. */
static inline CUcontext vp_use_device(int ordinal)
{
    CUdevice device = 0;
    CUcontext context = NULL;
    VP_CHECK(cuInit(0));
    VP_CHECK(cuDeviceGet(&device, ordinal));
    VP_CHECK(cuDevicePrimaryCtxRetain(&context, device));
    VP_CHECK(cuCtxSetCurrent(context));
    return context;
}

static inline CUdeviceptr vp_alloc(size_t bytes)
{
    CUdeviceptr block = 0;
    VP_CHECK(cuMemAlloc(&block, bytes));
    return block;
}

static inline CUstream vp_stream(unsigned flags)
{
    CUstream stream = NULL;
    VP_CHECK(cuStreamCreate(&stream, flags));
    return stream;
}

static inline uint32_t vp_word_at(CUdeviceptr address)
{
    uint32_t word = 0;
    VP_CHECK(cuMemcpyDtoH(&word, address, sizeof word));
    return word;
}

/* A kernel of kernels.h, in the current context. On a GPU, loading one can wait for the device. */
static inline CUfunction vp_kernel(const char *name)
{
    CUmodule module = NULL;
    CUfunction kernel = NULL;
    VP_CHECK(cuModuleLoadData(&module, vp_kernels_ptx));
    VP_CHECK(cuModuleGetFunction(&kernel, module, name));
    return kernel;
}

/* The same as a CUkernel, whose code is loaded only at its first launch. */
static inline CUfunction vp_lazy_kernel(const char *name)
{
    CUlibrary library = NULL;
    CUkernel kernel = NULL;
    VP_CHECK(cuLibraryLoadData(&library, vp_kernels_ptx, NULL, NULL, 0, NULL, NULL, 0));
    VP_CHECK(cuLibraryGetKernel(&kernel, library, name));
    return (CUfunction)kernel;
}

/* Launches one thread: VP_LAUNCH(spin, stream, 1000000). The arguments are integers. */
#define VP_LAUNCH(kernel, stream, ...) vp_launch(kernel, stream, (uint64_t[4]){__VA_ARGS__})

static inline CUresult vp_launch(CUfunction kernel, CUstream stream, uint64_t values[4])
{
    void *parameters[] = {values, values + 1, values + 2, values + 3};
    return cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, stream, parameters, NULL);
}

#endif
