/* Hooks for stream-ordered pools and for memory in graphs. */
#include "runtime/work/stream_ordered.h"

#include "driver/location.h"
#include "preload/hook.h"

VP_HOOK_PAIR(cuMemAllocAsync, _ptsz, (CUdeviceptr *, address), (size_t, bytes), (CUstream, stream))
{
    struct vp_stream_ordered ordered;
    vp_stream_ordered_begin(&ordered, NULL, stream ? stream : stream_0, address ? bytes : 0);
    while (vp_request_due(&ordered.request))
        ordered.request.result = real(address, bytes, stream);
    return vp_stream_ordered_end(&ordered, address);
}

VP_HOOK_PAIR(cuMemAllocFromPoolAsync, _ptsz, (CUdeviceptr *, address), (size_t, bytes),
             (CUmemoryPool, pool), (CUstream, stream))
{
    struct vp_stream_ordered ordered;
    vp_stream_ordered_begin(&ordered, pool, stream ? stream : stream_0,
                            address && pool ? bytes : 0);
    while (vp_request_due(&ordered.request))
        ordered.request.result = real(address, bytes, pool, stream);
    return vp_stream_ordered_end(&ordered, address);
}

VP_HOOK(cuMemPoolCreate, (CUmemoryPool *, pool), (const CUmemPoolProps *, properties))
{
    CUresult result = real(pool, properties);
    if (result == CUDA_SUCCESS)
        vp_driver_pool_put(vp_driver_pool_add(*pool, properties->location, properties->allocType));
    return result;
}

VP_HOOK(cuMemPoolDestroy, (CUmemoryPool, pool))
{
    return vp_driver_pool_destroy(real, pool);
}

static CUresult got_pool(const CUmemoryPool *pool, const CUmemLocation *location,
                         CUmemAllocationType type, CUresult result)
{
    if (result == CUDA_SUCCESS && location)
        vp_driver_pool_put(vp_driver_pool_add(*pool, *location, type));
    return result;
}

#define GETS_DEVICES_POOL(name)                                                                    \
    VP_HOOK(name, (CUmemoryPool *, pool), (CUdevice, ordinal))                                     \
    {                                                                                              \
        CUmemLocation location = vp_location_of(ordinal);                                          \
        return got_pool(pool, &location, CU_MEM_ALLOCATION_TYPE_PINNED, real(pool, ordinal));      \
    }
#define GETS_POOL(name)                                                                            \
    VP_HOOK(name, (CUmemoryPool *, pool), (CUmemLocation *, location),                             \
            (CUmemAllocationType, type))                                                           \
    {                                                                                              \
        return got_pool(pool, location, type, real(pool, location, type));                         \
    }

GETS_DEVICES_POOL(cuDeviceGetDefaultMemPool)
GETS_DEVICES_POOL(cuDeviceGetMemPool)
GETS_POOL(cuMemGetDefaultMemPool)
GETS_POOL(cuMemGetMemPool)

VP_HOOK(cuMemPoolTrimTo, (CUmemoryPool, handle), (size_t, kept_bytes))
{
    CUresult result = real(handle, kept_bytes);
    struct vp_driver_pool *pool = vp_driver_pool_find(handle);
    if (pool)
        vp_driver_pool_refresh(pool);
    vp_driver_pool_put(pool);
    return result;
}

VP_HOOK(cuDeviceGraphMemTrim, (CUdevice, ordinal))
{
    CUresult result = real(ordinal);
    struct vp_device *device = vp_device_find(ordinal);
    if (device)
        vp_driver_pools_refresh(device);
    return result;
}

static struct vp_request begin_node(const CUmemPoolProps *pool, size_t bytes)
{
    bool is_pinned = pool && pool->allocType == CU_MEM_ALLOCATION_TYPE_PINNED;
    int ordinal = is_pinned ? vp_location_device(pool->location) : -1;
    return vp_graph_request_begin(ordinal >= 0 ? vp_device_use(ordinal) : NULL, bytes);
}

#define ADDS_NODE(name, allocation, ...)                                                           \
    VP_HOOK(name, (CUgraphNode *, node), (CUgraph, graph), (const CUgraphNode *, after),           \
            __VA_ARGS__)                                                                           \
    {                                                                                              \
        __typeof__(allocation) asked = allocation;                                                 \
        struct vp_request request =                                                                \
            asked ? begin_node(&asked->poolProps, asked->bytesize) : begin_node(NULL, 0);          \
        while (vp_request_due(&request))                                                           \
            request.result = real(node, graph, after, VP_ARGUMENTS(__VA_ARGS__));                  \
        return vp_graph_request_end(&request);                                                     \
    }
#define IF_ALLOCATION (any && any->type == CU_GRAPH_NODE_TYPE_MEM_ALLOC ? &any->alloc : NULL)

/* clang-format off */
ADDS_NODE(cuGraphAddMemAllocNode, parameters, (size_t, count),
          (CUDA_MEM_ALLOC_NODE_PARAMS *, parameters))
ADDS_NODE(cuGraphAddNode, IF_ALLOCATION, (size_t, count), (CUgraphNodeParams *, any))
ADDS_NODE(cuGraphAddNode_v2, IF_ALLOCATION, (const CUgraphEdgeData *, edges), (size_t, count),
          (CUgraphNodeParams *, any))
ADDS_NODE(cuGraphAddNode_v3, IF_ALLOCATION, (const CUgraphEdgeData *, edges), (size_t, count),
          (CUgraphNodeParams *, any))
/* clang-format on */
