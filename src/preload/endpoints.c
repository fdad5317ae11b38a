/* Hooks for logical endpoints. Other devices reach the memory that is bound to one without any
 * mapping, so the ledger takes an endpoint for a multicast object, under a handle that we make up
 * from its id. */
#include "preload/hook.h"
#include "runtime/alloc/device_pool.h"
#include "runtime/pools/handle_cache.h"
#include "runtime/track/physical.h"

/* No address, and so none of the driver's handles, has these high bits. */
#define HANDLE_OF(id) (UINT64_C(0xe9d0) << 48 | (id))
#define ID_OF(handle) ((cuuint32_t)(handle))

static CUresult made(cuuint32_t id, CUresult result)
{
    if (result == CUDA_SUCCESS)
        vp_physical_multicast_made(HANDLE_OF(id));
    return result;
}

VP_HOOK(cuLogicalEndpointCreate, (cuuint32_t, id), (const void *, properties))
{
    CUresult result;
    VP_RETRY(result, VP_ALL_DEVICES, real(id, properties));
    return made(id, result);
}

VP_HOOK(cuLogicalEndpointImport, (cuuint32_t, id), (const void *, shared), (unsigned, type))
{
    CUresult result;
    VP_RETRY(result, VP_ALL_DEVICES, real(id, shared, type));
    return made(id, result);
}

static CUresult destroy(CUmemGenericAllocationHandle handle)
{
    return vp_next.cuLogicalEndpointDestroy(ID_OF(handle));
}

VP_HOOK(cuLogicalEndpointDestroy, (cuuint32_t, id))
{
    (void)real;
    return vp_physical_release(destroy, HANDLE_OF(id));
}

VP_HOOK(cuLogicalEndpointBindMem, (cuuint32_t, id), (CUdevice, ordinal), (cuuint64_t, offset),
        (CUmemGenericAllocationHandle, memory), (cuuint64_t, memory_offset), (cuuint64_t, bytes),
        (unsigned long long, flags))
{
    CUresult result;
    memory = vp_handle_cache_share(memory);
    VP_RETRY(result, VP_ALL_DEVICES,
             real(id, ordinal, offset, memory, memory_offset, bytes, flags));
    if (result == CUDA_SUCCESS)
        vp_physical_bound(HANDLE_OF(id), offset, memory, bytes);
    return result;
}

VP_HOOK(cuLogicalEndpointBindAddr, (cuuint32_t, id), (CUdevice, ordinal), (cuuint64_t, offset),
        (void *, pointer), (cuuint64_t, bytes), (unsigned long long, flags))
{
    CUresult result;
    CUdeviceptr address = vp_pools_hide((CUdeviceptr)pointer);
    vp_handle_cache_share_range(address, bytes);
    VP_RETRY(result, VP_ALL_DEVICES, real(id, ordinal, offset, (void *)address, bytes, flags));
    if (result == CUDA_SUCCESS)
        vp_physical_range_bound(HANDLE_OF(id), offset, address, bytes);
    return result;
}

static CUresult unbind(CUmemGenericAllocationHandle handle, CUdevice ordinal, size_t offset,
                       size_t bytes)
{
    return vp_next.cuLogicalEndpointUnbind(ID_OF(handle), ordinal, offset, bytes);
}

VP_HOOK(cuLogicalEndpointUnbind, (cuuint32_t, id), (CUdevice, ordinal), (cuuint64_t, offset),
        (cuuint64_t, bytes))
{
    (void)real;
    return vp_physical_unbind(unbind, HANDLE_OF(id), ordinal, offset, bytes);
}
