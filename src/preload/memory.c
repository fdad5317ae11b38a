/* Hooks for blocks, physical handles and mappings. */
#include "preload/hook.h"
#include "runtime/alloc_free.h"
#include "runtime/physical.h"

VP_HOOK(cuMemAlloc_v2, (CUdeviceptr *, address), (size_t, bytes))
{
    return vp_allocate(real, address, bytes);
}

VP_HOOK(cuMemAllocPitch_v2, (CUdeviceptr *, address), (size_t *, pitch), (size_t, width),
        (size_t, height), (unsigned, element_bytes))
{
    return vp_allocate_pitched(real, address, pitch, width, height, element_bytes);
}

VP_HOOK(cuMemFree_v2, (CUdeviceptr, address))
{
    return vp_free(real, address);
}

VP_HOOK_PAIR(cuMemFreeAsync, _ptsz, (CUdeviceptr, address), (CUstream, stream))
{
    return vp_free_async(real, address, stream);
}

VP_HOOK(cuMemGetInfo_v2, (size_t *, free_bytes), (size_t *, total_bytes))
{
    return vp_memory_info(real, free_bytes, total_bytes);
}

VP_HOOK(cuMemCreate, (CUmemGenericAllocationHandle *, handle), (size_t, bytes),
        (const CUmemAllocationProp *, properties), (unsigned long long, flags))
{
    return vp_physical_create(real, handle, bytes, properties, flags);
}

VP_HOOK(cuMemRelease, (CUmemGenericAllocationHandle, handle))
{
    return vp_physical_release(real, handle);
}

VP_HOOK(cuMemMap, (CUdeviceptr, address), (size_t, bytes), (size_t, offset),
        (CUmemGenericAllocationHandle, handle), (unsigned long long, flags))
{
    CUresult result;
    VP_RETRY(result, VP_ALL_DEVICES, real(address, bytes, offset, handle, flags));
    if (result == CUDA_SUCCESS)
        vp_physical_mapped(handle, address, bytes);
    return result;
}

VP_HOOK(cuMemUnmap, (CUdeviceptr, address), (size_t, bytes))
{
    return vp_physical_unmap(real, address, bytes);
}

VP_HOOK(cuMemRetainAllocationHandle, (CUmemGenericAllocationHandle *, handle), (void *, address))
{
    CUresult result = real(handle, address);
    if (result == CUDA_SUCCESS)
        vp_physical_retained(*handle, (CUdeviceptr)address);
    return result;
}

VP_HOOK(cuMemImportFromShareableHandle, (CUmemGenericAllocationHandle *, handle), (void *, shared),
        (CUmemAllocationHandleType, type))
{
    CUresult result;
    VP_RETRY(result, VP_ALL_DEVICES, real(handle, shared, type));
    if (result == CUDA_SUCCESS)
        vp_physical_imported(*handle);
    return result;
}
