/* Hooks for blocks, physical handles and mappings. */
#include "preload/hook.h"
#include "runtime/alloc/allocate.h"
#include "runtime/alloc/device_pool.h"
#include "runtime/alloc/free.h"
#include "runtime/pools/handle_cache.h"
#include "runtime/track/memory_info.h"
#include "runtime/track/physical.h"
#include "runtime/track/unpooled.h"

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
    CUresult result;
    if (vp_free(real, address, &result))
        return result;
    struct vp_unpooled_free call;
    vp_unpooled_free_begin(&call, VP_BY_ADDRESS, address);
    return vp_unpooled_free_end(&call, real(vp_pools_hide(address)));
}

VP_HOOK_PAIR(cuMemFreeAsync, _ptsz, (CUdeviceptr, address), (CUstream, stream))
{
    CUresult result;
    if (vp_free_async(real, address, stream, stream_0, &result))
        return result;
    struct vp_unpooled_free call;
    vp_unpooled_free_begin(&call, VP_BY_ADDRESS, address);
    return vp_unpooled_free_end(&call, real(vp_pools_hide(address), stream));
}

VP_HOOK(cuMemGetInfo_v2, (size_t *, free_bytes), (size_t *, total_bytes))
{
    return vp_memory_info(real, free_bytes, total_bytes);
}

VP_HOOK(cuDeviceTotalMem_v2, (size_t *, bytes), (CUdevice, ordinal))
{
    CUresult result = real(bytes, ordinal);
    if (result == CUDA_SUCCESS)
        *bytes = vp_min(*bytes, vp_limits_bytes(&vp_settings.limits, ordinal, *bytes));
    return result;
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
    handle = vp_handle_cache_name(handle);
    address = vp_pools_hide(address);
    VP_RETRY(result, VP_ALL_DEVICES, real(address, bytes, offset, handle, flags));
    if (result == CUDA_SUCCESS)
        vp_physical_mapped(handle, address, bytes);
    return result;
}

VP_HOOK(cuMemUnmap, (CUdeviceptr, address), (size_t, bytes))
{
    return vp_physical_unmap(real, vp_pools_hide(address), bytes);
}

VP_HOOK(cuMemGetAccess, (unsigned long long *, rights), (const CUmemLocation *, location),
        (CUdeviceptr, address))
{
    return real(rights, location, vp_pools_hide(address));
}

VP_HOOK(cuMemSetAccess, (CUdeviceptr, address), (size_t, bytes), (const CUmemAccessDesc *, access),
        (size_t, count))
{
    CUresult result;
    VP_RETRY(result, VP_ALL_DEVICES, real(vp_pools_hide(address), bytes, access, count));
    return result;
}

VP_HOOK(cuMemRetainAllocationHandle, (CUmemGenericAllocationHandle *, handle), (void *, address))
{
    CUresult result = real(handle, (void *)vp_pools_hide((CUdeviceptr)address));
    if (result == CUDA_SUCCESS)
        vp_physical_retained(*handle, (CUdeviceptr)address);
    return result;
}

VP_HOOK(cuMemGetAllocationPropertiesFromHandle, (CUmemAllocationProp *, properties),
        (CUmemGenericAllocationHandle, handle))
{
    return real(properties, vp_handle_cache_name(handle));
}

VP_HOOK(cuMemExportToShareableHandle, (void *, shared), (CUmemGenericAllocationHandle, handle),
        (CUmemAllocationHandleType, type), (unsigned long long, flags))
{
    return real(shared, vp_handle_cache_share(handle), type, flags);
}

VP_HOOK_PAIR(cuMemMapArrayAsync, _ptsz, (CUarrayMapInfo *, list), (unsigned, count),
             (CUstream, stream))
{
    for (unsigned index = 0; vp_retains() && list && index < count; index++) {
        if (list[index].memOperationType != CU_MEM_OPERATION_TYPE_MAP)
            continue;
        CUmemGenericAllocationHandle handle = list[index].memHandle.memHandle;
        if (vp_handle_cache_share(handle) != handle) {
            CUarrayMapInfo dead = list[index];
            dead.memHandle.memHandle = VP_DEAD_HANDLE;
            return real(&dead, 1, stream);
        }
    }
    return real(list, count, stream);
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

VP_HOOK(cuMulticastCreate, (CUmemGenericAllocationHandle *, multicast),
        (const CUmulticastObjectProp *, properties))
{
    CUresult result = real(multicast, properties);
    if (result == CUDA_SUCCESS)
        vp_physical_multicast_made(*multicast);
    return result;
}

#define BINDS(name, share, note, source, ...)                                                      \
    VP_HOOK(name, (CUmemGenericAllocationHandle, multicast), __VA_ARGS__, (size_t, bytes),         \
            (unsigned long long, flags))                                                           \
    {                                                                                              \
        CUresult result;                                                                           \
        share;                                                                                     \
        VP_RETRY(result, VP_ALL_DEVICES,                                                           \
                 real(multicast, VP_ARGUMENTS(__VA_ARGS__), bytes, flags));                        \
        if (result == CUDA_SUCCESS)                                                                \
            note(multicast, offset, source, bytes);                                                \
        return result;                                                                             \
    }
#define MEMORY (size_t, offset), (CUmemGenericAllocationHandle, memory), (size_t, memory_offset)
#define RANGE (size_t, offset), (CUdeviceptr, address)
#define SHARE_MEMORY memory = vp_handle_cache_share(memory)
#define SHARE_RANGE vp_handle_cache_share_range(address = vp_pools_hide(address), bytes)

/* clang-format off */
BINDS(cuMulticastBindMem, SHARE_MEMORY, vp_physical_bound, memory, MEMORY)
BINDS(cuMulticastBindMem_v2, SHARE_MEMORY, vp_physical_bound, memory, (CUdevice, ordinal), MEMORY)
BINDS(cuMulticastBindAddr, SHARE_RANGE, vp_physical_range_bound, address, RANGE)
BINDS(cuMulticastBindAddr_v2, SHARE_RANGE, vp_physical_range_bound, address,
      (CUdevice, ordinal), RANGE)
/* clang-format on */

VP_HOOK(cuMulticastUnbind, (CUmemGenericAllocationHandle, multicast), (CUdevice, ordinal),
        (size_t, offset), (size_t, bytes))
{
    return vp_physical_unbind(real, multicast, ordinal, offset, bytes);
}
