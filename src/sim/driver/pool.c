/* Stream-ordered pools. A pool is charged in whole chunks, and does not fragment. */
#include "sim/driver/memory.h"

#include <stdlib.h>
#include <string.h>

#define CHUNK (32 * VP_MIB)
#define STALE_BYTE 0xa5
#define STALE_START (64 << 10) /* on the host, where what is written takes real memory */

/* Takes a region away when it runs; in a graph, when the graph goes. */
struct release {
    struct sim_action action;
    uint64_t base, buffer_id;
};

struct sim_pool *sim_pool_new(CUmemLocation location, bool is_managed)
{
    struct sim_pool *pool = sim_new(sizeof *pool);
    *pool = (struct sim_pool){.location = location,
                              .is_managed = is_managed,
                              .most_bytes = SIM_MOST_BYTES,
                              .reuse = {1, 1, 1}};
    if (is_managed) {
        memset(pool->access, CU_MEM_ACCESS_FLAGS_PROT_READWRITE, sizeof pool->access);
    } else if ((pool->device = sim_device_at(location))) {
        pool->access[pool->device->ordinal] = CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
    }
    sim_object_add(SIM_POOL, &pool->object);
    return pool;
}

static void trim(struct sim_pool *pool, uint64_t keep)
{
    keep = sim_round_up(SIM_MIN(SIM_MAX(keep, pool->backed), pool->reserved), CHUNK);
    if (keep >= pool->reserved)
        return;
    if (pool->device) {
        sim_device_give(pool->device, pool->reserved - keep, true);
        pool->device->count.mapped_bytes -= pool->reserved - keep;
    }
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

void sim_pool_end(struct sim_pool *pool)
{
    sim_object_remove(&pool->object);
    settle(pool);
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
    if (needed > pool->reserved && pool->device) {
        if (!sim_device_take(pool->device, needed - pool->reserved, true))
            return false;
        pool->device->count.mapped_bytes += needed - pool->reserved;
    }
    pool->reserved = SIM_MAX(pool->reserved, needed);
    pool->reserved_high = SIM_MAX(pool->reserved_high, pool->reserved);
    return true;
}

static struct sim_region *new_region(struct sim_pool *pool, size_t size)
{
    if (pool->device)
        return sim_region_new(SIM_POOLED, 0, size, sim_memory_new(pool->device, size, false));
    void *bytes = sim_host_map(size);
    if (!bytes)
        return NULL;
    memset(bytes, STALE_BYTE, SIM_MIN(size, STALE_START));
    return sim_region_new(SIM_POOLED, (uintptr_t)bytes, size, NULL);
}

CUresult sim_pool_allocate(CUdeviceptr *out, size_t size, struct sim_pool *pool,
                           struct sim_device *user)
{
    if (size > SIM_MOST_BYTES || !reserve(pool, sim_footprint(size)))
        return CUDA_ERROR_OUT_OF_MEMORY;
    struct sim_region *region = new_region(pool, size);
    if (!region)
        return CUDA_ERROR_OUT_OF_MEMORY;
    region->pool = pool;
    if (!pool->device) {
        region->device = user;
        sim_region_count_on_host(region, 1);
    }
    pool->used += sim_footprint(size);
    pool->backed += sim_footprint(size);
    pool->used_high = SIM_MAX(pool->used_high, pool->used);
    *out = region->range.base;
    return CUDA_SUCCESS;
}

static CUresult allocate(CUdeviceptr *out, size_t size, struct sim_pool *pool,
                         struct sim_stream *stream)
{
    if (!out || !size)
        return SIM_ANSWER(out, 0);
    if (stream->capture && !pool->device)
        return sim_refuse("in a capture, for managed memory or memory on the host");
    CUresult result =
        sim_pool_allocate(out, size, stream->capture ? pool->device->graph_pool : pool,
                          stream->object.context->device);
    if (!result)
        sim_submit(stream, sim_new(sizeof(struct sim_action)));
    return result;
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

struct sim_action *sim_pool_free(struct sim_region *region)
{
    note_free(region);
    struct release *release = sim_new(sizeof *release);
    *release = (struct release){{.dispose = release_region}, region->range.base, region->buffer_id};
    return &release->action;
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
    if (region->kind == SIM_BLOCK)
        sim_ordered_free_note(region, stream);
    sim_submit(stream, sim_pool_free(region));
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
    if (location && (location->type == CU_MEM_LOCATION_TYPE_HOST ||
                     location->type == CU_MEM_LOCATION_TYPE_HOST_NUMA))
        return sim_refuse("for access by the host");
    if (!pool || !location || location->type != CU_MEM_LOCATION_TYPE_DEVICE ||
        !sim_device(location->id))
        return CUDA_ERROR_INVALID_VALUE;
    return SIM_ANSWER(out, pool->access[location->id]);
}
