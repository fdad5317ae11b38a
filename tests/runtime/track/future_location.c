/* Preloaded after the library, it takes a kind of location that no header has yet for a device. */
#include <cuda.h>
#include <dlfcn.h>

CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t size,
                     const CUmemAllocationProp *prop, unsigned long long flags)
{
    CUmemAllocationProp known = *prop;
    known.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
    __typeof__(&cuMemCreate) real = dlsym(dlopen("libcuda.so.1", RTLD_LAZY), "cuMemCreate");
    return real(handle, size, &known, flags);
}
