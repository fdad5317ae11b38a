/* Preloaded after the library, it draws out the release of each idle block, for as long as
 * `is_stuck` is set too, and counts the resets that overlap one. With `opens_deep` set, it opens
 * a library with RTLD_DEEPBIND in the midst of the release. */
#include <cuda.h>
#include <dlfcn.h>
#include <stdatomic.h>
#include <unistd.h>

#define DRIVER(name) ((__typeof__(&(name)))dlsym(dlopen("libcuda.so.1", RTLD_NOW), #name))

atomic_int frees_begun, releases_done, overlaps, is_stuck, opens_deep;
static atomic_int freeing;

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream)
{
    freeing++;
    frees_begun++;
    if (opens_deep)
        dlopen("libm.so.6", RTLD_NOW | RTLD_DEEPBIND);
    do
        usleep(200000);
    while (is_stuck);
    freeing--;
    return DRIVER(cuMemFreeAsync)(address, stream);
}

/* It draws out the return from a release too, after the context has ended. */
CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device)
{
    CUresult result = DRIVER(cuDevicePrimaryCtxRelease_v2)(device);
    releases_done++;
    usleep(200000);
    return result;
}

CUresult cuDevicePrimaryCtxReset_v2(CUdevice device)
{
    overlaps += freeing;
    return DRIVER(cuDevicePrimaryCtxReset_v2)(device);
}
