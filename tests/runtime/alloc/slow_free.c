/* Preloaded after the library, it draws out each real free, and counts calls that overlap one. */
#include <cuda.h>
#include <dlfcn.h>
#include <stdatomic.h>
#include <unistd.h>

#define DRIVER(name) ((__typeof__(&(name)))dlsym(dlopen("libcuda.so.1", RTLD_NOW), #name))

atomic_int frees_begun, releases_done, overlaps;
static atomic_int freeing;

CUresult cuMemFree_v2(CUdeviceptr address)
{
    freeing++;
    frees_begun++;
    usleep(200000);
    freeing--;
    return DRIVER(cuMemFree_v2)(address);
}

/* It draws out the return from a release too, after the context has ended. */
CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device)
{
    CUresult result = DRIVER(cuDevicePrimaryCtxRelease_v2)(device);
    releases_done++;
    usleep(200000);
    return result;
}

CUresult cuMemsetD8_v2(CUdeviceptr address, unsigned char value, size_t count)
{
    overlaps += freeing;
    return DRIVER(cuMemsetD8_v2)(address, value, count);
}

CUresult cuStreamBeginCapture_v2(CUstream stream, CUstreamCaptureMode mode)
{
    overlaps += freeing;
    return DRIVER(cuStreamBeginCapture_v2)(stream, mode);
}

CUresult cuDevicePrimaryCtxReset_v2(CUdevice device)
{
    overlaps += freeing;
    return DRIVER(cuDevicePrimaryCtxReset_v2)(device);
}
