/* Exports the driver's names that workload.c calls, and passes each call on: by RTLD_NEXT if built
 * with BY_NEXT, else through its own handle on the driver, opened at the first call. Preloaded it
 * is another interposer; linked in the driver's place it is a shim such as XLA's. */
#include "preload/loader.h"

#include <cuda.h>

#define NEXT(function) ((__typeof__(&(function)))next(EXPORTED_NAME(function)))

static void *next(const char *name)
{
#ifdef BY_NEXT
    void *found = dlsym(RTLD_NEXT, name);
#else
    void *found = dlsym(open_library("libcuda.so.1", RTLD_LOCAL), name);
#endif
    require(found != NULL, name);
    return found;
}

CUresult cuInit(unsigned flags)
{
    return NEXT(cuInit)(flags);
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device)
{
    return NEXT(cuDevicePrimaryCtxRetain)(context, device);
}

CUresult cuCtxSetCurrent(CUcontext context)
{
    return NEXT(cuCtxSetCurrent)(context);
}

CUresult cuMemAlloc(CUdeviceptr *block, size_t bytes)
{
    puts("forwarded an allocation");
    return NEXT(cuMemAlloc)(block, bytes);
}

CUresult cuMemFree(CUdeviceptr block)
{
    return NEXT(cuMemFree)(block);
}

CUresult cuMemsetD8Async(CUdeviceptr block, unsigned char fill, size_t bytes, CUstream stream)
{
    return NEXT(cuMemsetD8Async)(block, fill, bytes, stream);
}

CUresult cuMemcpyDtoH(void *host, CUdeviceptr block, size_t bytes)
{
    puts("forwarded a copy");
    return NEXT(cuMemcpyDtoH)(host, block, bytes);
}
