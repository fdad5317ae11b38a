/* Stream-ordered pools. A pool is charged in whole chunks, and does not fragment. */
#include "sim/driver/memory.h"

#include <stdlib.h>

#define CHUNK (32 * VP_MIB)

/* Takes a region away when it runs; in a graph, when the graph goes. */
struct release {
    struct sim_action action;
    uint64_t base, buffer_id;
};

static struct sim_pool *new_pool(struct sim_device *device)
{
    struct sim_pool *pool = sim_new(sizeof *pool);
    *pool = (struct sim_pool){.device = device, .most_bytes = SIM_MOST_BYTES, .reuse = {1, 1, 1}};
    pool->access[device->ordinal] = CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
    sim_object_add(SIM_POOL, &pool->object);
    return pool;
}

void sim_pools_start(struct sim_device *device)
{
    device->default_pool = device->current_pool = new_pool(device);
    device->graph_pool = new_pool(device);
    device->graph_pool->threshold = UINT64_MAX;
}

static void trim(struct sim_pool *pool, uint64_t keep)
{
    keep = sim_round_up(SIM_MIN(SIM_MAX(keep, pool->backed), pool->reserved), CHUNK);
    if (keep >= pool->reserved)
        return;
    sim_device_give(pool->device, pool->reserved - keep, true);
    pool->device->count.mapped_bytes -= pool->reserved - keep;
    pool->reserved = keep;
}

void sim_pools_release(void)
{
    struct sim_pool *pool;
    for (size_t i = 0; (pool = sim_object_next(SIM_POOL, &i));)
        trim(pool, pool->threshold);
}

static void settle(struct sim_pool *pool)
{
    if (pool->object.handle || pool->backed)
        return;
    trim(pool, 0);
    free(pool);
}

static void note_free(struct sim_region *region)
{
    if (region->pool && !region->freed)
        region->pool->used -= sim_footprint(region->range.size);
    region->freed = true;
}

void sim_pool_note_gone(struct sim_region *region)
{
    note_free(region);
    region->pool->backed -= sim_footprint(region->range.size);
    settle(region->pool);
}

/* What was freed is used again at once, even if the work that frees it has not ended. */
static bool reserve(struct sim_pool *pool, uint64_t bytes)
{
    uint64_t needed = sim_round_up(pool->used + bytes, CHUNK);
    if (needed > sim_round_up(pool->most_bytes, CHUNK))
        return false;
    if (needed > pool->reserved) {
        if (!sim_device_take(pool->device, needed - pool->reserved, true))
            return false;
        pool->device->count.mapped_bytes += needed - pool->reserved;
        pool->reserved = needed;
    }
    pool->reserved_high = SIM_MAX(pool->reserved_high, pool->reserved);
    return true;
}

static CUresult allocate(CUdeviceptr *out, size_t size, struct sim_pool *pool,
                         struct sim_stream *stream)
{
    if (!out || !size)
        return SIM_ANSWER(out, 0);
    if (stream->capture)
        pool = pool->device->graph_pool;
    if (size > SIM_MOST_BYTES || !reserve(pool, sim_footprint(size)))
        return CUDA_ERROR_OUT_OF_MEMORY;
    struct sim_region *region =
        sim_region_new(SIM_POOLED, 0, size, sim_memory_new(pool->device, size, false));
    if (!region)
        return CUDA_ERROR_OUT_OF_MEMORY;
    region->pool = pool;
    pool->used += sim_footprint(size);
    pool->backed += sim_footprint(size);
    pool->used_high = SIM_MAX(pool->used_high, pool->used);
    sim_submit(stream, sim_new(sizeof(struct sim_action)));
    *out = region->range.base;
    return CUDA_SUCCESS;
}

CUresult sim_cuMemAllocAsync(CUdeviceptr *out, size_t size, CUstream handle)
{
    struct sim_stream *stream;
    CUresult result = sim_stream_use(handle, &stream);
    return result ? result
                  : allocate(out, size, stream->object.context->device->current_pool, stream);
}

CUresult sim_cuMemAllocFromPoolAsync(CUdeviceptr *out, size_t size, CUmemoryPool pool_handle,
                                     CUstream handle)
{
    struct sim_pool *pool = sim_object_find(SIM_POOL, pool_handle);
    struct sim_stream *stream;
    CUresult result = pool ? sim_stream_use(handle, &stream) : CUDA_ERROR_INVALID_VALUE;
    return result ? result : allocate(out, size, pool, stream);
}

static void release_region(struct sim_action *action)
{
    const struct release *release = (struct release *)action;
    struct sim_region *region = sim_region_in(release->base, 1);
    if (region && region->buffer_id == release->buffer_id)
        sim_region_destroy(region);
}

CUresult sim_cuMemFreeAsync(CUdeviceptr base, CUstream handle)
{
    struct sim_stream *stream;
    CUresult result = sim_stream_use(handle, &stream);
    if (result || !base)
        return result;
    struct sim_region *region = sim_region_based(base);
    if (!region || (region->kind != SIM_BLOCK && region->kind != SIM_POOLED) ||
        (stream->capture && region->pool != region->device->graph_pool))
        return CUDA_ERROR_INVALID_VALUE;
    note_free(region);
    struct release *release = sim_new(sizeof *release);
    *release = (struct release){{.dispose = release_region}, base, region->buffer_id};
    sim_submit(stream, &release->action);
    return CUDA_SUCCESS;
}

CUresult sim_cuMemPoolCreate(CUmemoryPool *out, const CUmemPoolProps *properties)
{
    if (!out || !properties)
        return CUDA_ERROR_INVALID_VALUE;
    if (properties->allocType != CU_MEM_ALLOCATION_TYPE_PINNED || properties->handleTypes ||
        properties->location.type != CU_MEM_LOCATION_TYPE_DEVICE)
        return sim_refuse("but for pinned memory on a device, without handle types");
    struct sim_device *device = sim_device(properties->location.id);
    if (!device)
        return CUDA_ERROR_INVALID_VALUE;
    struct sim_pool *pool = new_pool(device);
    if (properties->maxSize)
        pool->most_bytes = SIM_MIN(properties->maxSize, SIM_MOST_BYTES);
    *out = pool->object.handle;
    return CUDA_SUCCESS;
}

CUresult sim_cuMemPoolDestroy(CUmemoryPool handle)
{
    struct sim_pool *pool = sim_object_find(SIM_POOL, handle);
    if (!pool || pool == pool->device->default_pool || pool == pool->device->graph_pool)
        return CUDA_ERROR_INVALID_VALUE;
    if (pool == pool->device->current_pool)
        pool->device->current_pool = pool->device->default_pool;
    sim_object_remove(&pool->object);
    settle(pool);
    return CUDA_SUCCESS;
}

CUresult sim_cuMemPoolTrimTo(CUmemoryPool handle, size_t keep)
{
    struct sim_pool *pool = sim_object_find(SIM_POOL, handle);
    if (pool)
        trim(pool, keep);
    return pool ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

static uint64_t *figure(struct sim_pool *pool, CUmemPool_attribute attribute)
{
    switch (attribute) {
    case CU_MEMPOOL_ATTR_RELEASE_THRESHOLD:
        return &pool->threshold;
    case CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT:
        return &pool->reserved;
    case CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH:
        return &pool->reserved_high;
    case CU_MEMPOOL_ATTR_USED_MEM_CURRENT:
        return &pool->used;
    case CU_MEMPOOL_ATTR_USED_MEM_HIGH:
        return &pool->used_high;
    default:
        return NULL;
    }
}

static int *reuse_switch(struct sim_pool *pool, CUmemPool_attribute attribute)
{
    unsigned index = attribute - CU_MEMPOOL_ATTR_REUSE_FOLLOW_EVENT_DEPENDENCIES;
    return index < SIM_COUNT(pool->reuse) ? &pool->reuse[index] : NULL;
}

CUresult sim_cuMemPoolGetAttribute(CUmemoryPool handle, CUmemPool_attribute attribute, void *out)
{
    struct sim_pool *pool = sim_object_find(SIM_POOL, handle);
    if (pool && reuse_switch(pool, attribute))
        return SIM_ANSWER((int *)out, *reuse_switch(pool, attribute));
    if (pool && figure(pool, attribute))
        return SIM_ANSWER((uint64_t *)out, *figure(pool, attribute));
    return CUDA_ERROR_INVALID_VALUE;
}

CUresult sim_cuMemPoolSetAttribute(CUmemoryPool handle, CUmemPool_attribute attribute, void *value)
{
    struct sim_pool *pool = sim_object_find(SIM_POOL, handle);
    if (!pool || !value)
        return CUDA_ERROR_INVALID_VALUE;
    if (reuse_switch(pool, attribute))
        *reuse_switch(pool, attribute) = *(int *)value;
    else if (attribute == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD)
        pool->threshold = *(uint64_t *)value;
    else if (attribute == CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH && !*(uint64_t *)value)
        pool->reserved_high = pool->reserved;
    else if (attribute == CU_MEMPOOL_ATTR_USED_MEM_HIGH && !*(uint64_t *)value)
        pool->used_high = pool->used;
    else
        return CUDA_ERROR_INVALID_VALUE;
    return CUDA_SUCCESS;
}

CUresult sim_cuMemPoolSetAccess(CUmemoryPool handle, const CUmemAccessDesc *descriptions,
                                size_t count)
{
    struct sim_pool *pool = sim_object_find(SIM_POOL, handle);
    return pool ? sim_access_describe(descriptions, count, pool->access) : CUDA_ERROR_INVALID_VALUE;
}

CUresult sim_cuMemPoolGetAccess(CUmemAccess_flags *out, CUmemoryPool handle,
                                CUmemLocation *location)
{
    const struct sim_pool *pool = sim_object_find(SIM_POOL, handle);
    if (!pool || !location || location->type != CU_MEM_LOCATION_TYPE_DEVICE ||
        !sim_device(location->id))
        return CUDA_ERROR_INVALID_VALUE;
    return SIM_ANSWER(out, pool->access[location->id]);
}

CUresult sim_cuDeviceGetDefaultMemPool(CUmemoryPool *out, CUdevice ordinal)
{
    const struct sim_device *device = sim_device(ordinal);
    return device ? SIM_ANSWER(out, device->default_pool->object.handle)
                  : CUDA_ERROR_INVALID_DEVICE;
}

CUresult sim_cuDeviceGetMemPool(CUmemoryPool *out, CUdevice ordinal)
{
    const struct sim_device *device = sim_device(ordinal);
    return device ? SIM_ANSWER(out, device->current_pool->object.handle)
                  : CUDA_ERROR_INVALID_DEVICE;
}

CUresult sim_cuDeviceSetMemPool(CUdevice ordinal, CUmemoryPool handle)
{
    struct sim_pool *pool = sim_object_find(SIM_POOL, handle);
    if (!pool || pool->device != sim_device(ordinal))
        return CUDA_ERROR_INVALID_VALUE;
    pool->device->current_pool = pool;
    return CUDA_SUCCESS;
}

/* Graph memory is a pool that the program cannot name. */
static CUmemoryPool graph_pool(CUdevice ordinal)
{
    return sim_device(ordinal) ? sim_device(ordinal)->graph_pool->object.handle : NULL;
}

static CUmemPool_attribute for_pool(CUgraphMem_attribute attribute)
{
    static const CUmemPool_attribute same[] = {
        [CU_GRAPH_MEM_ATTR_USED_MEM_CURRENT] = CU_MEMPOOL_ATTR_USED_MEM_CURRENT,
        [CU_GRAPH_MEM_ATTR_USED_MEM_HIGH] = CU_MEMPOOL_ATTR_USED_MEM_HIGH,
        [CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT] = CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT,
        [CU_GRAPH_MEM_ATTR_RESERVED_MEM_HIGH] = CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH,
    };
    return (unsigned)attribute < SIM_COUNT(same) ? same[attribute] : 0;
}

CUresult sim_cuDeviceGetGraphMemAttribute(CUdevice device, CUgraphMem_attribute attribute,
                                          void *out)
{
    return sim_cuMemPoolGetAttribute(graph_pool(device), for_pool(attribute), out);
}

CUresult sim_cuDeviceSetGraphMemAttribute(CUdevice device, CUgraphMem_attribute attribute,
                                          void *value)
{
    return sim_cuMemPoolSetAttribute(graph_pool(device), for_pool(attribute), value);
}

CUresult sim_cuDeviceGraphMemTrim(CUdevice device)
{
    return sim_cuMemPoolTrimTo(graph_pool(device), 0);
}
