/* Making and ending stream-ordered pools, and each location's default and current one. */
#include "sim/driver/memory.h"

/* Of the locations and types that are not a device's own memory. The host has one NUMA node. */
enum {
    NOWHERE = SIM_MOST_CARDS,
    ON_HOST,
    ON_NODE,
    IN_DOMAINS,
    PLACES = IN_DOMAINS + SIM_MOST_CARDS * SIM_DOMAINS
};
static struct sim_pool *defaults[2][PLACES], *currents[2][PLACES];

void sim_pools_start(struct sim_device *device)
{
    CUmemLocation location = sim_location_of(device->ordinal);
    device->default_pool = device->current_pool = sim_pool_new(location, false);
    device->graph_pool = sim_pool_new(location, false);
    device->graph_pool->threshold = UINT64_MAX;
    device->default_pool->is_builtin = device->graph_pool->is_builtin = true;
}

/* -1 if there can be no such pool. */
static int place_of(CUmemLocation location, bool is_managed)
{
    const struct sim_device *device = sim_device_at(location);
    if (sim_domain_at(location) >= 0 && device && !is_managed)
        return IN_DOMAINS + device->ordinal * SIM_DOMAINS + sim_domain_at(location);
    switch (location.type) {
    case CU_MEM_LOCATION_TYPE_DEVICE:
        return sim_device(location.id) ? location.id : -1;
    case CU_MEM_LOCATION_TYPE_HOST:
        return ON_HOST;
    case CU_MEM_LOCATION_TYPE_HOST_NUMA:
        return location.id ? -1 : ON_NODE;
    case CU_MEM_LOCATION_TYPE_NONE:
        return is_managed ? NOWHERE : -1;
    default:
        return -1;
    }
}

static bool is_valid(const CUmemLocation *location, CUmemAllocationType type)
{
    bool is_managed = type == CU_MEM_ALLOCATION_TYPE_MANAGED;
    if (!location || (!is_managed && type != CU_MEM_ALLOCATION_TYPE_PINNED))
        return false;
    int place = place_of(*location, is_managed);
    int since = is_managed || place == ON_HOST ? 13000 : place == ON_NODE ? 12090 : 0;
    return place >= 0 && sim_settings.driver_version >= since;
}

static struct sim_pool *default_at(CUmemLocation location, bool is_managed)
{
    if (!is_managed && location.type == CU_MEM_LOCATION_TYPE_DEVICE)
        return sim_device(location.id)->default_pool;
    struct sim_pool **pool = &defaults[is_managed][place_of(location, is_managed)];
    if (!*pool) {
        *pool = sim_pool_new(location, is_managed);
        (*pool)->is_builtin = true;
    }
    return *pool;
}

static struct sim_pool **current_at(CUmemLocation location, bool is_managed)
{
    if (!is_managed && location.type == CU_MEM_LOCATION_TYPE_DEVICE)
        return &sim_device(location.id)->current_pool;
    struct sim_pool **pool = &currents[is_managed][place_of(location, is_managed)];
    if (!*pool)
        *pool = default_at(location, is_managed);
    return pool;
}

CUresult sim_cuMemPoolCreate(CUmemoryPool *out, const CUmemPoolProps *properties)
{
    if (!out || !properties || !is_valid(&properties->location, properties->allocType))
        return CUDA_ERROR_INVALID_VALUE;
    if (properties->handleTypes)
        return properties->location.type == CU_MEM_LOCATION_TYPE_HOST
                   ? CUDA_ERROR_INVALID_VALUE
                   : sim_refuse("with handle types");
    struct sim_pool *pool =
        sim_pool_new(properties->location, properties->allocType == CU_MEM_ALLOCATION_TYPE_MANAGED);
    if (properties->maxSize)
        pool->most_bytes = SIM_MIN(properties->maxSize, SIM_MOST_BYTES);
    *out = pool->object.handle;
    return CUDA_SUCCESS;
}

CUresult sim_cuMemPoolDestroy(CUmemoryPool handle)
{
    struct sim_pool *pool = sim_object_find(SIM_POOL, handle);
    if (!pool || pool->is_builtin)
        return CUDA_ERROR_INVALID_VALUE;
    struct sim_pool **current = current_at(pool->location, pool->is_managed);
    if (*current == pool)
        *current = default_at(pool->location, pool->is_managed);
    sim_pool_end(pool);
    return CUDA_SUCCESS;
}

CUresult sim_cuMemGetDefaultMemPool(CUmemoryPool *out, CUmemLocation *location,
                                    CUmemAllocationType type)
{
    if (!is_valid(location, type))
        return CUDA_ERROR_INVALID_VALUE;
    const struct sim_pool *pool = default_at(*location, type == CU_MEM_ALLOCATION_TYPE_MANAGED);
    return SIM_ANSWER(out, pool->object.handle);
}

CUresult sim_cuMemGetMemPool(CUmemoryPool *out, CUmemLocation *location, CUmemAllocationType type)
{
    if (!is_valid(location, type))
        return CUDA_ERROR_INVALID_VALUE;
    const struct sim_pool *pool = *current_at(*location, type == CU_MEM_ALLOCATION_TYPE_MANAGED);
    return SIM_ANSWER(out, pool->object.handle);
}

CUresult sim_cuMemSetMemPool(CUmemLocation *location, CUmemAllocationType type, CUmemoryPool handle)
{
    struct sim_pool *pool = sim_object_find(SIM_POOL, handle);
    if (!pool || !is_valid(location, type))
        return CUDA_ERROR_INVALID_VALUE;
    struct sim_pool **current = current_at(*location, type == CU_MEM_ALLOCATION_TYPE_MANAGED);
    if (current != current_at(pool->location, pool->is_managed))
        return CUDA_ERROR_INVALID_VALUE;
    *current = pool;
    return CUDA_SUCCESS;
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
    CUmemLocation location = sim_location_of(ordinal);
    return sim_cuMemSetMemPool(&location, CU_MEM_ALLOCATION_TYPE_PINNED, handle);
}
